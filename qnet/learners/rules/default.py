"""The default rule: once a block, one backward pass that carries both λ-return errors and their gradients.

Each error is that of the λ-return along continuations and question links, cut off at the end of the block:

    e_i(t) = δ_i(t) + λ · Σ_j ∂target_i/∂y_j · carry_j(t + 1) · e_j(t + 1).
"""

from qnet.arrays.values import Value, maximum, minimum, real, sqrt, where
from qnet.learners.belief import Belief
from qnet.learners.credit import Seeds, back_through_time, layer_uses
from qnet.learners.forecast import Forecast
from qnet.learners.memory import Frame
from qnet.learners.optimizers import Updater
from qnet.learners.setup import Setup
from qnet.learners.weights import Use, Weights
from qnet.learners.whitening import WhitenedLayer

_LEAST_SHARE_OF_STEP = 0.02
_FORECAST_STEP, _FORECAST_DECAY = 0.05, 200.0


def default(setup: Setup) -> None:
    model, now, program, network = setup.model, setup.now, setup.model.program, setup.network
    forecast = Forecast(setup) if model.units.adaptive.any() else None
    belief = (
        Belief(setup)
        if network.answers.belief and not network.symbols.signals and len(network.symbols.observations) > 1
        else None
    )

    if forecast:
        forecast.record(now)
    program.append("Answer the new event.")
    model.advance(now)
    whitened = {use.layer: WhitenedLayer(use) for use in model.store.uses if network.learn.optimizer == "whitened"}
    with program.when(now.time.equals(0)):
        for part in filter(None, [*whitened.values(), belief]):
            part.begin()
    if belief:
        belief.answer(now)

    with program.when(where(now.time, setup.learning, 0)):
        if belief:
            belief.learn_answers(now)
        with program.when((now.time % network.learn.block).equals(0)):
            _learn_block(setup, whitened, forecast)
            if belief:
                belief.learn_model(now)


def _falling(time: Value, decay: Value | float) -> Value:
    """The share of a step size that is left. It needs no known end, and never reaches 0."""
    return maximum(sqrt(decay / (decay + real(time))), _LEAST_SHARE_OF_STEP).named("share_of_step")


def _learn_block(setup: Setup, whitened: dict, forecast: Forecast | None) -> None:
    model, now, program, learn = setup.model, setup.now, setup.model.program, setup.network.learn
    share = where(setup.setting("decay"), _falling(now.time, setup.setting("decay")), 1.0)
    steps = minimum(learn.block + learn.truncation - 1, now.time).named("steps")

    def step_size(weights: Weights) -> Value:
        return setup.step_size(weights) * share * (1.0 if whitened else 1 / weights.layer.features)

    updater = Updater(model.store, learn.optimizer if not whitened else "sgd", step_size, at_once=False)
    own_updater = forecast and forecast.updater(_FORECAST_STEP * _falling(now.time, _FORECAST_DECAY))

    program.append("Walk back through the block, and beyond it so that every gradient goes far enough.")
    later = program.scratch("later_error", model.question)
    later[()] = 0.0

    def seeds(frame: Frame, k: Value) -> Seeds:
        transition = setup.transition(frame.earlier(-1))
        error = (where(k < learn.block, transition.error, 0.0) + transition.follow(later[()])).named("lambda_error")
        later[()] = transition.carry * error * setup.setting("lambda_")
        seeded = setup.seeds(transition.weight * error, transition.step.after)
        if forecast and own_updater:
            forecast.note(*seeded.values(), frame, own_updater)
        return seeded

    def note(use: Use, gradient: Value, frame: Frame) -> None:
        whitened[use.layer].note(use, gradient, frame)

    if whitened:
        back_through_time(model, now.earlier(), steps, {}, seeds, lambda *_: None, note)
    else:
        back_through_time(model, now.earlier(), steps, {}, seeds, updater.add)

    program.append("Change the weights that the block touched.")
    updater.apply()
    if own_updater:
        own_updater.apply()
    with program.loop(steps, "back") as k:
        frame = now.earlier(k + 1)
        for use in layer_uses(model, frame) if whitened else ():
            step = step_size(model.store.weights[use.layer.buffers["bias"]])
            whitened[use.layer].change(use, frame, step, real(k < learn.block))
    for use in layer_uses(model, now) if whitened else ():
        whitened[use.layer].end_block(use, now.time // learn.block)
