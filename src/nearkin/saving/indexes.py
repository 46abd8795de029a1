"""An index as its rows, their ids and its settings. Engines are built again after loading."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.search.index import Index
from nearkin.search.local import LocalIndex
from nearkin.search.metrics.encoding import CategoryEncoding, ColumnOrder, Encoding, StringEncoding
from nearkin.search.metrics.functions import FunctionMetric
from nearkin.search.segments import Snapshot
from nearkin.utils.devices import on_host
from nearkin.utils.errors import InputError


def index_fields(index: Index) -> dict[str, Any]:
    snapshot = index._snapshot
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
        }
        for segment in snapshot.segments
    ]
    return parts or [{"rows": snapshot.no_rows, "ids": np.empty(0, np.int64)}]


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
    if isinstance(encoding, ColumnOrder):
        return {"columns": encoding.names}
    return None if encoding is None else {"string_length": encoding.length}


def _encoding_from(fields: dict[str, Any] | None) -> Encoding | None:
    if fields is None or "string_length" in fields:
        return None if fields is None else StringEncoding(fields["string_length"])
    if "categories" not in fields:
        return ColumnOrder(fields["columns"])
    return CategoryEncoding.of(fields["columns"], fields["categories"])


def index_from(fields: dict[str, Any], device: str) -> Index:
    index, parts = object.__new__(LocalIndex), fields["parts"]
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
    index.start(parts[0]["rows"], _encoding_from(fields["encoding"]), device, **settings)
    every_id = np.concatenate([part["ids"] for part in parts])
    is_rising = all((np.diff(part["ids"]) > 0).all() for part in parts)
    if not (is_rising and len(np.unique(every_id)) == len(every_id) and (every_id >= 0).all()):
        raise InputError("the rows' ids are not distinct and rising")
    total_rows = len(every_id)
    for part in parts:
        index.take_in(part["rows"], np.array(part["ids"], np.int64), False, total_rows)
    index.snapshot = replace(
        index.snapshot, next_id=max(int(fields["next_id"]), index.snapshot.next_id)
    )
    return Index._on(index)
