"""These download two small models from Hugging Face."""

import numpy as np
import polars as pl
import pytest
from PIL import Image

import nearkin
from nearkin.readers import embeddings
from nearkin.utils.errors import InputError

pytest.importorskip("transformers")
TEXT, IMAGES = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"
THINGS = {
    "animal": "dog cat horse cow sheep goat lion tiger wolf bear fox deer rabbit zebra otter",
    "vehicle": "car bus truck van tram train taxi jeep scooter tractor lorry sedan bike ferry jet",
}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(embeddings, "user_cache_path", lambda _: tmp_path / "cache")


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
    encoder, batches = embeddings.Encoder(IMAGES, True), []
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
        embeddings.Encoder(TEXT, True)
    with pytest.raises(InputError, match="Cannot use the model"):
        embeddings.Encoder(str(tmp_path), False)
