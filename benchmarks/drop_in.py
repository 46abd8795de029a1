"""Code that people already have: SciPy's tree, whole scripts under the patch, and the recipes."""

import re
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy import spatial

import nearkin
from benchmarks import data
from benchmarks.timing import best_seconds, peak_megabytes

_CITIES = "X = np.radians(np.load(root / 'cities/lat_lon_degrees.npy'))"
_TABLE = (
    "X, y = np.load(root / 'outliers/{}.npz').values()\n"
    "X = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9)"
)
_IMAGES = "X = np.load(root / 'fashion_mnist/X_train.npy')[:{}].astype(np.float32)"
# Each script leaves its `result`, which is compared.
_SCRIPTS = {
    "DBSCAN, cities within 10 km": (
        "sklearn.cluster", _CITIES,
        "result = library.DBSCAN(10 / 6371, metric='haversine', n_jobs=-1).fit_predict(X)",
    ),
    "DBSCAN, cover": (
        "sklearn.cluster", _TABLE.format("cover"),
        "result = library.DBSCAN(0.4, n_jobs=-1).fit_predict(X)",
    ),
    "LabelSpreading, cover": (
        "sklearn.semi_supervised", _TABLE.format("cover"),
        "y = np.where(np.arange(len(y)) % 10, -1, y)\n"
        "result = library.LabelSpreading('knn', n_jobs=-1).fit(X, y).transduction_",
    ),
    "SMOTEENN, campaign": (
        "imblearn.combine", _TABLE.format("campaign"),
        "result = library.SMOTEENN(random_state=0, n_jobs=-1).fit_resample(X, y)[0]",
    ),
    "pyod's KNN, cover": (
        "pyod.models.knn", _TABLE.format("cover"),
        "result = library.KNN(n_jobs=-1).fit(X).decision_scores_",
    ),
    "scanpy's neighbours, Fashion-MNIST": (
        "scanpy", _IMAGES.format(60_000),
        "library.settings.n_jobs = -1\ncells = library.AnnData(X)\n"
        "library.pp.neighbors(cells, use_rep='X', transformer='sklearn')\n"
        "result = cells.obsp['distances'].max(axis=1).toarray()",
    ),
    "t-SNE, 1,000 images": (
        "sklearn.manifold", _IMAGES.format(1000),
        "result = library.TSNE(random_state=0, n_jobs=-1).fit(X).kl_divergence_.__round__(1)",
    ),
    "DBSCAN, 300 rows": (
        "sklearn.cluster", _TABLE.format("cardio"),
        "result = library.DBSCAN(3, n_jobs=-1).fit_predict(X[:300])",
    ),
}  # fmt: skip
_FRAME = """import pathlib, sys, numpy as np, {0} as library
root = pathlib.Path(sys.argv[1])
{1}
{2}
np.save(sys.argv[2], result)
"""


def _scripts():
    root = data.path_of("outliers").parent
    for title, parts in _SCRIPTS.items():
        if not find_spec(parts[0].partition(".")[0]):
            continue
        with tempfile.TemporaryDirectory() as folder:
            (script := Path(folder, "script.py")).write_text(_FRAME.format(*parts))
            times, results, out = [], [], Path(folder, "result.npy")
            for prefix in (["-m", "nearkin", "run"],) * 2 + ([],):  # The first run may compile.
                start = time.perf_counter()
                subprocess.run([sys.executable, *prefix, script, root, out], check=True)
                times.append(time.perf_counter() - start)
                results.append(np.load(out))
        (_, ours, plain), (_, found, wanted) = times, results
        same = np.isclose(found, wanted, 1e-3).mean() if found.shape == wanted.shape else 0
        yield title, f"{ours:.1f} s; plain {plain:.1f} s; {plain / ours:.1f}x; {same:.2%} the same"


def _trees():
    latitude, longitude = data.cities()[0].T
    flat = np.cos(latitude)
    cities = np.column_stack([flat * np.cos(longitude), flat * np.sin(longitude), np.sin(latitude)])
    uniform = np.random.default_rng(0).random((300_000, 3))

    def counts(points, radius, **box):
        return lambda tree: tree(points, **box).query_ball_point(
            points, radius, workers=-1, return_length=True
        )

    def pairs(points, radius, **box):
        return lambda tree: tree(points, **box).query_pairs(radius, output_type="ndarray")

    def histogram(points, radii):
        return lambda tree: (built := tree(points)).count_neighbors(built, radii)

    cases = {
        "Cities, counts within 100 km": counts(cities, 100 / 6371),
        "Cities, pairs within 30 km": pairs(cities, 30 / 6371),
        "Cities, count_neighbors at 100 km": histogram(cities, 100 / 6371),
        "Cities, count_neighbors at 20 radii": histogram(cities, np.linspace(5, 100, 20) / 6371),
        "Uniform 300,000 × 3, counts of about 30": counts(uniform, 0.03),
        "The same, pairs": pairs(uniform, 0.03),
        "The same in a periodic box, counts": counts(uniform, 0.03, boxsize=1),
        "The same in a periodic box, pairs": pairs(uniform, 0.03, boxsize=1),
    }
    for title, work in cases.items():
        figures = []
        for tree in (nearkin.spatial.cKDTree, spatial.cKDTree):
            seconds = best_seconds(lambda: work(tree))  # noqa: B023 (It is called at once.)
            answer, megabytes = peak_megabytes(lambda: work(tree))  # noqa: B023
            figures.append((seconds, megabytes, np.size(answer), np.sum(answer)))
            del answer
        (ours, our_peak, *found), (theirs, their_peak, *wanted) = figures
        yield title, (
            f"{ours:.3g} s, {our_peak:.0f} MB; cKDTree {theirs:.3g} s, {their_peak:.0f} MB;"
            f" {theirs / ours:.1f}x{'; WRONG ANSWERS' * (found != wanted)}"
        )  # fmt: skip


def _recipes():
    page = Path(__file__).parents[1] / "docs" / "recipes.md"
    blocks = re.findall(
        r"(?:## (\w+)\n.*?)?```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL
    )
    (_, opening), *recipes = blocks
    for name, code in recipes:
        with tempfile.TemporaryDirectory() as folder:
            run = subprocess.run([sys.executable, "-c", opening + code], cwd=folder)
        yield f"Recipe for {name}", "FAILED" if run.returncode else "ran"


STUDIES = {"SciPy's tree": _trees, "patched scripts": _scripts, "recipes": _recipes}
