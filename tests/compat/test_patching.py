"""The patch reaches what it should, and can be taken back."""

import os
import pickle
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
from joblib import Parallel, delayed
from sklearn import neighbors
from sklearn.cluster import _dbscan

import nearkin
from nearkin.compat.patching import PATCHED

# Where scikit-learn and imbalanced-learn search. If a release moves one, the patch may miss it.
USERS = {
    "sklearn.cluster._dbscan": "NearestNeighbors",
    "sklearn.cluster._hdbscan.hdbscan": "NearestNeighbors",
    "sklearn.cluster._mean_shift": "NearestNeighbors",
    "sklearn.cluster._optics": "NearestNeighbors",
    "sklearn.cluster._spectral": "kneighbors_graph",
    "sklearn.feature_selection._mutual_info": "KDTree",
    "sklearn.manifold._isomap": "NearestNeighbors",
    "sklearn.manifold._locally_linear": "NearestNeighbors",
    "sklearn.manifold._spectral_embedding": "kneighbors_graph",
    "sklearn.manifold._t_sne": "NearestNeighbors",
    "sklearn.semi_supervised._label_propagation": "NearestNeighbors",
    "imblearn.utils._validation": "NearestNeighbors",
}
PLACES = [*USERS.items(), *((module, name) for module in PATCHED for name in PATCHED[module])]


@pytest.fixture
def patched():
    nearkin.patch_sklearn()
    yield
    nearkin.unpatch_sklearn()


def packages():
    return {
        getattr(import_module(module), name).__module__.split(".")[0] for module, name in PLACES
    }


def test_every_search_is_patched_and_restored(patched):
    nearkin.patch_sklearn()
    assert packages() == {"nearkin"}
    nearkin.unpatch_sklearn()
    assert packages() == {"sklearn"}


def test_every_name_of_scikit_learns_can_be_imported():
    assert set(neighbors.__all__) <= set(nearkin.__all__)
    theirs = set(neighbors.__all__) - set(PATCHED["sklearn.neighbors"])
    assert all(getattr(nearkin, name) is getattr(neighbors, name) for name in theirs)


def test_a_later_module_is_restored_unless_it_asked_for_ours(patched, tmp_path, monkeypatch):
    (tmp_path / "plain_user.py").write_text("from sklearn.neighbors import KDTree as Tree")
    (tmp_path / "own_user.py").write_text("from nearkin import KDTree as Tree")
    monkeypatch.syspath_prepend(tmp_path)
    plain, own = map(import_module, ("plain_user", "own_user"))
    assert plain.Tree is own.Tree is nearkin.KDTree
    nearkin.unpatch_sklearn()
    assert (plain.Tree, own.Tree) == (neighbors.KDTree, nearkin.KDTree)


def test_scikit_learns_own_objects_go_on_working(request):
    model = neighbors.KNeighborsClassifier(1, algorithm="kd_tree").fit([[0], [1]], [3, 4])
    request.getfixturevalue("patched")
    assert pickle.loads(pickle.dumps(model)).fit([[0], [1]], [5, 6]).predict([[0.9]]) == [6]
    assert neighbors.KernelDensity().fit([[0]]).score([[0]]) == pytest.approx(-0.9189385)


def test_joblibs_workers_follow(patched):
    def in_workers():
        tell = delayed(lambda: (os.getpid(), _dbscan.NearestNeighbors.__module__[:7]))
        processes, found = zip(*Parallel(2)(tell() for _ in range(4)), strict=True)
        assert os.getpid() not in processes
        return set(found)

    assert in_workers() == {"nearkin"}
    nearkin.unpatch_sklearn()
    assert in_workers() == {"sklearn"}


def test_private_attributes_are_read_only_views():
    X, y = np.random.default_rng(0).random((9, 2)), np.arange(9) % 3 * 10
    for name in ("KNeighborsClassifier", "KNeighborsRegressor"):
        for targets in (y, np.column_stack([y, y])):
            ours, theirs = (getattr(m, name)().fit(X, targets) for m in (nearkin, neighbors))
            for private in ("_fit_X", "_y"):
                np.testing.assert_array_equal(getattr(ours, private), getattr(theirs, private))
                assert not getattr(ours, private).flags.writeable
    assert np.shares_memory(ours._fit_X, ours._fit_X)
    assert not hasattr(nearkin.NearestNeighbors(), "_fit_X")


def test_a_script_keeps_its_arguments_its_neighbours_and_its_errors(tmp_path):
    (tmp_path / "beside.py").write_text("from sklearn.neighbors import BallTree")
    (script := tmp_path / "script.py").write_text(
        "import sys, beside\nprint(__name__, sys.argv[1:], beside.BallTree.__module__[:7])\n"
        "open('no such file')"
    )
    command = [sys.executable, "-m", "nearkin", "run", script, "--help", "-x", "a b"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "__main__ ['--help', '-x', 'a b'] nearkin\n"
    assert result.returncode == 1
    assert "FileNotFoundError" in result.stderr


def test_a_script_finds_its_folder_and_shares_its_subclasses_with_its_children(tmp_path):
    (tmp_path / "script.py").write_text(
        "import multiprocessing, os\n"
        "from sklearn.neighbors import KNeighborsClassifier\n"
        "class Mine(KNeighborsClassifier): pass\n"
        "if __name__ == '__main__':\n"
        "    os.chdir(os.path.dirname(__file__))\n"
        "    with multiprocessing.Pool(1) as pool:\n"
        "        print(pool.apply(Mine(1).fit([[0], [1]], [3, 4]).predict, ([[0.9]],)))"
    )
    command = [sys.executable, "-m", "nearkin", "run", "script.py"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True, timeout=200) == "[4]\n"
