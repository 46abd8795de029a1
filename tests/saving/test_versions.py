"""Files that earlier releases wrote open with the same answers. They are never written again."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference
import specimens

import nearkin
from nearkin.readers.media import embeddings
from nearkin.saving import container

VERSIONS = sorted(Path(__file__).with_name("files").iterdir())
SPECIMENS = [path for folder in VERSIONS for path in sorted(folder.glob("every-kind/*.nearkin"))]


@pytest.mark.parametrize("path", SPECIMENS, ids=lambda path: f"{path.parts[-3]}/{path.stem}")
def test_every_kind_gives_the_answers_that_it_gave(path, monkeypatch, tmp_path):
    if "embedding" in path.stem:
        pytest.importorskip("transformers")
    monkeypatch.chdir(path.parent)
    monkeypatch.setattr(embeddings, "cache_folders", lambda _: [tmp_path])
    saved = nearkin.load(path, metric=specimens.chessboard)
    nearkin.save(saved, tmp_path / "again")
    for each in (saved, nearkin.load(tmp_path / "again", metric=specimens.chessboard)):
        answers = specimens.answers_of(path.stem, each)
        for key, then in json.loads(Path("answers.json").read_text())[path.stem].items():
            if np.asarray(then).dtype.kind == "f":
                np.testing.assert_allclose(answers[key], then, 1e-6, err_msg=key)
            else:
                assert np.asarray(answers[key]).tolist() == then, key


def test_the_other_jobs_of_version_1_still_open():
    folder = VERSIONS[0]
    imputer, local, distant, recommender, smote = (
        nearkin.load(folder / f"{name}.nearkin")
        for name in ("imputer", "local-outliers", "distance-outliers", "recommender", "smote")
    )
    assert imputer.transform(pd.DataFrame({"x": [4.0], "kind": [None]}))["kind"][0] == "b"
    assert local.score_samples([[9]]).tolist() == distant.score_samples([[9]]).tolist() == [-3]
    assert recommender.explain(2) == ["milk: because you liked tea"]
    assert smote.k_neighbors == 2


def test_there_are_files_of_every_version():
    every = [f"version-{v + 1}" for v in range(container.VERSION)]
    assert [folder.name for folder in VERSIONS] == every


def test_the_models_of_version_1_still_open():
    """Most of these hold the rows 0, 5 and 6, with 1 removed."""
    folder = VERSIONS[0]
    index, classifier, regressor, chosen, study = (
        nearkin.load(folder / f"{name}.nearkin")
        for name in ("index", "classifier", "regressor", "cv", "study")
    )
    reference.assert_same(index.search([[2]], 2), ([[2.0, 3.0]], [[0, 2]]))
    assert classifier.predict(pd.DataFrame({"x": [1, 4]})).tolist() == ["low", "high"]
    assert regressor.predict([[5.5]]).tolist() == [57.5]
    assert (chosen.best_params_, chosen.predict([[4]]).tolist()) == ({"n_neighbors": 1}, ["high"])
    assert study.predict(pd.DataFrame({"x": [None, 6], "kind": ["a", "new"]})).tolist() == [
        "low",
        "high",
    ]
