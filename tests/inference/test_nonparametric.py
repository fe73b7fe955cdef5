"""Nonparametric estimators, against SciPy, closed forms and the optimality conditions."""

import math

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import isotonic_regression

import thetahat as th
from thetahat.core.domains import COUNTS, REAL_LINE
from thetahat.data import validation
from thetahat.inference.nonparametric import empirical, turnbull
from thetahat.inference.plot_data import plotting_positions

INF = math.inf


def estimate_distribution(x, support=REAL_LINE, **options):
    return empirical.estimate_distribution(validation.read_dataset(x, **options), support)


def stack_intervals(distribution):
    return np.column_stack([distribution.lower, distribution.upper, distribution.mass])


def test_kaplan_meier_and_greenwood_agree_with_scipy():
    rng = np.random.default_rng(0)
    times = rng.integers(1, 25, 80).astype(float)
    event = rng.random(80) < 0.7
    event[times == times.max()] = False
    expected = stats.ecdf(stats.CensoredData.right_censored(times, ~event)).cdf
    distribution = estimate_distribution(times, event=event)
    assert distribution.cdf(expected.quantiles) == pytest.approx(expected.probabilities)
    p = distribution.cumulative_mass[5]
    half_width = expected.confidence_interval().high.evaluate(distribution.upper[5]) - p
    assert stats.norm.ppf(0.975) * math.sqrt(p * (1 - p) / distribution.effective_sample_size[5]) == pytest.approx(
        half_width
    )


def test_left_truncated_row_is_at_risk_only_after_entry():
    # At risk: 2 at time 2 (the third enters just then), 3 at time 4, and 1 at time 6.
    distribution = estimate_distribution([2, 4, 5, 6], event=[1, 1, 0, 1], truncate=([0, 1, 2, 3], None))
    assert stack_intervals(distribution) == pytest.approx(np.array([[2, 2, 1 / 2], [4, 4, 1 / 6], [6, 6, 1 / 3]]))
    assert distribution.truncation_bounds == (0, INF)


def test_value_at_truncation_bound_makes_bound_inclusive_for_all_rows_that_share_it():
    distribution = estimate_distribution([1, 3, 4, 5], truncate=([1, 1, 1, 2], None))
    assert distribution.mass == pytest.approx([1 / 3, 2 / 9, 2 / 9, 2 / 9])


def test_rows_before_gap_in_risk_set_are_excluded():
    distribution = estimate_distribution([1, 5, 6, 7], truncate=([0, 2, 3, 4], None))
    assert distribution.mass == pytest.approx([1 / 3] * 3)
    assert distribution.truncation_bounds == (2, INF)
    assert distribution.estimator_name == "Kaplan-Meier, 3 of 4 rows"


def test_right_truncation_mirrors_left_truncation():
    rng = np.random.default_rng(1)
    x, limit = rng.normal(size=(2, 200)) + np.array([[0], [1]])
    x, limit = x[x < limit], limit[x < limit]
    distribution = estimate_distribution(x, truncate=(None, limit))
    mirrored = estimate_distribution(-x, truncate=(-limit, None))
    assert distribution.estimator_name.startswith("Turnbull")
    assert mirrored.estimator_name.startswith("Kaplan-Meier")
    assert distribution.mass == pytest.approx(mirrored.mass[::-1], abs=1e-6)


def test_turnbull_puts_mass_on_the_innermost_intervals():
    # The likelihood is p·(p + q)·q·q.
    distribution = estimate_distribution(th.censored([0, 1, 3, 3], [2, 4, 5, None]))
    assert stack_intervals(distribution) == pytest.approx(np.array([[1, 2, 1 / 3], [3, 4, 2 / 3]]))


def test_left_censored_mass_is_redistributed_to_values_up_to_its_limit():
    distribution = estimate_distribution(th.censored([1, 2, None, 3], [1, 2, 2, 3]))
    assert stack_intervals(distribution) == pytest.approx(np.array([[1, 1, 3 / 8], [2, 2, 3 / 8], [3, 3, 1 / 4]]))


def test_interval_containing_one_integer_is_exact():
    distribution = estimate_distribution(th.censored([None, 0.5, 2, 2], [0, 1.5, 2, None]), COUNTS)
    assert stack_intervals(distribution) == pytest.approx(
        np.array([[0, 0, 1 / 4], [1, 1, 1 / 4], [2, 2, 1 / 4], [2, INF, 1 / 4]])
    )


def test_current_status_data_give_the_isotonic_regression():
    rng = np.random.default_rng(2)
    inspection_times = np.sort(rng.uniform(0, 3, 300))
    failed = rng.exponential(size=300) <= inspection_times
    distribution = estimate_distribution(
        th.censored(np.where(failed, -INF, inspection_times), np.where(failed, inspection_times, INF))
    )
    assert distribution.cdf(inspection_times) == pytest.approx(isotonic_regression(failed).x, abs=1e-4)


def test_turnbull_satisfies_optimality_conditions_under_double_truncation():
    rng = np.random.default_rng(3)
    x = rng.uniform(0, 10, 400)
    entry = rng.uniform(-5, 8, 400)
    is_observed = (entry < x) & (x <= entry + 7)
    x, entry = x[is_observed], entry[is_observed]
    lower = np.maximum(x - rng.random(len(x)), entry)
    upper = np.minimum(x + rng.random(len(x)), entry + 7)
    _, points, mass = turnbull.estimate_masses(lower, upper, np.ones(len(x)), entry, entry + 7)
    candidates = np.linspace(0, 10, 2001)

    def compute_gradient(a, b):
        """The derivative of Σ log P(a < X ≤ b) with respect to a mass at each candidate point."""
        probabilities = ((a[:, None] < points) & (points <= b[:, None])) @ mass
        return (1 / probabilities) @ ((a[:, None] < candidates) & (candidates <= b[:, None]))

    assert (compute_gradient(lower, upper) <= 1.001 * compute_gradient(entry, entry + 7)).all()


@pytest.mark.parametrize("upper", [[1, 2, 4, 7], [1, INF, 4, INF], [3, 2, INF, 8]])
def test_frequency_weights_equal_repeated_rows(upper):
    lower = [1, 2, 4, 7]
    entry = [0, 0, 1.5, 0.5]
    weights = [2, 1, 3, 2]
    weighted = estimate_distribution(th.censored(lower, upper), weights=weights, truncate=(entry, None))
    lower, upper, entry = (np.repeat(values, weights) for values in (lower, upper, entry))
    repeated = estimate_distribution(th.censored(lower, upper), truncate=(entry, None))
    assert stack_intervals(weighted) == pytest.approx(stack_intervals(repeated))


def test_many_intervals_are_rounded_without_bias():
    rng = np.random.default_rng(4)
    x = rng.normal(size=200_000)
    offset = rng.random(200_000)
    lower = np.floor(x - offset) + offset
    distribution = estimate_distribution(th.censored(lower, lower + 1))
    points = np.linspace(-3, 3, 200)
    assert len(distribution.mass) < 400
    errors = stats.norm.ppf(distribution.cdf(points)) - points
    assert abs(errors.mean()) < 0.01
    assert errors.std() < 0.04


def test_complete_sample_band_matches_beta_order_statistics():
    x, p, (lower, upper) = plotting_positions.compute_plotting_positions(
        estimate_distribution([5, 1, 3, 9]), use_midpoints=True, level=0.9
    )
    assert x.tolist() == [1, 3, 5, 9]
    assert p.tolist() == [1 / 8, 3 / 8, 5 / 8, 7 / 8]
    assert np.array([lower, upper]) == pytest.approx(np.array(stats.beta([1, 2, 3, 4], [4, 3, 2, 1]).interval(0.9)))
