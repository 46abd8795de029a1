"""Data sets as (rows, queries). Real ones are found through NEARKIN_DATA."""

import os
from pathlib import Path

import numpy as np
from PIL import Image


class MissingData(Exception):
    pass


def _path(*parts):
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
    rows, test = (np.load(_path("fashion_mnist", f"X_{part}.npy")) for part in ("train", "test"))
    return rows.astype(dtype), test[:queries].astype(dtype)


def ham10000():
    files = sorted(_path("ham10000", "images").glob("*.jpg"))
    pixels = [np.asarray(Image.open(file).convert("L").resize((200, 150))) for file in files]
    return _held_out(np.reshape(pixels, (len(files), -1)), 2003)


def glove():
    return _held_out(np.load(_path("glove", "vectors.npy")), 10_000)
