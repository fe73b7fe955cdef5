"""The limiting models of a batch: their fits, the runs that confirm them, and their results."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.estimation.batch import group_validity
from thetahat.estimation.batch.batch_problem import Batch, Runs
from thetahat.estimation.batch.batch_search import BatchSearch
from thetahat.estimation.search.boundaries import comparisons
from thetahat.estimation.search.boundaries.limiting_models import FAR_PATH_POSITION, NEAR_PATH_POSITION
from thetahat.estimation.search.boundaries.reachable_limits import restate_fixed_values
from thetahat.estimation.solution import BOUNDARY, Solutions
from thetahat.estimation.tolerances import LOGLIK_TOLERANCE
from thetahat.models.model import LimitingModel


class Boundary(NamedTuple):
    limit: LimitingModel
    solutions: Solutions  # Of the limiting model. The log-likelihood is -inf where the data rule that model out.
    has_own_fixed_values: Numbers  # False where the fixed truncation point is that of another sample.


def has_limiting_models(batch: Batch) -> bool:
    return any(_list_limits(batch))


def _list_limits(batch: Batch) -> Iterator[LimitingModel]:
    """Those that the fixed values and the truncation bounds of some sample allow."""
    highest_bound = float(np.max(batch.lowest_truncation_bounds)) if batch.model.hints.limits else -math.inf
    for limit in batch.model.hints.limits:
        if restate_fixed_values(batch.model, limit, batch.fixed, highest_bound) is not None:
            yield limit


def fit_limiting_models(batch: Batch, solve: Callable[[Batch], Solutions]) -> list[Boundary]:
    return [_fit_limiting_model(batch, limit, solve) for limit in _list_limits(batch)]


def _fit_limiting_model(batch: Batch, limit: LimitingModel, solve: Callable[[Batch], Solutions]) -> Boundary:
    """The likelihood is the same for any truncation point up to the lowest bound, so the samples share one."""
    bounds = np.broadcast_to(batch.lowest_truncation_bounds, batch.group_count)
    for lowest_bound in np.unique(batch.lowest_truncation_bounds).tolist():
        if (fixed := restate_fixed_values(batch.model, limit, batch.fixed, lowest_bound)) is not None:
            break
    assert fixed is not None
    groups = np.flatnonzero(bounds >= lowest_bound)
    rows = batch.dataset.select_groups(groups)
    if fixed or limit.model.support != batch.model.support:
        groups, rows = group_validity.select_supported_groups(groups, rows, limit.model, fixed)
    solutions = Solutions.build_unresolved(batch.group_count, limit.model)
    solutions.loglik[:] = -math.inf
    if len(groups):
        solutions.insert(groups, solve(Batch(limit.model, rows, fixed)))
    return Boundary(limit, solutions, (bounds == lowest_bound) | (limit.truncation_parameter is None))


def compute_suprema(batch: Batch, boundaries: list[Boundary]) -> Floats:
    """Each sample's highest boundary. NaN where one is unresolved, unless another gives the probability 1."""
    logliks = np.array([np.full(batch.group_count, -math.inf), *(entry.solutions.loglik for entry in boundaries)])
    known_suprema = np.fmax.reduce(logliks)
    return np.asarray(np.where(comparisons.is_certain(batch.model, known_suprema), known_suprema, logliks.max(axis=0)))


def search_boundaries(search: BatchSearch, boundaries: list[Boundary], first_runs: Runs) -> None:
    """From close by, the solver either continues to a boundary or shows that the interior is higher."""
    batch = search.batch
    search.add_runs(first_runs.take(first_runs.converged))
    is_certain = comparisons.is_certain(batch.model, search.suprema)
    search.is_in_doubt |= is_certain & comparisons.is_certain(batch.model, first_runs.loglik)  # As if unidentified.
    is_open = ~is_certain & ~search.is_in_doubt
    unfinished_runs = first_runs.take(is_open & ~first_runs.converged)
    search.add_runs(search.finish_runs(unfinished_runs) if boundaries else unfinished_runs)
    if batch.is_unimodal:
        is_open &= search.best.loglik == -math.inf
    for limit, solutions, _ in boundaries:
        groups = np.flatnonzero(is_open & (solutions.loglik > search.best_logliks - comparisons.MAX_NEARBY_EXCESS))
        # With at most one maximum, the run from further away passes the nearer start.
        for position in [FAR_PATH_POSITION] if batch.is_unimodal else [FAR_PATH_POSITION, NEAR_PATH_POSITION]:
            runs = search.run_from(_compute_path_points(batch, limit, position, solutions.theta[groups]), groups)
        search.is_in_doubt[groups] |= runs.loglik == -math.inf


def store_boundary(
    batch: Batch, solutions: Solutions, boundary: Boundary, groups: Numbers, initial_points: Floats
) -> None:
    """Restate the limiting model's fits of these `groups`, except where the data may not identify the boundary."""
    limit, limit_solutions, has_own_fixed_values = boundary
    groups = groups[has_own_fixed_values[groups]]
    if not batch.is_complete or batch.model.support.is_discrete:
        groups = groups[~_is_attained_in_interior(batch, boundary, groups, initial_points)]
    params = _compute_path_points(batch, limit, math.inf, limit_solutions.params[groups])
    interior = _compute_path_points(batch, limit, NEAR_PATH_POSITION, limit_solutions.theta[groups])
    se, limit_names = np.zeros(params.shape), list(limit.model.params)
    for name in batch.free_names:
        limit_name = limit.retained_names.get(name)
        se[:, batch.get_index(name)] = (
            limit_solutions.se[groups, limit_names.index(limit_name)] if limit_name else math.nan
        )
    solutions.set_rows(groups, params, interior, se, limit_solutions.loglik[groups], BOUNDARY)
    for fitted_groups, model, theta in limit_solutions.list_fitted_models():
        is_selected = np.isin(fitted_groups, groups)
        solutions.limits.append((fitted_groups[is_selected], model, theta[is_selected]))


def _is_attained_in_interior(batch: Batch, boundary: Boundary, groups: Numbers, initial_points: Floats) -> Numbers:
    """Whether a diverging parameter may attain the supremum at its initial value too: see `require_identified`."""
    suprema, is_attained = boundary.solutions.loglik[groups], np.zeros(len(groups), bool)
    rows = np.flatnonzero(~comparisons.is_certain(batch.model, suprema))
    for name in boundary.limit.find_bounds(batch.model.params).keys() & set(batch.free_names):
        runs = batch.maximize(initial_points[groups[rows]], groups[rows], [name])
        is_attained[rows] |= runs.loglik > suprema[rows] - LOGLIK_TOLERANCE
    return is_attained


def _compute_path_points(batch: Batch, limit: LimitingModel, position: float, limit_theta: Floats) -> Floats:
    values = limit.compute_path_point(position, dict(zip(limit.model.params, limit_theta.T, strict=True)))
    return np.column_stack([np.broadcast_to(values[name], len(limit_theta)) for name in batch.model.params])
