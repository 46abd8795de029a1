"""What the search finds, and that every setting survives saving."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image

import nearkin
from nearkin.studies.data.dataset import build_dataset
from nearkin.studies.settings import Settings
from nearkin.studies.tuning.validation import Validation
from nearkin.utils.errors import InputError
from nearkin.utils.progress import no_progress

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 8))
TABLE = pl.DataFrame(X * 10.0 ** np.arange(8), schema=list("abcdefgh")).with_columns(
    b=pl.Series(np.where(X[:, 1] > 1.3, np.nan, X[:, 1]), nan_to_null=True),
    c=np.exp(2 * X[:, 2]),
    shade=pl.Series(rng.choice(["dark", "light"], 200)),
    label=pl.Series(np.where(X[:, 0] > 0.7, "rare", "usual")),
)
WORDS = {"cats": ["purr", "whisker", "paw"], "cars": ["wheel", "brake", "gear"]}


def sentence(label):
    return " ".join(rng.choice([*WORDS[label], "the", "a", "my", "old", "new"], 12))


def assert_repeats_its_test(study, data, tmp_path, **options):
    nearkin.save(study.model, tmp_path / "model.nearkin")
    again = nearkin.load(tmp_path / "model.nearkin").predict(data, **options)
    again, tested = again[study.predictions["row"] - 1], study.predictions["prediction"]
    if study.results.task == "classification":
        assert again.tolist() == tested.to_list()
    else:
        np.testing.assert_allclose(again, tested.cast(float), 1e-6)


def test_the_search_finds_the_one_column_that_matters_and_repeats_by_seed():
    first, second = (nearkin.study(TABLE, "label", seed=1) for _ in range(2))
    results = first.results
    assert results == second.results
    assert (results.score, results.verdict.outcome) == ("balanced_accuracy", "better")
    assert results.stages[0].score < 0.6 and results.test["balanced_accuracy"] > 0.9
    assert sum(stage.gain for stage in results.stages) == pytest.approx(
        results.best.validation_score - results.stages[0].score
    )
    assert [leak.column for leak in results.leaks] == ["a"]
    assert "<iframe" in first._repr_html_()


@pytest.mark.parametrize(
    "options",
    [
        {"scale": "log", "impute": "flagged", "reduce": "select", "components": 3},
        {"scale": "robust", "impute": "knn", "reduce": "pca", "resample": "smote"},
        {"impute": "mean", "reduce": "lda", "resample": "enn", "class_weight": "balanced"},
        {"reduce": "diagonal", "metric": "chebyshev", "weights": "gaussian"},
        {"reduce": "learned", "alert_class": "Rare", "alert_count": 2, "resample": "condense"},
        {"target": "a", "aggregate": "linear", "reduce": "none"},
        {"target": "a", "aggregate": "median", "score": "mae", "metric": "mahalanobis"},
    ],
    ids=str,
)
def test_fixed_settings_are_kept_and_saved(options, tmp_path):
    study = nearkin.study(TABLE, **{"target": "label", "budget": 1e-9} | options)
    best = vars(study.results.best)
    assert all(best[name] == value for name, value in options.items() if name in best)
    assert study.results.cut_short
    assert "Scaling" not in [stage.name for stage in study.results.stages]
    assert_repeats_its_test(study, pd.DataFrame(TABLE.to_dict(as_series=False)), tmp_path)


def test_the_fraud_rule():
    model = nearkin.study(TABLE, "label", alert_class="rare", k=9, textbook=True).model
    labels = model.explain(TABLE)["label"].to_numpy().reshape(len(TABLE), -1)
    has_rare = (labels == "rare").any(axis=1)
    np.testing.assert_array_equal(model.predict(TABLE) == "rare", has_rare)


def test_a_plane_is_fitted_where_the_target_is_one():
    results = nearkin.study(pd.DataFrame(X[:, :2]).assign(y=X[:, 0] - 2 * X[:, 1]), "y").results
    assert (results.task, results.best.aggregate) == ("regression", "linear")
    assert results.test["rmse"] < 1e-3 < 1 < results.baseline["rmse"]


def test_shuffled_labels_claim_no_gain():
    tables = (
        TABLE[:80, ["a", "d", "label"]].with_columns(pl.col("label").shuffle(s)) for s in range(8)
    )
    outcomes = [nearkin.study(table, "label").results.verdict.outcome for table in tables]
    assert sum(outcome not in ("unclear", "worse") for outcome in outcomes) <= 1


def test_folds_keep_groups_and_twins_together(table_of):
    groups, twins = np.arange(200) // 2, (np.arange(200) + 1) // 2 + np.arange(200) // 4
    table = table_of(visit_id=groups, x=X[twins, 0], label=groups % 2)
    validation = Validation(build_dataset(table, Settings(), no_progress), Settings())
    for fold in validation.folds:
        train, held = (validation.rows.values.positions[side] for side in (fold.train, fold.test))
        assert not set(groups[train]) & set(groups[held])
        assert not set(twins[train]) & set(twins[held])


def test_nothing_learns_from_its_future(table_of):
    days = rng.integers(0, 60, 200)
    dates = [f"{day % 28 + 1:02}/{day // 28 + 1:02}/2024" for day in days]
    table = table_of(seen=dates, user_id=days // 2, x=X[:, 0], label=days % 2)
    data = build_dataset(table, settings := Settings(time="seen"), no_progress)
    validation = Validation(data, settings)
    pairs = [
        (validation.rows.take(f.train), validation.rows.take(f.test)) for f in validation.folds
    ]
    for train, held in [(data.train, data.test), *pairs]:
        assert days[train.values.positions].max() < days[held.values.positions].min()
        assert not set(train.groups) & set(held.groups)
    with pytest.raises(InputError, match="--group none"):
        nearkin.study(
            table_of(t=days, shop_id=np.arange(200) % 6, x=X[:, 0], label=days % 2), time="t"
        )


def test_a_test_file_without_names_and_in_another_spelling(tmp_path):
    rows = [f"{x:.3f}, {'>50K' if x > 0 else '<=50K'}" for x in X[:, 0]]
    (tmp_path / "train").write_text("\n".join(rows[:150]))
    (tmp_path / "test").write_text("|a title\n" + ".\n".join([*rows[150:], "9.5, other"]))
    study = nearkin.study(tmp_path / "train", 2, test=tmp_path / "test")
    assert study.predictions["row"].to_list() == list(range(1, 52))
    assert set(study.predictions["truth"]) == {">50K", "<=50K", "other"}
    assert study.results.test["accuracy"] > 0.9
    assert "never predicted: 'other'" in " ".join(study.results.notes)


def test_twins_and_contrast_are_reported():
    noise = pl.DataFrame(rng.normal(size=(150, 200))).with_columns(label=np.arange(150) % 2)
    test = pl.concat([noise[:20], noise[120:]])
    study = nearkin.study(noise[:120], test=test, textbook=True, k=1)
    results, is_twin = study.results, np.arange(50) < 20
    is_right = (study.predictions["truth"] == study.predictions["prediction"]).to_numpy()
    assert results.twins.rows == is_twin.sum() > 0
    assert results.twins.test["accuracy"] == pytest.approx(is_right[~is_twin].mean())
    assert "lost their contrast" in results.notes[-1]


def test_a_value_that_settles_the_class_is_a_leak():
    label = rng.choice(["a", "b"], 1000)
    how = np.where((label == "a") & (rng.random(1000) < 0.6), "follow_up", "lab")
    table = pl.DataFrame({"x": rng.random(1000), "how": how, "label": label})
    (leak,) = nearkin.study(table, textbook=True).results.leaks
    assert (leak.column, leak.reason) == ("how", "Rows with 'follow_up' in it are always 'a'.")


def test_a_text_column(tmp_path):
    labels = ["cats", "cars"] * 40
    table = pl.DataFrame(
        {"noise": X[:80, 0], "said": [*map(sentence, labels[:-1]), ""], "label": labels}
    )
    study = nearkin.study(table)
    assert study.results.test["accuracy"] > 0.9
    assert_repeats_its_test(study, table, tmp_path)


def test_a_folder_of_documents(tmp_path):
    for label in WORDS:
        (folder := tmp_path / "docs" / label).mkdir(parents=True)
        for number in range(20):
            encoding = ["utf-8", "cp1252", "utf-16"][number % 3]
            (folder / f"{number}.txt").write_text(f"café\b {sentence(label)}", encoding)
        (folder / "README.md").write_text("About these")
        (folder / "empty.txt").touch()
    (tmp_path / "docs" / "dogs").mkdir()
    study = nearkin.study(tmp_path / "docs", out=tmp_path / "docs" / "out")
    assert study.results.rows.train + study.results.rows.test == 42
    assert study.results.best.metric == "cosine" and study.results.test["accuracy"] > 0.75
    assert "Skipped 2 files" in study.results.notes[0] and "'dogs'" in study.results.notes[1]
    assert_repeats_its_test(study, tmp_path / "docs", tmp_path)
    assert study.model.predict(tmp_path / "docs" / "cars" / "3.txt").tolist() == ["cars"]


def test_images_in_folders_and_in_a_table(tmp_path):
    """The classes differ in the size of their grain, which pixels cannot see."""
    files = [f"{label}/{number}.png" for label in ("coarse", "fine") for number in range(20)]
    for file in files:
        (tmp_path / "images" / file).parent.mkdir(parents=True, exist_ok=True)
        grain = rng.integers(0, 256, (*[10 if "coarse" in file else 40] * 2, 3), np.uint8)
        Image.fromarray(grain).resize((80, 80), Image.Resampling.NEAREST).save(
            tmp_path / "images" / file
        )
    study = nearkin.study(tmp_path / "images")
    assert (study.results.best.features, study.results.test["accuracy"]) == (("descriptors",), 1)
    assert_repeats_its_test(study, tmp_path / "images", tmp_path)

    table = pl.DataFrame({"path": files, "age": X[:40, 0], "label": [f[0] for f in files]})
    table.write_csv(listing := tmp_path / "images" / "list.csv")
    roles = [use.role for use in nearkin.study(listing, budget=1e-9).results.columns]
    assert roles == ["image", "left out", "target"]
    study = nearkin.study(table, images=tmp_path / "images", keep="age", features="columns+pixels")
    assert study.results.mistakes[0].neighbours[0].thumbnail.startswith("data:image/jpeg")
    assert_repeats_its_test(study, table, tmp_path, images=tmp_path / "images")


@pytest.mark.parametrize(
    ("trained", "asked"),
    [(["NA", "EU"], ["NA"]), ([3, 4], [3.0, None]), (["Y", ""], ["Y"]), (["NA", "tea"], [""])],
    ids=str,
)
def test_a_category_does_not_depend_on_the_other_new_rows(trained, asked):
    table = pl.DataFrame({"c": trained[::-1] * 20, "label": ["other", "first"] * 20})
    model = nearkin.study(table, category="c", textbook=True).model
    assert model._model.prepare(pl.DataFrame({"c": asked}))[0].sum() == 1
    assert model.predict(pl.DataFrame({"c": asked}))[0] == "first"


def test_a_model_keeps_the_decimal_mark_and_goes_by_names(tmp_path):
    rows = [f"{4.0005 + x / 3:.3f}\t{'ab'[int(x > 0)]}" for x in X[:60, 0]]
    (path := tmp_path / "t.tsv").write_text("\n".join(["1\tlabel", *rows]))
    study = nearkin.study(path, decimal="comma", header=True, textbook=True)
    assert_repeats_its_test(study, path, tmp_path)
    with pytest.raises(InputError, match="no column '1'"):
        study.model.predict(pl.DataFrame({"other": [1]}))
