"""The steps of a fit, from a problem to a verified maximum, a boundary, or an error that says why."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from thetahat.core.arrays import Floats
from thetahat.data.dataset import Dataset
from thetahat.estimation.diagnosis.fit_errors import build_unidentified_error, find_one_sided_data_error
from thetahat.estimation.diagnosis.solution_builders import build_solution
from thetahat.estimation.initialization.initial_points import compute_initial_point
from thetahat.estimation.initialization.subsampling import MIN_ROWS_FOR_WARM_START, subsample_problem
from thetahat.estimation.nonsmooth.methods import maximize_nonsmooth, needs_barrier
from thetahat.estimation.problem import Problem
from thetahat.estimation.search.boundaries import limiting_models
from thetahat.estimation.search.boundaries.boundary_search import search_boundaries
from thetahat.estimation.search.compressed_search import search_compressed_rows
from thetahat.estimation.search.integers import integer_search
from thetahat.estimation.search.multistart import run_multistart
from thetahat.estimation.search.nonsmooth_search import search_nonsmooth
from thetahat.estimation.search.proposals.phases import wrap_phases
from thetahat.estimation.search.selection import select_nonsmooth_solution, select_solution
from thetahat.estimation.solution import Optimality, Solution
from thetahat.estimation.strategies import choose_strategy
from thetahat.models.model import Model

# Intervals keep fixed parameters at the interior approximation, so for those it must be as good as the boundary.
_PATH_POSITION_FOR_FIXED = 1e10


def fit_model(
    model: Model, dataset: Dataset, fixed: Mapping[str, float], start: Mapping[str, float], search: bool = True
) -> Solution:
    """Fit and check a model. `fixed` may put parameters on a boundary, as zero = 0 does, and so select a limit."""
    if fixed and (match := limiting_models.find_limiting_model(model, fixed)):
        limit, limit_fixed = match
        limit_solution = fit_model(limit.model, dataset, limit_fixed, {}, search)
        free_names = tuple(name for name in model.params if name not in fixed)
        solution = limiting_models.build_boundary_solution(
            model, free_names, limit, limit_solution, _PATH_POSITION_FOR_FIXED
        )
        return replace(solution, status=limit_solution.status, notes=limit_solution.notes)
    problem = Problem(model, dataset, fixed)
    confirmed = search_compressed_rows(problem, lambda compressed: fit_problem(compressed, start, search))
    solution = confirmed or fit_problem(problem, start, search)
    if model.is_user_defined:  # The catalogue's formulas are tested in advance.
        choose_strategy(model).check_solution(problem, solution)
    return solution


def refit_model(model: Model, dataset: Dataset, fixed: Mapping[str, float], reference_theta: Floats) -> Solution:
    """Fit data that were simulated from `reference_theta`. A mixture's components keep its labels."""
    strategy = choose_strategy(model)
    if not strategy.keeps_local_maximum:
        return fit_model(model, dataset, fixed, {})
    problem = Problem(model, dataset, fixed).with_reference(reference_theta)
    if solution := strategy.find_nearby_maximum(problem, reference_theta):
        return solution
    solution = fit_problem(problem)
    strategy.check_solution(problem, solution)
    return solution


def fit_problem(problem: Problem, start: Mapping[str, float] | None = None, search: bool = True) -> Solution:
    """The pipeline of every fit. All that depends on the kind of model is in its `SearchStrategy`.

    Without `search`, the solution is the local maximum or the boundary that is reached from the start.
    """
    start = start or {}
    strategy = choose_strategy(problem.model)
    _require_informative_data(problem)
    problem = strategy.attach_initial_points(problem, start)

    # Parameters that Newton's method cannot move.
    if integer_search.list_free_integer_names(problem):
        return integer_search.fit_integer_parameters(problem, strategy, partial(fit_problem, search=search))
    is_unimodal = strategy.is_unimodal(problem)
    optimality: Optimality = "global" if is_unimodal else "multistart" if search else "local"
    if optimality == "multistart":
        maximum = search_nonsmooth(problem, strategy)
    else:
        maximum = maximize_nonsmooth(problem, is_local=not search)
    # A typed density may have a shape that the breakpoint search does not expect, and then the multistart takes over.
    if maximum and (maximum.run.converged or problem.model.hints.initial_values or needs_barrier(problem)):
        return _set_optimality(select_nonsmooth_solution(problem, maximum), optimality)

    # One run, which is the answer if the likelihood is known to have one maximum.
    is_small = problem.objective.row_count < MIN_ROWS_FOR_WARM_START
    subsample = None if is_unimodal and is_small else subsample_problem(problem)
    first_run = strategy.maximize_from_start(problem, start, subsample)
    if is_unimodal and first_run and strategy.is_admissible(problem, first_run):
        return _set_optimality(build_solution(problem, first_run), optimality)
    if not search:
        first_run = first_run or problem.maximize(compute_initial_point(problem))[0]
        if strategy.is_admissible(problem, first_run):
            return select_solution(problem, strategy, [first_run], [])

    # Whatever might be higher: the limiting models, and other local maxima.
    limits = search_boundaries(problem, strategy, first_run, subsample or subsample_problem(problem), fit_problem)
    runs = limits.runs
    if search and strategy.needs_multistart(problem, first_run, limits.boundaries):
        runs = runs + run_multistart(limits.problem, strategy, first_run, limits.subsample, limits.boundary_supremum)
        runs = wrap_phases(problem, runs, start)
    return _set_optimality(select_solution(limits.problem, strategy, runs, limits.boundaries), optimality)


def _set_optimality(solution: Solution, optimality: Optimality) -> Solution:
    solution.optimality = optimality
    return solution


def _require_informative_data(problem: Problem) -> None:
    """Raise where the kinds of censoring alone show that there is no maximum."""
    model = problem.model
    is_plain = not (problem.exact_block or problem.fixed or model.support.is_discrete or problem.is_truncated)
    if is_plain and (error := find_one_sided_data_error(problem)):
        raise error
    model.require_smooth(problem.fixed)
    if problem.dataset.covariates is not None and not problem.blocks:  # Starting coefficients need a row.
        raise find_one_sided_data_error(problem) or build_unidentified_error(problem)
