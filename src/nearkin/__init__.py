"""Exact, fast k-nearest neighbours."""

import lazy_loader

__version__ = "1.0.0"

# The public names are listed in __init__.pyi. Each loads on first use, so that `import nearkin`
# does not pay for Numba or scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
