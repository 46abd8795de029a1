"""The list of engines. Each says for itself whether it suits some rows, and at what cost."""

from functools import partial

from nearkin.search.engines import (
    clustered_scan,
    inverted,
    kd_tree,
    precomputed,
    scan,
    zero_distance,
)
from nearkin.search.engines.approximate import ivf
from nearkin.search.engines.approximate.lsh import Lsh
from nearkin.search.engines.candidates import (
    APPROXIMATE,
    Candidate,
    Demand,
    Offers,
    SearchConfig,
    Work,
)
from nearkin.search.engines.sequences import series, strings
from nearkin.search.metrics.base import Metric
from nearkin.search.rows.base import Rows
from nearkin.search.rows.space import can_bound
from nearkin.utils.containers.arrays import Matrix, is_sparse
from nearkin.utils.errors import InputError

_EXACT = (scan, kd_tree, clustered_scan, inverted, precomputed, series, strings)
_FEWEST_APPROXIMATED = 2000  # Fewer rows are too few to calibrate on, and quick to search exactly.


def exact_candidates(rows: Rows, demand: Demand) -> Offers:
    return [offer for engine in _EXACT for offer in engine.candidates(rows, demand)]


def without_build(rows: Rows, only_distinct: bool) -> Candidate | None:
    """Return an engine that beats measuring every pair from the first query on, if there is one."""
    return series.candidate(rows, only_distinct)


def follow_ups(tried: Candidate, rows: Rows, demand: Demand, work: Work) -> list[Candidate]:
    """List what may do better than a candidate that has had its pilot."""
    wrapped = zero_distance.follow_ups(tried, rows, demand, work) if demand.recall == 1 else []
    return [*wrapped, *([] if tried.wrapper else tried.refined(work))]


def approximate_candidate(
    rows: Rows, demand: Demand, config: SearchConfig, known: ivf.Clustering | None
) -> Candidate | None:
    if len(rows) < _FEWEST_APPROXIMATED or config.algorithm not in ("auto", *APPROXIMATE):
        return None
    if config.algorithm != "lsh":
        return ivf.candidate(rows, demand, config, known) if rows.has_space else None
    exact = next((c for c in scan.candidates(rows, demand) if isinstance(c, Candidate)), None)
    if exact is None:
        return None
    return Candidate("lsh", Lsh, partial(Lsh, rows, config.seed, exact.build), 0, 2 * len(rows))


def check_suits(config: SearchConfig, metric: Metric, values: Matrix) -> None:
    """Refuse an approximate engine that the user named, if it cannot serve these rows."""
    geometry = metric.geometry
    if config.algorithm == "ivf":
        suits, needs = (
            geometry and can_bound(geometry.p, values.shape[1]),
            "a Minkowski metric, or one such as cosine that reduces to it",
        )
    else:
        suits, needs = (
            (geometry and geometry.p == 2) or metric.capabilities.takes_strings,
            "euclidean, cosine or hamming",
        )
    if config.is_forced and not (suits and not is_sparse(values)):
        raise InputError(f"algorithm={config.algorithm!r} needs dense rows and {needs}")
