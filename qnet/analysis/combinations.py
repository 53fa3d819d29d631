"""Settings that make no sense together, and answer networks too large to hold."""

from collections.abc import Iterator

from qnet.diagnostics import Diagnostic
from qnet.graph.expressions import reads_answers
from qnet.graph.network import Network
from qnet.graph.settings import RULE_DEFAULTS
from qnet.graph.size import too_large


def check_combinations(network: Network) -> list[Diagnostic]:
    found = [network.fault_at(setting, "combination", *wording) for setting, *wording in _conflicts(network)]
    return found or list(too_large(network))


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
