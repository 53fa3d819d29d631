"""Compiles each kernel once, and caches it under the hash of its source."""

import functools
import hashlib
import sys
import threading
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

_SIGNATURE = "int64(float32[::1], int64[::1], int32[:, ::1], float32[:, ::1], int64[::1], float32[:, ::1], boolean)"
_compiling = threading.Lock()


def load_kernel(source: str) -> Callable[..., int]:
    """The `run` function of a kernel's source. It does not check the types of its arguments."""
    with _compiling:
        return _load(source)


@functools.cache
def _load(source: str) -> Callable[..., int]:
    from qnet.machine_code import PlainCode, compiled

    vocabulary = Path(__file__).with_name("lanes.py").read_bytes()
    name = f"qnet_kernel_{hashlib.sha256(source.encode() + vocabulary).hexdigest()[:24]}"
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, "<kernel>", "exec"), vars(module))
    kernel: Any = compiled(module.run, no_cfunc_wrapper=True, pipeline_class=PlainCode)
    vars(module)["dispatcher"] = kernel  # keeps the machine code alive
    return kernel.compile(_SIGNATURE)
