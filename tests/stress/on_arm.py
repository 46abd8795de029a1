"""Run the engines on emulated Arm processors, and compare their answers' bits with this one's.

Usage: on_arm.py FOLDER, where Python for Arm is then kept.
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from engines import each_engine

from nearkin import Index
from nearkin.kernels.codegen.targets import best_target

# QEMU's name for a processor, and LLVM's, which cannot detect it there.
PROCESSORS = {
    "max,pauth=off,sve=off": "neoverse-v1",  # Emulating signed pointers is very slow.
    "neoverse-n1": "neoverse-n1",
    "cortex-a53": "cortex-a53",
}
PACKAGES = [
    "hypothesis", "joblib", "lazy-loader", "matplotlib", "narwhals", "numba", "platformdirs",
    "psutil", "pytest", "scikit-learn",
]  # fmt: skip
TESTS = ["tests/search/test_properties.py", "-k", "every_engine or left_out"]


def print_digests():
    """Print one digest for each metric, if all its engines and single queries agree."""
    print(f"Target: {best_target()}", file=sys.stderr)
    values = np.random.default_rng(0).integers(-9999, 9999, (3030, 75)) / 7
    for metric in ("euclidean", "cosine", "manhattan", "chebyshev", "jaccard", "hamming"):
        points = {"jaccard": values > 0, "hamming": values // 500}.get(metric, values)
        X, Q = np.split(points, [3000])
        index, served = Index(X, metric), Index(X, metric)
        answers = [index.search(Q, 9) for _ in each_engine(index)]
        if metric == "euclidean":
            served.prepare(9)
            answers.append([*map(np.vstack, zip(*(served.search([q], 9) for q in Q), strict=True))])
        (digest,) = {hashlib.sha256(np.hstack(each).tobytes()).hexdigest() for each in answers}
        print(metric, digest)


def install(folder):
    version = "{}.{}".format(*sys.version_info)
    conda = ["--platform", "linux-aarch64", f"python={version}", "sysroot_linux-aarch64>=2.28"]
    subprocess.run(
        ["micromamba", "create", "-qyp", folder, "-c", "conda-forge", *conda], check=True
    )
    platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("_2_28", "_2_27", "2014")]
    pip = [sys.executable, "-m", "pip", "install", "-q", "--only-binary=:all:", *platforms]
    subprocess.run([*pip, "--target", folder / "site", *PACKAGES], check=True)


def main(folder):
    if not (folder / "site").exists():
        install(folder)
    digests = [__file__, "--digests"]
    expected = subprocess.check_output([sys.executable, *digests], text=True)
    for emulated, name in PROCESSORS.items():
        root = folder / "aarch64-conda-linux-gnu" / "sysroot"
        python = ["qemu-aarch64-static", "-cpu", emulated, "-L", root, folder / "bin" / "python"]
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(folder / "site"), "src", ".", "tests"]),
            "NUMBA_CPU_NAME": name,
            "NUMBA_CPU_FEATURES": "+neon,-sve",  # which QEMU is slow at
            "OPENBLAS_NUM_THREADS": "1",
            "OPENBLAS_CORETYPE": "ARMV8",
        }
        found = subprocess.check_output([*python, *digests], env=environment, text=True)
        assert found == expected, (name, found, expected)
        subprocess.run([*python, "-m", "pytest", "-q", *TESTS], env=environment, check=True)
        print(f"{name}: the same bits")


if __name__ == "__main__":
    print_digests() if sys.argv[1] == "--digests" else main(Path(sys.argv[1]).resolve())
