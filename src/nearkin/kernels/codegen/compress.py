"""Store the chosen lanes of vectors side by side, which filters a list without a branch."""

from collections.abc import Sequence

from llvmlite import ir
from numba.core import cgutils

from nearkin.kernels.codegen.emit import I8, I32, I64, Array, Value
from nearkin.kernels.codegen.machine import has_feature

LANES = 8  # of 32 bits. Each store may spoil this many elements, less the chosen ones.


def append_where(chosen: Value, place: Value, targets: Sequence[tuple[Array, Value]]) -> Value:
    """For each (array, vector), store the chosen lanes from `place` on. Return the next place."""
    for start in range(0, chosen.lanes, LANES):
        part = slice(start, start + LANES)
        for array, vector in targets:
            array[place] = _packed(vector[part], chosen[part])
        place += chosen[part].mask().apply("ctpop")
    return place


def _packed(vector: Value, chosen: Value) -> Value:
    code = vector.code
    if not has_feature("avx2"):
        slots, count = vector.spill(), code.constant(0)
        for lane in range(LANES):
            slots[count] = vector[lane]
            count += chosen[lane].to(I64)
        return slots.load(0, LANES)
    module, name = code.builder.module, "lanes_chosen_first"
    if name not in module.globals:
        orders = (sorted(range(LANES), key=lambda i: -(mask >> i & 1)) for mask in range(256))
        table = bytearray(lane for order in orders for lane in order)
        cgutils.global_constant(module, name, ir.ArrayType(I8, len(table))(table))
    data = code.builder.bitcast(module.globals[name], I8.as_pointer())
    order = Array(code, data, [], signed=False).load(chosen.mask() * LANES, LANES).to(I32, False)
    return code.call("llvm.x86.avx2.permd", order.ir.type, vector.view(I32), order).view(
        vector.kind
    )
