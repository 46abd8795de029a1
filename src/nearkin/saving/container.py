"""Write and read the one file: safetensors, with a version and checksums."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from nearkin.saving.codec import pack, unpack
from nearkin.utils.atomic import replacing
from nearkin.utils.errors import InputError
from nearkin.utils.memory import check_fits

FORMAT, VERSION = "nearkin", 2
MAPPED_BYTES = 1 << 20  # Smaller tensors are read even when mapping is asked for.
_STATE = "state"
_DTYPES = {"F": "<f", "I": "<i", "U": "<u"}


class FileFormatError(InputError):
    """The file is not one that this version of nearkin can read."""


def _checksum(tensors: dict[str, np.ndarray]) -> str:
    """Cover every tensor's name, type, shape and bytes."""
    total = 0
    for name, tensor in sorted(tensors.items()):
        little = tensor.astype(tensor.dtype.newbyteorder("<"), copy=False)
        total = zlib.crc32(f"{name} {little.dtype.str} {little.shape}".encode(), total)
        total = zlib.crc32(little.reshape(-1).view(np.uint8).data, total)
    return f"{total:08x}"


def write(state: Any, path: Path, name: str) -> None:
    """Replace the file only once the new one is whole and on disk. `name` is for errors."""
    tensors: dict[str, np.ndarray] = {}
    tree = json.dumps(pack(state, tensors, name), allow_nan=False)
    # In a tensor and not in the header, whose size is limited.
    tensors[_STATE] = np.frombuffer(tree.encode(), np.uint8)
    metadata = {"format": FORMAT, "version": str(VERSION), "crc32": _checksum(tensors)}
    if path.exists() and not path.is_file():
        raise OSError(f"could not write {path}: it is not a file")
    with replacing(path) as (staged,):
        try:
            save_file(tensors, staged, metadata)
        except SafetensorError as error:
            raise OSError(f"could not write {path}: {error}") from error


def read(path: Path, mmap: bool = False) -> Any:
    with path.open("rb") as file:
        if not mmap:
            check_fits(path.stat().st_size, str(path), "Load it with mmap=True")
        try:
            with safe_open(path, "numpy") as checked:  # This checks the header against the size.
                metadata = checked.metadata() or {}
        except SafetensorError as error:
            raise FileFormatError(
                f"{path} is cut short, damaged or not a nearkin file ({error})"
            ) from error
        _check_version(path, metadata)
        size = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(size))
        del header["__metadata__"]
        try:
            tensors = {name: _tensor(file, 8 + size, each, mmap) for name, each in header.items()}
        except (KeyError, TypeError, ValueError) as error:
            raise FileFormatError(f"{path} is damaged: a tensor has no valid type") from error
    if _checksum(tensors) != metadata.get("crc32"):
        raise FileFormatError(f"{path} is damaged: its checksum does not match")
    return unpack(json.loads(tensors[_STATE].tobytes()), tensors)


def kind_in(path: Path) -> str | None:
    """Return the kind of object that a file holds, or None if it is not one of ours."""
    try:
        with safe_open(path, "numpy") as file:
            return json.loads(file.get_tensor(_STATE).tobytes())["record"][0]
    except SafetensorError, LookupError, TypeError, ValueError:
        return None


def _check_version(path: Path, metadata: dict[str, str]) -> None:
    version = metadata.get("version", "")
    if metadata.get("format") != FORMAT or not version.isdecimal() or int(version) < 1:
        raise FileFormatError(f"{path} is damaged or not a nearkin file")
    if int(version) > VERSION:
        raise FileFormatError(
            f"{path} has format version {version}, which is newer than {VERSION}, the latest that"
            " this nearkin reads. Upgrade nearkin"
        )


def _tensor(file: Any, data_start: int, entry: dict[str, Any], mmap: bool) -> np.ndarray:
    """safetensors' own reader always copies, so tensors are taken from their offsets."""
    kind, (start, stop), shape = entry["dtype"], entry["data_offsets"], tuple(entry["shape"])
    dtype = np.dtype(bool if kind == "BOOL" else f"{_DTYPES[kind[0]]}{int(kind[1:]) // 8}")
    if mmap and stop - start >= MAPPED_BYTES:
        return np.memmap(file, dtype, "r", data_start + start, shape)
    file.seek(data_start + start)
    return np.fromfile(file, dtype, (stop - start) // dtype.itemsize).reshape(shape)
