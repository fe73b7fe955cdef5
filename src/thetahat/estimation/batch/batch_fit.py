"""Many fits at once. The pipeline's stages run over arrays, and a sample that they leave in doubt is fitted alone."""

import math
from collections.abc import Callable

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.errors import ConvergenceError, DataError, NoMaximumError
from thetahat.estimation import pipeline
from thetahat.estimation.batch import batch_boundaries, batch_maxima
from thetahat.estimation.batch.batch_multistart import run_multistart
from thetahat.estimation.batch.batch_problem import Batch, Runs
from thetahat.estimation.batch.batch_search import FIRST_SEGMENT_ITERATIONS, BatchSearch
from thetahat.estimation.solution import FAILED, INVALID, NO_MAXIMUM, UNRESOLVED, Solution, Solutions

_STATUS_BY_ERROR = {NoMaximumError: NO_MAXIMUM, DataError: INVALID, ConvergenceError: FAILED}
FIT_ERRORS = tuple(_STATUS_BY_ERROR)  # Those that affect only their own sample.

ReportProgress = Callable[[int], None]  # Takes a number of samples that have been fitted since the last call.


def fit_batch(batch: Batch, start: Floats | None = None, report_progress: ReportProgress = lambda _: None) -> Solutions:
    """`start` is the parameter vector from which the samples were simulated, if there is one."""
    solutions = _solve_together(batch, start)
    for group in find_unresolved_groups(solutions).tolist():
        try:
            solutions.insert_solution(group, solution := fit_group(batch, group, start))
        except FIT_ERRORS as error:
            solutions.set_rows(group, math.nan, math.nan, math.nan, math.nan, get_error_status(error))
        else:
            if solution.model is not batch.model:  # It has its own basis for the same coefficients.
                _, matrix, shift = batch.model.parameter_map
                public_values = solution.model.parameter_map.apply(solution.theta)
                solutions.theta[group] = np.linalg.lstsq(matrix, public_values - shift, 0)[0]
        report_progress(1)
    return solutions


def find_unresolved_groups(solutions: Solutions) -> Numbers:
    return np.flatnonzero(solutions.status == UNRESOLVED)


def get_error_status(error: Exception) -> int:
    return next(status for error_type, status in _STATUS_BY_ERROR.items() if isinstance(error, error_type))


def fit_group(batch: Batch, group: int, start: Floats | None) -> Solution:
    """Fit one sample of `batch` through the pipeline."""
    dataset = batch.dataset.select_group(group)
    if start is None or batch.nonsmooth_names:
        return pipeline.fit_model(batch.specify_model(dataset), dataset, batch.fixed, {})
    return pipeline.refit_model(batch.model, dataset, batch.fixed, start)


def _solve_together(batch: Batch, start: Floats | None = None) -> Solutions:
    """The stages of `pipeline.fit_problem`. Any group that is in doubt keeps the status UNRESOLVED."""
    model = batch.model
    solutions = Solutions.build_unresolved(batch.group_count, model)
    if not batch.is_vectorized or not all(model.params[name].contains(value) for name, value in batch.fixed.items()):
        return solutions

    # One run, which is the answer if the likelihood is known to have one maximum.
    # A long run is mostly on its way to a boundary, which is quicker to fit than to reach.
    has_limits = batch_boundaries.has_limiting_models(batch)
    theta, groups = batch.compute_initial_points(start), np.arange(batch.group_count)
    runs = batch.maximize(theta, groups, max_iterations=FIRST_SEGMENT_ITERATIONS if has_limits else 0)
    if batch.is_unimodal:
        batch_maxima.store_maxima(batch, solutions, runs.take(batch_maxima.find_admissible_runs(batch, runs)))
        if not batch.free_names:
            solutions.set_rows(runs.loglik == -math.inf, math.nan, math.nan, math.nan, -math.inf, INVALID)
        groups = find_unresolved_groups(solutions)

    # Whatever might be higher: the limiting models, and other local maxima.
    if len(groups) and (has_limits or not batch.is_unimodal):
        first_runs = runs.take(groups)._replace(groups=np.arange(len(groups)))
        solutions.insert(groups, _search(batch.select_groups(groups), first_runs, theta[groups]))
    return solutions


def _search(batch: Batch, first_runs: Runs, initial_points: Floats) -> Solutions:
    boundaries = batch_boundaries.fit_limiting_models(batch, _solve_together)
    search = BatchSearch(batch, batch_boundaries.compute_suprema(batch, boundaries))
    batch_boundaries.search_boundaries(search, boundaries, first_runs)
    if not batch.is_unimodal:
        run_multistart(search, first_runs, initial_points)
    solutions = Solutions.build_unresolved(batch.group_count, batch.model)
    maximum_wins, boundary_wins = search.select_winners()
    batch_maxima.store_maxima(batch, solutions, search.best.take(maximum_wins))
    for boundary in reversed(boundaries):  # Of equal boundaries, the first is kept.
        groups = np.flatnonzero(boundary_wins & (boundary.solutions.loglik == search.suprema))
        batch_boundaries.store_boundary(batch, solutions, boundary, groups, initial_points)
    return solutions
