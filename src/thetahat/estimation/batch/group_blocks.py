"""Many groups, a few thousand at a time so that memory stays small."""

import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError

import numpy as np

from thetahat.compiler import threads
from thetahat.core.arrays import Numbers
from thetahat.core.progress import ProgressBar
from thetahat.data.dataset import Dataset
from thetahat.estimation.batch.batch_fit import ReportProgress

_MAX_ROWS_PER_BLOCK = 1 << 18
_MAX_GROUPS_PER_BLOCK = 1 << 13


def map_group_blocks(
    fit_block: Callable[[Numbers, Dataset, ReportProgress], None],
    dataset: Dataset,
    row_order: Numbers | None,
    group_offsets: Numbers,
) -> None:
    """Call `fit_block` with the indices and the rows of each block of groups, on all threads.

    Group g has the rows `row_order[group_offsets[g] : group_offsets[g + 1]]`. None is the dataset's own order.
    """
    block_starts = _find_block_starts(group_offsets)
    progress_lock, has_ended = threading.Lock(), threading.Event()

    def fit_block_at(block: int) -> None:
        first, stop = block_starts[block : block + 2].tolist()
        unreported_count = stop - first

        def report_progress(group_count: int) -> None:
            nonlocal unreported_count
            if has_ended.is_set():  # Ctrl-C reaches only the calling thread.
                raise CancelledError
            unreported_count -= group_count
            with progress_lock:
                progress.advance(group_count)

        span = slice(group_offsets[first], group_offsets[stop])
        offsets = group_offsets[first : stop + 1] - group_offsets[first]
        rows = dataset.take(span if row_order is None else row_order[span], offsets)
        fit_block(np.arange(first, stop), rows, report_progress)
        report_progress(unreported_count)

    with ProgressBar("Fitting groups", len(group_offsets) - 1) as progress:
        try:
            threads.parallel_for_each(fit_block_at, range(len(block_starts) - 1))
        finally:
            has_ended.set()


def _find_block_starts(group_offsets: Numbers) -> Numbers:
    """The first group of each block, and then the number of groups."""
    group_count, row_count = len(group_offsets) - 1, group_offsets[-1]
    block_count = 2 * -(-row_count // (2 * _MAX_ROWS_PER_BLOCK))  # An even number, which two threads share equally.
    by_rows = np.unique([0, *np.searchsorted(group_offsets, np.linspace(0, row_count, 1 + block_count)), group_count])
    starts = [start for span in itertools.pairwise(by_rows) for start in range(*span, _MAX_GROUPS_PER_BLOCK)]
    return np.unique([*starts, group_count])


def split_by_label(groups: Numbers, rows: Dataset, labels: Numbers) -> Iterator[tuple[Numbers, Dataset]]:
    """The groups and the rows of each label. `labels` has an entry for each group, and takes all values from 0."""
    if not labels.any():
        yield groups, rows
        return
    for members in np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1]):
        yield groups[members], rows.select_groups(members)
