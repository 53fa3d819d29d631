"""Recurrent TD with truncated back-propagation through time (Schlegel et al., 2021), updating at every step."""

from qnet.arrays.values import minimum, where
from qnet.learners.credit import Seeds, Sink, back_one_step, back_through_time
from qnet.learners.setup import Setup
from qnet.learners.traces import learn_from_last_transition


def recurrent_td(setup: Setup) -> None:
    model, now, program = setup.model, setup.now, setup.model.program
    truncation = setup.network.learn.truncation

    def credit(seeds: Seeds, sink: Sink) -> None:
        carry = back_one_step(model, now.earlier(), seeds, sink)
        if truncation > 1 and model.carried:
            steps = minimum(truncation, now.time) - 1
            back_through_time(model, now.earlier(2), steps, carry, lambda frame, k: {}, sink)

    program.append("Run the recent steps again with the current weights, and then the new one.")
    again = where(setup.learning, minimum(truncation, now.time), 0).named("again")
    with program.loop(again + 1) as k:
        model.advance(now.earlier(again - k))
    with program.when(setup.learning):
        program.append("Move the previous answers towards their targets.")
        updater = setup.updater(at_once=truncation == 1)
        learn_from_last_transition(setup, credit, updater.add)
        updater.apply()
