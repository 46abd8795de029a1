"""Real worker processes, bound to loopback."""

import gc
import os
import pickle
import socket
import subprocess
import sys
import time

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest
import reference
from distributed import Client, LocalCluster, wait

import nearkin
from nearkin import Index
from nearkin.cli import main
from nearkin.jobs import distributed as distributed_jobs
from nearkin.search.distributed import placement

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("one cluster")]
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
X = np.random.default_rng(0).normal(size=(6000, 8)).round(1)


@pytest.fixture(scope="module")
def client():
    # Shards as small as these would be worth moving to whichever worker is idle.
    settled = dask.config.set({"distributed.scheduler.work-stealing": False})
    with settled, LocalCluster(n_workers=2, **LOOPBACK) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(placement, "SHARD_BYTES", (1, 1))
    monkeypatch.setattr(distributed_jobs, "_PATIENCE", 500)  # for a busy machine


def test_shards_are_built_once_and_stay_where_they_are(client):
    index = Index(da.from_array(X, (1000, 8)))

    def objects(dask_worker):
        return {key: id(value) for key, value in dask_worker.data.items() if "build" in str(key)}

    before = client.run(objects)
    for _ in range(2):
        reference.assert_same(index.search(X[:50], 5), Index(X).search(X[:50], 5))
    assert [*map(len, before.values())] == [3, 3]
    index.search(da.from_array(X[:50], (5, 8)), 5)[1].compute()
    assert client.run(objects) == before


def heard_by_the_scheduler(client):
    """A client's messages arrive in their order."""
    gc.collect()
    client.submit(int, pure=False).result()


def test_a_series_of_labels_is_kept_until_it_is_used(client, monkeypatch):
    persist = dask.persist

    def as_when_busy(*tasks):
        heard_by_the_scheduler(client)
        return persist(*tasks)

    monkeypatch.setattr(dask, "persist", as_when_busy)
    labels = dd.from_pandas(pd.Series(X[:, 0] > 0), 4)
    model = nearkin.KNeighborsClassifier(1).fit(da.from_array(X, (2000, 8)), labels)
    assert (model.predict(X[:50]) == (X[:50, 0] > 0)).all()


def test_a_lazy_answer_outlives_its_model(client):
    rows, weights = da.from_array(X, (2000, 8)), np.arange(len(X)) % 3
    model = nearkin.KNeighborsRegressor().fit(rows, X[:, 0], weights)
    lazy = model.predict(rows[:9]), model.kneighbors(rows[:9])[1]
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(model)
    model.fit(X, X[:, 0], weights)
    heard_by_the_scheduler(client)  # that the shards have lost their owner
    np.testing.assert_equal(dask.compute(*lazy), (model.predict(X[:9]), model.kneighbors(X[:9])[1]))


def test_a_killed_worker_changes_nothing(client):
    def held_back(block, block_id):
        if block_id[0] == 19:
            distributed.secede()
            distributed.Event("killed").wait()
        return block

    index = Index(da.from_array(X, (500, 8)))
    queries = da.from_array(X[:200], (10, 8)).map_blocks(held_back, meta=X[:0])
    found = dask.persist(*index.search(queries, 5))
    wait(distributed.futures_of(found), return_when="FIRST_COMPLETED")
    holder = placement.holders_of(index._backend.shards)[0][0]
    psutil.Process(client.run(lambda: psutil.Process().pid)[holder]).kill()
    distributed.Event("killed").set()
    reference.assert_same(dask.compute(*found), Index(X).search(X[:200], 5))
    while holder in client.nthreads():
        time.sleep(0.05)
    client.wait_for_workers(2)


@pytest.fixture
def parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(distributed_jobs, "_ROWS_FOR_ROLES", 50)
    (tmp_path / "data").mkdir()
    frame = pl.DataFrame(X[:300]).with_columns(
        id=np.arange(300),
        late=(np.arange(300) > 200) * 0.5,
        day=np.arange(300) % 100,
        key=np.arange(300) * 7 % 300,
        label=X[:300, 0] > 0,
    )
    cuts = {"1": frame[:1], "2": frame[:0], "3": frame[1:100], "10": frame[100:, ::-1]}
    for number, part in cuts.items():
        (folder := tmp_path / "data" / f"year={len(number)}").mkdir(exist_ok=True)
        part.write_parquet(folder / f"part.{number}.parquet")


@pytest.mark.parametrize(
    "command",
    [
        "predict o/model.nearkin data --neighbors 2",
        "neighbors data --ignore label --metric cosine",
        "neighbors data --ignore label --ignore year --queries data/year=1/part.3.parquet",
    ],
)
def test_commands_give_what_one_machine_gives(client, parts, command):
    nearkin.study("data", "label", textbook=True, out="o")
    assert main([*command.split(), "--out", "local.parquet"]) == 0
    for _ in range(2):  # An earlier result is replaced.
        assert (
            main([*command.split(), "--out", "out", "--scheduler", client.scheduler.address]) == 0
        )
    assert pl.read_parquet("out/*.parquet").equals(pl.read_parquet("local.parquet"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out data", "overwrite an input"),
        ("--out .", "new or empty folder"),
        ("", "give a folder"),
        ("--out out", "--ignore on 'label'"),
    ],
)
def test_refusals(client, parts, tmp_path, capsys, options, message):
    assert (
        main(["neighbors", "data", *options.split(), "--scheduler", client.scheduler.address]) == 2
    )
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_an_unreachable_scheduler(parts, monkeypatch, capsys):
    monkeypatch.setattr(distributed_jobs, "_PATIENCE", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        assert main(["neighbors", "data", "--out", "out", "--scheduler", address]) == 2
    assert capsys.readouterr().err.startswith("nearkin: Cannot reach a Dask scheduler")


LARGE = """
import dask.array as da, distributed, numpy as np, psutil, nearkin
from benchmarks.timing import peak_megabytes

def work():
    X = da.random.default_rng(0).random((2_500_000, 128), np.float32, chunks=(62_500, 128))
    picks = [0, 1_234_567, 2_499_999]
    model = nearkin.KNeighborsRegressor(1).fit(X, X[:, 0])
    queries = X[picks].compute()
    assert model.kneighbors(queries)[1].ravel().tolist() == picks
    assert (model.predict(queries) == queries[:, 0]).all()

if __name__ == "__main__":
    with distributed.Client(n_workers=3, memory_limit="1.2GB", **{loopback}):
        before = psutil.Process().memory_info().rss / 1e6
        print(before + peak_megabytes(work)[1])
"""


def test_more_rows_than_a_worker_can_hold(tmp_path, pytestconfig):
    """The rows take 1.28 GB. The client's process holds the scheduler too."""
    (tmp_path / "large.py").write_text(LARGE.format(loopback=LOOPBACK))
    env = os.environ | {"PYTHONPATH": str(pytestconfig.rootpath)}
    run = subprocess.run(
        [sys.executable, tmp_path / "large.py"], capture_output=True, text=True, env=env
    )
    assert run.returncode == 0, run.stderr
    assert float(run.stdout) < 500
