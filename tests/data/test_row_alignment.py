"""Per-row arguments are paired by position, so arguments that disagree about row order are rejected."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy import stats

import thetahat as th


@pytest.fixture
def units():
    rng = np.random.default_rng(0)
    load = rng.uniform(1, 3, 200)
    life = 200 / load * rng.weibull(2, 200)
    columns = {"hours": life.clip(max=100), "failed": life < 100, "load": load, "heavy": load > 2}
    return pd.DataFrame(columns | {"repeats": rng.integers(1, 4, 200), "entry": life.clip(max=100) / 3})


def fit_weibull_with_scipy(hours, failed):
    shape, _, scale = stats.weibull_min.fit(stats.CensoredData.right_censored(hours, ~failed), floc=0)
    return {"shape": shape, "scale": scale}


CALLS_WITH_ROW_ARGUMENTS = {
    "weights": lambda x, units: th.fit("weibull", x, weights=units.repeats),
    "truncate": lambda x, units: th.fit("weibull", x, truncate=(units.entry, None)),
    "trials": lambda x, units: th.fit("binomial", x, fixed={"trials": units.repeats}),
    "formulas": lambda x, units: th.fit("weibull", x, data=units, formulas={"scale": "load"}),
    "formulas on a dict": lambda x, units: th.fit("weibull", x, data=dict(units), formulas={"scale": "load"}),
    "likelihood": lambda x, units: th.likelihood("weibull", x, weights=units.repeats),
    "compare": lambda x, units: th.compare(x, ["weibull"], weights=units.repeats),
    "moments": lambda x, units: th.moments("gamma", x, weights=units.repeats),
    "group key": lambda x, units: th.fit_groups("weibull", x, by=units.heavy),
    "named group key": lambda x, units: th.fit_groups("weibull", x, data=dict(units), by=["heavy", "repeats"]),
}


@pytest.mark.parametrize("call", CALLS_WITH_ROW_ARGUMENTS)
def test_series_in_another_index_order_is_rejected(units, call):
    with pytest.raises(th.DataError, match="different orders"):
        CALLS_WITH_ROW_ARGUMENTS[call](units.hours.sort_values(), units)


@pytest.mark.parametrize("call", CALLS_WITH_ROW_ARGUMENTS)
def test_scipy_censored_data_is_rejected_beside_row_arguments(units, call):
    with pytest.raises(th.DataError, match="CensoredData regroups"):
        CALLS_WITH_ROW_ARGUMENTS[call](stats.CensoredData.right_censored(units.hours, ~units.failed), units)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"unit {number}" for number in range(200)]),
        pd.date_range("2020-01-01", periods=200),
        pd.Index(np.arange(200) % 50),
        pd.MultiIndex.from_product([range(20), range(10)]),
    ],
    ids=["text", "dates", "duplicates", "two levels"],
)
def test_every_index_type_is_checked(units, index):
    units = units.set_axis(index)
    with pytest.raises(th.DataError, match="indexes of x and event"):
        th.fit("weibull", units.hours.sort_values(), event=units.failed)


def test_misaligned_arguments_are_found_when_x_has_no_index(units):
    with pytest.raises(th.DataError, match="indexes of event and weights"):
        th.fit("weibull", units.hours.to_numpy(), event=units.failed, weights=units.repeats.sort_values())
    with pytest.raises(th.DataError, match="indexes of lower and upper"):
        th.fit("weibull", th.censored(units.hours, units.hours.sort_values() + 100))


def test_separate_random_subsets_are_rejected(units):
    with pytest.raises(th.DataError, match="different orders"):
        th.fit("weibull", units.hours.sample(99, random_state=1), event=units.failed.sample(99, random_state=2))


def test_prediction_covariates_are_checked(units):
    fit = th.fit("weibull", "hours", data=units, formulas={"scale": "load + repeats"})
    with pytest.raises(th.DataError, match="indexes of load and repeats"):
        fit.predict(load=units.load, repeats=units.repeats.sort_values())


def test_both_axes_of_tables_of_samples_are_checked(units):
    hours, failed = (pd.DataFrame(units[name].to_numpy().reshape(50, 4)) for name in ("hours", "failed"))
    for reordered in (failed[::-1], failed[[3, 2, 1, 0]]):
        with pytest.raises(th.DataError, match="different orders"):
            th.fit_groups("weibull", hours, event=reordered, axis=0)


def test_default_index_is_paired_by_position(units):
    subset = units[units.heavy]
    fit = th.fit("weibull", subset.hours, event=subset.failed.reset_index(drop=True))
    assert fit.params == approx(fit_weibull_with_scipy(subset.hours, subset.failed), rel=1e-4)


def test_shifted_bin_edges_are_paired_by_position():
    edges, counts = pd.Series([0.0, 1, 2, 3, np.inf], index=list("abcde")), [8, 4, 2, 2]
    fit = th.fit("exponential", th.censored(edges[:-1], edges[1:]), weights=counts)
    assert fit.params["rate"] == approx(np.log(2))


def test_scipy_censored_data_of_one_censoring_type_keeps_its_order(units):
    fit = th.fit("exponential", stats.CensoredData(units.hours), weights=units.repeats)
    assert fit.params["rate"] == approx(1 / np.average(units.hours, weights=units.repeats))


def test_scipy_censored_data_has_no_results_by_row():
    values = np.r_[stats.norm.ppf(np.linspace(0.02, 0.98, 30)), 9 + stats.norm.ppf(np.linspace(0.02, 0.98, 30))]
    fit = th.fit(th.mixture("normal", 2), stats.CensoredData.left_censored(values.clip(-1), values < -1))
    with pytest.raises(th.DataError, match="CensoredData regroups"):
        fit.memberships()


def test_dask_series_in_another_order_is_rejected(units):
    table = dd.from_pandas(units, npartitions=4)
    reordered = dd.from_pandas(units.hours.sort_values(), npartitions=4, sort=False)
    with pytest.raises(th.DataError, match="Dask indexes"):
        th.fit("weibull", reordered, event=table.failed)
    with pytest.raises(th.DataError, match="Dask indexes"):
        th.fit("weibull", reordered, data=table, event="failed")


def test_dask_series_of_one_shuffled_table_stay_paired(units):
    table = dd.from_pandas(units, npartitions=8).shuffle("repeats", ignore_index=True)
    fit = th.fit("weibull", table.hours, event=table.failed)
    assert fit.params == approx(fit_weibull_with_scipy(units.hours, units.failed), rel=1e-4)


def test_lazy_frame_error_names_collect(units):
    with pytest.raises(th.DataError, match=r"LazyFrame.*collect\(\)"):
        th.fit("weibull", "hours", data=pl.from_pandas(units).lazy())


def test_multi_index_key_error_names_its_levels(units):
    units = units.set_index(["heavy", "repeats"])
    with pytest.raises(th.DataError, match=r"MultiIndex.*get_level_values"):
        th.fit_groups("weibull", units.hours, by=units.index)


def test_lrtest_error_names_dropped_rows(units):
    units.loc[:4, "load"] = np.nan
    smaller, larger = (
        th.fit("weibull", "hours", data=units, formulas={"scale": formula}, missing="drop") for formula in ("1", "load")
    )
    with pytest.raises(th.DataError, match=r"different rows.*0 from the smaller model and 5 from the larger"):
        th.lrtest(smaller, larger)


def test_series_with_different_rows_dropped_are_rejected(units):
    with pytest.raises(th.DataError, match="different orders or positions"):
        th.fit("weibull", units.hours.drop(3), event=units.failed.drop(190))


def test_first_rows_of_a_sorted_and_an_unsorted_series_are_rejected(units):
    with pytest.raises(th.DataError, match="different orders or positions"):
        th.fit("weibull", units.hours.sort_values().iloc[:150], event=units.failed.iloc[:150])
