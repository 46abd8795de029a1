"""Data sets as (rows, queries). Real ones are found through NEARKIN_DATA."""

import os
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.traps import TRAPS


class MissingData(Exception):
    pass


def path_of(*parts):
    path = Path(os.environ.get("NEARKIN_DATA", "NEARKIN_DATA is not set"), *parts)
    if not path.exists():
        raise MissingData(path)
    return path


def _held_out(values, queries):
    values = values[np.random.default_rng(0).permutation(len(values))]
    return values[queries:], values[:queries]


def gaussian(rows, columns, queries, dtype=np.float32):
    values = np.random.default_rng(0).standard_normal((rows + queries, columns), dtype)
    return values[:rows], values[rows:]


def fashion(dtype=np.uint8, queries=10_000):
    rows, test = (np.load(path_of("fashion_mnist", f"X_{part}.npy")) for part in ("train", "test"))
    return rows.astype(dtype), test[:queries].astype(dtype)


def ham10000():
    files = sorted(path_of("ham10000", "images").glob("*.jpg"))
    pixels = [np.asarray(Image.open(file).convert("L").resize((200, 150))) for file in files]
    return _held_out(np.reshape(pixels, (len(files), -1)), 2003)


def glove(queries=10_000):
    return _held_out(np.load(path_of("glove", "vectors.npy")), queries)


def fashion_with_100_000_queries():
    """There are only 10,000 test images, so each is taken ten times, with faint noise."""
    rows, test = fashion(np.float32)
    noise = np.random.default_rng(0).integers(-4, 5, (10, *test.shape), np.int8)
    return rows, np.clip(test + noise, 0, 255).reshape(-1, test.shape[1])


def _against_itself(values):
    return values, values


def _standardized(values):
    return (values - values.mean(axis=0)) / np.where(values.std(axis=0), values.std(axis=0), 1)


def letter():
    cells = np.loadtxt(path_of("tables", "letter-recognition.data"), str, delimiter=",")
    return cells[:, 1:].astype(np.float64), cells[:, 0]


def adult():
    cells = np.loadtxt(path_of("tables", "adult.data"), str, delimiter=",")
    columns = [
        column.astype(float)[:, None]
        if column[0].strip().isdigit()
        else column[:, None] == np.unique(column)
        for column in cells.T[:-1]
    ]
    return np.hstack(columns), cells[:, -1]


def outliers(name):
    arrays = np.load(path_of("outliers", f"{name}.npz"))
    return np.ascontiguousarray(arrays["X"], np.float64), arrays["y"].astype(int)


def movielens():
    cells = np.loadtxt(path_of("movielens", "ratings.csv"), delimiter=",", skiprows=1)
    return cells[:, 0].astype(int), cells[:, 1].astype(int), cells[:, 2]


def long_tail_events(events=10_000_000, users=200_000, items=50_000):
    """Users' activity is log-normal, and an item's popularity falls with its rank."""
    rng = np.random.default_rng(0)
    shares = rng.lognormal(size=users), 1 / (10 + rng.permutation(items))
    return [
        rng.permutation(np.arange(len(s)).repeat(rng.multinomial(events, s / s.sum())))
        for s in shares
    ]


def table(name, standardize):
    values = (letter() if name == "letter" else outliers(name))[0]
    return _against_itself(np.ascontiguousarray(_standardized(values) if standardize else values))


def cities():
    return _against_itself(np.radians(np.load(path_of("cities", "lat_lon_degrees.npy"))))


def repeated(rows, columns, queries):
    """Rounded values: near the centre, each row has hundreds of twins."""
    return tuple(np.round(4 * part) for part in gaussian(rows, columns, queries))


def gaussian_against_itself(rows, columns):
    return _against_itself(gaussian(rows, columns, 0)[0])


def fashion_against_itself():
    return _against_itself(fashion(np.float32)[0])


def glove_against_itself():
    return _against_itself(glove(60_000)[1])


def correlated(rows, columns, queries):
    mixing = np.random.default_rng(1).normal(size=(columns, columns)).astype(np.float32)
    return tuple(part @ mixing for part in gaussian(rows, columns, queries))


def bits(rows, columns, queries):
    return tuple(part > 0 for part in gaussian(rows, columns, queries))


def newsgroups():
    from sklearn.feature_extraction.text import TfidfVectorizer

    files = sorted(path_of("text", "newsgroups").glob("*/*.txt"))
    rows = TfidfVectorizer(input="filename", encoding="latin-1", dtype=np.float32).fit_transform(
        files
    )
    return rows, rows[::4]


def trap(name, rows, columns, queries):
    values = TRAPS[name](np.random.default_rng(0), rows + queries, columns)
    return values[:rows], values[rows:]
