"""Random array programs, each of which can be built for the printers or run at once in plain NumPy."""

import random
import types

import numpy as np
from reference_runs import network

from qnet.arrays import values
from qnet.arrays.program import Program
from qnet.arrays.values import INPUTS, ROWS, UNITS, Axis
from qnet.experience.chunk import Chunk
from qnet.printers.kernel import KernelSource
from qnet.printers.kernel_cache import load_kernel
from qnet.printers.standalone import module_source

ELEMENTWISE = {
    "add": lambda xp, a, b: a + b,
    "sub": lambda xp, a, b: a - b,
    "mul": lambda xp, a, b: a * b,
    "negate": lambda xp, a, b: a + b * -1.0,
    "div": lambda xp, a, b: a / (b * b + 1.0),
    "max": lambda xp, a, b: xp.maximum(a, b + 0.123),
    "min": lambda xp, a, b: xp.minimum(a * 0.77, b - 0.01),
    "where": lambda xp, a, b: xp.where(a < 0.0123, b, a * 0.5),
    "tanh": lambda xp, a, b: xp.tanh(a) + 0.0 + xp.tanh(b),
}


class Recipe:
    """Instructions name their operands by position in the list of values that are in scope."""

    def __init__(self, seed, sizes, length=30, stores=True):
        self.random, self.numbers, self.stores = random.Random(seed), np.random.default_rng(seed), stores
        u, v = Axis(UNITS, "u", sizes[0]), Axis(UNITS, "v", sizes[1])
        self.units, self.both, row = (u, v), Axis(UNITS, "both", sum(sizes)), Axis(ROWS, "row", 3)
        self.buffers = {"lone": (), "ay": (u,), "bee": (u,), "cee": (v,), "joined": (self.both,), "rows": (row, u)}
        self.buffers |= {"square": (u.at(INPUTS), u), "oblong": (u.at(INPUTS), v), "stack": (row, v.at(INPUTS), u)}
        self.initial = {
            name: self.numbers.uniform(-1, 1, [axis.size for axis in axes]) for name, axes in self.buffers.items()
        }
        self.axes = list(self.buffers.values())
        self.body = [("load", name, None) for name in self.buffers] + self._draw(self.axes, length, depth=0)

    def _draw(self, scope, length, depth):
        body = []
        while len(body) < length:
            if self.stores and depth < 2 and self.random.random() < 0.07:
                body.append((self.random.choice(["loop", "when"]), self._draw(list(scope), 8, depth + 1)))
            elif drawn := self._instruction(scope):
                body.append(drawn[0])
                scope += drawn[1:]
        return body

    def _instruction(self, scope):
        choose = self.random.choice
        i, j = choose(range(len(scope))[-3:]), choose(range(len(scope)))
        i, j = self.random.sample([i, j], 2)
        axes, union = scope[i], tuple(sorted({*scope[i], *scope[j]}))
        kind = choose(["map"] * 3 + ["mean", "mean", "rename", "rename", "take", "scatter", "part", "join"]
                      + ["load", "store", "store", "store"] * self.stores)  # fmt: skip
        if kind in ("load", "store"):
            name = choose(list(self.buffers))
            row = choose([None, 1, "moving"]) if name in ("rows", "stack") else None
            target = self.buffers[name][row is not None :]
            if kind == "load":
                return ("load", name, row), target
            fits = set(axes) <= set(target) and (axes == target or self.random.random() < 0.1)
            return (("store", name, row, i, self.random.random() < 0.5),) if fits else None
        if kind == "map":
            return (("map", choose(list(ELEMENTWISE)), i, j), union) if _is_one_per_level(union) else None
        if not axes:
            return None
        axis, last, new = choose(axes), axes[-1], choose(self.units)
        if kind == "mean":
            return ("mean", i, axis), tuple(each for each in axes if each != axis)
        if kind == "rename" and axis.level != ROWS:
            twin = axis.at(INPUTS + UNITS - axis.level)
            renamed = tuple(sorted(twin if each == axis else each for each in axes))
            if _is_one_per_level(renamed):
                return ("rename", i, axis, twin), renamed
            return ("transpose", i, *axes[-2:]), (*axes[:-2], axes[-1].at(INPUTS), axes[-2].at(UNITS))
        if last.level != UNITS:
            return None
        if kind == "take" and self.random.random() < 0.3:
            return ("pick", i, self.random.randrange(last.size)), axes[:-1]
        if kind == "take":
            return ("take", i, self.numbers.integers(last.size, size=new.size), new), (*axes[:-1], new)
        if kind == "scatter":
            return ("scatter", i, self.numbers.integers(new.size, size=last.size), last, new), (*axes[:-1], new)
        if kind == "part" and new.size < last.size:
            return ("part", i, self.random.randint(0, last.size - new.size), new), (*axes[:-1], new)
        if kind == "join" and last in self.units:
            other = self.units[last == self.units[0]]
            if set(scope[j]) <= {*axes[:-1], other}:
                return ("join", self.random.sample([(i, last), (j, other)], 2)), (*axes[:-1], self.both)
        return None

    def evaluate(self, memory):
        """Run on `memory`, and return the outermost values. Every array has one dimension per level."""
        return self._evaluate(self.body, [], memory, 2)

    def _evaluate(self, body, scope, memory, moving):
        for kind, *args in body:
            if kind == "loop":
                for k in range(3):
                    self._evaluate(args[0], list(scope), memory, k)
            elif kind == "when":
                self._evaluate(args[0] if moving else [], list(scope), memory, moving)
            elif kind in ("load", "store"):
                name, row = args[:2]
                view = memory[name].reshape(shape_by_level(self.buffers[name]))
                view = view if row is None else view[:, moving if row == "moving" else row][:, None]
                if kind == "load":
                    scope.append(view.copy())
                else:
                    view[...] = view * args[3] + scope[args[2]]
            else:
                scope.append(self._compute(kind, args, scope))
        return scope

    @staticmethod
    def _compute(kind, args, scope):
        if kind == "map":
            return ELEMENTWISE[args[0]](np, scope[args[1]], scope[args[2]])
        if kind == "join":
            outer = np.broadcast_shapes(*(scope[i].shape[:-1] for i, _ in args[0]))
            return np.concatenate([np.broadcast_to(scope[i], (*outer, axis.size)) for i, axis in args[0]], axis=-1)
        x = scope[args[0]]
        if kind == "mean":
            return x.mean(axis=args[1].level, keepdims=True)
        if kind in ("take", "pick"):
            return x[..., np.ravel(args[1])]
        if kind == "scatter":
            return x @ np.eye(args[3].size)[args[1]] * min(1, args[3].size / args[2].size)
        return x[..., args[1] : args[1] + args[2].size] if kind == "part" else x.swapaxes(INPUTS, UNITS)

    def build(self):
        """The program, and its outermost values."""
        program = Program()
        for name, axes in self.buffers.items():
            program.results.append(program.buffer(name, *axes, initial=self.initial[name]))
        return program, self._build(self.body, [], program, program.buffer("two", kind="whole", initial=2)[()])

    def _build(self, body, scope, program, moving):
        for kind, *args in body:
            if kind in ("loop", "when"):
                with program.loop(3) if kind == "loop" else program.when(moving) as k:
                    self._build(args[0], list(scope), program, k or moving)
            elif kind in ("load", "store"):
                buffer, index = program.buffers[args[0]], {None: (), "moving": moving}.get(args[1], args[1])
                if kind == "load":
                    scope.append(buffer[index])
                else:
                    (buffer.add if args[3] else buffer.__setitem__)(index, scope[args[2]])
            else:
                scope.append(self._value(kind, args, scope, program))
        return scope

    def _value(self, kind, args, scope, program):
        if kind == "map":
            return ELEMENTWISE[args[0]](values, scope[args[1]], scope[args[2]])
        if kind == "join":
            return values.join([(scope[i], axis) for i, axis in args[0]], self.both)
        x, *args = scope[args[0]], *args[1:]
        if kind == "pick":
            return x.take(values.lift(args[0]))
        if kind == "take":
            return x.take(program.table("order", *args)[()])
        if kind == "scatter":
            return x.scatter(program.table("order", *args[:2])[()], args[2]) * min(1, args[2].size / args[1].size)
        if kind == "transpose":
            inner, outer = args
            aside = inner.at(ROWS)
            return x.rename(inner, aside).rename(outer, outer.at(INPUTS)).rename(aside, inner.at(UNITS))
        return getattr(x, kind)(*args)


def _is_one_per_level(axes):
    return len({axis.level for axis in axes}) == len(axes)


def shape_by_level(axes):
    sizes = {axis.level: axis.size for axis in axes}
    return [sizes.get(level, 1) for level in range(UNITS + 1)]


def keep(program, value):
    """Make a value one of the program's results, and return its name there."""
    buffer = program.buffer(f"kept_{len(program.results)}", *value.axes)
    buffer[()] = value
    program.results.append(buffer)
    return buffer.name


def execute(program, target):
    """The program's results after one step, by name."""
    net, results = network("observations on\nquestion q { target on }"), list(program.results)
    program.results += [program.buffer("answers", Axis(UNITS, "question", 1)), program.buffer("divergences")]
    program.results.append(program.buffer("events", kind="whole"))
    if target == "numba":
        source = KernelSource(program, net)
        memory = source.layout.allocate()
        views = {buffer: source.layout.view(buffer, *memory) for buffer in source.layout.starts}
        for buffer, view in views.items():
            view[...] = buffer.initial
        load_kernel(source.text)(*memory, *Chunk.blank(1), np.zeros(0, np.int64), np.zeros((0, 0), np.float32), True)
        return {buffer.name: views[buffer] for buffer in results}
    compiled = types.ModuleType("compiled")
    exec(module_source(program, net, target), vars(compiled))
    if target == "jax":
        state = compiled.jax.jit(compiled.step)(compiled.initialise())[0]
    else:
        compiled.step(state := compiled.initialise(dtype=np.float64))
        state = vars(state)
    return {buffer.name: np.asarray(state[buffer.name]) for buffer in results}
