"""The multistart search over all the samples of a batch, with the grids, starts and stopping rule of a single fit."""

import itertools
import math

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.estimation.batch import profile_checks
from thetahat.estimation.batch.batch_problem import Batch, Runs
from thetahat.estimation.batch.batch_search import BatchSearch
from thetahat.estimation.initialization.perturbation import REPAIR_STEP_ROUNDS, draw_steps
from thetahat.estimation.search.boundaries import comparisons
from thetahat.estimation.search.proposals import scan_design
from thetahat.estimation.search.proposals.scan_design import GridType, Scan
from thetahat.estimation.search.stopping_rule import CONTENTION_MARGIN, count_required_starts
from thetahat.estimation.tolerances import IMPROVEMENT_TOLERANCE

_MAX_RANDOM_ROUNDS = 3  # A sample that needs more is fitted alone.
_MAX_ROUND_SIZE = 16
# Closer to the data than this, in units of their scale, only the extreme row's term changes. A threshold's profile
# that falls there has no further maximum.
_ASYMPTOTIC_THRESHOLD_GAP = 1e-4


def run_multistart(search: BatchSearch, first_runs: Runs, initial_points: Floats) -> None:
    batch = search.batch
    has_maximum, has_initial_values = search.best.loglik > -math.inf, batch.model.hints.initial_values is not None
    is_open = ~comparisons.is_certain(batch.model, search.suprema)
    # Only a single fit repairs an infeasible centre, or searches for one if the model has no initial values.
    search.is_in_doubt |= is_open & ~(first_runs.loglik > -math.inf if has_initial_values else has_maximum)
    groups = np.flatnonzero(is_open & ~search.is_in_doubt)
    use_extra_starts = scan_design.needs_extra_starts(batch.is_truncated, batch.fixed, has_maximum)
    # A regular maximum is the quickest centre, and the only informed one if the model has no initial values.
    is_centered_on_maximum = ~use_extra_starts if has_initial_values else has_maximum
    centers = np.where(is_centered_on_maximum[:, None], search.best.theta, initial_points)
    scans = list(scan_design.list_scans(batch.model, batch.free_names, batch.threshold_roles))
    for scan in scans:
        _scan_profile(search, scan, centers, groups)
        groups = groups[~search.is_in_doubt[groups]]

    extra_groups = groups[use_extra_starts[groups]] if has_initial_values else groups
    steps: Numbers = np.kron(np.eye(len(batch.free_names)), scan_design.EXTRA_STEPS).T
    _run_from_steps(search, centers, extra_groups, steps)
    if has_initial_values and len(extra_groups):
        search.run_from(batch.compute_wide_points()[extra_groups], extra_groups)

    has_improved = np.zeros(batch.group_count, bool)
    for round_index in range(1, _MAX_RANDOM_ROUNDS + 2):
        basin_counts = search.count_basins()
        if not any(scan.is_exhaustive(batch.free_names) for scan in scans):  # Other starts may find other maxima.
            search.is_in_doubt |= basin_counts > 1
        required_counts = np.array([count_required_starts(count) for count in range(basin_counts.max() + 1)])
        shortfalls = np.maximum(required_counts[basin_counts] - search.start_counts, has_improved)
        groups = groups[((shortfalls > 0) & (search.best_logliks > -math.inf) & ~search.is_in_doubt)[groups]]
        if not len(groups) or round_index > _MAX_RANDOM_ROUNDS:
            break
        rng, previous_logliks = np.random.default_rng(round_index), search.best_logliks
        steps = np.array([draw_steps(len(batch.free_names), rng) for _ in range(_MAX_ROUND_SIZE)])
        _run_from_steps(search, centers, groups, steps, np.where(has_improved, _MAX_ROUND_SIZE, shortfalls)[groups])
        has_improved = search.best_logliks > previous_logliks + IMPROVEMENT_TOLERANCE
    search.is_in_doubt[groups] = True


def _run_from_steps(
    search: BatchSearch, centers: Floats, groups: Numbers, steps: Floats, start_counts: Numbers | None = None
) -> None:
    """Each row of `steps` perturbs the free parameters. A group takes the first `start_counts` rows, or all."""
    counts = np.full(len(groups), len(steps)) if start_counts is None else start_counts
    positions, step_rows = np.nonzero(np.arange(len(steps)) < counts[:, None])
    batch, groups = search.batch, groups[positions]
    theta = centers[groups]
    for name, column in zip(batch.free_names, steps[step_rows].T, strict=True):
        theta[:, batch.get_index(name)] = batch.perturb_parameter(theta, groups, name, column)
    search.run_from(theta, groups)


def _scan_profile(search: BatchSearch, scan: Scan, centers: Floats, groups: Numbers) -> None:
    """Run from each local maximum of a coarse profile, and from each shoulder that is in contention."""
    profile, index = _compute_profile(search.batch, scan, centers, groups), search.batch.get_index(scan.name)
    if scan.grid_type is not GridType.THRESHOLD:
        rows = np.flatnonzero(profile_checks.is_infeasible_near_maximum(profile, search.best, index))
        _repair_points(search.batch, profile, rows, scan.name)
    search.count_starts(profile.groups)
    profile = search.finish_runs(profile.take(profile.loglik > -math.inf), [scan.name])
    if scan.grid_type is GridType.THRESHOLD:
        profile = _remove_final_rise(profile)
    search.add_points(profile.groups, profile.loglik)
    has_converged_point = np.bincount(profile.groups, profile.converged) > 0
    profile = profile.take(profile.converged | ~has_converged_point[profile.groups])

    groups, logliks = profile.groups, profile.loglik
    is_first, is_last = profile_checks.find_end_points(profile)
    rises_before, rises_after = profile_checks.compute_rises(profile)
    is_competing = logliks > search.best_logliks[groups] - CONTENTION_MARGIN
    is_start = scan_design.is_peak(rises_before, rises_after)
    is_irregular = profile_checks.is_on_other_branch(profile)
    if scan.is_exhaustive(search.batch.free_names):
        is_start |= is_competing
    elif scan.grid_type is GridType.DATA:
        is_irregular |= profile_checks.is_convex_end(profile, index)
    else:  # A run from just below the best maximum would only lead there.
        is_lower = logliks < search.best.loglik[groups] + IMPROVEMENT_TOLERANCE
        is_start &= ~(is_lower & profile_checks.is_beside_maximum(profile, search.best, index))
    search.is_in_doubt[groups[is_irregular & is_competing]] = True

    is_shoulder = scan_design.is_shoulder(rises_before, rises_after, np.roll(rises_after, -1))
    is_shoulder &= is_competing & ~is_first & ~is_last & ~np.roll(is_last, -1)
    # From its lower side, so that Newton's method meets the maximum before it can pass it.
    is_start |= is_shoulder & (rises_before > 0) | np.roll(is_shoulder & (rises_before < 0), 1)
    search.run_from(profile.theta[is_start], groups[is_start])


def _repair_points(batch: Batch, profile: Runs, rows: Numbers, scan_name: str) -> None:
    """Retry these infeasible `rows` in place, each from the first feasible step in another parameter."""
    movable_names = [name for name in batch.free_names if name != scan_name]
    for size, sign, name in itertools.product(itertools.chain(*REPAIR_STEP_ROUNDS), (1, -1), movable_names):
        if not len(rows):
            break
        theta, groups = profile.theta[rows], profile.groups[rows]
        theta[:, batch.get_index(name)] = batch.perturb_parameter(theta, groups, name, np.full(len(rows), sign * size))
        runs = batch.maximize(theta, groups, [scan_name], max_iterations=scan_design.SCAN_ITERATIONS)
        is_feasible = runs.loglik > -math.inf
        profile.put(rows[is_feasible], runs.take(is_feasible))
        rows = rows[~is_feasible]


def _compute_profile(batch: Batch, scan: Scan, centers: Floats, groups: Numbers) -> Runs:
    """The points of each group are consecutive, and in the order of its grid."""
    name, index = scan.name, batch.get_index(scan.name)
    if scan.grid_type is GridType.THRESHOLD:
        return _compute_threshold_profile(batch, scan, centers, groups)
    if scan.grid_type is GridType.DATA:
        groups, values = _build_data_grids(batch, groups)
    else:
        groups, values = groups.repeat(len(scan.values)), np.tile(scan.values, len(groups))
    theta = centers[groups]
    is_step = scan.grid_type is GridType.PERTURBATION
    theta[:, index] = batch.perturb_parameter(theta, groups, name, values, 1.0) if is_step else values
    return batch.maximize(theta, groups, [name], max_iterations=scan_design.SCAN_ITERATIONS)


def _compute_threshold_profile(batch: Batch, scan: Scan, centers: Floats, groups: Numbers) -> Runs:
    """Given its threshold, a built-in family is unimodal, so each point starts from the last."""
    role, index, point_count = batch.threshold_roles[scan.name], batch.get_index(scan.name), len(scan.values)
    units = batch.summary.robust_scale * (1 if role == "upper" else -1)
    profile = Runs.allocate(centers[groups].repeat(point_count, axis=0), groups.repeat(point_count))
    theta, rows = centers[groups], point_count * np.arange(len(groups))
    for gap in scan.values:
        theta[:, index] = batch.get_extremes(role)[groups] + gap * units[groups]
        runs = batch.maximize(theta, groups, [scan.name], max_iterations=scan_design.SCAN_ITERATIONS)
        profile.put(rows, runs)
        theta = np.where(runs.converged[:, None], runs.theta, centers[groups])
        is_open = (gap > _ASYMPTOTIC_THRESHOLD_GAP) | ~runs.converged | (runs.loglik > profile.loglik[rows - 1])
        theta, groups, rows = theta[is_open], groups[is_open], rows[is_open] + 1
    return profile


def _build_data_grids(batch: Batch, groups: Numbers) -> tuple[Numbers, Floats]:
    """The group and the value of each point: all distinct values for a single parameter, or else a few midpoints."""
    row_groups, values = batch.sort_values()
    is_selected = np.isin(row_groups, groups) & (
        (np.diff(row_groups, prepend=-1) > 0) | (np.diff(values, prepend=0) != 0)
    )
    row_groups, values = row_groups[is_selected], values[is_selected]
    ranks = np.arange(len(values)) - np.searchsorted(row_groups, row_groups)
    counts = np.bincount(row_groups)[row_groups]
    is_full = (counts == 1) | (counts <= scan_design.MAX_FULL_GRID_SIZE) & (len(batch.free_names) == 1)
    spacing = np.maximum((counts - 2) / (scan_design.DATA_GRID_SIZE - 1), 1)
    is_on_grid = is_full | (np.round(np.round(ranks / spacing) * spacing) == ranks) & (ranks < counts - 1)
    return row_groups[is_on_grid], np.where(is_full, values, values / 2 + np.roll(values, -1) / 2)[is_on_grid]


def _remove_final_rise(profile: Runs) -> Runs:
    """As a threshold approaches the data the likelihood may rise without bound, which is no maximum."""
    groups, positions = profile.groups, np.arange(len(profile.groups))
    has_fallen = (np.diff(profile.loglik, prepend=0) < 0) & (np.diff(groups, prepend=-1) == 0)
    last_falls = np.full(groups.max(initial=0) + 1, -1)
    np.maximum.at(last_falls, groups[has_fallen], positions[has_fallen])
    return profile.take((last_falls[groups] < 0) | (positions <= last_falls[groups]))
