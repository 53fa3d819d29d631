"""Folders of results: claiming one without losing an earlier one, and reading back what it holds."""

import hashlib
import itertools
import json
import math
import os
import re
import shutil
import tokenize
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from qnet.diagnostics import QnetError, Source, fault
from qnet.files import replacing, write_text
from qnet.runs.scores import plain

Arrays = Mapping[str, NDArray[Any]]

HOME = Path("runs")
# Lies in a folder from the moment it is claimed until it has a manifest, to tell a cut-off start from users' files.
_CLAIM = ".qnet-starting"
# Inside a folder that is being overwritten: where the new contents grow until they are worth keeping.
_REPLACEMENT = "qnet-replacement"
_SCRATCH = re.compile(r"\.[0-9a-f]{32}\.\w+")
_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, IndexError, EOFError, RuntimeError, OverflowError)
_BROKEN_ARCHIVE = (zipfile.BadZipFile, tokenize.TokenError, SyntaxError)
_SEAL = "checksum"


class Format(NamedTuple):
    """A kind of folder. Its manifest is written last, so a folder that has one can be opened."""

    kind: str
    version: int
    contents: str
    """A pattern for the names of its other files."""

    def manifest(self, folder: Path) -> Path:
        return folder / f"{self.kind}.json"

    def write(self, folder: Path, manifest: Mapping[str, Any]) -> None:
        write_sealed(self.manifest(folder), {"format": f"qnet-{self.kind}", "version": self.version, **manifest}, 1)
        (folder / _CLAIM).unlink(missing_ok=True)

    def read(self, folder: Path) -> dict[str, Any]:
        path = self.manifest(folder)
        if not path.is_file():
            absent = "it is a file" if folder.exists() else "there is no folder of this name"
            reason = f"it has no {path.name}" if folder.is_dir() else absent
            advice = "give a folder that `qnet train` wrote, such as runs/NAME-1" if self.kind == "run" else ""
            if (whole := self.newest(folder)) != folder:
                advice = f"replacing it was cut short, and the new {self.kind} is whole in {whole}"
            raise fault("run-folder", f"this is not a qnet {self.kind} folder: {reason}", file=folder, help=advice)
        manifest = _read_json(path)
        if not isinstance(manifest, dict) or manifest.get("format") != f"qnet-{self.kind}":
            raise fault("run-folder", "this file was not written by qnet", file=path)
        with reading(path):
            if manifest["version"] > self.version:
                message = (
                    f"this {self.kind} has format version {manifest['version']}, and this qnet reads {self.version}"
                )
                raise fault("run-folder", message, file=folder, help="upgrade qnet")
            _require_unchanged(manifest.pop(_SEAL), _checksum(manifest))
        return manifest

    def claim(
        self, out: str | Path | None, stem: str, *, overwrite: bool = False, spare: Iterable[object] = ()
    ) -> Path:
        """A folder to fill and then `settle`: `out`, a place inside it if it is taken, or else a new one under runs/.

        Settling deletes none of the inputs in `spare`.
        """
        try:
            folder = _new_folder(stem) if out is None else Path(out)
            inner = folder / _REPLACEMENT
            for path in (*self.require_free(folder, overwrite=overwrite), inner, *self._contents(inner)):
                protect(path, *spare)
            if self.manifest(inner).exists() and not self.manifest(folder).exists():
                self.settle(inner)
            if self.manifest(folder).exists():
                folder = inner
            folder.mkdir(parents=True, exist_ok=True)
            self._clear(folder)
        except OSError as error:
            raise fault("file", f"cannot make this folder: {error.strerror}", file=out or HOME) from None
        return folder

    def newest(self, folder: Path) -> Path:
        """Where to carry on: in the unfinished replacement of `folder` if it has one."""
        return folder / _REPLACEMENT if self.manifest(folder / _REPLACEMENT).exists() else folder

    def destination(self, folder: Path) -> Path:
        """Where the contents of a claimed folder end up."""
        return folder.parent if folder.name == _REPLACEMENT and self._is_begun(folder.parent) else folder

    def settle(self, folder: Path) -> Path:
        """Let a claimed folder take the earlier one's place. It is copied, so that a kill always leaves one whole."""
        if (place := self.destination(folder)) != folder:
            files = [
                file for path in self._contents(folder) for file in ([*path.iterdir()] if path.is_dir() else [path])
            ]
            try:
                self._clear(place)
            except OSError as error:
                raise fault("file", f"cannot replace this folder: {error.strerror}", file=place) from None
            for file in (*files, self.manifest(folder)):
                with replacing(place / file.relative_to(folder)) as scratch:
                    shutil.copyfile(file, scratch)
            (place / _CLAIM).unlink()
            self.discard(folder)
        return place

    def discard(self, folder: Path) -> None:
        """Take back a start that came to nothing, so that it does not stand in the way of the next."""
        with suppress(OSError):
            self._clear(folder)
            (folder / _CLAIM).unlink()
            folder.rmdir()

    def _clear(self, folder: Path) -> None:
        taken = self.require_free(folder, overwrite=True)
        (folder / _CLAIM).touch()
        for path in (self.manifest(folder), *taken):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
        remove_scratch(folder)

    def _contents(self, folder: Path) -> list[Path]:
        return sorted(path for path in folder.glob("*") if re.fullmatch(self.contents, path.name))

    def require_free(self, folder: Path, *, overwrite: bool = False) -> list[Path]:
        """Refuse a folder where something would be lost unasked. Returns the contents that may go."""
        taken = self._contents(folder)
        if self.manifest(earlier := folder if self.manifest(folder).exists() else self.newest(folder)).exists():
            if not overwrite:
                advice = "choose another folder, or replace it with --overwrite; `qnet train` can also --resume it"
                raise fault("exists", f"this folder holds an earlier {self.kind}", file=folder, help=advice)
            self.read(earlier)
        elif taken and not (folder / _CLAIM).exists():
            message = f"this folder holds {taken[0].name}, which a {self.kind} would overwrite"
            raise fault("exists", message, file=folder, help="choose another folder")
        elif folder.is_file():
            raise fault("exists", "this is a file, and a folder is needed", file=folder)
        if not os.access(next(filter(os.path.exists, [folder, *folder.absolute().parents])), os.W_OK):
            raise fault("file", "cannot write in this folder: Permission denied", file=folder)
        return taken

    def latest(self, stem: str) -> Path | None:
        """The last folder of this kind that `claim` named after `stem`."""
        return next((path for _, path in _numbered(stem) if self._is_begun(path)), None)

    def _is_begun(self, folder: Path) -> bool:
        return self.manifest(folder).is_file() or (folder / _CLAIM).exists()


def _checksum(manifest: Mapping[str, Any]) -> str:
    return digest(json.dumps(manifest, sort_keys=True))


def _require_unchanged(saved: object, found: str) -> None:
    if saved != found:
        raise ValueError("it has changed since qnet wrote it")


def _numbered(stem: str) -> list[tuple[int, Path]]:
    found = ((re.fullmatch(rf"{re.escape(stem)}-([0-9]+)", path.name), path) for path in HOME.glob("*"))
    return sorted(((int(match[1]), path) for match, path in found if match), reverse=True)


def _new_folder(stem: str) -> Path:
    HOME.mkdir(exist_ok=True)
    for number in itertools.count(max((number for number, _ in _numbered(stem)), default=0) + 1):
        try:
            (folder := HOME / f"{stem}-{number}").mkdir()
            break
        except FileExistsError:
            continue
    return folder


def protect(out: str | Path | None, *inputs: object) -> None:
    """Refuse to write a result over a file that it is made from."""
    if out is not None and os.path.exists(out):
        for path in inputs:
            if isinstance(path, str | Path) and os.path.exists(path) and os.path.samefile(path, out):
                raise fault("exists", "the output would overwrite this input", file=path, help="choose another name")


def remove_scratch(folder: Path) -> None:
    """Remove the half-written files that a killed process left."""
    for path in folder.iterdir():
        if _SCRATCH.fullmatch(path.name):
            path.unlink(missing_ok=True)


def require_same(
    folder: Path, saved: Mapping[str, Any], asked: Mapping[str, Any], group: str = "", advice: str = ""
) -> None:
    """Refuse to carry on from `saved` unless it agrees with all that is now `asked`."""
    for key, now in plain(asked).items():
        then = plain(saved.get(key))
        if isinstance(now, dict) and isinstance(then, dict):
            require_same(folder, then, dict.fromkeys(then) | now, f"{key}.", advice)
        elif now != then:
            name = f"{group}{key}"
            change = "has changed" if key.endswith("digest") else f"was {json.dumps(then)} and is now {json.dumps(now)}"
            raise fault(
                "resume",
                f"cannot carry on here: `{name.removesuffix('_digest')}` {change}",
                file=folder,
                help=advice or "repeat the first command exactly, or choose another folder",
            )


def digest(*parts: str | bytes) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part.encode() if isinstance(part, str) else part)
    return hashed.hexdigest()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame `path` when the block cannot read it, or finds in it something other than qnet wrote."""
    try:
        yield
    except QnetError as error:
        place = Source(str(path), "")
        raise QnetError(*(replace(found, source=found.source or place) for found in error.diagnostics)) from None
    except OSError as error:
        raise fault("run-folder", f"cannot read this file: {error.strerror}", file=path) from None
    except _DAMAGE + _BROKEN_ARCHIVE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition(". ")[0]
        raise fault("run-folder", f"this file is damaged: {cause}", file=path) from None


def write_sealed(path: Path, entries: Mapping[str, Any], indent: int | None = None) -> None:
    """JSON with a checksum, so that what is read back needs no other checks."""
    entries = plain(entries)
    write_text(path, json.dumps({**entries, _SEAL: _checksum(entries)}, indent=indent, ensure_ascii=False) + "\n")


def read_sealed(path: Path) -> dict[str, Any]:
    entries = _read_json(path)
    with reading(path):
        _require_unchanged(entries.pop(_SEAL), _checksum(entries))
    return entries


def _read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(regular(path).read_text(encoding="utf-8-sig"))


def regular(path: Path) -> Path:
    """A pipe or a device in a file's place would never end."""
    if path.exists() and not path.is_file():
        raise fault("run-folder", "this is not a regular file", file=path)
    return path


def nested(group: str, arrays: Arrays) -> dict[str, NDArray[Any]]:
    return {f"{group}.{name}": array for name, array in arrays.items()}


def within(group: str, arrays: Arrays) -> dict[str, NDArray[Any]]:
    return {name.removeprefix(f"{group}."): array for name, array in arrays.items() if name.startswith(f"{group}.")}


def write_arrays(path: Path, arrays: Arrays) -> None:
    with replacing(path) as scratch:
        np.savez(scratch, **cast(Any, {**arrays, _SEAL: _arrays_checksum(arrays)}))


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Kernels index by some of these arrays unchecked, so any change to them is refused."""
    with reading(path), zipfile.ZipFile(regular(path)) as archive:
        members = archive.infolist()
        if any(each.compress_type for each in members) or sum(each.file_size for each in members) > path.stat().st_size:
            raise ValueError("it is compressed, or declares more than it holds")
        arrays = {each.filename.removesuffix(".npy"): _read_array(archive, each) for each in members}
        _require_unchanged(arrays.pop(_SEAL).tobytes().hex(), _arrays_checksum(arrays).tobytes().hex())
        return arrays


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, _, kind = np.lib.format.read_array_header_1_0(file)
        if kind.kind not in "biuf" or math.prod(shape) * kind.itemsize != member.file_size - file.tell():
            raise ValueError(f"{member.filename!a} does not hold the numbers that it declares")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def _arrays_checksum(arrays: Arrays) -> NDArray[np.uint8]:
    hashed = hashlib.sha256()
    for name in sorted(arrays):
        array = np.asarray(arrays[name])
        hashed.update(ascii((name, array.dtype.str, array.shape)).encode())
        hashed.update(np.ravel(array).data)
    return np.frombuffer(hashed.digest(), np.uint8)
