"""The engines that could serve a search, and what each might cost at best."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from nearkin.kernels.formulas import NanEuclidean, Precomputed
from nearkin.search import ivf, projection, surveys
from nearkin.search.approximate import CALIBRATION_QUERIES
from nearkin.search.arrays import Matrix
from nearkin.search.batch import Engine
from nearkin.search.coders import GapCoder, PlacedCoder, placed_coders
from nearkin.search.counters import counter_for
from nearkin.search.geometry import Whitened
from nearkin.search.inverted import Edges, InvertedIndex, overlap_for
from nearkin.search.islands import Islands
from nearkin.search.lsh import Lsh
from nearkin.search.metrics import Metric
from nearkin.search.projection import Family, Projection
from nearkin.search.rows import Rows
from nearkin.search.scan import SHORTLIST_CYCLES, Scan
from nearkin.search.space import can_bound
from nearkin.search.tree import KdTree, open_cycles
from nearkin.utils.errors import InputError

APPROXIMATE = ("ivf", "lsh")
_FEWEST_APPROXIMATED = 2000  # Fewer rows are too few to calibrate on, and quick to search exactly.
_SETUP_CYCLES = 2e6  # the Python around any build and its pilot


@dataclass(frozen=True)
class Option:
    name: str
    build: Callable[[], Engine]
    build_cycles: float
    query_cycles: float  # a hopeful guess, which a pilot replaces
    # The same method in more precise arithmetic, at about twice the cost. It is worth a try if
    # this one leaves too many rows to verify.
    finer: "Option | None" = None
    drops_columns: bool = False  # If so, precision cannot rule out all of those rows.


@dataclass(frozen=True)
class Lead:
    """A look at a sample of the rows, which may turn up an option."""

    follow: Callable[[], Option | None]
    build_cycles: float
    query_cycles: float


@dataclass(frozen=True)
class Preference:
    """What the user asked for."""

    algorithm: str = "auto"
    recall: float = 1.0
    seed: int = 0

    @property
    def insists(self) -> bool:
        return self.algorithm in APPROXIMATE


def check_suits(preference: Preference, metric: Metric, values: Matrix) -> None:
    """Refuse an approximate engine that the user named, if it cannot serve these rows."""
    geometry = metric.geometry
    if preference.algorithm == "ivf":
        suits, needs = (
            geometry and can_bound(geometry.p, values.shape[1]),
            "a Minkowski metric, or one such as cosine that reduces to it",
        )
    else:
        suits, needs = (
            (geometry and geometry.p == 2) or metric.name == "hamming",
            "euclidean, cosine or hamming",
        )
    if preference.insists and not (suits and not sparse.issparse(values)):
        raise InputError(f"algorithm={preference.algorithm!r} needs dense rows and {needs}")


def approximate_option(rows: Rows, preference: Preference) -> Option | None:
    geometry, seed = rows.metric.geometry, preference.seed
    if len(rows) < _FEWEST_APPROXIMATED or preference.algorithm not in ("auto", *APPROXIMATE):
        return None
    if preference.algorithm == "lsh":
        exact = next((o for o in options(rows, 1, 1) if isinstance(o, Option)), None)
        return exact and Option("lsh", partial(Lsh, rows, seed, exact.build), 0, 2 * len(rows))
    if rows.is_sparse or geometry is None or not can_bound(geometry.p, rows.width):
        return None
    coder = placed_coders(rows)[0]
    scan, pair = _scans(rows, [coder]), coder.pair_cycles(rows.width) * rows.norm_effort
    build = (
        2 * scan.build_cycles
        + (ivf.build_pairs(len(rows)) + 1.2 * CALIBRATION_QUERIES * len(rows)) * pair
    )
    query = 2 * SHORTLIST_CYCLES + scan.query_cycles / 20
    return Option("ivf", lambda: ivf.Ivf(rows, coder(rows, None), seed), build, query)


def options(rows: Rows, k: int, queries: int) -> list[Option | Lead]:
    """List the options for so many queries, each with about k neighbours."""
    if rows.is_sparse:
        return _sparse(rows)
    has_gaps = isinstance(rows.metric.formula, NanEuclidean) and rows.width < 1 << 20
    if only := GapCoder if has_gaps else counter_for(rows):
        build_cycles = _SETUP_CYCLES + len(rows) * (40 + rows.width * (1 + 8 * has_gaps))
        query_cycles = len(rows) * only.pair_cycles(rows.width) + SHORTLIST_CYCLES
        return [
            Option(f"{only.name} scan", lambda: Scan(rows, only(rows)), build_cycles, query_cycles)
        ]
    if rows.metric.geometry is None or not can_bound(rows.metric.geometry.p, rows.width):
        return []
    coders = placed_coders(rows)
    found: list[Option | Lead] = [_scans(rows, coders), _trees(rows, queries)]
    if rows.width > 8 and rows.metric.geometry.p == 2:
        found.append(_islands(rows, coders))
    for family in projection.FAMILIES:
        if rows.width >= 64 and rows.metric.geometry.p in family.powers:
            found.append(_projections(rows, coders, family, k, queries))
    return found


def _sparse(rows: Rows) -> list[Option | Lead]:
    if isinstance(rows.metric.formula, Precomputed):
        return [Option("listed distances", Edges, 0, 0)]
    if overlap_for(rows) is None:
        return []
    build_cycles = _SETUP_CYCLES + 60 * rows.values.nnz
    return [Option("inverted index", partial(InvertedIndex, rows), build_cycles, len(rows))]


def _scans(
    rows: Rows,
    coders: list[type[PlacedCoder]],
    onto: Projection | None = None,
    survivors: float = 0,
) -> Option:
    coder, *finer = coders
    return Option(
        f"{coder.name} scan" + (f" of {onto}" if onto else ""),
        lambda: Scan(rows, coder(rows, onto)),
        _SETUP_CYCLES + len(rows) * (180 + 2 * rows.width + (onto.cycles if onto else 0)),
        len(rows) * coder.pair_cycles(onto.width if onto else rows.width) * rows.norm_effort
        + SHORTLIST_CYCLES
        + survivors,
        _scans(rows, finer, onto) if finer else None,
        drops_columns=onto is not None,
    )


def _projections(
    rows: Rows, coders: list[type[PlacedCoder]], family: Family, k: int, queries: int
) -> Lead:
    def follow() -> Option | None:
        found = [_scans(rows, coders, *trial) for trial in projection.trials(rows, family, k)]
        return min(found, key=lambda o: o.build_cycles + queries * o.query_cycles, default=None)

    looking = 1e6 + family.sample_cycles * projection.sample_size(rows, family) * rows.width
    return Lead(
        follow,
        _scans(rows, coders).build_cycles + 4 * looking,  # It often comes to nothing.
        len(rows) * coders[0].pair_cycles(rows.width // 4) + SHORTLIST_CYCLES,
    )


def _islands(rows: Rows, coders: list[type[PlacedCoder]]) -> Lead:
    def option(found: surveys.Clusters, coders: list[type[PlacedCoder]]) -> Option:
        plain, (centres, share, visits) = _scans(rows, coders), found
        to_centres = len(centres) * (5 + rows.width / 12)
        return Option(
            f"{plain.name} of {len(centres)} clusters",
            partial(Islands, rows, centres, coders[0]),
            plain.build_cycles + 2 * len(centres) * _SETUP_CYCLES + len(rows) * to_centres,
            visits * SHORTLIST_CYCLES + share * plain.query_cycles + 2 * to_centres,
            option(found, coders[1:]) if coders[1:] else None,
        )

    def follow() -> Option | None:
        found = surveys.find_clusters(rows)
        return option(found, coders) if found and found.share < 0.75 else None

    plain = _scans(rows, coders)
    looking = 20 * surveys.survey_cycles(rows)  # It often comes to nothing.
    return Lead(follow, plain.build_cycles + looking, plain.query_cycles / 4)


def _trees(rows: Rows, queries: int) -> Option | Lead:
    width = rows.width
    mapping = rows.measure_cycles if isinstance(rows.metric.geometry, Whitened) else 0
    build = _SETUP_CYCLES + len(rows) * (max(250 + 8 * width, 150 + 20 * width) + mapping)
    at_best: float = 1500 + 200 * min(width, 8) * rows.norm_effort

    def option(query: float) -> Option:
        finer = None
        if rows.values.itemsize == 8 or len(rows) * width < 1 << 24:  # or it is too large
            finer = Option("float64 kd-tree", partial(KdTree, rows, np.float64), build, 2 * query)
        return Option("float32 kd-tree", partial(KdTree, rows, np.float32), build, query, finer)

    def follow() -> Option:
        guess = surveys.leaves_opened(rows) * open_cycles(rows, np.float32)
        # Whatever the guess, it is tried where far-apart clusters defeat the scans, and where its
        # build is a trifle beside the search.
        return option(min(guess, len(rows) * width / 8, at_best + 30 * build / queries))

    if width <= 8:
        return option(at_best)
    return Lead(follow, build + 3 * surveys.survey_cycles(rows), at_best)
