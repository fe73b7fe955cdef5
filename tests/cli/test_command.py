"""The command's output and exit status."""

import io
import json
import re
import shlex
import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import thetahat as th
from thetahat.cli import main

LIVES = "unit;hours;failed;entered\na;3,5;yes;1\nb;5;no;1\nc;;yes;0\nd;8;yes;2\n"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lives.csv").write_text(LIVES)
    (tmp_path / "bins.csv").write_text("from,to,count\n,1,4\n1,2,3\n2,,1\n")

    def command(line):
        status = 0
        try:
            main(shlex.split(line))
        except SystemExit as error:
            status = error.code
        return status, *capsys.readouterr()

    return command


def parse_json(result):
    assert (result[0], result[2]) == (0, "")
    return json.loads(result[1], parse_constant=pytest.fail)


def test_output_equals_library_summary(run):
    assert run("fit weibull --dataset bearings") == (
        0,
        f"{th.fit('weibull', th.datasets.load('bearings'))}\n",
        "",
    )


def test_columns_events_truncation_and_missing_rows(run):
    fit = parse_json(run("fit exponential lives.csv --column Hours --event failed --truncate-below entered --json"))
    assert (fit["n"], fit["params"]) == (3, approx({"rate": 2 / 12.5}))
    assert fit["notes"] == ["1 row with a missing value was left out."]


def test_bins_with_open_ends(run):
    fit = parse_json(run("fit exponential bins.csv --lower from --upper to --weights count --json"))
    assert (fit["n"], th.from_json(json.dumps(fit)).dist.sf(1)) == (8, approx(5 / 12))


def test_standard_input(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"9\n8\n6\n5\n")))
    assert parse_json(run("fit poisson - --json"))["params"] == approx({"rate": 7})


def test_typed_density_with_requested_estimates(run):
    model = '--density "t exp(-t x)" --support "0<x" --param "t>0"'
    fit = parse_json(run(f"fit {model} lives.csv --column hours --estimate 1/t --quantile 0.5 --gof --seed 1 --json"))
    assert [actual["value"] for actual in fit["estimates"]] == approx([5.5 * 0.693147180, 5.5])
    assert list(fit["gof"]) == ["ks", "cvm", "ad"]


def test_compare_derive_simulate_and_families(run):
    assert parse_json(run("compare --dataset horse_kicks --json"))["ranking"][0]["family"] == "poisson"
    rows = parse_json(run("simulate poisson --truth rate=8 --n 4 --n 40 --reps 500 --json"))["rows"]
    assert [row["crlb"] for row in rows] == approx([2, 0.2])
    assert r"\bar{x}" in run("derive exponential --format latex")[1]
    assert "zipf(exponent)" in run("families")[1]


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("fit weibull nowhere.csv", 2, "Cannot read nowhere.csv"),
        ("fit weibull lives.csv", 2, "--column"),
        ("fit weibull lives.csv --column entered", 2, "line 4"),
        ("fit weibul --dataset bearings", 2, "Did you mean 'weibull'"),
        ("fit weibull", 2, "source of data"),
        ("fit weibull ''", 2, "source of data"),
        ("fit weibull --values ''", 2, "no numbers"),
        ("fit binomial --values 1,2", 2, "--fixed trials=10"),
        ("fit normal --values '1,5 2,5'", 2, "--decimal"),
        ("fit normal --values 1,2 --fixed mu", 2, "as in shape=2"),
        ("fit normal --values 1,2 --nonsense", 2, "nonsense"),
        ("fit --density x --support '0<x<1' --values .5", 2, "--normalize"),
        ("fit normal --values 1,1", 3, "no spread"),
    ],
)
def test_errors_have_exit_status_and_message(run, line, status, words):
    actual, out, err = run(line)
    assert (actual, out) == (status, "")
    assert words in err


def test_help_loads_neither_numba_nor_sympy():
    command = [sys.executable, "-X", "importtime", "-m", "thetahat", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert "--column" in done.stdout
    assert "numba" not in done.stderr
    assert "sympy" not in done.stderr


@pytest.fixture
def fleet(run):
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"Plant": ["007", "7", "=1+1"] * 30, "Load": rng.uniform(1, 3, 90).round(2)})
    table["Hours"] = (rng.weibull(2, 90) * 900 / table.Load).round(1)
    table.loc[4, "Hours"] = None
    table.to_csv("fleet.csv", index=False, sep=";", decimal=",")
    table.assign(Part=[1, 2] * 45).to_parquet("fleet", partition_cols=["Part"])
    return table.rename(columns=str.lower).dropna()


def test_formulas(run, fleet):
    line = "fit weibull fleet.csv --formula 'scale ~ log(load) + C(plant)' --quantile 0.1 --at LOAD=2 --at plant==1+1"
    actual = parse_json(run(f"{line} --column hours --by-row rows.csv --json"))
    fit = th.fit("weibull", "hours", data=fleet, formulas={"scale": "log(load) + C(plant)"})
    assert actual["params"] == approx(fit.params)
    assert actual["estimates"][0]["lower"] == approx(fit.quantile(0.1, at={"load": 2, "plant": "=1+1"}).lower)
    assert pd.read_csv("rows.csv").scale.dropna().tolist() == approx(fit.predict().scale.tolist())
    assert "--at load=" in run("fit weibull fleet.csv --column hours --formula scale=load --quantile 0.1")[2]


def test_mixtures(run):
    x = [1, 1.2, 0.7, 1.5, 0.4, 5, 5.6, 4.1, 6.2, 5.3, 4.8]
    values = f"--values '{' '.join(map(str, x))}' --json"
    assert parse_json(run(f"fit normal --components 2 {values}"))["params"] == approx(
        th.fit(th.mixture("normal", 2), x).params
    )
    assert "rate_2" in parse_json(run(f"fit normal+exponential {values}"))["params"]
    ranking = parse_json(run(f"compare --family normal --components 1 --components 2 --criterion bic {values}"))[
        "ranking"
    ]
    assert [(row["family"], row["k"]) for row in ranking] == [("mixture of 2 normal", 5), ("normal", 2)]


def test_groups_keep_their_labels_as_text(run, fleet):
    status, out, _ = run("fit weibull fleet.csv --column hours --by plant --quantile 0.1 --output fits.csv")
    assert (status, out.splitlines()[0]) == (0, "3 groups: 3 ok")
    assert "1 row with a missing value was left out" in out
    written = pd.read_csv("fits.csv", dtype={"plant": str})
    assert written.plant.tolist() == ["007", "7", "'=1+1"]
    assert written["shape"].tolist() == approx(
        th.fit_groups("weibull", "hours", data=fleet, by="plant")["shape"].tolist()
    )


@pytest.mark.parametrize(
    ("labels", "written"),
    [
        ([False, True], "true"),
        ([date(2024, 1, 5), date(2024, 1, 6)], "2024-01-06"),
        ([Decimal("0.1"), Decimal("0.3")], "0.3"),
    ],
)
def test_parquet_types_serve_as_levels(run, labels, written):
    pl.DataFrame({"x": [1, 4, 3, 6], "arm": labels * 2}).write_parquet("arms.parquet")
    line = f"fit exponential arms.parquet --formula rate=C(arm) --estimate 1/rate --at arm={written} --json"
    assert parse_json(run(line))["estimates"][0]["value"] == approx(5)


def test_groups_of_durations_as_json(run):
    pl.DataFrame({"x": [1, 3], "wait": timedelta(hours=2)}).write_parquet("waits.parquet")
    (group,) = parse_json(run("fit exponential waits.parquet --by wait --json"))["groups"]
    assert (group["wait"], group["rate"]) == ("2:00:00", approx(0.5))


@pytest.mark.parametrize("scheduler", ["", "--scheduler threads"])
def test_parquet_directory_matches_library(run, fleet, scheduler):
    actual = parse_json(run(f"fit weibull fleet --column hours --formula scale=load --json {scheduler}"))
    assert actual["params"] == approx(th.fit("weibull", "hours", data=fleet, formulas={"scale": "load"}).params)
    assert [
        row["n"] for row in parse_json(run(f"fit weibull fleet --column hours --by plant --json {scheduler}"))["groups"]
    ] == [30, 29, 30]


@pytest.mark.parametrize("scheduler", ["", "--scheduler threads"])
def test_groups_take_formulas(run, fleet, scheduler):
    groups = parse_json(run(f"fit weibull fleet --by plant --column hours --formula scale=load --json {scheduler}"))
    expected = th.fit_groups("weibull", "hours", data=fleet, by="plant", formulas={"scale": "load"})
    assert [group["scale.load"] for group in groups["groups"]] == approx(expected["scale.load"].tolist())


@pytest.mark.parametrize("command", ["fit exponential --by site", "compare --family exponential"])
def test_rows_with_missing_covariates_are_counted(run, command):
    Path("doses.csv").write_text("site,dose,wait\na,1,3\na,2,5\na,,4\na,3,9\na,4,8\n")
    notes = parse_json(run(f"{command} doses.csv --formula rate=dose --json"))["notes"]
    assert "1 row with a missing value was left out." in notes


def test_compare_takes_formulas(run, fleet):
    line = "compare fleet.csv --column hours --family weibull --family gamma --formula 'scale=log(load)' --json"
    actual = parse_json(run(line))
    expected = th.fit("weibull", "hours", data=fleet, formulas={"scale": "log(load)"})
    assert actual["ranking"][0]["params"] == approx(expected.params)
    assert "no parameter scale" in actual["failures"]["gamma"]


@pytest.mark.parametrize(
    "line",
    [
        "fit weibull --dataset bearings",
        "compare --dataset bearings --family weibull",
        "simulate poisson --truth rate=8 --n 4 --reps 50",
    ],
)
def test_files_are_written(run, line):
    assert run(f"{line} --plot a.png --report a.html --output a.csv")[0] == 0
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    assert "<table" in Path("a.html").read_text("utf-8")
    assert len(pd.read_csv("a.csv")) > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--output ./lives.csv", "it is the input"),
        ("--output fit.xlsx", ".csv"),
        ("--plot fit.bmp", ".png"),
        ("--plot fit.png --plot-kind pie", "kind must be"),
        ("--by unit --report fit.html", "fit one group"),
        ("--formula scale", "as in scale=age"),
        ("--formula \"scale=open('x','w')\"", "cannot hold"),
        ("--scheduler threads", "Dask could not read|needs a Parquet"),
        ("--by-row rows.csv --output half.csv", "goes with --formula"),
        ("--scheduler many", "threads, processes"),
    ],
)
def test_error_leaves_directory_unchanged(run, options, message):
    status, out, err = run(f"fit weibull lives.csv --column hours {options}")
    assert (status, out, bool(re.search(message, err))) == (2, "", True)
    assert sorted(path.name for path in Path().iterdir()) == ["bins.csv", "lives.csv"]
    assert Path("lives.csv").read_text() == LIVES


def test_error_shared_by_all_groups_is_reported(run, fleet):
    status, _, err = run("fit weibull fleet.csv --column hours --by plant --event load")
    assert (status, "event must be 1" in err) == (2, True)


def test_empty_grouping_is_an_error(run):
    Path("blank.csv").write_text("x,plant\n1,\n2,\n")
    status, _, err = run("fit exponential blank.csv --by plant")
    assert (status, "No rows are left" in err) == (2, True)


def test_arrow_is_not_needed(fleet):
    script = "import sys; sys.modules['pyarrow'] = None; from thetahat.cli import main; main(sys.argv[1:])"
    for options in ("--by plant --output fits.csv", "--formula scale=C(plant) --by-row fits.csv"):
        subprocess.run(
            [sys.executable, "-c", script, *f"fit weibull fleet.csv --column hours {options}".split()],
            check=True,
            capture_output=True,
        )
        assert "scale" in pd.read_csv("fits.csv")
