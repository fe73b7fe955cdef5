"""Evaluation of the relative profile log-likelihood on a grid, with as few passes over the data as possible.

The relative log-likelihood is the log-likelihood minus its maximum.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.interpolate import make_interp_spline

from thetahat.core.arrays import Floats, Numbers
from thetahat.estimation.initialization.perturbation import make_feasible
from thetahat.estimation.likelihood_surface import LikelihoodSurface
from thetahat.inference.intervals.profile_likelihood import Profile
from thetahat.inference.nonparametric import thinning

_MIN_RELEVANT_LOGLIK = -8  # Lower relative log-likelihoods need not be accurate in a plot.
_PROBE_DISTANCE = 3  # In standard errors, at which the quadratic approximation is verified.
_QUADRATIC_RELATIVE_TOLERANCE = 0.015
_SPLINE_TOLERANCE = 0.02  # In log-likelihood, between the cubic and the quintic interpolant.
_MAX_PEAK_DEFICIT = 0.1  # An interpolant whose maximum is further below zero has missed the peak.
_MAX_ROWS_FOR_DENSE_GRID = 1000
# Node counts along each axis, by the number of axes.
_DENSE_NODE_COUNT = {1: 241, 2: 81}
_ADAPTIVE_NODE_COUNTS = {1: (7, 21, 61), 2: (7, 16, 31)}
_BOUNDARY_OFFSET = 1e-6  # In grid steps. It keeps evaluation points strictly inside the domain.


def build_quadratic_approximation(profiles: Sequence[Profile]) -> Callable[..., Floats] | None:
    """Build a function from one axis for each profile to the relative log-likelihood on their grid.

    Returns None unless the log-likelihood is quadratic on the parameters' link scales, as in a large sample.
    """
    delta, problem = profiles[0].delta, profiles[0].problem
    solution = delta.solution
    targets_are_parameters = all(profile.target.parameter_name for profile in profiles)
    has_secondary_maximum = any(
        loglik - solution.loglik > _MIN_RELEVANT_LOGLIK for _, loglik in solution.secondary_maxima
    )
    is_regular = solution.status == "ok" and not np.isnan(delta.link_se).any()
    if not targets_are_parameters or has_secondary_maximum or not is_regular or not _is_quadratic(profiles[0]):
        return None
    free_names = list(solution.se)
    indices = [free_names.index(profile.target.label) for profile in profiles]
    precision = np.linalg.inv(solution.correlation_matrix[np.ix_(indices, indices)])

    def standardize(profile: Profile, values: Floats) -> Floats:
        link_se = delta.link_se[problem.get_index(profile.target.label)]
        return np.asarray((profile.target.domain.link(values) - profile.maximum.position) / link_se)

    def evaluate_quadratic(*axes: Floats) -> Floats:
        z = [standardize(profile, values) for profile, values in zip(profiles, np.meshgrid(*axes), strict=True)]
        return np.asarray(-np.einsum("i...,ij,j...", z, precision, z) / 2)

    return evaluate_quadratic


def evaluate_on_grid(profiles: Sequence[Profile], axes: Sequence[Floats]) -> tuple[list[Floats], Floats]:
    """Return the axes used, and the relative log-likelihood on their `meshgrid`. There are one or two axes.

    Where evaluation is expensive, a grid of nodes is refined until its cubic and quintic spline interpolants agree.
    If they never do, the axes returned are the nodes of the finest grid.
    """
    problem = profiles[0].problem
    has_nuisance_parameters = len(problem.free_names) > len(axes)
    is_expensive = has_nuisance_parameters or problem.objective.evaluation_cost > _MAX_ROWS_FOR_DENSE_GRID
    has_integer_axis = any(profile.target.parameter_name in problem.model.integer_names for profile in profiles)
    node_counts: Sequence[int] = _ADAPTIVE_NODE_COUNTS[len(axes)] if is_expensive else [_DENSE_NODE_COUNT[len(axes)]]
    if has_integer_axis:
        node_counts = node_counts[-1:]
    for node_count in node_counts:
        node_indices = [thinning.select_evenly_spaced_indices(len(axis), node_count) for axis in axes]
        nodes = [axis[indices] for axis, indices in zip(axes, node_indices, strict=True)]
        relative_loglik = _evaluate_at_nodes(profiles, nodes)
        if has_integer_axis or not np.isfinite(relative_loglik).all():
            continue
        cubic = _interpolate(node_indices, relative_loglik, degree=3)
        quintic = _interpolate(node_indices, relative_loglik, degree=5)
        is_relevant = np.maximum(cubic, quintic) > _MIN_RELEVANT_LOGLIK
        if (np.abs(cubic - quintic)[is_relevant] < _SPLINE_TOLERANCE).all() and quintic.max() > -_MAX_PEAK_DEFICIT:
            return list(axes), quintic
    return nodes, relative_loglik


def _is_quadratic(profile: Profile) -> bool:
    """Probe both sides of the maximum, along the profile trace of each free parameter and of their sum."""
    solution, link_se = profile.delta.solution, profile.delta.link_se
    free_names = list(solution.se)
    correlations = solution.correlation_matrix
    contrasts = np.unique(np.vstack([np.eye(len(free_names)), np.ones(len(free_names))]), axis=0)
    contrast_se = np.sqrt(np.einsum("ij,jk,ik->i", contrasts, correlations, contrasts))
    traces = contrasts @ correlations / contrast_se[:, None]
    displacements = np.vstack([_PROBE_DISTANCE * traces, -_PROBE_DISTANCE * traces]) * link_se[link_se > 0]
    probes = {}
    for name, column in zip(free_names, displacements.T, strict=True):
        domain = solution.model.params[name]
        probes[name] = domain.inverse_link(domain.link(solution.params[name]) + column)
    relative_loglik = (
        profile.problem.objective.compute_values(_build_parameter_vectors(profile, probes)) - solution.loglik
    )
    return bool(np.allclose(relative_loglik, -(_PROBE_DISTANCE**2) / 2, rtol=_QUADRATIC_RELATIVE_TOLERANCE))


def _interpolate(node_indices: Sequence[Numbers], values: Floats, degree: int) -> Floats:
    """Interpolate from the nodes to every index of each axis, with a tensor-product spline."""
    for axis, indices in enumerate(reversed(node_indices)):  # `meshgrid` puts the second axis first.
        values = make_interp_spline(indices, values, degree, axis=axis)(np.arange(indices[-1] + 1))
    return values


def _evaluate_at_nodes(profiles: Sequence[Profile], nodes: Sequence[Floats]) -> Floats:
    first_profile = profiles[0]
    has_nuisance_parameters = len(first_profile.problem.free_names) > len(nodes)
    if len(nodes) == 1 and (has_nuisance_parameters or not first_profile.target.parameter_name):
        return _trace_profile(first_profile, nodes[0])
    grid = np.meshgrid(*nodes)
    columns = {profile.target.label: values.ravel() for profile, values in zip(profiles, grid, strict=True)}
    theta = _build_parameter_vectors(first_profile, columns)
    if has_nuisance_parameters:
        loglik = _maximize_over_nuisance_parameters(first_profile, theta, list(columns))
    else:
        loglik = _evaluate_loglik(first_profile, theta)
    return np.asarray(loglik - first_profile.delta.solution.loglik).reshape(grid[0].shape)


def _build_parameter_vectors(profile: Profile, columns: dict[str, Floats]) -> Floats:
    """Return rows that equal the MLE, except for the parameters in `columns`."""
    mle = dict(zip(profile.problem.model.params, profile.maximum.theta, strict=True))
    return np.column_stack(np.broadcast_arrays(*(mle | columns).values()))


def _evaluate_loglik(profile: Profile, theta: Floats) -> Floats:
    problem = profile.problem
    return LikelihoodSurface(problem.model, problem.dataset, problem.fixed).compute_loglik(theta)


def _trace_profile(profile: Profile, x: Floats) -> Floats:
    """Evaluate a profile outwards from its maximum, warm-starting each point from the previous one."""
    parameter_name, domain = profile.target.parameter_name, profile.target.domain
    lower, upper = profile.problem.get_bounds(parameter_name) if parameter_name else domain
    interior_x = x.clip(
        domain.lower + _BOUNDARY_OFFSET * (x[1] - x[0]), domain.upper - _BOUNDARY_OFFSET * (x[-1] - x[-2])
    )
    is_on_boundary = profile.delta.solution.status == "boundary"
    mle_index = np.searchsorted(x, profile.delta.value)
    likelihood_roots = np.full(len(x), math.inf)
    for indices in (range(mle_index, len(x)), range(mle_index - 1, -1, -1)):
        start = profile.maximum
        for index in indices:
            if not lower <= x[index] <= upper:
                continue
            if not parameter_name:
                likelihood_roots[index] = profile.compute_root_at(interior_x[index])
                continue
            point = profile.maximize_at(float(domain.link(interior_x[index])), start)
            if is_on_boundary or not point.is_verified or not math.isfinite(point.root):
                point = profile.maximize_at(point.position, start, search=True)
            likelihood_roots[index] = point.root
            if math.isfinite(point.root):
                start = point
    return np.asarray(-(likelihood_roots**2) / 2)


def _maximize_over_nuisance_parameters(profile: Profile, points: Floats, fixed_names: Sequence[str]) -> Floats:
    """Return the maximum log-likelihood from each point, with the parameters in `fixed_names` fixed at that point."""
    maxima = []
    for theta in points:
        constrained = profile.problem
        for name in fixed_names:
            constrained = constrained.with_fixed(name, theta[constrained.get_index(name)])
        maxima.append(constrained.maximize(make_feasible(constrained, theta[None]))[0].loglik)
    return np.array(maxima)
