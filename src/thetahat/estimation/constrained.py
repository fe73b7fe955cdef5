"""Maximisation of a fitted problem again under one constraint, which gives one point of a profile likelihood."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import ConvergenceError, DataError, NoMaximumError
from thetahat.estimation.diagnosis.termination import TerminationReason, classify_run
from thetahat.estimation.initialization.initial_points import apply_fixed_values, compute_initial_point
from thetahat.estimation.initialization.perturbation import make_feasible, maximize_from_feasible_starts
from thetahat.estimation.initialization.subsampling import subsample_problem
from thetahat.estimation.nonsmooth.constraint_search import is_stopped_by_constraint, maximize_along_constraints
from thetahat.estimation.nonsmooth.methods import list_nonsmooth_names, maximize_nonsmooth
from thetahat.estimation.pipeline import fit_problem
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run, rank_by_loglik
from thetahat.estimation.search.boundaries import limiting_models
from thetahat.estimation.search.integers import integer_search
from thetahat.estimation.solution import Solution
from thetahat.estimation.strategies import choose_strategy, relabelling
from thetahat.estimation.tolerances import BOUNDARY_LOGLIK_TOLERANCE, IMPROVEMENT_TOLERANCE, RELEVANT_DROP

MAX_EXCESS_LOGLIK = 0.01  # A maximum that is further above the fit shows that the fit is wrong.

# How many values of the integer parameters are tried. A penalised objective costs far more to evaluate.
_MAX_INTEGER_CANDIDATES, _MAX_PENALIZED_INTEGER_CANDIDATES = 100, 12
_MAX_CONTINUED_RUNS = 5
_MAX_RESTARTS = 4
_MIN_RESTART_IMPROVEMENT = 1e-3
_MAX_LISTED_PARAMETERS = 20
_SETTLED_REASONS = (TerminationReason.CONVERGED, TerminationReason.PLATEAU)
_UNRESOLVED_REASONS = (TerminationReason.STALLED, TerminationReason.OUT_OF_RANGE, TerminationReason.UNBOUNDED)


class ConstrainedMaximum(NamedTuple):
    theta: Floats
    loglik: float
    is_verified: bool = True  # If not, a higher point may satisfy the constraint.
    # Whether the run from the start led to an unbounded likelihood. The other fields then describe the other runs.
    is_unbounded: bool = False
    is_converged: bool = True  # Whether `theta` is a local maximum, and not only the end of a run.


class ConstrainedMaximizer:
    """For variants of `problem`, each with one more parameter fixed or with a penalised objective."""

    def __init__(self, problem: Problem, solution: Solution) -> None:
        self.problem = problem
        self._solution = solution
        self._strategy = choose_strategy(problem.model)
        self.is_unimodal = problem.is_unimodal and solution.status == "ok"
        # Whether following the fit's own maximum is enough.
        self.is_local = self.is_unimodal or solution.optimality == "local"

    @functools.cached_property
    def limit_fits(self) -> list[limiting_models.LimitFit]:
        limits = () if self.is_local else self.problem.model.hints.limits
        if "limit_fits" not in self.problem.cache:  # All the profiles of a fit share its problem.
            fits = (limiting_models.fit_limit(self.problem, limit, fit_problem) for limit in limits)
            self.problem.cache["limit_fits"] = [fit for fit in fits if fit]
        return list(self.problem.cache["limit_fits"])

    @functools.cached_property
    def secondary_maxima(self) -> Sequence[tuple[Floats, float]]:
        """The parameters and log-likelihoods of the other relevant maxima, with the labels of the fit."""
        if self.is_local or not self._strategy.keeps_local_maximum:
            return self._solution.secondary_maxima
        if "secondary_maxima" not in self.problem.cache:
            self.problem.cache["secondary_maxima"] = [*self._solution.secondary_maxima, *self._find_secondary_maxima()]
        return list(self.problem.cache["secondary_maxima"])

    @functools.cached_property
    def initial_point(self) -> Floats:
        return np.asarray(compute_initial_point(self._attach_start(self.problem))[0])

    def needs_search(self, is_quadratic: bool) -> bool:
        """Whether a point of the profile may be below another branch, given whether the profile is quadratic there."""
        if self.is_local:
            return False
        # Only for these models does `secondary_maxima` include the suprema at infinity.
        return not (is_quadratic and self._strategy.keeps_local_maximum and not self.secondary_maxima)

    def maximize(self, constrained: Problem, start: Floats, search: bool, min_loglik: float) -> ConstrainedMaximum:
        """The maximum above `start` or, with `search`, the highest. Values below `min_loglik` need not be exact."""
        if integer_search.list_free_integer_names(self.problem):
            return self._maximize_over_integers(self._attach_start(constrained), start, search)
        if list_nonsmooth_names(constrained) or constrained.model.support_constraints:
            return self._maximize_nonsmooth(self._attach_start(constrained), start)
        if min_loglik > -math.inf:
            constrained = constrained.with_pruning_threshold(min_loglik)
        (run,) = maximize_from_feasible_starts(constrained, start[None])
        if run.converged and self.is_unimodal:
            return ConstrainedMaximum(run.theta, run.loglik)
        run = self._continue_run(constrained, run)
        # A run that only stalled under its constraint can look unbounded.
        is_suspect = not _is_maximum(constrained, run) and self._is_degenerate(constrained, run)
        is_unbounded = is_suspect and self._release_constraint(run.theta) is None
        theta = None if is_unbounded else self._match_labels(constrained, run, start)
        best = (
            ConstrainedMaximum(start, -math.inf, False, is_converged=False)
            if theta is None
            else _describe_run(constrained, run, theta)
        )
        needs_other_starts = search or run.loglik == -math.inf or (self.is_unimodal and not run.converged)
        if needs_other_starts and constrained.free_names:
            best = self._search(constrained, run, best, use_multistart=search and not self.is_local)
        return best._replace(is_unbounded=is_unbounded)

    def require_no_higher_maximum(self, theta: Floats) -> None:
        """Raise if `theta` leads to a maximum or a plateau above the fit."""
        self._release_constraint(theta)

    def _release_constraint(self, theta: Floats) -> Run | None:
        """The unconstrained run from `theta`, or None if it is degenerate. Raises if it shows the fit to be wrong."""
        problem = self.problem
        unmoved_names = [*integer_search.list_free_integer_names(problem), *list_nonsmooth_names(problem)]
        (run,) = problem.maximize(theta[None], unmoved_names)
        if self._is_degenerate(problem, run):
            return None
        if run.loglik < self._solution.loglik + MAX_EXCESS_LOGLIK:
            return run
        if classify_run(problem, run) not in _SETTLED_REASONS:
            return None
        params = list(problem.model.to_public_parameters(run.theta).items())
        point = ", ".join(f"{name} = {value:.6g}" for name, value in params[:_MAX_LISTED_PARAMETERS])
        raise ConvergenceError(
            f"The fit is not the highest maximum, so it has no confidence interval. The log-likelihood is "
            f"{run.loglik - self._solution.loglik:.3g} higher at {point}"
            f"{', ...' * (len(params) > _MAX_LISTED_PARAMETERS)}. Fit again with that point as start=."
        )

    def _attach_start(self, problem: Problem) -> Problem:
        is_kept = self._strategy.keeps_local_maximum
        return problem.with_initial_points(self._solution.theta[None]) if is_kept else problem

    def _is_penalized(self, constrained: Problem) -> bool:
        return constrained.objective is not self.problem.objective

    def _continue_run(self, constrained: Problem, run: Run) -> Run:
        """Newton's method stalls wherever it first meets a constraint between parameters, which is no maximum."""
        if run.converged or not is_stopped_by_constraint(constrained, run):
            return _continue_stalled_run(constrained, run)
        if self._is_penalized(constrained):  # The differences of a penalty would cross the constraint.
            run.termination_reason = TerminationReason.STALLED
            return run
        if (result := maximize_along_constraints(constrained, run)) is None:
            return _continue_stalled_run(constrained, run)
        result.run.termination_reason = classify_run(result.problem, result.run)
        return result.run

    def _is_degenerate(self, constrained: Problem, run: Run) -> bool:
        """As in the fit, such a run loses to any maximum. A component can collapse whatever the constraint fixes."""
        if run.loglik == -math.inf:
            return False
        is_unbounded = classify_run(constrained, run) is TerminationReason.UNBOUNDED
        return is_unbounded or self._strategy.is_degenerate(self.problem, run)

    def _match_labels(self, constrained: Problem, run: Run, reference_theta: Floats) -> Floats | None:
        """The end of `run` with the labels of `reference_theta`, or None if that breaks the constraint."""
        if not self._strategy.has_labels or run.loglik == -math.inf:
            return run.theta
        theta = relabelling.relabel_components(self.problem.with_reference(reference_theta), run.theta)
        if theta is run.theta:
            return theta
        theta = apply_fixed_values(constrained, theta[None])
        is_equivalent = abs(constrained.objective.compute_values(theta).item() - run.loglik) < BOUNDARY_LOGLIK_TOLERANCE
        return theta[0] if is_equivalent else None

    def _search(
        self, constrained: Problem, first_run: Run, incumbent: ConstrainedMaximum, use_multistart: bool
    ) -> ConstrainedMaximum:
        """The best of `incumbent` and of runs from the fit, its start, its boundaries and its secondary maxima."""
        min_loglik = constrained.pruning_threshold
        constrained = constrained.with_pruning_threshold(incumbent.loglik)
        points = [self._solution.theta, self.initial_point, *(fit.boundary.theta for fit in self.limit_fits)]
        points += [theta for theta, _ in self.secondary_maxima]
        runs = constrained.maximize(make_feasible(constrained, apply_fixed_values(constrained, np.array(points))))
        # The search of one distribution scans grids, at thousands of evaluations of a penalty.
        if use_multistart and (self._strategy.keeps_local_maximum or not self._is_penalized(constrained)):
            runs += self._explore(constrained, first_run)
        for run in sorted(runs, key=lambda run: -run.loglik - BOUNDARY_LOGLIK_TOLERANCE * run.converged):
            if run.loglik <= incumbent.loglik + BOUNDARY_LOGLIK_TOLERANCE * (1 if incumbent.is_verified else -1):
                break
            if self._is_degenerate(constrained, run):
                continue
            continued = self._continue_run(constrained, run)
            if continued is not run and self._is_degenerate(constrained, continued):
                continue
            if (theta := self._match_labels(constrained, continued, self._solution.theta)) is None:
                continue
            # A constraint can hold a run on the slope of a pole, which the fit excludes with all its basin.
            if self.is_unimodal or continued.loglik < min_loglik or self._release_constraint(theta):
                return _describe_run(constrained, continued, theta)
        return incumbent

    def _explore(self, problem: Problem, first_run: Run) -> list[Run]:
        """Runs from the starts that the model proposes, which are screened on a subsample if there are many rows."""
        problem = self._strategy.attach_initial_points(problem, {})
        subsample = subsample_problem(problem)
        runs = self._strategy.explore(subsample or problem, first_run, True).runs
        if subsample is None:
            return runs
        distinct_runs = {round(run.loglik, 2): run for run in runs if run.loglik > -math.inf}.values()
        candidates = (
            run.theta for run in rank_by_loglik(list(distinct_runs)) if not self._is_degenerate(subsample, run)
        )
        starts = list(itertools.islice(candidates, _MAX_CONTINUED_RUNS))
        return problem.maximize(np.array(starts)) if starts else []

    def _find_secondary_maxima(self) -> list[tuple[Floats, float]]:
        """A fit records neither the suprema at infinity nor the maxima whose labels may be permuted."""
        problem, solution = self.problem, self._solution
        if integer_search.list_free_integer_names(problem) or list_nonsmooth_names(problem):
            return []
        known_logliks = [solution.loglik, *(loglik for _, loglik in solution.secondary_maxima)]
        maxima = []
        for run in rank_by_loglik(self._explore(problem, problem.maximize(solution.theta[None])[0])):
            if run.loglik < solution.loglik - RELEVANT_DROP:
                break
            if any(abs(run.loglik - loglik) < IMPROVEMENT_TOLERANCE for loglik in known_logliks):
                continue
            known_logliks.append(run.loglik)
            if classify_run(problem, run) in _SETTLED_REASONS and not self._is_degenerate(problem, run):
                theta = relabelling.relabel_components(problem.with_reference(solution.theta), run.theta)
                maxima.append((theta, run.loglik))
        return maxima

    def _maximize_over_integers(self, constrained: Problem, start: Floats, search: bool) -> ConstrainedMaximum:
        maxima = [(self._solution.theta, self._solution.loglik), *self._solution.secondary_maxima]
        count = _MAX_PENALIZED_INTEGER_CANDIDATES if self._is_penalized(constrained) else _MAX_INTEGER_CANDIDATES
        return ConstrainedMaximum(
            *integer_search.maximize_constrained(constrained, self._strategy, start, maxima, count, search)
        )

    def _maximize_nonsmooth(self, constrained: Problem, start: Floats) -> ConstrainedMaximum:
        try:
            if self._is_penalized(constrained) and (
                maximum := maximize_nonsmooth(constrained.with_initial_points(start[None]))
            ):
                return ConstrainedMaximum(maximum.run.theta, maximum.run.loglik, is_converged=maximum.run.converged)
            solution = fit_problem(constrained)
            return ConstrainedMaximum(solution.theta, solution.loglik)
        except DataError:
            return ConstrainedMaximum(start, -math.inf)
        except ConvergenceError:
            return ConstrainedMaximum(start, -math.inf, False, is_converged=False)
        except NoMaximumError:  # The likelihood is then no lower than the fit's.
            return ConstrainedMaximum(start, self._solution.loglik)


def _is_maximum(problem: Problem, run: Run) -> bool:
    return run.converged and classify_run(problem, run) is not TerminationReason.UNBOUNDED


def _describe_run(problem: Problem, run: Run, theta: Floats) -> ConstrainedMaximum:
    is_verified = classify_run(problem, run) not in _UNRESOLVED_REASONS
    return ConstrainedMaximum(theta, run.loglik, is_verified, is_converged=run.converged)


def _continue_stalled_run(problem: Problem, run: Run) -> Run:
    """Restart while the run stalls. If a restart gains next to nothing, the run has reached a plateau."""
    for _ in range(_MAX_RESTARTS):
        if run.converged or classify_run(problem, run) is not TerminationReason.STALLED:
            break
        (restart,) = problem.maximize(run.theta[None])
        if restart.loglik < run.loglik + _MIN_RESTART_IMPROVEMENT and not restart.converged:
            run.termination_reason = TerminationReason.PLATEAU
        else:
            run = restart
    return run
