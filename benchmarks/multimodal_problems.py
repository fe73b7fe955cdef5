"""Seeded problems with many local maxima, each with a brute-force reference that does not use thetahat."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np
from scipy import optimize, special

import thetahat as th

MIN_COMPONENT_ROWS = 15  # The reference ignores mixtures with a smaller component, which may be spurious.
MAX_FINITE_COEFFICIENT = 7  # A reference beyond this may be a supremum at infinity.


class Reference(NamedTuple):
    loglik: float
    may_diverge: bool = False  # Whether NoMaximumError is a correct result.


class Problem(NamedTuple):
    fit: Callable[[], th.Fit]
    compute_reference: Callable[[], Reference]
    run_peer: Callable[[], float]  # Returns the log-likelihood that the peer reaches.


def polish(compute_loglik, starts, bounds=None):
    """The best result of L-BFGS-B from the starts."""
    results = [
        optimize.minimize(lambda theta: -compute_loglik(theta), start, method="L-BFGS-B", bounds=bounds)
        for start in starts
    ]
    return min(results, key=lambda result: result.fun)


def run_differential_evolution(compute_loglik, bounds, **options):
    return -optimize.differential_evolution(lambda theta: -compute_loglik(theta), bounds, rng=0, **options).fun


@functools.cache
def get_family(density, support, *params):
    return th.Family(density, support, params, normalize=True)


def draw_frequency_problem(rng):
    """A modulated rate on (0, 10), with up to 160 cycles. Half the problems have a free phase."""
    has_phase = rng.random() < 0.5
    amplitude, frequency = rng.uniform(0.15, 0.9), math.exp(rng.uniform(0, math.log(95)))
    phase = rng.uniform(-3, 3) * has_phase
    x = rng.uniform(0, 10, rng.choice([300, 1000, 3000]))
    x = x[rng.random(len(x)) * (1 + amplitude) < 1 + amplitude * np.cos(frequency * x + phase)]
    bounds = [(1e-6, 1 - 1e-9), (1e-3, 100), (-7, 7)][: 2 + has_phase]
    density, *phase_names = ("1 + a cos(w x + b)", "b") if has_phase else ("1 + a cos(w x)",)

    def compute_loglik(theta):
        a, w, b = (*theta, 0.0)[:3]
        return np.log1p(a * np.cos(w * x + b)).sum() - len(x) * np.log(10 + a * (np.sin(10 * w + b) - np.sin(b)) / w)

    def compute_reference():
        frequencies = np.arange(0.02, 100, 0.025)
        expected_phasors = (np.exp(10j * frequencies) - 1) / (10j * frequencies)
        scores = np.exp(1j * frequencies[:, None] * x).mean(axis=1) - expected_phasors
        heights = np.abs(scores) if has_phase else scores.real
        peaks = 1 + np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:]))
        indices = [*peaks[np.argsort(-heights[peaks])[:12]], 4, 12, 25]
        starts = [[np.clip(2 * heights[i], 0.05, 0.9), frequencies[i], -np.angle(scores[i])] for i in indices]
        return Reference(-polish(compute_loglik, np.array(starts)[:, : len(bounds)], bounds).fun)

    return Problem(
        lambda: th.fit(get_family(density, "0 < x < 10", "0 < a < 1", "0 < w < 100", *phase_names), x),
        compute_reference,
        lambda: run_differential_evolution(compute_loglik, bounds),
    )


def draw_peak_problem(rng):
    """A Gaussian line of 2.5 to 10 standard errors on an exponential background."""
    background = rng.exponential(rng.uniform(200, 1500), rng.choice([1000, 4000]))
    background = background[background < 1000]
    center, width = rng.uniform(50, 950), math.exp(rng.uniform(math.log(1.5), math.log(20)))
    rows_under_peak = np.sum(abs(background - center) < 2 * width) + 5
    x = np.append(background, rng.normal(center, width, round(rng.uniform(2.5, 10) * math.sqrt(rows_under_peak))))
    x = x[(x > 0) & (x < 1000)]
    bounds = [(math.log(50), math.log(1e5)), (-8, 4), (0, 1000), (0, math.log(50))]

    def compute_loglik(theta):
        t, a, m, s = math.exp(theta[0]), math.exp(theta[1]), theta[2], math.exp(theta[3])
        peak_mass = s * math.sqrt(math.tau) * (special.ndtr((1000 - m) / s) - special.ndtr(-m / s))
        total_mass = -t * math.expm1(-1000 / t) + a * peak_mass
        return np.log(np.exp(-x / t) + a * np.exp(-0.5 * ((x - m) / s) ** 2)).sum() - len(x) * math.log(total_mass)

    def compute_reference():
        log_t = polish(lambda theta: compute_loglik([theta[0], -50, 0, 0]), [[6.0]], bounds[:1]).x[0]
        edges = np.arange(0, 1000.25, 0.5)
        observed, expected = np.histogram(x, edges)[0], -np.diff(np.exp(-edges / math.exp(log_t)))
        expected *= len(x) / expected.sum()
        starts = []
        for s in (1.05, 2, 4, 8, 16, 32):  # A matched filter of each width.
            kernel = np.exp(-0.5 * (np.arange(-300, 301) / 2 / s) ** 2)
            excess, variance = (
                np.convolve(*pair, "same") for pair in ((observed - expected, kernel), (expected, kernel**2))
            )
            z = np.r_[-np.inf, excess / np.sqrt(variance), -np.inf]
            peaks = np.flatnonzero((z[1:-1] > z[:-2]) & (z[1:-1] >= z[2:]))
            for index in peaks[np.argsort(-z[1 + peaks])[:3]]:
                log_a = math.log(max(excess[index] / variance[index], 0.01)) - edges[index] / math.exp(log_t)
                starts.append([log_t, np.clip(log_a, -8, 4), edges[index] + 0.25, math.log(s)])
        return Reference(-polish(compute_loglik, starts, bounds).fun)

    family = ("exp(-x/t) + a exp(-(x - m)^2/(2 s^2))", "0 < x < 1000", "t > 0", "a > 0", "0 < m < 1000", "1 < s < 50")
    return Problem(
        lambda: th.fit(get_family(*family), x),
        compute_reference,
        lambda: run_differential_evolution(compute_loglik, bounds),
    )


@numba.njit(fastmath=True)
def run_em(x, weights, means, sds, max_iterations):
    """Update the parameters in place. Returns the log-likelihood, or -1e300 if a component collapses."""
    joint, previous_loglik = np.empty(len(means)), -1e300
    for _ in range(max_iterations):
        loglik, moments, heights = 0.0, np.zeros((3, len(means))), weights / sds / math.sqrt(math.tau)
        for value in x:
            total = 1e-300
            for j in range(len(means)):
                joint[j] = heights[j] * math.exp(-0.5 * ((value - means[j]) / sds[j]) ** 2)
                total += joint[j]
            loglik += math.log(total)
            for j in range(len(means)):
                responsibility = joint[j] / total
                moments[0, j] += responsibility
                moments[1, j] += responsibility * value
                moments[2, j] += responsibility * value * value
        if moments[0].min() < 2:
            return -1e300
        weights[:], means[:] = moments[0] / len(x), moments[1] / moments[0]
        sds[:] = np.sqrt(np.maximum(moments[2] / moments[0] - means**2, 0))
        if sds.min() < 1e-4:
            return -1e300
        if loglik < previous_loglik + 1e-10:
            break
        previous_loglik = loglik
    return loglik


def draw_mixture_problem(rng):
    """2 to 6 normal components, of unequal weights and widths, which may overlap or be nested."""
    component_count, row_count = rng.integers(2, 7), rng.choice([300, 1000])
    weights = 0.07 + (1 - 0.07 * component_count) * rng.dirichlet(np.ones(component_count))
    means, sds = rng.uniform(0, 4 * component_count, component_count), np.exp(rng.uniform(-2, 0.4, component_count))
    labels = rng.choice(component_count, row_count, p=weights)
    x = rng.normal(means[labels], sds[labels])

    def compute_reference():
        start_rng, starts = np.random.default_rng(0), [(weights.copy(), means.copy(), sds.copy())]
        for _ in range(200):
            start_sds = x.std() * np.exp(start_rng.uniform(-3.5, -0.5, component_count))
            starts.append(
                (np.full(component_count, 1 / component_count), start_rng.choice(x, component_count), start_sds)
            )
        ranked = sorted(starts, key=lambda start: -run_em(x, *start, 40))
        results = [(run_em(x, *start, 5000), start[0].min()) for start in [starts[0], *ranked[:15]]]
        is_known = [loglik > -1e300 and weight * row_count >= MIN_COMPONENT_ROWS for loglik, weight in results]
        logliks = [loglik for (loglik, _), known in zip(results, is_known, strict=True) if known]
        return Reference(max(logliks, default=-math.inf), not logliks)

    def run_peer():
        from sklearn.mixture import GaussianMixture

        mixture = GaussianMixture(component_count, n_init=10, tol=1e-6, max_iter=1000, random_state=0)
        return mixture.fit(x[:, None]).score(x[:, None]) * row_count

    return Problem(lambda: th.fit(th.mixture("normal", int(component_count)), x), compute_reference, run_peer)


def draw_change_point_problem(rng):
    """Poisson counts whose rate changes once, as a Python function with an integer parameter."""
    row_count = int(rng.choice([40, 100]))
    times, rate = np.arange(row_count), rng.uniform(4, 10)
    y = rng.poisson(np.where(times < rng.integers(5, row_count - 5), rate, rate * rng.uniform(0.5, 1.6)))

    def compute_loglik(k, before, after):
        rates = np.where(times < k, before, after)
        return (special.xlogy(y, rates) - rates).sum()

    start, params = {"k": 3, "before": 1, "after": 1}, [f"integer 2 <= k <= {row_count - 2}", "before > 0", "after > 0"]
    bounds = [(2, row_count - 2), (0.1, 30), (0.1, 30)]
    return Problem(
        lambda: th.maximize(compute_loglik, start, params),
        lambda: Reference(max(compute_loglik(k, y[:k].mean(), y[k:].mean()) for k in range(2, row_count - 1))),
        lambda: run_differential_evolution(lambda theta: compute_loglik(*theta), bounds, integrality=[1, 0, 0]),
    )


def draw_zero_inflated_problem(rng):
    """A zero-inflated Poisson regression, with a numeric covariate and a factor of 2 or 4 levels on both parameters."""
    row_count, level_count = rng.choice([150, 400, 1000]), rng.choice([2, 4])
    levels, column_count = rng.integers(level_count, size=row_count), level_count + 1
    design = np.column_stack([np.ones(row_count), rng.normal(size=row_count), np.eye(level_count)[levels, 1:]])
    rates = np.exp(0.4 + design @ rng.normal(0, 0.5, column_count))
    y = rng.poisson(rates) * (rng.random(row_count) > special.expit(design @ rng.normal(0, 0.7, column_count) - 1))
    table = {"y": y, "u": design[:, 1], "g": levels.astype(str)}

    def compute_loglik(theta):
        log_rates, logits = (design @ theta[:column_count]).clip(max=30), design @ theta[column_count:]
        log_masses = y * log_rates - np.exp(log_rates) - special.gammaln(y + 1)
        return (np.where(y == 0, np.logaddexp(logits, log_masses), log_masses) - np.logaddexp(0, logits)).sum()

    def compute_reference():
        starts = np.random.default_rng(0).normal(size=(20, 2 * column_count)) * np.repeat([0.5, 3], column_count)
        best = polish(compute_loglik, starts)
        return Reference(-best.fun, np.abs(best.x).max() > MAX_FINITE_COEFFICIENT)

    return Problem(
        lambda: th.fit("zero_inflated_poisson", "y", data=table, formulas={"rate": "u + g", "zero": "u + g"}),
        compute_reference,
        lambda: run_differential_evolution(compute_loglik, [(-3, 3)] * column_count + [(-10, 10)] * column_count),
    )


KINDS = {
    "frequency": draw_frequency_problem,
    "peak": draw_peak_problem,
    "mixture": draw_mixture_problem,
    "change_point": draw_change_point_problem,
    "zero_inflated": draw_zero_inflated_problem,
}


def draw_problem(kind, seed):
    return KINDS[kind](np.random.default_rng([list(KINDS).index(kind), seed]))
