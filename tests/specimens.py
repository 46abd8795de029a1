"""A saved file of every kind, and the answers that each gave when it was written.

When a format version is released, write its files once, and never again:

    python tests/specimens.py tests/saving/files/version-N/every-kind
"""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from examples import OWN_NAMES
from PIL import Image
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin

WORDS = {"pet": "dog cat fur paw purr bark", "car": "bus van tyre road horn fuel"}
STUDIES = {
    "table-classes": ("table.csv", {"target": "kind", "ignore": "price"}),
    "table-quantities": ("table.csv", {"target": "price", "scale": "log", "impute": "flagged"}),
    "table-plane": ("table.csv", {"target": "price", "aggregate": "linear", "reduce": "diagonal"}),
    "table-imputed": ("table.csv", {"target": "kind", "impute": "knn", "reduce": "select"}),
    "table-resampled": ("table.csv", {"target": "kind", "resample": "smote", "reduce": "lda"}),
    "table-trees": ("table.csv", {"target": "mass", "reduce": "trees"}),
    "table-network": ("table.csv", {"target": "price", "reduce": "network"}),
    "series": ("series.csv", {"target": "kind", "metric": "dtw"}),
    "text-words": ("texts.csv", {"text": "said", "features": "words"}),
    "text-letters": ("texts.csv", {"text": "said", "features": "letters"}),
    "text-embedding": ("texts.csv", {"text": "said", "features": "embedding"}),
    "images-pixels": ("images", {"features": "pixels"}),
    "images-descriptors": ("images", {"features": "descriptors"}),
    "images-textbook": ("images", {"textbook": True, "k": 1}),
}


def chessboard(x, y):
    return np.abs(x - y).max()


def _inputs():
    table = pd.read_csv("table.csv")
    numbers = table[["size", "mass"]].fillna(1)
    return table, numbers, numbers.to_numpy()


def _rows_for(name):
    table, numbers, X = _inputs()
    return {
        "sparse": sparse.csr_array(X * (X > 1)),
        "gower": table[["size", "colour"]],
        "strings": [f"{i:07b}" for i in range(len(X))],
        "dtw": [np.r_[row, row[::-1], row][: 3 + i % 4] for i, row in enumerate(X)],
        "levenshtein": [f"é{i**3}" for i in range(len(X))],
        "frame": numbers,
        "clusters": np.tile(X, (35, 1)).cumsum(axis=0).astype(np.float16) % 9,
        "bytes": (X * 9).astype(np.uint8).repeat(9, axis=1),
    }.get(name.partition("-")[2], X)


def answers_of(name, saved):
    """Ask a loaded object all that it can answer about the files in the current folder."""
    table, numbers, _ = _inputs()
    if name.startswith("study-"):
        return {"predict": saved.predict(STUDIES[name.removeprefix("study-")][0])}
    if name.startswith("index-"):
        return dict(zip(("distances", "ids"), saved.search(_rows_for(name)[:6], 3), strict=True))
    if name.startswith("KNNRecommender"):
        if name.endswith("ratings"):
            return {"ratings": saved.predict([0, 1, 2], [3, 4, 5])}
        return saved.recommend_many(n=3).select("item", "score").to_dict()
    if name == "KNNImputer-categories":
        return dict(saved.transform(table[["size", "mass", "colour"]]).items())
    queries = table[["size", "mass"]] if name == "KNNImputer" else numbers[:8] + 0.01
    methods = "predict", "predict_proba", "score_samples", "transform", "kneighbors_graph"
    kept = "parents_", "steps_", "sample_indices_", "negative_outlier_factor_", "best_score_"
    found = {m: getattr(saved, m)(queries) for m in methods if hasattr(saved, m)}
    found = {m: each.toarray() if sparse.issparse(each) else each for m, each in found.items()}
    return found | {each: getattr(saved, each) for each in kept if hasattr(saved, each)}


def _write_inputs(rng):
    size, mass = rng.uniform(0, 4, 60).round(2), rng.lognormal(size=60).round(2)
    table = {
        "size": np.where(rng.random(60) < 0.1, np.nan, size),
        "mass": mass,
        "colour": rng.choice(["red", "Green", "NA", None], 60),
        "weight": [f"{each:.1f} kg" for each in rng.uniform(1, 9, 60)],
        "kind": np.where(size + rng.normal(0, 0.3, 60) > 2.6, "élan", "yak"),
        "price": (10 * size + mass + rng.normal(size=60)).round(1),
    }
    pd.DataFrame(table).to_csv("table.csv", index=False)
    texts = [(" ".join(rng.choice(WORDS[kind].split(), 4)), kind) for kind in [*WORDS] * 15]
    pd.DataFrame(texts, columns=["said", "label"]).to_csv("texts.csv", index=False)
    walks = pd.DataFrame(rng.normal(size=(30, 24)).cumsum(axis=1).round(2)).add_prefix("t")
    walks.assign(kind=np.where(walks["t23"] > 0, "up", "down")).to_csv("series.csv", index=False)
    for number in range(8):
        (folder := Path("images", ["dark", "light"][number % 2])).mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(0, 128, (6, 8, 3), np.uint8) + number % 2 * 100
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")


def _write_encoder():
    import torch
    import transformers

    torch.manual_seed(0)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *" ".join(WORDS.values()).split()]
    transformers.BertTokenizer({t: i for i, t in enumerate(tokens)}).save_pretrained("encoder")
    shape = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.BertConfig(
        vocab_size=len(tokens), num_hidden_layers=1, max_position_embeddings=16, **shape
    )
    transformers.BertModel(config).save_pretrained("encoder")


def _objects(rng):
    table, numbers, _ = _inputs()
    metrics = {"sparse": "cosine", "gower": "gower", "strings": "hamming", "function": chessboard}
    metrics |= {"frame": "euclidean", "bytes": "euclidean"}
    for kind in ("mahalanobis", "seuclidean", "dtw", "levenshtein", "inner_product", *metrics):
        metric = metrics.get(kind, kind)
        index = nearkin.Index((rows := _rows_for(f"index-{kind}"))[:50], metric)
        index.add(rows[50:])
        index.remove([1, 59])
        yield f"index-{kind}", index
    yield "index-keys", nearkin.Index(_rows_for("index"), keys=[f"é{i}" for i in range(60)])
    index = nearkin.Index(_rows_for("index-clusters"), algorithm="ivf", recall=0.99)
    index.prepare()
    yield "index-clusters", index
    steps = StandardScaler(), nearkin.KNeighborsRegressor(weights="exponential")
    yield "Pipeline", make_pipeline(*steps).fit(numbers, table["price"])
    options = {
        "LocalOutlierFactor": {"novelty": True, "n_neighbors": 5},
        "KNNOutlierDetector": {"n_neighbors": 5},
        "RadiusNeighborsClassifier": {"radius": 2.0, "class_weight": "balanced"},
        "KNeighborsClassifierCV": {"preprocessor": nearkin.MetricLearner(max_iter=5)},
        "KNeighborsRegressorCV": {"weights": ["uniform", "distance"]},
    }
    for name in OWN_NAMES:
        if hasattr(getattr(nearkin, name), "fit") and name != "KNNRecommender":
            y = table["price" if "Regressor" in name else "kind"]
            yield name, getattr(nearkin, name)(**options.get(name, {})).fit(numbers, y)
    yield "KNNImputer-categories", nearkin.KNNImputer().fit(table[["size", "mass", "colour"]])
    yield (
        "KNNOutlierDetector-centre",
        nearkin.KNNOutlierDetector(5, method="mahalanobis").fit(numbers),
    )
    sampled = nearkin.KNeighborsClassifierCV([1, 3], sampler=nearkin.SMOTE(random_state=0))
    yield "KNeighborsClassifierCV-sampler", sampled.fit(numbers, table["kind"])
    events, ratings = rng.integers(12, size=(2, 70)), rng.integers(1, 6, 70)
    yield "KNNRecommender-ratings", nearkin.KNNRecommender().fit(*events, ratings)
    for kind in ("item", "user"):
        yield f"KNNRecommender-{kind}", nearkin.KNNRecommender(kind=kind).fit(*events)
    for name, (data, settings) in STUDIES.items():
        encoder = {"embedding": "encoder"} if "embedding" in name else {}
        model = nearkin.study(data, **settings, **encoder).model
        if encoder:  # A study keeps the folder's full path, and these files must move.
            first, *rest = model._model.steps
            steps = replace(first, model="encoder"), *rest
            model._replace_model(replace(model._model, steps=steps))
        yield f"study-{name}", model


def write(folder):
    folder.mkdir(parents=True)
    os.chdir(folder)
    _write_inputs(rng := np.random.default_rng(0))
    _write_encoder()
    lines = []
    for name, each in _objects(rng):
        nearkin.save(each, f"{name}.nearkin")
        answers = {key: np.asarray(value).tolist() for key, value in answers_of(name, each).items()}
        lines.append(f"{json.dumps(name)}: {json.dumps(answers)}")
    Path("answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
