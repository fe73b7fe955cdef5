"""Which runs of a batch ended at a maximum that needs no diagnosis, and their results."""

import math
from typing import Any

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.domains import REAL
from thetahat.core.numerics import wrap_angles
from thetahat.distributions import probabilities
from thetahat.estimation.batch.batch_problem import Batch, Runs
from thetahat.estimation.diagnosis import rounding_artifacts
from thetahat.estimation.diagnosis.flat_ridges import find_flat_runs
from thetahat.estimation.diagnosis.user_model_checks import find_verified_estimates
from thetahat.estimation.solution import OK, Solutions

_FEASIBLE_SIDES = {"lower": [-1], "upper": [1], "kink": [-1, 1]}
_MAX_KINK_SLOPE = 1e-9  # Per standard deviation of the data. Between the two middle values, the slope is 0.
# Coefficients of orthogonal columns whose standard errors differ more than this are nearly collinear in their sample.
_MAX_COEFFICIENT_SE_RATIO = 1e6
_MAX_VARIANCE_INFLATION = 1e8  # A standard error then keeps about seven digits.
_MIN_COEFFICIENT_RELATIVE_SE = 1e-10  # A smaller standard error may be the rounding error of a perfect fit.


def find_admissible_runs(batch: Batch, runs: Runs) -> Numbers:
    """A mask of the runs that `SearchStrategy.is_admissible` would certainly accept."""
    is_admissible = runs.converged & _are_breakpoints_maxima(batch, runs) & _are_coefficients_resolved(batch, runs)
    is_admissible &= ~_is_rounding_artifact(batch, runs)

    def compute_profile(theta: Floats, rows: Numbers, name: str) -> Floats:
        return batch.maximize(theta, runs.groups[rows], [name]).loglik

    se = np.where(is_admissible[:, None], runs.se, 0.0)
    model, sizes = batch.model, batch.objective.n[runs.groups]
    min_units: list[Any] | None = None
    if not batch.is_unimodal:  # Under truncation, a location can diverge alone.
        min_units = [
            batch.summary.sd[runs.groups] if name in batch.structure.data_unit_names else 1.0 for name in model.params
        ]
    is_flat = find_flat_runs(model, runs.theta, se, runs.loglik, sizes, compute_profile, min_units)
    return np.asarray(is_admissible & ~is_flat)


def _is_rounding_artifact(batch: Batch, runs: Runs) -> Numbers:
    model, structure, is_artifact = batch.model, batch.structure, np.zeros(len(runs.groups), bool)
    data_ranges = np.zeros(len(runs.groups))
    if batch.is_complete and not model.support.is_discrete:
        data_ranges = (batch.get_extremes("upper") - batch.get_extremes("lower"))[runs.groups]
        is_artifact |= (data_ranges == 0) & (len(batch.free_names) > 1)
    if batch.is_unimodal:
        return is_artifact
    for name in batch.free_names:
        values, se = runs.theta[:, batch.get_index(name)], runs.se[:, batch.get_index(name)]
        distances = np.minimum(values - model.params[name].lower, model.params[name].upper - values)
        if name in structure.data_unit_names:
            is_artifact |= rounding_artifacts.is_too_broad_for_data(se, data_ranges)
        elif model.params[name] == REAL:
            distances = np.maximum(np.abs(values), 1)
        is_artifact |= se > rounding_artifacts.MAX_UNCHECKED_RELATIVE_SE * distances  # A single fit would profile it.
    return np.asarray(is_artifact | _has_end_reached_data(batch, runs))


def find_unbounded_runs(batch: Batch, runs: Runs) -> Numbers:
    """A mask of runs that `classify_run` would certainly find unbounded, and which therefore compete with nothing."""
    is_uncensored = batch.dataset.response.upper is batch.dataset.response.lower
    can_be_unbounded = is_uncensored and len(batch.free_names) > 1 and batch.model.hints.initial_values is not None
    return _has_end_reached_data(batch, runs) if can_be_unbounded else np.zeros(len(runs.groups), bool)


def _has_end_reached_data(batch: Batch, runs: Runs) -> Numbers:
    """For an upper end of the support that several parameters move."""
    family = batch.model.family
    if not (family and family.upper_end and len(runs.groups)) or batch.structure.breakpoints:
        return np.zeros(len(runs.groups), bool)
    _, upper_ends = probabilities.compute_batch_support_bounds(family, runs.theta)
    locations = next((runs.theta[:, batch.get_index(name)] for name in batch.structure.location_names), 0.0)
    return np.asarray(rounding_artifacts.has_end_reached_data(upper_ends, batch.summary.max[runs.groups], locations))


def _are_coefficients_resolved(batch: Batch, runs: Runs) -> Numbers:
    """The basis of each predictor was chosen for all the samples together, and may not suit one of them."""
    is_resolved = np.ones(len(runs.groups), bool)
    for predictor in batch.model.predictors.values():
        indices = [batch.get_index(name) for name in predictor.internal_names]
        curvatures = -batch.compute_hessians(runs.theta, runs.groups)[:, indices, indices]
        is_resolved &= (curvatures * runs.se[:, indices] ** 2 < _MAX_VARIANCE_INFLATION).all(axis=1)
        min_se = runs.se[:, indices].min(axis=1, initial=math.inf)
        is_resolved &= runs.se[:, indices].max(axis=1, initial=0) < _MAX_COEFFICIENT_SE_RATIO * min_se
        is_resolved &= min_se > _MIN_COEFFICIENT_RELATIVE_SE * np.abs(runs.theta[:, indices]).max(axis=1, initial=0)
    return is_resolved


def _are_breakpoints_maxima(batch: Batch, runs: Runs) -> Numbers:
    """Whether the likelihood falls on every side to which a parameter at a breakpoint can move."""
    is_maximum = np.ones(len(runs.groups), bool)
    for entry in batch.structure.breakpoints:
        if entry.name not in batch.nonsmooth_names:
            continue
        index = batch.get_index(entry.name)
        for side in _FEASIBLE_SIDES[entry.role]:
            adjacent = runs.theta.copy()
            adjacent[:, index] += side * 4 * np.spacing(np.maximum(np.abs(adjacent[:, index]), 1e-100))
            slope = side * batch.objective.select_groups(runs.groups).compute_derivatives(adjacent)[:, 1 + index]
            is_maximum &= slope * batch.summary.sd[runs.groups] < _MAX_KINK_SLOPE if entry.role == "kink" else slope < 0
    return is_maximum


def store_maxima(batch: Batch, solutions: Solutions, runs: Runs) -> None:
    """Store admissible runs, at most one for each group, in order of their groups."""
    if len(runs.groups):
        runs = runs.take(
            find_verified_estimates(batch.model, batch.dataset, batch.objective, runs.groups, runs.theta, runs.se)
        )
    if not len(runs.groups):
        return
    model, theta, se = batch.model, runs.theta.copy(), runs.se.copy()
    se[:, [batch.get_index(name) for name in batch.nonsmooth_names]] = math.nan
    if irregularity := model.hints.irregularity:
        is_irregular = np.asarray(irregularity.applies(dict(zip(model.params, theta.T, strict=True))))
        for name in set(irregularity.names).intersection(batch.free_names):
            se[is_irregular, batch.get_index(name)] = math.nan
    if model.support.is_circular:
        angle_indices = [batch.get_index(name) for name in batch.free_names if name in model.angle_names]
        theta[:, angle_indices] = wrap_angles(theta[:, angle_indices])
    params, se = batch.convert_to_public(theta, se, runs.groups)
    rows = slice(None) if len(runs.groups) == batch.group_count else runs.groups  # A slice is quicker.
    solutions.set_rows(rows, params, theta, se, runs.loglik, OK)
