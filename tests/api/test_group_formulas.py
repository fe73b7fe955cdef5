"""`fit_groups` with formulas gives each group the fit of its own rows, under coefficients of the whole table."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx

import thetahat as th

STATUS_BY_ERROR = {th.NoMaximumError: "no_maximum", th.DataError: "invalid", th.ConvergenceError: "failed"}


@pytest.fixture
def table():
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"plant": list("ABC") * 60, "site": np.repeat(list("abc"), 60), "x": rng.uniform(1, 3, 180)})
    table["hours"] = np.exp(table.x + (table.site == "b")) * rng.weibull(2, 180)
    table["count"] = rng.poisson(3 * table.x)
    table["trials"] = table["count"] + rng.integers(1, 9, 180)
    table["failed"] = rng.random(180) < 0.8
    table["weight"] = rng.integers(0, 3, 180)
    return table.sample(frac=1, random_state=0)


@pytest.fixture(params=["memory", "dask"])
def fit_groups(request):
    """Fit the groups of a pandas table by plant, and return a pandas table with that index."""

    def fit_in_memory(family, x, table, **options):
        return th.fit_groups(family, x, data=table, by="plant", **options).set_index("plant")

    def fit_on_dask(family, x, table, **options):
        data = pytest.importorskip("dask.dataframe").from_pandas(table.reset_index(drop=True), npartitions=4)
        return th.fit_groups(family, x, data=data, by="plant", **options).compute().set_index("plant")

    return fit_in_memory if request.param == "memory" else fit_on_dask


def assert_rows_equal_single_fits(results, family, x, table, rel=1e-6, **options):
    """Every column that the single fit lacks must be NaN."""
    for plant, row in results.iterrows():
        expected = dict.fromkeys(results.columns.drop(["n", "status"]), np.nan)
        try:
            fit = th.fit(family, x, data=table[table.plant == plant], **options)
        except th.Error as error:
            assert row.status == next(status for kind, status in STATUS_BY_ERROR.items() if isinstance(error, kind))
        else:
            assert (row.status, row.n) == (fit.status, fit.n)
            expected |= fit.params | {f"{name}_se": se for name, se in fit.se.items()}
            expected |= {"loglik": fit.loglik, "aic": fit.aic}
        assert row.drop(["n", "status"]).to_dict() == approx(expected, rel=rel, nan_ok=True)


@pytest.mark.parametrize(
    ("family", "x", "options"),
    [
        ("weibull", "hours", {"formulas": {"scale": "log(x) * site", "shape": "x"}}),
        ("weibull", "hours", {"formulas": {"scale": "x"}, "event": "failed", "weights": "weight"}),
        ("weibull", "hours", {"formulas": {"scale": "x + site"}, "fixed": {"shape": 2, "scale.site[T.b]": 1}}),
        ("weibull", "hours", {"formulas": {"scale": "center(x) * site + scale(count)"}, "weights": "weight"}),
        ("weibull", "hours", {"formulas": {"scale": "poly(x, 2) + bs(trials, 4)"}}),
        ("weibull", "hours", {"formulas": {"scale": "1"}, "truncate": (0.01, None)}),
        ("poisson", "count", {"formulas": {"rate": "0 + site + offset(log(x))"}}),
        ("binomial", "count", {"formulas": {"p": "x"}, "fixed": {"trials": "trials"}}),
    ],
    ids=["interaction", "censored and weighted", "fixed", "centered", "bases", "intercept only", "offset", "trials"],
)
def test_rows_equal_single_fits(fit_groups, table, family, x, options):
    results = fit_groups(family, x, table, **options)
    assert results.status.to_dict() == dict.fromkeys("ABC", "ok")
    assert_rows_equal_single_fits(results, family, x, table, **options)


def test_coefficients_are_least_squares_estimates(table):
    results = th.fit_groups("normal", "hours", data=table, by="plant", formulas={"mu": "x"})
    estimate_names = ["mu.Intercept", "mu.Intercept_se", "mu.x", "mu.x_se", "sigma", "sigma_se"]
    assert list(results) == ["plant", "n", *estimate_names, "loglik", "aic", "status"]
    expected = [np.polyfit(rows.x, rows.hours, 1) for _, rows in table.groupby("plant")]
    assert results[["mu.x", "mu.Intercept"]].to_numpy() == approx(np.array(expected))


def generate_many_plants():
    """Plants 0 to 23 are regular, though of very different scales. The others are degenerate for most models."""
    rng = np.random.default_rng(5)
    table = pd.DataFrame({"plant": np.arange(28 * 30) % 28, "x": np.repeat(np.linspace(1, 3, 30), 28)})
    table["site"] = np.arange(len(table)) // 28 % 2 == 0
    table["hours"] = 3.0 ** (table.plant - 10) * np.exp(table.x) * rng.weibull(2, len(table))
    table["count"] = rng.poisson(table.x * (1 + table.plant))
    table["trials"] = table["count"] + rng.integers(1, 9, len(table))
    table["failed"] = rng.random(len(table)) < 0.8
    table["weight"] = rng.integers(1, 3, len(table))
    table["upper"] = table.hours * np.where(table.failed, 1.5, np.nan)
    table.loc[table.plant == 24, "x"] = 2.0  # The mean of all rows.
    table.loc[table.plant == 25, "x"] = 0.1
    table.loc[table.plant == 26, ["hours", "upper", "count"]] = 5.0, 6.0, 0
    is_separated = table.plant == 27
    table.loc[is_separated, "hours"] = np.exp(table.x[is_separated])
    table.loc[is_separated, "upper"] = table.hours[is_separated] * 1.5
    table.loc[is_separated, "count"] = np.where(table.x[is_separated] == 3, table.trials[is_separated], 0)
    return table


@pytest.mark.parametrize(
    ("family", "x", "options"),
    [
        ("weibull", "hours", {"formulas": {"scale": "x + C(site)"}, "event": "failed", "weights": "weight"}),
        ("weibull", "hours", {"formulas": {"scale": "x + site"}, "fixed": {"shape": 2, "scale.site": 1}}),
        pytest.param("weibull", th.censored("hours", "upper"), {"formulas": {"scale": "x"}}, marks=pytest.mark.slow),
        ("normal", "count", {"formulas": {"mu": "x"}}),
        ("poisson", "count", {"formulas": {"rate": "x + offset(log(trials))"}}),
        ("binomial", "count", {"formulas": {"p": "x"}, "fixed": {"trials": "trials"}}),
    ],
    ids=["censored and weighted", "fixed", "intervals", "location", "offset", "trials"],
)
def test_batched_regressions_equal_single_fits(family, x, options, fallback_sizes):
    table = generate_many_plants()
    results = th.fit_groups(family, x, data=table, by="plant", **options).set_index("plant")
    assert (results.status[:24] == "ok").all()
    assert 2 <= (results.status != "ok").sum() <= len(fallback_sizes) <= 4
    assert_rows_equal_single_fits(results.loc[[0, 11, *range(23, 28)]], family, x, table, rel=1e-5, **options)


@pytest.mark.parametrize("formula", ["I(x + 1e5 * plant)", "0 + offset(log(x))"], ids=["narrow ranges", "no parameter"])
def test_groups_that_a_shared_basis_does_not_suit_equal_single_fits(formula):
    table = generate_many_plants().query("plant < 24")
    results = th.fit_groups("poisson", "count", data=table, by="plant", formulas={"rate": formula}).set_index("plant")
    assert_rows_equal_single_fits(results[::5], "poisson", "count", table, rel=1e-5, formulas={"rate": formula})


@pytest.mark.parametrize(
    ("family", "x", "formulas", "fixed", "at"),
    [
        ("weibull", "hours", {"scale": "x + site"}, {}, {"x": 2, "site": "b"}),
        ("weibull", "hours", {"scale": "poly(x, 2)", "shape": "center(x)"}, {}, {"x": 2.5}),
        ("weibull", "hours", {"scale": "1"}, {}, None),
        ("negative_binomial", "count", {"mean": "x"}, {}, {"x": 2}),
        ("binomial", "count", {"p": "x"}, {"trials": "trials"}, {"x": 2, "trials": 100}),
    ],
)
def test_quantiles_at_covariates_equal_those_of_single_fits(fit_groups, table, family, x, formulas, fixed, at):
    table = table[(table.plant != "B") | (table.site != "a")]
    results = fit_groups(family, x, table, formulas=formulas, fixed=fixed, quantiles=0.9, at=at)
    for plant, quantile in results["quantile_0.9"].items():
        fit = th.fit(family, x, data=table[table.plant == plant], formulas=formulas, fixed=fixed)
        assert quantile == approx(fit.quantile(0.9, at=at, method="wald").value)


def test_quantile_is_nan_only_in_groups_that_lack_the_level(table):
    table = table[(table.plant != "B") | (table.site != "c")]
    options = {"formulas": {"scale": "site"}, "quantiles": 0.5, "at": {"site": "c"}}
    results = th.fit_groups("weibull", "hours", data=table, by="plant", **options)
    assert results["quantile_0.5"].isna().tolist() == [False, True, False]
    assert (results.status == "ok").all()


def test_samples_along_an_axis_take_shared_or_separate_covariates():
    rng = np.random.default_rng(6)
    covariates = pd.DataFrame({"dose": np.linspace(0, 1, 12), "arm": pd.Categorical(list("tc") * 6, ["t", "c"])})
    y, noise = rng.normal(size=(2, 20, 12))
    y[3, 5] = np.nan
    options = {"formulas": {"mu": "dose + arm"}, "missing": "drop"}
    by_row = th.fit_groups("normal", y, data=covariates, axis=1, **options)
    pd.testing.assert_frame_equal(by_row, th.fit_groups("normal", y.T, data=covariates, axis=0, **options))
    expected = th.fit("normal", y[3], data=covariates, **options).params
    assert by_row.loc[3, list(expected)].to_dict() == approx(expected)
    separate = th.fit_groups("normal", y[:3].T, data={"z": noise[:3].T}, axis=0, formulas={"mu": "z"})
    assert separate["mu.z"].tolist() == approx([np.polyfit(noise[row], y[row], 1)[0] for row in range(3)])
    with pytest.raises(th.DataError, match="needs 20 values"):
        th.fit_groups("normal", y, data=covariates, axis=0, **options)
    for samples, axis in [(pd.DataFrame(y.T), 0), (pd.DataFrame(y), 1)]:
        with pytest.raises(th.DataError, match="different orders"):
            th.fit_groups("normal", samples, data=covariates[::-1], axis=axis, **options)


def test_boundary_status_equals_single_fit(table):
    table["count"] = np.where(table.plant == "A", 4 + (table.x > 2), table["count"] ** 2)
    options = {"formulas": {"mean": "x"}}
    results = th.fit_groups("negative_binomial", "count", data=table, by="plant", **options).set_index("plant")
    assert results.status.tolist() == ["boundary", "ok", "ok"]
    assert_rows_equal_single_fits(results, "negative_binomial", "count", table, **options)


def test_absent_level_has_no_coefficient(fit_groups, table):
    table = table[(table.plant != "B") | (table.site != "b")]
    results = fit_groups("weibull", "hours", table, formulas={"scale": "x + site"})
    assert results["scale.site[T.b]"].isna().tolist() == [False, True, False]
    assert_rows_equal_single_fits(results, "weibull", "hours", table, formulas={"scale": "x + site"})


@pytest.mark.parametrize(
    ("formula", "expected_names"),
    [
        ("x + site", ["x"]),
        ("x * site", []),
        ("0 + site + x", ["site[b]", "site[c]", "x"]),
        ("x:site", ["Intercept", "x:site[b]", "x:site[c]"]),
        ("0 + C(failed) + site + x + offset(log(x))", ["x"]),
        ("poly(x, 2) + site", ["poly(x, 2)[1]", "poly(x, 2)[2]"]),
        ("I(x + 1.7e9) + site", ["I(x + 1700000000.0)"]),
    ],
)
def test_absent_reference_level_omits_coefficients_that_depend_on_it(fit_groups, table, formula, expected_names):
    table = table[(table.plant != "B") | (table.site != "a")]
    formulas = {"shape": "1 + offset(0 * x)", "scale": formula}
    row = fit_groups("weibull", "hours", table, formulas=formulas).loc["B"].dropna()
    fit = th.fit("weibull", "hours", data=table[table.plant == "B"], formulas=formulas)
    names = ["shape.Intercept", *(f"scale.{name}" for name in expected_names)]
    expected = {name: fit.params[name] for name in names} | {f"{name}_se": fit.se[name] for name in names}
    assert (row.status, row.n) == ("ok", 40)
    assert row.drop(["n", "status"]).to_dict() == approx(expected | {"loglik": fit.loglik, "aic": fit.aic}, rel=1e-5)


def test_numeric_level_keeps_the_name_of_the_whole_table(fit_groups, table):
    table["dose"] = table.site.map({"a": 1, "b": 2, "c": 2.5})
    table = table[(table.plant != "B") | (table.site != "c")]
    results = fit_groups("weibull", "hours", table, formulas={"scale": "C(dose)"})
    fit = th.fit("weibull", "hours", data=table[table.plant == "B"], formulas={"scale": "C(dose)"})
    assert results.loc["B", "scale.C(dose)[T.2.0]"] == approx(fit.params["scale.C(dose)[T.2]"])


@pytest.mark.parametrize("absent_site", ["a", "c"])
def test_fixed_coefficient_that_a_group_lacks_makes_it_invalid(table, absent_site):
    table = table[(table.plant != "B") | (table.site != absent_site)]
    options = {"formulas": {"scale": "site"}, "fixed": {"scale.site[T.c]": 0}}
    results = th.fit_groups("weibull", "hours", data=table, by="plant", **options)
    assert results.status.tolist() == ["ok", "invalid", "ok"]


@pytest.mark.parametrize(
    ("column", "value", "expected_status"),
    [
        ("x", 2.0, "no_maximum"),
        ("x", np.nan, "invalid"),
        ("x", -1.0, "invalid"),
        ("x", np.inf, "invalid"),
        ("site", "c", "invalid"),
        ("site", None, "invalid"),
        ("hours", -1.0, "invalid"),
        ("failed", False, "no_maximum"),
        ("weight", 0, "invalid"),
    ],
)
def test_bad_group_does_not_affect_others(fit_groups, table, column, value, expected_status):
    table.loc[table.plant == "A", column] = value
    table = table.sort_values("plant")
    options = {"formulas": {"scale": "log(x) + site"}, "event": "failed", "weights": "weight"}
    results = fit_groups("weibull", "hours", table, **options)
    assert results.status.tolist() == [expected_status, "ok", "ok"]
    assert_rows_equal_single_fits(results, "weibull", "hours", table, **options)


def test_dropped_rows_contribute_no_levels(fit_groups, table):
    table.loc[[0, 1], ["x", "site"]] = np.nan, "Unknown"
    table.loc[2, ["plant", "site"]] = None, "Unknown"
    options = {"formulas": {"scale": "x + site"}, "missing": "drop"}
    results = fit_groups("weibull", "hours", table, **options)
    assert results.n.to_dict() == dict.fromkeys("ABC", 59)
    assert results.notna().all(axis=None)
    assert_rows_equal_single_fits(results, "weibull", "hours", table, **options)


def test_declared_order_of_levels_sets_the_reference(fit_groups, table):
    table["site"] = pd.Categorical(table.site, ["unused", "c", "b", "a"])
    results = fit_groups("weibull", "hours", table, formulas={"scale": "site"})
    assert results["scale.site[T.a]"].notna().all()
    assert_rows_equal_single_fits(results, "weibull", "hours", table, formulas={"scale": "site"})


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table, dict])
def test_other_table_libraries_equal_pandas(table, library):
    options = {"by": "plant", "formulas": {"scale": "x + site + C(failed)"}}
    expected = th.fit_groups("weibull", "hours", data=table, **options)
    actual = th.fit_groups("weibull", "hours", data=library(table.to_dict("list")), **options)
    assert pa.table(actual).to_pydict() == expected.to_dict("list")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formulas": {"scale": "log(site)"}}, "needs numbers"),
        ({"formulas": {"scale": "poly(site, 2)"}}, "needs numbers"),
        ({"formulas": {"scale": "x"}, "quantiles": 0.5}, "depend on x. Give values"),
        ({"formulas": {"scale": "x"}, "at": {"x": 1}}, "for quantiles="),
        ({"formulas": {"scale": "x"}, "quantiles": 0.5, "at": {"x": [1, 2]}}, "one value for each"),
        ({"formulas": {"scale": "log(x)"}, "quantiles": 0.5, "at": {"x": -1}}, "undefined at the values"),
        ({"formulas": {"scale": "site"}, "quantiles": 0.5, "at": {"site": "d"}}, "not fitted at 'd'"),
        ({"quantiles": 0.5, "at": {"x": 1}}, "no formula that names one"),
        ({"formulas": {"scale": "x"}, "by": ["A", "B"] * 20}, "by has 40 values"),
        ({"formulas": {"scale": "x"}, "fixed": {"scale.z": 1}}, "the coefficients are"),
        ({"formulas": {"scale": "x"}, "fixed": {"shape": -1}}, "needs shape > 0"),
        ({"formulas": {"rate": "x"}}, "formulas names 'rate'"),
        ({"formulas": {"scale": "z"}}, "'z'"),
    ],
)
def test_invalid_call_raises(table, options, message):
    with pytest.raises(th.Error, match=message):
        th.fit_groups("weibull", "hours", data=table, **{"by": "plant", **options})
