"""The term that calls one kernel on chunks of a matrix of columns."""

from abc import abstractmethod

import numpy as np

from thetahat.compiler.abi import call_kernel
from thetahat.compiler.call_tables import get_addresses
from thetahat.compiler.jit import compile_entry_point
from thetahat.compiler.kernel import Kernel
from thetahat.core.arrays import Floats, Numbers, as_readonly_floats
from thetahat.data import array_scans
from thetahat.data.array_scans import BLOCK_SIZE
from thetahat.objectives.term import ChunkedTerm

NO_WEIGHTS = as_readonly_floats(np.empty(0))  # Stands for None in compiled code.


class KernelTerm(ChunkedTerm):
    """The weighted sum over rows that a kernel computes. A term of one chunk can be evaluated by the compiled solver.

    The first chunk reads `_constants[0]`, and later ones read `_constants[1]`.
    """

    _constants: Floats
    _columns: Floats  # Read-only, with a row for each column of the kernel.
    _weights: Floats  # Read-only, or NO_WEIGHTS.

    @property
    @abstractmethod
    def _kernel(self) -> Kernel: ...

    def build_call(self) -> list[int] | None:
        if self._chunk_count > 1:
            return None
        weights = self._weights if len(self._weights) else array_scans.ONES
        addresses = get_addresses(self._constants, weights, self._columns)
        return [self._kernel.address, *addresses, self.row_count, self.row_count]

    def _accumulate_chunks(
        self, theta: Floats, active_mask: Numbers, start_chunk: int, stop_chunk: int, out: Floats
    ) -> None:
        arrays = (self._constants, self._columns, self._weights, array_scans.ONES)
        _accumulate_sums(self._kernel.address, theta, active_mask, *arrays, start_chunk, stop_chunk, out)


@compile_entry_point
def _accumulate_sums(
    kernel: int,
    theta: Floats,
    active_mask: Numbers,
    constants: Floats,
    columns: Floats,
    weights: Floats,
    ones: Floats,
    start_chunk: int,
    stop_chunk: int,
    out: Floats,
) -> None:
    stride = columns.shape[1]
    chunk_sum = np.empty(out.shape[2])
    for chunk in range(start_chunk, stop_chunk):
        start = chunk * BLOCK_SIZE
        chunk_weights = weights[start:] if len(weights) else ones
        row_count = min(BLOCK_SIZE, stride - start)
        for problem in range(len(theta)):
            if active_mask[problem]:
                arrays = (constants[min(chunk, 1)], (), chunk_weights, columns[:, start:])
                call_kernel(kernel, (theta[problem], *arrays, stride, row_count, chunk_sum))
                for index in range(len(chunk_sum)):
                    out[min(chunk, len(out) - 1), problem, index] += chunk_sum[index]
