"""Imports run one way, in the order of the table in docs/architecture.md."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
ROWS = re.findall(r"^\| (`.*?) \|", (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"), re.MULTILINE)
ORDER = [name for row in ROWS for name in re.findall(r"`(\w+)`", row)]
MODULES = [
    path for path in (ROOT / "qnet").rglob("*.py") if not path.relative_to(ROOT / "qnet").parts[0].startswith("__")
]


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = [node.module]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("qnet."))


@pytest.mark.parametrize("package", ORDER)
def test_a_package_imports_only_earlier_ones(package):
    own = [path for path in MODULES if path.relative_to(ROOT / "qnet").parts[0].removesuffix(".py") == package]
    assert own
    assert {name for path in own for name in imported_packages(path)} <= set(ORDER[: ORDER.index(package) + 1])


def test_every_package_has_a_place():
    assert {path.relative_to(ROOT / "qnet").parts[0].removesuffix(".py") for path in MODULES} == set(ORDER)
