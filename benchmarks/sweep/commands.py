"""Whole commands against scripts of pandas and a peer. The study has no peer, and its own table."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import joblib
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier

import nearkin
from benchmarks.sweep.inputs import draw_events, draw_inputs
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
    "impute": "from sklearn.impute import KNNImputer; out = KNNImputer().fit_transform(X)",
}
_SCRIPT = "import pandas as pd; X = pd.read_csv('in.csv')\n{}\npd.DataFrame(out).to_csv('out.csv')"


def _write_input(name, rng, size, folder):
    """Return its title."""
    if name == "recommend":
        users, items = draw_events(rng, size)
        pd.DataFrame({"user": users, "item": items}).to_csv(folder / "in.csv", index=False)
        return f"{len(users):,} events"
    gaps = 0.05 * (name == "impute")
    inputs = draw_inputs(rng, size, 2e9 if gaps else 6e10, name != "predict", False, gaps)
    rows, queries = (pd.DataFrame(part).add_prefix("x") for part in inputs.plain)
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
        run, "-m", "nearkin", name, *["ours"] * (name == "predict"), "in.csv", "--out", "out.csv"
    )
    return Race(
        title, ours, [whole("a script", partial(run, "-c", _SCRIPT.format(_SCRIPTS[name])))]
    )


COMMANDS = {f"nearkin {name}": partial(_command, name) for name in _SCRIPTS}
