"""The table of commands."""

from typing import Annotated

from typer import Exit, Option, Typer

import qnet
from qnet.cli import files, pictures, training

_COMMANDS = {
    "Understand a network": (files.check, files.render, files.explain, files.truth, files.expand),
    "Learn and predict": (training.train, training.predict, training.sweep, files.compile),
    "See what was learned": (pictures.report, pictures.explore),
    "Write files": (files.init, files.suggest, files.fmt, files.lsp),
}

app = Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"qnet {qnet.__version__}")
        raise Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A language and compiler for question networks."""


for _panel, _commands in _COMMANDS.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_command)
