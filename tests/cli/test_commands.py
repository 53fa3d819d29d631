import csv
import importlib.util
import io
import os
import subprocess
import sys
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from training_helpers import (
    COMMAND,
    LINEAR,
    LOOP,
    RING,
    SENSORS,
    command,
    command_json,
    csv_text,
    sensor_columns,
    write,
)

import qnet
from qnet.cli import options


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = {"ring.qnet": RING, "loop.qnet": LOOP, "linear.qnet": LINEAR, "sensors.qnet": SENSORS}
    for name, text in (texts | {"broken.qnet": "question {", "log.csv": csv_text(sensor_columns(600))}).items():
        write(tmp_path / name, text)


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_check():
    assert command("check", "ring.qnet").stdout.startswith("ring.qnet: 14 questions, ")
    assert command_json("check", "ring.qnet", "--set", "depth=4", "--world", "ring(8)")["questions"] == 30
    result = command("check", "loop.qnet", status=1)
    assert "error[cycle]" in result.stderr and "error[cycle]" not in result.stdout


@pytest.mark.parametrize(("file", "questions"), [("loop.qnet", 2), ("broken.qnet", 0), ("absent.qnet", 0)])
def test_check_prints_json_for_files_with_errors(file, questions):
    result = command_json("check", file, status=1)
    assert result["questions"] == questions
    assert {"severity", "code", "message", "line", "column"} <= set(result["diagnostics"][0])


@pytest.mark.parametrize("name", ["compile", "truth", "train", "render", "explain", "expand", "fmt"])
def test_a_fault_is_status_1_with_json(name):
    assert command_json(name, "broken.qnet", status=1)["diagnostics"][0]["severity"] == "error"
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        "check",
        "check ring.qnet --set depth",
        "train ring.qnet --steps 0",
        "train ring.qnet --steps 2.5",
        "train ring.qnet --world ring(5) --data log.csv",
        "train ring.qnet --resume --overwrite",
        "compile ring.qnet --target fortran",
        "sweep ring.qnet --grid depth",
        "sweep ring.qnet --grid depth=3 --resume --overwrite",
        "predict run --data log.csv --save other",
    ],
)
def test_wrong_usage_is_status_2(arguments):
    assert command(*arguments.split(), status=2).stdout == ""


def test_truth():
    result = command_json("truth", "ring.qnet")
    assert len(result["states"]) == 5 and len(result["answers"]) == 14
    assert result["answers"]["sees[[next]]"] == [0, 0, 0, 0, 1]
    assert "sees[[next, next]]" in command("truth", "ring.qnet").stdout


def test_render_draws_a_file_with_a_cycle():
    assert "error[cycle]" in command("render", "loop.qnet").stderr
    assert "<svg" in Path("loop.svg").read_text()


@pytest.mark.parametrize("name", ["compile", "expand", "render"])
def test_no_output_replaces_its_input(name):
    assert "would overwrite" in command(name, "ring.qnet", "-o", "./ring.qnet", status=1).stderr
    assert Path("ring.qnet").read_text() == RING


def test_train_and_then_the_commands_that_take_its_folder():
    result = command_json("train", "ring.qnet", "--steps", "2e4", "--runs", 2, "--score", "sees")
    assert len(result["rmse"]) == 2 and result["steps_per_second"] > 0 and result["out"] == str(Path("runs/ring-1"))
    assert command_json("check", "runs/ring-1")["questions"] == 14
    command("render", "runs/ring-1", "-o", "run.svg")
    command("compile", "runs/ring-1", "-o", "module.py")
    spec = importlib.util.spec_from_file_location("module", "module.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert module.load("runs/ring-1/weights-0.npz") is not None


def test_train_prints_a_table_and_keeps_messages_off_standard_output():
    result = command("train", "ring.qnet", "--steps", 500, "--runs", 2, "--world", "ring(9)")
    assert "median" in result.stdout and "sees[[" in result.stdout
    assert "warning[insufficient]" in result.stderr and "warning" not in result.stdout
    assert command_json("train", "ring.qnet", "--world", "ring(9)", "--resume")["out"] == str(Path("runs/ring-1"))


def test_divergence_is_status_1():
    result = command("train", "linear.qnet", "--set", "learn.step=100", "--steps", 5000, status=1)
    assert "`total`" in result.stderr and "help:" in result.stderr
    assert not Path("runs/linear-1").exists()


def test_flags_name_the_columns_of_a_log():
    write(Path("bare.qnet"), "output question next[s in signals, a in actions] { when a; target s }\nlearn td")
    flags = ["--action", "Move", "--episode", "Trip", "--missing", "-200", "--signal", "w=Wave", "--signal", "Drift"]
    result = command_json("train", "bare.qnet", "--data", "log.csv", *flags)
    assert set(result["errors"]) == {"next[w, down]", "next[w, up]", "next[Drift, down]", "next[Drift, up]"}
    assert qnet.open_run(result["out"]).network.columns.action == "Move"


def test_from_init_to_predictions():
    command("init", "log.csv", "-o", "starter.qnet")
    assert "--overwrite" in command("init", "log.csv", "-o", "starter.qnet", status=1).stderr
    assert "beat both naive forecasts" in command("train", "starter.qnet", "--data", "log.csv", "--out", "run").stdout
    assert Path("run/predictions.png").exists()
    assert command_json("predict", "run", "--data", "log.csv", "-o", "out.parquet")["rows"] == 600
    assert Path("out.parquet").read_bytes().startswith(b"PAR1")
    assert "would overwrite" in command("predict", "run", "--data", "log.csv", "-o", "log.csv", status=1).stderr


def test_a_missing_flag_adds_to_the_markers_of_the_file():
    write(Path("marked.qnet"), SENSORS.replace('"Trip"', '"Trip"; missing -999'))
    for name, gaps in (("blank.csv", ["", ""]), ("marked.csv", ["-999", "ERR"])):
        columns = sensor_columns(600)
        columns["Wave"] = columns["Wave"].astype(str)
        columns["Wave"][[100, 580]] = gaps
        write(Path(name), csv_text(columns))
    blank = command_json("train", "marked.qnet", "--data", "blank.csv", "--out", "run")
    marked = command_json("train", "marked.qnet", "--data", "marked.csv", "--missing", "ERR")
    assert marked["rmse"] == blank["rmse"]
    expected = command("predict", "run", "--data", "blank.csv").stdout
    assert command("predict", "run", "--data", "marked.csv", "--missing", "ERR").stdout == expected
    assert command("predict", marked["out"], "--data", "marked.csv").stdout == expected


def test_a_slip_in_the_name_of_an_output_loses_no_network_or_weights():
    command("train", "sensors.qnet", "--data", "log.csv", "--out", "run")
    command("predict", "run", "--data", "log.csv", "-o", "run/weights-0.npz", status=1)
    command("sweep", "ring.qnet", "--grid", "depth=3", "--table", "loop.qnet", status=1)
    for name in ("compile", "expand"):
        command(name, "ring.qnet", "-o", "loop.qnet", status=1)
    assert Path("loop.qnet").read_text() == LOOP and qnet.load("run").learner.events == 600


@pytest.mark.skipif(sys.platform == "win32", reason="needs pipes and links with names")
def test_an_output_goes_through_a_pipe_or_a_link_and_replaces_neither():
    os.mkfifo("pipe")
    os.symlink("kept.py", "link.py")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(Path("pipe").read_bytes)
        for out in ("pipe", "link.py"):
            command("compile", "ring.qnet", "-o", out)
    assert received.result() == Path("kept.py").read_bytes()
    assert Path("pipe").is_fifo() and Path("link.py").is_symlink()


def test_a_module_refuses_weights_whose_actions_are_in_another_order():
    command("train", "sensors.qnet", "--data", "log.csv", "--out", "run")
    fitting, swapped = {}, {}
    exec(qnet.compile(qnet.Source("a", "actions down, up\n" + SENSORS)), fitting)
    exec(qnet.compile(qnet.Source("b", "actions up, down\n" + SENSORS)), swapped)
    fitting["save"](fitting["load"]("run/weights-0.npz"), "again.npz")
    for weights in ("run/weights-0.npz", "again.npz"):
        with pytest.raises(ValueError, match="another order"):
            swapped["load"](weights)


def test_predict_frozen_and_learning():
    command("train", "sensors.qnet", "--data", "log.csv", "--out", "run")
    weights = Path("run/weights-0.npz").read_bytes()
    for flags in ([], ["--learn", "--save", "later"]):
        rows = rows_of(command("predict", "run", "--data", "log.csv", *flags).stdout)
        expected = qnet.load("run").predict("log.csv", learn=bool(flags))
        assert [row["row"] for row in rows] == [str(number) for number in range(1, 601)]
        assert np.array_equal(np.float32([row["pushed"] for row in rows]), expected["pushed"])
    assert Path("run/weights-0.npz").read_bytes() == weights
    assert qnet.load("later").learner.events == 1200


def test_predict_answers_each_line_as_it_arrives_and_keeps_what_it_learned_before_a_bad_one():
    command("train", "sensors.qnet", "--data", "log.csv", "--out", "run")
    expected = command("predict", "run", "--data", "log.csv", "--learn").stdout.splitlines(keepends=True)
    arguments = ["predict", "run", "--data", "-", "--learn", "--save", "later"]
    with subprocess.Popen([*COMMAND, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for line, answer in zip(Path("log.csv").read_text().splitlines(), expected[:40]):
            print(line, file=process.stdin, flush=True)
            assert process.stdout.readline() == answer
        process.communicate("oops,1,up,0\n")
    assert process.returncode == 1
    assert qnet.load("later").learner.events == 600 + 39


def test_a_live_prediction_saves_as_it_goes(monkeypatch):
    def lines():
        yield from Path("log.csv").read_text().splitlines()[:4]
        raise SystemExit

    qnet.train("sensors.qnet", data="log.csv", out="run")
    monkeypatch.setattr("qnet.api.live._CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr("sys.stdin", lines())
    with pytest.raises(SystemExit):
        qnet.predict("run", "-", learn=True, save="later")
    assert qnet.load("later").learner.events == 603


@pytest.mark.parametrize("ending", [qnet.QnetError, qnet.Interrupted])
def test_training_on_standard_input_keeps_its_weights_however_it_ends(monkeypatch, ending):
    def lines():
        yield from Path("log.csv").read_text().splitlines()[:51]
        assert threading.current_thread() is threading.main_thread(), "only that thread gets Ctrl-C"
        if ending is qnet.Interrupted:
            raise KeyboardInterrupt
        yield "oops,1,up,0"

    monkeypatch.setattr("sys.stdin", lines())
    with pytest.raises(ending):
        qnet.train(qnet.Source("s", "actions down, up\n" + SENSORS), data="-", out="run")
    assert qnet.load("run").learner.events == 50


def test_sweep():
    arguments = ["sweep", "linear.qnet", "--grid", "learn.step=0.01,100", "--runs", 2, "--steps", 2000]
    assert "diverged" in command(*arguments, "--out", "table.csv").stdout
    assert [row["status"] for row in rows_of(Path("table.csv").read_text())] == ["ok", "ok", "diverged", "diverged"]
    result = command_json(*arguments, "--out", "table.sweep", "--table", "table.parquet")
    assert (result["reused"], result["ranking"][0]["learn.step"], result["runs"][3]["rmse"]) == (4, 0.01, None)
    assert Path("table.parquet").read_bytes().startswith(b"PAR1")


def test_grid_values():
    pairs = ["g=[1, 2],[3]", "depth=1..3, 7", 'world=maze("a,b"),ring(5)', "depth=9"]
    expected = {"g": ["[1, 2]", "[3]"], "depth": ["1", "2", "3", "7", "9"], "world": ['maze("a,b")', "ring(5)"]}
    assert options.grid(pairs) == expected


def test_explain_expand_suggest_and_fmt():
    assert list(command_json("explain", "ring.qnet", "sees[[next,next]]")["explanations"]) == ["sees[[next, next]]"]
    assert "did you mean `sees`" in command("explain", "ring.qnet", "seas", status=1).stderr
    command("expand", "ring.qnet", "-o", "flat.qnet")
    assert command_json("check", "flat.qnet")["questions"] == 14
    command("suggest", "--world", "ring(6)", "-o", "suggested.qnet")
    assert "insufficient" not in command("check", "suggested.qnet").stderr
    write(Path("messy.qnet"), "world   ring( 5 )\nquestion q{target on}")
    assert command_json("fmt", "messy.qnet", "--check", status=1)["changed"] == ["messy.qnet"]
    command("fmt", "messy.qnet")
    command("fmt", "messy.qnet", "--check")


def test_version_and_exports():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert command("--version").stdout == f"qnet {project['version']}\n"
    assert all(getattr(qnet, name) for name in dir(qnet))


def test_check_loads_no_heavy_library():
    script = "import sys, qnet, qnet.cli.app; assert qnet.check('ring.qnet').ok; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numba", "matplotlib", "duckdb", "jax", "dask", "pygraphviz"} & set(loaded)


def test_train_and_render_leave_notes_on_the_design_to_check(tmp_path):
    file = write(tmp_path / "ring.qnet", RING)
    assert "note[redundant]" in command("check", file).stderr
    assert "note[" not in command("render", file, "-o", tmp_path / "ring.svg").stderr
    assert "note[" not in command("train", file, "--steps", 100, "-o", tmp_path / "run").stderr


def test_the_table_counts_returns_where_many_were_censored(tmp_path):
    file = write(tmp_path / "s.qnet", SENSORS)
    for rows, shown in ((3000, False), (300, True)):
        log = write(tmp_path / "log.csv", csv_text(sensor_columns(rows)))
        printed = command("train", file, "--data", log, "-o", tmp_path / str(rows))
        assert ("returns scored" in printed.stdout) == shown, printed.stdout
        assert "note[data]" in printed.stderr
