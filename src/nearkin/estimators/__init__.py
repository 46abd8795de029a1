"""The scikit-learn classes. Each is a search plus one of the `rules`.

`base` puts an `Index` behind scikit-learn's conventions, and `mixins` adds the search by k or by
radius. `supervised` has what `classification` and `regression` share. `distributed` runs these on
Dask.
"""
