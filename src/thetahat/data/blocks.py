"""Split a dataset into blocks of one censoring type, each of which gives one term of the log-likelihood."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.domains import Support
from thetahat.core.numerics import find_distinct_values
from thetahat.data import array_scans
from thetahat.data.dataset import Dataset, select_column_rows
from thetahat.data.response import select_rows

# A frequency table has a cell for every integer in the range of the data, which limits the range that is worthwhile.
_MAX_TABLE_SIZE = 1 << 20
_MAX_TABLE_CELLS_PER_ROW = 16


class CensoringType(Enum):
    EXACT = "exact"
    RIGHT_CENSORED = "right-censored"
    LEFT_CENSORED = "left-censored"
    INTERVAL_CENSORED = "interval-censored"


@dataclass(eq=False, slots=True)
class ObservationBlock:
    """Rows of one censoring type."""

    censoring_type: CensoringType
    values: Numbers  # The exact value, the only finite bound, or the lower bound of an interval.
    upper: Floats | None  # Of interval-censored rows only.
    weights: Floats | None
    trials: Floats | None
    extent: array_scans.Extent  # Of `values`, before any compression or subsampling.
    is_truncation: bool = False  # Whether the rows are truncation windows, whose probabilities divide the likelihood.
    group_offsets: Numbers | None = None  # As in Dataset.
    covariates: Floats | None = None
    columns: Mapping[str, Floats] = field(default_factory=dict)  # As in Dataset.

    @property
    def has_only_values(self) -> bool:
        """Whether the rows differ in nothing but `values` and weights."""
        return self.upper is None and self.trials is None and self.covariates is None and not self.columns

    @property
    def n(self) -> float:
        """The sum of the weights."""
        return float(len(self.values) if self.weights is None else self.weights.sum())

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self.values)) if self.weights is None else self.weights

    @property
    def midpoints(self) -> Numbers:
        """Each row's value, only finite bound, or interval midpoint."""
        return self.values if self.upper is None else self.values / 2 + self.upper / 2

    @property
    def centering_constants(self) -> tuple[float, float, float]:
        return compute_centering_constants(self.values, self.weights, self.extent)

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        """The lower and upper bounds of a censored block."""
        if self.upper is not None:
            return self.values, self.upper
        infinities = np.full(len(self.values), math.inf)
        if self.censoring_type is CensoringType.LEFT_CENSORED:
            return -infinities, self.values
        return self.values, infinities

    def take(self, rows: Any) -> "ObservationBlock":
        """Select `rows`. `extent` and `group_offsets` are not updated."""
        return ObservationBlock(
            self.censoring_type,
            self.values[rows],
            None if self.upper is None else self.upper[rows],
            None if self.weights is None else self.weights[rows],
            None if self.trials is None else self.trials[rows],
            self.extent,
            self.is_truncation,
            self.group_offsets,
            None if self.covariates is None else self.covariates[rows],
            select_column_rows(self.columns, rows),
        )

    def has_likely_duplicates(self) -> bool:
        """Whether a subsample of about 8 sqrt(n) rows has a duplicate. If not, compression is not worth a sort."""
        stride = max(1, math.isqrt(len(self.values)) // 8)
        subsample = self.take(slice(None, None, stride)).midpoints
        return len(find_distinct_values(subsample)) < len(subsample)

    def compress_duplicates(self) -> "ObservationBlock":
        """Merge equal rows of each group and sum their weights.

        The result is sorted so that each half-infinite interval contains the previous one.
        """
        is_descending = self.censoring_type is CensoringType.RIGHT_CENSORED
        value_key = np.negative(self.values, dtype=np.float64) if is_descending else self.values
        if self.has_only_values and self.weights is None and self.group_offsets is None:
            # Sorting the values is faster than computing their permutation.
            values, counts = np.unique(value_key, return_counts=True)
            return replace(self, values=-values if is_descending else values, weights=counts.astype(np.float64))

        sort_keys = [key for key in (value_key, self.upper, self.trials, *self.columns.values()) if key is not None]
        if self.group_offsets is not None:  # The last key of lexsort is the primary one.
            row_counts = np.diff(self.group_offsets)
            sort_keys.append(np.repeat(np.arange(len(row_counts)), row_counts))
        order = np.lexsort(sort_keys) if len(sort_keys) > 1 else np.argsort(value_key)
        starts_run = np.zeros(len(order), bool)
        starts_run[0] = True
        for key in sort_keys:
            sorted_key = key[order]
            starts_run[1:] |= sorted_key[1:] != sorted_key[:-1]
        run_starts = np.flatnonzero(starts_run)
        return replace(
            self.take(order[run_starts]),
            weights=np.add.reduceat(self.row_weights[order], run_starts),
            group_offsets=None if self.group_offsets is None else np.searchsorted(run_starts, self.group_offsets),
        )


def compute_centering_constants(
    values: Numbers, weights: Floats | None, extent: array_scans.Extent
) -> tuple[float, float, float]:
    """The minimum, mean and maximum of `values`. The mean is clipped to that range."""
    minimum, maximum = extent.min, extent.max
    if weights is None:
        mean = extent.total / len(values)
    else:
        mean = minimum + float((values - minimum).dot(weights / weights.sum()))
    return minimum, min(max(mean, minimum), maximum), maximum


def split_blocks(dataset: Dataset, support: Support) -> list[ObservationBlock]:
    """Return the exact block first, then censored and truncation blocks. Intervals of probability 1 are omitted."""
    response = dataset.response
    lower, upper = response.lower, response.upper
    if upper is lower and len(lower):
        blocks = [_build_uncensored_block(dataset, support)]
    else:
        is_exact = lower == upper
        if response.is_truncated:
            lower = np.maximum(lower, response.truncation_lower)
            upper = np.minimum(upper, response.truncation_upper)
        blocks = _split_by_censoring_type(lower, upper, is_exact, dataset, support)
    if response.is_truncated:
        blocks += _build_truncation_blocks(dataset, support)
    return blocks


def _build_truncation_blocks(dataset: Dataset, support: Support) -> list[ObservationBlock]:
    if not dataset.has_row_conditions:
        # All rows share one window, so each group needs one row, weighted by its size. Its bounds are not read.
        if dataset.group_offsets is None:
            sizes = np.array([dataset.n])
            group_offsets = None
        else:
            sizes = dataset.group_sizes
            group_offsets = np.arange(len(sizes) + 1)
        dataset = Dataset(dataset.response.with_bounds(sizes, sizes), sizes, group_offsets=group_offsets)
    row_count = dataset.row_count
    lower = np.broadcast_to(dataset.response.truncation_lower, row_count)
    upper = np.broadcast_to(dataset.response.truncation_upper, row_count)
    blocks = _split_by_censoring_type(lower, upper, np.zeros(row_count, bool), dataset, support)
    for block in blocks:
        block.is_truncation = True
    return blocks


def _split_by_censoring_type(
    lower: Floats, upper: Floats, is_exact: Numbers, dataset: Dataset, support: Support
) -> list[ObservationBlock]:
    """Classify the intervals (lower, upper]. `dataset` supplies their weights, trials, columns and groups."""
    support_lower = support.lower
    trials = dataset.response.trials
    support_upper = support.upper if trials is None else trials
    exact_values = lower
    if support.is_discrete:
        support_lower -= 1  # Lower bounds are exclusive.
        lower = np.maximum(np.floor(lower), support_lower)
        upper = np.minimum(np.floor(upper), support_upper)
        # An interval that contains one integer is an exact observation of it.
        exact_values = np.where(is_exact, exact_values, upper)
        is_exact = is_exact | (upper - lower == 1)
    has_lower = (lower > support_lower) & ~is_exact
    has_upper = (upper < support_upper) & ~is_exact
    blocks = []
    for censoring_type, mask, values, interval_upper in (
        (CensoringType.EXACT, is_exact, exact_values, None),
        (CensoringType.RIGHT_CENSORED, has_lower & ~has_upper, lower, None),
        (CensoringType.LEFT_CENSORED, has_upper & ~has_lower, upper, None),
        (CensoringType.INTERVAL_CENSORED, has_lower & has_upper, lower, upper),
    ):
        (rows,) = mask.nonzero()
        if len(rows):
            block_values = values[rows]
            block = ObservationBlock(
                censoring_type,
                block_values,
                select_rows(interval_upper, rows),
                select_rows(dataset.weights, rows),
                None,
                array_scans.compute_extent(block_values),
                group_offsets=None if dataset.group_offsets is None else np.searchsorted(rows, dataset.group_offsets),
                covariates=select_rows(dataset.covariates, rows),
                columns=select_column_rows(dataset.columns, rows),
            )
            blocks.append(_complete_block(block, select_rows(trials, rows), support))
    return blocks


def _build_uncensored_block(dataset: Dataset, support: Support) -> ObservationBlock:
    """The block of all rows, which shares the dataset's arrays."""
    response = dataset.response
    block = ObservationBlock(
        CensoringType.EXACT,
        response.lower,
        None,
        dataset.weights,
        None,
        response.extent or array_scans.compute_extent(response.lower),
        group_offsets=dataset.group_offsets,
        covariates=dataset.covariates,
        columns=dataset.columns,
    )
    return _complete_block(block, response.trials, support)


def _complete_block(block: ObservationBlock, trials: Floats | float | None, support: Support) -> ObservationBlock:
    """Set the trials, and tabulate the values if the rows differ in nothing else."""
    if isinstance(trials, np.ndarray):
        block.trials = trials
        return block
    if block.has_only_values:
        block = _tabulate_values(block, support.is_discrete)
    if trials is not None:
        block.trials = np.broadcast_to(trials, len(block.values))
    return block


def _tabulate_values(block: ObservationBlock, is_discrete: bool) -> ObservationBlock:
    """Replace rows that differ only in `values` by a frequency table, where that needs no sort."""
    extent = block.extent
    table_size = extent.max - extent.min + 1
    if block.group_offsets is not None:
        if is_discrete and table_size < _MAX_TABLE_SIZE:
            values, counts, group_offsets = array_scans.count_integers_by_group(
                block.values, block.weights, block.group_offsets, extent.min, int(table_size)
            )
            return ObservationBlock(
                block.censoring_type, values, None, counts, None, extent, group_offsets=group_offsets
            )
    elif extent.min == extent.max:
        return replace(block, values=np.array([extent.min]), weights=np.array([block.n]))
    elif is_discrete and table_size < min(_MAX_TABLE_SIZE, _MAX_TABLE_CELLS_PER_ROW * len(block.values)):
        counts = array_scans.count_integers(block.values, block.weights, extent.min, int(table_size))
        indices = counts.nonzero()[0]
        return ObservationBlock(block.censoring_type, indices + extent.min, None, counts[indices], None, extent)
    return block
