"""Integer parameters: enumeration of a bounded range, search of an unbounded one, and profile intervals."""

import itertools
import math

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special, stats

import thetahat as th

CRITICAL_VALUE = stats.chi2.ppf(0.95, 1) / 2
IRREGULAR_CRITICAL_VALUE = -math.log(0.05)  # For a parameter of a Python function that has no standard error.


def draw_counts(rates, lengths, seed=1):
    return np.random.default_rng(seed).poisson(np.repeat(rates, lengths))


def make_change_point_loglik(counts):
    index = np.arange(counts.size)

    def compute_loglik(k, a, b):
        rates = np.where(index < k, a, b)
        return (special.xlogy(counts, rates) - rates).sum()

    return compute_loglik


def compute_segment_loglik(counts, *change_points):
    return sum(
        special.xlogy(segment.sum(), segment.mean()) - segment.sum() for segment in np.split(counts, change_points)
    )


def fit_change_point(counts, declaration, start=20):
    return th.maximize(make_change_point_loglik(counts), {"k": start, "a": 1, "b": 1}, [declaration, "a > 0", "b > 0"])


@pytest.mark.parametrize("declaration", ["integer 1 <= k <= 104", "integer k >= 1", "integer k"])
def test_change_point_is_the_global_maximum(declaration):
    counts = draw_counts([3.1, 0.9], [41, 70])
    expected = max(range(1, 111), key=lambda k: compute_segment_loglik(counts, k))
    fit = fit_change_point(counts, declaration)
    assert (fit.params["k"], fit.loglik) == (expected, approx(compute_segment_loglik(counts, expected)))
    assert fit.se["a"] == approx(math.sqrt(counts[:expected].mean() / expected), rel=1e-4)
    assert any("searched" in note for note in fit.notes) == ("104" not in declaration)


def test_profile_intervals_cover_every_local_maximum():
    counts = draw_counts([3, 2, 1.2], [15, 25, 20], seed=6)
    fit = fit_change_point(counts, "integer 1 <= k <= 59")
    compute_loglik = make_change_point_loglik(counts)
    loglik_drops = {k: fit.loglik - compute_segment_loglik(counts, k) for k in range(1, 60)}
    included = [k for k in loglik_drops if loglik_drops[k] < IRREGULAR_CRITICAL_VALUE]
    assert (fit.estimate("k").lower, fit.estimate("k").upper) == (included[0], included[-1])
    included = [k for k in loglik_drops if loglik_drops[k] < CRITICAL_VALUE]
    assert np.diff(included).max() > 5

    def find_endpoint(k, bracket_end):
        def compute_excess(a):
            return compute_loglik(k, a, counts[k:].mean()) - fit.loglik + CRITICAL_VALUE

        return optimize.brentq(compute_excess, counts[:k].mean(), bracket_end)

    expected = min(find_endpoint(k, 1e-3) for k in included), max(find_endpoint(k, 50) for k in included)
    assert (fit.estimate("a").lower, fit.estimate("a").upper) == approx(expected, rel=1e-3)
    assert (fit.estimate("2 a").lower, fit.estimate("2 a").upper) == approx(2 * np.array(expected), rel=1e-3)


def test_two_change_points_used_as_indices():
    counts = draw_counts([2, 7, 3], [6, 8, 6])

    def compute_loglik(j, k, a, b):
        if j >= k:
            return -math.inf
        rates = np.full(20, a)
        rates[j:k] = b
        return special.xlogy(counts, rates) - rates

    def compute_profile(j, k):
        return compute_loglik(j, k, np.r_[counts[:j], counts[k:]].mean(), counts[j:k].mean()).sum()

    declarations = ["integer 1 <= j <= 19", "integer 1 <= k <= 19", "a > 0", "b > 0"]
    fit = th.maximize(compute_loglik, {"j": 1, "k": 2, "a": 1, "b": 1}, declarations)
    profile = {pair: compute_profile(*pair) for pair in itertools.combinations(range(1, 20), 2)}
    assert (fit.params["j"], fit.params["k"]) == max(profile, key=profile.get)
    included = [k for (_, k), loglik in profile.items() if loglik > fit.loglik - IRREGULAR_CRITICAL_VALUE * 20 / 17]
    assert (fit.estimate("k").lower, fit.estimate("k").upper) == (min(included), max(included))


def test_two_integers_beyond_the_enumeration_limit():
    def compute_loglik(j, k):
        return -((j - 3 * k) ** 2) - (k - 700) ** 2 / 100

    fit = th.maximize(compute_loglik, {"j": 1, "k": 1}, ["integer j >= 1", "integer 1 <= k <= 5000"])
    assert fit.params == {"j": 2100, "k": 700}


@pytest.mark.parametrize("declaration", ["integer 0 <= k <= 1000000000", "integer k >= 0", "integer k"])
def test_distant_maximum_beyond_a_local_one(declaration):
    def compute_loglik(k):
        return max(-((k - 5) ** 2), 3 - abs(k - 7_654_321) / 1e5)

    assert th.maximize(compute_loglik, {"k": 4}, declaration).params["k"] == 7_654_321


def test_result_is_not_below_an_isolated_start():
    fit = th.maximize(lambda k: 1 if k == 123_457 else -abs(k), {"k": 123_457}, "integer k")
    assert (fit.params["k"], fit.loglik) == (123_457, 1)


def test_infeasible_integers_are_skipped():
    fit = th.maximize(lambda k: -abs(k - 40) if k % 7 == 0 else math.nan, {"k": 7}, "integer 1 <= k <= 99")
    assert fit.params["k"] == 42


def test_population_size_bounded_by_the_data():
    x = np.array([16, 18, 22, 25, 27])

    def compute_loglik(size, p):
        return special.gammaln(size + 1) - special.gammaln(size - x + 1) + x * np.log(p / (1 - p)) + size * np.log1p(-p)

    assert th.maximize(compute_loglik, {"size": 30, "p": 0.5}, ["integer size >= 1", "0 < p < 1"]).params["size"] == 99


def test_ties_are_reported():
    fit = th.maximize(lambda k: -abs(abs(k - 10) - 4), {"k": 14}, "integer 0 <= k <= 20")
    assert fit.params["k"] == 6
    assert any("equally well: k = 14" in note for note in fit.notes)
    assert (fit.estimate("k").lower, fit.estimate("k").upper) == (4, 16)


@pytest.mark.parametrize(
    ("function", "message"), [(lambda k: k, "still rising"), (lambda k: 0 * k, "do not identify k")]
)
def test_integer_without_a_maximum(function, message):
    with pytest.raises(th.NoMaximumError, match=message):
        th.maximize(function, {"k": 1}, "integer k >= 1")


def test_continuous_parameter_on_a_boundary():
    counts = np.r_[np.zeros(8), 3, 5, 2, 4, 4, 6]
    fit = fit_change_point(counts, "integer 1 <= k <= 13", start=11)
    assert (fit.status, fit.params) == ("boundary", approx({"k": 8, "a": 0, "b": 4}))


def test_integer_at_which_the_likelihood_is_unbounded_is_excluded():
    x = np.random.default_rng(0).normal(np.repeat([0, 5], 10), np.repeat([1, 3], 10))

    def compute_loglik(k, m, s):
        return np.r_[-(((x[:k] - m) / s) ** 2) / 2 - np.log(s), -(((x[k:] - 5) / 3) ** 2) / 2 - np.log(3)]

    fit = th.maximize(compute_loglik, {"k": 5, "m": 0, "s": 1}, ["integer 1 <= k <= 19", "s > 0"])
    assert fit.params["k"] == max(range(2, 20), key=lambda k: compute_loglik(k, x[:k].mean(), x[:k].std()).sum())


def test_integer_with_nondifferentiable_continuous_parameter():
    x = np.array([0.1, -0.4, 0.3, 0.2, -0.1, 5.2, 4.7, 5.5])
    fit = th.maximize(
        lambda k, m: -np.abs(x - np.where(np.arange(8) < k, m, 5)), {"k": 2, "m": 1}, "integer 1 <= k <= 7"
    )
    assert fit.params == approx({"k": 5, "m": 0.1})


@pytest.mark.parametrize(("frequency", "start"), [(3, None), (57, None), (140, {"k": 120})])
def test_typed_family_finds_integer_frequency(frequency, start):
    rng = np.random.default_rng(5)
    x = rng.random(600)
    x = x[rng.random(600) < (1 + 0.9 * np.cos(2 * np.pi * frequency * x)) / 2]
    family = th.Family("1 + a cos(2 pi k x)", "0 < x < 1", ["integer k >= 1", "0 < a < 1"])
    assert th.fit(family, x, start=start).params["k"] == frequency


def test_frequency_with_an_unknown_phase():
    rng = np.random.default_rng(2)
    x = rng.random(800)
    x = x[rng.random(800) < (1 + 0.8 * np.cos(2 * np.pi * 13 * x + 2.5)) / 2]

    def compute_loglik(k, a, phase):
        return np.log1p(a * np.cos(2 * np.pi * k * x + phase))

    fit = th.maximize(compute_loglik, {"k": 2, "a": 0.5, "phase": 0}, ["integer 1 <= k <= 20", "0 < a < 1"])
    assert fit.params == approx({"k": 13, "a": 0.8, "phase": 2.5}, abs=0.2)


def compute_shift_profile(seed, shift, n):
    """The profile log-likelihood of a change in a normal mean after each number of values, from 0 to n."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    x[int(rng.uniform(0.1, 0.9) * n) :] += shift
    k = np.arange(1, n)
    return np.pad(np.cumsum(x - x.mean())[:-1] ** 2 * n / (2 * k * (n - k)), 1)


@pytest.mark.parametrize(("declaration", "seed"), [("integer 1 <= k <= 49999", 4), ("integer k >= 1", 4)])
def test_change_point_in_a_long_series_is_the_global_maximum(declaration, seed):
    profile = compute_shift_profile(seed, 0.3, 50_000)
    assert th.maximize(lambda k: profile[min(k, 50_000)], {"k": 20}, declaration).params["k"] == profile.argmax()


def test_jagged_range_that_is_too_long_to_search_is_rejected():
    profile = compute_shift_profile(0, 0, 10**6)
    with pytest.raises(th.ConvergenceError, match=r"many local maxima in k.*narrower ranges"):
        th.maximize(lambda k: profile[k], {"k": 20}, "integer 1 <= k <= 999999")
