import csv

import duckdb
import numpy as np
import pytest
from log_tools import signals

from qnet.diagnostics import QnetError
from qnet.experience.tables import TableWriter, write_table


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out[1].parquet"])
def test_numbers_come_back_exactly(tmp_path, name):
    rows = np.column_stack([np.arange(3000), np.random.default_rng(0).normal(size=3000).astype(np.float32)])
    rows[5, 1] = np.nan
    with TableWriter(tmp_path / name, ["row", 'soon[a, "b.c"]']) as table:
        table.write(rows[:1000])
        table.write(rows[1000:])
    np.testing.assert_equal(signals(tmp_path / name), {"row": rows[:, 0], 'soon[a, "b.c"]': rows[:, 1]})
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_leaves_the_earlier_file(tmp_path, name):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(KeyError), TableWriter(tmp_path / name, ["a"]) as table:
        table.write([[1]])
        raise KeyError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_standard_output_gets_each_write(capsys):
    with TableWriter("-", ["row", "a"]) as table:
        assert capsys.readouterr().out == "row,a\n"
        table.write([[12_345_678_901, 0.5], [np.nan, np.nan]])
        assert capsys.readouterr().out == "12345678901,0.5\n,\n"


def test_text_stays_text_in_spreadsheets(tmp_path):
    write_table(tmp_path / "t.csv", {"=name": ["=1+1", "-3", "a,\nb"], "value": [-1.5, None, float("nan")]})
    with (tmp_path / "t.csv").open(newline="") as text:
        assert list(csv.reader(text)) == [["'=name", "value"], ["'=1+1", "-1.5"], ["-3", ""], ["a,\nb", ""]]


def test_parquet_keeps_types_and_text(tmp_path):
    columns = {"text": ["=1", "a\nb"], "whole": np.array([1, 2]), "real": [0.1, None], "truth": [True, False]}
    write_table(tmp_path / "t.parquet", columns)
    rows = duckdb.connect().read_parquet(str(tmp_path / "t.parquet")).fetchall()
    assert repr(rows) == repr([("=1", 1, 0.1, True), ("a\nb", 2, None, False)])


def test_parquet_keeps_empty_rows_and_tables(tmp_path):
    for rows in ([], [[np.nan], [1.0]]):
        with TableWriter(tmp_path / "t.parquet", ["a"]) as table:
            table.write(rows)
        assert len(duckdb.connect().read_parquet(str(tmp_path / "t.parquet")).fetchall()) == len(rows)


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(QnetError, match="folder"):
        write_table(tmp_path, {"a": [1]})
