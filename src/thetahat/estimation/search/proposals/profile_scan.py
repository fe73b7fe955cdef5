"""Starting points at the local maxima of coarse profile likelihoods over single parameters."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.numerics import find_distinct_values
from thetahat.estimation.initialization.perturbation import maximize_from_feasible_starts, perturb_parameter
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.estimation.search.proposals import scan_design
from thetahat.estimation.search.proposals.frequency_scan import list_frequency_scans
from thetahat.estimation.search.proposals.scan_design import (
    DATA_GRID_SIZE,
    MAX_FULL_GRID_SIZE,
    SCAN_ITERATIONS,
    GridType,
)
from thetahat.estimation.search.stopping_rule import CONTENTION_MARGIN

_MAX_MAXIMA_PER_PROFILE = 5
_MAX_SHOULDERS_PER_PROFILE = 2


def find_profile_maxima(problem: Problem, center: Floats) -> tuple[list[Floats], int]:
    """The starting points, and the number of grid points. `center` starts the parameters that each profile frees."""
    points, grid_size = [], 0
    scans = list(scan_design.list_scans(problem.model, problem.free_names, problem.data_bounds))
    is_exhaustive = any(scan.is_exhaustive(problem.free_names) for scan in scans)
    for name, grid in _list_grids(problem, center, scans):
        profile = _compute_profile(problem, center, name, grid)
        logliks = [run.loglik for run in profile]
        if math.isfinite(sum(logliks)):
            indices = _find_promising_indices(logliks)
            if is_exhaustive:
                indices += np.flatnonzero(np.array(logliks) > max(logliks) - CONTENTION_MARGIN).tolist()
            points += [profile[index].theta for index in dict.fromkeys(indices)]
            grid_size += len(grid)
    return points, grid_size


def _compute_profile(problem: Problem, center: Floats, name: str, grid: Floats) -> list[Run]:
    """The runs that converged at the grid's values, or all if none did."""
    theta = center[None].repeat(len(grid), axis=0)
    theta[:, problem.get_index(name)] = grid
    # Given its threshold, a built-in family is unimodal, so each point may start from the last.
    warm_start = name in problem.data_bounds and problem.model.hints.initial_values is not None
    runs = maximize_from_feasible_starts(problem, theta, [name], SCAN_ITERATIONS, warm_start)
    best_loglik, n = max(run.loglik for run in runs), problem.objective.n
    if slow_indices := [
        index
        for index, run in enumerate(runs)
        if not run.converged and scan_design.is_near_top(run.loglik, best_loglik, n)
    ]:
        continued = problem.maximize(np.array([runs[index].theta for index in slow_indices]), [name])
        for index, run in zip(slow_indices, continued, strict=True):
            runs[index] = run
    return [run for run in runs if run.converged] or runs


def _list_grids(problem: Problem, center: Floats, scans: list[scan_design.Scan]) -> Iterator[tuple[str, Floats]]:
    for name, grid_type, values in scans:
        if grid_type is GridType.PERTURBATION:
            points = np.array([perturb_parameter(problem, center, name, step, 1.0) for step in values.tolist()])
            yield name, points[:, problem.get_index(name)]
        elif grid_type is GridType.THRESHOLD:
            breakpoints = problem.find_breakpoints(name)
            for bound in problem.list_data_bounds(name):
                if len(grid := _build_threshold_grid(problem, name, bound, breakpoints, values)):
                    yield name, grid
        else:
            yield name, _build_data_grid(problem) if grid_type is GridType.DATA else values
    for scan in list_frequency_scans(problem):
        if len(grid := np.sort(scan.list_low_values(center))):
            yield scan.name, grid


def _build_threshold_grid(
    problem: Problem, name: str, bound: float, breakpoints: Floats, relative_gaps: Floats
) -> Floats:
    lower, upper = problem.get_bounds(name)
    gaps = problem.summary_statistics.robust_scale * relative_gaps
    # There is a kink at each censoring or truncation bound, and may be a maximum between any two.
    nearest = breakpoints[-DATA_GRID_SIZE:] if bound == upper else breakpoints[:DATA_GRID_SIZE]
    between = [nearest[:-1] + fraction * (nearest[1:] - nearest[:-1]) for fraction in (0.3, 0.9)]
    grid = np.concatenate([upper - gaps if bound == upper else lower + gaps, *between])
    grid = grid[(lower < grid) & (grid < upper)]
    return find_distinct_values(grid) if len(grid) else grid


def _build_data_grid(problem: Problem) -> Floats:
    """A few points between the data's values. With no other parameter to fit at each, all the values."""
    if len(problem.free_names) == 1 and len(problem.distinct_values) <= MAX_FULL_GRID_SIZE:
        return problem.distinct_values
    values = find_distinct_values(problem.summary.typical_values[0])
    midpoints = values[:-1] / 2 + values[1:] / 2 if len(values) > 1 else values
    indices = np.linspace(0, len(midpoints) - 1, min(DATA_GRID_SIZE, len(midpoints))).round().astype(int)
    return np.asarray(midpoints[indices])


def _find_promising_indices(logliks: list[float]) -> list[int]:
    """A profile's highest local maxima, and its shoulders, where a maximum may lie between two points."""
    rises = [after - before for before, after in itertools.pairwise([-math.inf, *logliks, -math.inf])]
    maxima = [index for index in range(len(logliks)) if scan_design.is_peak(rises[index], rises[index + 1])]
    indices = sorted(maxima, key=lambda index: -logliks[index])[:_MAX_MAXIMA_PER_PROFILE]
    shoulders = [
        index
        for index, (before, rise, after) in enumerate(zip(rises[1:], rises[2:], rises[3:-1], strict=False), 1)
        if scan_design.is_shoulder(before, rise, after)
    ]
    for index in shoulders[:_MAX_SHOULDERS_PER_PROFILE]:
        # From its lower side, so that Newton's method meets the maximum before it can pass it.
        indices += [index - 1, index] if rises[index] > 0 else [index + 2, index + 1]
    return indices
