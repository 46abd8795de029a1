"""The tiles of every processor, as far as one processor can show them."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from engines import each_engine, planner_of
from scipy.spatial.distance import cdist

from benchmarks.inner_loops import ARM, CORES, TILES, X86, inner_loops
from nearkin import Index
from nearkin.kernels.codegen import operations, targets
from nearkin.kernels.codegen.machine import Machine, has_feature
from nearkin.kernels.codegen.targets import TARGETS, targets_of
from nearkin.kernels.tiles.base import ERROR
from nearkin.kernels.tiles.counts import SharedBits
from nearkin.kernels.tiles.norms import Norm
from nearkin.kernels.tiles.vetting import agrees_with_definitions, vetted
from nearkin.search.quantization.binary import BitQuantizer
from nearkin.search.quantization.packing import PackedPoints
from nearkin.search.quantization.scalar import Int8Quantizer, Int16Quantizer, UniformQuantizer

BY_NAME = {target.name: target for target in TARGETS}


def emulate(monkeypatch, name):
    monkeypatch.setattr(targets, "usable_targets", lambda: [BY_NAME[name].emulated()])


@pytest.mark.parametrize(
    ("name", "kind", "metric"),
    [
        *((name, Int8Quantizer, "euclidean") for name in BY_NAME if name not in ("NEON", "SSSE3")),
        *((name, Int16Quantizer, "euclidean") for name in ("AVX-512 VNNI", "AVX2", "NEON")),
        *((name, UniformQuantizer, "cityblock") for name in ("AVX-512", "Arm i8mm", "NEON")),
        *((name, BitQuantizer, "hamming") for name in ("AVX-512", "NEON")),
    ],
)
def test_estimates_are_within_the_codes_errors(name, kind, metric, monkeypatch):
    emulate(monkeypatch, name)
    rng = np.random.default_rng(0)
    # Signs alone drive every sum to its limit, and so many columns take several runs.
    signs = rng.choice([-1.0, 1.0], (20, 601))
    values = np.concatenate([signs, -signs, rng.uniform(-1, 1, (31, 601))])
    values = values > 0 if metric == "hamming" else values
    rows = planner_of(Index(values, metric)).rows
    quantizer = kind(rows) if kind is BitQuantizer else kind(rows, None)
    stored, asked = (quantizer.encode(rows.points, rows.positions, side) for side in (False, True))
    totals = PackedPoints(quantizer.tile, stored, quantizer.slack.p).estimates(asked)
    true = quantizer.limits(cdist(values, values, metric))
    errors = asked.metadata[:, ERROR, None] + stored.metadata[:, ERROR]
    assert quantizer.tile.target.name == name
    assert errors.max() < 0.03 * true.max()
    lengths = np.sqrt(totals.clip(0)) if metric == "euclidean" else totals
    assert (np.abs(lengths - true) <= errors + 1e-3 * true.max()).all()


@pytest.mark.parametrize("name", ["AVX-512 VNNI", "AVX-VNNI", "Arm i8mm"])
def test_a_scan_of_another_shape_finds_the_same_neighbors(name, monkeypatch):
    emulate(monkeypatch, name)
    X, Q = np.split(np.random.default_rng(0).normal(size=(1538, 27)), [1501])
    index = Index(X)
    assert "int8 scan" in each_engine(index)  # This stops with that engine in place.
    reference.assert_same(index.search(Q, 7), reference.nearest(reference.distances(X, Q), 7))


@pytest.mark.parametrize("target", targets.usable_targets()[:-1], ids=repr)
def test_this_processors_instructions_do_what_their_definitions_say(target):
    assert agrees_with_definitions(TILES["8-bit products"][0](target))


@pytest.mark.skipif(not has_feature("avx2"), reason="The wrong instruction is one of AVX2's.")
def test_a_target_with_a_wrong_instruction_is_not_used(monkeypatch):
    right = BY_NAME["AVX2"]
    wrong = replace(right, name="Wrong", instructions={operations.LOOK_UP: "x86.avx2.pavg.b"})
    monkeypatch.setattr(targets, "TARGETS", (wrong, *TARGETS))
    monkeypatch.setattr(targets, "usable_targets", lambda: [wrong, right])
    with pytest.warns(RuntimeWarning, match="Wrong gives wrong sums"):
        assert vetted(SharedBits, Norm()).target == right


@pytest.mark.parametrize(
    ("core", "instructions"),
    [
        ("Neoverse N1", ["sdot", "smlal", "uabd", "tbl"]),
        ("Neoverse V1", ["smmla", "smlal", "udot", "tbl"]),
        ("Alder Lake", ["{vex}\tvpdpbusd", "{vex}\tvpdpwssd", "vpsadbw", "vpshufb"]),
        ("Sapphire Rapids", ["vpdpbusd", "vpdpwssd", "vpsadbw", "vpshufb"]),
    ],
)
def test_inner_loops_have_their_instructions_and_spill_nothing(core, instructions):
    target = targets_of(CORES[core])[0]
    for (make, _), instruction in zip(TILES.values(), instructions, strict=True):
        loops = inner_loops(make(target), CORES[core])
        assert loops
        for loop in loops:
            assert sum(line.startswith(instruction) for line in loop) == target.sums
            assert not [line for line in loop if "[sp" in line or "(%rsp)" in line]


@pytest.mark.parametrize(
    ("machine", "name"),
    [
        # The features are all that LLVM reports on each system.
        (Machine("arm64-apple-darwin24", "apple-m1"), "Arm dot product"),
        (Machine("arm64-apple-darwin24", "apple-m2"), "Arm i8mm"),
        (Machine(ARM, "neoverse-n1", "+neon,+crc,+lse"), "Arm dot product"),
        (Machine(ARM, "neoverse-v2", "+neon,+crc,+lse,+sve,+sve2"), "Arm i8mm"),
        (Machine(ARM, "cortex-a72", "+neon,+crc"), "NEON"),
        (Machine("aarch64-pc-windows-msvc", "oryon-1", "+neon,+crc"), "Arm i8mm"),
        (Machine("aarch64-pc-windows-msvc", "generic", "+neon,+crc"), "NEON"),
        (Machine(X86, "skylake-avx512", "+ssse3,+avx2,+avx512bw,-avx512vnni"), "AVX-512"),
        (Machine(X86, "icelake-server", "+ssse3,+avx2,-avx512bw,-avx512vnni"), "AVX2"),
        (Machine(X86, "generic"), "portable"),
    ],
)
def test_each_processor_gets_its_best_target(machine, name):
    assert targets_of(machine)[0].name == name
