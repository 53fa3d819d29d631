"""The `qnet` command: a thin shell over the Python API."""

import gc
import io
import os
import sys


def main() -> None:
    # Runs are spread over the cores by qnet, and its linear algebra is too small to gain from more threads.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    from qnet.cli.app import app

    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")
    try:
        app(prog_name="qnet")
    finally:
        # Spares the interpreter a last search for garbage among Numba's many objects.
        gc.freeze()
