"""Compile each piece of code once.

Numba optimises every function three times and makes machine code of it, and then does all that
again in each caller. Here a helper stays as it was lowered until it is part of a kernel.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _KernelLibrary(JITCodeLibrary):
    """The passes that are left out serve to prune reference counts, which kernels do not keep."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    @property
    def codegen(self) -> Any:
        """There is no machine code to tie to a Python environment."""
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        """Python never calls a helper, so it has no address."""
        self._ensure_finalized()
        return 0


class KernelCompiler(Compiler):
    library: Any = _KernelLibrary

    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        (library := self.library(target.codegen(), "nearkin")).enable_object_caching()
        super().__init__(typing, target, library, *others)


class HelperCompiler(KernelCompiler):
    library = _HelperLibrary
