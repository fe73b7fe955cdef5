"""Irregular columns, keys, starts and covariate values give the correct result or a specific error."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import thetahat as th


def build_rows():
    generator = np.random.default_rng(0)
    rows = pd.DataFrame({"x": generator.normal(size=60), "site": ["c", "b", "a"] * 20, "line": [1, 2, 3, 4] * 15})
    rows["y"] = rows.x + generator.normal(size=60)
    rows["count"] = generator.poisson(3, 60)
    return rows


ROWS = build_rows()


def fit_regression(formula, data=ROWS, **options):
    return th.fit("normal", "y", data=data, formulas={"mu": formula}, **options)


def fit_by_keys(by, data=ROWS, **options):
    return th.fit_groups("normal", "y", data=data, by=by, **options)


@pytest.mark.parametrize("weight", [np.nan, np.inf, 1e17])
def test_a_weight_affects_only_its_own_group(weight):
    table = fit_by_keys("site", weights=np.where(ROWS.site == "a", weight, 1))
    pd.testing.assert_frame_equal(table[1:], fit_by_keys("site")[1:])


def test_names_and_columns_may_be_mixed_as_keys():
    pd.testing.assert_frame_equal(fit_by_keys(["site", ROWS.line]), fit_by_keys(["site", "line"]))


def test_text_for_numeric_covariate_is_rejected_without_changing_fit():
    fit = fit_regression("x")
    with pytest.raises(th.DataError, match="fitted as numbers"):
        fit.predict({"x": ["1", "2"]})
    at = {"x": np.array(0.0), "unused": [[1], [2, 3]]}
    assert fit.predict(at).mu[0] == pytest.approx(fit.params["mu.Intercept"])


@pytest.mark.parametrize(("formula", "first", "kind"), [("line", 0, "category"), ("C(line)", 2**60, "int64")])
def test_integers_as_levels(formula, first, kind):
    fit = fit_regression(formula, ROWS.assign(line=(ROWS.line + first).astype(kind)))
    assert fit.predict({"line": first + 2}).mu[0] == pytest.approx(ROWS.y[ROWS.line == 2].mean())


@pytest.mark.parametrize("start", [{"rate.x": 1e3}, {"rate.Intercept": -700}])
def test_poor_start_does_not_change_estimate(start):
    options = {"data": ROWS, "formulas": {"rate": "x"}}
    expected = th.fit("poisson", "count", **options).params
    assert th.fit("poisson", "count", start=start, **options).params == pytest.approx(expected)


@pytest.mark.parametrize(
    "change",
    [
        lambda site: site.mask(site == "b"),
        lambda site: site.astype("category"),
        lambda site: site.astype(pd.CategoricalDtype(["c", "b", "a"])),
    ],
)
def test_missing_and_categorical_keys_in_partitions(change):
    table, rows = dd.from_pandas(ROWS, npartitions=3), ROWS.assign(site=change(ROWS.site))
    actual = fit_by_keys("site", table.assign(site=change(table.site))).compute()
    assert actual.mu.tolist() == pytest.approx(fit_by_keys("site", rows).mu.tolist())


def test_a_rare_level_in_partitions_is_named():
    rare = np.arange(9000) == 1234
    rows = pd.DataFrame({"count": np.random.default_rng(1).poisson(3, 9000) * ~rare, "rare": rare})
    with pytest.raises(th.NoMaximumError, match=r"separation.*rate\.rare"):
        th.fit("poisson", "count", data=dd.from_pandas(rows, npartitions=1), formulas={"rate": "rare"})


def test_a_pickled_fit_of_partitions_keeps_its_wald_intervals():
    fit = th.fit("weibull", dd.from_pandas(ROWS, npartitions=2).line)
    restored = pickle.loads(pickle.dumps(fit))
    assert restored.mean(method="wald").upper == fit.mean(method="wald").upper
    with pytest.raises(th.ModelError, match="does not keep its Dask data"):
        restored.mean()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_by_keys([ROWS.line, ROWS.line % 2]), "Two keys are called 'line'"),
        (lambda: fit_by_keys(ROWS.site, ROWS[::-1]), "different orders"),
        (lambda: fit_regression("x", ROWS[::-1], weights=ROWS.line), "different orders"),
        (lambda: fit_by_keys("site", quantiles="median"), "other than numbers"),
        (lambda: th.fit_groups("normal", np.eye(3), axis=1.0), "axis is 0 or 1"),
        (lambda: fit_regression("Intercept", ROWS.assign(Intercept=ROWS.x)), "Two coefficients"),
        (lambda: fit_regression("`7`", ROWS.rename(columns={"x": 7})), "not named by text"),
        (lambda: fit_regression("`1`", ROWS.rename(columns={"x": "1"})), "taken for the intercept"),
        (lambda: fit_regression("x", fixed={1: 2}), "parameter names"),
        (lambda: fit_regression("x").predict({"x": [[1], [2, 3]]}), "Column 'x'"),
        (lambda: th.fit("normal", 3, data=dd.from_pandas(ROWS)), "name of a column"),
        (lambda: th.fit("normal", "y", data=dd.from_pandas(ROWS).y), "give a Dask table"),
    ],
)
def test_ambiguous_or_malformed_input_is_rejected(call, message):
    with pytest.raises(th.Error, match=message):
        call()
