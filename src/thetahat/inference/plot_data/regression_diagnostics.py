"""Quantile residuals and fitted quantiles of a regression."""

import math

import numpy as np
from scipy.special import ndtri_exp

from thetahat.core.arrays import Floats
from thetahat.data.dataset import Dataset
from thetahat.data.response import Response
from thetahat.estimation.solution import Solution
from thetahat.inference.hypothesis import goodness_of_fit
from thetahat.inference.plot_data.records import RegressionPlotData
from thetahat.models.family_model import build_family_model
from thetahat.models.model import Model

_MAX_PLOTTED_ROWS = 3000
_MAX_ABS_RESIDUAL = 9  # An exact observation on its truncation bound would have an infinite residual.


def compute_quantile_residuals(solution: Solution, dataset: Dataset) -> Dataset:
    """Return Dunn and Smyth's quantile residuals, which are standard normal under a correctly specified model.

    The residual of a censored row is censored. That of an exact count is randomized, with a fixed seed.
    """
    (lower,), (upper,) = goodness_of_fit.compute_pit_log_odds(solution.model, dataset, solution.theta[None])
    if solution.model.support.is_discrete:
        is_exact = dataset.response.lower == dataset.response.upper
        randomized = _draw_log_odds_between(lower, upper)
        lower, upper = np.where(is_exact, randomized, lower), np.where(is_exact, randomized, upper)
    lower, upper = _convert_to_normal_quantiles(lower), _convert_to_normal_quantiles(upper)
    is_point = lower == upper
    clipped = lower.clip(-_MAX_ABS_RESIDUAL, _MAX_ABS_RESIDUAL)
    lower, upper = np.where(is_point, clipped, lower), np.where(is_point, clipped, upper)
    if (lower == upper).all():
        return Dataset(Response(lower, lower).with_extent(), dataset.weights)
    return Dataset(Response(lower, upper), dataset.weights)


def compute_regression_plot_data(solution: Solution, dataset: Dataset) -> RegressionPlotData:
    """Sort the rows along the only covariate, or else along the fitted center. A large sample is subsampled."""
    row_count = dataset.row_count
    rows = dataset
    if row_count > _MAX_PLOTTED_ROWS:
        rows = dataset.take(np.random.default_rng(0).choice(row_count, _MAX_PLOTTED_ROWS, replace=False))
    response = solution.model.response
    theta = solution.model.compute_response_parameters(solution.theta, rows.covariates)
    trials = math.inf if rows.response.trials is None else np.reshape(rows.response.trials, (-1, 1))
    center_label, quantiles = _compute_fitted_quantiles(response, theta, trials)
    component_centers = [
        _compute_fitted_quantiles(build_family_model(family), family_theta, trials)[1][1]
        for family, family_theta in response.list_component_parameters(theta, None)
    ]
    x_label, x = _find_single_covariate(solution.model, rows) or (center_label, quantiles[1])
    order = np.argsort(x)
    censoring_directions = np.isinf(rows.response.upper).astype(np.float64) - np.isinf(rows.response.lower)
    return RegressionPlotData(
        x_label=x_label,
        center_label=center_label,
        x=x[order],
        responses=rows.response.compute_midpoints(order),
        censoring_directions=censoring_directions[order],
        residuals=compute_quantile_residuals(solution, rows).response.compute_midpoints(order),
        quantiles=quantiles[:, order],
        component_centers=np.array(component_centers)[:, order],
        sampled_fraction=len(order) / row_count,
    )


def _draw_log_odds_between(lower: Floats, upper: Floats) -> Floats:
    """Draw a probability uniformly between two others. All three are expressed as log-odds."""
    u = np.random.default_rng(0).random(len(lower))
    log_p = np.logaddexp(np.log1p(-u) - np.logaddexp(0, -lower), np.log(u) - np.logaddexp(0, -upper))
    log_complement = np.logaddexp(np.log1p(-u) - np.logaddexp(0, lower), np.log(u) - np.logaddexp(0, upper))
    return np.asarray(log_p - log_complement)


def _convert_to_normal_quantiles(log_odds: Floats) -> Floats:
    """Work from the smaller tail, which keeps its precision."""
    return np.asarray(-np.sign(log_odds) * ndtri_exp(-np.logaddexp(0, np.abs(log_odds))))


def _compute_fitted_quantiles(model: Model, theta: Floats, trials: Floats | float) -> tuple[str, Floats]:
    """Return the center's label, and the 5% quantiles, centers and 95% quantiles at the rows of `theta`."""
    quantiles = model.compute_quantiles(theta, np.log([0.05, 0.5, 0.95]), trials, False, math.nan).T
    # The median of counts is a step function, so prefer the mean.
    if model.support.is_discrete and model.scipy_factory:
        means = model.compute_moments(theta, np.ravel(trials), 1)[0]
        if np.isfinite(means).all():
            quantiles[1] = means
            return "Fitted mean", quantiles
    return "Fitted median", quantiles


def _find_single_covariate(model: Model, rows: Dataset) -> tuple[str, Floats] | None:
    """Return the name and values of the first numeric term, if the formulas use one data column and no spline."""
    assert rows.covariates is not None
    design_columns = model.name_design_columns(rows.covariates)
    # The intercept and indicator columns have at most two distinct values.
    numeric_terms = [name for name, values in design_columns.items() if len(np.unique(values)) > 2]
    if len(model.covariate_names) == 1 and numeric_terms and not numeric_terms[0].startswith("bs("):
        return numeric_terms[0], design_columns[numeric_terms[0]]
    return None
