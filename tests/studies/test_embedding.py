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
