"""Generated and damaged programs."""

import re
from contextlib import suppress
from pathlib import Path

from fuzzing import SCALE, capped, damaged, draws

from qnet.analysis.checks import all_errors, check_network
from qnet.analysis.explain import explain
from qnet.diagnostics import QnetError, Source
from qnet.editor.formatter import format_source
from qnet.editor.outline import Outline
from qnet.language.elaborate import elaborate
from qnet.language.expand import expanded_source
from qnet.language.functions import FUNCTIONS
from qnet.language.syntax import BUILT_IN_NAMES, literals, tokens

ROOT = Path(__file__).parents[2]
ODD = [*'\n;#"\\\0é💡\r\u2028', "0", "-1", "0.5", "1e308", "1e999", "true", '""', "[]"]
HEAD = 'actions a, b, "c-1"\nobservations b, on, "3"\nsignals x, y\nquestion p[k in 1..2] { after 2 * k; target on }\n'


def meaning(text, checked=False):
    try:
        network = elaborate(Source(str(ROOT / "examples" / "fuzz.qnet"), text))
    except QnetError as error:
        assert all(map(str, all_errors(error) if checked else error.diagnostics))
        return None, sorted({found.code for found in error.diagnostics})
    if checked:
        assert all(map(str, check_network(network))) and explain(network, network.questions[-1].name)
    return network, [(*question[:6], question.output, question.declared) for question in network.questions]


def examine(text):
    """No traceback; and formatting and expanding keep the meaning. Returns whether the program is valid."""
    network, expected = meaning(text, checked=True)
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


def test_generated_programs():
    valid = 0
    for number, rng in enumerate(draws(600)):
        with capped(text := generated(rng, number % 2)):
            valid += examine(text)
    assert valid > 75 * SCALE


def test_damaged_programs():
    paths = sorted([*ROOT.glob("examples/*.qnet"), *ROOT.glob("tests/wrong/[cdnprstu]*.qnet")])
    texts = [text for path in paths if "000" not in (text := path.read_text(encoding="utf-8"))]
    valid = 0
    for rng in draws(500):
        text = damaged(rng, re.sub(r"^#.*\n", "", rng.choice(texts)), [*ODD, *literals(), *sorted(BUILT_IN_NAMES)])
        with capped(text):
            valid += examine(text)
            outline = Outline(Source("fuzz.qnet", text))
            for ask in (outline.hover, outline.definition, outline.suggestions):
                ask(rng.randrange(len(text) + 1))
    assert valid > 10 * SCALE
