"""Random valid networks: exact answers against sampled returns, and the compile targets against each other."""

import re
from random import Random

import numpy as np
import pytest
from fuzzing import SCALE, draws
from reference_runs import as_chunk, events, module, run
from small_worlds import certain_world, network, noisy_world

from qnet.analysis.checks import check_network
from qnet.analysis.ranges import answer_ranges
from qnet.analysis.truth import exact_answers
from qnet.diagnostics import Source
from qnet.editor.formatter import format_source
from qnet.learners.learner import Learner

# Each clause as qnet reads it, and as a function of the step (last observation, action, observation, reward).
WHENS = {
    "behaviour": None,
    "a": lambda last: 1.0,
    "b": lambda last: 0.0,
    "{a: 0.3, b: 0.7}": lambda last: 0.3,
    "if on then a else {a: 0.2, b: 0.8}": lambda last: np.where(last, 1, 0.2),
}
BEHAVIOURS = {
    "uniform(actions)": lambda last: 0.5,
    "{a: 0.8, b: 0.2}": lambda last: 0.8,
    "if off then {a: 0.9, b: 0.1} else {a: 0.4, b: 0.6}": lambda last: np.where(last, 0.4, 0.9),
}
AMOUNTS = {
    "on": lambda last, action, seen, reward: seen,
    "1": lambda last, action, seen, reward: 1,
    "reward - 2 * off": lambda last, action, seen, reward: reward - 2 * (1 - seen),
    "(action == b or on)": lambda last, action, seen, reward: (action == 1) | (seen == 1),
    "prev(on) * max(reward, 0.5)": lambda last, action, seen, reward: last * np.maximum(reward, 0.5),
}
ENDS = {
    "until 1": lambda seen: (1, 1),
    "until 0.4": lambda seen: (0.4, 1),
    "until on; discount 0.6": lambda seen: (seen, 0.6),
    "until if off then 0.9 else 0.3; timescale 4": lambda seen: (np.where(seen, 0.3, 0.9), 0.75),
}
SAMPLES, HORIZON = 2000, 24


def drawn(rng):
    """The text of a network, its behaviour, and each question's (when, cumulant, target, end, earlier question)."""
    behaviour = rng.choice(list(BEHAVIOURS))
    questions = [
        (*(rng.choice(list(pool)) for pool in (WHENS, AMOUNTS, AMOUNTS, ENDS)), rng.choice([None, *range(k)]))
        for k in range(rng.randint(1, 4))
    ]
    lines = [f"behaviour {behaviour}"]
    for k, (when, cumulant, target, end, earlier) in enumerate(questions):
        target = target if earlier is None else f"({target}) * q{earlier}"
        lines += [f"question q{k} {{when {when};cumulant {cumulant}\n target {target} ;{end}}}"]
    return format_source(Source("", "\n".join(lines))), BEHAVIOURS[behaviour], questions


def sampled_returns(world, behaviour, questions, position, state, last, random):
    """One return from each of these states. A target that reads a question carries on as that question."""
    when, cumulant, target, end, earlier = questions[position]
    edges = np.cumsum(world.probability)
    total, weight, going = np.zeros(len(state)), np.ones(len(state)), np.ones(len(state), bool)
    payment, end_state, end_seen = np.zeros(len(state)), state, last
    for _ in range(HORIZON):
        action = 1 * (random.random(len(state)) >= (WHENS[when] or behaviour)(last))
        outcome = np.searchsorted(edges, 2 * state + action + random.random(len(state)))
        state, seen = world.next_state[outcome], world.observation[outcome]
        step = last, action, seen, world.reward[outcome]
        until, discount = ENDS[end](seen)
        ends = going & (random.random(len(state)) < until)
        total += going * weight * AMOUNTS[cumulant](*step)
        payment += ends * weight * AMOUNTS[target](*step)
        end_state, end_seen = np.where(ends, state, end_state), np.where(ends, seen, end_seen)
        going, weight, last = going & ~ends, weight * discount, seen
    if earlier is not None:
        payment *= sampled_returns(world, behaviour, questions, earlier, end_state, end_seen, random)
    return total + payment


def test_exact_answers_agree_with_sampled_returns():
    for seed, rng in enumerate(draws(15)):
        text, behaviour, questions = drawn(rng)
        world = noisy_world(seed) if seed % 3 == 0 else certain_world(seed)
        net, random = network(text, world), np.random.default_rng(seed)
        assert not [found for found in check_network(net) if found.severity == "error"], text
        truth, (low, high) = exact_answers(net), answer_ranges(net)
        assert (truth.answers >= low - 1e-9).all() and (truth.answers <= high + 1e-9).all(), text
        outcome = rng.randrange(len(world.next_state))
        state, last = world.next_state[outcome], world.observation[outcome]
        exact = truth.answers[truth.index[state, last % truth.index.shape[1], 0]]
        for position in range(len(questions)):
            starts = np.full(SAMPLES, state), np.full(SAMPLES, last)
            returns = sampled_returns(world, behaviour, questions, position, *starts, random)
            assert returns.mean() == pytest.approx(exact[position], abs=5 * returns.std() / SAMPLES**0.5 + 0.01), text


RULES = ["td { step 0.02 }", "default", "recurrent_td { truncation 2; step 0.02 }", "rtrl { step 0.02 }"]


@pytest.mark.parametrize("seed", range(SCALE))
def test_targets_agree(seed):
    jax, rng = pytest.importorskip("jax"), Random(seed)
    text = re.sub("(?=question q[1-9])", lambda _: rng.choice(["", "output "]), drawn(rng)[0])
    net = network(f"{text}learn {RULES[seed % len(RULES)]}", noisy_world(seed))
    stream, plain, traced = events(net, 40, seed), module(net), module(net, "jax")
    expected = run(plain, plain.initialise(seed, dtype=np.float64), stream)
    columns = {name: np.array(column) for name, column in zip(stream[0]._fields, zip(*stream))}
    scanned = jax.lax.scan(lambda state, event: traced.step(state, **event), traced.initialise(seed), columns)[1]
    for answers in scanned, Learner(net, seed).run(as_chunk(stream), np.arange(len(stream))):
        np.testing.assert_allclose(answers, expected, atol=1e-3, rtol=1e-3, err_msg=text)
