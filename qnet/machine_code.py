"""Numba functions whose machine code is kept in the user's cache folder, where no fault can stop a run."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
import platformdirs
from numba.core import caching, compiler, sigutils

Function = TypeVar("Function", bound=Callable[..., Any])


def cache_folder() -> Path:
    return Path(os.environ.get("QNET_CACHE") or platformdirs.user_cache_dir("qnet")) / "kernels"


def compiled(function: Function, **options: Any) -> Function:
    """`numba.njit` without the interpreter lock. A generated function's module must be named after its source."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # Numba's own `cache=True` raises where it finds a damaged file, or no folder to write in.
    with suppress(OSError, RuntimeError):
        dispatcher._cache = _Cache(function)
    return dispatcher


class PlainCode(compiler.CompilerBase):
    """A `pipeline_class` for code with no closures, no array expressions and one type for each name.

    The passes for those things would take nearly half of a kernel's compile time.
    """

    def define_pipelines(self) -> list[Any]:
        needless = {"InlineClosureLikes", "GenericRewrites", "NopythonRewrites", "ReconstructSSA", "PreLowerStripPhis"}
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [each for each in manager.passes if each[0].__name__ not in needless]
        manager.finalize()
        return [manager]


class _Locator(caching._CacheLocator):
    """A folder for each version of each module. It need not be writable."""

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        self._py_file, self._module = file, function.__module__
        self._stamp = hashlib.sha256(Path(file).read_bytes() if os.path.isfile(file) else b"").hexdigest()[:16]

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> "_Locator":
        return cls(function, file)

    def get_cache_path(self) -> str:
        return str(cache_folder() / f"{self._module}-{self._stamp}")

    def get_source_stamp(self) -> str:
        return self._stamp

    def get_disambiguator(self) -> str:
        return numba.__version__


class _Entries(caching.CompileResultCacheImpl):
    _locator_classes = [_Locator]  # noqa: RUF012


class _Cache(caching.FunctionCache):
    """Damaged files fail in any number of ways. Each counts as absent, and is replaced where that is allowed."""

    _impl_class = _Entries

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            found = super().load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None
        # Two processes that save different signatures at once can take the same file name.
        return found if found and found.signature.args == sigutils.normalize_signature(signature)[0] else None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, result)
