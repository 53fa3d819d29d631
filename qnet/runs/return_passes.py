"""The passes over a window of events that find its returns and score forecasts of them."""

import numpy as np
from numpy.typing import NDArray

from qnet.experience.chunk import FIRST, TERMINAL
from qnet.machine_code import compiled
from qnet.runs.return_terms import NEGLIGIBLE, Nodes

Floats = NDArray[np.float64]

# Rows of the sums in a bin. The first three are weighted squared errors.
LEARNED, MEAN, STAYS, WEIGHT, COUNTED, CENSORED = range(6)
SUMS = 6

MOST_MISSING = 0.25
"""The share of a discounted return that may fall on missing values, which are then stepped over."""
_HEAVIEST = 1e30


@compiled
def still_forecasts(nodes: Nodes, terms: Floats, last: Floats, out: Floats) -> None:
    """Each return if every step from now on were like this one. Where that is unknown or infinite, the last stands."""
    base, keep, _, first_link, source, factor, _, _, _ = nodes
    for t in range(len(terms)):
        for i in range(len(base)):
            paid = terms[t, base[i]]
            for link in range(first_link[i], first_link[i + 1]):
                if terms[t, factor[link]] != 0:
                    paid += terms[t, factor[link]] * last[source[link]]
            room = 1 - terms[t, keep[i]]
            if room > 0 and np.isfinite(paid):
                last[i] = paid / room
            elif room <= 0:
                last[i] = 0 if paid == 0 else np.nan
            out[t, i] = last[i]


@compiled
def find_returns(
    nodes: Nodes,
    terms: Floats,
    boundary: NDArray[np.int32],
    probability: NDArray[np.float32],
    still: Floats,
    returns: Floats,
    weights: Floats,
    delays: NDArray[np.int32],
) -> None:
    """Fill, for the first rows and the scored questions, each return, its weight, and the steps until it is known.

    Going backwards, each node carries a weight w with mean 1 and a weighted return m whose mean is the true answer.
    The return is m / w, and NaN where it is censored.
    """
    base, keep, chance, first_link, source, factor, horizon, looped, scored = nodes
    size = len(base)
    m, w, unresolved, delay = (
        np.zeros((2, size)),
        np.zeros((2, size)),
        np.zeros((2, size)),
        np.zeros((2, size), np.int64),
    )
    for t in range(len(terms) - 1, -1, -1):
        now, later = t & 1, 1 - (t & 1)
        cut = t + 1 == len(terms) or boundary[t + 1] == FIRST or probability[t + 1] == 0
        for i in range(size):
            if boundary[t] == TERMINAL:
                m[now, i], w[now, i], unresolved[now, i], delay[now, i] = 0, 1, 0, 0
                continue
            # A censored tail is filled with "stays as it is", so that an offset in the signal is not cut off with it.
            value, weight, left, steps = still[t, i] if np.isfinite(still[t, i]) else 0.0, 1.0, 1.0, 0
            ratio = np.nan if cut else 1.0 if chance[i] < 0 else terms[t + 1, chance[i]] / probability[t + 1]
            if ratio == 0:
                value, weight, left = 0.0, 0.0, 0.0
            elif ratio > 0:
                k = terms[t + 1, keep[i]]
                linked = linked_weight = linked_left = share = 0.0
                for link in range(first_link[i], first_link[i + 1]):
                    amount, j = terms[t + 1, factor[link]], source[link]
                    if amount != 0:
                        linked += amount * m[later, j]
                        linked_weight += abs(amount) * w[later, j]
                        linked_left += abs(amount) * unresolved[later, j]
                        share += abs(amount)
                        steps = max(steps, delay[later, j])
                paid_weight = linked_weight / share if share > 0 else 1.0
                carried = abs(k)
                if carried >= 1:
                    carried = 0.5 if share > 0 else 1.0
                    paid_weight = (1 - carried) * paid_weight + carried * w[later, i]
                    mixed = paid_weight
                else:
                    mixed = (1 - carried) * paid_weight + carried * w[later, i]
                paid = terms[t + 1, base[i]] * paid_weight + linked
                # Around a loop, what is unresolved fades by the links' factors, as it does by a discount.
                whole = max(share, 1 - carried) if looped[i] else share
                linked_left = linked_left / whole if share > 0 else 0.0
                if k != 0:
                    steps = max(steps, delay[later, i])
                if np.isfinite(paid + k):
                    value, weight = ratio * (paid + k * m[later, i]), ratio * mixed
                    left = (1 - carried) * linked_left + carried * unresolved[later, i]
                elif 0 < k < 1:
                    value, weight = ratio * m[later, i], ratio * w[later, i]
                    left = (1 - k) * NEGLIGIBLE / MOST_MISSING + k * unresolved[later, i]
                if weight > _HEAVIEST:
                    value, weight = value * (_HEAVIEST / weight), _HEAVIEST
            if abs(value) < 1e-200:
                value = 0.0
            m[now, i], w[now, i], unresolved[now, i] = value, weight, left if left > 1e-12 else 0.0
            delay[now, i] = min(steps + 1, horizon[i])
        if t < len(returns):
            for q in range(len(scored)):
                i = scored[q]
                known = unresolved[now, i] <= NEGLIGIBLE
                weights[t, q] = w[now, i] if known else np.nan
                returns[t, q] = m[now, i] / w[now, i] if known and w[now, i] > 0 else np.nan
                delays[t, q] = delay[now, i]


@compiled
def score_rows(
    start: int,
    boundary: NDArray[np.int32],
    answers: NDArray[np.float32],
    still: Floats,
    scored: NDArray[np.int64],
    returns: Floats,
    weights: Floats,
    delays: NDArray[np.int32],
    due: Floats,
    seen: Floats,
    width: int,
    bins: Floats,
) -> None:
    """Add rows to their bins. A return waits in the ring `due` until it is known, and then joins the totals `seen`."""
    ring = len(due)
    for t in range(len(returns)):
        slot, sums = (start + t) % ring, bins[(start + t) // width]
        for q in range(len(scored)):
            seen[0, q] += due[slot, 0, q]
            seen[1, q] += due[slot, 1, q]
            due[slot, 0, q] = due[slot, 1, q] = 0
            weight, value = weights[t, q], returns[t, q]
            if boundary[t] == TERMINAL or weight == 0:
                continue
            if np.isnan(weight):
                sums[CENSORED, q] += 1
                continue
            # Each naive forecast stands in for the other until it has a value of its own.
            stays = still[t, scored[q]]
            mean = seen[1, q] / seen[0, q] if seen[0, q] > 0 else stays if np.isfinite(stays) else 0.0
            if not np.isfinite(stays):
                stays = mean
            sums[LEARNED, q] += weight * (answers[t, q] - value) ** 2
            sums[MEAN, q] += weight * (mean - value) ** 2
            sums[STAYS, q] += weight * (stays - value) ** 2
            sums[WEIGHT, q] += weight
            sums[COUNTED, q] += 1
            when = slot + min(delays[t, q], ring - 1)
            when -= ring if when >= ring else 0
            due[when, 0, q] += weight
            due[when, 1, q] += weight * value
