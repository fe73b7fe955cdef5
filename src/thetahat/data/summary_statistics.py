"""Approximate summary statistics for starting values, of one dataset or of every group at once."""

import numpy as np

from thetahat.core.arrays import Floats, Numbers, as_readonly_floats
from thetahat.data import array_scans, statistics_kernels
from thetahat.data.blocks import ObservationBlock
from thetahat.data.dataset import Dataset
from thetahat.family.declaration import SummaryStatistics

_MAX_ROWS_PER_BLOCK = 500
_MAX_ROWS_PER_GROUP = 32


class LazySummary:
    """The summary statistics of a dataset's blocks, computed on first use and shared by all problems on it."""

    def __init__(self, blocks: list[ObservationBlock], is_circular: bool) -> None:
        self._observed_blocks = [block for block in blocks if not block.is_truncation]
        self._is_circular = is_circular
        self._typical_values: tuple[Floats, Floats] | None = None
        self._summary: SummaryStatistics | None = None

    @property
    def typical_values(self) -> tuple[Floats, Floats]:
        """A sorted systematic subsample of a few hundred values, and their weights (which may be a longer array)."""
        if self._typical_values is None:
            self._typical_values = _subsample_sorted(self._observed_blocks)
        return self._typical_values

    @property
    def summary(self) -> SummaryStatistics:
        if self._summary is None:
            self._summary = self._summarize(*self.typical_values)
        return self._summary

    @property
    def wide_summary(self) -> SummaryStatistics:
        """The summary of the minimum, median and maximum alone. Starting from it, no log-density overflows."""
        summary = self.summary
        return self._summarize(np.array([summary.min, summary.median, summary.max]), array_scans.ONES)

    def _summarize(self, sorted_values: Floats, weights: Floats) -> SummaryStatistics:
        minimum, maximum = sorted_values.item(0), sorted_values.item(-1)
        mean_trials = 1.0
        for block in self._observed_blocks:
            minimum = min(minimum, block.extent.min)
            maximum = max(maximum, block.extent.max)
            if block.trials is not None:
                stride = 1 + len(block.trials) // _MAX_ROWS_PER_BLOCK
                mean_trials = float(block.trials[::stride].mean())
        mean_direction = 0.0
        if self._is_circular:
            mean_direction = float(np.angle(np.exp(1j * sorted_values) @ weights[: len(sorted_values)]))
        statistics = statistics_kernels.summarize_sorted(as_readonly_floats(sorted_values), as_readonly_floats(weights))
        return SummaryStatistics(*statistics, mean_direction, minimum, maximum, mean_trials)


def _subsample_sorted(blocks: list[ObservationBlock]) -> tuple[Floats, Floats]:
    """Return the sorted midpoints of evenly spaced rows, and their weights. Only a single block keeps its weights."""
    if len(blocks) == 1 and blocks[0].weights is not None:
        subsample = blocks[0].take(_select_spaced_rows(blocks[0]))
        values = np.asarray(subsample.midpoints, np.float64)
        order = values.argsort(kind="stable")
        return values[order], subsample.row_weights[order]
    if not blocks:  # No row is informative, so any value will do.
        return np.array([0.5]), array_scans.ONES
    parts = [block.midpoints[_select_spaced_rows(block)] for block in blocks]
    values = parts[0].astype(np.float64) if len(parts) == 1 else np.concatenate(parts, dtype=np.float64)
    values.sort()
    return values, array_scans.ONES


def _select_spaced_rows(block: ObservationBlock) -> slice:
    stride = 1 + len(block.values) // _MAX_ROWS_PER_BLOCK
    return slice(None, None, stride | 1)  # An odd stride samples both kinds of row if they alternate.


class GroupSummaries:
    """The fields of SummaryStatistics, as arrays over groups. Those that need sorting are computed on first use."""

    def __init__(self, dataset: Dataset) -> None:
        assert dataset.group_offsets is not None
        self._dataset = dataset
        self._group_offsets = dataset.group_offsets
        self._values = as_readonly_floats(dataset.response.compute_midpoints(slice(None)))
        self._quartiles: Floats | None = None
        self.mean, self.sd, self.log_mean, self.log_sd = statistics_kernels.summarize_groups(
            self._values, array_scans.as_kernel_weights(dataset.weights), self._group_offsets
        )

    @property
    def median(self) -> Floats:
        return np.asarray(self._get_quartiles()[1])

    @property
    def robust_scale(self) -> Floats:
        lower, _, upper = self._get_quartiles()
        return np.asarray(np.where(upper > lower, upper / 2 - lower / 2, self.sd))

    @property
    def min(self) -> Floats:
        return np.minimum.reduceat(self._values, self._group_offsets[:-1])

    @property
    def max(self) -> Floats:
        return np.maximum.reduceat(self._values, self._group_offsets[:-1])

    @property
    def mean_direction(self) -> Floats:
        angles = self._values[self._compute_subsample_indices()]
        return np.asarray(np.angle(np.exp(1j * angles).sum(axis=1)))

    @property
    def trials(self) -> Floats | float:
        trials = self._dataset.response.trials
        if isinstance(trials, np.ndarray):
            return np.asarray(trials[self._compute_subsample_indices()].mean(axis=1))
        return trials or 1.0

    def _compute_subsample_indices(self) -> Numbers:
        """Return a matrix with the indices of evenly spaced rows of each group. A small group repeats its rows."""
        row_counts = np.diff(self._group_offsets)[:, None]
        subsample_size = min(int(row_counts.max()), _MAX_ROWS_PER_GROUP)
        return np.asarray(self._group_offsets[:-1, None] + np.arange(subsample_size) * row_counts // subsample_size)

    def _get_quartiles(self) -> Floats:
        if self._quartiles is None:
            sorted_values = np.sort(self._values[self._compute_subsample_indices()])
            quartile_indices = np.arange(1, 4) * (sorted_values.shape[1] - 1) // 4
            self._quartiles = sorted_values[:, quartile_indices].T
        return self._quartiles
