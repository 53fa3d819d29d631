"""docs/learners.md lists every setting with its real meaning and defaults."""

import dataclasses
from pathlib import Path

import pytest

from qnet.graph.settings import RULE_DEFAULTS, AnswerSettings, LearnSettings

PAGE = (Path(__file__).parents[2] / "docs" / "learners.md").read_text(encoding="utf-8")
FIELDS = [field for block in (AnswerSettings, LearnSettings) for field in dataclasses.fields(block) if field.metadata]


@pytest.mark.parametrize("field", FIELDS, ids=lambda field: field.name)
def test_the_page_agrees_with_the_code(field):
    [row] = [line for line in PAGE.splitlines() if line.startswith(f"| `{field.name.rstrip('_')}` | ")]
    _, meaning, *shown = (cell.strip() for cell in row.strip("|").split("|"))
    assert meaning.startswith(field.metadata["meaning"])
    for rule, defaults in RULE_DEFAULTS.items():
        value = defaults.get(field.name, field.default)
        text = f"{value:g}" if isinstance(value, float) else str(value).lower()
        assert shown[{"default": 0, "td": 1}.get(rule, 2)] == text
