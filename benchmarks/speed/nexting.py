"""Linear TD(0.9) at the size of Modayil, White and Sutton's robot, with one trace per time scale.

The signals are white noise, so no tile is likelier to be in the cache than another: the worst case for qnet.
"""

import jax
import jax.numpy as jnp
import numpy as np
from harness import F, Qnet, assert_same, in_jax

DISCOUNTS, TILINGS, TILES, LAMBDA, BLOCK = np.array([0.0, 0.8, 0.95, 0.9875], F), 8, 13, 0.9, 64


def nexting(sensors, multiples, steps):
    """Each sensor but the last three is predicted at several multiples, standing in for the robot's many signals."""
    signals = np.random.default_rng(0).random((steps + 1, sensors)).astype(F)
    each = np.arange(sensors * TILINGS)
    tiles = np.floor(signals[:, each // TILINGS] * F(TILES) + F(each % TILINGS / TILINGS)) + each * (TILES + 1)
    features = len(each) * (TILES + 1) + 1
    tiles = np.column_stack([tiles, np.full(steps + 1, features - 1)]).astype(np.int32)
    cumulants = (np.arange(1, multiples + 1, dtype=F)[:, None] * signals[1:, None, :-3]).reshape(steps, -1)
    alpha, shape = F(0.1 / tiles.shape[1]), (features, len(DISCOUNTS), cumulants.shape[1])
    ours = Qnet(
        f"""
        signals {", ".join(f"s{k}" for k in range(sensors))}
        let discounts = [{", ".join(map(str, DISCOUNTS))}]
        output question next[g in discounts, k in 1..{multiples}, x in signals[0:{sensors - 3}]] {{
          cumulant k * x
          discount g
        }}
        answers {{ tilings {TILINGS}; tiles {TILES}; scale false }}
        learn td {{ lambda {LAMBDA}; step {alpha:.12f} }}
        """,
        signals=signals,
    )

    def dense(events, unroll):
        def step(carry, event):
            (w, trace, y), (now, later, cumulant) = carry, event
            delta = cumulant + DISCOUNTS[:, None] * w[later].sum(0) - y
            trace = (trace * LAMBDA * DISCOUNTS).at[now].add(1.0)
            w = w + alpha * trace[:, :, None] * delta
            return (w, trace, w[later].sum(0)), None

        return jax.lax.scan(step, (jnp.zeros(shape), jnp.zeros(shape[:2]), jnp.zeros(shape[1:])), events)[0][2]

    def held_back(events, unroll):
        """qnet's idea in the form that suits XLA: a block's reads and writes are each one matrix product."""

        def carry_trace(trace, now):
            trace = trace * (LAMBDA * DISCOUNTS)[:, None] + now
            return trace, trace

        def block(carry, events):
            (w, trace, y), (now, later, cumulant) = carry, events
            now, later = (jnp.zeros((BLOCK, features)).at[np.arange(BLOCK)[:, None], v].set(1) for v in (now, later))
            trace, traces = jax.lax.scan(carry_trace, trace, now)
            reach = alpha * jnp.einsum("tf,jgf->tgj", later, traces)

            def step(carry, event):
                (deltas, y), (t, sums, reach, cumulant) = carry, event
                provisional = sums + jnp.einsum("gj,gjq->gq", reach, deltas)
                delta = cumulant + DISCOUNTS[:, None] * provisional - y
                return (deltas.at[:, t].set(delta), provisional + reach[:, t, None] * delta), None

            events = np.arange(BLOCK), jnp.einsum("tf,gfq->tgq", later, w), reach, cumulant
            deltas, y = jax.lax.scan(step, (jnp.zeros((shape[1], BLOCK, shape[2])), y), events)[0]
            return (w + jnp.einsum("jgf,gjq->gfq", traces, alpha * deltas), trace, y), None

        start = jnp.zeros((shape[1], features, shape[2])), jnp.zeros((shape[1], features)), jnp.zeros(shape[1:])
        return jax.lax.scan(block, start, [v.reshape(-1, BLOCK, v.shape[1]) for v in events])[0][2]

    events = tiles[:-1], tiles[1:], cumulants
    few = [v[: 2 * BLOCK] for v in events]
    for scan in dense, held_back:
        assert_same(ours.answers_after(2 * BLOCK), scan(few, 1).ravel())
    return [
        ours.contender,
        *in_jax(", dense traces", dense, few, 2 * BLOCK, batched=False),
        *in_jax(", blocks read ahead", held_back, events, steps, batched=False),
    ]
