"""Printing a network as plain .qnet, with every family, chain and random draw written out."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from qnet.graph.expressions import ONE, ZERO, Expr, constant
from qnet.graph.network import Behaviour, Network, Question
from qnet.graph.settings import rule_defaults
from qnet.language.settings import SETTINGS
from qnet.language.syntax import quoted, spelled
from qnet.language.values import complement_of, is_condition
from qnet.worlds.catalog import WORLD_NAMES
from qnet.worlds.world import World

# How tightly each form binds.
_CHOICE, _OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(10)
_COMPARISONS = {"less": ("<", ">"), "less_equal": ("<=", ">="), "equal": ("==", "==")}
_MINUS_ONE = constant(-1)
_WORDS = re.compile(r'"(?:[^"\\]|\\.)*"|(?<![\w.])[^\W\d]\w*')


def expression_text(expr: Expr, network: Network, *, in_when: bool = False) -> str:
    """`expr` as a file would write it. Inside `when` everything is read at t, so `prev` goes unsaid."""
    return _Printer(network, in_when).text(expr)


def expanded_source(network: Network, world_file: str | None = None) -> str:
    """A file that elaborates to the same questions, in the same order, and finds its world's file at `world_file`."""
    sections = [
        list(_surroundings(network, world_file)),
        [_question(question, network) for question in network.questions],
        list(_settings(network)),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _number(number: float) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")


def _symbol(name: str, network: Network) -> str:
    return quoted(name) if name in network.positions else spelled(name)


def _question_name(question: Question, network: Network) -> str:
    if question.name == question.family or not question.declared:
        return spelled(question.name)
    head = len(quoted(question.family) if question.name.startswith('"') else question.family)
    indices = _WORDS.sub(
        lambda word: quoted(word[0]) if word[0] in network.positions else word[0], question.name[head:]
    )
    return question.name[:head] + indices


class _Printer:
    def __init__(self, network: Network, in_when: bool) -> None:
        self.network, self.in_when = network, in_when

    def text(self, expr: Expr, at_least: int = _CHOICE) -> str:
        text, binding = self._operation(expr) if expr.args else self._leaf(expr)
        return text if binding >= at_least else f"({text})"

    def _leaf(self, expr: Expr) -> tuple[str, int]:
        kind, network = expr.op.removeprefix("previous_"), self.network
        if kind == "constant":
            return _number(expr.value), _SIGN if expr.value < 0 else _ATOM
        if kind == "action":
            return f"action == {_symbol(network.symbols.actions[expr.value], network)}", _COMPARISON
        if kind == "answer":
            text = _question_name(network.questions[expr.value], network)
        else:
            text = kind if kind == "reward" else _symbol(getattr(network.symbols, f"{kind}s")[expr.value], network)
        if kind == "signal" and network.symbols.signals[expr.value] in network.symbols.observations:
            text = f"signals[{expr.value}]"
        return text if kind == expr.op or self.in_when else f"prev({text})", _ATOM

    def _operation(self, expr: Expr) -> tuple[str, int]:
        op, args, text = expr.op, expr.args, self.text
        if (inner := complement_of(expr)) is not None:
            if inner.op == "equal" and not self._compares_names(inner):
                return f"{text(inner.args[0], _SUM)} != {text(inner.args[1], _SUM)}", _COMPARISON
            if is_condition(inner) and complement_of(inner) is None:
                return f"not {text(inner, _NOT)}", _NOT
            return f"1 - {text(inner, _SIGN)}", _SUM
        if op == "sum":
            return text(args[0], _PRODUCT) + "".join(map(self._added, args[1:])), _SUM
        if op == "mul" and args[0] == _MINUS_ONE:
            return f"-{text(args[1], _POWER)}", _SIGN
        if op == "weigh" and all(map(is_condition, args)):
            return f"{text(args[0], _AND)} and {text(args[1], _NOT)}", _AND
        if op == "max" and all(arg.op != "constant" and is_condition(arg) for arg in args):
            return " or ".join(text(arg, _AND) for arg in args), _OR
        if op in ("mul", "weigh", "div"):
            return f"{text(args[0], _PRODUCT)} {'/' if op == 'div' else '*'} {text(args[1], _SIGN)}", _PRODUCT
        if op == "pow":
            return f"{text(args[0], _ATOM)} ** {text(args[1], _SIGN)}", _POWER
        if op in _COMPARISONS:
            flip = args[0].op == "constant" and op != "equal"
            left, right = (text(arg, _SUM) for arg in (args[::-1] if flip else args))
            return f"{'+' * self._compares_names(expr)}{left} {_COMPARISONS[op][flip]} {right}", _COMPARISON
        if op == "if":
            return f"if {text(args[0], _OR)} then {text(args[1], _OR)} else {text(args[2])}", _CHOICE
        return f"{op}({', '.join(map(text, args))})", _ATOM

    @staticmethod
    def _compares_names(expr: Expr) -> bool:
        """Whether `a == b` would ask if these are the same symbol, where their values are meant."""
        kinds = {arg.op.removeprefix("previous_") for arg in expr.args}
        return expr.op == "equal" and "observation" in kinds and kinds <= {"observation", "signal"}

    def _added(self, term: Expr) -> str:
        if term.op == "constant" and term.value < 0:
            return f" - {_number(-term.value)}"
        if term.op == "mul" and term.args[0].op == "constant" and term.args[0].value < 0:
            factor = "" if term.args[0] == _MINUS_ONE else f"{_number(-term.args[0].value)} * "
            return f" - {factor}{self.text(term.args[1], _SIGN)}"
        return f" + {self.text(term, _PRODUCT)}"


def _chances(chances: dict[str, str]) -> str:
    chances = {choice: chance for choice, chance in chances.items() if chance != "0"}
    if list(chances.values()) == ["1"] and " until " not in (only := next(iter(chances))):
        return only
    return "{" + ", ".join(f"{choice}: {chance}" for choice, chance in chances.items()) + "}"


def _question(question: Question, network: Network) -> str:
    clauses = []
    if question.when is not None:
        chances = {
            _symbol(action, network): expression_text(chance, network, in_when=True)
            for action, chance in zip(network.symbols.actions, question.when)
            if chance != ZERO
        }
        clauses.append(f"when {_chances(chances)}")
    implied = {"cumulant": ZERO, "target": ZERO, "until": ONE if question.discount == ONE else ZERO, "discount": ONE}
    for clause, left_out in implied.items():
        expr = getattr(question, clause)
        if expr != left_out:
            clauses.append(f"{clause} {expression_text(expr, network)}")
    modifiers = "output " * question.output + "link " * (not question.declared)
    return f"{modifiers}question {_question_name(question, network)} {_block(clauses)}"


def _block(entries: list[str]) -> str:
    return f"{{ {'; '.join(entries)} }}" if entries else "{}"


def world_expression(world: World, file: str | None) -> str | None:
    """What follows `world` in a file that can find the world's own file at `file`. None where it has no name."""
    if file:
        return f"maze({quoted(file)})" if world.layout else quoted(file)
    return world.name if not world.files and world.name.partition("(")[0] in WORLD_NAMES else None


def _surroundings(network: Network, world_file: str | None) -> Iterator[str]:
    symbols, columns = network.symbols, network.columns
    if world := network.world and world_expression(network.world, world_file):
        yield f"world {world}"
    for kind, names in (("actions", symbols.actions), ("observations", symbols.observations)):
        if names and not world:
            yield f"{kind} {', '.join(_symbol(name, network) for name in names)}"
    if symbols.signals:
        renamed = {name: f" = {quoted(column)}" for name, column in columns.signals.items() if column != name}
        yield f"signals {', '.join(_symbol(name, network) + renamed.get(name, '') for name in symbols.signals)}"
    data = [f"{name} {_setting(value)}" for name in SETTINGS["data"] if (value := getattr(columns, name))]
    if data:
        yield f"data {_block(data)}"
    uniform = Behaviour.uniform(len(symbols.actions), len(symbols.observations))
    if not np.array_equal(network.behaviour.act, uniform.act) or not network.behaviour.stop.all():
        text = _behaviour(network)
        yield f"behaviour {_block([text[1:-1]]) if text.startswith('{') else text}"
    if network.allowed:
        yield f"allow {', '.join(sorted(network.allowed))}"


def _behaviour(network: Network) -> str:
    def by_observation(chances: NDArray[np.float64]) -> str:
        chances = np.array([float(f"{chance:.14g}") for chance in chances])  # hides the rounding of normalising
        if (chances == chances[0]).all():
            return _number(chances[0])
        names = [_symbol(name, network) for name in network.symbols.observations]
        return " + ".join(name if p == 1 else f"{_number(p)} * {name}" for name, p in zip(names, chances) if p)

    behaviour = network.behaviour
    modes: dict[str, NDArray[np.float64]] = {}
    for pick, act, stop in zip(behaviour.pick.T, behaviour.act, behaviour.stop):
        mode = _chances({_symbol(a, network): by_observation(p) for a, p in zip(network.symbols.actions, act.T)})
        mode += f" until {by_observation(stop)}" * bool((stop < 1).any())
        modes[mode] = modes.get(mode, 0) + pick
    return _chances({mode: by_observation(pick) for mode, pick in modes.items()})


def _setting(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_setting, value))
    if isinstance(value, bool):
        return str(value).lower()
    return _number(value) if isinstance(value, (int, float)) else quoted(str(value))


def _settings(network: Network) -> Iterator[str]:
    rule = network.learn.rule
    defaults = rule_defaults(rule, len(network.symbols.signals))
    for block, chosen in (("answers", network.answers), ("learn", network.learn)):
        entries = []
        for name, setting in SETTINGS[block].items():
            value = getattr(chosen, setting.field)
            if name != "rule" and value != defaults.get(setting.field, getattr(type(chosen), setting.field)):
                entries.append(f"{name} {value if setting.choices else _setting(value)}")
        if block == "learn" and rule != "default":
            yield f"learn {rule} {_block(entries)}"
        elif entries:
            yield f"{block} {_block(entries)}"
