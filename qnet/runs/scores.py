"""How well one run did, and which questions count."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnet.diagnostics import did_you_mean, fault
from qnet.graph.network import Network

Table = Mapping[str, Any]
"""Arrays of equal length, by name."""

COUNTS = "returns", "censored", "returns_last_third", "censored_last_third"
"""The columns that tell how many of a question's returns were scored, and how many were left out."""


@dataclass(frozen=True, eq=False)
class Scores:
    """Errors of one run. They are over the last tenth of its steps, and NaN where nothing could be scored."""

    seed: int
    steps: int
    rmse: float
    """Pooled over steps and scored questions."""
    mean_rmse: float
    """The mean over steps of each step's RMSE, which papers on GVF networks report. NaN against returns."""
    questions: Table = field(repr=False)
    """`question` and `rmse`; against returns, also the errors of the naive forecasts and COUNTS."""
    curve: Table = field(repr=False)
    """`step`, and since the point before: `rmse`, and either `mean_rmse` or the naive forecasts' errors."""
    trace: Table = field(default_factory=dict, repr=False)
    """Against returns, a late stretch of a few questions: `question`, `step`, `prediction` and `return`."""

    @property
    def errors(self) -> dict[str, float]:
        """The RMSE of each scored question, by name."""
        return dict(zip(self.questions["question"].tolist(), self.questions["rmse"].tolist()))

    def as_json(self) -> dict[str, Any]:
        return plain(vars(self))

    @staticmethod
    def from_json(saved: Mapping[str, Any]) -> "Scores":
        rmse, mean_rmse = _column([saved["rmse"], saved["mean_rmse"]]).tolist()
        tables = [{name: _column(v) for name, v in saved[table].items()} for table in ("questions", "curve", "trace")]
        return Scores(int(saved["seed"]), int(saved["steps"]), rmse, mean_rmse, *tables)


def _column(values: Sequence[Any]) -> NDArray[Any]:
    return np.array([math.nan if value is None else value for value in values])


def plain(value: Any) -> Any:
    """`value` as strict JSON holds it, with null for numbers that are not finite."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        return (np.where(np.isfinite(value), value, np.array(None)) if value.dtype.kind == "f" else value).tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def stacked(tables: Sequence[Table], labels: Sequence[Mapping[str, Any]]) -> Table:
    """One tidy table of several with the same columns, the rows of each led by its labels."""
    if not tables:
        return {}
    lengths = [len(next(iter(table.values()))) for table in tables]
    leading = {name: np.repeat([label[name] for label in labels], lengths) for name in labels[0]}
    return leading | {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def declared_questions(network: Network) -> dict[str, int]:
    """Positions by name, without the links that chains added."""
    return {name: position for name, position in network.positions.items() if network.questions[position].declared}


def scored_questions(network: Network, wanted: str | Sequence[str] = ()) -> dict[str, int]:
    """The declared questions that `wanted` names, by family or singly; else the outputs; else all."""
    declared = declared_questions(network)
    if not wanted:
        return {name: at for name, at in declared.items() if network.questions[at].output} or declared
    families = {name: name.partition("[")[0] for name in declared}
    chosen: dict[str, int] = {}
    for choice in [wanted] if isinstance(wanted, str) else wanted:
        spelling = choice.replace(" ", "")
        found = {name: at for name, at in declared.items() if spelling in (families[name], name.replace(" ", ""))}
        if not found:
            known = list(dict.fromkeys(families.values()))
            nearest = did_you_mean(choice, declared if "[" in choice else known)
            raise fault(
                "unknown-name",
                f"there is no question or family `{choice}`",
                file=network.source.name,
                help=nearest or f"the file declares {', '.join(known[:12])}",
            )
        chosen |= found
    return chosen
