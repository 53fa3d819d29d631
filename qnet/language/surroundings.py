"""Where experience comes from: the world or the log, and the symbols that it shares with the file."""

from pathlib import Path

from qnet.diagnostics import QnetError
from qnet.graph.network import Columns, Symbols
from qnet.language.evaluator import Evaluator
from qnet.language.findings import AlreadyReported, Refusal, listing, nearest
from qnet.language.names import duplicate
from qnet.language.parser import parse_option
from qnet.language.syntax import Node
from qnet.language.values import Value, described
from qnet.worlds.catalog import WORLD_NAMES, make_world, read_world
from qnet.worlds.world import MOST_SYMBOLS, World

KINDS = ("actions", "observations", "signals")


class DeclaredSymbols:
    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self.places: dict[str, dict[str, Node]] = {kind: {} for kind in KINDS}
        self.keywords: dict[str, Node] = {}
        self.columns: dict[str, str] = {}

    def declare(self, node: Node) -> None:
        keyword, *items = node.parts
        self.keywords.setdefault(keyword.text, keyword)
        for item in items:
            name = item.parts[0] if item.parts else item
            rivals = ("actions",) if keyword.text == "actions" else ("observations", "signals")
            first = next((self.places[kind][name.label] for kind in rivals if name.label in self.places[kind]), None)
            if first:
                self.evaluator.findings.add(duplicate(name.label, name, first))
                continue
            self.places[keyword.text][name.label] = name
            if item.parts:
                self.columns[name.label] = item.parts[-1].label
            elif len(self.places[keyword.text]) > MOST_SYMBOLS:
                raise Refusal("limit", f"this passes the limit of {MOST_SYMBOLS:,} {keyword.text}", name)

    def check_clashes(self) -> None:
        """A file may shadow the names of a world, but not its own."""
        names = self.evaluator.names
        for places in self.places.values():
            for label, place in places.items():
                if place.type == "NAME" and names.kind(label) not in (None, "family"):
                    self.evaluator.findings.add(duplicate(label, place, names.definitions[label].name))
                    names.broken.add(label)

    def alone(self) -> Symbols:
        return Symbols(*(tuple(self.places[kind]) for kind in KINDS))

    def with_world(self, world: World) -> Symbols:
        if "signals" in self.keywords:
            help = "signals come from a log, given with `--data`"
            message = f"the world `{world.name}` has no signals"
            self.evaluator.findings.add(Refusal("symbols", message, self.keywords["signals"], help=help))
        for kind in KINDS[:2]:
            self._agree(kind, getattr(world, kind), "the world", exactly=True)
        return Symbols(world.actions, world.observations, tuple(self.columns))

    def with_supplied(self, supplied: Symbols, columns: Columns) -> Symbols:
        """A log need not show every symbol that the file declares. The file's order holds, as it does without one."""
        chosen = []
        for kind in KINDS:
            declared, theirs = self.places[kind], getattr(supplied, kind)
            # A log matches the cells of a column to the symbols itself, and can name the row of a stray one.
            if kind != "signals" and getattr(columns, kind[:-1]) is None:
                self._agree(kind, theirs, "the data", exactly=False)
            chosen.append(tuple(declared or theirs))
        return Symbols(*chosen)

    def _agree(self, kind: str, theirs: tuple[str, ...], owner: str, *, exactly: bool) -> None:
        declared, findings = self.places[kind], self.evaluator.findings
        missing = [name for name in theirs if name not in declared]
        extra = [name for name in declared if name not in theirs] if exactly else []
        for name in extra:
            help = nearest(name, missing) or f"its {kind} are {listing(theirs)}"
            findings.add(Refusal("symbols", f"{owner} has no {kind[:-1]} `{name}`", declared[name], help=help))
        if declared and missing and not extra:
            message = f"these {kind} leave out {listing(missing)}, which {owner} has"
            findings.add(Refusal("symbols", message, self.keywords[kind], help="list them all, or remove this line"))


def world_option(evaluator: Evaluator, world: str | Path) -> World:
    """`--world`: a world expression, or else the name of a file."""
    text = str(world).strip()
    is_expression = (
        text.startswith('"') or text in WORLD_NAMES or (text.partition("(")[0].strip().isidentifier() and "(" in text)
    )
    if isinstance(world, Path) or not is_expression or (text not in WORLD_NAMES and _is_file(text)):
        if text.isidentifier() and not _is_file(text):
            raise Refusal("world", f"there is no world or file `{text}`", help=nearest(text, WORLD_NAMES))
        return read_world(Path(world))
    return build_world(evaluator, parse_option(text, evaluator.findings.option(f"`--world {text[:200]}`")), Path())


def _is_file(text: str) -> bool:
    try:
        return Path(text).is_file()
    except OSError:
        return False


def build_world(evaluator: Evaluator, node: Node, folder: Path) -> World:
    try:
        if node.type == "call" or (node.type == "NAME" and not evaluator.names.kind(node.text)):
            name, *arguments = node.parts or [node]
            return make_world(name.text, [evaluator.read(_argument, argument, {}) for argument in arguments], folder)
        path = evaluator.value(node, {})
        if not isinstance(path, str):
            help = 'write a world such as `ring(5)`, or a file such as `"tiger.POMDP"`'
            raise Refusal("type", f"expected a world, found {described(path)}", node, help=help)
        if path.startswith("gym:"):
            raise Refusal("world", "a file cannot name a Gymnasium environment", node, help=f"give `--world {path}`")
        return read_world(Path(str(_argument(path))), folder)
    except QnetError as error:
        for diagnostic in error.diagnostics:
            if diagnostic.labels or (diagnostic.code == "limit" and diagnostic.source is evaluator.findings.source):
                evaluator.findings.found[diagnostic] = diagnostic
            else:
                file = f"{diagnostic.source.name}: " if diagnostic.source else ""
                evaluator.findings.add(Refusal(diagnostic.code, file + diagnostic.message, node, help=diagnostic.help))
        raise AlreadyReported from None


def _argument(value: Value) -> int | float | str:
    if type(value) in (int, float):
        return int(value) if value == int(value) else value
    if not isinstance(value, str) or not value.isprintable():
        raise Refusal("type", f"expected a number or the quoted name of a file, found {described(value)}")
    return value
