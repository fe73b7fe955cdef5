"""The one rule that selects a solution among the runs and the boundaries of any model."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

from thetahat.estimation.diagnosis import plateaus
from thetahat.estimation.diagnosis.fit_errors import build_fit_error, build_unidentified_error
from thetahat.estimation.diagnosis.solution_builders import (
    build_solution,
    build_undeclared_boundary_solution,
    describe_limiting_model,
)
from thetahat.estimation.diagnosis.termination import TerminationReason, classify_run
from thetahat.estimation.nonsmooth.breakpoint_covariance import add_kink_uncertainty
from thetahat.estimation.nonsmooth.constraint_search import (
    ConstrainedRun,
    build_constrained_solution,
    maximize_along_constraints,
)
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import NonsmoothMaximum, Run, rank_by_loglik
from thetahat.estimation.search.boundaries.comparisons import compare_with_boundary, is_certain
from thetahat.estimation.search.strategy import ClassifiedRun, SearchStrategy
from thetahat.estimation.solution import Solution
from thetahat.estimation.tolerances import (
    BOUNDARY_LOGLIK_TOLERANCE,
    IMPROVEMENT_TOLERANCE,
    LOGLIK_TOLERANCE,
    RELEVANT_DROP,
)

# A run that ended for one of these reasons might have gone on to a finite supremum.
_UNRESOLVED_REASONS = (TerminationReason.PLATEAU, TerminationReason.OUT_OF_RANGE, TerminationReason.STALLED)
_SAME_POINT_TOLERANCE = 1e-6  # Relative, between runs whose log-likelihoods are equal.


class Selection(NamedTuple):
    """What decides the result: a boundary, or else some runs that ended for the same reason, the highest first."""

    boundary: Solution | None
    runs: list[ClassifiedRun]


def select_solution(
    problem: Problem, strategy: SearchStrategy, runs: list[Run], boundaries: list[Solution]
) -> Solution:
    """`boundaries` are the fits of the limiting models that are higher than every point near them."""
    if boundaries and is_certain(problem.model, boundaries[-1].loglik):
        return describe_limiting_model(problem, boundaries[-1])  # Nothing exceeds a probability of 1.
    runs = _remove_repeated_maxima(runs, boundaries)
    ranked = strategy.classify_runs(problem, runs)
    if constrained := _continue_at_constraint(problem, ranked):
        if not constrained.constraints:
            ranked = strategy.classify_runs(problem, [constrained.run, *runs])
        elif solution := build_constrained_solution(problem, constrained):
            return solution
    selection = choose_candidate(ranked, boundaries)
    if selection.boundary:
        return _accept_boundary(problem, selection.boundary)
    run, reason = selection.runs[0]
    if reason is TerminationReason.CONVERGED:
        return strategy.build_solution(problem, run, [classified.run for classified in ranked])
    if reason is TerminationReason.PLATEAU:
        return strategy.resolve_plateau(problem, run)
    raise strategy.build_error(problem, run, reason)


def _continue_at_constraint(problem: Problem, ranked: list[ClassifiedRun]) -> ConstrainedRun | None:
    """Continue the best unfinished run along any constraint that stopped it. None unless it then leads all the runs."""
    runs = [run for run, reason in ranked if reason in (TerminationReason.CONVERGED, *_UNRESOLVED_REASONS)]
    for run in runs:
        if not run.converged or run.free_names != problem.free_names:
            result = maximize_along_constraints(problem, run) if run.loglik > runs[0].loglik - RELEVANT_DROP else None
            return result if result and result.run.loglik > runs[0].loglik - IMPROVEMENT_TOLERANCE else None
    return None


def _remove_repeated_maxima(runs: list[Run], boundaries: list[Solution]) -> list[Run]:
    """Keep one converged run at each point. A lower one that is as high as a boundary has only reached that."""
    maxima = rank_by_loglik([run for run in runs if run.converged])
    repeats = {
        run
        for above, run in itertools.pairwise(maxima)
        if above.loglik - run.loglik < LOGLIK_TOLERANCE and _is_same_point(above, run)
    }
    for boundary in boundaries:
        if maxima and maxima[0].loglik > boundary.loglik + BOUNDARY_LOGLIK_TOLERANCE:
            repeats.update(run for run in maxima if abs(run.loglik - boundary.loglik) < IMPROVEMENT_TOLERANCE)
    return [run for run in runs if run not in repeats]


def _is_same_point(first: Run, second: Run) -> bool:
    pairs = zip(first.theta.tolist(), second.theta.tolist(), strict=True)
    return all(math.isclose(*pair, rel_tol=_SAME_POINT_TOLERANCE) for pair in pairs)


def choose_candidate(ranked: list[ClassifiedRun], boundaries: list[Solution]) -> Selection:
    """The highest of the local maxima and the boundaries wins, unless an unresolved run is higher still.

    A run to an unbounded likelihood or a degenerate point decides only if there is nothing else.
    """
    highest = ranked[0]
    maximum = next((classified for classified in ranked if classified.reason is TerminationReason.CONVERGED), None)
    boundary = max(boundaries, key=lambda solution: solution.loglik, default=None)
    maximum_wins, threshold = compare_with_boundary(
        maximum.run.loglik if maximum else -math.inf, boundary.loglik if boundary else -math.inf
    )
    if maximum_wins:
        boundary = None
    is_unbounded = highest.reason is TerminationReason.UNBOUNDED
    # A limit of a limit is too far out to be confirmed from close by, so it does not stand against an unbounded run.
    is_nested = boundary and boundary.limit_solution and boundary.limit_solution.status == "boundary"
    if is_nested and is_unbounded and highest.run.loglik > threshold:
        boundary = None

    unresolved = [entry for entry in ranked if entry.run.loglik > threshold and entry.reason in _UNRESOLVED_REASONS]
    if is_unbounded and not (maximum or boundary):  # A stalled run is then only lagging on the same path.
        unresolved = [entry for entry in unresolved if entry.reason is not TerminationReason.STALLED]
    if unresolved:
        return Selection(None, _find_highest_plateau(unresolved) or unresolved[:1])
    return Selection(boundary, [] if boundary else [maximum or highest])


def _find_highest_plateau(unresolved: list[ClassifiedRun]) -> list[ClassifiedRun]:
    """The tied runs on a plateau that is as high as any unresolved run, to within rounding."""
    min_loglik = unresolved[0].run.loglik - BOUNDARY_LOGLIK_TOLERANCE
    plateau = [
        entry for entry in unresolved if entry.reason is TerminationReason.PLATEAU and entry.run.loglik > min_loglik
    ]
    return [entry for entry in plateau if entry.run.loglik > plateau[0].run.loglik - IMPROVEMENT_TOLERANCE]


def _accept_boundary(problem: Problem, boundary: Solution) -> Solution:
    if not problem.is_complete or problem.model.support.is_discrete:
        names = [name for name in problem.free_names if math.isinf(boundary.params[name]) or boundary.params[name] == 0]
        if problem.exact_block and boundary.limit_solution and boundary.limit_solution.status == "boundary":
            # The limiting model has no maximum either, so no ridge attains the supremum. A parameter may drop out.
            absent_names = [
                name for name in names if plateaus.find_supremum_at_typical_value(problem, boundary.loglik, name)
            ]
            if absent_names != names:
                params = boundary.params | dict.fromkeys(absent_names, math.nan)
                return describe_limiting_model(problem, replace(boundary, params=params))
        plateaus.require_identified(problem, boundary.loglik, names)
    return describe_limiting_model(problem, boundary)


def select_nonsmooth_solution(problem: Problem, maximum: NonsmoothMaximum) -> Solution:
    """The solution of a search over breakpoints or integers, which has compared its own candidates already."""
    run = maximum.run
    reason = classify_run(problem, run)
    if reason is TerminationReason.PLATEAU:
        return plateaus.resolve_plateau(problem, run)
    if not run.converged:
        raise build_fit_error(problem, run, reason)
    if maximum.diverging_parameters:
        return build_undeclared_boundary_solution(problem, run, maximum.diverging_parameters)
    for name, interval in maximum.flat_intervals.items():
        # A flat interval that runs on from a value observed at the truncation bound leaves that value as the estimate.
        is_observed = problem.exact_block and run.theta[problem.get_index(name)] in problem.list_data_bounds(name)
        if not is_observed and set(interval) & set(problem.model.params[name]):
            raise build_unidentified_error(problem, [name])
    solution = build_solution(problem, run, maximum.flat_intervals)
    if problem.is_complete and not problem.model.is_typed:  # No built-in's kink is then correlated with a parameter.
        return solution
    return add_kink_uncertainty(problem, run, solution)
