"""Cold, damaged and read-only caches, each met by a new process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import qnet

# Trains a tiny network, which compiles its kernel, the world and the scoring, and tells how often that was needed.
TRAIN = """
import qnet
from numba.core import event

source = "world cycle(2)\\nquestion next { target on }\\nlearn td"
with event.install_recorder("numba:run_pass") as passes:
    print(qnet.train(qnet.Source("f", source), steps=300).rmse, bool(passes.buffer), sep="\\n")
"""
DOUBLE = """
from qnet.machine_code import compiled

print(compiled(lambda x: 2 * x)(21))
"""


def start(cache, *arguments):
    environment = os.environ | {"QNET_CACHE": str(cache), "PYTHONPATH": str(Path(qnet.__file__).parent.parent)}
    return subprocess.Popen([sys.executable, *arguments], env=environment, stdout=subprocess.PIPE, text=True)


def lines(process):
    printed = process.communicate()[0].splitlines()
    assert process.returncode == 0
    return printed


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    return cache, [lines(process) for process in [start(cache, "-c", TRAIN) for _ in range(8)]]


def test_eight_cold_starts_at_once_agree_and_leave_a_warm_cache(filled):
    cache, printed = filled
    [rmse] = {rmse for rmse, _ in printed}
    assert "True" in {compiled for _, compiled in printed}
    assert lines(start(cache, "-c", TRAIN)) == [rmse, "False"]


def test_truncated_files_do_no_harm_and_are_replaced(filled, tmp_path):
    cache, rmse = shutil.copytree(filled[0], tmp_path / "cache"), filled[1][0][0]
    folders = sorted((cache / "kernels").iterdir())
    assert len(folders) == 3
    for folder, pattern in zip(folders, ["*.nbi", "*.nbc", "*.nbc"]):
        [path] = folder.glob(pattern)
        os.truncate(path, path.stat().st_size // 2)
    assert lines(start(cache, "-c", TRAIN)) == [rmse, "True"]
    assert lines(start(cache, "-c", TRAIN)) == [rmse, "False"]


def test_a_cache_that_cannot_be_made_does_no_harm_and_nothing_is_kept_beside_the_source(tmp_path):
    (script := tmp_path / "double.py").write_text(DOUBLE)
    assert lines(start(script / "cache", script)) == ["42"]
    assert list(tmp_path.iterdir()) == [script]


def test_a_cache_that_cannot_be_written_is_still_read(filled):
    read_only = (
        "import os, tempfile\ndef refuse(*_, **__): raise PermissionError\nos.replace = tempfile.TemporaryFile = refuse"
    )
    assert lines(start(filled[0], "-c", read_only + TRAIN)) == [filled[1][0][0], "False"]


def test_every_cached_function_uses_this_cache():
    sources = Path(qnet.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "cache=True" in path.read_text(encoding="utf-8")] == ["machine_code.py"]
