"""The default rule: once a block, one backward pass that carries both λ-return errors and their gradients.

Each error is that of the λ-return along continuations and question links, cut off at the end of the block:

    e_i(t) = δ_i(t) + λ · Σ_j ∂target_i/∂y_j · weight_j(t + 1) · e_j(t + 1).
"""

from qnet.arrays.values import Value, minimum, where
from qnet.learners.averaging import Averaged
from qnet.learners.belief import Belief
from qnet.learners.credit import Seeds, back_through_time
from qnet.learners.forecast import Forecast
from qnet.learners.memory import Frame
from qnet.learners.optimizers import Updater, falling
from qnet.learners.setup import Setup
from qnet.learners.whitening import Whitened


def default(setup: Setup) -> None:
    model, now, program, network = setup.model, setup.now, setup.model.program, setup.network
    forecast = Forecast(setup) if model.units.adaptive.any() else None
    # Both of these take the world to stay the same, which signals seldom do.
    averages = network.learn.average and not network.symbols.signals
    believes = network.answers.belief and not network.symbols.signals and len(network.symbols.observations) > 1

    if forecast:
        forecast.record(now)
    program.append("Answer the new event.")
    activation = model.advance(now)["activation"]
    whitened = Whitened(model, now) if network.learn.optimizer == "whitened" else None
    averaged, belief = Averaged(model) if averages else None, Belief(setup) if believes else None
    if averaged:
        activation = averaged.activation(now)
    if belief:
        activation = belief.mixed_with(activation, now)
    now["reported"] = model.units.reported(activation, now)

    with program.when(where(setup.age % network.learn.block, 0, where(setup.age, setup.learning, 0))):
        _learn_block(setup, whitened, forecast)
        if averaged:
            averaged.follow(setup.age, network.learn.block)
        if belief:
            belief.learn(now)


def _learn_block(setup: Setup, whitened: Whitened | None, forecast: Forecast | None) -> None:
    model, now, program, learn = setup.model, setup.now, setup.model.program, setup.network.learn
    share = where(setup.setting("decay"), falling(setup.age, setup.setting("decay")), 1.0).named("share_of_step")
    steps = minimum(learn.block + learn.truncation - 1, now.time).named("steps")

    program.append("Walk back through the block, and beyond it so that every gradient goes far enough.")
    later = program.scratch("later_error", model.question)
    later[()] = 0.0

    def seeds(frame: Frame, k: Value) -> Seeds:
        transition = setup.transition(frame.earlier(-1))
        error = (where(k < learn.block, transition.error, 0.0) + transition.follow(later[()])).named("lambda_error")
        later[()] = transition.weight * error * setup.setting("lambda_")
        seeded = setup.seeds(transition.weight * error, transition.step.after)
        if forecast:
            [normalised] = seeded.values()
            forecast.note(normalised, frame)
        return seeded

    if whitened:
        back_through_time(model, now.earlier(), steps, {}, seeds, lambda *_: None, whitened.note)
        turn = setup.age // learn.block
        whitened.apply(now, steps, learn.block, turn, lambda layer: setup.step_size(layer) * share)
    else:
        updater = Updater(model.store, learn.optimizer, lambda layer: setup.step_size(layer) * share / layer.features)
        back_through_time(model, now.earlier(), steps, {}, seeds, updater.add)
        updater.apply()
    if forecast:
        forecast.updater.apply()
