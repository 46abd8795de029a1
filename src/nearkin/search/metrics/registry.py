"""Every metric by name. Parameters are checked here, and estimated from the rows if not given."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numba.extending import is_jitted

from nearkin.kernels.distance import formulas
from nearkin.kernels.distance.formulas import Parameters
from nearkin.search.metrics import geometry, whitening
from nearkin.search.metrics.base import NO_PARAMETERS, GivenDistances, Metric
from nearkin.search.metrics.capabilities import ALIASES, BOOLEAN, capabilities_of
from nearkin.search.metrics.domains import Domain, LatLonDomain, SeriesDomain, StringDomain
from nearkin.search.metrics.encoding import CategoryEncoding, Encoding
from nearkin.search.metrics.functions import AllowingNan, FunctionMetric
from nearkin.search.metrics.sequences import EditDistance, TimeWarping
from nearkin.utils.containers.arrays import Matrix, as_dense, check_all
from nearkin.utils.errors import InputError
from nearkin.utils.moments import (
    check_no_underflow,
    column_ranges,
    covariance,
    variances,
)

_ROOMY = 1e150  # Squares of such values can be summed a hundred million times.
_MOST_MAHALANOBIS_COLUMNS = 10_000


@dataclass(frozen=True)
class _Request:
    name: str
    p: Any
    params: dict[str, Any]
    rows: Matrix
    encoding: Encoding | None

    @property
    def width(self) -> int:
        return self.rows.shape[1]

    def checked_rows(self, domain: Domain) -> Matrix:
        """Return the rows for estimating a parameter, which bad values would silently spoil."""
        if not self.rows.shape[0]:
            raise InputError(f"with no rows to estimate them from, {self.name} needs metric_params")
        check_all(self.rows, lambda block, first: domain.check("X", block, first), 1)
        return self.rows

    def array(self, key: str, dimensions: int) -> np.ndarray | None:
        if self.params.get(key) is None:
            return None
        values, shape = np.array(self.params[key], np.float64), (self.width,) * dimensions
        if values.shape != shape:
            raise InputError(
                f"{key} for {self.name} must have the shape {shape}, not {values.shape}"
            )
        if not np.isfinite(values).all() or (dimensions == 1 and (values < 0).any()):
            raise InputError(f"{key} must be finite" + " and not negative" * (dimensions == 1))
        return values


def _scaled_minkowski(name: str, p: float, width: int, scales: np.ndarray | None) -> Metric:
    special = {1.0: formulas.Manhattan, 2.0: formulas.Euclidean, np.inf: formulas.Chebyshev}
    formula = special.get(p, formulas.Minkowski)(scaled=scales is not None)
    # The largest distance is 2 · largest · scale · width ^ (1 / p), and Euclidean squares it.
    with np.errstate(over="ignore"):
        growth = np.float64(width) ** (1 / p) * (1 if scales is None else max(scales.max(), 1))
    return Metric(
        name,
        formula,
        geometry.Geometry(p) if scales is None else geometry.Scaled(p, scales),
        Domain(float((6e153 if p == 2 else 8e307) / growth)),
        Parameters(NO_PARAMETERS.columns if scales is None else scales[None], p),
        relative_cost=1 if p in special else 100,
    )


def _minkowski(request: _Request) -> Metric:
    fixed = {"manhattan": 1, "euclidean": 2, "chebyshev": np.inf}
    p = fixed.get(request.name) or request.params.get("p", request.p)
    if not (isinstance(p, Real) and float(p) > 0):
        raise InputError(f"p must be a number above 0, or infinity, not {p!r}")
    p, weights = float(p), request.array("w", 1)
    scales = None if weights is None else np.where(weights > 0, weights ** (1 / p), 0)
    return _scaled_minkowski(request.name, p, request.width, scales)


def _standardized(request: _Request) -> Metric:
    if (spreads := request.array("V", 1)) is None:
        spreads = variances(request.checked_rows(Domain(_ROOMY)))
        check_no_underflow(spreads, partial(column_ranges, request.rows))
    scales = np.divide(1, np.sqrt(spreads), np.zeros(request.width), where=spreads > 0)
    return replace(
        _scaled_minkowski(request.name, 2.0, request.width, scales), params={"V": spreads}
    )


def _squared(request: _Request) -> Metric:
    plain = _scaled_minkowski(request.name, 2.0, request.width, None)
    return replace(plain, formula=formulas.SquaredEuclidean(), geometry=geometry.Squares())


def _mahalanobis(request: _Request) -> Metric:
    if request.width > _MOST_MAHALANOBIS_COLUMNS:
        raise InputError(f"mahalanobis takes at most {_MOST_MAHALANOBIS_COLUMNS:,} columns")
    matrix, inverse = request.array("V", 2), request.array("VI", 2)
    if matrix is not None and inverse is not None:
        raise InputError("give mahalanobis V or VI, not both")
    if inverse is not None:
        lines, params = whitening.from_inverse(inverse), {"VI": inverse}
    else:
        if matrix is None:
            matrix = covariance(request.checked_rows(Domain(_ROOMY)))
            check_no_underflow(np.diag(matrix), partial(column_ranges, request.rows))
        lines, params = whitening.from_covariance(matrix), {"V": matrix}
    some = request.rows[:: request.rows.shape[0] // 50 + 1] if request.rows.shape[0] else lines * 0
    center = np.sort(as_dense(some), axis=0)[some.shape[0] // 2]
    return Metric(
        request.name,
        formulas.Mahalanobis(),
        geometry.Whitened(lines, center.astype(np.float64)),
        Domain(_ROOMY / max(np.abs(lines).sum(), 1)),
        Parameters(lines, 2.0),
        relative_cost=len(lines),
        params=params,
    )


def _haversine(request: _Request) -> Metric:
    if request.width != 2:
        raise InputError(f"haversine needs 2 columns, latitude and longitude, not {request.width}")
    return Metric(
        request.name, formulas.Haversine(), geometry.Sphere(), LatLonDomain(), relative_cost=10
    )


def _gower(request: _Request) -> Metric:
    domain = Domain(8e307, allows_nan=True)
    if (ranges := request.array("ranges", 1)) is None:
        ranges = column_ranges(request.checked_rows(domain))
    if isinstance(request.encoding, CategoryEncoding):
        ranges[[codes is not None for codes in request.encoding.codes]] = 0
    parameters = Parameters(ranges[None].copy(), 1.0)
    return Metric(
        request.name,
        formulas.Gower(),
        None,
        domain,
        parameters,
        relative_cost=4,
        params={"ranges": ranges},
    )


def _precomputed(request: _Request) -> Metric:
    if request.rows.shape[0] != request.width:
        raise InputError(
            f"Precomputed matrix must be square, but X has the shape {request.rows.shape}"
        )
    relative_cost = 20 / (request.width + 20)
    return GivenDistances(
        request.name,
        formulas.Precomputed(),
        None,
        Domain(allows_negatives=False),
        relative_cost=relative_cost,
    )


def _time_warping(request: _Request) -> Metric:
    window = np.inf if request.params.get("window") is None else request.params["window"]
    is_number = isinstance(window, Real) and not isinstance(window, bool) and float(window) >= 0
    if not (is_number and (window < 1 or window == np.floor(window))):
        raise InputError(
            f"window must be a whole number of steps, a share below 1, or None, not {window!r}"
            + ". Only the ...CV estimators choose one" * (str(window) == "auto")
        )
    domain = SeriesDomain(_ROOMY / 1e5)
    return TimeWarping(request.name, formulas.Formula(), domain=domain, window=float(window))


def _edits(request: _Request) -> Metric:
    return EditDistance(request.name, formulas.Formula(), domain=StringDomain())


def _plain(formula: formulas.Formula, **settings: Any) -> Callable[[_Request], Metric]:
    return lambda request: Metric(request.name, formula, **settings)


# Each metric's maker, and the parameters that it takes.
_METRICS: dict[str, tuple[Callable[[_Request], Metric], tuple[str, ...]]] = {
    **dict.fromkeys(("chebyshev", "euclidean", "manhattan"), (_minkowski, ("w",))),
    **{name: (_plain(formulas.Boolean(name)), ()) for name in BOOLEAN},
    "braycurtis": (_plain(formulas.BrayCurtis(), domain=Domain(1e290), relative_cost=2), ()),
    "canberra": (_plain(formulas.Canberra(), domain=Domain(8e307), relative_cost=3), ()),
    "correlation": (
        _plain(formulas.Correlation(), geometry=geometry.Directions(), relative_cost=2),
        (),
    ),
    "cosine": (_plain(formulas.Cosine(), geometry=geometry.Directions()), ()),
    "dtw": (_time_warping, ("window",)),
    "gower": (_gower, ("ranges",)),
    "hamming": (_plain(formulas.Hamming()), ()),
    "haversine": (_haversine, ()),
    "inner_product": (
        _plain(formulas.InnerProduct(), geometry=geometry.Lifted(), domain=Domain(_ROOMY)),
        (),
    ),
    "levenshtein": (_edits, ()),
    "mahalanobis": (_mahalanobis, ("V", "VI")),
    "minkowski": (_minkowski, ("p", "w")),
    "nan_euclidean": (
        _plain(formulas.NanEuclidean(), domain=Domain(1e149, True), relative_cost=3),
        (),
    ),
    "precomputed": (_precomputed, ()),
    "seuclidean": (_standardized, ("V",)),
    "sqeuclidean": (_squared, ()),
}
NAMES = tuple(sorted([*_METRICS, *ALIASES]))


def resolve(
    metric: Any, p: Any, params: dict[str, Any] | None, rows: Matrix, encoding: Encoding | None
) -> Metric:
    if not isinstance(params, dict | None):
        raise InputError(f"metric_params must be a dict or None, not {params!r}")
    params = dict(params or {})
    if callable(metric):
        name, relative_cost = (
            getattr(metric, "__name__", repr(metric)),
            2 if is_jitted(metric) else 200,
        )
        return FunctionMetric(
            name,
            formulas.Formula(),
            domain=Domain(allows_nan=isinstance(metric, AllowingNan)),
            relative_cost=relative_cost,
            makes_dense=is_jitted(metric),
            params=params,
            function=metric,
        )
    if metric not in NAMES:
        raise InputError(f"unknown metric {metric!r}; give a function or one of {', '.join(NAMES)}")
    name = ALIASES.get(metric, metric)
    make, accepted = _METRICS[name]
    if unknown := [key for key in params if key not in accepted]:
        takes = f"only {' and '.join(accepted)}" if accepted else "none"
        raise InputError(f"{name} has no parameter {unknown[0]!r}; it takes {takes}")
    made = make(_Request(name, p, params, rows, encoding))
    return replace(
        made, params=copy.deepcopy(params) | made.params, capabilities=capabilities_of(name)
    )
