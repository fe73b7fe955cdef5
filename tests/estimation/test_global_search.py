"""The search for the highest of many maxima, against the likelihood at the true parameters and closed forms."""

import math

import numpy as np
import pytest
from scipy import optimize, special, stats

import thetahat as th
from thetahat.estimation.initialization.periodogram import compute_periodogram
from thetahat.estimation.search.stopping_rule import count_required_starts
from thetahat.estimation.strategies.mixture import MixtureStrategy


@pytest.fixture(scope="module")
def modulated_family():
    return th.Family("1 + a cos(w x + b)", "0 < x < 10", ["0 < a < 1", "w > 0", "b"], normalize=True)


@pytest.fixture(scope="module")
def peak_family():
    params = ["t > 0", "a > 0", "0 < m < 1000", "s > 0"]
    return th.Family("exp(-x/t) + a exp(-(x - m)^2/(2 s^2))", "0 < x < 1000", params, normalize=True)


def draw_modulated(amplitude, frequency, phase, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, 2000)
    return x[rng.random(2000) * (1 + amplitude) < 1 + amplitude * np.cos(frequency * x + phase)]


def compute_modulated_loglik(x, a, w, b):
    return np.log1p(a * np.cos(w * x + b)).sum() - len(x) * math.log(10 + a * (math.sin(10 * w + b) - math.sin(b)) / w)


@pytest.mark.parametrize("frequency", [1.3, 15, 700])
def test_unknown_frequency_and_principal_phase(modulated_family, frequency):
    x = draw_modulated(0.6, frequency, 1.0, seed=0)
    expected = optimize.minimize(
        lambda theta: -compute_modulated_loglik(x, *theta), [0.6, frequency, 1.0], method="Nelder-Mead", tol=1e-8
    )
    fit = th.fit(modulated_family, x)
    assert fit.loglik == pytest.approx(-expected.fun, abs=1e-5)
    assert list(fit.params.values()) == pytest.approx(expected.x, abs=1e-3)
    assert not fit.notes


@pytest.mark.slow
def test_unbounded_frequency_without_a_signal_raises_with_the_best_point(modulated_family):
    with pytest.raises(th.ConvergenceError, match=r"best point was a = .* narrower range for w"):
        th.fit(modulated_family, np.random.default_rng(0).uniform(0, 10, 300))


def test_normalising_constant_of_many_cycles(modulated_family):
    x = np.array([1.0, 4.0, 9.0])
    loglik = th.likelihood(modulated_family, x).log(a=0.5, w=2000, b=1)
    assert loglik == pytest.approx(compute_modulated_loglik(x, 0.5, 2000, 1), abs=1e-8)


def test_periodogram_of_a_high_band_matches_the_direct_sum():
    x = draw_modulated(0.5, 5000, 0.0, seed=1)
    periodogram = compute_periodogram(x, np.ones(len(x)), 4900, 5200)
    frequency = periodogram.frequencies[0]
    assert frequency == pytest.approx(5000, abs=0.15)
    assert periodogram.powers[0] == pytest.approx(abs(np.exp(1j * frequency * x).sum()) ** 2 / len(x), rel=0.06)


@pytest.mark.parametrize(("center", "width", "count"), [(662, 5, 300), (911, 0.4, 25)])
def test_narrow_peak_on_a_background(peak_family, center, width, count):
    rng = np.random.default_rng(0)
    background = rng.exponential(400, 3000)
    x = np.r_[background[background < 1000], rng.normal(center, width, count)]
    params = th.fit(peak_family, x).params
    assert (params["m"], params["s"]) == (pytest.approx(center, abs=width), pytest.approx(width, rel=0.5))


def test_narrow_peak_with_a_kink():
    rng = np.random.default_rng(1)
    x = np.r_[rng.uniform(0, 100, 2000), rng.laplace(71, 0.2, 60)]
    family = th.Family("1 + a exp(-abs(x - m)/s)", "0 < x < 100", ["a > 0", "0 < m < 100", "s > 0"], normalize=True)
    assert th.fit(family, x).params["m"] == pytest.approx(71, abs=0.15)


@pytest.mark.parametrize("seed", [4, 5])
def test_narrow_mixture_component_within_another(seed):
    rng = np.random.default_rng(seed)
    x = np.r_[rng.normal(size=20_000), rng.normal(0.9, 0.003, 100)]
    loglik_at_truth = np.log(0.995 * stats.norm.pdf(x) + 0.005 * stats.norm.pdf(x, 0.9, 0.003)).sum()
    assert th.fit(th.mixture("normal", 2), x).loglik >= loglik_at_truth


def test_zero_inflated_regression_with_a_fixed_intercept_reaches_the_best_of_many_starts():
    rng = np.random.default_rng(3)
    design = np.column_stack([np.ones(300), rng.random((300, 3)) < 0.5])
    y = rng.poisson(np.exp(design @ [0.5, 0.3, -0.5, 0])) * (rng.random(300) > special.expit(design @ [-2, 2, 0, 1]))

    def compute_loglik(theta):
        logits, log_masses = design @ [-8, *theta[4:]], stats.poisson.logpmf(y, np.exp(design @ theta[:4]))
        return (np.where(y == 0, np.logaddexp(logits, log_masses), log_masses) - np.logaddexp(0, logits)).sum()

    starts = np.column_stack([np.zeros((4, 4)), [[8, 0, 0], [0, 8, 0], [0, 0, 8], [3, 3, 3]]])
    expected = max(-optimize.minimize(lambda theta: -compute_loglik(theta), start).fun for start in starts)
    table = {"y": y, "a": design[:, 1], "b": design[:, 2], "c": design[:, 3]}
    formulas = {"rate": "a + b + c", "zero": "a + b + c"}
    fit = th.fit("zero_inflated_poisson", "y", data=table, formulas=formulas, fixed={"zero.Intercept": -8})
    assert fit.loglik == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("basin_count", [1, 2, 10])
def test_required_starts_are_the_least_that_meet_the_stopping_rule(basin_count):
    start_count = count_required_starts(basin_count)
    unseen_fractions = [basin_count * (basin_count + 1) / (n * (n - 1)) for n in (start_count, start_count - 1)]
    assert unseen_fractions[0] <= 0.04 < unseen_fractions[1]


def test_exhausted_budget_raises_with_the_best_point(monkeypatch):
    monkeypatch.setattr(MixtureStrategy, "max_round_count", 0)
    monkeypatch.setattr("thetahat.estimation.search.stopping_rule._MAX_UNSEEN_FRACTION", 1e-6)
    x = np.random.default_rng(0).normal(np.repeat([0, 6], 40))
    with pytest.raises(
        th.ConvergenceError, match=r"could not establish the highest .* best point was weight_1 = 0\.(5|4999)"
    ):
        th.fit(th.mixture("normal", 2), x)


def test_component_of_few_rows_is_named_in_a_note():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(0, 1, 100), rng.normal(30, 1, 5)]
    assert "Component 2 describes only about 5 rows" in th.fit(th.mixture("normal", 2), x).notes[-1]


def test_partitioned_data_show_a_peak_that_their_coreset_hides(peak_family):
    dask_array = pytest.importorskip("dask.array")
    rng = np.random.default_rng(0)
    background = rng.exponential(400, 60_000)
    x = rng.permutation(np.r_[background[background < 1000], rng.normal(662, 0.3, 120)])
    assert th.fit(peak_family, dask_array.from_array(x, chunks=30_000)).params["m"] == pytest.approx(662, abs=0.2)
