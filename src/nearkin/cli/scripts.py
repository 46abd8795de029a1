"""Run a user's script as Python would, but with scikit-learn patched."""

import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

from nearkin.compat.patching import patch_sklearn


def run_patched(script: Path, arguments: Sequence[str]) -> None:
    patch_sklearn()
    sys.argv[:] = str(script), *arguments
    sys.path[: int(not sys.flags.safe_path)] = [str(script.resolve().parent)]
    runpy.run_path(str(script), run_name="__main__")
