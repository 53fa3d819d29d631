"""Answer networks too large to hold."""

import math
from collections.abc import Iterator

from qnet.diagnostics import Diagnostic
from qnet.graph.network import Network

MOST_WEIGHT_BYTES = 8e9

_GATES = {"none": 0, "rnn": 1, "gru": 3, "lstm": 4}


def too_large(network: Network) -> Iterator[Diagnostic]:
    """Counts the weights alone. What a rule keeps beside them is checked against the machine when training starts."""
    answers, symbols, state = network.answers, network.symbols, network.state_size
    pairs = math.prod(network.input_symbols)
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
        yield network.fault_at(setting, "limit", message, remedy)
