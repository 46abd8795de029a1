"""A pytest plugin that puts our classes where scikit-learn's own tests look for theirs."""

import sklearn.cluster  # These keep scikit-learn's classes, whose private parts they use.
import sklearn.impute
import sklearn.impute._knn
import sklearn.manifold
import sklearn.neighbors

import nearkin

for name in set(nearkin.__all__) & set(sklearn.neighbors.__all__):
    setattr(sklearn.neighbors, name, getattr(nearkin, name))
sklearn.impute.KNNImputer = sklearn.impute._knn.KNNImputer = nearkin.KNNImputer
