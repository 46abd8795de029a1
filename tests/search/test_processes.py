"""Threads, forks, cold caches and other processors."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
import reference
from threadpoolctl import threadpool_limits

from nearkin import Index, KNeighborsClassifier, MetricLearner
from nearkin.utils.threads import for_each, thread_count


def run_python(source, **environment):
    result = subprocess.run(
        [sys.executable, "-c", dedent(source)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_searches_from_several_threads_at_once():
    values = np.random.default_rng(0).normal(size=(12_000, 12))
    jobs = [(values[10_000 + 200 * i :][:200], 1 + 7 * i) for i in range(8)]
    shared = Index(values[:10_000])
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda job: shared.search(*job), jobs))
    for job, answer in zip(jobs, answers, strict=True):
        reference.assert_same(answer, Index(values[:10_000], n_jobs=1).search(*job))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_search_in_a_forked_child():
    source = """
        import os, numpy as np, nearkin
        X = np.random.default_rng(0).normal(size=(9000, 20))
        index = nearkin.Index(X, n_jobs=2)
        before = index.search(None, 5)[1]
        if (child := os.fork()) == 0:
            again = index.search(None, 5)[1], nearkin.Index(X, n_jobs=2).search(None, 5)[1]
            os._exit(int(not (before == again).all()))
        print(os.waitpid(child, 0)[1])
    """
    assert run_python(source) == "0"


@pytest.mark.slow
def test_grid_search_in_two_processes_with_a_cold_cache(tmp_path):
    source = """
        from sklearn import datasets, model_selection
        from nearkin import KNeighborsClassifier
        grid = {"n_neighbors": [1, 3], "metric": ["euclidean", "cosine"]}
        search = model_selection.GridSearchCV(
            KNeighborsClassifier(), grid, n_jobs=2, error_score="raise"
        )
        print(search.fit(*datasets.load_digits(return_X_y=True)).cv_results_["mean_test_score"])
    """
    cold = run_python(source, NUMBA_CACHE_DIR=tmp_path)
    assert list(tmp_path.rglob("*measure*"))
    assert run_python(source, NUMBA_CACHE_DIR=tmp_path) == cold
    assert cold.startswith("[0.96")


@pytest.mark.slow
def test_properties_hold_on_the_portable_path_with_bounds_checks():
    environment = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_BOUNDSCHECK": "1"}
    files = [str(Path(__file__).with_name(f"test_{name}.py")) for name in ("properties", "metrics")]
    arguments = ["-q", *files, "-k", "every_engine or left_out or bytes_give or sparse_engines"]
    source = f"import pytest; raise SystemExit(pytest.main({arguments!r}))"
    assert "passed" in run_python(source, **environment)


def test_import_is_light():
    source = "import sys, nearkin; print({'numba', 'sklearn', 'numpy'} & set(sys.modules))"
    assert run_python(source) == "set()"


def test_thread_count_honours_omp_num_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(3), thread_count(-999)) == (1, 3, 1)


def test_an_error_on_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        for_each(lambda item: 1 / (item - 50), range(100), threads=3)


@pytest.mark.skipif(sys.platform != "linux", reason="sets the cache folder the Linux way")
def test_code_is_kept_in_a_private_temporary_folder_if_home_is_unusable(tmp_path):
    (tmp_path / "home").write_text("a file, in which no folder can be made")
    source = "import nearkin; print(nearkin.Index([[0], [3]]).search([[2]], 1)[1])"
    places = {"XDG_CACHE_HOME": tmp_path / "home", "TMPDIR": tmp_path, "NUMBA_CACHE_DIR": ""}
    assert run_python(source, **places) == "[[1]]"
    (folder,) = tmp_path.glob("nearkin-*")
    assert list(folder.rglob("*measure*"))
    assert folder.stat().st_mode & 0o077 == 0


SEARCH = "import nearkin; print(nearkin.Index([[0], [3]]).search([[2]], 1)[1])"


def test_damaged_code_is_compiled_again_and_a_read_only_folder_is_passed_over(tmp_path):
    run_python(SEARCH, NUMBA_CACHE_DIR=tmp_path / "own")
    files = sorted((tmp_path / "own").rglob("nearkin.kernels.*"))
    for number, file in enumerate(files):
        content = bytearray(file.read_bytes())
        content[500:4596] = bytes(4096) if number % 2 else content[500:4596]
        content[len(content) // 3] ^= 1
        file.write_bytes(content)
    # Permissions do not bind root, so the refusal is staged.
    refusing = f"""
import sys
def refuse(event, arguments):
    if event == "open" and {str(tmp_path / "own")!r} in str(arguments[0]) and arguments[1] != "r":
        raise PermissionError
sys.addaudithook(refuse)
{SEARCH}"""
    assert run_python(refusing, NUMBA_CACHE_DIR=tmp_path / "own", TMPDIR=tmp_path) == "[[1]]"
    kept = sorted(tmp_path.glob("nearkin-*/*/*"))
    assert [file.name for file in kept] == [file.name for file in files]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_while_another_thread_builds_or_compiles():
    source = """
        import os, signal, threading, numpy as np, nearkin
        from numba.core.compiler_lock import global_compiler_lock
        from nearkin.search.rows import base as rows
        X = np.random.default_rng(0).normal(size=(9000, 3))
        model, parent, find = nearkin.NearestNeighbors().fit(X), os.getpid(), rows.first_duplicates
        inside, forking, forked = (threading.Event() for _ in range(3))
        os.register_at_fork(before=forking.set)

        def slowly(*arguments):
            if os.getpid() == parent:
                with global_compiler_lock:
                    inside.set()
                    forking.wait()
                forked.wait()
            return find(*arguments)

        def build():
            with model._changed():
                model.kneighbors()

        rows.first_duplicates = slowly
        threading.Thread(target=build).start()
        inside.wait()
        if (child := os.fork()) == 0:
            signal.alarm(500)
            os._exit(int(model.partial_fit(X[:1]).kneighbors()[1][0, 0] != 9000))
        forked.set()
        print(os.waitpid(child, 0)[1])
    """
    assert run_python(source) == "0"


def test_threads_that_add_rows_lose_none_and_readers_see_whole_models():
    X = np.random.default_rng(0).normal(size=(400, 4))
    model = KNeighborsClassifier(1)

    def add(row):
        model.partial_fit(X[[row]], [row], [1 + row % 2])
        return model.predict(X[[row]])[0], round(model.predict_proba(X[:1]).sum())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(add, range(400))) == [(row, 1) for row in range(400)]
    assert model.predict(X).tolist() == list(range(400))


def test_bits_do_not_depend_on_the_threads_of_blas():
    X = np.random.default_rng(0).normal(size=(700, 200))
    given, learner = {"VI": np.linalg.inv(np.cov(X.T))}, MetricLearner(max_iter=3)

    def answers(threads):
        with threadpool_limits(threads):
            found = [Index(X, "mahalanobis", 2, p).search(X[:9] + 1)[0] for p in (given, None)]
            return [*found, learner.fit(X, X[:, 0] > 0).transform(X)]

    np.testing.assert_equal(answers(1), answers(2))
