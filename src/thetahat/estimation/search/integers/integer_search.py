"""Fits with integer parameters: the maximum of their profile likelihood over the continuous parameters."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import REAL
from thetahat.core.errors import ConvergenceError, DataError, NoMaximumError
from thetahat.core.messages import Argument
from thetahat.core.text import join_words
from thetahat.estimation.diagnosis.fit_errors import build_fit_error, build_unidentified_error
from thetahat.estimation.diagnosis.termination import TerminationReason, classify_run
from thetahat.estimation.initialization.initial_points import apply_fixed_values, compute_initial_point
from thetahat.estimation.initialization.perturbation import make_feasible, maximize_from_feasible_starts
from thetahat.estimation.nonsmooth.methods import maximize_nonsmooth, needs_barrier
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import NonsmoothMaximum, Run
from thetahat.estimation.search.boundaries.limiting_models import FitProblem
from thetahat.estimation.search.integers.branch_and_bound import MAX_EVALUATIONS, complete_search
from thetahat.estimation.search.integers.lattice import MAX_ENUMERATED, MAX_MAGNITUDE, Lattice, Point
from thetahat.estimation.search.refinement import refine_stalled_runs
from thetahat.estimation.search.selection import select_nonsmooth_solution, select_solution
from thetahat.estimation.search.strategy import SearchStrategy
from thetahat.estimation.solution import Solution
from thetahat.estimation.tolerances import LOGLIK_TOLERANCE, RELEVANT_DROP


def list_free_integer_names(problem: Problem) -> list[str]:
    return [name for name in problem.model.integer_names if name in problem.free_names]


def fit_integer_parameters(problem: Problem, strategy: SearchStrategy, fit_continuous: FitProblem) -> Solution:
    """Find the best integers, and then fit the other parameters with those fixed."""
    start = compute_initial_point(problem)[0]
    profile = _IntegerProfile(problem, strategy, start)
    lattice, names = profile.lattice, profile.names
    lattice.maximize(start_point := profile.get_point(start))
    if not (lattice.is_enumerable or complete_search(lattice)):
        raise ConvergenceError(
            f"The log-likelihood has many local maxima in {join_words(names)}, and finding the highest would take more "
            f"than {MAX_EVALUATIONS:,} fits. The best so far is {lattice.values[lattice.get_best()]:.10g}, at "
            f"{profile.format_point(lattice.get_best())}. Declare narrower ranges around it, as in "
            f"'integer a <= {names[0]} <= b', or compare the fits of several such ranges."
        )
    best = lattice.get_best()
    if profile.unbounded_points and (start_point in profile.unbounded_points or lattice.values[best] == -math.inf):
        start_loglik = problem.objective.compute_values(start[None]).item()
        if lattice.values[best] <= start_loglik:
            raise build_fit_error(problem, profile.runs[profile.unbounded_points[0]], TerminationReason.UNBOUNDED)
    if lattice.values[best] == -math.inf:
        raise DataError(
            f"The likelihood is zero at every value of {join_words(names)} that was tried. Check the support "
            "and the parameters' ranges, or give ",
            Argument("start"),
            ".",
        )
    floor = lattice.values[best] - 1e-11 - 1e-14 * abs(lattice.values[best])
    ties = sorted(point for point, value in lattice.values.items() if value >= floor)
    if len(ties) == len(lattice.values) > 2:
        raise build_unidentified_error(problem, names)
    if MAX_MAGNITUDE in map(abs, best):
        raise NoMaximumError(f"The log-likelihood has no maximum: it is still rising at {profile.format_point(best)}.")
    if limit := next((point for point in ties if point in lattice.asymptotes), None):
        solution = select_nonsmooth_solution(
            problem, NonsmoothMaximum(profile.runs[limit], diverging_parameters=profile.find_limits(limit))
        )
    else:
        run = profile.runs[best := ties[0]]
        # Warm starts can drift to an equivalent maximum, such as another period of a phase.
        restarted = profile.fix_integers(best, start)
        (direct,) = restarted.maximize(compute_initial_point(restarted))
        run = direct if direct.converged and direct.loglik > run.loglik - LOGLIK_TOLERANCE else run
        if run.converged or strategy.keeps_local_maximum:
            conditional = fit_continuous(profile.fix_integers(best, run.theta))
        else:  # The diagnosis of a boundary compares the run with an ordinary start.
            conditional = select_solution(restarted, strategy, [run], [])
        solution = _add_integers(problem, conditional, profile.describe_search(ties))
        solution.optimality = conditional.optimality
    if solution.optimality == "local" or (solution.optimality == "global" and not lattice.is_enumerable):
        solution.optimality = "multistart"  # Many values of the integers were compared, but not all.
    solution.secondary_maxima = [
        (profile.runs[point].theta, value)
        for point, value in sorted(lattice.values.items(), key=lambda item: -item[1])
        if point != best and value > solution.loglik - RELEVANT_DROP
    ] + list(solution.secondary_maxima)
    return solution


def maximize_constrained(
    problem: Problem,
    strategy: SearchStrategy,
    start: Floats,
    maxima: Sequence[tuple[Floats, float]],
    max_candidates: int,
    use_extra_starts: bool,
) -> tuple[Floats, float]:
    """The parameters and log-likelihood of one point of a profile, by branch and bound.

    `maxima` holds the unconstrained maximum at each relevant value of the integers, which bounds the constrained one.
    """
    try:
        profile = _IntegerProfile(problem, strategy, start, use_extra_starts)
    except DataError:
        return start, -math.inf
    lattice = profile.lattice
    fixed_indices = [problem.get_index(name) for name in problem.model.integer_names if name in problem.fixed]
    candidates = [maximum for maximum in maxima if all(maximum[0][i] == start[i] for i in fixed_indices)]
    candidates.sort(key=lambda maximum: -maximum[1])
    loglik = -math.inf
    for count in range(2 * max_candidates):
        if not (candidates := [maximum for maximum in candidates if maximum[1] > loglik]):
            break
        if count == max_candidates:  # So many are left only on a broad maximum, which a sample of them describes.
            candidates = candidates[:: math.ceil(len(candidates) / max_candidates)]
        loglik = max(loglik, profile.evaluate_from(candidates.pop(0)[0]))
    profile.evaluate_from(start)
    lattice.ascend_locally(lattice.get_best())
    best = lattice.get_best()
    return profile.runs[best].theta, lattice.values[best]


def _add_integers(problem: Problem, conditional: Solution, notes: list[str]) -> Solution:
    """Turn the fit at fixed values of the integer parameters into one in which they are free."""
    se = {name: conditional.se.get(name, math.nan) for name in problem.free_names}
    limit = conditional.limit_solution
    if limit and limit.model is problem.model:
        limit = replace(limit, se={name: limit.se.get(name, math.nan) for name in problem.free_names})
    return replace(conditional, se=se, limit_solution=limit, notes=(*conditional.notes, *notes))


class _IntegerProfile:
    """The maximum over the continuous parameters at each value of the integer ones."""

    def __init__(
        self, problem: Problem, strategy: SearchStrategy, start: Floats, use_extra_starts: bool = True
    ) -> None:
        self._strategy = strategy
        self._problem, self._start, self._use_extra_starts = problem, start, use_extra_starts
        self.names = list_free_integer_names(problem)
        self._indices = [problem.get_index(name) for name in self.names]
        self.lattice = Lattice(self._evaluate, [self._get_bounds(name) for name in self.names])
        self.runs: dict[Point, Run] = {}
        self.unbounded_points: list[Point] = []
        self._warm_starts: dict[Point | None, Floats] = {None: start}
        self._max_loglik = -math.inf

    def get_point(self, theta: Floats) -> Point:
        return self.lattice.clip_point(theta[self._indices].tolist())

    def evaluate_from(self, theta: Floats) -> float:
        self._warm_starts[None] = theta
        return self.lattice.get_value(self.get_point(theta))

    def fix_integers(self, point: Point, theta: Floats) -> Problem:
        """The problem in the continuous parameters alone, with `theta` as its start."""
        problem = self._problem
        for name, value in zip(self.names, point, strict=True):
            problem = problem.with_fixed(name, float(value))
        return problem.with_initial_points(apply_fixed_values(problem, theta[None]))

    def find_limits(self, point: Point) -> dict[str, float]:
        """The limits of the integer that diverges at an asymptote, and of the bounded parameters that follow it."""
        problem, (axis, previous) = self._problem, self.lattice.asymptotes[point]
        limits = {self.names[axis]: self.lattice.bounds[axis][point > previous]}
        before, after = self.runs[previous], self.runs[point]
        for name in after.free_names:
            domain, index = problem.model.params[name], problem.get_index(name)
            step = domain.link(after.theta[index]) - domain.link(before.theta[index])
            if domain != REAL and abs(step) > 0.2:
                limits[name] = domain.upper if step > 0 else domain.lower
        return limits

    def format_point(self, point: Point) -> str:
        return ", ".join(f"{name} = {value}" for name, value in zip(self.names, point, strict=True))

    def describe_search(self, ties: list[Point]) -> list[str]:
        names, notes = join_words(self.names), []
        if len(ties) > 1:
            others = "; ".join(map(self.format_point, ties[1:4])) + "; ..." * (len(ties) > 4)
            notes.append(f"The maximum is tied, and this is the least such value. These fit equally well: {others}.")
        notes.append(f"Integer parameters have no standard error. Any others are conditional on the estimated {names}.")
        if self.unbounded_points:
            notes.append(
                f"Values at which the likelihood is unbounded, such as {self.format_point(self.unbounded_points[0])}, "
                "were excluded."
            )
        if not self.lattice.is_enumerable:
            notes.append(
                f"This is the best of {len(self.lattice.values):,} values of {names} that were searched. "
                f"A range of up to {MAX_ENUMERATED:,} values is always enumerated."
            )
        return notes

    def _get_bounds(self, name: str) -> tuple[float, float]:
        (lower, upper), domain = self._problem.get_bounds(name), self._problem.model.params[name]
        first, last = np.ceil(max(lower, domain.lower + 1)), np.floor(min(upper, domain.upper - 1))
        if first > last:
            raise DataError(f"The data do not all lie within the support for any integer {name}.")
        return float(first), float(last)

    def _evaluate(self, point: Point, neighbor: Point | None) -> float:
        self._warm_starts[point] = self._warm_starts[neighbor]
        problem = self.fix_integers(point, self._warm_starts[point])
        try:
            run = self.runs[point] = self._reuse_run(problem, neighbor) or self._maximize_continuous(problem)
        except (ConvergenceError, NoMaximumError) as error:
            raise type(error)(f"With {self.format_point(point)}: ", error.message) from None
        if run.converged:
            self._warm_starts[point] = run.theta
        elif classify_run(problem, run) is TerminationReason.UNBOUNDED:  # It loses to any maximum.
            self.unbounded_points.append(point)
            return -math.inf
        self._max_loglik = max(self._max_loglik, run.loglik)
        return run.loglik

    def _reuse_run(self, problem: Problem, neighbor: Point | None) -> Run | None:
        """The neighbour's run, if it was costly and the integers have no effect, as past the end of a series."""
        run = None if neighbor is None else self.runs.get(neighbor)
        if run is None or run.converged or run.loglik == -math.inf:
            return None
        before = np.array([run.theta, self._start])
        before[:, self._indices] = neighbor
        after = apply_fixed_values(problem, before)
        if not np.array_equal(problem.objective.compute_values(before), problem.objective.compute_values(after)):
            return None
        return run.with_theta(after[0])

    def _maximize_continuous(self, problem: Problem) -> Run:
        if needs_barrier(problem):
            theta = make_feasible(problem, compute_initial_point(problem))
            if problem.objective.compute_values(theta).item() == -math.inf:
                return problem.maximize(theta)[0]
        if maximum := maximize_nonsmooth(problem):
            return maximum.run
        (run,) = maximize_from_feasible_starts(problem, compute_initial_point(problem))
        if run.converged or run.loglik == -math.inf or not self._use_extra_starts:
            return run
        if (
            run.loglik < self._max_loglik - RELEVANT_DROP
            and classify_run(problem, run) is not TerminationReason.STALLED
        ):
            return run
        # The warm start led to a boundary or a kink, and so may have missed the maximum.
        runs = [run] if self._strategy.keeps_local_maximum else [run, *self._strategy.explore(problem, run, True).runs]
        try:
            runs = refine_stalled_runs(problem, runs)
        except NoMaximumError:
            return run
        return max(runs, key=lambda run: run.loglik + 1e-6 * run.converged)
