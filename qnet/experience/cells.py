"""What the text of one cell of a log means."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable

MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"})
TRUTHS = {"true": 1.0, "false": 0.0}
BAD = -1.7e308
"""Stands for an unreadable cell in an array of values, where NaN already means a missing one."""

GROUPED = (
    (r"[+-]?[0-9]{1,3}(?:(?:,[0-9]{3})+\.[0-9]+|(?:,[0-9]{3}){2,})", ","),
    (r"[+-]?[0-9]{1,3}(?:(?:\.[0-9]{3})+,[0-9]+|(?:\.[0-9]{3}){2,})", "."),
    ("[+-]?[0-9]{1,3}(?:[ \u00a0\u202f][0-9]{3})+(?:[.,][0-9]+)?", " \u00a0\u202f"),
)
"""Numbers whose thousands separators leave no doubt, each with the separators to drop."""

_OTHER_MARK = {".": ",", ",": "."}


def thousands(mark: str) -> str:
    """A pattern for cells such as 1,234, in which the mark that is not the decimal `mark` could be read two ways."""
    return rf"[+-]?[1-9][0-9]{{0,2}}[{_OTHER_MARK[mark]}][0-9]{{3}}"


def number(text: str, mark: str | None = None) -> float | None:
    """The number that a cell spells, if any. Given the column's decimal `mark`, an ambiguous cell spells none."""
    text = text.strip().lower().replace("−", "-")
    if mark and _OTHER_MARK[mark] in text and re.fullmatch(thousands(mark), text):
        return None
    try:
        return None if text in MISSING else float(text.replace(",", "."))
    except ValueError:
        for pattern, separators in GROUPED:
            if re.fullmatch(pattern, text):
                return number(text.translate(dict.fromkeys(map(ord, separators))))
        return TRUTHS.get(text)


def decimal_mark(cells: Iterable[str], default: str) -> str:
    """The decimal mark that most of the cells which leave no doubt use."""
    votes = {".": 0, ",": 0}
    for cell in cells:
        for mark, other in _OTHER_MARK.items():
            last = cell.count(mark) == 1 and cell.rfind(mark) > cell.rfind(other)
            votes[mark] += last and number(cell, other) is not None
    return default if votes["."] == votes[","] else max(votes, key=votes.__getitem__)


def symbol(text: str) -> str:
    """The name of the symbol in a cell, so that 1, 1.0 and 1,0 are the same."""
    text = text.strip()
    if text.lower() in TRUTHS:
        return text.capitalize()
    if not re.fullmatch(r"[+-]?\d{1,15}([.,]\d*)?([eE][+-]?\d\d?)?", text):
        return text
    return repr(float(text.replace(",", ".")) + 0.0).removesuffix(".0")


def in_order(symbols: Iterable[str]) -> tuple[str, ...]:
    """Numbers by size, then words by spelling. Of those that differ only in letter case, the lowest case is kept."""

    def rank(name: str) -> tuple[float, str]:
        value = number(name)
        return (math.inf if value is None or math.isnan(value) else value), name

    return tuple(sorted({_folded(name): name for name in sorted(symbols)}.values(), key=rank))


def matcher(names: Iterable[str]) -> Callable[[str], int | None]:
    """Gives the position of the name that a cell spells: exactly, or else in another letter case."""
    exact = {symbol(name): position for position, name in enumerate(names)}
    loose: dict[str, int | None] = {}
    for name, position in exact.items():
        loose[_folded(name)] = None if _folded(name) in loose else position
    return lambda text: exact.get(name := symbol(text), loose.get(_folded(name)))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


class Markers:
    """The usual spellings of a missing value, and those that a file declares."""

    def __init__(self, declared: Iterable[float | str] = ()) -> None:
        texts = {str(marker).strip().lower() for marker in declared}
        self.texts = MISSING | texts
        self.numbers = sorted(value for text in texts if (value := number(text)) is not None)

    def __contains__(self, text: str) -> bool:
        return text.strip().lower() in self.texts or (bool(self.numbers) and number(text) in self.numbers)
