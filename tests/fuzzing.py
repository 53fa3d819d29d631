"""What the fuzz tests share. QNET_FUZZ=N runs N times as many inputs."""

import os
import random
import re
import signal
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path

SCALE = int(os.environ.get("QNET_FUZZ", 1))
SPARE_MEMORY, SECONDS_EACH = 2 << 30, 10


@contextmanager
def capped(text):
    """Fail, showing the input, on any exception or past the caps on memory and CPU time, which Linux alone gets."""
    try:
        with _caps() if sys.platform == "linux" else nullcontext():
            yield
    except Exception as error:
        error.add_note(f"on the input {text!r}")
        raise


@contextmanager
def _caps():
    import resource

    def expire(*_):
        raise TimeoutError

    before, handler = resource.getrlimit(resource.RLIMIT_AS), signal.signal(signal.SIGPROF, expire)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_MEMORY, before[1]))
    signal.setitimer(signal.ITIMER_PROF, SECONDS_EACH)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_AS, before)


def draws(count):
    """A seeded generator for each input."""
    return map(random.Random, range(count * SCALE))


def damaged(rng, text, words):
    """`text` with a few of its pieces dropped, replaced or followed by one of `words` or of its own."""
    pieces = re.findall(r"\w+|\s+|.", text)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(pieces))
        new = rng.choice([*words, *rng.choices(pieces, k=40), *[""] * 20])
        pieces[at] = rng.choice([new, f"{pieces[at]} {new} "])
    return "".join(pieces)
