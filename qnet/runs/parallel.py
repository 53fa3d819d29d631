"""Jobs on threads, which the kernels allow by releasing the interpreter lock."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from threading import Event, Lock

_TICK_SECONDS = 0.1


class Stopwatch:
    """Counts the time during which any thread is inside `running`."""

    def __init__(self) -> None:
        self.seconds, self._since, self._inside, self._lock = 0.0, 0.0, 0, Lock()

    @contextmanager
    def running(self) -> Iterator[None]:
        self._turn(1)
        try:
            yield
        finally:
            self._turn(-1)

    def _turn(self, entering: int) -> None:
        with self._lock:
            now = time.perf_counter()
            self.seconds += now - self._since if self._inside else 0
            self._since, self._inside = now, self._inside + entering


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_threads(jobs: Iterable[Callable[[Event], None]], workers: int | None, tick: Callable[[], None]) -> None:
    """Do the jobs, calling `tick` meanwhile. After an error or Ctrl-C, set their event and let running ones wind up."""
    stop, places = Event(), dict[Future[None], int]()
    with ThreadPoolExecutor(workers or cores()) as pool:
        try:
            places.update((pool.submit(job, stop), place) for place, job in enumerate(jobs))
            pending = set(places)
            while pending:
                done, pending = wait(pending, _TICK_SECONDS, FIRST_EXCEPTION)
                for future in sorted(done, key=places.__getitem__):
                    future.result()
                tick()
        finally:
            stop.set()
            pool.shutdown(wait=False, cancel_futures=True)
            while running := [future for future in places if not future.done()]:
                # They are saving their work, which a second Ctrl-C must not lose.
                with suppress(KeyboardInterrupt):
                    wait(running)
