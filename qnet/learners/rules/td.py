"""The TD network rule of Sutton and Tanner (2004): predict, learn from the last step, and predict again."""

from functools import partial

from qnet.learners.credit import back_one_step
from qnet.learners.setup import Setup
from qnet.learners.traces import learn_from_last_transition


def td(setup: Setup) -> None:
    model, now, program = setup.model, setup.now, setup.model.program
    program.append("Provisional answers, from the old weights.")
    model.advance(now)
    with program.when(setup.learning):
        program.append("Move the previous answers towards their targets.")
        updater = setup.updater(at_once=True)
        learn_from_last_transition(setup, partial(back_one_step, model, now.earlier()), updater.add)
        updater.apply()
        program.append("The answers again, from the new weights.")
        model.advance(now)
