"""The sandwich covariance, `lrtest` and `compare` give the same results on Dask data as in memory."""

import pickle
import re

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import thetahat as th
from thetahat.api.problem_builder import read_responses
from thetahat.data.validation import ResponseSpec
from thetahat.inference.hypothesis.candidate_families import list_candidate_models

ROW_COUNT = 600


@pytest.fixture
def rows():
    rng = np.random.default_rng(3)
    rows = pd.DataFrame({"x": rng.uniform(0, 2, ROW_COUNT), "z": rng.normal(size=ROW_COUNT)})
    rows["site"] = np.repeat(["c", "b", "a"], ROW_COUNT // 3)
    rows["hours"] = np.exp(1 + rows.x / 4) * rng.weibull(2, ROW_COUNT)
    rows["failed"] = rng.random(ROW_COUNT) < 0.7
    rows["entry"] = rows.hours * rng.uniform(0, 0.5, ROW_COUNT)
    rows["upper"] = (rows.hours + rng.random(ROW_COUNT)).where(rows.failed)
    rows["frequency"] = rng.integers(0, 4, ROW_COUNT)
    rows["survey"] = np.where(rows.index < 500, rows.frequency, rng.uniform(0.5, 3, ROW_COUNT))  # Integers at first.
    rows["with_missing"] = rows.hours.where((rows.index >= 150) & (rows.index % 50 > 0))
    rows["trials"] = rng.integers(5, 12, ROW_COUNT)
    rows["successes"] = rng.binomial(rows.trials, 0.4)
    return rows


def partition(rows, boundaries=(100, 100, 350, 500)):
    """Split `rows` at these indices. A repeated index gives an empty partition."""
    slices = [slice(start, stop) for start, stop in zip((0, *boundaries), (*boundaries, None), strict=True)]
    return dd.from_delayed([dask.delayed(rows[row_slice]) for row_slice in slices], meta=rows[:0])


RESPONSES = {
    "complete": ("hours", {}),
    "censored, truncated and weighted": (
        "hours",
        {"event": "failed", "truncate": ("entry", None), "weights": "frequency"},
    ),
    "interval-censored": (th.censored("hours", "upper"), {}),
    "dropped rows": ("with_missing", {"missing": "drop"}),
}


def assert_sandwich_equals_in_memory(rows, family, x, **options):
    fit = th.fit(family, x, data=partition(rows), covariance="sandwich", **options)
    expected = th.fit(family, x, data=rows, covariance="sandwich", **options)
    assert fit.se == approx(expected.se, rel=1e-5)
    assert fit.cov == approx(expected.cov, rel=1e-4, abs=1e-9)
    assert (fit.n, fit.notes) == (expected.n, expected.notes)


@pytest.mark.parametrize("formulas", [None, {"scale": "x + site"}], ids=["no formulas", "formulas"])
@pytest.mark.parametrize("response", RESPONSES)
def test_sandwich_equals_in_memory_result(rows, response, formulas):
    x, options = RESPONSES[response]
    assert_sandwich_equals_in_memory(rows, "weibull", x, weight_type="frequency", formulas=formulas, **options)


def test_sandwich_with_row_trials_equals_in_memory_result(rows):
    assert_sandwich_equals_in_memory(rows, "binomial", "successes", fixed={"trials": "trials"})


def test_sandwich_of_weighted_mean_equals_linearization_variance(rows):
    fit = th.fit("normal", "z", data=partition(rows), weights="survey", covariance="sandwich")
    residuals = rows.z - np.average(rows.z, weights=rows.survey)
    assert fit.se["mu"] == approx(np.linalg.norm(rows.survey * residuals) / rows.survey.sum())


@pytest.mark.parametrize(("weights", "weight_type"), [("survey", None), ("failed", None), ("frequency", "sampling")])
def test_weight_type_is_decided_for_whole_table(rows, weights, weight_type):
    options = {"weights": weights, "weight_type": weight_type, "formulas": {"scale": "site"}}
    assert_sandwich_equals_in_memory(rows, "weibull", "hours", **options)


def test_integer_weights_need_weight_type(rows):
    rows["frequency"] = np.where(rows.index == 599, 2, 1)
    with pytest.raises(th.DataError, match="weight_type='frequency'"):
        th.fit("weibull", "hours", data=partition(rows), weights="frequency", covariance="sandwich")


def run_lrtest(null_data, alternative_data, null_formula, alternative_formula, x="hours", **options):
    null = th.fit("weibull", x, data=null_data, formulas=null_formula and {"scale": null_formula}, **options)
    return th.lrtest(
        null, th.fit("weibull", x, data=alternative_data, formulas={"scale": alternative_formula}, **options)
    )


@pytest.mark.parametrize("response", RESPONSES)
def test_lrtest_equals_in_memory_result(rows, response):
    x, options = RESPONSES[response]
    table = partition(rows)
    for null_formula in (None, "I(2*x + 1)", "offset(x/4)"):
        test = run_lrtest(table, table, null_formula, "x + site", x, **options)
        expected = run_lrtest(rows, rows, null_formula, "x + site", x, **options)
        assert (test.statistic, test.df) == approx((expected.statistic, expected.df), abs=1e-6)


def test_lrtest_is_independent_of_partition_boundaries(rows):
    expected = run_lrtest(rows, rows, "x", "x + z", "with_missing", missing="drop").statistic
    first, second = partition(rows), partition(rows, (7, 351))
    for null_data, alternative_data in [(first, second), (rows, second), (first, rows)]:
        test = run_lrtest(null_data, alternative_data, "x", "x + z", "with_missing", missing="drop")
        assert test.statistic == approx(expected, abs=1e-6)


def test_lrtest_without_formulas_ignores_row_order_and_tabulation(rows):
    repeated = rows.loc[rows.index.repeat(rows.frequency)].sample(frac=1, random_state=0, ignore_index=True)
    null = th.fit("exponential", "hours", data=partition(rows), weights="frequency")
    alternative = th.fit("weibull", "hours", data=partition(repeated))
    assert th.lrtest(null, alternative).statistic == approx(2 * (alternative.loglik - null.loglik))


@pytest.mark.parametrize("column", ["hours", "failed", "entry", "frequency"])
def test_lrtest_rejects_values_swapped_between_rows(rows, column):
    rows.loc[[10, 400], ["failed", "entry", "frequency"]] = [[True, 0.0, 1], [False, 0.01, 2]]
    swapped = rows.copy()
    swapped.loc[[10, 400], column] = rows.loc[[400, 10], column].to_numpy()
    options = RESPONSES["censored, truncated and weighted"][1]
    null = th.fit("exponential", "hours", data=partition(rows), **options)
    with pytest.raises(th.DataError, match="different data"):
        th.lrtest(null, th.fit("weibull", "hours", data=partition(swapped), **options))


def test_lrtest_rejects_different_dropped_rows_with_equal_responses(rows):
    rows.loc[[349, 350], "hours"] = 1.0  # The last row of one partition, and the first of the next.
    null_data = partition(rows.assign(x=rows.x.mask(rows.index == 349)))
    alternative_data = partition(rows.assign(x=rows.x.mask(rows.index == 350)))
    with pytest.raises(th.DataError, match=r"different rows.*1 from the smaller model and 1 from the larger"):
        run_lrtest(null_data, alternative_data, "x", "x + z", missing="drop")


def test_lrtest_with_formulas_rejects_reordered_rows(rows):
    with pytest.raises(th.DataError, match="same order"):
        run_lrtest(partition(rows), partition(rows[::-1]), "x", "x + z")


def test_lrtest_rejects_formulas_that_are_nested_only_within_partitions(rows):
    rows["w"] = rows.x * np.where(rows.index < 350, 1, 2)
    with pytest.raises(th.ModelError, match="no special case"):
        run_lrtest(partition(rows), partition(rows), "w", "x + z")


def test_lrtest_rejects_pickled_fit(rows):
    null = pickle.loads(pickle.dumps(th.fit("exponential", "hours", data=partition(rows))))
    with pytest.raises(th.ModelError, match="does not keep its Dask data"):
        th.lrtest(null, th.fit("weibull", "hours", data=rows))


def assert_ranking_equals_in_memory(rows, x, families, **options):
    """Return the ranking of the Dask data."""
    ranking = th.compare(x, families, data=partition(rows), **options)
    expected = th.compare(x, families, data=rows, **options)
    undistributed = {label for label, message in ranking.failures.items() if "cannot be distributed" in message}
    assert ranking.failures.keys() == expected.failures.keys() | undistributed
    expected_logliks = {label: fit.loglik for label, fit in expected.fits.items() if label not in undistributed}
    assert {label: fit.loglik for label, fit in ranking.fits.items()} == approx(expected_logliks, abs=1e-5)
    assert {fit.n for fit in ranking.fits.values()} == {expected.best.n}
    assert ranking.notes[1:] == [note for note in expected.notes if not re.search("fits (badly|well)", note)]
    return ranking


@pytest.mark.parametrize("formulas", [None, {"scale": "x + site", "mu": "x + site"}], ids=["no formulas", "formulas"])
@pytest.mark.parametrize("response", RESPONSES)
def test_ranking_equals_in_memory_result(rows, response, formulas):
    x, options = RESPONSES[response]
    ranking = assert_ranking_equals_in_memory(rows, x, ["weibull", "lognormal"], formulas=formulas, **options)
    assert len(ranking.fits) == 2


@pytest.mark.parametrize("formulas", [None, {"p": "x", "rate": "x"}], ids=["no formulas", "formulas"])
def test_ranking_drops_rows_with_missing_trials_for_every_family(rows, formulas):
    rows["trials"] = rows.trials.mask(rows.index % 100 == 0)
    options = {"fixed": {"trials": "trials"}, "missing": "drop", "formulas": formulas}
    ranking = assert_ranking_equals_in_memory(rows, "successes", ["binomial", "poisson"], **options)
    assert [fit.n for fit in ranking.fits.values()] == [594, 594]


@pytest.mark.slow
@pytest.mark.parametrize("x", ["hours", "successes"])
def test_ranking_of_default_families_equals_in_memory_result(rows, x):
    assert len(assert_ranking_equals_in_memory(rows, x, None).fits) > 3


@pytest.mark.parametrize(
    ("values", "is_discrete"),
    [
        (np.tile(np.arange(100.0, 200), 6), True),  # Ties occur only between partitions.
        (np.arange(100.0, 700), False),
        (np.r_[np.ones(599), 0.5], False),
        (np.r_[np.ones(599), -1], False),
    ],
    ids=["ties", "no ties", "one fraction", "one negative value"],
)
def test_candidate_families_depend_on_whole_table(values, is_discrete):
    table = pd.DataFrame({"x": values})
    models, notes = list_candidate_models(read_responses(ResponseSpec("x"), partition(table), None), None)
    assert (models, notes) == list_candidate_models(ResponseSpec("x").read_dataset(table), None)
    assert {model.support.is_discrete for model in models} == {is_discrete}


def test_ranking_without_candidates_names_invalid_row(rows):
    rows["successes"] = rows.successes.mask(rows.index == 360, -1)
    with pytest.raises(th.DataError, match="partition"):
        th.compare("successes", data=partition(rows), discrete=True)


def test_ranking_reports_what_cannot_be_distributed(rows):
    ranking = th.compare("z", ["normal", "laplace", stats.logistic], data=partition(rows))
    assert list(ranking.fits) == ["normal"]
    assert ["cannot be distributed" in message for message in ranking.failures.values()] == [True, True]
    assert "was not tested. A goodness-of-fit test cannot be distributed" in ranking.notes[0]
    with pytest.raises(th.ModelError, match="cannot be distributed"):
        ranking.plot("qq")
