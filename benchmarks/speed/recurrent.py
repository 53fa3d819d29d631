"""Free recurrent cells with a linear head for five GVFs, learning by SGD at every step."""

import jax
import jax.numpy as jnp
import numpy as np
from harness import F, Qnet, assert_same, in_jax

ACTIONS, OBSERVATIONS, STEP = 3, 6, 0.005


def workload(cell, hidden, rule, steps):
    random = np.random.default_rng(0)
    action, obs = (random.integers(count, size=steps + 1) for count in (ACTIONS, OBSERVATIONS))
    action[0] = 0
    ours = Qnet(
        f"""
        actions a0, a1, a2
        observations o0, o1, o2, o3, o4, o5
        output question leap[c in observations[1:]] {{ when a0; until not o0; target c }}
        answers {{ cell {cell}; hidden {hidden}; weights shared; history 1; bits false; activation identity }}
        learn {rule}; step {STEP}; ratios scaled }}
        """,
        action,
        obs,
    )
    return (
        ours,
        {name: array for name, array in ours.weights.items() if name.startswith("weights")},
        action * OBSERVATIONS + obs,
    )


def head(w, h):
    return h @ w["weights_hidden_to_output"] + w["weights_bias_to_output"]


def layer(w, name, h, pair):
    return h @ w[f"weights_hidden_to_{name}"] + w[f"weights_bias_to_{name}"] + w[f"weights_window_to_{name}"][pair]


def error(y, y_next, pair):
    obs = pair % OBSERVATIONS
    return (pair < OBSERVATIONS) * (jnp.where(obs == 0, y_next, obs == np.arange(1, OBSERVATIONS)) - y)


def gru_with_bptt(hidden, truncation, steps):
    ours, weights, pairs = workload("gru", hidden, f"recurrent_td {{ truncation {truncation}", steps)

    def cell(w, h, pair):
        reset, update = (jax.nn.sigmoid(layer(w, name, h, pair)) for name in ("reset", "update"))
        candidate = jnp.tanh(layer(w, "candidate", reset * h, pair))
        return jnp.where(pair < 0, 0, candidate + update * (h - candidate))

    def scan(events, unroll):
        def loss(w, h, window):
            last, states = jax.lax.scan(lambda h, pair: (cell(w, h, pair),) * 2, h, window[:-1], unroll=unroll)
            y, y_next = head(w, last), jax.lax.stop_gradient(head(w, cell(w, last, window[-1])))
            return jnp.sum(jax.lax.stop_gradient(error(y, y_next, window[-1])) * y), (states[0], y_next)

        def step(carry, window):
            gradient, (h, y) = jax.grad(loss, has_aux=True)(*carry[:2], window)
            return (jax.tree.map(lambda w, g: w + STEP * g, carry[0], gradient), h, y), None

        return jax.lax.scan(step, (weights, np.zeros(hidden, F), np.zeros(5, F)), events[0])[0][2]

    windows = np.lib.stride_tricks.sliding_window_view(np.append([-1] * (truncation - 1), pairs), truncation + 1).copy()
    assert_same(ours.answers_after(300), scan([windows[:300]], 1))
    return [ours.contender, *in_jax("", scan, [windows], steps, unrolls=(1, truncation))]


def rnn_with_rtrl(hidden, steps):
    ours, w, pairs = workload("rnn", hidden, "rtrl { lambda 0", steps)
    # One matrix over [h, 1, one-hot pair] makes the influence a single matrix product.
    matrix = np.vstack([w[f"weights_{name}_to_recurrent"] for name in ("hidden", "bias", "window")])
    readout = np.vstack([w[f"weights_{name}_to_output"] for name in ("hidden", "bias")])

    def inputs(h, pair):
        return jnp.concatenate([h, np.ones(1, F), jax.nn.one_hot(pair, ACTIONS * OBSERVATIONS)])

    def scan(events, unroll):
        def step(carry, pair):
            matrix, readout, influence, x, h, y = carry
            x_next = inputs(h, pair)
            h_next = jnp.tanh(x_next @ matrix)
            y_next = jnp.append(h_next, 1) @ readout
            delta, slope = error(y, y_next, pair), 1 - h * h
            carried = (matrix[:hidden].T @ influence.reshape(hidden, -1)).reshape(influence.shape)
            influence = slope[:, None, None] * (carried + np.eye(hidden, dtype=F)[:, None, :] * x[:, None])
            matrix += STEP * jnp.tensordot(readout[:hidden] @ delta, influence, 1)
            return (
                matrix,
                readout + STEP * jnp.outer(jnp.append(h, 1), delta),
                influence,
                x_next,
                h_next,
                y_next,
            ), None

        x = inputs(np.zeros(hidden, F), pairs[0])
        h = jnp.tanh(x @ matrix)
        start = matrix, readout, np.zeros((hidden, *matrix.shape), F), x, h, jnp.append(h, 1) @ readout
        return jax.lax.scan(step, start, events[0], unroll=unroll)[0][5]

    assert_same(ours.answers_after(150), scan([pairs[1:151]], 1))
    return [ours.contender, *in_jax("", scan, [pairs[1:]], steps, unrolls=(1, 4))]
