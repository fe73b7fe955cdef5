"""Exact evaluation of the log-likelihood and the distribution function on the grid of a report's sliders."""

import math
from collections.abc import Mapping

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import Domain
from thetahat.data.blocks import CensoringType
from thetahat.distributions.distribution import BaseDistribution, name_parameters
from thetahat.estimation.likelihood_surface import LikelihoodSurface
from thetahat.estimation.problem import Problem
from thetahat.estimation.solution import Solution
from thetahat.inference.nonparametric import thinning
from thetahat.inference.nonparametric.empirical import EmpiricalDistribution
from thetahat.inference.plot_data import plotting_positions
from thetahat.inference.plot_data.diagnostics import DistributionDiagnostics
from thetahat.inference.plot_data.observed_distribution import ObservedDistribution, group_by_trials
from thetahat.inference.plot_data.records import Curve
from thetahat.inference.plot_data.slider_records import SliderGrid

_MAX_POSITIONS = {1: 101, 2: 25}  # Of each slider, by the number of sliders.
_MIN_POSITIONS = 9
# The unit of cost is the evaluation of one row by a compiled formula. Each grid point is one pass over the data.
_MAX_TOTAL_COST = 1.3e8
_SLOW_ROW_COST = 25  # Of a row that needs quadrature.
_CURVE_COST = 2e4
_MAX_CURVE_VERTICES = 70  # Of a continuous distribution function. Their number determines a report's file size.
_MIN_VISIBLE_DIFFERENCE = 0.04  # As a fraction of the chart's height.
_BOUNDARY_OFFSET = 1e-12  # As a fraction of a slider's range.


def compute_slider_grid(
    problem: Problem, surface: LikelihoodSurface, solution: Solution, candidates: Mapping[str, Floats]
) -> SliderGrid:
    """`candidates` holds increasing values of each free parameter, from which the slider positions are selected."""
    model = problem.model
    dataset = problem.dataset
    trial_groups = group_by_trials(dataset)
    position_count = _choose_position_count(problem, len(trial_groups), len(candidates))
    parameter_values = {
        name: _select_positions(values, solution.params[name], position_count) for name, values in candidates.items()
    }
    theta = _build_parameter_grid(problem, parameter_values)
    grid_shape = theta.shape[:-1]
    points = theta.reshape(-1, len(model.params))
    loglik = surface.compute_loglik(points).reshape(grid_shape)
    initial_indices = _find_initial_indices(solution, parameter_values, loglik)

    def build_distribution(point: Floats) -> BaseDistribution:
        return model.build_distribution(name_parameters(model, point, dataset.response.max_trials))

    if (solution.limit_solution or solution).status == "ok":
        fitted = solution.build_distribution(dataset.response.max_trials)
    else:  # A boundary fit without a limiting model.
        fitted = build_distribution(theta[initial_indices])
    comparison = DistributionDiagnostics(dataset, fitted)
    cdf_plot = comparison.compute_cdf_plot()
    empirical = comparison.empirical
    assert empirical is not None

    x = cdf_plot.fitted.x
    if not cdf_plot.is_discrete:
        x = x[thinning.select_evenly_spaced_indices(len(x), _MAX_CURVE_VERTICES)]
    bounds = empirical.truncation_bounds
    fitted_model = ObservedDistribution(fitted, bounds, trial_groups)
    fitted_cdf = _compute_cdf(fitted_model, x)
    distributions = (ObservedDistribution(build_distribution(point), bounds, trial_groups) for point in points)
    model_cdfs = np.array([_compute_cdf(distribution, x) for distribution in distributions]).reshape(
        *grid_shape, len(x)
    )

    # With a large sample the curves are indistinguishable, so their differences from the fit are plotted.
    is_detrended = bool(np.nanmax(np.abs(model_cdfs - fitted_cdf)) < _MIN_VISIBLE_DIFFERENCE * fitted_cdf.max())
    if is_detrended:
        cdf_plot = cdf_plot._replace(
            data=_detrend_data(empirical, fitted_model, cdf_plot.is_discrete), censoring_marks=None
        )
        model_cdfs = model_cdfs - fitted_cdf
        fitted_cdf = np.zeros(len(x))
    cdf_plot = cdf_plot._replace(fitted=Curve(x, fitted_cdf))
    return SliderGrid(parameter_values, initial_indices, solution.loglik, loglik, cdf_plot, model_cdfs, is_detrended)


def _choose_position_count(problem: Problem, trial_group_count: int, slider_count: int) -> int:
    point_cost = _estimate_pass_cost(problem) + _CURVE_COST * trial_group_count + 1
    affordable_count = (_MAX_TOTAL_COST / point_cost) ** (1 / slider_count)
    return int(np.clip(affordable_count, _MIN_POSITIONS, _MAX_POSITIONS[slider_count]))


def _estimate_pass_cost(problem: Problem) -> float:
    family = problem.model.family
    has_tail_formulas = (
        family
        and family.log_sf
        and all(block.censoring_type is not CensoringType.INTERVAL_CENSORED for block in problem.blocks)
    )
    row_cost = 1 if problem.is_complete or has_tail_formulas else _SLOW_ROW_COST
    return max(problem.objective.evaluation_cost, problem.objective.row_count * row_cost)


def _select_positions(candidates: Floats, estimate: float, count: int) -> Floats:
    """Select up to `count` of the candidates, and replace the nearest by the estimate if that is finite."""
    values = candidates[thinning.select_evenly_spaced_indices(len(candidates), count)]
    if math.isfinite(estimate):
        values[np.abs(values - estimate).argmin()] = estimate
    return np.unique(values)


def _build_parameter_grid(problem: Problem, parameter_values: Mapping[str, Floats]) -> Floats:
    """Return parameter vectors, fixed parameters included, with one leading axis for each slider."""
    domains = problem.model.params
    axes = [_move_off_boundary(values, domains[name]) for name, values in parameter_values.items()]
    free_columns = dict(zip(parameter_values, np.meshgrid(*axes, indexing="ij"), strict=True))
    columns: dict[str, Floats | float] = {**problem.fixed, **free_columns}
    return np.stack(np.broadcast_arrays(*(columns[name] for name in domains)), axis=-1)


def _move_off_boundary(values: Floats, domain: Domain) -> Floats:
    """Move values on the domain's boundary, where a formula may be 0/0, just inside it."""
    offset = _BOUNDARY_OFFSET * np.ptp(values)
    lower, upper = np.nextafter([domain.lower + offset, domain.upper - offset], [domain.upper, domain.lower])
    return np.where(values == domain.lower, lower, np.where(values == domain.upper, upper, values))


def _find_initial_indices(
    solution: Solution, parameter_values: Mapping[str, Floats], loglik: Floats
) -> tuple[int, ...]:
    if solution.status == "boundary":
        return tuple(map(int, np.unravel_index(loglik.argmax(), loglik.shape)))
    return tuple(int(np.abs(values - solution.params[name]).argmin()) for name, values in parameter_values.items())


def _compute_cdf(distribution: ObservedDistribution, x: Floats) -> Floats:
    return np.exp(distribution.compute_log_probability(np.array([-math.inf]), x))


def _detrend_data(empirical: EmpiricalDistribution, fitted: ObservedDistribution, is_discrete: bool) -> Curve:
    """Return the empirical distribution function minus the fitted one."""
    x, empirical_cdf, _ = plotting_positions.compute_plotting_positions(empirical, use_midpoints=False, level=0.95)
    differences = empirical_cdf - _compute_cdf(fitted, x)
    if is_discrete:  # The vertices of a step function.
        return Curve(x.repeat(2)[1:], differences.repeat(2)[:-1])
    return Curve(x, differences)
