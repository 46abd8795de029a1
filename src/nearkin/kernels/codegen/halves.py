"""Float16 arrays for kernels. Numba takes none on a processor, so it is shown their bits."""

from typing import Any

import numpy as np
from numba import typeof, types
from numba.extending import models, register_model, typeof_impl


class _HalfType(types.Integer):
    pass


register_model(_HalfType)(models.IntegerModel)
HALF = _HalfType("half", 16, signed=False)  # NumPy must know the name.


class _Halves(np.ndarray):
    __numba_array_subtype_dispatch__ = True

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return result[()] if return_scalar else result.view(np.ndarray)


@typeof_impl.register(_Halves)
def _type_of(values: np.ndarray, _: Any) -> Any:
    if values.dtype != np.float16:
        return typeof(values.view(np.ndarray))
    return typeof(values.view(np.uint16, np.ndarray)).copy(dtype=HALF)


def for_kernels(values: np.ndarray) -> np.ndarray:
    """Return a view that emitted code can read, and that NumPy treats as before."""
    return values.view(_Halves) if values.dtype == np.float16 else values
