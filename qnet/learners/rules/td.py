"""The TD network rule of Sutton and Tanner (2004): predict, learn from the last step, and predict again."""

from functools import partial

from qnet.arrays.program import Buffer
from qnet.arrays.values import Value
from qnet.learners.credit import back_one_step
from qnet.learners.pending import pending_updates
from qnet.learners.setup import Setup
from qnet.learners.traces import learn_from_last_transition


def td(setup: Setup) -> None:
    model, now, program = setup.model, setup.now, setup.model.program
    pending, updater = pending_updates(setup), setup.updater(at_once=True)
    held_back = pending.layer if pending else None

    def add(weights: Buffer, index: tuple[Value, ...], gradient: Value) -> None:
        if model.store.weights[weights].layer is not held_back:
            updater.add(weights, index, gradient)

    program.append("Provisional answers, from the old weights.")
    model.advance(now)
    with program.when(setup.learning):
        program.append("Move the previous answers towards their targets.")
        learn_from_last_transition(setup, partial(back_one_step, model, now.earlier()), add, held_back)
        updater.apply()
        if pending:
            pending.learn()
        program.append("The answers again, from the new weights.")
        model.advance(now)
        if pending:
            pending.write()
