import gzip
import io
from math import nan

import numpy as np
import pandas as pd
import pytest
from log_tools import ANY, events, joined, open_log, signals
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from qnet.diagnostics import QnetError
from qnet.experience.chunk import ACTION, BOUNDARY, FIRST, OBSERVATION, PROBABILITY, REWARD
from qnet.experience.logs import Log
from qnet.experience.tables import write_table
from qnet.graph.network import Columns

CLEAN = {"a": [1.5, -2, 3], "b": [10, 20.25, 30]}
ACTING = 'signals x\ndata { action "act" }\n'
LEFT = ACTING + "output question q { when left; target x }\n"
MIXED = ACTING + "output question q { when {left: 0.5, right: 0.5}; target x }\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="log.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1.5,10\n-2,20.25\n3,30",
        "\ufeffa,b\r\n1.5,10\r\n-2,20.25\r\n3,30\r\n",
        "a,b\r1.5,10\r-2,20.25\r3,30\r",
        "a,b\r\n1.5,10\r\n-2,20.25\n3,30\n",
        "a;b ;;\n1,5;10;;\n-2;20,25;;\n3;3E1;;\n",
        "a\tb\n1,5\t10\n−2\t20,25\n3\t30\n",
        "a|b\n1.5|10\n-2|20.25\n3|30\n",
        "a b\n1,5 10\n-2 20,25\n3 30\n",
        "# a b\n1.5 10\n-2 20.25\n3 30\n",
        "   a      b\n 1.5     10\n  -2\t 20.25 \n\n   3     30\n",
        '"a"  "b"\n1.5  "10"\n-2 20.25\n3 30\n',
        "a, b\n1.5, 10\n-2, 20.25\n3, 30\n",
        '"a","b"\n"1,5","10"\n"-2","20,25"\n"3","30"\n',
        "Robot log\n\na,b\n1.5,10\n\n,\n  \n-2,20.25\n3,30\n\n",
        "\n\nRobot log,\n,\na,b\n1.5,10\n-2,20.25\n3,30\n",
        "Robot log\r\n\r\na b\r\n1.5 10\r\n-2 20.25\r\n3 30\r\n",
        "Rate,100,,\nwhen,a,b,who\nmon,1.5,10,x\ntue,-2,20.25,x\nwed,3,30,x\n",
        "a,b\nrad,Nm\n1.5,10\n-2,20.25\n3,30\n",
        ",a,b\n0,1.5,10\n1,-2,20.25\n2,3,30\n",
        'a,b,note\n1.5,10,"one, two"\n-2,20.25,"two\nlines"\n3,30,"say ""hi"""\n',
    ],
)
def test_files_as_people_save_them(saved, text):
    assert signals(saved(text)) == CLEAN


def test_other_containers(saved, tmp_path):
    write_table(tmp_path / "log.parquet", CLEAN)
    packed = saved(gzip.compress(b"a,b\n1.5,10\n-2,20.25\n3,30\n"), "log.csv.gz")
    frame = pd.DataFrame(CLEAN)
    for data in (tmp_path / "log.parquet", packed, CLEAN, frame, frame.astype(str), frame.to_records(index=False)):
        assert signals(data) == CLEAN
    assert signals(frame.to_numpy(), "signals a, b\n" + ANY) == CLEAN
    assert signals(frame.to_numpy(), 'signals b = "column2"\n' + ANY) == {"b": CLEAN["b"]}


def test_a_log_without_a_header_keeps_its_first_row(saved):
    assert signals(saved("1.5,10\n-2,20.25\n")) == {"column1": [1.5, -2], "column2": [10, 20.25]}
    assert signals(saved("0,1\n1.5,10\n-2,20\n")) == {"0": [1.5, -2], "1": [10, 20]}


SPELLINGS = {
    **dict.fromkeys(["", " ", "NA", "n/a", "NaN", "?", "null", "-200", "-200.0", "broken", "inf", "1e300"], nan),
    **{"True": 1, "FALSE": 0, " 7 ": 7, "+.5": 0.5, "0,5": 0.5, "−3": -3, "1e2": 100},
    **{"1,234.5": 1234.5, "1.234,5": 1234.5, "1 234,5": 1234.5, "1,234,567": 1234567},
}


@pytest.mark.parametrize("way", ["file", "frame", "stream"])
def test_every_reader_agrees_on_cells(saved, monkeypatch, way):
    text = "n\tx\n" + "".join(f"1\t{cell}\n" for cell in SPELLINGS)
    monkeypatch.setattr("sys.stdin", io.StringIO(text))
    data = {"file": saved(text), "frame": {"x": list(SPELLINGS)}, "stream": "-"}[way]
    read = signals(data, 'signals x\ndata { missing -200, "broken" }\n' + ANY)
    assert_equal(read["x"], list(SPELLINGS.values()))


def test_a_wide_log_reads_cells_in_the_same_way(saved):
    header = "\t".join(["act", *(f"c{i}" for i in range(len(SPELLINGS)))])
    rows = "".join("\t".join([action, *SPELLINGS]) + "\n" for action in "ba")
    codes, values = events(saved(f"{header}\n{rows}"), 'data { action "act"; missing -200, "broken" }\n' + ANY)
    read = [value for text, value in SPELLINGS.items() if text in ("inf", "1e300") or not np.isnan(value)]
    assert_equal(values[1, 2:], read)
    assert codes[1, ACTION] == 1


@pytest.mark.parametrize("late", ["0.75", "0,75"])
def test_a_late_fraction_in_a_column_of_integers(saved, late):
    assert signals(saved("a;b\n" + "1;2\n" * 30_000 + f"{late};2\n"))["a"][-1] == 0.75


def test_a_column_that_starts_late_is_a_signal(saved):
    read = signals(saved("a,late,never,word\n" + "1,,,\n" * 1000 + "1,2,,x\n"))
    assert list(read) == ["a", "late"]


@pytest.mark.parametrize(
    ("text", "program", "expected"),
    [
        ("a,b\n" + "1,2\n" * 2000 + "\n1,x2\n", ANY, r"row 2,001 \(line 2,003\), column `b`: `x2` is not a number"),
        ("a;b\n" + "1;2\n" * 2000 + "1,234;2\n", ANY, "thousands"),
        ("a;b\n" + "1,5;2\n" * 2000 + "1.234;2\n", ANY, "thousands"),
        ("a,b\n" + "1,2\n" * 2000 + "0,6,2\n", ANY, "row 2,001 .* has 3 cells, but the header has 2"),
        ("a,b\n1,2\n1,2\n3\n1,2\n", ANY, "row 3 .* has 1 cell,"),
        ("n,b\n1,2\n2,2\n3,2\nTotal,6\n", ANY, "sums up"),
        ('a,b\n1,2\n1,2\n1,2\n1,"2\n1,2\n', ANY, "quote"),
        ("Torque,b\n1,2\n", 'signals t = "Torqe"\n' + ANY, "did you mean `Torque`"),
        ("a,a\n1,2\n", ANY, "columns 1 and 2 are each named `a`"),
        ("a,b\n", ANY, "no rows"),
        ("", ANY, "no rows"),
        ("a,é\n1,2\n".encode("latin-1"), ANY, "UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), ANY, "UTF-8"),
        (b"PAR1 and no more", ANY, "cannot read this log"),
        ("x,act\n" + "".join(f"1,{i}\n" for i in range(2100)), LEFT, "limit of 2,000 different actions"),
        ("x,act,p\n1,left,1\n1,left,50\n", LEFT.replace('"act"', '"act"; probability "p"'), "row 2 .* probability"),
        ("x,act\n1,left\n1,right\n1,left\n", LEFT + "behaviour {left: 1}", "row 2 .* `right` .* cannot take"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_faults_name_their_place(saved, text, program, expected):
    with pytest.raises(QnetError, match=expected):
        events(saved(text), program)


def test_names_are_neither_patterns_nor_sql(saved):
    saved("a\n9\n", "log1 'x'.csv")
    path = saved("""a[0],"b""); DROP TABLE x; --",*\n1,2,3\n""", "log[1] 'x'.csv")
    assert signals(path) == {"a[0]": [1], 'b"); DROP TABLE x; --': [2], "*": [3]}


@pytest.mark.parametrize("way", ["log.csv", "log.parquet", "frame"])
def test_rows_become_events(tmp_path, way):
    data = {
        "x": [0.0, 1, 2, 3, 4, 5],
        "act": ["right", "left", None, "left", "right", "left"],
        "sees": [10, 2, None, 2.0, 10, 2],
        "run": ["a", "a", None, "b", "b", "b"],
        "p": [0.25, 0.75, None, 0.5, None, 1],
        "r": [0, 1, None, 3, 4, 5],
    }
    if way != "frame":
        write_table(tmp_path / way, data)
    roles = '"act"; observation "sees"; episode "Run"; probability "p"; reward "r"'
    log, network = open_log(pd.DataFrame(data) if way == "frame" else tmp_path / way, LEFT.replace('"act"', roles))
    assert (log.rows, log.symbols.actions, log.symbols.observations) == (6, ("left", "right"), ("2", "10"))
    codes, values = joined(log.chunks(network))
    assert codes[:, ACTION].tolist() == [0, 1, 0, 0, 0, 1]
    assert codes[:, OBSERVATION].tolist() == [1, 0, -1, 0, 1, 0]
    assert codes[:, BOUNDARY].tolist() == [FIRST, 0, 0, FIRST, 0, 0]
    assert values[:, PROBABILITY].tolist() == [1, 0.25, 0.75, 1, 0.5, 0]
    assert_array_equal(values[:, REWARD], [0, 1, nan, 3, 4, 5])


def test_another_log_is_mapped_by_name(saved):
    _, network = open_log({"x": [1, 2], "act": ["left", "right"]}, LEFT)
    other = Log(saved("act,x\nright,1\n,2\nright,3\n"), network.columns)
    assert joined(other.chunks(network)).codes[:, ACTION].tolist() == [0, 1, -1]
    with pytest.raises(QnetError, match=r"(?s)row 2 .*`rihgt`.*did you mean `right`"):
        list(Log(saved("act,x\nleft,1\nrihgt,2\n"), network.columns).chunks(network))


def test_the_declared_order_of_actions_holds():
    data = {"x": [1, 2], "act": ["left", "right"]}
    assert open_log(data, "actions right, left\n" + LEFT)[1].symbols.actions == ("right", "left")
    assert events(data, "actions right, left\n" + LEFT).codes[1, ACTION] == 1


def test_letter_case_tells_symbols_apart_only_where_both_are_declared():
    data = {"x": [1, 2, 3, 4], "act": ["left", "right", "LEFT", "left"]}
    assert open_log(data, LEFT)[1].symbols.actions == ("left", "right")
    assert events(data, LEFT).codes[1:, ACTION].tolist() == [0, 1, 0]
    assert events(data, "actions left, right, LEFT\n" + LEFT).codes[1:, ACTION].tolist() == [0, 1, 2]
    assert events(data, "actions left, Right\n" + LEFT).codes[1:, ACTION].tolist() == [0, 1, 0]


def test_symbols_are_matched_before_any_training(saved):
    log, network = open_log(saved("x,act\n1,left\n\n2,lfet\n"), "actions left, right\n" + LEFT)
    with pytest.raises(QnetError, match=r"(?s)row 2 \(line 4\), column `act`: `lfet`.*did you mean `left`"):
        log.findings(network)
    log, network = open_log({"x": [1, 2], "act": ["right", "right"]}, "actions left, right\n" + LEFT)
    assert any("never takes `left`" in found.message for found in log.findings(network))


def habitual(rows):
    """Repeats its last action nine times in ten."""
    switches = np.random.default_rng(0).random(rows) < 0.1
    return {"x": np.arange(rows), "act": np.array(["left", "right"])[switches.cumsum() % 2]}, switches


def test_single_action_conditions_need_no_probabilities():
    log, network = open_log(habitual(100)[0], LEFT)
    assert (joined(log.chunks(network)).values[:, PROBABILITY] == 1).all()
    assert "weight 1" in log.notes[-1]


def test_probabilities_are_estimated_from_the_past_alone():
    data, switches = habitual(20_000)
    log, network = open_log(data, MIXED)
    chances = joined(log.chunks(network)).values[:, PROBABILITY]
    assert_allclose(chances[-1000:], np.where(switches, 0.1, 0.9)[-1001:-1], atol=0.01)
    assert "estimated" in log.notes[-1]
    data["act"][500:] = "left"
    assert_array_equal(events(data, MIXED).values[:501, PROBABILITY], chances[:501])


def test_a_declared_behaviour_gives_the_probabilities():
    data = {"x": [0] * 3, "act": ["left", "right", "left"]}
    assert events(data, MIXED + "behaviour {left: 0.25, right: 0.75}").values[:, PROBABILITY].tolist() == [
        1,
        0.25,
        0.75,
    ]


def test_the_modes_of_a_behaviour_are_inferred():
    data = {"x": [0] * 5, "act": ["right", "left", "left", "right", "left"], "o": ["a", "a", "a", "b", "a"]}
    program = MIXED.replace('"act"', '"act"; observation "o"') + "behaviour {left until b: 0.25, right: 0.75}"
    assert events(data, program).values[:, PROBABILITY].tolist() == [1, 0.75, 0.25, 1, 0.75]


def test_a_long_file_matches_its_arrays_from_any_row(tmp_path):
    data = habitual(100_000)[0] | {"run": np.arange(100_000) // 43_690}
    write_table(tmp_path / "long.csv", data)
    program = MIXED.replace('"act"', '"act"; episode "run"')
    log, network = open_log(tmp_path / "long.csv", program)
    whole = events(data, program)
    assert len(list(log.chunks(network))) > 2
    assert np.flatnonzero(whole.codes[:, BOUNDARY]).tolist() == [0, 43_690, 87_380]
    for start in (0, 43_690, 99_999):
        assert_equal(joined(log.chunks(network, start)), whole.rows(start, None))


def test_standard_input_answers_each_line_as_it_arrives(monkeypatch):
    lines = iter(["\ufeffx;act\r\n", "0,5;right\r\n", "\r\n", "1.250;left\r\n", "oops;left\r\n"])
    monkeypatch.setattr("sys.stdin", lines)
    log, network = open_log("-", "actions left, right\n" + LEFT)
    chunks = log.chunks(network)
    assert next(chunks).values[0, -1] == 0.5
    assert lines.__length_hint__() == 3
    second = next(chunks)
    assert (log.rows, second.codes[0, ACTION], second.values[0, -1]) == (None, 1, 1.25)
    with pytest.raises(QnetError, match=r"row 3 \(line 5\)"):
        next(chunks)


@pytest.mark.parametrize("above", ["Log of x\n\nRate:,100\n", "\ufeff\r\n,\n", "sep=,\n", "# rig 5\n# "])
def test_standard_input_finds_its_header_below_titles(monkeypatch, above):
    lines = iter(f"{above}X,act\n1.5,left\noops,left\n".splitlines(keepends=True))
    monkeypatch.setattr("sys.stdin", lines)
    log, network = open_log("-", "actions left, right\n" + LEFT)
    assert lines.__length_hint__() == 2
    chunks = log.chunks(network)
    assert next(chunks).values[0, -1] == 1.5
    with pytest.raises(QnetError, match=rf"row 2 \(line {above.count(chr(10)) + 3}\)"):
        next(chunks)


@pytest.mark.parametrize(
    ("lines", "message"),
    [(["Title\n", "x,akt,y\n", "1,left,2\n", None], "did you mean `akt`"), (["x,act\r1,left\r"], "carriage return")],
)
def test_standard_input_without_its_header_is_refused_at_once(monkeypatch, lines, message):
    monkeypatch.setattr("sys.stdin", iter(lines))
    with pytest.raises(QnetError, match=message):
        open_log("-", "actions left, right\n" + LEFT)


def test_the_fingerprint_follows_the_contents(saved):
    first = Log(saved("a\n1\n")).fingerprint
    assert first == Log(saved("a\n1\n", "copy.csv")).fingerprint != Log(saved("a\n2\n")).fingerprint
    assert Log({"a": [1]}).fingerprint == Log({"a": [1]}).fingerprint != Log({"a": [2]}).fingerprint


@pytest.mark.parametrize(
    "data", [{"a": [1, 2], "b": [1]}, np.zeros((2, 2, 2)), [[1], [1, 2]], 3, {}, "absent.csv", "."]
)
def test_data_that_is_no_table(data):
    with pytest.raises(QnetError):
        Log(data, Columns())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("critterbot_wandering.crtrlog", {"sep": " "}),
        ("sensor_readings_24.csv", {}),
        ("gvfod_robot_arm.csv", {}),
        ("ur3_cobotops.csv", {"sep": ";", "decimal": ","}),
    ],
)
def test_public_logs_read_as_pandas_reads_them(public_data, name, options):
    frame = pd.read_csv(public_data / "logs" / name, **options).rename(columns=str.strip).dropna(axis=1, how="all")
    frame = frame.drop(columns=["Command", "Timestamp"], errors="ignore").astype(float)
    read = signals(public_data / "logs" / name)
    assert list(read) == list(frame)
    assert_allclose(np.array(list(read.values())).T, frame, rtol=1e-6, atol=1e-37)


@pytest.mark.parametrize(
    "text",
    [
        'a,b,c\r\n"1",2,x\n3,"4",y\r\n5,6,z\n',
        'a,b,c\n1,2,"x\ry"\r\n3,4,"x\r\ny"\n5,6,z',
        "a,b,c\r\r\n1,2,x\r\r\n3,4,y\r\r\n5,6,z\r\r\n",
        "a,b,c\r\n1,2,x\r\n\r3,4,y\r\n5,6,z\r",
        'a,b,c\r1,2,"x\ny"\r3,4,y\r5,6,z\r',
    ],
)
def test_mixed_line_ends_read_as_one_kind(tmp_path, text):
    (path := tmp_path / "log.csv").write_bytes(text.encode())
    assert signals(path) == {"a": [1, 3, 5], "b": [2, 4, 6]}


@pytest.mark.parametrize(
    "text", ["a,b\r\n1,2\r\n3,4\r,5\r\n6,7\r\n", "a\r\n1\r\n2\r3\r\n4\r\n", "a,b\n1,2\n3,4\r5,6\n"]
)
def test_a_lone_carriage_return_that_could_change_the_rows_is_refused(tmp_path, text):
    (path := tmp_path / "log.csv").write_bytes(text.encode())
    with pytest.raises(QnetError, match="line 3 holds a lone carriage return"):
        signals(path)
