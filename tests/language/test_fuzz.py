"""Generated and damaged programs. QNET_FUZZ=N runs N times as many."""

import os
import random
import re
from contextlib import suppress
from pathlib import Path

from qnet.diagnostics import QnetError, Source
from qnet.editor.formatter import format_source
from qnet.editor.outline import Outline
from qnet.language.elaborate import elaborate
from qnet.language.expand import expanded_source
from qnet.language.functions import FUNCTIONS
from qnet.language.syntax import BUILT_IN_NAMES, literals, tokens

ROOT = Path(__file__).parents[2]
SCALE = int(os.environ.get("QNET_FUZZ", 1))
ODD = [
    "\n",
    ";",
    "#",
    '"',
    "\\",
    "\0",
    "é",
    "💡",
    "\r",
    "\u2028",
    "0",
    "-1",
    "0.5",
    "1e308",
    "1e999",
    "true",
    '""',
    "[]",
]
HEAD = 'actions a, b, "c-1"\nobservations b, on, "3"\nsignals x, y\nquestion p[k in 1..2] { after 2 * k; target on }\n'


def meaning(text):
    try:
        network = elaborate(Source(str(ROOT / "examples" / "fuzz.qnet"), text))
    except QnetError as error:
        assert str(error)
        return None, sorted({found.code for found in error.diagnostics})
    return network, [(*question[:6], question.output, question.declared) for question in network.questions]


def examine(text):
    """No traceback; and formatting and expanding keep the meaning. Returns whether the program is valid."""
    network, expected = meaning(text)
    with suppress(QnetError):
        formatted = format_source(Source("", text))
        assert format_source(Source("", formatted)) == formatted, text
        assert meaning(formatted)[1] == expected, text
        comments = [[t.text.rstrip() for t in tokens(each) if t.type == "COMMENT"] for each in (text, formatted)]
        assert comments[0] == comments[1], text
    if network:
        assert meaning(expanded_source(network))[1] == expected, text
    return network is not None


def expression(rng, depth, wild):
    atoms = ["on", "b", '"3"', "x", "y", "p[1]", "0", "1", "2", "0.5", "k", "prev(x)", "reward", "(action == a)"]
    forms = ["(@ + @)", "(@ - @)", "@ * @", "@ / @", "-@", "(@ ** @)", "(@ < @)", "(@ >= @)", "(@ == @)", "(@ != @)"]
    forms += ["(@ and @)", "(@ or @)", "(not @)", "(if @ then @ else @)", "max(@, @)", "abs(@)", "(1 - @)", "@ % 3"]
    forms += ["sum(@ * i for i in 1..2)", "product([@, @, @])", "prev(@)", "clip(@, 0, 1)"]
    if wild:
        atoms += [*sorted(BUILT_IN_NAMES), "a", "[]", "[a, b]", "1e308", "-1", "p", "true", '"zz"']
        forms += ["@[@]", "@[@:@]", "[@, @]", "(@..@)", "{@: @}", "{@ until @: @, @: @}", "(@ in @)", "p[@]"]
        forms += ["[@ for i in @ if @]", *(f"{name}({n})" for name in FUNCTIONS for n in rng.choices(["@", "@, @"]))]
    if not depth or rng.random() < 0.25:
        return rng.choice(atoms)
    return re.sub("@", lambda _: expression(rng, depth - 1, wild), rng.choice(forms))


def generated(rng, wild):
    shapes = ["target @", "cumulant @; discount 0.5", "until @; target @", "when [a, b]; target @", "after 3; target @"]
    shapes += ["when if @ then a else {b: 0.5, a: 0.5}; target on", "cumulant x; until on; discount @"]
    lines = [f"{rng.choice(['', 'output '])}question q{i}[k in 1..2] {{ {rng.choice(shapes)} }}" for i in range(2)]
    if wild:
        others = ["behaviour @", "answers { history @ }", "learn { optimizer @ }", "world @", "data { missing @ }"]
        others += [
            "question w[k in @, @] { when @; after @ }",
            "answers { bits @ }",
            "question w { when @; timescale @ }",
        ]
        lines = [rng.choice([*lines, *others, "random question r[@] { when @; target @; until @; seed @; compose @ }"])]
    return HEAD + "let k = 1\n" + re.sub("@", lambda _: expression(rng, 2 if wild else 3, wild), "\n".join(lines))


def damaged(rng, text):
    pieces = re.findall(r"\w+|\s+|.", re.sub(r"^#.*\n", "", text))
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(pieces))
        new = rng.choice([*ODD, *literals(), *sorted(BUILT_IN_NAMES), *rng.choices(pieces, k=40), *[""] * 20])
        pieces[at] = rng.choice([new, f"{pieces[at]} {new} "])
    return "".join(pieces)


def test_generated_programs():
    valid = sum(examine(generated(random.Random(seed), seed % 2)) for seed in range(800 * SCALE))
    assert valid > 100 * SCALE


def test_damaged_programs():
    paths = sorted([*ROOT.glob("examples/*.qnet"), *ROOT.glob("tests/wrong/[cdnprstu]*.qnet")])
    texts = [text for path in paths if "000" not in (text := path.read_text(encoding="utf-8"))]
    valid = 0
    for seed in range(500 * SCALE):
        rng = random.Random(seed)
        text = damaged(rng, rng.choice(texts))
        valid += examine(text)
        outline = Outline(Source("fuzz.qnet", text))
        for ask in (outline.hover, outline.definition, outline.suggestions):
            ask(rng.randrange(len(text) + 1))
    assert valid > 10 * SCALE
