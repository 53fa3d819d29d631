"""`qnet init` with default learning on real logs, beside the SwiftTD package on the same features.

    pip install SwiftTD==0.2.0
    python benchmarks/logs.py LOG...

Each cell is the median question's error on the last third, divided by that of its better naive forecast, and then the
share of questions that beat both. Without SwiftTD installed, only qnet is run.
"""

import importlib.util
import sys
from pathlib import Path

import numpy as np

from qnet.diagnostics import Source
from qnet.experience.chunk import BOUNDARY, FIRST, SIGNALS, Chunk
from qnet.experience.starter import starter_source
from qnet.graph.expressions import leaves
from qnet.learners.learner import Learner
from qnet.runs.returns import ReturnScorer
from qnet.runs.setup import prepare

# The settings of SwiftTD's README, and bounds on its rate of learning to choose the best from.
SWIFT = {"lambda_": 0.95, "alpha": 1e-2, "epsilon": 1e-5, "decay": 0.999, "meta_step_size": 1e-3, "eta_min": 1e-10}
ETAS = (0.1, 0.01, 0.001)
OWN_RATES = np.array([[1 / 2], [1 / 5], [1 / 16]])


def ratios(network, events, answers):
    scorer = ReturnScorer(network, range(len(network.questions)))
    scorer.update(events, answers)
    errors = scorer.scores().errors(1 / 3)
    with np.errstate(all="ignore"):
        return np.nan_to_num(errors.learned / np.minimum(errors.mean, errors.stays), nan=np.inf)


def features(events):
    """The last reading, its deviation, its standard score, and the gaps between its moving averages, for each row."""
    held, mean, deviation = np.zeros((3, events.values.shape[1] - SIGNALS))
    averages, rows = np.zeros((3, len(held))), []
    for row, (codes, values) in enumerate(zip(*events)):
        held = np.where(np.isnan(values[SIGNALS:]), held, values[SIGNALS:])
        rate = max(4 / (row + 4), 1e-4)
        mean += rate * (held - mean)
        deviation += rate * (np.abs(held - mean) - deviation)
        averages += (1 if codes[BOUNDARY] == FIRST else OWN_RATES) * (held - averages)
        unit = 1.25 * deviation + 1e-30
        gaps = np.diff([held, *averages, mean], axis=0)
        rows.append(np.vstack([held, unit, np.clip(np.vstack([held - mean, gaps]) / unit, -4, 4)]))
    table = np.array(rows)
    return table[:, 0], table[:, 1], table[:, 2], table[:, 3:]


def swift_answers(network, events, eta):
    """SwiftTD learns, as qnet does, a correction to "stays as it is", in units of the signal's deviation."""
    import swifttd

    held, unit, scores, gaps = features(events)
    first = events.codes[:, BOUNDARY] == FIRST
    # One fixed unit for each signal keeps SwiftTD's target still. It is read from the whole log, in SwiftTD's favour.
    unit = np.median(unit, axis=0).clip(min=1e-3 * held.std(axis=0) + 1e-30)
    answers = np.empty((events.size, len(network.questions)), np.float32)
    for position, question in enumerate(network.questions):
        [signal] = {found.value for found in leaves(question.cumulant) if found.op == "signal"}
        inputs = np.column_stack([scores, gaps[:, :, signal], np.ones(events.size)])
        changes = np.where(first, 0, np.diff(held[:, signal], prepend=0)) / unit[signal]
        learner = swifttd.SwiftTDNonSparse(inputs.shape[1], gamma=question.discount.value, eta=eta, **SWIFT)
        corrections = np.array(list(map(learner.step, inputs.tolist(), changes.tolist())))
        answers[:, position] = held[:, signal] + unit[signal] * corrections
    return answers


def cell(found):
    return f"{np.median(found):.2f} ({np.mean(found < 1):.0%})"


def main(paths):
    etas = ETAS if importlib.util.find_spec("swifttd") else ()
    print("| log | rows | questions | qnet |" + "".join(f" SwiftTD, η = {eta} |" for eta in etas))
    print("|---" * (4 + len(etas)) + "|")
    for path in paths:
        setup = prepare(Source("starter.qnet", starter_source(path)), data=path)
        network, events = setup.network, Chunk(*map(np.concatenate, zip(*setup.log.chunks(setup.network))))
        answers = [Learner(network, 0).run(events, np.arange(events.size))]
        answers += [swift_answers(network, events, eta) for eta in etas]
        cells = " | ".join(cell(ratios(network, events, each)) for each in answers)
        print(f"| {Path(path).name} | {events.size:,} | {len(network.questions)} | {cells} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
