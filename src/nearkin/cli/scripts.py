"""Run a user's script as Python would, but with scikit-learn patched."""

import multiprocessing
import sys
from collections.abc import Sequence
from multiprocessing import spawn
from pathlib import Path
from types import ModuleType
from typing import Any

from nearkin.compat.patching import patch_sklearn


class _Patch:
    """It patches the process that unpickles it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return patch_sklearn, ()


def _patch_children() -> None:
    """A child imports the script again, and its classes must get the bases that they have here."""
    prepared = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: prepared(name) | {"patch": _Patch()}
    multiprocessing.set_forkserver_preload([__name__])  # and not the script, which is the default


def run_patched(script: Path, arguments: Sequence[str]) -> None:
    patch_sklearn()
    _patch_children()
    sys.argv[:] = str(script), *arguments
    sys.path[: int(not sys.flags.safe_path)] = [str(script.resolve().parent)]
    # runpy would put the script's name for its path, and take its module away before it exits.
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = str(script.absolute())
    exec(compile(script.read_bytes(), main.__file__, "exec"), vars(main))
