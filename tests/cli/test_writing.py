import csv
import io
import json
import sys
from datetime import date
from math import inf, nan
from pathlib import Path

import polars as pl
import pytest

import thetahat as th
from thetahat.cli.files.destinations import check_destinations
from thetahat.cli.files.writing import serialize_table


def parse_rows(data, separator=","):
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""), delimiter=separator))


@pytest.mark.parametrize(("suffix", "separator"), [(".csv", ","), (".TSV", "\t")])
@pytest.mark.parametrize("kind", [pl.String, pl.Categorical])
def test_formulas_stay_text(suffix, separator, kind):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1"]
    harmless = ["-5", "-1.5e-3", "a=b", 'a,"b"\t']
    frame = pl.DataFrame({"=key": pl.Series([*formulas, *harmless, "a;=1"], dtype=kind), "x": -2.5})
    keys = ["'" + cell for cell in formulas] + harmless + ["a;'=1"]
    assert parse_rows(serialize_table(frame, suffix), separator) == [["'=key", "x"], *([key, "-2.5"] for key in keys)]


def test_floats_round_trip():
    values = [0.1 + 0.2, 5e-324, -1.7976931348623157e308, 1 / 3, inf]
    _, *body, last = parse_rows(serialize_table(pl.DataFrame({"n": 1, "x": [*values, nan]}), ".csv"))
    assert ([float(x) for _, x in body], last) == (values, ["1", ""])


def test_only_text_beyond_ascii_gets_a_byte_order_mark():
    assert serialize_table(pl.DataFrame({"k": ["a"]}), ".csv") == b"k\na\n"
    assert serialize_table(pl.DataFrame({"k": ["Zürich"]}), ".csv") == "\ufeffk\nZürich\n".encode()


def test_json_and_parquet():
    frame = pl.DataFrame({"key": ["=a", None], "day": date(2024, 1, 5), "x": [-inf, nan]})
    assert pl.read_parquet(serialize_table(frame, ".parquet")).equals(frame)
    assert json.loads(serialize_table(frame, ".json"), parse_constant=pytest.fail) == [
        {"key": "=a", "day": "2024-01-05", "x": "-inf"},
        {"key": None, "day": "2024-01-05", "x": None},
    ]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("fleet/a").mkdir(parents=True)
    for name in ("in.csv", "old.csv", "elsewhere.parquet"):
        Path(name).write_text("x\n1\n")
    Path("soft.csv").symlink_to("in.csv")
    Path("hard.csv").hardlink_to("in.csv")
    Path("door").symlink_to("fleet/a")
    Path("fleet/part.parquet").symlink_to("../elsewhere.parquet")


@pytest.mark.parametrize(
    ("outputs", "source", "message"),
    [
        (["fleet/../in.csv"], "in.csv", "is the input"),
        (["soft.csv"], "in.csv", "is the input"),
        (["in.csv"], "soft.csv", "is the input"),
        (["hard.csv"], "in.csv", "is the input"),
        (["fleet/a/out.csv"], "fleet", "inside the input"),
        (["door/out.csv"], "fleet", "inside the input"),
        (["elsewhere.parquet"], "fleet", "inside the input"),
        (["new.csv", None, "fleet/../new.csv"], None, "two outputs"),
        (["fleet"], "in.csv", "is a directory"),
        (["absent/out.csv"], "in.csv", "no directory"),
        (["absent/../out.csv"], "in.csv", "no directory"),
        (["x" * 5000], "in.csv", "Cannot write"),
    ],
)
def test_invalid_destinations_are_rejected(files, outputs, source, message):
    with pytest.raises(th.Error, match=message):
        check_destinations(outputs, source)


def test_file_redirected_to_standard_input_is_not_overwritten(files, monkeypatch):
    with Path("in.csv").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        with pytest.raises(th.Error, match="is the input"):
            check_destinations(["in.csv"], "-")


@pytest.mark.parametrize("source", ["in.csv", "fleet", "-", None])
def test_valid_destinations_are_not_modified(files, source):
    check_destinations(["old.csv", Path("fleet.csv"), None], source)
    assert (Path("old.csv").read_text(), Path("fleet.csv").exists()) == ("x\n1\n", False)
