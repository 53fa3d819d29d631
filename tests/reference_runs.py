"""Small networks, random streams of events, and ways to run one on each target."""

import types
from typing import NamedTuple

import numpy as np

from qnet.diagnostics import Source
from qnet.experience.chunk import FIRST, TERMINAL, WITHIN, Chunk
from qnet.language.elaborate import elaborate
from qnet.learners.build import standalone_source

SYMBOLS = "actions a, b\nobservations off, on\n"
SIGNALS = SYMBOLS + 'signals u, v\ndata { action "did"; observation "saw" }\n'
NETWORKS = {
    "chains": SYMBOLS + "question sees[p in paths(actions, 2)] { when p; target on }",
    "gvfs": SYMBOLS
    + """behaviour if on then {a: 0.7, b: 0.3} else {a: 0.4, b: 0.6}
    question soon { when {a: 0.2, b: 0.8}; until if on then 1 else 0.2; target on; discount 0.9 }
    question steered { when if on then a else b; until if action == a then 0.5 else 0.1; target soon }
    question always { until 0.3; target 0.5 * steered + 0.5 * off }
    output question then_a { when a; target steered }
    output question lit { until 0.4; target on }""",
    "outputs": SYMBOLS
    + """output question next[x in actions] { when x; target on }
    output question later { when [a, b]; target on }
    output question stays { until off; discount 0.8; target 1 }""",
    "mixed": SIGNALS
    + """question lit { when a; target on }
    question wide { cumulant 3 * on - 1; discount 0.5 }
    question load { cumulant 0.2 * u + 0.1 * reward; discount if on then 0.3 else 0.6 }
    question guarded { until on; target v + 0.2 * wide; discount 0.7 }
    output question blend { when b; target 0.3 * lit - 0.2 * wide + 0.1 * load + off * guarded - 0.1 * prev(u) }""",
    "curved": SIGNALS
    + """question p { when a; target on }
    question q { when b; target max(p, off * 0.5) * p }
    question r { until q > 0.5; discount 0.8; target tanh(u) * abs(p - q) + 0.1 * prev(q) }
    question s { when if p > 0.5 then a else b; target if v < 0 then min(p, q, 0.4) else sqrt(abs(u)) ** 3 / 9 }
    output question t { target cos(u) * sin(v) + log(1 + exp(p)) + floor(v) / 7 + (u <= v) + prev(on) * off }""",
    "sums": SIGNALS
    + """question x[k in 1..11] { after k; target on }
    output question mean[j in 1..2] { target sum(x[k] / (k + j) for k in 1..11) }
    output question power[j in 1..3] { target sum(sin(k * u + j) * x[k] * x[j] for k in 1..10) / 10 }""",
}


def network(text, **settings):
    """Settings go by their bare names."""
    learn = ("rule", "step", "head_step", "correction_step", "lambda_", "truncation", "block", "ratios")
    learn += ("optimizer", "loss")
    overrides = {
        f"{'learn' if name in learn else 'answers'}.{name.rstrip('_')}": value
        for name, value in ({"scale": False} | settings).items()
    }
    return elaborate(Source("test.qnet", NETWORKS.get(text, text)), overrides=overrides)


def module(network, target="numpy"):
    compiled = types.ModuleType("compiled")
    exec(standalone_source(network, target), vars(compiled))
    return compiled


class Event(NamedTuple):
    action: int
    observation: int
    signals: np.ndarray = np.zeros(0)
    reward: float = 0.0
    probability: float = -1.0
    mode: int = 0
    boundary: int = WITHIN


def events(network, count, seed=0, episodes=True, gaps=True):
    """Random events. Episodes end or are cut short, and gaps are missing values and withheld transitions."""
    random, symbols, stream = np.random.default_rng(seed), network.symbols, []

    def spoil(value, missing):
        return np.where((gaps and boundary != TERMINAL) & (random.random(np.shape(value)) < 0.06), missing, value)

    for _ in range(count):
        boundary = random.choice([WITHIN, FIRST, TERMINAL], p=[0.88, 0.06, 0.06]) if episodes else WITHIN
        event = Event(
            *(int(spoil(random.integers(max(1, len(names))), -1)) for names in (symbols.actions, symbols.observations)),
            spoil(random.integers(-64, 64, len(symbols.signals)) / 64, np.nan),
            float(spoil(random.integers(-2, 3) / 2, np.nan)),
            float(spoil(random.choice([-1, -1, 0.5, 0.75]), 0)),
            boundary=FIRST if not stream or stream[-1].boundary == TERMINAL else int(boundary),
        )
        stream.append(event)
    return stream


def as_chunk(stream):
    codes = [(event.action, event.observation, event.mode, event.boundary) for event in stream]
    values = [(event.probability, event.reward, *event.signals) for event in stream]
    return Chunk(np.array(codes, np.int32), np.array(values, np.float32))


def run(compiled, state, stream, **options):
    return np.array([compiled.step(state, **event._asdict(), **options) for event in stream])


def weights(state):
    return {name: array.copy() for name, array in vars(state).items() if name.startswith("weights_")}


def shaken(compiled, seed=0):
    """A float64 state in which no weight is 0, so that every path carries a gradient."""
    state, random = compiled.initialise(seed, dtype=np.float64), np.random.default_rng(1)
    for name, array in weights(state).items():
        getattr(state, name)[...] = random.normal(0, 0.3, array.shape)
    return state
