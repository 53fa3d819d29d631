"""The published rules, written naively from their equations. Nothing here comes from the compiler.

Derivatives are complex-step differences, which are exact to rounding. The model takes a batch of weight vectors, so
one pass gives a whole Jacobian.
"""

import numpy as np

from qnet.analysis.ranges import answer_ranges
from qnet.experience.chunk import FIRST, TERMINAL
from qnet.graph.expressions import evaluate


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def jacobian(function, theta):
    """[output, weight]"""
    return function(theta + 1e-30j * np.eye(len(theta))).imag.T * 1e30


class Model:
    """The answer network as a function of one flat vector of weights."""

    def __init__(self, network, weights):
        self.network, self.settings = network, network.answers
        self.shapes = {name: array.shape for name, array in weights.items()}
        ends = np.cumsum([array.size for array in weights.values()])
        self.places = {name: slice(end - weights[name].size, end) for name, end in zip(weights, ends)}
        low, high = answer_ranges(network)
        stretched = np.isfinite(low) & np.isfinite(high) & (self.settings.activation == "auto")
        self.logistic = stretched | (self.settings.activation == "logistic")
        self.low = np.where(stretched, low, 0)
        self.span = np.where(stretched, high, 1) - self.low

    def flatten(self, weights):
        return np.concatenate([np.ravel(weights[name]) for name in self.shapes])

    def features(self, episode):
        """What the network reads after these events, which begin an episode."""
        settings, symbols = self.settings, self.network.symbols
        columns = self.network.columns
        # A log's column has one more symbol, for a missing cell. A missing symbol is read as the last.
        actions = max(1, len(symbols.actions) + (columns.action is not None))
        observations = max(1, len(symbols.observations) + (columns.observation is not None))
        taken = [0] + [event.action % actions for event in episode[1:]]
        pairs = [a * observations + event.observation % observations for a, event in zip(taken, episode)]
        slots = {"shared": 1, "action": actions, "action_observation": actions * observations}[settings.weights]
        slot = None if slots == 1 else taken[-1] if settings.weights == "action" else pairs[-1]
        window, dense = None, {}
        if settings.history and actions * observations > 1:
            window = sum(pair * (actions * observations) ** k for k, pair in enumerate(pairs[::-1][: settings.history]))
        if settings.bits and symbols.observations:
            bits = 1.0 * (np.arange(len(symbols.observations)) == episode[-1].observation)
            dense["bits"] = np.concatenate([bits, 1 - bits])
        if symbols.signals:
            held = [np.zeros(len(symbols.signals))]
            for event in episode:
                held.append(np.where(np.isnan(event.signals), held[-1], event.signals))
            dense["signals"] = np.concatenate([held[max(1, len(episode) - k)] for k in range(settings.lags + 1)])
            if settings.tilings:
                shifted = (
                    np.clip(held[-1], 0, 1)[:, None] * settings.tiles + np.arange(settings.tilings) / settings.tilings
                )
                dense["tiles"] = np.eye(settings.tiles + 1)[shifted.astype(int)].ravel()
                if settings.tiles_only:
                    del dense["signals"]
        return slot, window, dense

    def step(self, theta, state, episode):
        """The next state, and every question's sum and activation. Each has a row per row of `theta`."""
        settings, size, batch = self.settings, self.network.state_size, len(theta)
        features = self.features(episode)
        if len(episode) == 1:
            state = {"state": 0.5 * self.logistic[:size], **dict.fromkeys("hc", np.zeros(settings.hidden))}

        def layer(name, inputs, slot=None, window=None, dense=None):
            def weights(source, row):
                key = f"weights_{source}_to_{name}"
                whole = theta[:, self.places[key]].reshape(batch, *self.shapes[key])
                return whole if row is None else whole[:, row]

            total = weights("bias", slot) + (0 if window is None else weights("window", window))
            for source, x in (inputs | (dense or {})).items():
                total = total + (x[..., None] * weights(source, None if source == "tiles" else slot)).sum(axis=1)
            return total

        def fed(y):
            if not (settings.recurrent and size):
                return {}
            return {"state": y, "complement": 1 - y} if settings.complement else {"state": y}

        def gate(name, h):
            return layer(name, {"hidden": h, **fed(state["state"])}, *features)

        h, c = state["h"], state["c"]
        if settings.cell == "rnn":
            h = np.tanh(gate("recurrent", h))
        elif settings.cell == "gru":
            z = sigmoid(gate("update", h))
            h = z * h + (1 - z) * np.tanh(gate("candidate", sigmoid(gate("reset", h)) * h))
        elif settings.cell == "lstm":
            c = sigmoid(gate("forget", h) + 1) * c + sigmoid(gate("admit", h)) * np.tanh(gate("candidate", h))
            h = sigmoid(gate("expose", h)) * np.tanh(c)
        cell = {} if settings.cell == "none" else {"hidden": h}

        sums = layer("state", fed(state["state"]) | cell, *features) if size else np.zeros((batch, 0))
        y = np.where(self.logistic[:size], sigmoid(sums), sums)
        if size < len(self.network.questions):
            inputs = {name: x if settings.head_gradient else x.real for name, x in (cell | fed(y)).items()}
            read = features if settings.head_features or not inputs else ()
            if settings.head == "relu":
                units = layer("relu", inputs, *read)
                inputs, read = {"relu": np.where(units.real > 0, units, 0)}, ()
            sums = np.hstack([sums, layer("output", inputs, *read)])
        return {"state": y, "h": h, "c": c}, sums, np.where(self.logistic, sigmoid(sums), sums)

    def unroll(self, theta, state, episodes):
        for episode in episodes:
            state, sums, activation = self.step(theta, state, episode)
        return state, sums, activation


def transition(network, before, after, y, y_next):
    """Each question's δ, whether it counts, and its importance weight."""
    y_next = y_next * (after.boundary != TERMINAL)

    def read(leaf):
        kind = leaf.op.removeprefix("previous_")
        event, answers = (after, y_next) if kind == leaf.op else (before, y)
        if kind in ("action", "observation"):
            return np.nan if getattr(event, kind) < 0 else getattr(event, kind) == leaf.value
        return event.reward if kind == "reward" else (answers if kind == "answer" else event.signals)[leaf.value]

    rows = []
    for i, question in enumerate(network.questions):
        c, z, beta, gamma = (
            float(evaluate(expr, read))
            for expr in (question.cumulant, question.target, question.until, question.discount)
        )
        target = c + (beta * z if beta != 0 else 0) + ((1 - beta) * gamma * y_next[i] if beta != 1 else 0)
        error = (target - y[i], 1) if np.isfinite(target) else (0, 0)
        teaches = after.boundary != FIRST and after.probability != 0
        rows.append((*error, _weight(network, question, before, after, read)) if teaches else (0, 0, 0))
    return np.array(rows, float).T


def _weight(network, question, before, after, read):
    if question.when is None:
        return 1
    chances = [float(evaluate(chance, read)) for chance in question.when]
    if after.action < 0 or np.isnan(chances[after.action]):
        return 0
    act = network.behaviour.act
    behaviour = (
        after.probability if after.probability > 0 else act[after.mode, max(before.observation, 0), after.action]
    )
    ratio = chances[after.action] / behaviour
    if network.learn.ratios == "full":
        return ratio
    if all(chance.op != "constant" or chance.value in (0, 1) for chance in question.when):
        return chances[after.action]
    return ratio / np.max(chances / act.min(axis=(0, 1)))


def links(network, before, after, y, y_next):
    """∂target_i/∂y_j for targets that are affine in the next answers, or 0 where it hangs on a missing observation."""
    before, after = (
        event._replace(signals=np.nan_to_num(event.signals), reward=np.nan_to_num(event.reward))
        for event in (before, after)
    )
    slopes = []
    for seen in range(max(1, len(network.symbols.observations))) if after.observation < 0 else [after.observation]:
        filled, moves = after._replace(observation=seen), np.eye(len(y) + 1, len(y), -1)
        errors = np.array([transition(network, before, filled, y, y_next + move)[0] for move in moves])
        slopes.append((errors[1:] - errors[0]).T)
    return np.where(np.isclose(slopes[0], slopes[-1]), slopes[0], 0)


class Learner:
    """`td`, `recurrent_td` and `gradient_td`, with a full trace of every weight for every question."""

    def __init__(self, network, weights):
        self.network, self.learn, self.model = network, network.learn, Model(network, weights)
        self.theta = self.model.flatten(weights)
        self.w = np.zeros_like(self.theta)
        self.traces = np.zeros((len(network.questions), len(self.theta)))
        self.links = np.zeros((len(network.questions),) * 2)
        self.mean, self.square, self.updates = np.zeros((3, len(self.theta)))
        self.step_sizes = self.learn.step * self.model.flatten(
            {
                name: np.full(shape, self.learn.head_step if name.endswith(("_relu", "_output")) else 1)
                for name, shape in self.model.shapes.items()
            }
        )
        self.episodes, self.states, self.answers = [], {-1: None}, {}

    def run(self, first, last):
        """Compute these steps with the weights as they are."""
        for t in range(first, last + 1):
            self.states[t], _, activation = self.model.step(self.theta[None], self.states[t - 1], self.episodes[t])
            self.answers[t] = self.model.low + self.model.span * activation[0]

    def gradients(self, first, last, theta):
        """Of each question's activation at `last`, or for cross-entropy its sum, back to the step `first`."""
        which = 1 if self.learn.loss == "cross_entropy" else 2
        state, episodes = self.states[first - 1], self.episodes[first : last + 1]
        return jacobian(lambda batch: self.model.unroll(batch, state, episodes)[which], theta)

    def step(self, event, learning=True):
        t, learn = len(self.episodes), self.learn
        self.episodes.append([event] if t == 0 or event.boundary == FIRST else [*self.episodes[-1], event])
        first = max(0, t - learn.truncation)
        if t == 0 or not learning:
            self.run(t, t)
            self.traces *= 0
            return self.answers[t] * (event.boundary != TERMINAL)
        self.run(t if learn.rule == "td" else first, t)
        moment = (self.network, self.episodes[t - 1][-1], event, self.answers[t - 1], self.answers[t])
        delta, counts, weight = transition(*moment)
        phi = self.gradients(first, t - 1, self.theta)
        if learn.rule == "gradient_td":
            direction = self.gradient_td(
                first, t, phi, delta / self.model.span, counts, weight * counts, links(*moment)
            )
        else:
            inherited = learn.lambda_ * self.links.T @ self.traces
            self.traces = weight[:, None] * (phi / self.model.span[:, None] + inherited)
            self.links = links(*moment) if learn.lambda_ else self.links
            direction = delta @ self.traces
        self.theta = self.theta + self.step_sizes * self.optimize(direction, self.rows_read(first, t - 1))
        if learn.rule == "td":
            self.run(t, t)
        return self.answers[t] * (event.boundary != TERMINAL)

    def gradient_td(self, first, t, phi, delta, counts, rho, links):
        span, w, h = self.model.span, self.w, 1e-5
        target_gradients = (links * span / span[:, None]) @ self.gradients(first, t, self.theta)
        ahead, behind = (self.gradients(first, t - 1, self.theta + side * h * w) for side in (1, -1))
        psi = (counts * (rho * delta - phi @ w)) @ (ahead - behind) / (2 * h)
        self.w = w + self.learn.correction_step * (rho * (delta - phi @ w)) @ phi
        return (rho * delta) @ phi - (rho * (phi @ w)) @ target_gradients - psi

    def rows_read(self, first, last):
        """A matrix per action moves, and its averages age, only on the steps that read it."""
        slots = [self.model.features(episode)[0] for episode in self.episodes[first : last + 1]]
        read = {name: np.ones(shape, bool) for name, shape in self.model.shapes.items()}
        for name, mask in read.items():
            if slots[0] is not None and name.endswith("_state"):
                mask[np.setdiff1d(range(len(mask)), slots)] = False
        return self.model.flatten(read)

    def optimize(self, direction, read):
        if self.learn.optimizer == "sgd":
            return direction
        decay = 0.999 if self.learn.optimizer == "adam" else 0.99
        self.updates += read
        self.mean += read * 0.1 * (direction - self.mean)
        self.square += read * (1 - decay) * (direction**2 - self.square)
        updates = np.maximum(self.updates, 1)
        mean = self.mean / (1 - 0.9**updates) if self.learn.optimizer == "adam" else direction
        return read * mean / (np.sqrt(self.square / (1 - decay**updates)) + 1e-4)


def forward_view(network, weights, events, truncation):
    """Σ_t (λ-return − y_t) ∇y_t with the weights held still, in units of the step size."""
    learner = Learner(network, weights)
    for event in events:
        learner.step(event, learning=False)
    total, later = 0, np.zeros(len(network.questions))
    for t in reversed(range(len(events) - 1)):
        moment = (network, events[t], events[t + 1], learner.answers[t], learner.answers[t + 1])
        delta, _, weight = transition(*moment)
        error = delta + network.learn.lambda_ * links(*moment) @ later
        total += (weight * error / learner.model.span) @ learner.gradients(max(0, t + 1 - truncation), t, learner.theta)
        later = weight * error
    return total
