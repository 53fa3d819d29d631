"""A GVF network with weights per action, cross-entropy and Adam, back-propagating through each block of 8 steps."""

import jax
import jax.numpy as jnp
import numpy as np
from harness import F, Qnet, assert_same, in_jax

ACTIONS, OBSERVATIONS, BLOCK, STEP = 3, 6, 8, 0.01


def gvf_network(nodes, steps):
    random = np.random.default_rng(0)
    source = np.array([random.integers(node) if node else 0 for node in range(nodes)])
    policy = random.integers(ACTIONS, size=nodes)
    cumulant, discount = (random.random((2, OBSERVATIONS, nodes)) / 3).round(4).astype(F)
    action, obs = (random.integers(count, size=steps + 1) for count in (ACTIONS, OBSERVATIONS))
    action[0] = 0

    def by_observation(table, node):
        return " + ".join(f"{table[o, node]:.4f} * o{o}" for o in range(OBSERVATIONS))

    questions = "\n".join(
        f"question q{node} {{ when a{policy[node]}; discount {by_observation(discount, node)}; "
        f"cumulant {by_observation(cumulant, node)} + q{source[node]} / 3 }}"
        for node in range(nodes)
    )
    ours = Qnet(
        f"""
        actions a0, a1, a2
        observations o0, o1, o2, o3, o4, o5
        {questions}
        answers {{ weights action; activation logistic; centre false; spare 0; belief 0 }}
        learn {{ block {BLOCK}; truncation 1; lambda 0; optimizer adam
                step {STEP * (nodes + 1)}; decay 0; average false }}
        """,
        action,
        obs,
    )
    weights = (
        ours.weights["weights_state_to_state"],
        np.zeros((ACTIONS, nodes), F),
        np.zeros((ACTIONS * OBSERVATIONS, nodes), F),
    )
    cumulant, discount = jnp.array(cumulant), jnp.array(discount)

    def sums(weights, y, action, obs):
        return y @ weights[0][action] + weights[1][action] + weights[2][action * OBSERVATIONS + obs]

    def loss(weights, x, made, action, obs, unroll):
        def cell(y, event):
            s = sums(weights, y, *event)
            return jax.nn.sigmoid(s), s

        # The block's first answers were made with the last block's weights, and are differentiated as they stand.
        first = sums(weights, x, action[0], obs[0])
        first += jax.lax.stop_gradient(made - first)
        s = jnp.vstack([first, jax.lax.scan(cell, jax.nn.sigmoid(first), (action[1:], obs[1:]), unroll=unroll)[1]])
        y = jax.lax.stop_gradient(jax.nn.sigmoid(s))
        target = cumulant[obs[1:]] + discount[obs[1:]] * y[1:] + y[1:, source] / 3
        return jnp.sum((action[1:, None] == policy) * (y[:-1] - target) * s[:-1]), (y[-2], s[-1])

    def adam(w, m, v, count, gradient, rows):
        """On the rows that the block touched."""
        touched = (rows[:, None] == np.arange(len(w))).any(0).reshape(count.shape)
        count = count + touched
        m, v = m + touched * 0.1 * (gradient - m), v + touched * 0.001 * (gradient**2 - v)
        mean, square = (x / (1 - decay ** jnp.maximum(count, 1)) for x, decay in ((m, 0.9), (v, 0.999)))
        return w - touched * STEP * mean / (jnp.sqrt(square) + 1e-4), m, v, count

    def scan(events, unroll):
        def block(carry, events):
            (parts, x, made), (action, obs) = carry, events
            gradients, (x, made) = jax.grad(loss, has_aux=True)([part[0] for part in parts], x, made, *events, unroll)
            rows = action[:-1], action[:-1], (action * OBSERVATIONS + obs)[:-1]
            return ([adam(*part, *rest) for part, *rest in zip(parts, gradients, rows)], x, made), None

        parts = [(w, 0 * w, 0 * w, np.zeros((len(w),) + (1,) * (w.ndim - 1), F)) for w in weights]
        half = np.full(nodes, 0.5, F)
        return jax.nn.sigmoid(jax.lax.scan(block, (parts, half, half @ weights[0][0]), events)[0][2])

    events = [np.lib.stride_tricks.sliding_window_view(v, BLOCK + 1)[::BLOCK].copy() for v in (action, obs)]
    assert_same(ours.answers_after(50 * BLOCK), scan([v[:50] for v in events], 1))
    return [ours.contender, *in_jax("", scan, events, steps, unrolls=(1, BLOCK))]
