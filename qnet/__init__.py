"""qnet: a language and compiler for question networks.

Names are imported on first use, so that a command loads only the libraries that it needs.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qnet.api.files import Checked as Checked
    from qnet.api.files import ExactAnswers as ExactAnswers
    from qnet.api.files import check as check
    from qnet.api.files import compile as compile
    from qnet.api.files import expand as expand
    from qnet.api.files import explain as explain
    from qnet.api.files import fmt as fmt
    from qnet.api.files import init as init
    from qnet.api.files import render as render
    from qnet.api.files import suggest as suggest
    from qnet.api.files import truth as truth
    from qnet.api.live import load as load
    from qnet.api.live import predict as predict
    from qnet.api.pictures import explore as explore
    from qnet.api.pictures import report as report
    from qnet.api.sweeps import sweep as sweep
    from qnet.api.training import train as train
    from qnet.diagnostics import Diagnostic as Diagnostic
    from qnet.diagnostics import QnetError as QnetError
    from qnet.diagnostics import Source as Source
    from qnet.learners.learner import Diverged as Diverged
    from qnet.reports.tour import Tour as Tour
    from qnet.runs.agent import Agent as Agent
    from qnet.runs.agent import Answers as Answers
    from qnet.runs.run import Interrupted as Interrupted
    from qnet.runs.run import Run as Run
    from qnet.runs.run import open_run as open_run
    from qnet.runs.scores import Scores as Scores
    from qnet.runs.sweep import Sweep as Sweep

__version__ = "0.1.0"

_EXPORTS = {
    "api.files": "Checked ExactAnswers check compile expand explain fmt init render suggest truth",
    "api.live": "load predict",
    "api.pictures": "explore report",
    "api.sweeps": "sweep",
    "api.training": "train",
    "diagnostics": "Diagnostic QnetError Source",
    "learners.learner": "Diverged",
    "reports.tour": "Tour",
    "runs.agent": "Agent Answers",
    "runs.run": "Interrupted Run open_run",
    "runs.scores": "Scores",
    "runs.sweep": "Sweep",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'qnet' has no attribute {name!r}")
        return getattr(importlib.import_module(f"qnet.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted([*_MODULES, "__version__"])
