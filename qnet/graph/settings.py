"""What `answers { }` and `learn { }` can say, and the defaults that each rule brings.

A setting's type and `bounds` are all that is needed to parse, check and document it.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

Rule = Literal["default", "td", "recurrent_td", "rtrl", "uoro", "gradient_td"]


def _setting(default: Any, meaning: str, bounds: tuple[float, float] | None = None) -> Any:
    return field(default=default, metadata={"meaning": meaning, "bounds": bounds})


@dataclass(frozen=True)
class AnswerSettings:
    history: int = _setting(1, "one-hot window of this many action-observation pairs", (0, 64))
    weights: Literal["auto", "shared", "action", "action_observation"] = _setting(
        "auto", "one matrix for all steps, per action, or per pair; `auto` is `shared` with signals, else per pair"
    )
    activation: Literal["auto", "logistic", "identity"] = _setting(
        "auto", "`auto` gives each question one that fits its range"
    )
    recurrent: bool = _setting(True, "feed the answers back; without it, questions are auxiliary tasks")
    complement: bool = _setting(False, "also feed back 1 − y")
    centre: bool = _setting(True, "feed back logistic answers less ½")
    spare: int = _setting(8, "units beside the state's questions that answer nothing and are fed back", (0, 65536))
    fold: bool = _setting(True, "feed a very large state back as an eighth as many inputs")
    belief: int = _setting(32, "hidden states of the default rule's second opinion; 0 turns it off", (0, 1024))
    bits: bool = _setting(False, "read the observation as the bits [o; 1 − o]")
    cell: Literal["none", "rnn", "gru", "lstm"] = _setting("none", "a free recurrent cell beside the questions")
    hidden: int = _setting(32, "units of the free cell", (1, 65536))
    head: Literal["linear", "relu"] = _setting("linear", "how `output` questions are answered from the state")
    head_units: int = _setting(32, "units of the ReLU layer", (1, 65536))
    head_gradient: bool = _setting(True, "let the errors of `output` questions train the state")
    head_features: bool = _setting(True, "let the head read the features as well as the state")
    initial: Literal["zero", "normal", "glorot"] = _setting("normal", "initial weights")
    scale: bool = _setting(True, "scale signals and unbounded answers by their running statistics")
    lags: int = _setting(0, "earlier values of each signal to read", (0, 1024))
    tilings: int = _setting(0, "tilings of each signal", (0, 256))
    tiles: int = _setting(8, "tiles per tiling", (2, 4096))
    tiles_only: bool = _setting(False, "with tile coding, do not read the signals directly as well")


@dataclass(frozen=True)
class LearnSettings:
    """The setting that files spell `lambda` is `lambda_` here."""

    rule: Rule = "default"
    step: float = _setting(0.1, "step size", (0, 1e6))
    decay: float = _setting(30_000.0, "the default rule's step falls as 1/√(1 + t/decay); 0 keeps it", (0, 1e18))
    head_step: float = _setting(1.0, "step size of the head, as a multiple of `step`", (0, 1e6))
    correction_step: float = _setting(0.01, "step size of gradient TD's second weights", (0, 1e6))
    lambda_: float = _setting(1.0, "how far errors travel along continuations and question links", (0, 1))
    truncation: int = _setting(8, "steps that a gradient goes back through", (1, 100_000))
    block: int = _setting(16, "steps between updates", (1, 100_000))
    average: bool = _setting(True, "the default rule answers from averaged weights, unless there are signals")
    ratios: Literal["full", "scaled"] = _setting(
        "scaled", "weight errors by ρ, or by a multiple of ρ that is at most 1"
    )
    optimizer: Literal["whitened", "sgd", "rmsprop", "adam"] = _setting("whitened", "how a gradient becomes a change")
    loss: Literal["squared", "cross_entropy"] = _setting("cross_entropy", "loss of logistic answers")


_PUBLISHED = {"centre": False, "lambda_": 0.0, "truncation": 1, "block": 1, "optimizer": "sgd", "loss": "squared"}
_PUBLISHED |= {"tiles_only": True, "spare": 0, "fold": False, "belief": 0, "average": False}
_TD_NETWORK = _PUBLISHED | {"weights": "shared", "initial": "zero", "head_gradient": False, "step": 0.5}
_GVF_NETWORK = _PUBLISHED | {"history": 0, "bits": True, "weights": "action", "initial": "glorot"}
_GVF_NETWORK |= {"step": 0.1, "ratios": "full", "head_features": False}

RULE_DEFAULTS: dict[str, dict[str, Any]] = {
    "default": {},
    "td": _TD_NETWORK,
    "recurrent_td": _GVF_NETWORK,
    "rtrl": _GVF_NETWORK,
    "uoro": _GVF_NETWORK,
    "gradient_td": _GVF_NETWORK,
}

# What the answer network adds to a signal's own forecast is mostly noise, which large steps would chase.
_WITH_SIGNALS: dict[str, Any] = {"step": 0.04, "decay": 6000.0}
# With more signals than this, the others say as much as lags and tiles would, at far less cost.
_FEW_SIGNALS = 16


def rule_defaults(rule: str, signals: int) -> dict[str, Any]:
    """The settings in which a rule, on this many signals, departs from the fields' own defaults."""
    if rule != "default" or not signals:
        return RULE_DEFAULTS[rule]
    return RULE_DEFAULTS[rule] | _WITH_SIGNALS | ({"lags": 3, "tilings": 4} if signals <= _FEW_SIGNALS else {})
