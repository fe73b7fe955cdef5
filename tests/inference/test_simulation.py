"""Simulation studies against exact theory."""

import math

import numpy as np
import pytest
from pytest import approx

import thetahat as th

N = 10
POWER_FAMILY = ("theta x^(theta - 1)", "0 < x < 1", "theta > 0")
# The bias, variance and Cramér-Rao bound of the MLE of an exponential rate of 2.
RATE_MLE_THEORY = (2 / (N - 1), 4 * N**2 / ((N - 1) ** 2 * (N - 2)), 4 / N)
UNIFORM_ENDPOINT_VARIANCE = 4 * N / ((N + 1) ** 2 * (N + 2))


@pytest.mark.parametrize(
    ("family", "truth", "options", "expected"),
    [
        ("poisson", {"rate": 8}, {"n": 4}, (0, 2, 2)),
        ("binomial", {"trials": 3, "p": 0.75}, {}, (0, 0.1875 / 30, 0.1875 / 30)),
        ("geometric_failures", {"p": 0.3}, {"n": 40}, (0.005301597, 0.00166296, 0.001575)),
        ("exponential", {"rate": 2}, {}, RATE_MLE_THEORY),
        (POWER_FAMILY, {"theta": 2}, {}, RATE_MLE_THEORY),
        ("normal", {"sigma": 2}, {"fixed": {"mu": 0}, "target": "sigma^2"}, (0, 32 / N, 32 / N)),
        ("normal", {"mu": 0, "sigma": 2}, {"target": "sigma^2"}, (-4 / N, 32 * (N - 1) / N**2, 32 / N)),
        ("uniform", {"upper": 2}, {"fixed": {"lower": 0}}, (-2 / (N + 1), UNIFORM_ENDPOINT_VARIANCE, math.nan)),
        ("uniform", {"lower": -2}, {"fixed": {"upper": 0}}, (2 / (N + 1), UNIFORM_ENDPOINT_VARIANCE, math.nan)),
    ],
)
def test_bias_variance_and_bound_agree_with_theory(family, truth, options, expected):
    bias, variance, cramer_rao_bound = expected
    family = family if isinstance(family, str) else th.Family(*family)
    (row,) = th.simulate(family, truth, **{"n": N} | options, seed=1).table().itertuples()
    assert row.bias == approx(bias, abs=3.5 * row.bias_se)
    assert row.variance == approx(variance, abs=3.5 * row.variance_se)
    assert row.crlb == approx(cramer_rao_bound, rel=1e-6, nan_ok=True)
    assert (row.failed, row.coverage) == (0, approx(0.95, abs=0.035))


def test_mse_of_variance_estimators_matches_theory():
    estimators = {
        "mle": "mle",
        "S2": lambda x: x.var(ddof=1),
        "pooled": lambda x: (x[:5].var() + x[5:].var()) * 5 / 8,
    }
    table = th.simulate("normal", {"mu": 0, "sigma": 2}, N, target="sigma^2", estimators=estimators, seed=1).table()
    assert (np.abs(table.mse - [16 * (2 * N - 1) / N**2, 32 / (N - 1), 32 / (N - 2)]) < 3.5 * table.mse_se).all()
    assert (np.abs(table.bias[1:]) < 3.5 * table.bias_se[1:]).all()


def test_sampling_distribution_is_asymptotically_normal():
    estimates = th.simulate("poisson", {"rate": 8}, [4, 400], seed=1).estimates
    small_n_errors, large_n_errors = (estimates[n, "mle", "rate"] - 8 for n in (4, 400))
    assert small_n_errors.std() / large_n_errors.std() == approx(10, rel=0.04)
    skewness = [np.mean(errors**3) / errors.std() ** 3 for errors in (small_n_errors, large_n_errors)]
    assert skewness == approx([32**-0.5, 3200**-0.5], abs=0.08)


def test_all_estimators_receive_same_samples():
    estimators = {"moments": "moments", "formula": lambda x: x.mean() / (1 - x.mean())}
    study = th.simulate(th.Family(*POWER_FAMILY), {"theta": 2}, 30, reps=1000, estimators=estimators, seed=1)
    assert study.estimates[30, "moments", "theta"] == approx(study.estimates[30, "formula", "theta"], rel=1e-5)


def test_censoring_lowers_the_information_and_failures_are_counted():
    study = th.simulate("exponential", {"rate": 1}, 5, censor=0.2, seed=1)
    (row,) = study.table().itertuples()
    assert row.crlb == approx(1 / (5 * -math.expm1(-0.2)))
    assert row.failed == approx(10_000 * math.exp(-1), rel=0.05)
    assert np.isnan(study.estimates[5, "mle", "rate"]).sum() == row.failed
    assert "counted under failed" in str(study)


def test_uniform_endpoint_interval_has_nominal_coverage():
    table = th.simulate("uniform", {"lower": 1, "upper": 4}, 5, reps=40_000, level=0.9, seed=1).table()
    assert table.coverage.tolist() == approx([0.9, 0.9], abs=0.005)


def test_seeded_study_is_independent_of_thread_count(monkeypatch):
    tables = []
    for thread_count in ("1", "3"):
        monkeypatch.setenv("THETAHAT_THREADS", thread_count)
        tables.append(th.simulate("weibull", {"shape": 2, "scale": 1}, 30, seed=5).table())
    assert tables[0].equals(tables[1])


@pytest.mark.parametrize(
    "options",
    [
        {"truth": {}},
        {"truth": {"rate": -1}},
        {"n": 0},
        {"n": 2.5},
        {"reps": 10**12},
        {"estimators": "bayes"},
        {"seed": -1},
        {"n": []},
        {"level": "high"},
        {"fixed": ["rate"]},
        {"estimators": None},
    ],
)
def test_invalid_arguments_are_rejected(options):
    with pytest.raises(th.ModelError):
        th.simulate("poisson", **{"truth": {"rate": 1}, "n": 5} | options)


def test_angle_errors_are_unwrapped():
    row = th.simulate("von_mises", {"mu": 3.1, "kappa": 4}, 20, reps=500, seed=1, target="mu").table().iloc[0]
    assert (row["mean"], row["mse"]) == approx((3.1, row["crlb"]), rel=0.2)


def test_estimators_with_equal_names_get_distinct_labels():
    table = th.simulate("poisson", {"rate": 1}, 5, reps=2, estimators=[lambda x: 1, lambda x: 2]).table()
    assert dict(zip(table.estimator, table["mean"], strict=True)) == {"<lambda>": 1, "<lambda>'": 2}
