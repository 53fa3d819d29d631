"""Settings that make no sense together, and answer networks too large to hold."""

from collections.abc import Iterator

from qnet.diagnostics import Diagnostic, Label
from qnet.graph.expressions import reads_answers
from qnet.graph.network import Network
from qnet.graph.settings import RULE_DEFAULTS

MOST_WEIGHT_BYTES = 8e9

_GATES = {"none": 0, "rnn": 1, "gru": 3, "lstm": 4}


def check_combinations(network: Network) -> list[Diagnostic]:
    found = [_at(network, setting, "combination", *wording) for setting, *wording in _conflicts(network)]
    return found or list(_too_large(network))


def _at(network: Network, setting: str, code: str, message: str, remedy: str) -> Diagnostic:
    span = network.spans.get(setting) or network.spans.get(setting.partition(".")[0])
    if code == "limit" and setting == "":
        span = network.questions[0].spans.get("name")
    return Diagnostic(code, message, network.source, (Label(span),) if span else (), remedy)


def _conflicts(network: Network) -> Iterator[tuple[str, str, str]]:
    answers, learn, rule = network.answers, network.learn, network.learn.rule
    has_cell, has_outputs = answers.cell != "none", network.state_size < len(network.questions)
    feeds_back = answers.recurrent and network.state_size > 0

    needs = {
        "answers.hidden": (has_cell, "a free cell", "add `cell rnn`, `cell gru` or `cell lstm`"),
        "answers.head": (has_outputs, "`output` questions", "declare an `output question`"),
        "answers.head_units": (answers.head == "relu", "a ReLU head", "add `head relu`"),
        "answers.complement": (feeds_back, "answers that are fed back", "declare a `question` and keep `recurrent`"),
        "answers.lags": (bool(network.symbols.signals), "signals", "use `history` for actions and observations"),
        "answers.tilings": (bool(network.symbols.signals), "signals", "declare `signals`"),
        "answers.tiles": (answers.tilings > 0, "tile coding", "add `tilings 8`"),
        "learn.block": (rule == "default", "the default rule", f"`{rule}` updates at every step"),
        "learn.decay": (rule == "default", "the default rule", f"`{rule}` keeps its step constant"),
        "learn.average": (rule == "default", "the default rule", "leave `average` out"),
        "answers.belief": (rule == "default", "the default rule", "leave `belief` out"),
        "learn.correction_step": (rule == "gradient_td", "second weights", "use `learn gradient_td`"),
        "learn.truncation": (
            rule in ("default", "recurrent_td", "gradient_td"),
            "a rule that goes back through time",
            "use `learn recurrent_td`",
        ),
    }
    for setting, (is_met, need, remedy) in needs.items():
        block, _, name = setting.partition(".")
        given = getattr(network, block)
        if not is_met and getattr(given, name) != RULE_DEFAULTS[rule].get(name, getattr(type(given), name)):
            yield setting, f"`{name}` has no effect without {need}", remedy

    if has_cell and not network.state_size and not answers.head_gradient:
        yield "answers.cell", "no error reaches this cell, so it would never learn", "add `head_gradient true`"
    if learn.optimizer == "whitened" and rule != "default":
        yield "learn.optimizer", "`whitened` works on the default rule's blocks of steps", "use `optimizer adam`"
    if rule in ("rtrl", "uoro") and not (has_cell or feeds_back):
        yield "learn", f"`{rule}` follows a recurrent state, and this network has none", "use `learn td`, or add a cell"
    if rule == "gradient_td":
        if learn.lambda_:
            yield "learn.lambda", "the MSPBNE is a one-step objective, so it has no traces", "set `lambda 0`"
        if learn.loss != "squared":
            yield "learn.loss", "the MSPBNE is a squared error", "set `loss squared`"
        for question in network.questions:
            base, links = question.payment
            if any(map(reads_answers, (base, question.continuation, *links.values(), *(question.when or ())))):
                message = f"the MSPBNE needs targets that are affine in the next answers, and `{question.name}` is not"
                yield "learn", message, "use `learn recurrent_td`"
                break


def _too_large(network: Network) -> Iterator[Diagnostic]:
    """Counts the weights alone. What a rule keeps beside them is checked against the machine when training starts."""
    answers, symbols, state = network.answers, network.symbols, network.state_size
    actions = max(1, len(symbols.actions))
    pairs = actions * max(1, len(symbols.observations))
    slots = network.weight_matrices
    hidden = answers.hidden * bool(_GATES[answers.cell])
    units = len(network.questions) + _GATES[answers.cell] * hidden
    fed_back = network.folded_size * bool(state) * answers.recurrent * (1 + answers.complement)
    signals = len(symbols.signals)
    sizes = {
        "": (
            slots * fed_back,
            f"a recurrent state of {state:,} questions",
            "declare most of them as `output question`",
        ),
        "answers.history": (pairs**answers.history, f"a history of {answers.history} steps", "shorten `history`"),
        "answers.hidden": (slots * hidden, f"a cell of {hidden:,} units", "lower `hidden`"),
        "answers.tilings": (signals * answers.tilings * (answers.tiles + 1), "this tile coding", "use fewer tiles"),
        "answers.lags": (slots * signals * (answers.lags + 1), "reading these signals", "use fewer signals or lags"),
    }
    size = 4 * units * sum(rows for rows, _, _ in sizes.values())
    if size > MOST_WEIGHT_BYTES:
        setting, (_, cause, remedy) = max(sizes.items(), key=lambda item: item[1][0])
        amount = f"{size / 1e9:,.1f} GB" if size < 1e18 else "more than a billion GB"
        message = f"{cause} needs {amount} of weights, and the limit is {MOST_WEIGHT_BYTES / 1e9:g} GB"
        yield _at(network, setting, "limit", message, remedy)
