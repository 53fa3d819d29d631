"""The examples in the README, the manual and examples/ work as they are written."""

import re
import shlex
import shutil
import subprocess
import sys
import textwrap
import types
from pathlib import Path

import numpy as np
import pytest
from training_helpers import command

import qnet
from qnet.experience.chunk import ACTION, BOUNDARY, MODE, OBSERVATION, PROBABILITY, REWARD, SIGNALS
from qnet.experience.simulation import Simulation
from qnet.runs.setup import prepare

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*.qnet"))
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def run_line(line):
    """`qnet` runs in this process, which keeps its kernels. Other programs, in a pipeline too, get their own."""
    words = shlex.shlex(line, posix=True, punctuation_chars="|")
    words.whitespace_split = True
    stages = [[]]
    for word in words:
        stages.append([]) if word == "|" else stages[-1].append(word)
    piped = None
    for program, *arguments in stages:
        if program == "qnet":
            piped = command(*arguments, input=piped).stdout
        else:
            launch = [sys.executable if program == "python" else program, *arguments]
            piped = subprocess.run(launch, input=piped, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in FENCE.finditer(text):
        language, code, line = block[2], textwrap.dedent(block[3]), text.count("\n", 0, block.start(3))
        if language == "qnet":
            checked = qnet.check(qnet.Source(str(tmp_path / "examples" / page.name), "\n" * line + code))
            assert checked.ok, "\n".join(map(str, checked.diagnostics))
        elif language == "python":
            if re.search(r"\bjax\b", code):
                pytest.importorskip("jax")
            exec(compile("\n" * line + code, page, "exec"), names)
        elif language == "console":
            for typed in re.findall(r"^\$ (.*)", code.replace("\\\n", " "), re.MULTILINE):
                if "--target jax" in typed:
                    pytest.importorskip("jax")
                run_line(typed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.name)
def test_an_example_checks_and_learns(file, tmp_path):
    options = {"world": "ring(4)"} if file.stem == "any" else {}
    if (script := file.with_name(f"{file.stem}_data.py")).exists():
        options["data"] = tmp_path / "log.csv"
        subprocess.run([sys.executable, script, options["data"], "100"], check=True)
    assert qnet.check(file, **options).ok
    setup = prepare(file, **options)
    if setup.log:
        events = next(setup.log.chunks(setup.network))
    else:
        events, _ = Simulation(setup.network, 0, None, np.arange(0)).advance(100, np.arange(0))

    module = types.ModuleType("compiled")
    exec(qnet.compile(file, **options), vars(module))

    def answers(learning):
        state = module.initialise()
        for codes, values in zip(*events):
            marks = {"mode": codes[MODE], "boundary": codes[BOUNDARY], "learning": learning}
            numbers = {"reward": values[REWARD], "probability": values[PROBABILITY]}
            last = module.step(state, codes[ACTION], codes[OBSERVATION], values[SIGNALS:], **marks, **numbers)
        return last

    learned = answers(learning=True)
    assert np.isfinite(learned).all() and not np.array_equal(learned, answers(learning=False))
