"""The engines that could serve a search, and what each might cost at best."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from nearkin.kernels.distance.formulas import NanEuclidean, Precomputed
from nearkin.search.engines.approximate import ivf
from nearkin.search.engines.approximate.calibration import CALIBRATION_QUERIES
from nearkin.search.engines.approximate.lsh import Lsh
from nearkin.search.engines.base import Engine
from nearkin.search.engines.clustered_scan import ClusteredScan
from nearkin.search.engines.inverted import InvertedIndex, overlap_for
from nearkin.search.engines.kd_tree import KdTree, open_cycles
from nearkin.search.engines.precomputed import PrecomputedGraph
from nearkin.search.engines.scan import SHORTLIST_CYCLES, Scan
from nearkin.search.metrics.base import Metric
from nearkin.search.metrics.geometry import Whitened
from nearkin.search.quantization import estimates, projection
from nearkin.search.quantization.binary import counting_quantizer
from nearkin.search.quantization.projection import Family, Projection
from nearkin.search.quantization.scalar import NanQuantizer, ScalarQuantizer, scalar_quantizers
from nearkin.search.rows.base import Rows
from nearkin.search.rows.space import can_bound
from nearkin.utils.arrays import Matrix
from nearkin.utils.errors import InputError

APPROXIMATE = ("ivf", "lsh")
_FEWEST_APPROXIMATED = 2000  # Fewer rows are too few to calibrate on, and quick to search exactly.
_SETUP_CYCLES = 2e6  # the Python around any build and its pilot


@dataclass(frozen=True)
class Candidate:
    name: str
    build: Callable[[], Engine]
    build_cycles: float
    query_cycles: float  # a hopeful guess, which a pilot replaces
    # The same method in more precise arithmetic, at about twice the cost. It is worth a try if
    # this one leaves too many rows to verify.
    finer: "Candidate | None" = None
    drops_columns: bool = False  # If so, precision cannot rule out all of those rows.


@dataclass(frozen=True)
class Deferred:
    """A look at a sample of the rows, which may turn up an option."""

    follow: Callable[[], Candidate | None]
    build_cycles: float
    query_cycles: float


@dataclass(frozen=True)
class SearchConfig:
    """What the user asked for."""

    algorithm: str = "auto"
    recall: float = 1.0
    seed: int = 0

    @property
    def is_forced(self) -> bool:
        return self.algorithm in APPROXIMATE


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
            (geometry and geometry.p == 2) or metric.name == "hamming",
            "euclidean, cosine or hamming",
        )
    if config.is_forced and not (suits and not sparse.issparse(values)):
        raise InputError(f"algorithm={config.algorithm!r} needs dense rows and {needs}")


def approximate_option(rows: Rows, config: SearchConfig) -> Candidate | None:
    geometry, seed = rows.metric.geometry, config.seed
    if len(rows) < _FEWEST_APPROXIMATED or config.algorithm not in ("auto", *APPROXIMATE):
        return None
    if config.algorithm == "lsh":
        exact = next((o for o in options(rows, 1, 1) if isinstance(o, Candidate)), None)
        return exact and Candidate("lsh", partial(Lsh, rows, seed, exact.build), 0, 2 * len(rows))
    if rows.is_sparse or geometry is None or not can_bound(geometry.p, rows.width):
        return None
    quantizer = scalar_quantizers(rows)[0]
    scan, pair = _scans(rows, [quantizer]), quantizer.pair_cycles(rows.width) * rows.norm_effort
    build = (
        2 * scan.build_cycles
        + (ivf.build_pairs(len(rows)) + 1.2 * CALIBRATION_QUERIES * len(rows)) * pair
    )
    query = 2 * SHORTLIST_CYCLES + scan.query_cycles / 20
    return Candidate("ivf", lambda: ivf.Ivf(rows, quantizer(rows, None), seed), build, query)


def options(rows: Rows, k: int, queries: int) -> list[Candidate | Deferred]:
    """List the options for so many queries, each with about k neighbours."""
    if rows.is_sparse:
        return _sparse(rows)
    has_missing = isinstance(rows.metric.formula, NanEuclidean) and rows.width < 1 << 20
    if only := NanQuantizer if has_missing else counting_quantizer(rows):
        build_cycles = _SETUP_CYCLES + len(rows) * (40 + rows.width * (1 + 8 * has_missing))
        query_cycles = len(rows) * only.pair_cycles(rows.width) + SHORTLIST_CYCLES
        return [
            Candidate(
                f"{only.name} scan", lambda: Scan(rows, only(rows)), build_cycles, query_cycles
            )
        ]
    if rows.metric.geometry is None or not can_bound(rows.metric.geometry.p, rows.width):
        return []
    quantizers = scalar_quantizers(rows)
    found: list[Candidate | Deferred] = [_scans(rows, quantizers), _trees(rows, queries)]
    if rows.width > 8 and rows.metric.geometry.p == 2:
        found.append(_islands(rows, quantizers))
    for family in projection.FAMILIES:
        if rows.width >= 64 and rows.metric.geometry.p in family.powers:
            found.append(_projections(rows, quantizers, family, k, queries))
    return found


def _sparse(rows: Rows) -> list[Candidate | Deferred]:
    if isinstance(rows.metric.formula, Precomputed):
        return [Candidate("listed distances", PrecomputedGraph, 0, 0)]
    if overlap_for(rows) is None:
        return []
    build_cycles = _SETUP_CYCLES + 60 * rows.values.nnz
    return [Candidate("inverted index", partial(InvertedIndex, rows), build_cycles, len(rows))]


def _scans(
    rows: Rows,
    quantizers: list[type[ScalarQuantizer]],
    onto: Projection | None = None,
    survivors: float = 0,
) -> Candidate:
    quantizer, *finer = quantizers
    return Candidate(
        f"{quantizer.name} scan" + (f" of {onto}" if onto else ""),
        lambda: Scan(rows, quantizer(rows, onto)),
        _SETUP_CYCLES + len(rows) * (180 + 2 * rows.width + (onto.cycles if onto else 0)),
        len(rows) * quantizer.pair_cycles(onto.width if onto else rows.width) * rows.norm_effort
        + SHORTLIST_CYCLES
        + survivors,
        _scans(rows, finer, onto) if finer else None,
        drops_columns=onto is not None,
    )


def _projections(
    rows: Rows, quantizers: list[type[ScalarQuantizer]], family: Family, k: int, queries: int
) -> Deferred:
    def follow() -> Candidate | None:
        found = [_scans(rows, quantizers, *trial) for trial in projection.trials(rows, family, k)]
        return min(found, key=lambda o: o.build_cycles + queries * o.query_cycles, default=None)

    looking = 1e6 + family.sample_cycles * projection.sample_size(rows, family) * rows.width
    return Deferred(
        follow,
        _scans(rows, quantizers).build_cycles + 4 * looking,  # It often comes to nothing.
        len(rows) * quantizers[0].pair_cycles(rows.width // 4) + SHORTLIST_CYCLES,
    )


def _islands(rows: Rows, quantizers: list[type[ScalarQuantizer]]) -> Deferred:
    def option(found: estimates.Clusters, quantizers: list[type[ScalarQuantizer]]) -> Candidate:
        plain, (centers, share, visits) = _scans(rows, quantizers), found
        to_centers = len(centers) * (5 + rows.width / 12)
        return Candidate(
            f"{plain.name} of {len(centers)} clusters",
            partial(ClusteredScan, rows, centers, quantizers[0]),
            plain.build_cycles + 2 * len(centers) * _SETUP_CYCLES + len(rows) * to_centers,
            visits * SHORTLIST_CYCLES + share * plain.query_cycles + 2 * to_centers,
            option(found, quantizers[1:]) if quantizers[1:] else None,
        )

    def follow() -> Candidate | None:
        found = estimates.find_clusters(rows)
        return option(found, quantizers) if found and found.share < 0.75 else None

    plain = _scans(rows, quantizers)
    looking = 20 * estimates.sampling_cycles(rows)  # It often comes to nothing.
    return Deferred(follow, plain.build_cycles + looking, plain.query_cycles / 4)


def _trees(rows: Rows, queries: int) -> Candidate | Deferred:
    width = rows.width
    mapping = rows.measure_cycles if isinstance(rows.metric.geometry, Whitened) else 0
    build = _SETUP_CYCLES + len(rows) * (max(250 + 8 * width, 150 + 20 * width) + mapping)
    at_best: float = 1500 + 200 * min(width, 8) * rows.norm_effort

    def option(query: float) -> Candidate:
        finer = None
        if rows.values.itemsize == 8 or len(rows) * width < 1 << 24:  # or it is too large
            finer = Candidate(
                "float64 kd-tree", partial(KdTree, rows, np.float64), build, 2 * query
            )
        return Candidate("float32 kd-tree", partial(KdTree, rows, np.float32), build, query, finer)

    def follow() -> Candidate:
        guess = estimates.leaves_opened(rows) * open_cycles(rows, np.float32)
        # Whatever the guess, it is tried where far-apart clusters defeat the scans, and where its
        # build is a trifle beside the search.
        return option(min(guess, len(rows) * width / 8, at_best + 30 * build / queries))

    if width <= 8:
        return option(at_best)
    return Deferred(follow, build + 3 * estimates.sampling_cycles(rows), at_best)
