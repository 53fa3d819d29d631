"""Cassandra's .POMDP format: a stream of tokens in which line ends only close comments."""

import itertools
import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qnet.diagnostics import Diagnostic, Label, QnetError, Source, Span, did_you_mean
from qnet.worlds.rules import ANY, Rules, TooManyCells
from qnet.worlds.world import MOST_OUTCOMES, MOST_STATES, MOST_SYMBOLS, World, ranges

_TOLERANCE = 1.001e-5
_MOST_STARTS = 100
_TOKEN = re.compile(r"[:*]|[^\s:*]+")
_COMMENT = re.compile(r"#.*")
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_MOST_NAMES = {"states": MOST_STATES, "actions": MOST_SYMBOLS, "observations": MOST_SYMBOLS}
_AXES = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "OO": ("actions", "states", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}
_QUALIFIED_STARTS = ("start include", "start exclude")
_KEYWORDS = {keyword.lower(): keyword for keyword in ("discount", "values", "start", *_MOST_NAMES, *_AXES)}


def looks_like_pomdp(source: Source) -> bool:
    return re.search(r"(?i)\bstates\s*:", source.text) is not None


def parse_pomdp(source: Source) -> World:
    reader = _Reader(source)
    reader.read()
    try:
        return _assemble(reader)
    except TooManyCells:
        raise reader.too_large() from None


class _Tokens:
    """A cursor over the tokens. A place is a token's number, and becomes a line and column only for an error."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.text = _COMMENT.sub("", source.text)
        self.tokens: list[str] = _TOKEN.findall(self.text)
        self.count = len(self.tokens)
        self.tokens += [""] * 4
        self.at = 0

    def error(
        self, message: str, place: int | None = None, help: str = "", code: str = "pomdp", label: str = ""
    ) -> QnetError:
        labels = []
        if place is not None and self.count:
            token = next(itertools.islice(_TOKEN.finditer(self.text), min(place, self.count - 1), None))
            start = token.start()
            span = Span(self.text.count("\n", 0, start) + 1, start - self.text.rfind("\n", 0, start), len(token[0]))
            labels.append(Label(span, label))
        return QnetError(Diagnostic(code, message, self.source, tuple(labels), help))

    def expected(self, what: str, help: str = "") -> QnetError:
        token = self.tokens[self.at]
        found = _quoted(token) if token else "the end of the file"
        return self.error(f"expected {what}, but found {found}", self.at, help)

    def accept(self, word: str) -> bool:
        found = self.tokens[self.at].lower() == word
        self.at += found
        return found

    def number(self, what: str, *, probability: bool = False) -> float:
        token = self.tokens[self.at]
        if not _NUMBER.fullmatch(token) or not math.isfinite(value := float(token)):
            raise self.expected(what, "write decimals with a point, and put spaces between numbers" * ("," in token))
        if probability and not 0 <= value <= 1 + _TOLERANCE:
            raise self.error(f"a probability must be from 0 to 1, but this is {value:g}", self.at)
        self.at += 1
        return value

    def list_length(self) -> int:
        """How many tokens there are before the next statement."""
        for at in range(self.at, self.count):
            word, following = self.tokens[at], self.tokens[at + 1]
            qualified_start = self.tokens[at + 2] == ":" and f"{word} {following}".lower() in _QUALIFIED_STARTS
            if ":" in (word, following) or qualified_start:
                return at - self.at
        return self.count - self.at


def _quoted(token: str) -> str:
    shown = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in token[:40])
    return f"`{shown}{'…' * (len(token) > 40)}`"


def _whole(token: str) -> float | None:
    # A float, since Python refuses to read very long integers.
    return float(token) if token.isascii() and token.isdigit() else None


class _Reader(_Tokens):
    """Reads the statements into rules, without yet asking whether they add up."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.names: dict[str, dict[str, int]] = {}
        self.tables: dict[str, Rules] = {}
        self.start = np.zeros(0)
        self.costs = False
        self.starts = 0
        self.start_is_used = False

    def too_large(self, place: int | None = None) -> QnetError:
        return self.error(f"this world's tables pass the limit of {MOST_OUTCOMES:,} entries", place, code="limit")

    def read(self) -> None:
        # Names may be used before they are declared, so the declarations are read first.
        for at in range(self.count):
            if self.tokens[at + 1] == ":" != self.tokens[at - 1] and (kind := self.tokens[at].lower()) in _MOST_NAMES:
                self.at = at + 2
                self._declare(kind, at)
        for kind in _MOST_NAMES:
            if kind not in self.names:
                raise self.error(f"this file does not declare its {kind}", help=f"add `{kind}:` with a count or names")
        states, actions, observations = (len(self.names[kind]) for kind in _MOST_NAMES)
        if states * actions > MOST_OUTCOMES:
            raise self.too_large()
        self.start = np.full(states, 1 / states)
        # `O` and `OO` write one table, in which the extra state before the action is one that only `O` speaks of.
        self.tables["O"] = self.tables["OO"] = Rules((actions, states + 1, states, observations))
        self.tables["T"] = Rules((actions, states, states))
        self.tables["R"] = Rules((actions, states, states, observations))
        self.at = 0
        while self.at < self.count:
            self._statement()

    def _declare(self, kind: str, place: int) -> None:
        if kind in self.names:
            raise self.error(f"the {kind} are declared twice", place)
        length = self.list_length()
        count = _whole(self.tokens[self.at]) if length == 1 else None
        if (size := length if count is None else count) == 0:
            raise self.error(f"`{kind}:` needs names, or a count from 1", place)
        if size > _MOST_NAMES[kind]:
            raise self.error(f"a world can have at most {_MOST_NAMES[kind]:,} {kind}", self.at, code="limit")
        names = self.names[kind] = {}
        for k, name in enumerate(map(str, range(int(count))) if count else self.tokens[self.at : self.at + length]):
            if name == "*" or name.endswith((",", ";")) or not name.isprintable():
                raise self.error(f"{_quoted(name)} cannot be a name", self.at + k, "put only spaces between names")
            if names.setdefault(name, k) != k:
                raise self.error(f"{_quoted(name)} is among the {kind} twice", self.at + k)
        if not count and _whole(self.tokens[self.at]) == length - 1 and _whole(self.tokens[self.at + 1]) is None:
            raise self.error(f"`{kind}:` takes a count or names, not both", self.at)

    def _statement(self) -> None:
        place = self.at
        keyword = _KEYWORDS.get(self.tokens[place].lower())
        if keyword is None:
            extra = "the row or matrix before it has too many numbers" * bool(_NUMBER.fullmatch(self.tokens[place]))
            help = extra or did_you_mean(self.tokens[place][:40], _KEYWORDS.values())
            raise self.expected("a statement such as `T:`, `O:` or `R:`", help)
        self.at += 1
        qualifier = next((word for word in ("include", "exclude") if keyword == "start" and self.accept(word)), "")
        if not self.accept(":"):
            raise self.expected(f"`:` after `{keyword}`")
        if keyword in _AXES:
            self._entry(keyword, place)
        elif keyword in _MOST_NAMES:
            self.at += self.list_length()
        elif keyword == "start":
            self._start(qualifier, place)
        elif keyword == "discount":
            self.number("a discount")
        else:
            self.costs = self.accept("cost") or self.accept("costs")
            if not (self.costs or self.accept("reward") or self.accept("rewards")):
                raise self.expected("`reward` or `cost`")

    def _index(self, kind: str) -> int:
        names, token = self.names[kind], self.tokens[self.at]
        index = ANY if token == "*" else names.get(token)
        if index is None:
            if token in ("", ":"):
                raise self.expected(f"one of the {kind}")
            if (number := _whole(token)) is None or number >= len(names):
                nearest = did_you_mean(token[:40], itertools.islice(names, MOST_SYMBOLS)) if number is None else ""
                help = nearest or f"use a declared name, a number from 0 to {len(names) - 1}, or `*`"
                raise self.error(f"{_quoted(token)} is not one of the {kind}", self.at, help)
            index = int(number)
        self.at += 1
        return index

    def _start(self, qualifier: str, place: int) -> None:
        states, length = self.names["states"], self.list_length()
        words = self.tokens[self.at : self.at + length]
        if self.start_is_used:
            raise self.error("`start` must come before any `reset`, which uses it", place)
        self.starts += 1
        if self.starts > _MOST_STARTS:
            raise self.error(f"a file can give its start at most {_MOST_STARTS} times", place, code="limit")
        if not length:
            raise self.error("`start` needs probabilities, states or `uniform`", place)
        numbers = [float(word) for word in words if _NUMBER.fullmatch(word)]
        names_states = all(word in states or _whole(word) is not None for word in words)
        # Whole numbers name states, unless there is one for each state and they sum to 1 or repeat.
        is_vector = len(numbers) == len(states) == length and (sum(numbers) == 1 or len(set(numbers)) < length)
        if not qualifier and (is_vector or (numbers and not names_states)):
            if length != len(states):
                raise self.error(f"the start has {length} probabilities, but there are {len(states)} states", place)
            start = np.array([self.number("a probability", probability=True) for _ in words])
            if abs(start.sum() - 1) > _TOLERANCE:
                raise self.error(f"the start's probabilities sum to {start.sum():.7g}, not 1", place)
        elif not qualifier and not names_states and self.accept("uniform"):
            start = np.ones(len(states))
        else:
            listed = [self._index("states") for _ in words]
            start = np.full(len(states), float(ANY in listed))
            start[listed] = 1
            start = 1 - start if qualifier == "exclude" else start
            if not start.any():
                raise self.error("this leaves no state to start in", place)
        self.start = start / start.sum()

    def _entry(self, keyword: str, place: int) -> None:
        axes, table = _AXES[keyword], self.tables[keyword]
        given = [self._index(axes[0])]
        while self.accept(":") and len(given) < len(axes):
            given.append(self._index(axes[len(given)]))
        shape = [len(self.names[kind]) for kind in axes[len(given) :]]
        cell = (given[0], ANY, *given[1:]) if keyword == "O" else tuple(given)
        is_probability = keyword != "R"
        if not shape:
            value = self.number("a probability" if is_probability else "a reward", probability=is_probability)
            table.write(cell, value, place)
        elif is_probability and self.accept("uniform"):
            table.write(cell, 1 / shape[-1], place)
        else:
            table.write(cell, 0, place)
            self._block(keyword, cell, shape, place)
        if len(table.cells) > MOST_OUTCOMES:
            raise self.too_large(place)

    def _block(self, keyword: str, cell: tuple[int, ...], shape: Sequence[int], place: int) -> None:
        """Write the entries of a row or matrix that are not 0."""
        table = self.tables[keyword]
        if keyword == "T" and self.accept("reset"):
            self.start_is_used = True
            for state in np.flatnonzero(self.start).tolist():
                table.write((*cell, *[ANY] * (len(shape) - 1), state), self.start[state], place)
        elif keyword != "R" and len(shape) == 2 and shape[0] == shape[1] and self.accept("identity"):
            for state in range(shape[0]):
                table.write((*cell, state, state), 1, place)
        else:
            count = math.prod(shape)
            what = f"the {count:,} numbers of a {'row' if len(shape) == 1 else 'matrix'}"
            for rest in itertools.product(*map(range, shape)):
                if value := self.number(what, probability=keyword != "R"):
                    table.write(cell + rest, value, self.at - 1)


def _assemble(reader: _Reader) -> World:
    states, actions, observations = (tuple(reader.names[kind]) for kind in _MOST_NAMES)
    moves, sights = reader.tables["T"], reader.tables["O"]

    def check_sums(sums: NDArray, table: Rules, rows: Sequence[NDArray], what: str) -> None:
        """`rows` index all but the last axis of `table`; the first is an action and the last a state."""
        wrong = np.flatnonzero(np.abs(sums - 1) > _TOLERANCE)
        if len(wrong):
            row = [int(index[wrong[0]]) for index in rows]
            rule = table.last_rule(*np.broadcast_arrays(*row, np.arange(table.shape[-1]))).max()
            subject = what.format(action=_quoted(actions[row[0]]), state=_quoted(states[row[-1]]))
            others = f" (one of {len(wrong):,} such rows)" * (len(wrong) > 1)
            if rule < 0:
                raise reader.error(f"no {subject} are given{others}")
            message = f"the {subject} sum to {sums[wrong[0]]:.7g}, not 1{others}"
            help = "entries add to a row cell by cell, so set to 0 any earlier cell that no longer applies"
            help *= bool(sums[wrong[0]] > 1)
            raise reader.error(message, table.places[rule], help, label="the last entry that writes to this row")

    action, state, following = moves.support((0, 1, 2), MOST_OUTCOMES)
    chance = moves.read(action, state, following)
    action, state, following = (column[chance > 0] for column in (action, state, following))
    chance = chance[chance > 0]
    every_row = np.divmod(np.arange(len(actions) * len(states)), len(states))
    sums: NDArray = np.bincount(action * len(states) + state, chance, len(every_row[0]))
    check_sums(sums, moves, every_row, "transition probabilities for action {action} from state {state}")
    chance /= sums[action * len(states) + state]

    # Rows of `O` that no move reaches join in with chance 0, so that they are checked too.
    unreached = np.bincount(action * len(states) + following, minlength=len(sums)) == 0
    action, following = np.r_[action, every_row[0][unreached]], np.r_[following, every_row[1][unreached]]
    state = np.pad(state, (0, len(action) - len(state)), constant_values=len(states))
    chance = np.pad(chance, (0, len(action) - len(chance)))

    seen_after, seen_in, seen = sights.support((0, 2, 3), MOST_OUTCOMES)
    rows, wanted = seen_after * len(states) + seen_in, action * len(states) + following
    starts, stops = np.searchsorted(rows, wanted), np.searchsorted(rows, wanted, "right")
    if (stops - starts).sum() > MOST_OUTCOMES:
        raise TooManyCells
    move, entry = ranges(starts, stops)
    cells = action[move], state[move], following[move], seen[entry]
    sight = sights.read(*cells)
    sums = np.bincount(move, sight, len(action)).astype(float)
    sums[(sums == 0) & (chance == 0)] = 1
    subject = "observation probabilities for action {action} into state {state}"
    check_sums(sums, sights, (action, state, following), subject)

    probability = chance[move] * sight / sums[move]
    row = cells[1] * len(actions) + cells[0]
    kept = np.flatnonzero(probability > 0)
    kept = kept[np.argsort(row[kept], kind="stable")]
    action, state, following, seen = (column[kept] for column in cells)
    reward = reader.tables["R"].read(action, state, following, seen)
    return World(
        name=reader.source.name,
        states=states,
        actions=actions,
        observations=observations,
        offsets=np.searchsorted(row[kept], np.arange(len(states) * len(actions) + 1)),
        next_state=following.astype(np.int32),
        observation=seen.astype(np.int32),
        probability=probability[kept],
        reward=0 - reward if reader.costs else reward,
        start=reader.start,
        start_observation=int(np.bincount(seen, probability[kept] * reader.start[following]).argmax()),
    )
