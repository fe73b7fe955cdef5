"""Whether profile likelihood intervals cover the true value. That takes one point of each profile, not its ends."""

import math

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.errors import Error
from thetahat.estimation.batch import batch_fit
from thetahat.estimation.batch.batch_problem import Batch
from thetahat.estimation.problem import Problem
from thetahat.estimation.solution import BOUNDARY, Solutions
from thetahat.inference.intervals import critical_values
from thetahat.inference.intervals.penalized_objective import PenalizedObjective
from thetahat.inference.intervals.profile_interval import find_profile_interval
from thetahat.inference.intervals.profile_likelihood import Profile
from thetahat.inference.quantities.targets import Target
from thetahat.inference.simulation.simulation_model import SimulationModel
from thetahat.optimize.objective import Objective

_MAX_PREDICTED_IMPROVEMENT = 1e-4  # A run that could gain less than this is as good as converged.


def compute_coverage(
    truth: SimulationModel, batch: Batch, solutions: Solutions, target: Target, level: float
) -> Floats:
    """For each sample 1 or 0, or NaN if it has no interval."""
    is_covered, groups = np.full(batch.group_count, math.nan), np.flatnonzero(solutions.status <= BOUNDARY)
    drops = solutions.loglik[groups] - _compute_profiles_at_truth(truth, batch, solutions, groups, target)
    name = target.parameter_name
    is_support_end = name in batch.nonsmooth_names and name in batch.structure.support_names
    is_certain = (np.abs(solutions.loglik[groups]) < 1e-9) & batch.model.support.is_discrete
    is_irregular = is_support_end | is_certain
    if batch.model.hints.irregularity:
        is_irregular |= np.isnan(solutions.se[groups]).any(axis=1)
    sizes = batch.dataset.group_sizes[groups]
    is_covered[groups] = drops <= critical_values.compute_critical_drop(
        level, is_irregular, sizes, len(batch.free_names)
    )
    for group in groups[np.isnan(drops)].tolist():
        is_covered[group] = _compute_group_coverage(truth, batch, group, target, level)
    return is_covered


def _compute_profiles_at_truth(
    truth: SimulationModel, batch: Batch, solutions: Solutions, groups: Numbers, target: Target
) -> Floats | float:
    """Each sample's profile log-likelihood at the true value. NaN where the batch cannot establish it."""
    if not (batch.is_vectorized and truth.is_interior and len(groups)):
        return math.nan
    theta = np.tile(truth.assumed_theta, (len(groups), 1))
    for name in batch.nonsmooth_names:
        if name != target.parameter_name:
            theta[:, batch.get_index(name)] = solutions.params[groups, batch.get_index(name)]
    if target.parameter_name:
        runs = batch.maximize(theta, groups, [target.parameter_name])
        logliks = runs.loglik
    elif not batch.nonsmooth_names and (delta := truth.build_asymptotic_delta_method(target, batch.objective.n[0])):
        position = target.domain.link(truth.compute_true_value(target))

        def add_penalty(objective: Objective) -> PenalizedObjective:
            return PenalizedObjective(
                objective, batch.model, target, delta.steps, position, 0.1 * delta.regular_link_se or 1e-3
            )

        runs = batch.maximize(theta, groups, wrap_objective=add_penalty)
        reached, logliks, slopes = add_penalty(batch.objective).remove_penalty(runs.theta, runs.loglik)
        logliks = logliks + slopes * (position - reached)
    else:
        return math.nan
    has_settled = (runs.predicted_improvement < _MAX_PREDICTED_IMPROVEMENT) & (runs.loglik > -math.inf)
    return np.where(runs.converged | has_settled, logliks, math.nan)


def _compute_group_coverage(truth: SimulationModel, batch: Batch, group: int, target: Target, level: float) -> float:
    try:
        solution = batch_fit.fit_group(batch, group, truth.theta if truth.is_interior else None)
        problem = Problem(batch.model, batch.dataset.select_group(group), batch.fixed)
        profile = Profile(problem, truth.build_delta_method(solution, target))
        if truth.is_interior:
            return float(
                profile.compute_root_at(truth.compute_true_value(target)) <= profile.compute_critical_root(level)
            )
        lower, upper = find_profile_interval(profile, level)
        return float(lower.value <= truth.compute_true_value(target) <= upper.value)
    except Error:
        return math.nan
