"""The `qnet` command: a thin shell over the Python API."""


def main() -> None:
    from qnet.cli.app import app

    app(prog_name="qnet")
