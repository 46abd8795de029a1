"""Turn a tree of plain values into JSON and a set of tensors, and back."""

import math
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import scipy

from nearkin.utils.containers.arrays import is_sparse
from nearkin.utils.errors import InputError

_SIMPLE: dict[str, Any] = {
    "float": float,
    "date": date.fromisoformat,
    "bytes": bytes.fromhex,
    "tuple": tuple,
    "dict": dict,
}


@dataclass(frozen=True)
class Record:
    """An object of some kind, as the data and settings that it can be made again from."""

    kind: str
    fields: dict[str, Any]


def pack(value: Any, tensors: dict[str, np.ndarray], where: str) -> Any:
    """Return JSON for a value, and add its arrays to `tensors`. `where` names it in an error."""

    def inner(part: Any, name: str = "") -> Any:
        return pack(part, tensors, f"{where}.{name}" if name else where)

    if isinstance(value, np.datetime64 | np.timedelta64):
        return {"scalar": inner(np.array([value]))}
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return value if math.isfinite(value) else {"float": repr(value)}
    if type(value) is date:
        return {"date": value.isoformat()}
    if type(value) is bytes:
        return {"bytes": value.hex()}
    if type(value) in (list, range):
        return [inner(item) for item in value]
    if type(value) is tuple:
        return {"tuple": [inner(item) for item in value]}
    if type(value) is dict:
        return {"dict": [[inner(key), inner(item, str(key))] for key, item in value.items()]}
    if isinstance(value, Record):
        return {"record": [value.kind, {k: inner(item, k) for k, item in value.fields.items()}]}
    if is_sparse(value):
        rows = scipy.sparse.csr_array(value)
        return {"csr": [inner(part) for part in (rows.data, rows.indices, rows.indptr, rows.shape)]}
    if isinstance(value, np.ndarray):
        return _pack_array(value, tensors, where)
    name = getattr(value, "__qualname__", type(value).__qualname__)
    raise InputError(f"cannot save {where}: {name} is not one of nearkin's own objects")


def _pack_array(array: np.ndarray, tensors: dict[str, np.ndarray], where: str) -> Any:
    if array.dtype.kind in "OUS":
        items = pack(array.ravel().tolist(), tensors, where)
        return {"items": [array.dtype.str, list(array.shape), items]}
    if array.dtype.kind in "mM":
        return {"times": [array.dtype.str, _pack_array(array.astype(np.int64), tensors, where)]}
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise InputError(f"cannot save {where}: it holds values of type {array.dtype}")
    # safetensors writes an array's memory as it lies, whatever its order.
    tensors[name := str(len(tensors))] = np.asarray(array, order="C")
    return {"tensor": name}


def unpack(packed: Any, tensors: dict[str, np.ndarray]) -> Any:
    if isinstance(packed, list):
        return [unpack(item, tensors) for item in packed]
    if not isinstance(packed, dict):
        return packed
    ((tag, content),) = packed.items()
    if tag == "record":
        return Record(content[0], {key: unpack(item, tensors) for key, item in content[1].items()})
    content = unpack(content, tensors)
    match tag:
        case "tensor":
            return tensors[content]
        case "items":
            return np.fromiter(content[2], object).astype(content[0]).reshape(content[1])
        case "times":
            return content[1].astype(content[0])
        case "csr":
            return scipy.sparse.csr_array(tuple(content[:3]), content[3])
        case "scalar":
            return content[0]
    return _SIMPLE[tag](content)
