"""Data on a GPU or a cluster, as the rest of the package sees it. This imports neither library."""

import os
import re
import sys
from typing import Any

import numpy as np

from nearkin.utils.errors import InputError, needing

CPU = "cpu"
_LEAST_CAPABILITY = (8, 0)  # that Triton supports


def is_interpreted() -> bool:
    """Say whether Triton runs its kernels in NumPy. Tensors in memory then pass for a GPU's."""
    return os.environ.get("TRITON_INTERPRET") == "1"


def checked_device(device: Any) -> str:
    """Return "cpu", or the full name of a GPU that can be used."""
    name = str(device)
    if name == CPU:
        return name
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", name)):
        raise InputError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    with needing("gpu", f"device={name!r}"):
        import torch
        import triton  # noqa: F401
    if is_interpreted():
        return "cuda:0"
    if not torch.cuda.is_available():
        raise InputError(
            f"device={name!r} needs an NVIDIA GPU, but PyTorch {torch.__version__} finds none."
            " Use device='cpu', which gives the same answers"
        )
    number = int(match[1] or torch.cuda.current_device())
    if number >= torch.cuda.device_count():
        raise InputError(f"there is no {name}: this machine has {torch.cuda.device_count()} GPUs")
    if (capability := torch.cuda.get_device_capability(number)) < _LEAST_CAPABILITY:
        raise InputError(
            f"the {torch.cuda.get_device_name(number)} has compute capability"
            f" {capability[0]}.{capability[1]}, and Triton needs 8.0 or more (Ampere or later)."
            " Use device='cpu', which gives the same answers"
        )
    return f"cuda:{number}"


class GpuMatrix:
    """A tensor that reads like an array. Only the cells that are asked for leave the GPU."""

    def __init__(self, tensor: Any) -> None:
        self.tensor, self.shape, self.ndim = tensor, tuple(tensor.shape), tensor.ndim
        self.size, self.itemsize = tensor.numel(), tensor.element_size()
        self.dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.tensor[rows].cpu().numpy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(
            self.tensor.cpu().numpy(), dtype, copy=None if self.tensor.is_cuda else True
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)

    def min(self) -> float:
        return self.tensor.min().item()

    def max(self) -> float:
        return self.tensor.max().item()


def _is_tensor(data: Any) -> bool:
    return isinstance(data, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and hasattr(data, "to_delayed")


def unwrapped(data: Any) -> Any:
    """Turn a tensor into an array, or into a `GpuMatrix` if it is on a GPU. Leave anything else."""
    if not _is_tensor(data):
        return data
    torch, data = sys.modules["torch"], data.detach()
    if data.layout != torch.strided:
        raise InputError("sparse tensors are not supported; use a SciPy sparse matrix")
    is_on_gpu = data.is_cuda or is_interpreted()
    is_narrow = data.is_floating_point() and data.element_size() < 4
    if is_narrow and (is_on_gpu or data.dtype != torch.float16):
        data = data.float()
    return GpuMatrix(data) if is_on_gpu else data.cpu().numpy()


def on_host(data: Any) -> Any:
    """Bring a tensor or a Dask collection into memory, and leave anything else."""
    data = data.compute() if is_dask(data) else unwrapped(data)
    return np.asarray(data) if isinstance(data, GpuMatrix) else data


def in_step(*parts: Any) -> tuple[Any, ...]:
    """Compute the Dask collections among some rows and their targets in one go, on the workers.

    Computed apart, they could be out of step, since a shuffle has no fixed order.
    """
    if sum(map(is_dask, parts)) < 2:
        return parts

    computed = iter(_persisted_together([*filter(is_dask, parts)]))
    return tuple(next(computed) if is_dask(part) else part for part in parts)


def all_on_host(*parts: Any) -> tuple[Any, ...]:
    return tuple(map(on_host, in_step(*parts)))


def output_device(data: Any) -> str | None:
    """Return the device on which the answers to these rows belong, if they are to be tensors."""
    data = data.tensor if isinstance(data, GpuMatrix) else data
    return str(data.device) if _is_tensor(data) and (data.is_cuda or is_interpreted()) else None


def to_device(answer: Any, device_out: str | None) -> Any:
    """Turn arrays of numbers into tensors, also in a tuple or list. Text labels stay an array."""
    if device_out is None:
        return answer
    if isinstance(answer, tuple | list):
        parts = [to_device(part, device_out) for part in answer]
        return parts if isinstance(answer, list) else tuple(parts)
    if isinstance(answer, np.ndarray) and answer.dtype.kind not in "biuf":
        is_ragged = answer.ndim == 1 and all(isinstance(part, np.ndarray) for part in answer)
        return to_device(list(answer), device_out) if is_ragged else answer
    return sys.modules["torch"].as_tensor(answer, device=device_out)


def namespace(values: Any) -> Any:
    """Return NumPy for an array, and PyTorch for a tensor."""
    return np if isinstance(values, np.ndarray) else sys.modules["torch"]


def _persisted_together(collections: list[Any]) -> tuple[Any, ...]:
    """Dask plans frames as one, with a shared shuffle. An array's plan is already fixed."""
    import dask.array as da

    if any(isinstance(each, da.Array) for each in collections):
        shuffles = [_disk_shuffles(each) for each in collections]
        if any(each != shuffles[0] for each in shuffles):
            raise InputError(
                "these Dask arrays come from separate runs of a merge or shuffle, whose rows are in"
                " different orders. Pass the frame's columns as they are, or persist() it first"
            )
    return sys.modules["dask"].persist(*collections)


def _disk_shuffles(collection: Any) -> set[str]:
    """Dask's other shuffles keep the order of their input."""
    planned = collection.optimize() if hasattr(collection, "optimize") else collection
    names = {key[0] if isinstance(key, tuple) else key for key in planned.__dask_graph__()}
    return {name for name in names if str(name).startswith("diskshuffle")}
