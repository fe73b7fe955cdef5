"""Goodness-of-fit tests, with p-values from a parametric bootstrap that refits every replicate."""

import math
from collections.abc import Mapping

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import PROBABILITY
from thetahat.core.errors import DataError, Error
from thetahat.core.messages import Snippet
from thetahat.core.numerics import log_diff_exp
from thetahat.data.dataset import Dataset
from thetahat.estimation import pipeline
from thetahat.estimation.solution import Solution, Solutions
from thetahat.inference.hypothesis import edf_statistics
from thetahat.inference.records import Test
from thetahat.inference.resampling.bootstrap import Bootstrap
from thetahat.inference.resampling.rounding import count_exact_values, is_coarse
from thetahat.inference.resampling.rounding_intervals import censor_to_rounding_intervals
from thetahat.models.model import Model

_STATISTIC_TOLERANCE = 1e-9  # Rounding error: a smaller statistic is zero, and a smaller relative difference is a tie.
_MAX_INFINITE_FRACTION = 0.5  # A statistic that is infinite in more of the replicates is omitted.
_MIN_CDF_FROM_COMPLEMENT = 1e-7  # Below it, 1 - sf has lost too many digits, so the CDF is evaluated directly.

# Cells of the chi-square test.
_MIN_EXPECTED_COUNT = 5  # The usual rule for Pearson's statistic.
_MAX_WIDE_SUPPORT_CELLS = 30
_WIDE_SUPPORT_SIZE = 10 * _MAX_WIDE_SUPPORT_CELLS
_MAX_CELLS = _MAX_WIDE_SUPPORT_CELLS**2
_EQUIPROBABLE_CELL_COUNT = 10  # Used if the rows differ in distribution.
_MIN_ROW_PROBABILITY = 1e-300  # Avoids division by zero.


def run_goodness_of_fit_tests(
    solution: Solution, dataset: Dataset, fixed: Mapping[str, float], reps: int, entropy: int
) -> tuple[dict[str, Test], list[str]]:
    """The tests by name, and notes on them. `entropy` seeds the `reps` bootstrap replicates."""
    bootstrap = Bootstrap(solution, dataset, fixed)
    if interval_fit := _fit_rounding_intervals(bootstrap, dataset, fixed):
        tests, notes = run_goodness_of_fit_tests(*interval_fit, reps, entropy)
        notes.append("The data are coarsely rounded, so the family was refitted and tested on the rounding intervals.")
        return tests, notes
    is_discrete = solution.model.support.is_discrete
    test_names = ["chi2"] if is_discrete else ["ks", "cvm", "ad"]
    cell_edges = _choose_cell_edges(bootstrap) if is_discrete else None

    def compute_statistics(model: Model, samples: Dataset, theta: Floats) -> Floats:
        lower, upper = compute_pit_log_odds(model, samples, theta)
        weights = None if samples.weights is None else samples.weights.reshape(lower.shape)
        if not is_discrete:
            return edf_statistics.compute_edf_statistics(lower, upper, weights)
        cell_bounds = _compute_cell_bounds(model, samples, theta, cell_edges)
        return _compute_chi_square(lower, upper, weights, cell_bounds)[:, None]

    def compute_replicate_statistics(samples: Dataset, refits: Solutions) -> Floats:
        has_failed = np.isnan(refits.loglik)[:, None]
        valid_theta = np.where(has_failed, solution.theta, refits.theta)
        return np.where(has_failed, math.nan, compute_statistics(solution.model, samples, valid_theta))

    fitted_model = (solution.limit_solution or solution).model
    fitted_theta = np.array([[bootstrap.distribution.params[name] for name in fitted_model.params]])
    observed = compute_statistics(fitted_model, dataset, fitted_theta)[0]
    if observed[0] < _STATISTIC_TOLERANCE:
        note = "This tests nothing: the data have too few distinct values."
        return dict.fromkeys(test_names, Test(0.0, 1.0)), [note]
    simulated = bootstrap.compute_statistics(compute_replicate_statistics, reps, entropy)
    tests, notes = _compute_pvalues(test_names, observed, simulated)
    if bootstrap.design.rounding:
        notes.append("The data have ties, so each replicate was rounded as they appear to be.")
    return tests, notes


def _compute_pvalues(test_names: list[str], observed: Floats, simulated: Floats) -> tuple[dict[str, Test], list[str]]:
    """Monte Carlo tests and notes. `simulated` has a row for each replicate, which is NaN if its refit failed."""
    reps = len(simulated)
    simulated = simulated[~np.isnan(simulated[:, 0])]
    if not len(simulated):
        raise DataError("No bootstrap sample has a maximum, so the fit cannot be tested.")
    tests = {}
    notes = []
    for name, statistic, null_statistics in zip(test_names, observed.tolist(), simulated.T, strict=True):
        if np.isinf(null_statistics).mean() > _MAX_INFINITE_FRACTION:
            notes.append("Anderson-Darling is left out: it is infinite when the support ends at a data value.")
        else:
            exceedance_count = int((null_statistics >= statistic * (1 - _STATISTIC_TOLERANCE)).sum())
            tests[name] = Test(statistic, (1 + exceedance_count) / (1 + len(null_statistics)))
    if len(simulated) < reps:
        notes.append(f"{reps - len(simulated):,} of {reps:,} replicates have no maximum; p-values are among the rest.")
    return tests, notes


def _fit_rounding_intervals(
    bootstrap: Bootstrap, dataset: Dataset, fixed: Mapping[str, float]
) -> tuple[Solution, Dataset, Mapping[str, float]] | None:
    """An interval-censored fit, its data and its fixed values, if coarse rounding would distort the test."""
    model = bootstrap.solution.model
    values, counts = count_exact_values(dataset)
    if model.support.is_discrete or not is_coarse(counts, dataset):
        return None
    if len(values) == 2:
        raise DataError(
            f"The only exact values are {values[0]:g} and {values[1]:g}, which do not show whether or how "
            "they were rounded, so a continuous family cannot be tested. If they are rounded, give each as an "
            "interval with ",
            Snippet("censored()"),
            ".",
        )
    rounding = bootstrap.design.rounding
    if rounding is None:
        return None
    intervals, rotation = censor_to_rounding_intervals(bootstrap.design.dataset, rounding, bootstrap.distribution)
    fixed = {name: value + rotation * (name in model.angle_names) for name, value in fixed.items()}
    try:
        return pipeline.fit_model(model, intervals, fixed, {}), intervals, fixed
    except Error as error:
        raise DataError(
            f"The data are rounded to {len(values):,} distinct values, and their rounding intervals have no fit, so "
            f"{model.name} cannot be tested. ",
            error.message,
        ) from error


def compute_pit_log_odds(model: Model, samples: Dataset, theta: Floats) -> tuple[Floats, Floats]:
    """The probability integral transform of each observation's lower and upper bound, as log-odds.

    `samples` concatenates one sample of equal length for each row of `theta`, and each result has a row for each.
    """
    lower = np.asarray(samples.response.lower, np.float64).reshape(len(theta), -1)
    upper = np.asarray(samples.response.upper, np.float64).reshape(len(theta), -1)
    if model.support.is_circular:
        lower, upper = _wrap_finite_angles(lower), _wrap_finite_angles(upper)
    if model.support.is_discrete:
        lower = np.where(lower == upper, lower - 1, lower)  # An exact count k is the interval (k - 1, k].
    lower_log_odds = _compute_truncated_log_odds(model, samples, theta, lower)
    if samples.response.upper is samples.response.lower and not model.support.is_discrete:
        return lower_log_odds, lower_log_odds
    return lower_log_odds, _compute_truncated_log_odds(model, samples, theta, upper)


def _wrap_finite_angles(angles: Floats) -> Floats:
    """Shift each finite angle outside [-π, π] by one period towards zero."""
    return np.where(np.isfinite(angles) & (np.abs(angles) > math.pi), angles - np.sign(angles) * math.tau, angles)


def _compute_truncated_log_odds(model: Model, samples: Dataset, theta: Floats, x: Floats) -> Floats:
    """The log-odds of the CDF at `x`, conditional on the truncation bounds of `samples`."""

    def reshape_by_sample(values: Floats | float) -> Floats:
        return np.reshape(values, (len(theta), -1)) if np.ndim(values) else np.full(1, values)

    trials = math.inf if samples.response.trials is None else reshape_by_sample(samples.response.trials)

    def compute_log_tail(points: Floats, upper: bool) -> Floats:
        if isinstance(samples.response.trials, np.ndarray):
            points = np.broadcast_to(points, x.shape)
        return model.compute_log_tails(theta, points, trials, upper, samples.covariates)

    log_sf = compute_log_tail(x, upper=True)
    with np.errstate(all="ignore"):
        if (log_sf > -_MIN_CDF_FROM_COMPLEMENT).any():
            log_cdf = compute_log_tail(x, upper=False)
        else:
            log_cdf = np.log(-np.expm1(log_sf))
        if not samples.response.is_truncated:
            return np.asarray(log_cdf - log_sf)
        lower_bound = reshape_by_sample(samples.response.truncation_lower)
        upper_bound = reshape_by_sample(samples.response.truncation_upper)
        # Subtract in the smaller tail, to avoid cancellation.
        is_lower_tail = log_cdf < log_sf
        log_mass_below = np.where(
            is_lower_tail,
            log_diff_exp(log_cdf, compute_log_tail(lower_bound, upper=False)),
            log_diff_exp(compute_log_tail(lower_bound, upper=True), log_sf),
        )
        log_mass_above = np.where(
            is_lower_tail,
            log_diff_exp(compute_log_tail(upper_bound, upper=False), log_cdf),
            log_diff_exp(log_sf, compute_log_tail(upper_bound, upper=True)),
        )
        return np.asarray(log_mass_below - log_mass_above)


def _choose_cell_edges(bootstrap: Bootstrap) -> Floats | None:
    """The largest value in each chi-square cell except the last. None if the rows differ in distribution."""
    design = bootstrap.design
    if not design.has_shared_conditions:
        return None
    values, probabilities = bootstrap.distribution.build_quadrature_rule(
        float(design.dataset.response.truncation_lower), float(design.dataset.response.truncation_upper)
    )
    cumulative_counts = design.n * np.cumsum(probabilities) / probabilities.sum()
    max_cells = _MAX_WIDE_SUPPORT_CELLS if len(values) > _WIDE_SUPPORT_SIZE else _MAX_CELLS
    min_count = max(min(_MIN_EXPECTED_COUNT, design.n / 4), design.n / max_cells)
    edges: list[float] = []
    assigned_count = 0.0
    while True:
        index = np.searchsorted(cumulative_counts, assigned_count + min_count)
        # The last cell must reach `min_count` too.
        if not (index < len(values) and cumulative_counts[index] <= design.n - min_count):
            return np.array(edges)
        edges.append(values[index])
        assigned_count = cumulative_counts[index]


def _compute_cell_bounds(model: Model, samples: Dataset, theta: Floats, cell_edges: Floats | None) -> Floats:
    """The cumulative probabilities, from 0 to 1, that bound the cells, with a row for each row of `theta`."""
    if cell_edges is None:
        interior = np.tile(np.arange(1, _EQUIPROBABLE_CELL_COUNT) / _EQUIPROBABLE_CELL_COUNT, (len(theta), 1))
    elif len(cell_edges):
        edges = np.tile(cell_edges, (len(theta), 1))
        interior = PROBABILITY.inverse_link(_compute_truncated_log_odds(model, samples, theta, edges))
    else:
        interior = np.empty((len(theta), 0))
    return np.column_stack([np.zeros(len(theta)), interior, np.ones(len(theta))])


def _compute_chi_square(
    lower_log_odds: Floats, upper_log_odds: Floats, weights: Floats | None, cell_bounds: Floats
) -> Floats:
    """Pearson's statistic for each sample. A row that spans cells is divided in proportion to their probabilities."""
    lower = PROBABILITY.inverse_link(lower_log_odds)
    upper = PROBABILITY.inverse_link(upper_log_odds)
    weights = np.ones(lower.shape) if weights is None else weights
    widths = np.maximum(upper - lower, _MIN_ROW_PROBABILITY)
    n = weights.sum(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        cumulative_counts = [
            (weights * ((bound[:, None] - lower) / widths).clip(0, 1)).sum(axis=1) for bound in cell_bounds.T[1:-1]
        ]
        observed = np.diff(np.column_stack([np.zeros_like(n), *cumulative_counts, n]))
        expected = n * np.diff(cell_bounds)
        return np.asarray(np.where(expected > 0, (observed - expected) ** 2 / expected, 0).sum(axis=1))
