"""Damaged tables and saved files must give a result or a clear error, in bounded time and memory.

PYTHONPATH=.:tests python tests/stress/fuzz.py MINUTES [FIRST_SEED]
"""

import faulthandler
import gzip
import io
import itertools
import json
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from safetensors.numpy import load_file, save_file

import nearkin
from nearkin.features.column_types import use_of
from nearkin.readers.inference.times import read_times
from nearkin.readers.sources import read_table
from nearkin.saving import container
from nearkin.utils.errors import InputError
from nearkin.utils.memory import TooLarge

FRAME = pl.DataFrame(
    {
        "size": [1.5, None, -2e3, 4.25] * 5,
        "seen": ["2024-01-31", "2024-02-01"] * 10,
        "said": [f'they said, "number {n}" to us' for n in range(20)],
        "kind": ["a", "é"] * 10,
    }
)
PIECES = [
    b",",
    b";",
    b"\t",
    b"\n",
    b"\r",
    b'"',
    b"'",
    b"\0",
    b" ",
    b"1e999",
    b"NA",
    b"\xff\xfe",
    b"{",
    b"[",
    b"9" * 30,
    b"^.*$",
    b"*",
]
ODD_VALUES = [
    None,
    -1,
    0,
    1,
    2**40,
    1.5,
    "",
    "x",
    True,
    [],
    [[]],
    {"dict": []},
    {"float": "nan"},
    {"tensor": "0"},
    {"tensor": "1"},
]


@cache
def tables():
    def written(write):
        write(file := io.BytesIO())
        return file.getvalue()

    csv = FRAME.write_csv()
    texts = [csv, FRAME.write_csv(separator="\t", include_header=False), FRAME.write_ndjson()]
    others = [
        csv.encode("utf-16"),
        gzip.compress(csv.encode()),
        written(FRAME.write_parquet),
        written(FRAME.write_excel),
        written(FRAME.write_ipc),
        written(FRAME.to_pandas().to_json),
        written(lambda file: np.save(file, np.eye(9))),
        written(lambda file: np.savez(file, X=np.eye(9), y=np.arange(9))),
        b"@relation r\n@attribute a numeric\n@attribute b {x,y}\n@data\n" + b"1,x\n?,y\n" * 9,
        b"@problemName p\n@classLabel true a b\n@data\n" + b"1,2,3:4,5,6:a\n2,?:1,0:b\n" * 9,
        b"+1 1:0.5 3:1\n-1 2:0.7\n" * 9,
    ]
    return [text.encode() for text in texts] * 2 + others


@cache
def models():
    files = Path(__file__).parents[1] / "saving/files"
    paths = [*files.glob("*/*.nearkin"), *files.glob("version-2/every-kind/*.nearkin")]
    saved = [path.read_bytes() for path in sorted(paths) if "embedding" not in path.name]
    with tempfile.TemporaryDirectory() as folder:
        for options in (
            {"features": "columns+words"},
            {"reduce": "pca", "impute": "knn"},
            {"reduce": "select"},
        ):
            nearkin.save(
                nearkin.study(FRAME, textbook=True, **options).model, path := Path(folder, "model")
            )
            saved.append(path.read_bytes())
    return saved


def damaged(rng, content):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5, 30])):
        start = rng.integers(len(content) + 1)
        part = slice(
            start, start + rng.choice([0, 1, 1, 4, 50, 10**6], p=[0.3, 0.2, 0.2, 0.2, 0.08, 0.02])
        )
        content[part] = [
            b"",
            rng.bytes(len(content[part])),
            PIECES[rng.integers(len(PIECES))],
            content[part] * 20,
        ][rng.integers(4)]
    return bytes(content)


def with_a_damaged_part(rng, content):
    """Repack a workbook, or its checksums would catch everything."""
    source, file = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    chosen = rng.choice(
        [name for name in source.namelist() if name.startswith("xl/") or name.endswith(".npy")]
    )
    with zipfile.ZipFile(file, "w") as archive:
        for name in source.namelist():
            archive.writestr(
                name, damaged(rng, source.read(name)) if name == chosen else source.read(name)
            )
    return file.getvalue()


def fuzz_table(rng, path):
    content = tables()[rng.integers(len(tables()))]
    path.write_bytes((with_a_damaged_part if content.startswith(b"PK") else damaged)(rng, content))
    try:
        table = read_table(path)
        for column in table.columns:
            if "dates" in use_of(table, column).reason:
                read_times(table, column)
    except InputError:
        return "table refused"
    return "table read"


def _places(tree):
    for key, part in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(part, dict | list):
            yield from _places(part)


def forge(rng, path):
    """Change the content, and make the checksum fit."""
    tensors = load_file(path)
    if rng.random() < 0.6 or len(tensors) == 1:
        places = list(_places(state := json.loads(tensors["state"].tobytes())))
        owner, key = places[rng.integers(len(places))]
        owner[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
        tensors["state"] = np.frombuffer(json.dumps(state).encode(), np.uint8)
    else:
        old = tensors[name := rng.choice(sorted(tensors.keys() - {"state"}))]
        changes = [
            old[:0],
            old[1:],
            old.T,
            old.ravel(),
            old[None],
            old * 1e9,
            old.astype(int) - 9,
            old.astype(int) + 10**9,
            old * np.nan,
        ]
        tensors[name] = np.ascontiguousarray(changes[rng.integers(len(changes))])
    save_file(
        tensors,
        path,
        {"format": container.FORMAT, "version": "2", "crc32": container._checksum(tensors)},
    )


def use(model):
    if isinstance(model, nearkin.AutoKNNClassifier | nearkin.AutoKNNRegressor):
        return model.predict(FRAME.with_columns(x=pl.col("size")))
    if hasattr(model, "recommend_many"):
        return model.recommend_many()
    queries = np.zeros((2, min(getattr(model, "n_features_in_", 1), 1000)))
    for method in ("predict", "transform", "search"):
        if hasattr(model, method):
            return getattr(model, method)(queries, *[1] * (method == "search"))
    return None


def fuzz_model(rng, path):
    content = models()[rng.integers(len(models()))]
    path.write_bytes(content if (is_forged := rng.random() < 0.8) else damaged(rng, content))
    if is_forged:
        forge(rng, path)
    try:
        model = nearkin.load(path)
    except ValueError:
        return "model refused"
    try:
        use(model)
    except Exception as error:
        # A forged model may make no sense, but it must not run the process out of memory.
        if isinstance(error, MemoryError) and not isinstance(error, TooLarge):
            raise
        return "model loaded, and its use refused"
    return "model used"


def run_case(seed, folder):
    with warnings.catch_warnings(action="ignore"):
        return (fuzz_table if seed % 2 else fuzz_model)(
            np.random.default_rng(seed), Path(folder, str(seed % 2))
        )


if __name__ == "__main__":
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
    faulthandler.enable()
    deadline, outcomes = time.monotonic() + 60 * float(sys.argv[1]), Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in itertools.count(int(sys.argv[2]) if sys.argv[2:] else 0):
            if time.monotonic() > deadline:
                break
            print(f"seed {seed}", end="\r", file=sys.stderr, flush=True)
            faulthandler.dump_traceback_later(30, exit=True)
            try:
                outcomes[run_case(seed, folder)] += 1
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # A panic in a library is no `Exception`.
                outcomes["failed"] += 1
                place = [
                    f for f in traceback.extract_tb(error.__traceback__) if "nearkin" in f.filename
                ][-1:]
                print(f"seed {seed} failed: {error!r:.150} {place}", flush=True)
    print(dict(outcomes))
    sys.exit(bool(outcomes["failed"]))
