"""A pytest plugin that puts our classes where other libraries' own tests look for theirs."""

import scipy.spatial
import sklearn.impute._knn
from sklearn.neighbors import _ball_tree, _kd_tree

import nearkin
from nearkin import spatial


def pytest_configure():
    """Our own tests import this module too, and must keep the originals to compare with."""
    nearkin.patch_sklearn()
    sklearn.impute._knn.KNNImputer = nearkin.KNNImputer
    _ball_tree.BallTree, _kd_tree.KDTree = nearkin.BallTree, nearkin.KDTree
    scipy.spatial.KDTree, scipy.spatial.cKDTree = spatial.KDTree, spatial.cKDTree
