"""A pytest plugin that puts our classes in `sklearn.neighbors`, for scikit-learn's own tests."""

import sklearn.cluster  # These keep scikit-learn's classes, whose private parts they use.
import sklearn.manifold
import sklearn.neighbors

import nearkin

for name in set(nearkin.__all__) & set(sklearn.neighbors.__all__):
    setattr(sklearn.neighbors, name, getattr(nearkin, name))
