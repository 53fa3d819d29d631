"""Compiles kernels once, and keeps them in the user's cache folder under the hash of their source."""

import contextlib
import functools
import hashlib
import os
import sys
import threading
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs

from qnet.files import write_text

_SIGNATURE = "int64(float32[::1], int64[::1], int32[:, ::1], float32[:, ::1], int64[::1], float32[:, ::1], boolean)"
_compiling = threading.Lock()


def cache_folder() -> Path:
    return Path(os.environ.get("QNET_CACHE") or platformdirs.user_cache_dir("qnet")) / "kernels"


def load_kernel(source: str) -> Callable[..., int]:
    """The `run` function of a kernel's source. It does not check the types of its arguments."""
    with _compiling:
        return _load(source)


@functools.cache
def _load(source: str) -> Callable[..., int]:
    import numba

    vocabulary = Path(__file__).with_name("lanes.py").read_bytes()
    name = f"qnet_kernel_{hashlib.sha256(source.encode() + vocabulary).hexdigest()[:24]}"
    path = cache_folder() / name / f"{name}.py"
    # The code that runs is always this text. The file is there for Numba, which ties its cache to one.
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, path, "exec"), module.__dict__)

    def compiled(cache: bool) -> Callable[..., int]:
        options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        kernel = numba.njit(_SIGNATURE, cache=cache, **options)(module.run)
        module.__dict__["dispatcher"] = kernel  # keeps the machine code alive
        return kernel.get_overload(kernel.signatures[0])

    try:
        if not path.exists():
            write_text(path, source)
        return compiled(cache=True)
    except Exception:
        # A damaged cache can fail in any way, and a read-only one cannot be mended. The next start tries afresh.
        with contextlib.suppress(OSError):
            for entry in path.parent.glob("__pycache__/*.nb?"):
                entry.unlink()
        return compiled(cache=False)
