"""The published TD network rule with history, on a full binary tree of questions in the 5-ring."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from harness import Contender, F, Qnet, assert_same, in_jax


def td_step(xp, alpha, state, row, action, obs, same_history):
    """Predict, learn, then predict again with the new weights (as a rank-one correction)."""
    w, bias, x, y = state
    node = np.arange(len(y))
    s = y @ w + bias + row
    target = xp.where(node < 2, obs.astype(F), (1 / (1 + xp.exp(-s)))[np.maximum(node // 2 - 1, 0)])
    d = alpha * (node % 2 == action) * (target - y) * y * (1 - y)
    y2 = 1 / (1 + xp.exp(-s - d * (1 + same_history.astype(F) + x @ y)))
    w += xp.outer(x, d)
    return (w, bias + d, y, y2), d


def compiled_c(nodes, rows):
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("td_network.c"), f"{folder}/td.so"
        flags = ["-O3", "-march=native", "-ffast-math", "-fPIC", f"-DN={nodes}", f"-DH={rows}"]
        subprocess.run(["cc", *flags, "-c", source, "-o", f"{folder}/td.o"], check=True)
        subprocess.run(["cc", "-shared", f"{folder}/td.o", "-o", library, "-lm"], check=True)
        return ctypes.CDLL(library).train


def td_network(depth, history, steps):
    nodes, rows = 2 ** (depth + 1) - 2, 4**history
    alpha = F(min(0.5, 8 / nodes))
    action = np.random.default_rng(0).integers(2, size=steps)
    obs = np.cumsum(1 - 2 * action) % 5 == 0
    code = np.convolve(2 * action + obs, 4 ** np.arange(history))[:steps]
    stream = [np.ascontiguousarray(v, np.int32) for v in (action, obs, code)]

    def start():
        half = np.full(nodes, 0.5, F)
        return (np.zeros((nodes, nodes), F), np.zeros(nodes, F), half, half), np.zeros((rows, nodes), F), np.int32(0)

    def by_numpy(count):
        state, table, h = start()
        for action, obs, h2 in zip(*(v[:count] for v in stream)):
            state, d = td_step(np, alpha, state, table[h2], action, obs, h == h2)
            table[h] += d
            h = h2
        return state[3]

    def scan(events, unroll):
        # The next table row is read after this step's write, so XLA can update the table in place.
        def body(carry, event):
            (state, table, h, row), (action, obs, h2, h3) = carry, event
            state, d = td_step(jnp, alpha, state, row, action, obs, h == h2)
            table = table.at[h].add(d)
            return (state, table, h2, table[h3]), None

        events = (*events, jnp.roll(events[2], -1))
        return jax.lax.scan(body, (*start(), np.zeros(nodes, F)), events, unroll=unroll)[0][0][3]

    def by_c(count, train=compiled_c(nodes, rows)):  # noqa: B008
        out = np.zeros(nodes, F)
        train(ctypes.c_long(count), *(v.ctypes for v in stream), ctypes.c_float(alpha), out.ctypes)
        return out

    ours = Qnet(
        f"""
        actions a0, a1
        observations off, on
        question sees[path in paths(actions, {depth})] {{ when path; target on }}
        answers {{ history {history} }}
        learn td {{ step {alpha} }}
        """,
        np.append(0, action),
        np.append(0, obs),
    )

    def path(node):
        return [f"a{node % 2}", *(path(node // 2 - 1) if node > 1 else [])]

    order = [ours.network.positions[f"sees[[{', '.join(path(node))}]]"] for node in range(nodes)]
    for theirs in by_numpy(500), by_c(500), scan([v[:500] for v in stream], 1):
        assert_same(ours.answers_after(500)[order], theirs)
    return [
        ours.contender,
        Contender("numpy", lambda: by_numpy(2000), 2000),
        Contender("c", lambda: by_c(steps), steps),
        *in_jax("", scan, stream, steps, unrolls=(1, 4), batched=nodes < 200),
    ]
