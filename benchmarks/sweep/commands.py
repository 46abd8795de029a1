"""Whole commands against scripts of pandas and a peer.

The study and its model have their own table, and `run` its scripts.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier

import nearkin
from benchmarks.checking import names_with_slips
from benchmarks.sweep.inputs import between, draw_events, draw_inputs
from benchmarks.sweep.races import Race, whole

_NEAREST = "from sklearn.neighbors import NearestNeighbors as N"
_SCRIPTS = {
    "neighbors": f"""{_NEAREST}
distances, ids = N(n_jobs=-1).fit(X).kneighbors()
out = dict(neighbor=ids.ravel(), distance=distances.ravel())""",
    "outliers": f"""{_NEAREST}
model = N(n_neighbors=min(100, len(X) // 10), n_jobs=-1).fit((X / X.std()).fillna(0))
out = model.kneighbors()[0][:, -1]""",
    "predict": "import joblib; out = joblib.load('theirs').predict(X)",
    "recommend": """import numpy as np, scipy.sparse as sp, implicit.nearest_neighbours as N
table, model = sp.csr_matrix((np.ones(len(X)), (X.user, X.item))), N.CosineRecommender()
model.fit(table, show_progress=False)
items, scores = model.recommend(np.arange(table.shape[0]), table, 10)
out = dict(item=items.ravel(), score=scores.ravel())""",
    "audit": """from cleanlab.rank import get_label_quality_scores as scores
from sklearn.ensemble import HistGradientBoostingClassifier as Boosting
from sklearn.model_selection import cross_val_predict
y = X.pop("label").to_numpy()
out = scores(y, cross_val_predict(Boosting(), X, y, method="predict_proba"))""",
    "match": """from sklearn.feature_extraction.text import TfidfVectorizer
from sparse_dot_topn import sp_matmul_topn
known, model = pd.read_csv("known.csv"), TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3))
rows = model.fit_transform(known.name).T.tocsr()
out = sp_matmul_topn(model.transform(X.name), rows, 1, n_threads=-1).indices""",
    "impute": "from sklearn.impute import KNNImputer; out = KNNImputer().fit_transform(X)",
}
_MORE = {"audit": ("--target", "label"), "match": ("known.csv",)}
_SCRIPT = "import pandas as pd; X = pd.read_csv('in.csv')\n{}\npd.DataFrame(out).to_csv('out.csv')"


def _write_input(name, rng, size, folder):
    """Return its title."""
    if name == "recommend":
        users, items = draw_events(rng, size)
        pd.DataFrame({"user": users, "item": items}).to_csv(folder / "in.csv", index=False)
        return f"{len(users):,} events"
    if name == "match":
        count = between(
            rng, *{"small": (60, 1500), "usual": (4000, 2e4), "large": (3e4, 6e4)}[size]
        )
        syllables = np.array(
            [a + b for a in "bcdfghklmnprstvw" for b in ("a", "e", "ir", "on", "u")]
        )
        parts = syllables[rng.zipf(1.1, (count, 6)) % len(syllables)]
        slips, names, _ = names_with_slips(["{}{} {}{}{}{}".format(*row) for row in parts], count)
        for file, cells in (("in.csv", slips), ("known.csv", names)):
            pd.DataFrame({"name": cells}).to_csv(folder / file, index=False)
        return f"{len(names):,} names"
    gaps = 0.05 * (name == "impute")
    inputs = draw_inputs(rng, size, 2e9 if gaps else 6e10, name != "predict", False, gaps)
    rows, queries = (pd.DataFrame(part).add_prefix("x") for part in inputs.plain)
    if name == "audit":
        rows = rows.assign(label=rows["x0"].rank(method="first").astype(int) * 3 // (len(rows) + 1))
    if name == "predict":
        nearkin.save(nearkin.KNeighborsClassifier().fit(rows, inputs.labels), folder / "ours")
        joblib.dump(KNeighborsClassifier(n_jobs=-1).fit(rows, inputs.labels), folder / "theirs")
    (queries if name == "predict" else rows).to_csv(
        folder / "in.csv", index=False, float_format="%.6g"
    )
    return inputs.title


def _command(name, rng, size):
    folder = tempfile.TemporaryDirectory()  # It lasts as long as the calls below.
    title = _write_input(name, rng, size, Path(folder.name))

    def run(*arguments):
        subprocess.run(
            [sys.executable, *arguments], cwd=folder.name, check=True, capture_output=True
        )

    ours = partial(
        run,
        "-m",
        "nearkin",
        name,
        *["ours"] * (name == "predict"),
        "in.csv",
        *_MORE.get(name, ()),
        "--out",
        "out.csv",
    )
    return Race(
        title, ours, [whole("a script", partial(run, "-c", _SCRIPT.format(_SCRIPTS[name])))]
    )


COMMANDS = {f"nearkin {name}": partial(_command, name) for name in _SCRIPTS}
