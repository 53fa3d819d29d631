"""Each program in wrong/ gives exactly the messages beside it. QNET_REWRITE=1 rewrites those."""

import os
from pathlib import Path

import pytest

from qnet.analysis.checks import all_errors, check_network
from qnet.diagnostics import QnetError
from qnet.language.elaborate import elaborate, load_source

WRONG = Path(__file__).parent / "wrong"


@pytest.mark.parametrize("program", sorted(WRONG.glob("*.qnet")), ids=lambda path: path.stem)
def test_wrong_program(program, monkeypatch):
    monkeypatch.chdir(WRONG)
    try:
        diagnostics = check_network(elaborate(load_source(program.name)))
    except QnetError as error:
        diagnostics = all_errors(error)
    assert diagnostics
    message = "\n\n".join(map(str, diagnostics)) + "\n"
    expected = program.with_suffix(".txt")
    if os.environ.get("QNET_REWRITE"):
        expected.write_text(message, encoding="utf-8")
    assert message == expected.read_text(encoding="utf-8")
