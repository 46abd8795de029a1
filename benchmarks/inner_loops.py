"""Emit the tiles' inner loops for other processors, and model their speed with llvm-mca."""

import re
import subprocess
from pathlib import Path
from shutil import which

from llvmlite import binding, ir

from nearkin.kernels.codegen.emit import F32, I8, I32, I64, Array, Code, Value
from nearkin.kernels.codegen.machine import Machine
from nearkin.kernels.codegen.targets import targets_of
from nearkin.kernels.tiles import counts, differences, products
from nearkin.kernels.tiles.base import Codes, totals
from nearkin.kernels.tiles.norms import Norm

ARM, X86 = "aarch64-unknown-linux-gnu", "x86_64-unknown-linux-gnu"
_VNNI = "+ssse3,+avx2,+avx512bw,+avx512vnni"
CORES = {
    "Apple M1": Machine(ARM, "apple-m1"),
    "Neoverse N1": Machine(ARM, "neoverse-n1"),
    "Neoverse V1": Machine(ARM, "neoverse-v1"),
    "Alder Lake": Machine(X86, "alderlake", "+ssse3,+avx2,+avxvnni"),
    "Sapphire Rapids": Machine(X86, "sapphirerapids", _VNNI),
    "Zen 4": Machine(X86, "znver4", _VNNI),
}
# With the columns in a byte of a row's word.
TILES = {
    "8-bit products": (products.byte_products, 1),
    "16-bit products": (products.short_products, 1 / 2),
    "Byte differences": (lambda target: differences.byte_differences(Norm(), target), 1),
    "Shared bits": (lambda target: counts.SharedBits(Norm(), target=target), 4),
}


def _module(tile):
    """Return a function of pointers and sizes that runs a tile over one panel."""
    kinds = [I8.as_pointer(), I8.as_pointer(), I32.as_pointer(), I8.as_pointer(), I64, I64]
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), kinds), "tile")
    code = Code(ir.IRBuilder(function.append_basic_block()))
    *pointers, size, line = function.args
    size, line = Value(code, size), Value(code, line)
    shapes = [size], [size, line], [size, line], [size, line]
    panel, words, starts, out = (
        Array(code, *each, signed=False) for each in zip(pointers, shapes, strict=True)
    )
    queries = Codes(words, None, starts)
    sums = totals(code, tile, panel, queries, code.constant(0), code.constant(2, F32))
    for query, total in enumerate(sums):
        out[query][0] = total
    code.builder.ret_void()
    return function.module


def inner_loops(tile, machine):
    """Return the instructions of each innermost loop."""
    compiler, module = machine.compiler(), binding.parse_assembly(str(_module(tile)))
    module.triple, module.data_layout = machine.triple, str(compiler.target_data)
    options = binding.create_pipeline_tuning_options(speed_level=3)
    options.loop_unrolling = False  # so that a turn of the loop is one step
    passes = binding.create_pass_builder(compiler, options)
    passes.getModulePassManager().run(module, passes)
    return [
        [line.strip() for line in body.splitlines() if not line.strip().startswith((".", "/", "#"))]
        for _, body in re.findall(
            r"^(\.LBB\w+):.*\n((?:\t.*\n)*?\t[jbc].*\1)$", compiler.emit_assembly(module), re.M
        )
    ]


def _cycles(program, machine, loop):
    # Apple's cores share the model of one from 2013. Like V2, they have four vector pipes.
    cpu = "neoverse-v2" if machine.cpu.startswith("apple") else machine.cpu
    report = subprocess.run(
        [program, f"-mtriple={machine.triple}", f"-mcpu={cpu}", "-iterations=1000"],
        input="\n".join(["loop:", *loop[:-1], re.sub(r"\.LBB\w+", "loop", loop[-1])]),
        capture_output=True,
        text=True,
        check=True,
    )
    return int(re.search(r"Total Cycles:\s+(\d+)", report.stdout)[1]) / 1000


def _float_peak(program, machine, target):
    """Return the float32 multiply-adds in a cycle, by the same model."""
    line = {
        128: "fmla v{}.4s, v30.4s, v31.4s",
        256: "vfmadd231ps %ymm14, %ymm15, %ymm{}",
        512: "vfmadd231ps %zmm30, %zmm31, %zmm{}",
    }[target.bits]
    loop = [line.format(register) for register in range(14 if target.bits == 256 else 24)]
    return len(loop) * target.bits / 32 / _cycles(program, machine, loop)


def modelled():
    programs = sorted(Path("/usr/bin").glob("llvm-mca*")) or [*filter(None, [which("llvm-mca")])]
    for core, machine in CORES.items() if programs else ():
        target, speeds = targets_of(machine)[0], []
        peak = _float_peak(programs[-1], machine, target)
        for name, (make, columns) in TILES.items():
            tile = make(target)
            cycles = _cycles(programs[-1], machine, max(inner_loops(tile, machine), key=len))
            pairs = tile.queries * tile.rows * tile.word * columns
            speeds.append(f"{name} {pairs / cycles / peak:.1f}x")
        yield f"Modelled, {core} ({target})", "; ".join(speeds)


STUDIES = {"modelled inner loops": modelled}
