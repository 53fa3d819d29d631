"""Rules that carry the influence of the weights on the state forward in time: exactly (RTRL) or by sampling (UORO).

The step that made an answer is differentiated directly, so the influence is that on the state before it.
"""

from collections.abc import Iterable

import numpy as np

from qnet.arrays.gradients import push_forward
from qnet.arrays.program import Buffer, Random
from qnet.arrays.values import BATCH, ROWS, UNITS, Axis, Value, join, split, sqrt, where
from qnet.learners.cells import State
from qnet.learners.credit import Seeds, Sink, back_one_step
from qnet.learners.setup import Setup
from qnet.learners.traces import identity, learn_from_last_transition

_MODULUS = 2**31 - 1


class _Influence:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.model, self.program = setup, setup.model, setup.model.program
        self.program.append("Answer the new event.")
        activity = self.model.advance(setup.now)
        self.unit = Axis(UNITS, "carried", sum(axis.size for axis in self.model.carried.values()))
        reads = self.model.store.reads(activity[name] for name in self.model.carried)
        self.weights = list(dict.fromkeys(read.detail for read in reads))
        self.frame = setup.now.earlier()

    def forget_if_stale(self, parts: Iterable[Buffer]) -> None:
        """The influence stands still while learning is off, and after that it describes some other state."""
        due, time = self.program.buffer("influence_due", kind="whole"), self.setup.now.time
        with self.program.when(time - due[()]):
            for part in parts:
                part[()] = 0.0
        due[()] = time + 1

    def joined(self, state: State) -> Value:
        return join([(state[name], axis) for name, axis in self.model.carried.items()], self.unit)

    def by_name(self, joined: Value) -> State:
        return dict(zip(self.model.carried, split(joined, list(self.model.carried.values()))))


class _Exact(_Influence):
    """Williams and Zipser (1989): J ← ∂s′/∂s · J + ∂s′/∂θ"""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.old, self.new = (Axis(BATCH, name, self.unit.size) for name in ("influenced", "influenced next"))
        self.matrices = {
            each: self.program.buffer(f"influence_of_{each.name}", self.old, *each.axes) for each in self.weights
        }
        self.parts = list(self.matrices.values())

    def through(self, cotangent: State, weights: Buffer) -> Value:
        cotangent_by_row = self.joined(cotangent).rename(self.unit, self.old)
        return (cotangent_by_row * self.matrices[weights][()]).sum(self.old)

    def advance(self) -> None:
        seeds = self.by_name(identity(self.program, self.new, self.unit))
        jacobian = back_one_step(self.model, self.frame, seeds, lambda *_: None)
        carried = {weights: self.through(jacobian, weights).rename(self.new, self.old) for weights in self.matrices}
        for weights, matrix in self.matrices.items():
            if self.model.store.weights[weights].rows:
                matrix[()] = carried[weights]

        def add(weights: Buffer, row: tuple[Value, ...], gradient: Value) -> None:
            if row:
                self.matrices[weights].add((self.old, *row), gradient)
            else:  # in the same pass that stores what was carried
                self.matrices[weights][()] = carried[weights] + gradient

        back_one_step(self.model, self.frame, self.by_name(identity(self.program, self.old, self.unit)), add)


class _Sampled(_Influence):
    """Tallec and Ollivier (2018): J ≈ s̃ ⊗ θ̃, unbiased by random signs ν."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.direction = self.program.buffer("influence_on_state", self.unit)
        self.factors = {each: self.program.buffer(f"influence_of_{each.name}", *each.axes) for each in self.weights}
        self.parts = [self.direction, *self.factors.values()]

    def through(self, cotangent: State, weights: Buffer) -> Value:
        return (self.joined(cotangent) * self.direction[()]).sum(self.unit) * self.factors[weights][()]

    def _signs(self) -> Value:
        """A random row of ± a Hadamard matrix has mean 0 and covariance I, and costs one random number."""
        numbers = np.arange(1 << (self.unit.size - 1).bit_length())
        rows = 1.0 - 2 * (np.bitwise_count(numbers[:, None] & numbers[: self.unit.size]) % 2)
        table = self.program.table("signs", np.vstack([rows, -rows]), Axis(ROWS, "draw", 2 * len(rows)), self.unit)
        # Park and Miller's generator, by Schrage's method so that 32 bits are enough.
        seed = self.program.buffer("random", kind="whole", initial=Random("integers", 1, _MODULUS))
        drawn = 48271 * (seed[()] % 44488) - 3399 * (seed[()] // 44488)
        seed[()] = where(drawn < 0, drawn + _MODULUS, drawn)
        return table[seed[()] // 128 % (2 * len(rows))]

    def advance(self) -> None:
        model, previous, signs = self.model, self.model.previous(self.frame), self._signs()
        activity = model.step(previous, self.frame.replayed())
        tangents = {previous[name]: part for name, part in self.by_name(self.direction[()]).items()}
        moved = self.joined(dict(zip(previous, push_forward([activity[name] for name in previous], tangents))))

        def squared_length(x: Value) -> Value:
            return (x * x).sum(*x.axes)

        def balance(numerator: Value, denominator: Value | float) -> Value:
            return sqrt((sqrt(numerator) + 1e-7) / (sqrt(denominator) + 1e-7))

        fresh = self.program.scratch("gradient_length")
        fresh[()] = 0.0
        back_one_step(model, self.frame, self.by_name(signs), lambda _, at, g: fresh.add((), squared_length(g)))
        carried = sum((squared_length(factor[()]) for factor in self.factors.values()), start=fresh[()] * 0.0)
        old, new = balance(carried, squared_length(moved)), balance(fresh[()], float(self.unit.size))
        self.direction[()] = old * moved + new * signs
        for factor in self.factors.values():
            factor[()] = factor[()] * (1.0 / old)
        back_one_step(model, self.frame, self.by_name(signs / new), lambda w, at, g: self.factors[w].add(at, g))


def _learn(influence: _Exact | _Sampled) -> None:
    setup, program = influence.setup, influence.program

    def credit(seeds: Seeds, sink: Sink) -> None:
        cotangent = back_one_step(setup.model, influence.frame, seeds, sink)
        for weights in influence.weights:
            sink(weights, (), influence.through(cotangent, weights))

    with program.when(setup.learning):
        influence.forget_if_stale(influence.parts)
        program.append("Move the previous answers towards their targets.")
        updater = setup.updater(at_once=False)
        learn_from_last_transition(setup, credit, updater.add)
        with program.when(setup.now.time):
            program.append("Carry the influence of the weights one step on.")
            influence.advance()
        updater.apply()


def rtrl(setup: Setup) -> None:
    _learn(_Exact(setup))


def uoro(setup: Setup) -> None:
    _learn(_Sampled(setup))
