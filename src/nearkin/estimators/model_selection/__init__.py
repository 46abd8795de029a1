"""Choosing k, the metric and the rule by cross-validation.

The classes in `cv` share a `base`, which runs `trials`. Each of the `folds` is searched once, and
then answers for all the `variants` of the estimator, which `scoring` judges. `cross_fitting`
calibrates the chosen model.
"""
