"""`fit_groups` without formulas: the batch solver against single fits, and the keys and types of its table."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from problems import draw_problem

import thetahat as th
from thetahat.family.catalogue import CATALOGUE

STATUS_BY_ERROR = {th.NoMaximumError: "no_maximum", th.DataError: "invalid", th.ConvergenceError: "failed"}
LIFETIMES = np.random.default_rng(3).weibull(2, 60)
GROUP_SIZES = [1, 3, 8, 12, 20, 36, 80]
MIN_REGULAR_GROUP_SIZE = 20  # Up to this size, the maximum of a flexible family may be in doubt.


def assert_equals_single_fit(row, *arguments, **options):
    """Compare a row of results with `th.fit(*arguments, **options)`. Returns that fit, or None if it raises."""
    try:
        fit = th.fit(*arguments, **options)
    except th.Error as error:
        assert row["status"] == next(status for kind, status in STATUS_BY_ERROR.items() if isinstance(error, kind))
        assert np.isnan(row["loglik"])
        return None
    assert (row["status"], row["n"]) == (fit.status, fit.n)
    assert (row["loglik"], row["aic"]) == pytest.approx((fit.loglik, fit.aic), abs=1e-5)
    for name, se in fit.se.items():
        assert row[name] == pytest.approx(fit.params[name], rel=1e-4, abs=np.nan_to_num(se) / 500, nan_ok=True)
        assert row[f"{name}_se"] == pytest.approx(se, rel=2e-3, nan_ok=True)
    return fit


@pytest.mark.parametrize("family", CATALOGUE)
def test_unequal_unsorted_groups_equal_single_fits(family, fallback_sizes):
    problem = draw_problem(7, family, "complete", sum(GROUP_SIZES), wild=False)
    keys = np.random.default_rng(1).permutation(np.repeat(range(len(GROUP_SIZES)), GROUP_SIZES))
    table = th.fit_groups(family, problem.lower, by=keys, fixed=problem.fixed, quantiles=0.9)
    assert max(fallback_sizes, default=0) <= MIN_REGULAR_GROUP_SIZE
    assert table.status[table.n >= MIN_REGULAR_GROUP_SIZE].isin(["ok", "boundary"]).sum() == 3
    for key, row in table.set_index("group").iterrows():
        fit = assert_equals_single_fit(row, family, problem.lower[keys == key], fixed=problem.fixed)
        if fit and fit.status == "ok":
            assert row["quantile_0.9"] == pytest.approx(fit.dist.ppf(0.9), rel=1e-3)


@pytest.mark.parametrize("design", ["right", "left", "binned", "mixed", "truncated", "late entry"])
@pytest.mark.parametrize("family", ["weibull", "negative_binomial"])
def test_censored_truncated_and_weighted_groups_equal_single_fits(family, design, fallback_sizes):
    problem = draw_problem(7, family, design, 90, wild=False)
    row_count = len(problem.lower)
    keys = np.arange(row_count) % 4
    weights = np.arange(row_count) % 3

    def select_arguments(rows):
        truncate = None
        if problem.window:
            truncate = tuple(np.broadcast_to(bound, row_count)[rows] for bound in problem.window)
        x = th.censored(problem.lower[rows], problem.upper[rows])
        return {"x": x, "weights": weights[rows], "truncate": truncate}

    table = th.fit_groups(family, **select_arguments(slice(None)), by=keys)
    is_broad = table.get("size_se", 0) > 10 * table.get("size", 1)
    assert len(fallback_sizes) <= ((table.status == "boundary") | is_broad).sum()
    for key, row in table.iterrows():
        assert assert_equals_single_fit(row, family, **select_arguments(keys == key))


def test_quantile_on_boundary_is_that_of_limiting_model():
    x = np.array([[0] * 8, [3, 4, 4, 5] * 2])
    table = th.fit_groups("negative_binomial", x, axis=1, quantiles=[0.99])
    assert table[["status", "quantile_0.99"]].to_numpy().tolist() == [["boundary", 0], ["boundary", 9]]


def test_invalid_row_affects_only_its_group(fallback_sizes):
    x = LIFETIMES.copy()
    x[[0, 6, 12]] = np.nan, -1, np.inf
    event = np.ones(60)
    event[18] = 7
    event[42:48] = 0
    weights = np.ones(60)
    weights[[24, 30]] = -1, np.nan
    weights[36:42] = 0
    options = {"by": np.arange(60) // 6, "event": event, "weights": weights}
    assert th.fit_groups("weibull", x, **options).status.tolist() == ["invalid"] * 7 + ["no_maximum", "ok", "ok"]
    table = th.fit_groups("weibull", x, **options, missing="drop")
    assert fallback_sizes == [6, 6]  # The group without a maximum, in each call.
    assert assert_equals_single_fit(table.iloc[0], "weibull", x[1:6])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a", "c"],
        [2**60 + 1, 2**60, 2**60 + 2],
        [0.5, -1.0, 7.0],
        [3, -4, 9],
        [datetime.date(2020, 1, day) for day in (2, 1, 3)],
        ["b", "a", None],
    ],
    ids=["text", "large", "float", "gaps", "date", "missing"],
)
def test_keys_of_any_type_are_sorted_in_table_of_same_library(library, labels, fallback_sizes):
    data = library({"key": labels * 20, "hours": LIFETIMES})
    table = th.fit_groups("weibull", "hours", data=data, by="key")
    assert type(table) is type(data)
    assert not fallback_sizes
    columns = pa.table(table).to_pydict()
    assert list(columns) == ["key", "n", "shape", "shape_se", "scale", "scale_se", "loglik", "aic", "status"]
    assert columns["key"] == [labels[1], labels[0], labels[2]]
    assert columns["shape"] == pytest.approx(
        [th.fit("weibull", LIFETIMES[first::3]).params["shape"] for first in (1, 0, 2)]
    )


def test_several_keys_define_groups_jointly():
    data = pd.DataFrame(
        {"plant": ["y", "x"] * 30, "line": [3, 2, 1] * 20, "hours": LIFETIMES}, index=range(100, 40, -1)
    )
    table = th.fit_groups("exponential", "hours", data=data, by=["plant", "line"])
    means = data.groupby(["plant", "line"]).hours.mean()
    pd.testing.assert_series_equal(1 / table.set_index(["plant", "line"]).rate, means, check_names=False)


def test_rows_or_columns_of_array_are_groups(fallback_sizes):
    x = LIFETIMES.reshape(6, 10).copy()
    x[1, 7:] = np.nan
    by_row = th.fit_groups("weibull", x, axis=1, event=x < 1.2, missing="drop")
    pd.testing.assert_frame_equal(by_row, th.fit_groups("weibull", x.T, axis=0, event=x.T < 1.2, missing="drop"))
    assert not fallback_sizes
    assert assert_equals_single_fit(by_row.iloc[1], "weibull", x[1, :7], event=x[1, :7] < 1.2)
    assert th.fit_groups("weibull", pd.DataFrame(x.T, columns=list("uvwxyz")), axis=0).group.tolist() == list("uvwxyz")


def test_many_groups_do_not_depend_on_blocks_or_threads(monkeypatch, fallback_sizes):
    x = np.random.default_rng(4).weibull(1.5, (30_000, 5))
    table = th.fit_groups("weibull", x, axis=1)
    monkeypatch.setenv("THETAHAT_THREADS", "1")
    pd.testing.assert_frame_equal(table, th.fit_groups("weibull", x, axis=1), check_exact=True)
    assert set(table.status) == {"ok"}
    assert not fallback_sizes
    assert assert_equals_single_fit(table.iloc[-1], "weibull", x[-1])


@pytest.mark.parametrize(
    ("create_family", "expected_fallback_sizes"),
    [(lambda: th.Family("r exp(-r x)", "x > 0", ["r > 0"]), []), (lambda: th.mixture("exponential", 2), [100, 100])],
    ids=["typed", "mixture"],
)
def test_typed_families_and_mixtures_equal_single_fits(create_family, expected_fallback_sizes, fallback_sizes):
    rng = np.random.default_rng(5)
    x = np.concatenate([rng.exponential(1, (2, 50)), rng.exponential(40, (2, 50))], axis=1)
    family = create_family()
    assert assert_equals_single_fit(th.fit_groups(family, x, axis=1).iloc[1], family, x[1])
    assert fallback_sizes == expected_fallback_sizes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either by="),
        ({"axis": 1}, "two-dimensional"),
        ({"by": [1, 2]}, "by has 2 values"),
        ({"by": "shape", "data": {"shape": [1] * 60}}, "two columns called 'shape'"),
        ({"by": [0] * 60, "quantiles": 10}, "between 0 and 1"),
    ],
)
def test_invalid_call_raises(options, message):
    with pytest.raises(th.Error, match=message):
        th.fit_groups("weibull", LIFETIMES, **options)
