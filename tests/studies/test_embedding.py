"""These download two small models from Hugging Face."""

import json

import numpy as np
import polars as pl
import pytest
from PIL import Image

import nearkin
from nearkin.readers.media import embeddings
from nearkin.utils.errors import InputError

transformers = pytest.importorskip("transformers")
TEXT, IMAGES = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"
THINGS = {
    "animal": "dog cat horse cow sheep goat lion tiger wolf bear fox deer rabbit zebra otter",
    "vehicle": "car bus truck van tram train taxi jeep scooter tractor lorry sedan bike ferry jet",
}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(embeddings, "cache_folders", lambda _: [tmp_path])


def test_meaning_wins_where_no_word_is_shared(tmp_path):
    rows = [(f"we saw a {word}", kind) for kind, words in THINGS.items() for word in words.split()]
    table = pl.DataFrame(rows, ["said", "label"], orient="row")
    study = nearkin.study(table, embedding=TEXT, out=tmp_path)
    assert "embedding" in study.results.best.features
    model = nearkin.load(tmp_path / "model.nearkin")
    new = pl.DataFrame({"said": ["we saw a leopard", "we saw a limousine"]})
    assert model.predict(new).tolist() == ["animal", "vehicle"]


def test_a_stopped_run_resumes(tmp_path, monkeypatch):
    paths = [tmp_path / f"{shade}.png" for shade in range(5)]
    for shade, path in enumerate(paths):
        Image.new("L", (9, 9), 50 * shade).save(path)
    monkeypatch.setattr(embeddings, "_BATCH", 2)
    encoder, batches = embeddings.PretrainedEncoder(IMAGES, True), []
    run = encoder._run

    def stop_once(items):
        batches.append(items)
        if len(batches) == 2:
            raise KeyboardInterrupt
        return run(items)

    monkeypatch.setattr(encoder, "_run", stop_once)
    with pytest.raises(KeyboardInterrupt):
        encoder.encode(paths, lambda _: None)
    vectors = encoder.encode(paths, lambda _: None)
    assert [*map(len, batches)] == [2, 2, 2, 1]
    np.testing.assert_allclose(vectors, run(paths), atol=1e-3)


def test_the_wrong_model_is_named(tmp_path):
    with pytest.raises(InputError, match="no model for images"):
        embeddings.PretrainedEncoder(TEXT, True)
    with pytest.raises(InputError, match="Cannot use the model"):
        embeddings.PretrainedEncoder(str(tmp_path), False)


@pytest.fixture
def classifier(tmp_path):
    """A folder with an image classifier, whose encoder has no pooler."""
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.ViTConfig(image_size=32, intermediate_size=8, **sizes)
    transformers.ViTForImageClassification(config).save_pretrained(folder := tmp_path / "vit")
    settings = {"image_processor_type": "ViTImageProcessor", "size": 32}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return folder


def test_the_fingerprint_covers_the_files_and_the_preprocessing(classifier):
    first, second = (embeddings.PretrainedEncoder(str(classifier), True) for _ in range(2))
    assert second.matches(first.fingerprint)
    settings = classifier / "preprocessor_config.json"
    settings.write_text(settings.read_text().replace("{", '{"do_normalize": false, '))
    assert not embeddings.PretrainedEncoder(str(classifier), True).matches(first.fingerprint)


def test_pickled_weights_are_refused_before_transformers_sees_them(classifier, monkeypatch):
    (classifier / "model.safetensors").rename(classifier / "pytorch_model.bin")
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: classifier)
    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", None)
    with pytest.raises(InputError, match="no weights in the safetensors format"):
        embeddings.PretrainedEncoder("someone/model", True)


def test_the_device_is_obeyed_and_a_damaged_cache_is_passed_over(classifier, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    Image.new("L", (9, 9), 50).save(path := tmp_path / "grey.png")
    encoder = embeddings.PretrainedEncoder(str(classifier), True, "cpu")
    vectors = encoder.encode([path], lambda _: None)
    (cache,) = tmp_path.glob("*.sqlite")
    for damaged in (cache.read_bytes().replace(vectors.tobytes()[:8], bytes(8)), b"junk" * 999):
        cache.write_bytes(damaged)
        assert (encoder.encode([path], lambda _: None) == vectors).all()


def test_a_sentence_model_is_pooled_as_its_own_library_does_it():
    library, texts = pytest.importorskip("sentence_transformers"), ["a dog", "the red bus is late"]
    encoder = embeddings.PretrainedEncoder(TEXT, False)
    vectors = encoder.encode(texts, lambda _: None)
    theirs = library.SentenceTransformer(str(encoder._folder)).encode(texts)
    np.testing.assert_allclose(vectors, theirs, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, 1e-5)


def _encoded_by(model, folder):
    """Return our vector for a picture, and the pixels that the model is given."""
    model.eval().save_pretrained(folder / "model")
    settings = {"image_processor_type": "ViTImageProcessor", "size": 32}
    (folder / "model/preprocessor_config.json").write_text(json.dumps(settings))
    (image := Image.effect_mandelbrot((32, 32), (-2, -1, 1, 1), 9).convert("RGB")).save(
        folder / "a.png"
    )
    encoder = embeddings.PretrainedEncoder(str(folder / "model"), True)
    pixels = encoder._prepare([image], return_tensors="pt")["pixel_values"]
    return encoder.encode([folder / "a.png"], lambda _: None)[0], pixels


SMALL = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}


def test_register_tokens_are_no_part_of_a_picture(tmp_path):
    config = transformers.Dinov2WithRegistersConfig(image_size=32, num_register_tokens=3, **SMALL)
    vector, pixels = _encoded_by(model := transformers.Dinov2WithRegistersModel(config), tmp_path)
    states = model(pixels).last_hidden_state[0].detach().numpy()
    np.testing.assert_allclose(vector, np.append(states[0], states[4:].mean(axis=0)), atol=1e-5)


@pytest.mark.parametrize("family", ["CLIP", "Siglip"])
def test_a_joint_model_gives_its_projection(family, tmp_path):
    tower = SMALL | {"intermediate_size": 8}
    config = getattr(transformers, f"{family}Config")(
        text_config=tower, vision_config=tower | {"image_size": 32, "patch_size": 16}
    )
    vector, pixels = _encoded_by(model := getattr(transformers, f"{family}Model")(config), tmp_path)
    theirs = model(input_ids=pixels.new_zeros(1, 2).long(), pixel_values=pixels).image_embeds
    np.testing.assert_allclose(vector, theirs[0].detach(), atol=1e-5)
