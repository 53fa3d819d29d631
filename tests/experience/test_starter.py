import numpy as np
import pytest
from log_tools import joined, open_log

from qnet.analysis.checks import check_network
from qnet.diagnostics import QnetError
from qnet.experience.starter import starter_source
from qnet.experience.tables import write_table


def started(path):
    log, network = open_log(path, starter_source(path))
    assert not [found for found in check_network(network) if found.severity != "note"]
    assert joined(log.chunks(network)).size == log.rows
    return network


def test_columns_are_sorted_by_what_they_hold(tmp_path):
    random, row = np.random.default_rng(0), np.arange(2000)
    kept = {
        "Torque (N·m)": random.normal(size=2000),
        "warming": (row / 100 + random.normal(size=2000) / 10).round(1),
        "gas": np.where(row % 50 == 0, -200, random.uniform(1, 9, 2000)),
        "on time": row % 7 < 3,
        "cycle time": random.integers(8, 11, 2000),
        **{
            name: random.normal(size=2000)
            for name in ("x", "steps", "if", "reward", "2nd", 'a "b"', "a_b", "温度", "%")
        },
    }
    skipped = {
        "Timestamp": random.uniform(1, 2, 2000).cumsum(),
        "counter": row % 500,
        "lap": row // 30,
        "fixed": np.where(row == 0, -1, 5),
        "empty": [None] * 2000,
        "remark": random.choice(["fine", "odd"], 2000),
        "Trial": row // 500,
        "Action": random.choice(["left", "right"], 2000),
        "prob": [0.5] * 2000,
    }
    write_table(tmp_path / "log.csv", skipped | kept)
    network = started(tmp_path / "log.csv")
    columns = network.columns
    assert list(columns.signals.values()) == list(kept)
    assert (columns.action, columns.episode, columns.probability, columns.missing) == (
        "Action",
        "Trial",
        "prob",
        (-200,),
    )
    assert {question.discount.value for question in network.questions} == {1 - 1 / 4, 1 - 1 / 16}


def test_words_in_the_place_of_readings_are_declared_missing_and_mangled_numbers_are_not(tmp_path):
    level = np.random.default_rng(0).normal(size=900).round(2).tolist()
    level[400], level[500], level[600] = "ERR", "#DIV/0!", -999
    write_table(tmp_path / "log.csv", {"level": level, "Heater": ["on", "off", "off"] * 300})
    assert started(tmp_path / "log.csv").columns.missing == (-999, "ERR", "#DIV/0!")
    assert 'block: action "Heater"' in starter_source(tmp_path / "log.csv")
    write_table(tmp_path / "log.csv", {"level": [*level, "1..5"]})
    with pytest.raises(QnetError, match="row 901"):
        started(tmp_path / "log.csv")


def test_names_alone_do_not_make_actions_or_episodes(tmp_path):
    random = np.random.default_rng(0)
    write_table(tmp_path / "log.csv", {"command": random.normal(size=99), "run": random.integers(0, 2, 99)})
    columns = started(tmp_path / "log.csv").columns
    assert (columns.action, columns.episode, list(columns.signals)) == (None, None, ["command", "run"])


def test_a_log_of_symbols(tmp_path):
    write_table(tmp_path / "log.csv", {"action": ["a", "b", "b"] * 100, "observation": ["on", "off"] * 150})
    assert [question.name for question in started(tmp_path / "log.csv").questions] == ["soon[off, 4]", "soon[on, 4]"]
    assert "actions a, b\nobservations off, on\n" in starter_source(tmp_path / "log.csv")


def test_a_log_with_nothing_to_predict(tmp_path):
    write_table(tmp_path / "log.csv", {"step": range(100), "level": [1] * 100})
    with pytest.raises(QnetError, match="constant: level"):
        starter_source(tmp_path / "log.csv")


@pytest.mark.parametrize(
    ("name", "signals", "action", "episode"),
    [
        ("critterbot_wandering.crtrlog", 59, None, None),
        ("sensor_readings_24.csv", 24, "Command", None),
        ("gvfod_robot_arm.csv", 4, None, "Run"),
        ("ur3_cobotops.csv", 21, None, None),
    ],
)
def test_public_logs(public_data, name, signals, action, episode):
    columns = started(public_data / "logs" / name).columns
    assert (len(columns.signals), columns.action, columns.episode) == (signals, action, episode)


@pytest.mark.parametrize("clock", [list(range(20)), [f"2024-03-{day + 1:02d}" for day in range(20)]])
def test_a_log_with_the_newest_row_first_gets_a_warning(tmp_path, clock):
    for order in (1, -1):
        write_table(tmp_path / "log.csv", {"time": clock[::order], "x": np.sin(np.arange(20))})
        assert ("time runs backwards" in starter_source(tmp_path / "log.csv")) == (order < 0)
    assert "x" in started(tmp_path / "log.csv").symbols.signals
