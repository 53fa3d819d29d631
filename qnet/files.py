"""Reading users' text and writing results without ever leaving half a file."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qnet.diagnostics import Source, fault


def read_source(path: str | Path, *, most_bytes: int) -> Source:
    try:
        if Path(path).stat().st_size > most_bytes:
            raise fault("limit", f"this file is larger than the limit of {most_bytes:,} bytes", file=path)
        return Source(str(path), Path(path).read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise fault("encoding", f"line {line} is not UTF-8 text", file=path, help="save the file as UTF-8") from None
    except OSError as error:
        raise fault("file", f"cannot read this file: {error.strerror}", file=path) from None


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which takes the place of `path` once the block succeeds."""
    path = Path(path)
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):
            # A device or a pipe, such as /dev/null, is written to and never replaced.
            with tempfile.TemporaryDirectory() as folder:
                yield (scratch := Path(folder, path.name))
                with scratch.open("rb") as written, path.open("wb") as stream:
                    shutil.copyfileobj(written, stream)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        place = Path(os.path.realpath(path))
        scratch = place.parent / f".{uuid.uuid4().hex}{path.suffix}"
        try:
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(place)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise fault("file", f"cannot write this file: {error.strerror}", file=path) from None


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
