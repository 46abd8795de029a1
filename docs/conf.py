"""Sphinx's settings. `make docs` builds the manual into docs/_build."""

import nearkin

project, release = "nearkin", nearkin.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
default_role = "literal"
myst_heading_anchors = 3
autodoc_typehints = "none"
napoleon_use_ivar = True
# What scikit-learn's base classes add is in its own manual.
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator, TransformerMixin, _SetOutputMixin, OutlierMixin, "
    "ClassifierMixin, RegressorMixin",
    "exclude-members": "get_metadata_routing, "
    + ", ".join(
        f"set_{method}_request"
        for method in (
            "fit",
            "partial_fit",
            "predict",
            "predict_proba",
            "score",
            "transform",
            "fit_resample",
        )
    ),
}
