"""Plain SGD on one layer, with its updates held back and written a block at a time. The answers are exactly the same.

A layer is linear in its weights, so an update of error δ with eligibility e adds δ · (e · x) to its sums at input x.
That makes predicting again after an update nearly free, and a large matrix is rewritten once a block and not once a
step. Questions with the same continuation and condition have the same trace, so e is kept once for each such group.
"""

from collections.abc import Mapping

import numpy as np

from qnet.arrays.program import Buffer
from qnet.arrays.values import BATCH, ROWS, UNITS, Axis, Value, lift, real, where
from qnet.graph.expressions import ZERO
from qnet.learners.credit import layer_gradients
from qnet.learners.questions import finite_or_zero
from qnet.learners.setup import Setup
from qnet.learners.weights import Layer, Use, each_row, outer, product

_MOST_GROUPS = 16
_LARGEST_WRITTEN_AT_ONCE = 48


def pending_updates(setup: Setup) -> "Pending | None":
    """For the first layer, whose inputs no update changes, where the algebra above holds."""
    model, learn, questions = setup.model, setup.network.learn, setup.questions
    units = model.answered[0]
    if model.state.size:
        has_spare_units = model.recurrent and model.carried["state"] != model.state
        is_alone = not has_spare_units and not (model.output.size and model.settings.head_gradient)
    else:
        is_alone = model.settings.head == "linear" and not model.recurrent
    # Rows are remembered as float32, which is exact up to 2²⁴.
    has_one_matrix = (
        model.features.slots.size == 1 and max(model.features.windows.size, model.features.tiles.size) <= 2**24
    )
    if learn.optimizer != "sgd" or model.cell or not (is_alone and has_one_matrix):
        return None
    layer = model.store.layer(units.name, units, in_head=units == model.output)
    if learn.lambda_ == 0:
        return Pending(setup, layer, None)
    linked = any(link.coefficient != ZERO for link in questions.first_links[: units.size])
    has_slope = learn.loss == "squared" and model.units.logistic[: units.size].any()
    kinds = [(link.coefficient, each.when) for link, each in zip(questions.continuations, setup.network.questions)]
    numbers = {kind: number for number, kind in enumerate(dict.fromkeys(kinds[: units.size]))}
    if linked or has_slope or len(numbers) > _MOST_GROUPS or units.size <= _LARGEST_WRITTEN_AT_ONCE:
        return None
    return Pending(setup, layer, np.array([numbers[kind] for kind in kinds[: units.size]]))


class Pending:
    def __init__(self, setup: Setup, layer: Layer, groups: np.ndarray | None) -> None:
        self.setup, self.layer, self.program = setup, layer, setup.model.program
        size = 1 if layer.units.size <= _LARGEST_WRITTEN_AT_ONCE else 64 if setup.model.features.tiles.size else 8
        self.waiting = Axis(ROWS, "waiting", size)
        self.count = self.program.buffer("pending_count", kind="whole")
        self.errors = self.program.buffer("pending_errors", self.waiting, layer.units)
        self.seen: dict[str, Buffer] = {}
        self.traces = _SharedTraces(self, groups) if groups is not None else None
        layer.amend = self._first_sums

    def _first_sums(self, use: Use) -> Value:
        self.layer.amend = lambda use: use.sums
        self.use, self.sums = use, use.sums
        if self.waiting.size > 1:
            self.seen = {
                name: self.program.buffer(f"pending_{name}", self.waiting, *x.axes) for name, x in _seen(use).items()
            }
            overlaps = _overlap(use, {name: buffer[()] for name, buffer in self.seen.items()}).expand(self.waiting)
            self.sums += (
                self.traces.effect(use, overlaps) if self.traces else (overlaps * self.errors[()]).sum(self.waiting)
            )
        return self.sums

    def learn(self) -> None:
        """Take the last transition's update, so that the layer's next application includes it."""
        setup, transition = self.setup, self.setup.transition(self.setup.now)
        seeds = setup.seeds(transition.error if self.traces else transition.weight * transition.error)
        gradients = layer_gradients(setup.model, setup.now.earlier(), seeds)
        [(self.earlier, gradient)] = [each for each in gradients if each[0].layer is self.layer]
        step = setup.step_size(self.layer)
        self.change = (gradient * step).named("change")
        overlap = _overlap(self.use, _seen(self.earlier)).named("overlap")
        sums = self.sums + self.change * (self.traces.add(overlap) if self.traces else overlap)
        self.layer.amend = lambda use: sums

    def write(self) -> None:
        self.layer.amend = lambda use: use.sums
        program, count, seen = self.program, self.count, _seen(self.earlier)
        if self.waiting.size == 1:
            self.add_to(self.layer.buffers, seen, self.change)
            return
        self.errors[count[()]] = self.change
        for name, x in seen.items():
            self.seen[name][count[()]] = x
        count[()] = (count[()] + 1) % self.waiting.size
        with program.when(count[()].equals(0)):
            program.append("Write the block of updates into the weights.")
            if self.traces:
                self.traces.write()
            else:
                self.add_block(self.layer.buffers, self.errors)
            self.errors[()] = 0.0

    def add_to(self, weights: Mapping[str, Buffer], seen: Mapping[str, Value], change: Value) -> None:
        weights["bias"].add((), change)
        for name in self.use.inputs:
            weights[name].add((), outer(seen[name], change))
        for name, row in self.earlier.tables.items():
            with each_row(self.program, (row.number,)) as index:
                weights[name].add(index, change)

    def add_block(self, weights: Mapping[str, Buffer], changes: Buffer, before: "_Carried | None" = None) -> None:
        """weights += Σ_j x_j ⊗ changes_j, and what `before` adds to each row, in one visit to the row."""
        for name in ("bias", *self.use.inputs):
            terms = changes[()] if name == "bias" else outer(self.seen[name][()], changes[()])
            weights[name].add((), terms.sum(self.waiting) + (before(name, ()) if before else 0.0))
        for name, row in self.use.tables.items():
            # Each tiling has a band of rows to itself, which stays in the cache while the block passes over it.
            bands = row.chosen
            with self.program.loop(bands, "band") as band:
                if before:
                    with self.program.loop(row.axis.size // bands, "j") as j:
                        at = band * (row.axis.size // bands) + j
                        weights[name].add(at, before(name, (at,)))
                with self.program.loop(self.waiting.size, "j") as j:
                    weights[name].add(self.seen[name][(j, band) if row.number.axes else j], changes[j])


def _seen(use: Use) -> dict[str, Value]:
    return {**use.inputs, **{name: real(row.number) for name, row in use.tables.items()}}


def _overlap(use: Use, other: Mapping[str, Value]) -> Value:
    """The inner product of two steps' features."""
    total = lift(1.0)
    for name, x in _seen(use).items():
        total += (x * other[name] if name in use.inputs else real(x.equals(other[name]))).sum(*x.axes)
    return total


class _Carried:
    """What the traces from before the block add to the weights."""

    def __init__(self, traces: "_SharedTraces", errors: Value) -> None:
        self.traces, self.errors = traces, (traces.members * errors).named("errors_by_group")

    def __call__(self, name: str, row: tuple[Value, ...]) -> Value:
        traces = self.traces
        return (traces.before[name][row].rename(traces.group, traces.each_group) * self.errors).sum(traces.each_group)


class _SharedTraces:
    """e_j = decay_j · e_{j−1} + entry_j · x_j, stored only as it was before the block."""

    def __init__(self, pending: Pending, groups: np.ndarray) -> None:
        self.pending, self.program = pending, pending.program
        self.group = Axis(UNITS, "group", int(groups.max()) + 1)
        self.each_group = self.group.at(BATCH)
        members = (np.arange(self.group.size)[:, None] == groups).astype(float)
        self.members = self.program.table("in_group", members, self.each_group, pending.layer.units)[()]
        self.examples = self.program.table("group_example", members.argmax(axis=1), self.group)[()]
        self.decays, self.entries = (
            self.program.buffer(f"pending_{name}", pending.waiting, self.group) for name in ("decays", "entries")
        )
        self.before: dict[str, Buffer] = {}

    def _by_question(self, by_group: Value) -> Value:
        return (by_group.rename(self.group, self.each_group) * self.members).sum(self.each_group)

    def effect(self, use: Use, overlaps: Value) -> Value:
        """Σ_j δ_j · (e_j · x)"""
        program, pending = self.program, self.pending
        for name, weights in use.layer.buffers.items():
            self.before[name] = program.buffer(f"trace_of_{weights.name}", *weights.axes[:-1], self.group)
        self.latest, reached = (
            program.scratch("reach", self.group),
            program.scratch("reaches", pending.waiting, self.group),
        )
        self.latest[()] = (
            self.before["bias"][()]
            + sum(product(x, self.before[name][()]) for name, x in use.inputs.items())
            + sum(self.before[name][row.number].sum(*row.number.axes) for name, row in use.tables.items())
        )
        with program.loop(pending.count[()], "j") as j:
            reached[j] = self.latest[()] = self.decays[j] * self.latest[()] + self.entries[j] * overlaps.take(j)
        by_group = (reached[()].rename(self.group, self.each_group) * pending.errors[()]).sum(pending.waiting)
        return (by_group * self.members).sum(self.each_group)

    def add(self, overlap: Value) -> Value:
        """Enter the last transition, and return its e · x for each question."""
        setup, place = self.pending.setup, self.pending.count[()]
        transition, earlier = setup.transition(setup.now), setup.transition(setup.now.earlier())
        went_on = where(earlier.step.after["terminal"], 0.0, finite_or_zero(setup.questions.continuation(earlier.step)))
        decay, entry = (
            each.expand(setup.model.question).take(self.examples)
            for each in (
                transition.weight * went_on * earlier.step.after["teaches"] * setup.setting("lambda_"),
                transition.weight,
            )
        )
        self.decays[place], self.entries[place] = decay, entry
        return self._by_question(decay * self.latest[()] + entry * overlap)

    def write(self) -> None:
        """Walking back gives each step's features their share of all the later errors, and of the final trace."""
        program, pending = self.program, self.pending
        later, kept = program.scratch("later_errors", pending.layer.units), program.scratch("kept", self.group)
        later[()], kept[()] = 0.0, 1.0
        with program.loop(pending.waiting.size, "back") as back:
            j = pending.waiting.size - 1 - back
            errors = pending.errors[j] + later[()]
            later[()] = self._by_question(self.decays[j]) * errors
            pending.errors[j] = self._by_question(self.entries[j]) * errors
            self.entries[j] = self.entries[j] * kept[()]
            kept[()] = kept[()] * self.decays[j]
        pending.add_block(pending.layer.buffers, pending.errors, _Carried(self, later[()]))
        for trace in self.before.values():
            trace[()] = trace[()] * kept[()]
        pending.add_block(self.before, self.entries)
