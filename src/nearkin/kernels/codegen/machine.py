"""The processor that Numba compiles for, and the instruction sets that LLVM may use on it."""

from functools import cache
from typing import NamedTuple

from llvmlite import binding
from numba.core.registry import cpu_target

# A sum of byte products, which any Arm processor can compute in some way.
_PROBE = """
define <4 x i32> @probe(<4 x i32> %sums, <16 x i8> %a, <16 x i8> %b) {{
  %left = {extension} <16 x i8> %a to <16 x i32>
  %right = sext <16 x i8> %b to <16 x i32>
  %products = mul <16 x i32> %left, %right
  %new = call <4 x i32> @llvm.vector.partial.reduce.add(<4 x i32> %sums, <16 x i32> %products)
  ret <4 x i32> %new
}}
"""
_ARM_PROBES = {"dotprod": ("sext", "sdot"), "i8mm": ("zext", "usdot")}


class Machine(NamedTuple):
    """A processor as LLVM names it."""

    triple: str
    cpu: str
    features: str = ""

    def has(self, feature: str) -> bool:
        """Say whether LLVM can use an instruction set here. Using one that it cannot is fatal.

        On x86 it lists every feature, on every system. On Arm it lists a few on Linux and Windows,
        none on macOS, and the dot products nowhere. Those follow from the processor's name, so we
        look at what it makes of a sum that they would serve.
        """
        if not self.triple.startswith(("aarch64", "arm64")):
            return f"+{feature}" in self.features.split(",")
        if feature not in _ARM_PROBES:
            return feature == "neon"
        extension, instruction = _ARM_PROBES[feature]
        probe = binding.parse_assembly(_PROBE.format(extension=extension))
        # Apple's syntax puts the lanes after the instruction's name.
        return instruction in self.compiler().emit_assembly(probe).replace(".", " ").split()

    def compiler(self) -> binding.TargetMachine:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
        target = binding.Target.from_triple(self.triple)
        return target.create_target_machine(self.cpu, self.features, opt=3)


def host() -> Machine:
    return Machine(*cpu_target.target_context.codegen().magic_tuple())


@cache
def has_feature(name: str) -> bool:
    return host().has(name)
