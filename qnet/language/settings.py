"""The `answers`, `learn` and `data` blocks with what `--set` says about them, read from the settings' own types."""

import dataclasses
import typing
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from qnet.diagnostics import Span
from qnet.graph.network import Columns
from qnet.graph.settings import AnswerSettings, LearnSettings, rule_defaults
from qnet.language.evaluator import Evaluator
from qnet.language.findings import Refusal, listing, nearest, nearest_or_all
from qnet.language.limits import MOST_NESTING
from qnet.language.names import duplicate
from qnet.language.parser import parse_option
from qnet.language.syntax import Node, quoted
from qnet.language.values import LISTS, Value, described, finite, whole

_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Setting(typing.NamedTuple):
    field: str
    type: Any
    bounds: tuple[float, float] | None
    meaning: str

    @property
    def choices(self) -> tuple[str, ...]:
        return typing.get_args(self.type) if typing.get_origin(self.type) is Literal else ()


def _settings_of(holder: type) -> dict[str, Setting]:
    found = {}
    for field in dataclasses.fields(holder):
        kind = field.type
        if type(None) in typing.get_args(kind):
            kind = typing.get_args(kind)[0]
        about = field.metadata
        found[field.name.rstrip("_")] = Setting(field.name, kind, about.get("bounds"), about.get("meaning", ""))
    return found


SETTINGS = {
    "answers": _settings_of(AnswerSettings),
    "learn": _settings_of(LearnSettings),
    "data": _settings_of(Columns),
}
del SETTINGS["data"]["signals"]


def option_value(value: object, place: Node, *, is_text: bool = False, depth: int = 0) -> Node:
    """What `--set` gave, as an expression. Where text is expected, text needs no quotes."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str):
        if is_text and not value.startswith('"'):
            return Node("STRING", quoted(value), place.start, place.end)
        return parse_option(value, place)
    if isinstance(value, bool):
        return Node("NAME", str(value).lower(), place.start, place.end)
    if isinstance(value, (int, float)):
        return Node("NUMBER", repr(float(value)) if abs(value) < 1e308 else "inf", place.start, place.end)
    if isinstance(value, (list, tuple, range)) and depth < MOST_NESTING:
        parts = tuple(option_value(item, place, is_text=True, depth=depth + 1) for item in value)
        return Node("list", "", place.start, place.end, parts)
    raise Refusal("type", f"expected a number, text or a list, found {type(value).__name__}", place)


class Settings:
    def __init__(self, evaluator: Evaluator, blocks: Mapping[str, Node], overrides: Mapping[str, tuple[object, Node]]):
        self.evaluator, self.findings = evaluator, evaluator.findings
        self.blocks, self.overrides = blocks, overrides
        self.spans: dict[str, Span] = {}

    def columns(self, signals: Mapping[str, str]) -> Columns:
        return Columns(signals, **self._read("data"))

    def learner(self) -> tuple[AnswerSettings, LearnSettings]:
        answers, learn = self._read("answers"), self._read("learn")
        defaults = rule_defaults(
            learn.get("rule", LearnSettings().rule), len(self.evaluator.vocabulary.symbols.signals)
        )

        def with_defaults(block: str, given: dict[str, Any]) -> dict[str, Any]:
            return {s.field: defaults[s.field] for s in SETTINGS[block].values() if s.field in defaults} | given

        return AnswerSettings(**with_defaults("answers", answers)), LearnSettings(**with_defaults("learn", learn))

    def _entries(self, block: str) -> Iterable[tuple[str, Node, list[Node]]]:
        for part in self.blocks[block].parts[1:] if block in self.blocks else ():
            if part.type == "NAME":
                yield "rule", part, [part]
            for entry in part.parts:
                yield entry.parts[0].text, entry.parts[0], list(entry.parts[1:])

    def _read(self, block: str) -> dict[str, Any]:
        given: dict[str, Any] = {}
        places: dict[str, Node] = {}
        for name, place, values in self._entries(block):
            with self.findings.at(place):
                setting = _look_up(block, name)
                if places.setdefault(name, place) is not place:
                    raise duplicate(name, place, places[name], "given")
                if f"{block}.{name}" not in self.overrides:
                    given[setting.field] = self._value(name, setting, values)
                    self.spans[f"{block}.{name}"] = self.findings.span(values[0] if values else place)
        for key, (value, place) in self.overrides.items():
            if key.startswith(block + "."):
                with self.findings.at(place):
                    name = key.removeprefix(block + ".").removesuffix("_")
                    setting = _look_up(block, name)
                    given[setting.field] = self._override(name, setting, value, place)
        return given

    def _override(self, name: str, setting: Setting, value: object, place: Node) -> Any:
        if value is None and setting.type is str:
            return None
        if name == "missing" and isinstance(value, str) and not value.startswith(("[", '"')):
            return tuple(map(_marker, value.split(",")))
        is_text = setting.type in (str, bool) or bool(setting.choices)
        return self._value(name, setting, [option_value(value, place, is_text=is_text)])

    def _value(self, name: str, setting: Setting, nodes: list[Node]) -> Any:
        if not nodes:
            if setting.type is bool:
                return True
            raise Refusal("setting", f"`{name}` needs a value", help=setting.meaning)
        if typing.get_origin(setting.type) is tuple:
            values = [self.evaluator.value(node, {}) for node in nodes]
            items = [item for value in values for item in (value if isinstance(value, LISTS) else [value])]
            for item in items:
                if not isinstance(item, (str, float, int)):
                    raise Refusal("setting", f"`{name}` takes numbers and quoted text, but this has {described(item)}")
            return tuple(items)
        if len(nodes) > 1:
            raise Refusal("setting", f"`{name}` takes one value", nodes[1], help="separate settings with `;`")
        (node,) = nodes
        is_word = setting.type in (str, bool) or setting.choices
        is_defined = self.evaluator.names.kind(node.text) in ("param", "let") and node.text not in setting.choices
        try:
            if is_word and node.type in ("NAME", "STRING") and not is_defined:
                return _checked(name, setting, node.label)
            words = {word: word for word in setting.choices if self.evaluator.names.kind(word) not in ("param", "let")}
            return _checked(name, setting, self.evaluator.value(node, dict(words)))
        except Refusal as refusal:
            refusal.node = refusal.node or node
            raise


def _marker(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text.strip()


def _look_up(block: str, name: str) -> Setting:
    if name not in SETTINGS[block]:
        elsewhere = [f"it belongs in `{other} {{ }}`" for other in SETTINGS if name in SETTINGS[other]]
        help = elsewhere[0] if elsewhere else nearest_or_all(name, SETTINGS[block])
        raise Refusal("setting", f"`{block}` has no setting `{name[:60]}`", help=help)
    return SETTINGS[block][name]


def _checked(name: str, setting: Setting, value: Value) -> Any:
    if setting.choices:
        if not isinstance(value, str) or value not in setting.choices:
            found = f"`{value[:60]}`" if isinstance(value, str) else described(value)
            help = nearest(value, setting.choices) if isinstance(value, str) else ""
            raise Refusal(
                "setting", f"`{name}` cannot be {found}", help=help or f"use {listing(setting.choices, 'or')}"
            )
        return value
    if setting.type is bool:
        value = _SWITCHES.get(value.lower(), {"0": 0, "1": 1}.get(value, value)) if isinstance(value, str) else value
        if value not in (0, 1):
            raise Refusal("setting", f"`{name}` must be `true` or `false`, but this is {described(value)}")
        return bool(value)
    if setting.type is str:
        if not isinstance(value, str):
            raise Refusal("setting", f"`{name}` must be a quoted name, but this is {described(value)}")
        return str(value)
    if type(value) not in (int, float) or (setting.type is int and value != int(value)):
        kind = "a whole number" if setting.type is int else "a number"
        raise Refusal("setting", f"`{name}` must be {kind}, but this is {described(value)}")
    if setting.bounds and not setting.bounds[0] <= value <= setting.bounds[1]:
        low, high = (f"{bound:,.10g}" for bound in setting.bounds)
        raise Refusal("setting", f"`{name}` must be between {low} and {high}, but this is {value:.10g}")
    return whole(value) if setting.type is int else finite(float(value))
