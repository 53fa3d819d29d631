"""The default rule: once a block, one backward pass that carries both λ-return errors and their gradients."""

from qnet.arrays.values import Value, clip, minimum, real, where
from qnet.learners.credit import Seeds, back_through_time
from qnet.learners.memory import Frame
from qnet.learners.optimizers import Updater
from qnet.learners.setup import Setup
from qnet.learners.weights import Weights


def default(setup: Setup) -> None:
    model, now, program, learn = setup.model, setup.now, setup.model.program, setup.network.learn
    program.append("Answer the new event.")
    model.advance(now)
    with program.when(where(now.time % learn.block, 0, where(now.time, setup.learning, 0))):
        program.append("Walk back through the block, and beyond it so that every gradient goes far enough.")
        later = program.scratch("later_error", model.question)
        later[()] = 0.0

        def seeds(frame: Frame, k: Value) -> Seeds:
            transition = setup.transition(frame.earlier(-1))
            error = where(k < learn.block, transition.error, 0.0) + transition.follow(later[()])
            later[()] = transition.carry * error * setup.setting("lambda_")
            return setup.seeds(transition.weight * error)

        planned = program.buffer("planned_steps")[()]

        def step_size(weights: Weights) -> Value:
            left = where(planned, clip(1.0 - real(now.time) / planned, 0.05, 1.0), 1.0)
            return setup.step_size(weights) * left * (1 / weights.layer.fan_in)

        updater = Updater(model.store, learn.optimizer, step_size, at_once=False)
        steps = minimum(learn.block + learn.truncation - 1, now.time)
        back_through_time(model, now.earlier(), steps, {}, seeds, updater.add)
        program.append("Change the weights that the block touched.")
        updater.apply()
        if model.recurrent and model.settings.centre:
            model.centre.add((), (now["state"] - model.centre[()]) * 0.001)
