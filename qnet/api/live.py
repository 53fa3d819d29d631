"""Using a network: in the user's own loop, or over a log."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from qnet.api.files import Overrides
from qnet.api.training import counts
from qnet.diagnostics import Diagnostic, QnetError, fault
from qnet.runs.agent import Agent
from qnet.runs.folder import protect
from qnet.runs.run import Progress, open_run
from qnet.runs.setup import Data, File, WorldChoice, prepare, run_folder
from qnet.runs.stored import RUN, amended

_CHECKPOINT_SECONDS = 10


def load(
    file: File, *, world: WorldChoice = None, set: Overrides = None, data: Data = None, seed: int = 0, run: int = 0
) -> Agent:
    """An untrained agent from a .qnet file, or from a run folder one with what run number `run` learned.

    `data` only supplies the names of signals, actions and observations that the file leaves to its log.
    """
    if (folder := run_folder(file)) and world is None and not set:
        return open_run(folder).agent(run)
    setup = prepare(file, world, set, data)
    return Agent(setup.network, setup.overrides, **counts(seed=seed))


def predict(
    folder: str | os.PathLike[str],
    data: Data,
    out: str | Path = "-",
    *,
    learn: bool = False,
    save: str | Path | None = None,
    overwrite: bool = False,
    run: int = 0,
    score: str | Sequence[str] = (),
    columns: Overrides = None,
    progress: Progress | None = None,
    notify: Callable[[Diagnostic], None] | None = None,
) -> int:
    """Write a run's answers after each row of a log to a table, or with "-" to standard output. Returns the rows.

    With `learn` it goes on learning, and `save` is a run folder that keeps the result. `columns` amends entries of
    the file's `data` block. The rows answered and what was learned are also kept after Ctrl-C.
    """
    from qnet.experience.logs import Log
    from qnet.experience.tables import TableWriter, require_table_name
    from qnet.learners.learner import Diverged

    if save is not None and not learn:
        raise fault("usage", "there is nothing new to save without learning", help="add --learn")
    protect(out, data)
    require_table_name(out)
    agent = open_run(folder).agent(run)
    if save is not None:
        RUN.require_free(Path(save), overwrite=overwrite)
    log, shown = Log(data, amended(agent.network.columns, columns or {})), agent.shown(score)
    for note in log.findings(agent.network):
        if notify:
            notify(note)
    rows, stopped, saved_at = 0, None, time.monotonic()
    with TableWriter(out, ["row" if "row" not in shown else "row number", *shown]) as table:
        try:
            for answers in agent.answer_blocks(log, list(shown.values()), learn=learn):
                table.write(np.column_stack([np.arange(rows, rows + len(answers)) + 1, answers]))
                rows += len(answers)
                if progress:
                    progress(rows, log.rows)
                if save is not None and log.rows is None and time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                    agent.save(save, overwrite=overwrite)
                    overwrite, saved_at = True, time.monotonic()
        except Diverged:
            raise
        except (KeyboardInterrupt, BrokenPipeError, QnetError) as error:
            # A file can be read again, but a stream's earlier lines are gone.
            if isinstance(error, QnetError) and (log.rows is not None or not rows):
                raise
            stopped = error
    if save is not None and (rows or not stopped):
        agent.save(save, overwrite=overwrite)
    if stopped:
        raise stopped
    return rows
