"""The same Parquet data give the same result with and without --scheduler."""

import json
import shlex
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

from thetahat.cli import main, partitioned_table

LEVELS = ["low", "mid", "high"]
PLANTS = ["007", "7", "__HIVE_DEFAULT_PARTITION__", ""]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fleet")
    generator = np.random.default_rng(1)
    for index, plant in enumerate(PLANTS):
        hours = generator.exponential(size=12)
        grades = ["high", "low", "mid"] * 4
        columns = {
            "hours": hours,
            "text": [f"{value:.4f}".replace(".", ",") for value in hours],
            "failed": ["yes", "no", "Y", "N"] * 3,
            "state": ["F", "S"] * 6 if index else ["S"] * 12,
            "marked": [f"{operator}{value:.4f}" for operator, value in zip(["<", "", ">"] * 4, hours, strict=True)],
            "lead": hours,
            "lead_cd": ["<", None, "ND", "J"] * 3 if index else [""] * 12,
            "load": pd.Categorical([10, 2, 5] * 4, [10, 5, 2]),
            "flag": [True, False] * 6,
            "dose": [0.5, np.nan, 1.5] * 4,
            "town": ["Orle\u0301ans", "Orl\u00e9ans", "", "Metz"] * 3,
            "code": ["1", "2"] * 6 if index == 0 else ["a", "b"] * 6,
            "batch": pd.array([1, 2, None if index else 1] * 4, "Int64"),
            "day": [date(2024, 1, 5), date(2023, 1, 5)] * 6,
            "ordered": pd.Categorical(grades, LEVELS, ordered=True),
            "unordered": pd.Categorical(grades, LEVELS),
        }
        path = directory / f"year={index}" / f"plant={plant}" / ("part" if index % 2 else "part.parquet")
        path.parent.mkdir(parents=True)
        pd.DataFrame(columns).to_parquet(path)
    return directory


@pytest.fixture
def fit_both(capsys, monkeypatch):
    monkeypatch.setattr(partitioned_table, "MAX_PARTITION_ROWS", 8)

    def fit(path, options):
        main(["fit", "exponential", str(path), "--json", *shlex.split(options)])
        record = json.loads(capsys.readouterr().out)
        if "groups" in record:
            return record["groups"]
        return [record["params"], *({"value": estimate["value"]} for estimate in record.get("estimates", []))]

    def fit_both(path, options):
        expected = fit(path, options)
        actual = fit(path, f"{options} --scheduler threads")
        assert [list(row) for row in actual] == [list(row) for row in expected]
        for actual_row, expected_row in zip(actual, expected, strict=True):
            for name, value in expected_row.items():
                assert actual_row[name] == (pytest.approx(value, rel=1e-5) if isinstance(value, float) else value)
        return actual

    return fit_both


@pytest.mark.parametrize(
    "options",
    [
        "--column text",
        "--column marked",
        "--column lead",
        "--column lead --by year",
        "--column hours --formula rate=load",
        "--column hours --formula rate=C(load)",
        "--column hours --by load",
        "--column hours --event failed",
        "--column hours --event state=F",
        "--column hours --formula rate=year",
        "--column hours --formula rate=flag --at flag=true --quantile 0.5 --method wald",
        *(
            f"--column hours --formula rate={term}"
            for term in ["C(plant)", "town", "code", "dose", "C(batch)", "C(day)"]
        ),
    ],
)
def test_estimates_are_equal(fit_both, directory, options):
    assert fit_both(directory, options)


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("plant", ["007", "7"]),
        ("year", [0, 1, 2, 3]),
        ("dose", [0.5, 1.5]),
        ("town", ["Metz", "Orl\u00e9ans"]),
        ("batch", [1, 2]),
        ("day", ["2023-01-05", "2024-01-05"]),
        ("ordered", LEVELS),
        ("unordered", LEVELS),
    ],
)
def test_groups_are_equal(fit_both, directory, key, expected):
    assert [group[key] for group in fit_both(directory, f"--column hours --by {key}")] == expected


@pytest.mark.parametrize("name", ["ordered", "unordered"])
def test_first_declared_category_is_reference_level(fit_both, directory, name):
    (params,) = fit_both(directory, f"--column hours --formula rate={name}")
    assert "mid" in list(params)[1] and "high" in list(params)[2]


def test_enum_keeps_declared_order(fit_both, tmp_path):
    path = tmp_path / "enum.parquet"
    pl.DataFrame({"x": np.arange(1.0, 13), "grade": pl.Series(LEVELS[::-1] * 4, dtype=pl.Enum(LEVELS))}).write_parquet(
        path
    )
    assert [group["grade"] for group in fit_both(path, "--by grade")] == LEVELS
    assert "mid" in list(fit_both(path, "--formula rate=grade")[0])[1]


def test_large_table_may_have_labels_that_contain_statistics(fit_both, tmp_path, monkeypatch):
    monkeypatch.setattr(partitioned_table, "MAX_ROWS_FOR_SUMMARY_CHECK", 2)
    pl.DataFrame({"x": [1, 2, 9], "name": ["Ann", "Max Lee", "Total loss"]}).write_parquet(tmp_path / "x.parquet")
    assert fit_both(tmp_path, "") == [{"rate": pytest.approx(1 / 4)}]


@pytest.mark.parametrize(
    ("columns", "limit", "message"),
    [
        ({"x": ["1", "2", "lost"]}, None, "Row 3: 'lost'"),
        ({"x": [1, 2, None], "flag": ["", "", "<"]}, "MAX_PARTITION_ROWS", "have no limit: 1 row, row 3"),
        ({"x": ["1", "2", "4"]}, "MAX_DISTINCT_VALUES", "distinct values"),
        ({"x": [1, 2, 3], "site": ["A", "B", "Total"]}, None, "marks a summary row"),
        ({"x": [1, 2, 3], "site": ["A", "B", "Total"]}, "MAX_ROWS_FOR_SUMMARY_CHECK", "could mark a summary row"),
        ({"x": [1, 2, 3]}, "MAX_ROWS_FOR_SUMMARY_CHECK", "could be the total"),
    ],
)
def test_scheduler_errors_name_the_cause(tmp_path, capsys, monkeypatch, columns, limit, message):
    if limit:
        monkeypatch.setattr(partitioned_table, limit, 2)
    pl.DataFrame(columns).write_parquet(tmp_path / "x.parquet")
    with pytest.raises(SystemExit):
        main(["fit", "exponential", str(tmp_path), "--scheduler", "threads"])
    assert message in capsys.readouterr().err
