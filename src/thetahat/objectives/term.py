"""The interface of a log-likelihood's terms, and the base class of those that sum over chunks of rows."""

import time
from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from thetahat.compiler import threads
from thetahat.core.arrays import Floats, Numbers
from thetahat.data import array_scans

# The least duration of one evaluation at which threads are used. Waking a thread takes about a sixth of it.
_MIN_SECONDS_FOR_THREADS = 4e-4
_INITIAL_SECONDS_PER_ROW = 2e-9  # The estimate that is used until an evaluation has been timed.


class Term(ABC):
    """One summand of a log-likelihood, usually that of one observation block."""

    row_count: int  # The number of rows that each evaluation reads.

    @abstractmethod
    def accumulate_derivatives(self, theta: Floats, active_mask: Numbers, out: Floats) -> None:
        """For each active row of `theta`, add the packed derivatives in the links to that row of `out[0]`."""

    def build_call(self) -> list[int] | Numbers | None:
        """The term's row of a call table, or one row for each problem. None unless the term is one kernel call."""
        return None

    def select_groups(self, group_indices: Numbers) -> Self:
        """The term in which problem i reads the rows of group `group_indices[i]`."""
        raise TypeError(f"{type(self).__name__} has no groups to select from.")

    def use_complete_data_hessian(self) -> Self:
        """The same value and gradient, with the Hessian of EM's expected complete-data log-likelihood.

        That differs from the observed Hessian only for a mixture.
        """
        return self


class ChunkedTerm(Term):
    """A sum over chunks of `BLOCK_SIZE` rows. They are added in order, so the thread count cannot change the result."""

    may_use_threads = True

    def __init__(self, row_count: int) -> None:
        self.row_count = row_count
        self._chunk_count = max(1, array_scans.count_blocks(row_count))
        self._seconds_per_evaluation = row_count * _INITIAL_SECONDS_PER_ROW

    def accumulate_derivatives(self, theta: Floats, active_mask: Numbers, out: Floats) -> None:
        if self._chunk_count == 1:
            self._accumulate_chunks(theta, active_mask, 0, 1, out)
        elif self._seconds_per_evaluation < _MIN_SECONDS_FOR_THREADS or not self.may_use_threads:
            start_time = time.perf_counter()
            self._accumulate_chunks(theta, active_mask, 0, self._chunk_count, out)
            self._seconds_per_evaluation = time.perf_counter() - start_time
        else:
            chunk_sums = np.zeros((self._chunk_count, *out.shape[1:]))
            chunk_sums[0] = out[0]
            threads.parallel_map_ranges(
                lambda start, stop: self._accumulate_chunks(theta, active_mask, start, stop, chunk_sums),
                self._chunk_count,
            )
            with np.errstate(all="ignore"):
                out[0] = np.add.accumulate(chunk_sums)[-1]

    @abstractmethod
    def _accumulate_chunks(
        self, theta: Floats, active_mask: Numbers, start_chunk: int, stop_chunk: int, out: Floats
    ) -> None:
        """Add each chunk in the range to `out[chunk]`, or to `out[0]` if `out` has length 1."""
