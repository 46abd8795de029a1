"""Set an approximate engine's effort for one search, and have some of its queries audited."""

from functools import partial

import numpy as np

from nearkin.search.engines.approximate.base import Audit
from nearkin.search.engines.approximate.evidence import Setting
from nearkin.search.engines.approximate.monitor import SMALLEST_BATCH, Context, Monitor, Stream
from nearkin.search.execution.queries import Queries
from nearkin.search.segments import Segment
from nearkin.utils.containers.arrays import as_dense
from nearkin.utils.sampling import sample


def depth_for(k: int, segment: Segment) -> int:
    """With some rows removed, the k nearest reach as far as a few more did before."""
    return round(k / segment.live_share)


def stream_for(monitor: Monitor, segment: Segment, queries: Queries) -> Stream:
    return monitor.stream(Context.of(queries.share, segment.live_share, queries.values is None))


def setting_for(
    monitor: Monitor, segment: Segment, queries: Queries, k: int, threads: int
) -> Setting:
    engine, count, k = monitor.engine, len(queries), depth_for(k, segment)

    def take(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        values = np.array(as_dense(queries.take(numbers)))
        return values, None if queries.tags is None else queries.tags[numbers]

    stream = stream_for(monitor, segment, queries)
    row_tags = partial(segment.tags, queries.row_tags)

    def audit(numbers: np.ndarray, depth: int) -> Audit:
        values, tags = take(numbers)
        return engine.audit(values, depth, row_tags(), tags, threads)

    if count >= SMALLEST_BATCH:
        stream.audit_batch(count, k, audit)
        return stream.setting(k)
    setting = stream.setting(k)
    stream.skip -= count
    if stream.skip < 0:
        some = take(sample(np.arange(count), 16))
        stream.keep(*some, segment.own_tags if queries.row_tags is None else row_tags)
    return setting
