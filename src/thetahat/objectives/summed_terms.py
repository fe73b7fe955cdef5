"""The sum of one expression over the rows of one sample, all of which have the same parameters."""

from collections.abc import Sequence

import numpy as np

from thetahat.compiler.abi import call_kernel, offset_inputs
from thetahat.compiler.jit import compile_entry_point
from thetahat.compiler.kernel import Kernel
from thetahat.compiler.kernel_sets import CENTERING_CONSTANT_COUNT, SumKernels
from thetahat.core.arrays import Floats, Numbers, as_readonly_floats
from thetahat.data import array_scans
from thetahat.data.array_scans import BLOCK_SIZE
from thetahat.objectives.kernel_term import NO_WEIGHTS, KernelTerm


class SummedTerm(KernelTerm):
    """The weighted sum of one expression, reduced as far as possible to sufficient statistics."""

    def __init__(
        self,
        sum_kernels: SumKernels,
        inputs: tuple[Numbers, ...],
        centering_constants: Sequence[float],
        weights: Floats | None,
    ) -> None:
        row_count = len(inputs[0])
        super().__init__(row_count if sum_kernels.column_count else 0)
        self.kernels = sum_kernels
        self._weights = NO_WEIGHTS if weights is None else as_readonly_floats(weights)
        columns = np.empty((0 if sum_kernels.reads_input else sum_kernels.column_count, row_count))
        self._columns = as_readonly_floats(inputs[0][None] if sum_kernels.reads_input else columns)
        # The statistics are added with the first chunk. Later chunks read the second row, in which they are 0.
        centering_count = CENTERING_CONSTANT_COUNT * sum_kernels.centered_count
        self._constants = np.zeros((2, centering_count + sum_kernels.statistic_count))
        self._constants[:, :centering_count] = centering_constants
        self._constants[0, centering_count:] = self._scan_rows(inputs, columns)
        if not sum_kernels.column_count:
            self._weights = NO_WEIGHTS

    @property
    def _kernel(self) -> Kernel:
        return self.kernels.step

    def apply_closed_forms(self, theta: Floats, free_mask: Floats) -> None:
        """Set each free parameter in `theta` that has a closed form to its maximizer, given the others."""
        _apply_closed_forms(self.kernels.solve.address, theta, self._constants, free_mask)

    def _scan_rows(self, inputs: tuple[Numbers, ...], columns: Floats) -> Floats:
        """Fill `columns` with the subexpressions that depend only on the data, and return the sufficient statistics."""
        kernel = self.kernels.prepare.address
        statistics = np.empty((array_scans.count_blocks(len(inputs[0])), self.kernels.statistic_count))

        def scan_span(rows: slice) -> None:
            span_inputs = tuple([as_readonly_floats(values[rows]) for values in inputs])
            arrays = (self._constants, span_inputs, self._weights, array_scans.ONES, columns)
            _prepare_chunks(kernel, *arrays, rows.start, statistics)

        array_scans.map_spans(scan_span, len(inputs[0]), self.kernels.is_memory_bound)
        if len(statistics) == 1:
            return np.asarray(statistics[0])
        with np.errstate(all="ignore"):
            return np.asarray(statistics.T.copy().sum(axis=1))  # NumPy sums pairwise only along a contiguous axis.


@compile_entry_point
def _prepare_chunks(
    kernel: int,
    constants: Floats,
    inputs: tuple[Floats, ...],
    weights: Floats,
    ones: Floats,
    columns: Floats,
    first_row: int,
    statistics: Floats,
) -> None:
    """Write `columns`, and a row of `statistics` for each chunk. `inputs` start at `first_row` of the data."""
    for start in range(0, len(inputs[0]), BLOCK_SIZE):
        row = first_row + start
        row_count = min(BLOCK_SIZE, len(inputs[0]) - start)
        chunk_weights = weights[row:] if len(weights) else ones
        arrays = (offset_inputs(inputs, start), chunk_weights, columns[:, row:])
        call_kernel(kernel, (constants, constants, *arrays, columns.shape[1], row_count, statistics[row // BLOCK_SIZE]))


@compile_entry_point
def _apply_closed_forms(kernel: int, theta: Floats, constants: Floats, free_mask: Floats) -> None:
    call_kernel(kernel, (theta, constants, (), free_mask, free_mask, 0, 0, free_mask))
