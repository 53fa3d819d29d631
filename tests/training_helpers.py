"""Small networks and logs, and ways to run the command, for the tests of runs, the API and the CLI."""

import json
import sys
import time

import numpy as np
from typer.testing import CliRunner

from qnet.cli.app import app

COMMAND = [sys.executable, "-m", "qnet"]

RING = """world ring(5)
param depth = 3
question sees[path in paths(actions, depth)] { when path; target on }
"""
SENSORS = """signals wave = "Wave", drift = "Drift"
data { action "Move"; episode "Trip" }
answers { lags 3 }
output question soon[g in [0.5, 0.9]] { cumulant (1 - g) * wave; discount g }
output question pushed { when up; target drift }
"""
LINEAR = """world ring(5)
question total { cumulant on; discount 0.9 }
answers { activation identity }
learn td { step 0.05 }
"""
LOOP = """world ring(5)
question a { cumulant b + on; discount 0.95 }
question b { cumulant a; discount 0.95 }
"""


def write(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def sensor_columns(rows, seed=0):
    random, time_step = np.random.default_rng(seed), np.arange(rows)
    up = random.random(rows) < 0.5
    return {
        "Wave": (100 + 20 * np.sin(time_step / 4) + random.normal(0, 0.5, rows)).round(2),
        "Drift": np.append(0, np.where(up, 1.0, -1.0)[:-1]),
        "Move": np.where(up, "up", "down"),
        "Trip": time_step // 1500,
    }


def csv_text(columns):
    rows = zip(*(column.tolist() for column in columns.values()))
    return "".join(",".join(map(str, row)) + "\n" for row in [columns, *rows])


def command(*arguments, status=0, input=None):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], input=input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def command_json(*arguments, status=0):
    return json.loads(command(*arguments, "--json", status=status).stdout)


def wait_until(condition, process=None):
    deadline = time.monotonic() + 180
    while not condition():
        assert process is None or process.poll() is None, "the process ended first"
        assert time.monotonic() < deadline
        time.sleep(0.001)


def assert_same_arrays(one, other):
    assert list(one) == list(other)
    for name in one:
        np.testing.assert_array_equal(one[name], other[name], err_msg=name, strict=True)
