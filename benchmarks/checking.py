"""`audit` beside cleanlab, and `match` beside character TF-IDF and string-grouper."""

import json
import os
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from PIL import Image
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import scale

import nearkin
from benchmarks.data import MissingData, path_of

_CLASSES = ("cells", "churn", "credit", "hpc", "magic", "satimage", "spambase", "splice")


def _timed(work, *arguments, **options):
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def _table(name):
    parts = (pd.read_csv(path_of("suite", name, f"{part}.csv")) for part in ("train", "test"))
    return pd.concat(parts, ignore_index=True)


def _messages():
    lines = path_of("text", "SMSSpamCollection").read_text().splitlines()
    return pd.DataFrame([line.split("\t", 1)[::-1] for line in lines], columns=["text", "label"])


def _labelled():
    """Each data set, with its features for a linear model and for trees."""
    for name in _CLASSES:
        coded = pd.get_dummies((frame := _table(name)).iloc[:, :-1]).astype(float)
        yield name, frame, scale(coded.fillna(coded.median())), coded.to_numpy()
    texts = (frame := _messages())["text"]
    words = TfidfVectorizer(sublinear_tf=True).fit_transform(texts)
    yield "SMS", frame, words, TfidfVectorizer(max_features=500).fit_transform(texts).toarray()
    X, y = (np.load(path_of("fashion_mnist", f"{each}_test.npy")) for each in "Xy")
    frame = pd.DataFrame(X).add_prefix("pixel").assign(label=y)
    yield "Fashion-MNIST's test images", frame, X / np.float32(255), X


def _cleanlab(model, X, y):
    from cleanlab.rank import get_label_quality_scores

    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        chances = cross_val_predict(model, X, y, cv=folds, method="predict_proba")
    return -get_label_quality_scores(y, chances)


def flipped(frame, seed):
    classes, y = np.unique(frame.iloc[:, -1].astype(str), return_inverse=True)
    is_flipped = (rng := np.random.default_rng(seed)).random(len(y)) < 0.05
    y = np.where(is_flipped, (y + rng.integers(1, len(classes), len(y))) % len(classes), y)
    return frame.iloc[:, :-1].assign(given=classes[y]), y, is_flipped


def labels():
    results = []
    nearkin.audit(_table("credit"), "Status")  # This loads the compiled code.
    for name, frame, for_lines, for_trees in _labelled():
        frame, y, is_flipped = flipped(frame, 2027)
        found, seconds = _timed(nearkin.audit, frame, "given", task="classification")
        models = (LogisticRegression(), for_lines), (HistGradientBoostingClassifier(), for_trees)
        peers = [_timed(_cleanlab, model, X, y) for model, X in models]
        theirs = max(average_precision_score(is_flipped, scores) for scores, _ in peers)
        ours = average_precision_score(is_flipped, found["label_score"])
        results.append((ours, theirs, seconds, sum(seconds for _, seconds in peers)))
        yield name, "{:.3f}, cleanlab {:.3f}; {:.1f} s, cleanlab {:.1f} s".format(*results[-1])
    yield (
        "Mean",
        "{:.3f}, cleanlab {:.3f}; {:.1f} s, cleanlab {:.1f} s".format(*np.mean(results, 0)),
    )


def _found(groups, originals, before):
    """Copies are the last rows. A row that was in a group before any was planted is no error."""
    copies = np.arange(len(groups) - len(originals), len(groups))
    is_planted = np.isin(np.arange(len(groups)), [*originals, *copies])
    is_flagged = ~np.isnan(groups)
    is_new = is_flagged & (is_planted | np.append(np.isnan(before), np.ones(len(copies), bool)))
    return (
        f"{np.mean(groups[copies] == groups[originals]):.0%} found; precision"
        f" {is_planted[is_flagged].mean():.0%}, or {is_planted[is_new].mean():.0%} without the"
        " data's own groups"
    )


def _groups(data):
    return pd.Series(nearkin.audit(data)["duplicate_group"].to_numpy(), dtype=float).to_numpy()


def near_copies():
    rng = np.random.default_rng(1)
    for name in (*_CLASSES[:3], "magic", "satimage", "spambase", "ames", "diamonds"):
        frame = _table(name).iloc[:, :-1].drop_duplicates().reset_index(drop=True)
        originals, spreads = (
            rng.choice(len(frame), len(frame) // 20, False),
            frame.std(numeric_only=True),
        )
        digits = (1 - np.floor(np.log10(spreads[spreads > 0]))).astype(int)
        both = pd.concat([frame, frame.iloc[originals].round(digits)], ignore_index=True)
        yield f"Rounded rows of {name}", _found(_groups(both), originals, _groups(frame))
    texts = _messages()["text"].drop_duplicates().tolist()
    originals = rng.choice([i for i, t in enumerate(texts) if len(t.split()) >= 8], 250, False)
    copies, words = [texts[i].split() for i in originals], " ".join(texts[:500]).split()
    for copy in copies:
        copy[rng.integers(len(copy))] = rng.choice(words)
    frames = (pd.DataFrame({"text": each}) for each in ([*texts, *map(" ".join, copies)], texts))
    yield (
        "Messages with a changed word",
        _found(_groups(next(frames)), originals, _groups(next(frames))),
    )
    with tempfile.TemporaryDirectory() as folder:
        files = sorted(path_of("ham10000", "images").glob("*.jpg"))[::10]
        for number, file in enumerate(files):
            Path(folder, f"a{number:05}.jpg").write_bytes(file.read_bytes())
        before, originals = _groups(folder), rng.choice(len(files), 60, False)
        for number, original in enumerate(originals):
            image, factor = Image.open(files[original]), rng.choice([0.5, 0.75, 1, 2])
            image = image.resize([int(side * factor) for side in image.size])
            image.save(Path(folder, f"b{number:05}.jpg"), quality=int(rng.choice([40, 70, 90])))
        yield "Resized and recompressed images", _found(_groups(folder), originals, before)


def joins():
    results = {}
    for topic in sorted(path_of("names", "joins").iterdir()):
        known, asked, truth = (pl.read_csv(topic / f"{n}.csv") for n in ("left", "right", "gt"))
        ids, asked = known["id"].to_numpy(), asked.join(truth, left_on="id", right_on="id_r")
        found = nearkin.match(asked.select("title"), known, "title")["id"]
        results.setdefault("nearkin", []).append((found == asked["id_l"]).fill_null(False).mean())
        for analyzer in ("char", "char_wb"):
            for sizes in ((1, 3), (2, 2), (2, 3), (2, 4), (2, 5), (3, 3), (3, 4)):
                model = TfidfVectorizer(analyzer=analyzer, ngram_range=sizes)
                rows = model.fit_transform([*known["title"], *asked["title"]])
                nearest = np.ravel((rows[len(ids) :] @ rows[: len(ids)].T).argmax(axis=1))
                is_right = ids[nearest] == asked["id_l"].to_numpy()
                results.setdefault((analyzer, sizes), []).append(is_right.mean())
    ours, best = (
        np.mean(results.pop("nearkin")),
        max(results, key=lambda key: np.mean(results[key])),
    )
    yield "Top-1 accuracy, 50 topics", f"{ours:.3f}; TF-IDF {best} {np.mean(results[best]):.3f}"


def names_with_slips(names, count):
    """Return names with one letter changed, the names in another order, and where each is."""
    rng = np.random.default_rng(0)
    names = rng.permutation(list(dict.fromkeys(names)))[:count].tolist()
    places = rng.permutation(len(names))
    slips = [(names[i], rng.integers(len(names[i]))) for i in places]
    return [name[:at] + "q" + name[at + 1 :] for name, at in slips], names, places


_GROUPER = """
import json, os, sys, time, pandas as pd, string_grouper
left, right = map(pd.Series, json.load(sys.stdin))
start, options = time.perf_counter(), {"number_of_processes": os.cpu_count()}
found = string_grouper.match_most_similar(right, left, min_similarity=0.25, **options)
json.dump([found.iloc[:, 0].fillna(-1).tolist(), time.perf_counter() - start], sys.stdout)
"""


def _string_grouper(left, right):
    """Its newest and fastest release has no wheel for Python 3.14, so it runs in another."""
    if not (python := os.environ.get("STRING_GROUPER_PYTHON")):
        raise MissingData("STRING_GROUPER_PYTHON")
    given = {"input": json.dumps([left, right]), "capture_output": True, "text": True}
    return json.loads(subprocess.run([python, "-c", _GROUPER], check=True, **given).stdout)


def many_names():
    cities = path_of("names", "cities.txt").read_text().splitlines()
    files = sorted(path_of("names", "joins").glob("*/*t.csv"))
    titles = [t for file in files if file.stem != "gt" for t in pl.read_csv(file)["title"]]
    for name, texts in (("cities", cities), ("titles and cities", [*titles, *cities[::8]])):
        left, right, places = names_with_slips(texts, 200_000)
        theirs, peer = _string_grouper(left, right)
        frames = [pl.DataFrame({"name": side}) for side in (left, right)]
        nearkin.match(frames[0][:2000], frames[1])  # This loads the compiled code.
        found, seconds = _timed(nearkin.match, *frames)
        shares = np.mean(found["match"].to_numpy() == places + 1), np.mean(theirs == places)
        yield (
            f"{len(left):,} {name} a side",
            f"{seconds:.1f} s; string-grouper {peer:.1f} s; {peer / seconds:.1f}x;"
            f" right {shares[0]:.3f} and {shares[1]:.3f}",
        )


STUDIES = {
    "checking: labels": labels,
    "checking: near copies": near_copies,
    "checking: joins": joins,
    "checking: many names": many_names,
}
