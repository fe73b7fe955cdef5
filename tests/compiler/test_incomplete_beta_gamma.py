"""The log incomplete beta and gamma functions, against sums and integrals in mpmath."""

import itertools
import math

import mpmath as mp
import numba
import numpy as np
import pytest
from mpmath.calculus.quadrature import GaussLegendre

from thetahat.compiler import special

INF, NAN = math.inf, math.nan
EXTREME_ARGUMENTS = [NAN, -INF, -1e300, -1.0, 0.0, 5e-324, 1e-300, 1.0, 300.0, 1e300, 1.7e308, INF]
QUADRATURE_RULE = GaussLegendre(mp.mp).calc_nodes(4, 100)
DIFFERENCE_STEP = mp.mpf(2) ** -40


@numba.njit
def beta_tail(a, b, s):
    return special.log_beta_tail(a, b, s)


@numba.njit
def gamma_tails(a, s):
    stirling = special.stirling_scaled(a)
    return special.log_gamma_lower(a, s, stirling), special.log_gamma_upper(a, s, stirling)


def compute_exact_tails(a, b, s):
    """The logarithms of both tails. The caller sets a precision that covers the cancellation."""
    logit = mp.log(a / b) + s
    log_beta = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)

    def log_density(t):
        return a * t - (a + b) * mp.log1p(mp.exp(t))

    x, y = 1 / (1 + mp.exp(-logit)), 1 / (1 + mp.exp(logit))
    slope = a * y - b * x
    log_density_at_x = log_density(logit)
    if min(a, b) > 90 or abs(slope) > 90:
        is_lower = s < 0
        width = (-1 if is_lower else 1) / (abs(slope) + mp.sqrt((a + b) * x * y))
        ratio = abs(width) * mp.fsum(
            half_width * weight * mp.exp(log_density(logit + width * (middle + half_width * node)) - log_density_at_x)
            for middle, half_width in ((3, 3), (16, 10), (58, 32))
            for node, weight in QUADRATURE_RULE
        )
    else:
        is_lower = x < y
        ratio = mp.hyp2f1(a + b, 1, a + 1, x) / a if is_lower else mp.hyp2f1(a + b, 1, b + 1, y) / b
    tail = log_density_at_x - log_beta + mp.log(ratio)
    complement = mp.log1p(-mp.exp(tail))
    return (tail, complement) if is_lower else (complement, tail)


def compute_exact_jets(a, b, s, include_b=True):
    """For each tail, the value and central differences: in A alone, or in the order of `log_beta_tail`."""

    def evaluate_shifted(i, j):
        return np.array(
            compute_exact_tails(a * mp.exp(i * DIFFERENCE_STEP), b * mp.exp(j * DIFFERENCE_STEP), mp.mpf(s))
        )

    def differentiate_along(i, j):
        above, below = evaluate_shifted(i, j), evaluate_shifted(-i, -j)
        return (above - below) / (2 * DIFFERENCE_STEP), (above - 2 * v + below) / DIFFERENCE_STEP**2

    with mp.workdps(150 + 2 * max(0, int(mp.log10(max(a, b))))):
        v = evaluate_shifted(0, 0)
        v_a, v_aa = differentiate_along(1, 0)
        if not include_b:
            return np.array([v, v_a, v_aa], dtype=float).T
        v_b, v_bb = differentiate_along(0, 1)
        return np.array([v, v_a, v_b, v_aa, (differentiate_along(1, 1)[1] - v_aa - v_bb) / 2, v_bb], dtype=float).T


def compute_errors(actual, exact):
    """The relative errors of the value, and of the derivatives in the maximum norm."""
    absolute_errors = abs(np.array(actual) - exact)
    # A log-probability of -e^-k has an error in k, which rounding alone makes proportional to k.
    magnitude = max(abs(exact[0]), 1e-300)
    return absolute_errors[0] / magnitude / max(1, -math.log(magnitude)), absolute_errors[1:].max() / max(
        abs(exact).max(), 1e-300
    )


def compute_beta_errors(a, b, s):
    lower, upper = compute_exact_jets(a, b, s)
    mirrored = upper[[0, 2, 1, 5, 4, 3]]
    return np.max([compute_errors(beta_tail(a, b, s), lower), compute_errors(beta_tail(b, a, -s), mirrored)], axis=0)


def compute_gamma_errors(a, s):
    exact = compute_exact_jets(a, 1e60 * max(a, 1) * mp.exp(max(s, 0)), s, include_b=False)
    return np.max([compute_errors(*pair) for pair in zip(gamma_tails(a, s), exact, strict=True)], axis=0)


def test_reference_matches_mpmath_betainc():
    with mp.workdps(60):
        for a, b, s in [(0.3, 2.5, 1.0), (120, 300, -0.02), (4, 150, 4)]:
            x = 1 / (1 + mp.mpf(b) / a * mp.exp(-s))
            exact = mp.betainc(b, a, 0, 1 - x, regularized=True)
            assert mp.almosteq(compute_exact_tails(mp.mpf(a), mp.mpf(b), s)[1], mp.log(exact), 1e-17)


@pytest.mark.parametrize(
    ("a", "b", "s"),
    [
        *[(2.0, 3.0, s) for s in (-3000.0, -1.0, 0.0, 0.4, 150.0)],
        *[(0.5, 0.5, s) for s in (0.0, 0.3, 40.0)],
        *[(4.0, 1e-30, s) for s in (-90.0, -70.0, -67.0, 0.0)],
        *[(1e-30, 1e-20, s) for s in (0.0, 22.5, 24.0, 3000.0)],
        *[(1e-9, 1e15, s) for s in (-5.0, 21.0, 22.0, 35.0)],
        *[(199.0, 1e15, s) for s in (-0.01, 0.005, 0.02)],
        *[(200.0, 250.0, s) for s in (0.0, 0.1, -2.0, 900.0)],
        *[(1e15, 3e14, s) for s in (1e-8, -2e-6, 1.0)],
        (0.09, 1.0, 2.0),
        (1.0, 1.0, 0.0),
        (1.0, 1e6, math.log(2.0)),
        (201.0, 1e12, -1e-3),
    ],
)
def test_beta_tail_matches_reference(a, b, s):
    value_error, derivative_error = compute_beta_errors(a, b, s)
    assert value_error < 1e-13
    assert derivative_error < 1e-11


@pytest.mark.parametrize(
    ("a", "s"),
    [
        *[(1e-30, s) for s in (-3000.0, 0.0, 69.0, 70.0, 75.0, 720.0)],
        *[(0.4, s) for s in (-30.0, 0.0, 1.7, 1.9)],
        *[(1.0, s) for s in (-460.0, 0.0, 1.09, 1.11, 14.0)],
        *[(3.0, s) for s in (-1.0, 0.5, 0.6, 3.0)],
        *[(199.0, s) for s in (-0.3, 0.01, 0.011, 0.5)],
        *[(200.0, s) for s in (-1.1, -0.9, 0.0, 0.01, 0.9, 1.1)],
        *[(1e15, s) for s in (-2.0, -1e-6, 1e-8, 1e-4, 2.0)],
    ],
)
def test_gamma_tails_match_reference(a, s):
    value_error, derivative_error = compute_gamma_errors(a, s)
    assert value_error < 1e-13
    assert derivative_error < 1e-11


def test_infinite_arguments_give_exact_limits():
    for a, b in itertools.product([1e-30, 0.5, 3.0, 1e15], repeat=2):
        assert beta_tail(a, b, -INF) == (-INF, 0, 0, 0, 0, 0)
        assert beta_tail(a, b, INF) == (0, 0, 0, 0, 0, 0)
        assert gamma_tails(a, -INF) == ((-INF, 0, 0), (0, 0, 0))
        assert gamma_tails(a, INF) == gamma_tails(a, 5000.0) == ((0, 0, 0), (-INF, 0, 0))


def test_tails_are_finite_log_probabilities_for_all_shapes():
    rng = np.random.default_rng(2)
    shapes = 10.0 ** rng.uniform(-30, 15, (5000, 2))
    for (a, b), s in zip(shapes, rng.choice([-1, 1], 5000) * 10.0 ** rng.uniform(-9, 2.8, 5000), strict=True):
        for jet in (beta_tail(a, b, s), *gamma_tails(a, s)):
            assert jet[0] <= 0
            assert all(map(math.isfinite, jet))


def test_extreme_arguments_terminate_and_nan_propagates():
    for a, b, s in itertools.product(EXTREME_ARGUMENTS, repeat=3):
        assert np.isnan(beta_tail(a, b, s)).all() or not np.isnan([a, b, s]).any()
        assert np.isnan(gamma_tails(a, s)).all() or not np.isnan([a, s]).any()
