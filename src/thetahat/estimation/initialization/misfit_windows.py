"""The ranges of x that hold many more or fewer rows than a fit expects, by a scan statistic over all widths."""

import math
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.data.blocks import ObservationBlock
from thetahat.estimation.initialization.located_rows import get_located_blocks
from thetahat.estimation.problem import Problem

_MAX_CELLS = 16_384  # With more distinct values, neighbouring rows share a cell.
_MIN_ROWS_PER_WINDOW = 3.5  # Observed or expected.
_MAX_WINDOW_FRACTION = 0.4
_LENGTH_RATIO, _POSITIONS_PER_LENGTH = 1.5, 6
QUANTILE_LEVELS = (np.arange(16) + 0.5) / 16  # The quantiles that represent a range of the data.


class Window(NamedTuple):
    values: Floats  # Evenly spaced quantiles of its rows.
    excess_fraction: float  # The observed minus the expected rows, as a fraction of all rows.
    gain: float  # The Poisson log-likelihood ratio, which estimates the gain from fitting the window exactly.


class _Cells(NamedTuple):
    """Consecutive ranges of x, with their observed and expected numbers of rows."""

    lower: Floats
    upper: Floats
    observed: Floats
    expected: Floats


def find_misfit_windows(
    problem: Problem,
    theta: Floats,
    count: int,
    include_deficits: bool = False,
    min_sd: float = 0.0,
    min_rows: float = 0.0,
) -> list[Window]:
    """Up to `count` disjoint windows, the most significant first.

    A uniform distribution on each has at least `min_sd`. Each has `min_rows`, unless chance cannot explain its gain.
    """
    if (block := get_sorted_block(problem)) is None:
        return []
    with np.errstate(all="ignore"):
        cells = _build_cells(problem, theta, block)
        starts, stops = _list_windows(len(cells.observed))
        observed, expected = (_sum_ranges(counts, starts, stops) for counts in (cells.observed, cells.expected))
        gains = observed * np.log(observed / expected.clip(min=1e-300)) - observed + expected
    is_candidate = (observed > expected) | include_deficits
    is_candidate &= (observed >= min_rows) | (gains > math.log(problem.objective.n))
    is_candidate &= cells.upper[stops - 1] - cells.lower[starts] >= min_sd * math.sqrt(12)
    gains[~(is_candidate & (np.maximum(observed, expected) > _MIN_ROWS_PER_WINDOW) & np.isfinite(gains))] = -math.inf
    windows: list[Window] = []
    while len(windows) < count and gains.max(initial=0) > 0:
        index = int(gains.argmax())
        values = _compute_quantiles(cells, starts[index], stops[index])
        windows.append(Window(values, float(observed[index] - expected[index]) / problem.objective.n, gains[index]))
        gains[(starts < stops[index]) & (stops > starts[index])] = -math.inf
    return windows


def get_sorted_block(problem: Problem) -> ObservationBlock | None:
    """The distinct rows of the largest exact or interval-censored block, in order, if they share a distribution."""
    if "sorted_block" not in problem.cache:
        blocks = get_located_blocks(problem) if problem.dataset.covariates is None else []
        block = max(blocks, key=lambda candidate: candidate.n, default=None)
        problem.cache["sorted_block"] = block and _sort_distinct_rows(block)
    sorted_block: ObservationBlock | None = problem.cache["sorted_block"]
    return sorted_block


def _sort_distinct_rows(block: ObservationBlock) -> ObservationBlock | None:
    if block.trials is not None and block.trials.min() < block.trials.max():
        return None
    is_sorted = bool((block.values[1:] > block.values[:-1]).all())
    block = block if is_sorted else block.compress_duplicates()
    return block if len(block.values) > 1 else None


def _build_cells(problem: Problem, theta: Floats, block: ObservationBlock) -> _Cells:
    """The expected counts are scaled to the observed total, which allows roughly for censoring and truncation."""
    weights = block.row_weights
    if block.upper is None and not problem.model.support.is_discrete:  # The cells lie between the values.
        rows = np.linspace(0, len(weights) - 1, min(len(weights), _MAX_CELLS)).round().astype(int)
        edges = np.asarray(block.values[rows], np.float64)
        lower, upper = edges[:-1], edges[1:]
        observed = np.diff(weights.cumsum()[rows] - weights[rows] / 2)
        log_densities = _compute_row_logliks(problem, theta, block.take(rows))
        log_masses = (log_densities[:-1] + log_densities[1:]) / 2 + np.log(upper - lower)
    else:
        lower, observed = np.asarray(block.values, np.float64), weights
        upper = lower if block.upper is None else block.upper
        log_masses = _compute_row_logliks(problem, theta, block)
    masses = np.nan_to_num(np.exp(log_masses - np.nanmax(log_masses, initial=-1e300)))
    return _Cells(lower, upper, observed, masses * (observed.sum() / masses.sum()))


def _compute_row_logliks(problem: Problem, theta: Floats, block: ObservationBlock) -> Floats:
    return np.asarray(np.logaddexp.reduce(problem.model.compute_component_logliks(theta, block), axis=0))


def _list_windows(cell_count: int) -> tuple[Numbers, Numbers]:
    """The first cell of each window, and the cell after its last. The lengths grow geometrically."""
    max_length = max(_MAX_WINDOW_FRACTION * cell_count, 1)
    lengths = sorted({round(_LENGTH_RATIO**power) for power in range(1 + int(math.log(max_length, _LENGTH_RATIO)))})
    starts = [np.arange(0, cell_count - length + 1, max(length // _POSITIONS_PER_LENGTH, 1)) for length in lengths]
    stops = [first_cells + length for first_cells, length in zip(starts, lengths, strict=True)]
    return np.concatenate(starts), np.concatenate(stops)


def _sum_ranges(counts: Floats, starts: Numbers, stops: Numbers) -> Floats:
    cumulative_counts = np.append(0, counts.cumsum())
    return np.asarray(cumulative_counts[stops] - cumulative_counts[starts])


def _compute_quantiles(cells: _Cells, start: int, stop: int) -> Floats:
    """Rows are taken to be uniform within each cell."""
    counts = cells.observed[start:stop]
    levels = np.column_stack([counts.cumsum() - counts, counts.cumsum()]).ravel() / counts.sum()
    edges = np.column_stack([cells.lower[start:stop], cells.upper[start:stop]]).ravel()
    return np.interp(QUANTILE_LEVELS, levels, edges)
