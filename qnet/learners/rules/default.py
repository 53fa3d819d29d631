"""The default rule: once a block, one backward pass that carries both λ-return errors and their gradients.

Each error is that of the λ-return along continuations and question links, cut off at the end of the block:

    e_i(t) = δ_i(t) + λ · Σ_j ∂target_i/∂y_j · carry_j(t + 1) · e_j(t + 1).
"""

from qnet.arrays.values import Value, minimum, where
from qnet.learners.belief import Belief
from qnet.learners.credit import Seeds, back_through_time
from qnet.learners.forecast import Forecast
from qnet.learners.memory import Frame
from qnet.learners.optimizers import Updater, falling
from qnet.learners.setup import Setup
from qnet.learners.whitening import Whitened

# What the answer network adds to a signal's own forecast is mostly noise, which a full step would chase.
_SHARE_WITH_SIGNALS = 0.2


def default(setup: Setup) -> None:
    model, now, program, network = setup.model, setup.now, setup.model.program, setup.network
    forecast = Forecast(setup) if model.units.adaptive.any() else None
    sees_symbols_alone = len(network.symbols.observations) > 1 and not network.symbols.signals
    belief = Belief(setup) if network.answers.belief and sees_symbols_alone else None

    if forecast:
        forecast.record(now)
    program.append("Answer the new event.")
    model.advance(now)
    whitened = Whitened(model, now) if network.learn.optimizer == "whitened" else None
    if belief:
        belief.answer(now)

    with program.when(where(now.time, setup.learning, 0)):
        if belief:
            belief.learn_answers(now)
        with program.when((now.time % network.learn.block).equals(0)):
            _learn_block(setup, whitened, forecast)
            if belief:
                belief.learn_model(now)


def _learn_block(setup: Setup, whitened: Whitened | None, forecast: Forecast | None) -> None:
    model, now, program, learn = setup.model, setup.now, setup.model.program, setup.network.learn
    share = where(setup.setting("decay"), falling(now.time, setup.setting("decay")), 1.0).named("share_of_step")
    steps = minimum(learn.block + learn.truncation - 1, now.time).named("steps")

    program.append("Walk back through the block, and beyond it so that every gradient goes far enough.")
    later = program.scratch("later_error", model.question)
    later[()] = 0.0

    def seeds(frame: Frame, k: Value) -> Seeds:
        transition = setup.transition(frame.earlier(-1))
        error = (where(k < learn.block, transition.error, 0.0) + transition.follow(later[()])).named("lambda_error")
        later[()] = transition.carry * error * setup.setting("lambda_")
        seeded = setup.seeds(transition.weight * error, transition.step.after)
        if forecast:
            [normalised] = seeded.values()
            forecast.note(normalised, frame)
        return seeded

    if whitened:
        back_through_time(model, now.earlier(), steps, {}, seeds, lambda *_: None, whitened.note)
        caution = _SHARE_WITH_SIGNALS if setup.network.symbols.signals else 1.0
        whitened.apply(now, steps, learn.block, lambda layer: setup.step_size(layer) * share * caution)
    else:
        updater = Updater(model.store, learn.optimizer, lambda layer: setup.step_size(layer) * share / layer.features)
        back_through_time(model, now.earlier(), steps, {}, seeds, updater.add)
        updater.apply()
    if forecast:
        forecast.updater.apply()
