"""Jobs on threads, which the kernels allow by releasing the interpreter lock."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from threading import Event

_TICK_SECONDS = 0.1


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_threads(jobs: Iterable[Callable[[Event], None]], workers: int | None, tick: Callable[[], None]) -> None:
    """Do the jobs, calling `tick` meanwhile. After an error or Ctrl-C, set their event and let running ones wind up."""
    stop = Event()
    with ThreadPoolExecutor(workers or cores()) as pool:
        try:
            pending = {pool.submit(job, stop) for job in jobs}
            while pending:
                done, pending = wait(pending, _TICK_SECONDS, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                tick()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
