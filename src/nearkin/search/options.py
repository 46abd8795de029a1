"""The engines that could serve a search, and what each might cost at best."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from nearkin.kernels.compiler import has_feature
from nearkin.search import projection
from nearkin.search.batch import Engine
from nearkin.search.coders import ByteCoder, Coder, ShortCoder
from nearkin.search.rows import Rows
from nearkin.search.scan import Scan
from nearkin.search.tree import KdTree

_SETUP_CYCLES = 2e6  # the Python around any build and its pilot


@dataclass(frozen=True)
class Option:
    name: str
    build: Callable[[], Engine | None]  # None: on a closer look, it does not suit these rows
    build_cycles: float
    query_cycles: float  # a hopeful guess, which a pilot replaces
    # The same method in more precise arithmetic, at about twice the cost. It is worth a try if
    # this one leaves too many rows to verify.
    finer: "Option | None" = None


def options(rows: Rows, k: int, queries: int) -> list[Option]:
    """List the options for so many queries, each with about k neighbours."""
    if rows.metric.geometry is None:
        return []
    coders: list[type[Coder]] = [ShortCoder, Coder]
    if has_feature("avx2"):
        coders.insert(0, ByteCoder)
    found = [_scans(rows, coders), _trees(rows)]
    if rows.width >= 64:
        found.append(_projected_scans(rows, coders, k, queries))
    return found


def _scans(rows: Rows, coders: list[type[Coder]]) -> Option:
    coder, *finer = coders
    return Option(
        coder.name,
        lambda: Scan(rows, coder(rows.space)),
        _SETUP_CYCLES + len(rows) * (40 + 2 * rows.width),
        len(rows) * coder.pair_cycles(rows.width) + 6000,
        _scans(rows, finer) if finer else None,
    )


def _projected_scans(rows: Rows, coders: list[type[Coder]], k: int, queries: int) -> Option:
    coder, *finer = coders

    def build() -> Engine | None:
        chosen = projection.choose(rows, k, queries, coder.pair_cycles)
        return chosen and Scan(rows, coder(rows.space), chosen)

    plain = _scans(rows, coders)
    choosing = 2e7 + 100 * projection.sample_size(rows) * rows.width
    return Option(
        f"projected {coder.name}",
        build,
        plain.build_cycles + 4 * choosing,  # The choice may come to nothing.
        len(rows) * coder.pair_cycles(rows.width // 4) + 6000,
        _projected_scans(rows, finer, k, queries) if finer else None,
    )


def _trees(rows: Rows) -> Option:
    width = rows.width
    build = _SETUP_CYCLES + len(rows) * (150 + 8 * width)
    query = 1500 + 200 * width
    if width > 64:
        query = len(rows) * width / 8  # only for far-apart clusters, which defeat the scans
    elif width > 8:
        build *= width / 2  # Such a tree often loses, so it is tried only where that is cheap.
    wide = Option("float64 tree", partial(KdTree, rows, np.float64), build, 2 * query)
    fits = rows.points.values.itemsize == 8 or len(rows) * width < 1 << 24
    return Option(
        "float32 tree", partial(KdTree, rows, np.float32), build, query, wide if fits else None
    )
