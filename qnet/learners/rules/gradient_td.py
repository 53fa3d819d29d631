"""Recurrent gradient TD, which descends the mean squared projected Bellman network error (Schlegel et al., 2021).

With φ_j = ∇y_j at t and second weights w,

    θ += α [ Σ_j ρ_j (δ_j φ_j − (φ_jᵀw) ∇target_j) − ψ ],    ψ = Σ_j (ρ_j δ_j − φ_jᵀw) ∇²y_j w,
    w += β Σ_j ρ_j (δ_j − φ_jᵀw) φ_j.

φ_jᵀw is how y_j moves when θ moves along w, so the network runs forward with that tangent, and the gradient of the
tangent is the Hessian-vector product in ψ.
"""

from qnet.arrays.gradients import pull_back, push_forward
from qnet.arrays.values import Value, minimum, where
from qnet.learners.cells import State
from qnet.learners.credit import Seeds, back_through_time
from qnet.learners.memory import Frame
from qnet.learners.model import Activity, Model
from qnet.learners.setup import Setup


class _WithTangent:
    def __init__(self, model: Model, now: Frame) -> None:
        self.model, self.store = model, model.store
        self.carried = model.carried | {f"moved_{name}": axis for name, axis in model.carried.items()}
        self.second = {each: model.program.buffer(f"second_{each.name}", *each.axes) for each in model.store.weights}
        for name, axis in self.carried.items():
            now.ring.buffer(name, (axis,))

    def previous(self, frame: Frame) -> State:
        return {name: frame.earlier()[name] for name in self.carried}

    def step(self, previous: State, frame: Frame) -> Activity:
        activity = self.model.step(previous, frame)
        names = [*self.model.carried, "activation"]
        outputs = [activity[name] for name in names]
        tangents = {read: self.second[read.detail][read.args] for read in self.store.reads(outputs)}
        tangents |= {previous[name]: previous[f"moved_{name}"] for name in self.model.carried}
        return activity | {f"moved_{name}": moved for name, moved in zip(names, push_forward(outputs, tangents))}


def gradient_td(setup: Setup) -> None:
    model, now, program = setup.model, setup.now, setup.model.program
    program.append("Answer the new event.")
    model.advance(now)
    with program.when(setup.learning):
        program.append("Run the recent steps again with the current weights, and with how they move along w.")
        moving = _WithTangent(model, now)
        again = minimum(setup.network.learn.truncation, now.time).named("again")
        for name in model.carried:
            now.earlier(again + 1)[f"moved_{name}"] = 0.0
        with program.loop(again + 1) as k:
            frame = now.earlier(again - k)
            activity = moving.step(moving.previous(frame), frame)
            model.remember(activity, frame)
            for name in (*model.carried, "activation"):
                frame[f"moved_{name}"] = activity[f"moved_{name}"]

        transition, units = setup.transition(now), model.units
        ratio, error = transition.weight * transition.counts, units.normalised(transition.error, now)
        expected = where(transition.counts, now.earlier()["moved_activation"], 0.0).named("expected_error")
        next_activation = now["activation"]
        target = units.normalised(transition.follow(units.answers(next_activation, now)), now)
        correction = pull_back([(target, ratio * expected * -1.0)], [next_activation]).get(next_activation)

        def seeds(frame: Frame, k: Value) -> Seeds:
            on_activation = where(k.equals(0), correction or 0.0, where(k.equals(1), ratio * error, 0.0))
            return {"activation": on_activation, "moved_activation": where(k.equals(1), expected - ratio * error, 0.0)}

        def second_seeds(frame: Frame, k: Value) -> Seeds:
            return {
                "activation": where(k.equals(0), ratio * (error - expected) * setup.setting("correction_step"), 0.0)
            }

        program.append("The gradient of the MSPBNE, and then the second weights.")
        updater = setup.updater(at_once=False)
        back_through_time(moving, now, again + 1, {}, seeds, updater.add)
        back_through_time(model, now.earlier(), again, {}, second_seeds, lambda w, at, g: moving.second[w].add(at, g))
        updater.apply()
