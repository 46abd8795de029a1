"""The instruction sets that tiles are written for. To add one, describe it here."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from nearkin.kernels.codegen import operations as ops
from nearkin.kernels.codegen.emit import Value
from nearkin.kernels.codegen.machine import Machine, host


class Pace(NamedTuple):
    """The speed of an inner loop, against AVX2's."""

    plain: float
    shorts: float  # products of 16 bits
    bytes: float  # products of 8 bits


@dataclass(frozen=True, eq=False, repr=False)
class Target:
    name: str
    features: tuple[str, ...]  # that it needs, as LLVM names them
    bits: int  # in a register
    sums: int  # the registers that a tile may fill with running sums
    pace: Pace
    instructions: dict[ops.Operation, str] = field(default_factory=dict)  # LLVM's intrinsics
    is_emulated: bool = False  # If so, definitions stand in for them, and it runs anywhere.

    def __repr__(self) -> str:
        return self.name + " emulated" * self.is_emulated

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __reduce__(self) -> tuple[object, ...]:
        return _named, (self.name, self.is_emulated)

    @property
    def reads_lanes(self) -> bool:
        """Arm multiplies by one lane of a register for free, and x86 repeats a word as it loads."""
        return self.has(ops.ADD_BYTE_PAIRS)

    def has(self, *operations: ops.Operation) -> bool:
        """Say whether any of these is one instruction."""
        return any(operation in self.instructions for operation in operations)

    def do(self, operation: ops.Operation, *operands: Value) -> Value:
        """Emit an operation on vectors of one or more registers."""
        if self.is_emulated or not self.has(operation):
            return operation.definition(*operands)
        if operands[0].bits == self.bits:
            result = operands[0].view(operation.result).ir.type
            return operands[0].code.call(f"llvm.{self.instructions[operation]}", result, *operands)
        low = self.do(operation, *(each[: each.lanes // 2] for each in operands))
        high = self.do(operation, *(each[each.lanes // 2 :] for each in operands))
        return low.shuffle(range(2 * low.lanes), high)

    def emulated(self) -> Target:
        return replace(self, is_emulated=True)


def _x86(*names: str) -> dict[ops.Operation, str]:
    operations = ops.MULTIPLY_PAIRS, ops.MULTIPLY_BYTE_PAIRS, ops.SUM_DIFFERENCES, ops.LOOK_UP
    return {operation: f"x86.{name}" for operation, name in zip(operations, names, strict=True)}


def _vnni(bits: int) -> dict[ops.Operation, str]:
    return {
        ops.DOT_MIXED: f"x86.avx512.vpdpbusd.{bits}",
        ops.DOT_SHORTS: f"x86.avx512.vpdpwssd.{bits}",
    }


_SSSE3 = _x86("sse2.pmadd.wd", "ssse3.pmadd.ub.sw.128", "sse2.psad.bw", "ssse3.pshuf.b.128")
_AVX2 = _x86("avx2.pmadd.wd", "avx2.pmadd.ub.sw", "avx2.psad.bw", "avx2.pshuf.b")
_AVX512 = _x86(
    "avx512.pmaddw.d.512", "avx512.pmaddubs.w.512", "avx512.psad.bw.512", "avx512.pshuf.b.512"
)
_VNNI = _AVX512 | _vnni(512)
_NEON = {
    ops.ADD_BYTE_PAIRS: "aarch64.neon.uaddlp.v8i16.v16i8",
    ops.LOOK_UP: "aarch64.neon.tbl1.v16i8",
}
_DOT = _NEON | {
    ops.DOT_SIGNED: "aarch64.neon.sdot.v4i32.v16i8",
    ops.DOT_UNSIGNED: "aarch64.neon.udot.v4i32.v16i8",
}
_I8MM = _DOT | {ops.MULTIPLY_MATRICES: "aarch64.neon.smmla.v4i32.v16i8"}

PORTABLE = Target("portable", (), 128, 8, Pace(0.5, 0.25, 0.1))
# The fastest come first.
TARGETS = (
    Target("AVX-512 VNNI", ("avx512bw", "avx512vnni"), 512, 16, Pace(2, 2, 2), _VNNI),
    Target("AVX-512", ("avx512bw",), 512, 16, Pace(1.5, 1.5, 1.5), _AVX512),
    Target("AVX-VNNI", ("avx2", "avxvnni"), 256, 12, Pace(1, 1.3, 1.3), _AVX2 | _vnni(256)),
    Target("AVX2", ("avx2",), 256, 8, Pace(1, 1, 1), _AVX2),
    Target("SSSE3", ("ssse3",), 128, 8, Pace(0.5, 0.5, 0.5), _SSSE3),
    Target("Arm i8mm", ("dotprod", "i8mm"), 128, 16, Pace(0.7, 0.35, 1.5), _I8MM),
    Target("Arm dot product", ("dotprod",), 128, 16, Pace(0.7, 0.35, 1), _DOT),
    Target("NEON", ("neon",), 128, 16, Pace(0.5, 0.25, 0.1), _NEON),
    PORTABLE,
)  # fmt: skip


def _named(name: str, is_emulated: bool) -> Target:
    return replace(next(each for each in TARGETS if each.name == name), is_emulated=is_emulated)


def targets_of(machine: Machine) -> list[Target]:
    return [target for target in TARGETS if all(map(machine.has, target.features))]


@cache
def usable_targets() -> list[Target]:
    """List the targets that this processor can run, the fastest first."""
    return targets_of(host())


def best_target() -> Target:
    return usable_targets()[0]
