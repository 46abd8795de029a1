"""Bind a kernel to its arrays once, so that a call costs a fraction of a microsecond.

On each call Numba works out the type of every argument and unpacks it, which for some dozens of
arrays takes far longer than one query among a million points. Here the unpacked form is kept in
memory, and the kernel is given its address.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numba import typeof, types
from numba.extending import intrinsic

from nearkin.kernels.codegen.compiler import kernel
from nearkin.kernels.codegen.emit import Spec

_BYTES = 1 << 13


@dataclass(frozen=True)
class Layout(Spec):
    kind: Any  # the Numba type of what lies at the address


_layout_of = cache(Layout)


@intrinsic
def _store(_: Any, state: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        assert context.get_abi_sizeof(values[0].type) <= _BYTES
        builder.store(values[0], builder.inttoptr(values[1], values[0].type.as_pointer()), align=8)
        return context.get_dummy_value()

    return types.void(state, address), generate


@intrinsic
def bound_state(_: Any, layout: Any, address: Any) -> Any:
    """Return what `bind` was given."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.get_value_type(layout.spec.kind).as_pointer()
        return builder.load(builder.inttoptr(values[1], pointer), align=8)

    return layout.spec.kind(layout, address), generate


@kernel
def _keep(state: Any, address: int) -> None:
    _store(state, address)


def _entry(function: Any, *kinds: Any) -> Callable[..., Any]:
    known = function.overloads.get(kinds)  # `compile` would wait for any other compilation.
    return known.entry_point if known else function.compile(kinds)


def bind(function: Any, state: tuple[Any, ...], *examples: Any) -> Callable[..., Any]:
    """Return a kernel of (layout, address, *others) as a function of the others alone.

    Nothing checks their types, which must be those of the `examples`.
    """
    memory, layout = np.empty(_BYTES // 8), _layout_of(typeof(state))
    _entry(_keep, layout.kind, types.int64)(state, address := memory.ctypes.data)
    entry = _entry(function, typeof(layout), types.int64, *map(typeof, examples))
    call = partial(entry, layout, address)
    vars(call)["keeps_alive"] = state, memory
    return call
