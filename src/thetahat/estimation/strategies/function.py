"""The search for the maximum of a Python function, whose evaluations may be slow, and far slower far from the start.

Its budgets are counts of evaluations, in proportion to the cost of the first run, so that results are reproducible.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import REAL
from thetahat.core.errors import ConvergenceError, Error
from thetahat.estimation.diagnosis.estimated_hessians import classify_function_run, has_exhausted_precision
from thetahat.estimation.diagnosis.termination import TerminationReason, classify_run, find_diverging_parameters
from thetahat.estimation.initialization.initial_points import compute_first_point, compute_initial_point
from thetahat.estimation.initialization.perturbation import make_feasible
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run, rank_by_loglik
from thetahat.estimation.search import refinement
from thetahat.estimation.search.proposals.line_scans import COARSE_POINT_COUNT, LineScanner, compute_near_radius
from thetahat.estimation.search.proposals.rescaling import maximize_in_stages
from thetahat.estimation.search.search_errors import build_search_error
from thetahat.estimation.search.stopping_rule import count_required_starts
from thetahat.estimation.search.strategy import ClassifiedRun, Exploration
from thetahat.estimation.solution import Solution
from thetahat.estimation.strategies.single_distribution import SingleDistributionStrategy
from thetahat.estimation.tolerances import IMPROVEMENT_TOLERANCE, RELEVANT_DROP
from thetahat.models.function_model import FunctionModel
from thetahat.objectives.confined_objective import ConfinedObjective

# The first round of random starts has as many evaluations as the first run took, within these limits.
_MIN_BUDGET_PER_SQUARED_PARAMETER_COUNT = 200
_MAX_BUDGET = 12_000
# Before it denies that there is a maximum, the search has this many times those limits and the starts.
_FAILURE_BUDGET_FACTOR = 5
_DENSE_SCAN_BUDGET = 8_000
_MAX_DENSE_SCANS = 4
_ADAPTATION_ITERATIONS = 6  # Enough for an amplitude to change its sign. Such runs are never pruned.
_MIN_RELATIVE_START_RADIUS = 0.1  # Random starts lie within this to 1 times the near radius.
_MAX_START_HALVINGS = 6
_SHRUNKEN_CANDIDATE_COUNT = 8  # The highest of this many points is the start.
_MIN_SHRINK_FACTOR = 0.1  # Times the lesser of 1 and the magnitude of the starting value.
_CONFINEMENT_IN_RADII = 1.5
_MAX_DUPLICATE_DISTANCE_IN_SE = 0.5
_MIN_OBSTRUCTIVE_NOISE_MARGIN = 0.1  # With more noise, differences must span several standard errors.


@dataclass
class _SearchRecord:
    """What one search has found so far. A strategy holds no state, so this is in the cache of the problem."""

    first_run_cost: int = 0
    best: Run | None = None  # The highest run that is not degenerate.
    maxima: list[Run] = field(default_factory=list)  # One run for each.
    is_blocked_by_noise: bool = False  # Whether noise has stalled a second run as high as `best`.
    dense_scan_count: int = 0
    scanned_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)


class FunctionStrategy(SingleDistributionStrategy):
    min_starts_without_maximum = 0  # `explore` takes as many as the budget allows.

    def maximize_from_start(self, problem: Problem, start: Mapping[str, float], subsample: Problem | None) -> Run:
        initial_count = _count_evaluations(problem)
        run = _allow_for_jumps(problem, maximize_in_stages(problem, compute_first_point(problem, start)[0]))
        problem.cache["function_search"] = _SearchRecord(_count_evaluations(problem) - initial_count)
        return run

    def explore(self, problem: Problem, first_run: Run | None, use_extra_starts: bool) -> Exploration:
        record, rng = _get_record(problem), np.random.default_rng(0)
        if first_run:
            self._record_run(problem, first_run)
        min_budget = _MIN_BUDGET_PER_SQUARED_PARAMETER_COUNT * len(problem.free_names) ** 2
        initial_count, runs, start_count = _count_evaluations(problem), [], 0
        while True:
            is_settled = record.best and (record.is_blocked_by_noise or _is_acceptable(problem, record.best))
            factor = 1 if is_settled else _FAILURE_BUDGET_FACTOR
            budget = min(max(record.first_run_cost, factor * min_budget), factor * _MAX_BUDGET)
            has_enough_starts = start_count + 1 >= factor * count_required_starts(1)
            if has_enough_starts or _count_evaluations(problem) - initial_count >= budget:
                break
            runs += self._maximize_from_points(problem, [_draw_start(problem, record.best, start_count, rng)])
            start_count += 1
        # While no two maxima differ, the points of the scans in `improve` count too: they are cheaper starts.
        has_rivals = any(run.loglik < record.maxima[0].loglik - IMPROVEMENT_TOLERANCE for run in record.maxima)
        return Exploration(runs, start_count + (0 if has_rivals else COARSE_POINT_COUNT))

    def explore_randomly(
        self, problem: Problem, best: Run | None, start_count: int, rng: np.random.Generator
    ) -> list[Run]:
        return self._maximize_from_points(problem, (_draw_start(problem, best, i, rng) for i in range(start_count)))

    def improve(self, problem: Problem, subsample: Problem | None, run: Run) -> list[Run]:
        """Runs from the peaks that a scan of each parameter shows."""
        record, start, runs = _get_record(problem), compute_initial_point(problem)[0], []
        if self.is_degenerate(problem, run):
            return []
        for name in problem.free_names:
            scanner = LineScanner(problem, run, name, start.item(problem.get_index(name)))
            points, is_oscillating = scanner.scan_coarsely()
            if is_oscillating and record.dense_scan_count < _MAX_DENSE_SCANS:
                record.dense_scan_count += 1
                points, resolved_range = scanner.scan_densely(_DENSE_SCAN_BUDGET)
                if resolved_range is None:
                    cause = f"It has more local maxima in {name} than {_DENSE_SCAN_BUDGET:,} evaluations resolve"
                    raise build_search_error(problem, run, cause, f"Give {name} a narrower range in params.")
                record.scanned_ranges[name] = resolved_range
                points = [_adapt_other_parameters(problem, run, point, name) for point in points]
            runs += self._maximize_from_points(problem, points)
        return runs

    def is_degenerate(self, problem: Problem, run: Run) -> bool:
        return classify_function_run(problem, run) is TerminationReason.UNBOUNDED

    def classify_runs(self, problem: Problem, runs: list[Run]) -> list[ClassifiedRun]:
        """Of equally high maxima, such as the periods of a phase, the one nearest the start comes first."""
        logliks = [run.loglik for run in runs if not self.is_degenerate(problem, run)]
        if best := next((run for run in runs[1:] if run.loglik == max(logliks, default=None)), None):
            runs = [*runs, *{_allow_for_jumps(problem, best)} - {best}]
        relevant_runs = [run for run in runs if run.loglik >= max(logliks, default=-math.inf) - RELEVANT_DROP]
        ranked = rank_by_loglik(refinement.refine_stalled_runs(problem, relevant_runs))
        if maxima := [run for run in ranked if self.is_admissible(problem, run)]:
            start = compute_initial_point(problem)[0]
            ties = [run for run in maxima if _are_tied(problem, run.loglik, maxima[0].loglik)]
            nearest = min(ties, key=lambda run: np.linalg.norm(_compute_offsets_in_se(problem, maxima[0], run, start)))
            highest_index, nearest_index = ranked.index(maxima[0]), ranked.index(nearest)
            ranked[highest_index], ranked[nearest_index] = nearest, maxima[0]
        rival_loglik = max(logliks, default=math.inf)
        return [ClassifiedRun(run, classify_function_run(problem, run, rival_loglik)) for run in ranked]

    def build_solution(self, problem: Problem, best: Run, ranked_runs: list[Run]) -> Solution:
        other_runs = [run for run in ranked_runs if not (run.converged and _is_same_maximum(problem, best, run))]
        solution = super().build_solution(problem, best, other_runs)
        # An exact tie is a symmetry of the function, which the note names. No confidence interval need span it.
        solution.secondary_maxima = [
            maximum for maximum in solution.secondary_maxima if not _are_tied(problem, maximum[1], best.loglik)
        ]
        solution.notes += tuple(
            f"The log-likelihood has many local maxima in {name}. The search covered {lower:.4g} to {upper:.4g}."
            for name, (lower, upper) in _get_record(problem).scanned_ranges.items()
            if (lower, upper) != problem.get_bounds(name)
        )
        return solution

    def build_error(self, problem: Problem, run: Run, reason: TerminationReason) -> Error:
        if _is_stalled_by_noise(problem, run):
            return _build_noise_error(problem, run)
        if reason is TerminationReason.UNBOUNDED and not has_exhausted_precision(problem, run):
            reason = TerminationReason.STALLED
        return super().build_error(problem, run, reason)

    def _maximize_from_points(self, problem: Problem, points: Iterable[Floats]) -> list[Run]:
        """A run from each point, without those that end at a known maximum."""
        record, runs = _get_record(problem), []
        for point in points:
            restricted = _restrict_to_contenders(problem, record.best, point) if record.best else problem
            if self._record_run(problem, run := maximize_in_stages(restricted, point)):
                runs.append(run)
        return runs

    def _record_run(self, problem: Problem, run: Run) -> bool:
        """Return whether `run` is new. With noise, runs to one maximum end at different log-likelihoods."""
        record = _get_record(problem)
        if any(_is_same_maximum(problem, maximum, run) for maximum in record.maxima):
            return False
        is_tied = record.best and _are_tied(problem, record.best.loglik, run.loglik)
        if is_tied and _is_stalled_by_noise(problem, run):
            record.is_blocked_by_noise = True
            return False
        if self.is_admissible(problem, run):
            record.maxima = rank_by_loglik([*record.maxima, run])
        if (record.best is None or run.loglik > record.best.loglik) and not self.is_degenerate(problem, run):
            record.best = run
        return True


def _get_record(problem: Problem) -> _SearchRecord:
    record: _SearchRecord = problem.cache.setdefault("function_search", _SearchRecord())
    return record


def _count_evaluations(problem: Problem) -> int:
    assert isinstance(problem.model, FunctionModel) and problem.model.function
    return problem.model.function.evaluation_count


def _allow_for_jumps(problem: Problem, run: Run) -> Run:
    """If the function has small jumps around the end of `run`, the run from there with steps that span them."""
    return maximize_in_stages(problem, run.theta) if problem.objective.calibrate_noise(run.theta) else run


def _is_acceptable(problem: Problem, run: Run) -> bool:
    """Whether `run` ended at a maximum, or on its way to finite bounds."""
    if (reason := classify_run(problem, run)) is TerminationReason.PLATEAU:
        limits = find_diverging_parameters(problem, run)
        return bool(limits) and all(map(math.isfinite, limits.values()))
    return reason is TerminationReason.CONVERGED


def _is_stalled_by_noise(problem: Problem, run: Run) -> bool:
    is_noisy = problem.objective.get_noise_margin(run.loglik) > _MIN_OBSTRUCTIVE_NOISE_MARGIN
    return is_noisy and classify_run(problem, run) is TerminationReason.STALLED


def _build_noise_error(problem: Problem, run: Run) -> ConvergenceError:
    point = ", ".join(f"{name} = {value:.6g}" for name, value in problem.model.to_public_parameters(run.theta).items())
    return ConvergenceError(
        f"No maximum of the log-likelihood could be verified. The search stopped at {point}, where noise can change "
        f"it by up to {problem.objective.get_noise_margin(run.loglik):.1g}. Tighten the tolerance of any ODE solver "
        "or quadrature, and compute in float64."
    )


def _restrict_to_contenders(problem: Problem, best: Run, point: Floats) -> Problem:
    """For a run from `point`: it is pruned, and confined near the known points, while it is far below `best`."""
    problem = problem.with_pruning_threshold(refinement.compute_pruning_threshold(problem, best.loglik))
    if not _is_acceptable(problem, best):
        return problem
    start, bounds = compute_initial_point(problem)[0], []
    for domain, *values, own_value in zip(problem.model.params.values(), start, best.theta, point, strict=True):
        radius = compute_near_radius(domain, max(map(abs, values)))
        radii = [(value, _CONFINEMENT_IN_RADII * radius) for value in values] + [(own_value, radius / 2)]
        ends = [domain.step_in_link(value, sign * offset) for value, offset in radii for sign in (1, -1)]
        bounds.append((min(own_value, *ends), max(own_value, *ends)))
    lower, upper = np.array(bounds).T
    return problem.with_objective(ConfinedObjective(problem.objective, lower, upper, best.loglik - RELEVANT_DROP))


def _adapt_other_parameters(problem: Problem, best: Run, point: Floats, name: str) -> Floats:
    """A few steps with the frequency `name` fixed. The others suit `best`, and would push a run off its peak."""
    restricted = _restrict_to_contenders(problem, best, point)
    return restricted.maximize(point[None], [name], max_iterations=_ADAPTATION_ITERATIONS)[0].theta


def _draw_start(problem: Problem, best: Run | None, start_index: int, rng: np.random.Generator) -> Floats:
    """A feasible point near the initial one, or for every other start near `best` if that is a maximum."""
    start = compute_initial_point(problem)[0]
    maximum = best.theta if best and best.converged else start
    center = maximum if start_index % 2 else start
    offsets = rng.uniform(-1, 1, len(problem.free_names)) * _MIN_RELATIVE_START_RADIUS ** rng.uniform() ** 2
    if start_index % 2 == 0 and not (best and _is_acceptable(problem, best)):
        center = start = maximum = _draw_shrunken_point(problem, start, rng)
    point = center.copy()
    for _ in range(_MAX_START_HALVINGS):
        for name, offset in zip(problem.free_names, offsets.tolist(), strict=True):
            domain, index = problem.model.params[name], problem.get_index(name)
            radius = compute_near_radius(domain, max(abs(start[index]), abs(maximum[index])))
            point[index] = domain.step_in_link(center.item(index), radius * offset)
        if problem.objective.compute_values(point[None]).item() > -math.inf:
            return point
        offsets /= 2
    return np.asarray(make_feasible(problem, center[None])[0])


def _draw_shrunken_point(problem: Problem, start: Floats, rng: np.random.Generator) -> Floats:
    """`start` with smaller real parameters, of either sign.

    A start that is far too large, or of the wrong sign, leads along a ridge to infinity. Larger magnitudes are not
    tried, since the function may be very slow there.
    """
    indices = [problem.get_index(name) for name in problem.free_names if problem.model.params[name] == REAL]
    if not (indices := [index for index in indices if start[index]]):
        return start
    magnitudes, shape = np.abs(start[indices]), (_SHRUNKEN_CANDIDATE_COUNT, len(indices))
    min_magnitudes = _MIN_SHRINK_FACTOR * np.minimum(magnitudes, 1)
    # All the candidates share most of their scale. Otherwise the highest would always lie on the known ridge.
    fractions = (rng.uniform() + rng.uniform(-0.5, 0.5, shape) / np.log(magnitudes / min_magnitudes)).clip(0, 1)
    points = np.tile(start, (_SHRUNKEN_CANDIDATE_COUNT, 1))
    values = np.sign(start[indices]) * min_magnitudes ** (1 - fractions) * magnitudes**fractions
    # A logarithm of a rate must not go from very negative to very positive.
    points[:, indices] = np.where(rng.random(shape) < 0.5, values, -values.clip(-1, 1))
    logliks = problem.objective.compute_values(points)
    return np.asarray(points[logliks.argmax()]) if logliks.max() > -math.inf else start


def _are_tied(problem: Problem, loglik: float, other_loglik: float) -> bool:
    return abs(loglik - other_loglik) < IMPROVEMENT_TOLERANCE + problem.objective.get_noise_margin(loglik)


def _is_same_maximum(problem: Problem, maximum: Run, run: Run) -> bool:
    if not _are_tied(problem, maximum.loglik, run.loglik):
        return False
    offsets = _compute_offsets_in_se(problem, maximum, run, maximum.theta)
    return bool((np.abs(offsets) < _MAX_DUPLICATE_DISTANCE_IN_SE).all())


def _compute_offsets_in_se(problem: Problem, maximum: Run, run: Run, theta: Floats) -> Floats:
    """From `theta` to the end of `run`, in the standard errors at `maximum`."""
    return np.array([(run.theta - theta)[problem.get_index(name)] / se for name, se in maximum.se.items()])
