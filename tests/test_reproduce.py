import subprocess
import sys
from pathlib import Path

COMMAND = Path(__file__).parent.parent / "benchmarks" / "reproduce"


def reproduce(folder):
    arguments = ["--quick", "--only", "walk", "--runs-in", folder, "--jobs", "1"]
    subprocess.run([sys.executable, COMMAND, *arguments], check=True, cwd=folder)
    return (folder / "reproductions.md").read_text(encoding="utf-8")


def test_one_experiment_writes_its_page_and_a_repeat_reuses_its_runs(tmp_path):
    page = reproduce(tmp_path)
    assert "| `walk` | 3 of 3 |" in page
    assert "(figures/walk.png)" in page
    assert (tmp_path / "figures" / "walk.png").read_bytes().startswith(b"\x89PNG")

    trained = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/finished/*.json")}
    assert trained
    assert reproduce(tmp_path) == page
    assert trained == {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/finished/*.json")}
