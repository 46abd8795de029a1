"""Move rows to the GPU, and say how many it has room for."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch

from nearkin.utils.containers.arrays import Matrix, as_dense
from nearkin.utils.containers.devices import GpuMatrix, is_interpreted
from nearkin.utils.memory import available_bytes
from nearkin.utils.threads import for_each, spans

_WORKING_BYTES = 3 << 29  # for the queries, their shortlists and their answers
_STAGE_BYTES = 4 << 20
_MOST_COPIERS = 8  # Together they fill the bus.


def torch_device(device: str) -> torch.device:
    return torch.device("cpu" if is_interpreted() else device)


def using(device: str) -> AbstractContextManager[Any]:
    """Triton launches on the current GPU, whichever holds the tensors."""
    return nullcontext() if is_interpreted() else torch.cuda.device(device)


def name_of(device: str) -> str:
    return "Triton's interpreter" if is_interpreted() else torch.cuda.get_device_name(device)


def _stored_type(dtype: np.dtype) -> np.dtype:
    """Three types hold any values, so kernels are compiled for no more."""
    if dtype in (np.bool_, np.uint8):
        return np.dtype(np.uint8)
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def room_in_rows(values: Matrix, device: str, limit: int | None) -> int:
    """Return how many such rows the GPU has room to search at once."""
    if is_interpreted():
        free = available_bytes()
    else:
        free = torch.cuda.mem_get_info(device)[0]
        if free < 4 * values.size * 8 + _WORKING_BYTES:  # PyTorch keeps what was freed.
            free += torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    room = min(0.9 * max(free - _WORKING_BYTES, free // 4), limit or np.inf)
    # Besides the row: its float16 code, padded, its float32 one, and what is known about each.
    row_bytes = values.shape[1] * (_stored_type(values.dtype).itemsize + 6) + 250
    return max(1, int(room // row_bytes))


def to_gpu(values: Matrix, device: str, threads: int, copy: bool = False) -> torch.Tensor:
    """Return the same numbers as a contiguous tensor."""
    place, dtype = torch_device(device), getattr(torch, _stored_type(values.dtype).name)
    if isinstance(values, GpuMatrix):
        return values.tensor.to(place, dtype, copy=copy).contiguous()
    out = torch.empty(values.shape, dtype=dtype, device=place)
    stream = torch.cuda.current_stream(place) if out.is_cuda else None

    def send(rows: slice) -> None:
        # The driver would stage ordinary memory on one thread, at a fraction of the bus's speed.
        stage = torch.empty(out[rows].shape, dtype=dtype, pin_memory=out.is_cuda)
        stage.numpy()[:] = as_dense(values[rows])
        with torch.cuda.stream(stream):
            out[rows].copy_(stage)

    size = max(1, _STAGE_BYTES // (out.shape[1] * out.element_size()))
    for_each(send, spans(len(out), size), min(threads, _MOST_COPIERS))
    return out
