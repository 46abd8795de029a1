"""An index as its rows, their ids or keys, its settings, and what approximate search has learned.

Codes and trees depend on the processor, and are built again after loading.
"""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.search.engines.approximate.ivf import Clustering
from nearkin.search.index import Index
from nearkin.search.keys import Keys, check_key_count, key_array
from nearkin.search.local import LocalIndex
from nearkin.search.metrics.capabilities import capabilities_of
from nearkin.search.metrics.encoding import (
    CategoryEncoding,
    ColumnOrder,
    Encoding,
    SequenceEncoding,
    StringEncoding,
)
from nearkin.search.metrics.functions import FunctionMetric
from nearkin.search.planner import Learned
from nearkin.search.segments import Segment, Snapshot
from nearkin.utils.containers.devices import on_host
from nearkin.utils.containers.ragged import Ragged
from nearkin.utils.containers.sequences import check_lengths
from nearkin.utils.errors import InputError
from nearkin.utils.locks import lock_of
from nearkin.utils.memory import check_fits

_FEWEST_IN_A_MEAN = 10


def index_fields(index: Index) -> dict[str, Any]:
    with lock_of(index):
        snapshot, keys = index._snapshot, None if index._keys is None else index.ids
    metric, config = snapshot.settings.metric, snapshot.settings.config
    return {
        "metric": metric.function if isinstance(metric, FunctionMetric) else metric.name,
        "p": metric.parameters.p if metric.capabilities.takes_p else 2.0,
        "metric_params": metric.params,
        "algorithm": config.algorithm,
        "recall": config.recall,
        "random_state": config.seed,
        "n_jobs": index.n_jobs,
        "memory_limit": index.memory_limit,
        "encoding": _encoding_fields(snapshot),
        "next_id": snapshot.next_id,
        "past_sizes": np.array(sorted(snapshot.past_sizes), np.int64),
        "keys": keys,
        "parts": _parts(snapshot),
    }


def _parts(snapshot: Snapshot) -> list[dict[str, Any]]:
    """Rows go in parts, so that saving needs no second copy of them. Removed rows are left out."""
    parts = [
        {
            "rows": on_host(segment.values)
            if segment.live is None
            else segment.take(np.flatnonzero(segment.live)),
            "ids": segment.live_ids(),
            "clusters": _cluster_fields(segment),
        }
        for segment in snapshot.segments
    ]
    parts = parts or [{"rows": snapshot.no_rows, "ids": np.empty(0, np.int64)}]
    return [p | {"rows": vars(p["rows"])} if isinstance(p["rows"], Ragged) else p for p in parts]


def _rows_from(rows: Any, kind: str | None) -> Any:
    """Kernels follow the starts of sequences unchecked."""
    if kind is None:
        return rows
    ragged = Ragged(np.array(rows["starts"]), np.array(rows["values"], order="C"))
    starts, values, is_text = ragged.starts, ragged.values, kind == "strings"
    is_sound = starts.dtype == np.int64 and starts.ndim == 1 and values.ndim == 2
    is_sound = is_sound and (starts[0], starts[-1]) == (0, len(values)) and values.shape[1] > 0
    is_sound = is_sound and values.dtype == (np.uint32 if is_text else np.float64)
    if is_sound and is_text:
        is_sound = values.shape[1] == 1 and values.max(initial=0) <= sys.maxunicode
    if not (is_sound and (ragged.lengths >= (not is_text)).all() and starts.min() >= 0):
        raise InputError("the sequences do not match their lengths")
    check_lengths(ragged.lengths, "the file", "steps")
    return ragged


def _cluster_fields(segment: Segment) -> dict[str, Any] | None:
    """A centre is a mean of some rows, and would give back a removed row that was alone in it."""
    planner = segment.built.get("planner")
    if (learned := planner.learned if planner else segment.built.get("learned")) is None:
        return None
    (centers, homes), prior = learned
    if segment.live is not None:
        homes, gone = homes[segment.live], homes[~segment.live]
        sizes, lost = (np.bincount(each, minlength=len(centers)) for each in (homes, gone))
        centers, stale = centers.copy(), np.flatnonzero((lost > 0) & (sizes < _FEWEST_IN_A_MEAN))
        centers[stale] = centers[sizes.argmax()] * (sizes.max() >= _FEWEST_IN_A_MEAN)
    return {"centers": centers, "homes": homes, "efforts": prior}


def _learned_from(fields: dict[str, Any], count: int, width: int) -> Learned:
    """Kernels follow these arrays unchecked."""
    centers, homes, prior = (fields[name] for name in ("centers", "homes", "efforts"))
    is_sound = centers.ndim == 2 and centers.shape[1] == width and np.isfinite(centers).all()
    is_sound &= homes.dtype == np.uint16 and homes.shape == (count,) and homes.max() < len(centers)
    if not (is_sound and (prior is None or (prior.ndim == 2 and (prior >= 0).all()))):
        raise InputError("the clusters do not match the rows")
    return Learned(Clustering(np.array(centers), np.array(homes)), prior)


def _keys_from(keys: np.ndarray, snapshot: Snapshot) -> Keys:
    keys, ids = key_array(keys), snapshot.ids()
    check_key_count(len(keys), len(ids))
    check_fits(8 * snapshot.next_id, "The file's keys", "It may be damaged.")
    by_id = np.zeros(snapshot.next_id, keys.dtype)
    by_id[ids] = keys
    return Keys(by_id, ids)


def _encoding_fields(snapshot: Snapshot) -> dict[str, Any] | None:
    encoding = snapshot.encoding
    if isinstance(encoding, CategoryEncoding):
        rows, categories = snapshot.take(snapshot.ids()), list[Any]()
        for cells, codes in zip(rows.T, encoding.codes, strict=True):
            # A category that only removed rows had keeps its number, but not its text.
            used = set(cells.tolist())
            categories.append(
                codes and [c if n in used else ("removed", n) for c, n in codes.items()]
            )
        return {"columns": encoding.names, "categories": categories}
    if isinstance(encoding, ColumnOrder | SequenceEncoding):
        return {"columns": encoding.names}
    return None if encoding is None else {"string_length": encoding.length}


def _encoding_from(fields: Any, kind: str | None) -> Encoding | None:
    if kind is not None:
        return SequenceEncoding(kind, fields["columns"])
    if fields is None or "string_length" in fields:
        return None if fields is None else StringEncoding(fields["string_length"])
    if "categories" not in fields:
        return ColumnOrder(fields["columns"])
    return CategoryEncoding.of(fields["columns"], fields["categories"])


def index_from(fields: dict[str, Any], device: str) -> Index:
    index, kind = object.__new__(LocalIndex), capabilities_of(fields["metric"]).sequences
    parts = [part | {"rows": _rows_from(part["rows"], kind)} for part in fields["parts"]]
    names = (
        "metric",
        "p",
        "metric_params",
        "algorithm",
        "recall",
        "n_jobs",
        "memory_limit",
        "random_state",
    )
    settings = {name: fields[name] for name in names}
    index.start(parts[0]["rows"], _encoding_from(fields["encoding"], kind), device, **settings)
    every_id = np.concatenate([part["ids"] for part in parts])
    is_rising = all((np.diff(part["ids"]) > 0).all() for part in parts)
    if not (is_rising and (np.diff(np.sort(every_id, kind="stable"), prepend=-1) > 0).all()):
        raise InputError("the rows' ids are not distinct and rising")
    total_rows = len(every_id)
    for part in parts:
        index.take_in(part["rows"], np.array(part["ids"], np.int64), False, total_rows)
        if part.get("clusters"):
            _restore_clusters(index.snapshot, part)
    index.snapshot = replace(
        index.snapshot,
        next_id=max(int(fields["next_id"]), index.snapshot.next_id),
        past_sizes=set(np.ravel(fields.get("past_sizes", ())).tolist()),
    )
    keys = fields.get("keys")
    return Index._on(index, None if keys is None else _keys_from(keys, index.snapshot))


def _restore_clusters(snapshot: Snapshot, part: dict[str, Any]) -> None:
    segment, metric = snapshot.segments[-1], snapshot.settings.metric
    if metric.geometry and segment.is_resident and len(segment.ids) == len(part["ids"]):
        width = metric.geometry.width_for(snapshot.no_rows.shape[1])
        segment.built["learned"] = _learned_from(part["clusters"], len(segment.ids), width)
