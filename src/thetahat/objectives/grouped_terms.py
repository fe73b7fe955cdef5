"""The terms of many groups at once. Each problem of a batch reads the rows of one group."""

import copy
from abc import abstractmethod
from typing import Self

import numba
import numpy as np

from thetahat.compiler.abi import call_kernel, offset_inputs
from thetahat.compiler.call_tables import (
    COLUMNS,
    CONSTANTS,
    KERNEL,
    ROW_COUNT,
    STRIDE,
    WEIGHTS,
    accumulate_call_tables,
    get_addresses,
)
from thetahat.compiler.float_order import convert_ordered_bits
from thetahat.compiler.jit import compile_entry_point, compile_helper
from thetahat.compiler.kernel import Kernel
from thetahat.compiler.kernel_sets import CENTERING_CONSTANT_COUNT, SumKernels
from thetahat.compiler.special.instructions import add_any_order, from_bits, to_bits
from thetahat.core.arrays import Floats, Numbers, as_readonly_floats
from thetahat.family.declaration import Family
from thetahat.objectives import probability_terms
from thetahat.objectives.term import Term

_BYTES_PER_FLOAT = 8


class GroupedTerm(Term):
    """Group g has the rows from `group_offsets[g]` up to `group_offsets[g + 1]`. Call `select_groups` before use."""

    row_count = 0
    group_indices: Numbers  # The group of each problem.

    def select_groups(self, group_indices: Numbers) -> Self:
        term = copy.copy(self)
        term.group_indices = group_indices
        return term

    def get_extremes(self) -> tuple[Floats, Floats]:
        """The minimum and the maximum of each group, for a term of exact rows in which every group has some."""
        raise TypeError(f"{type(self).__name__} has no exact rows.")


class GroupedKernelTerm(GroupedTerm):
    """One kernel call for each group, on that group's rows of the columns and its row of `constants`."""

    constants: Floats

    def __init__(self, group_offsets: Numbers, columns: Floats, weights: Floats | None) -> None:
        self._group_offsets = group_offsets
        self._columns = as_readonly_floats(columns)
        self._is_weighted = weights is not None
        # Without weights, all groups share one array of ones.
        self._weights = as_readonly_floats(np.ones(np.diff(group_offsets).max()) if weights is None else weights)

    @property
    @abstractmethod
    def _kernel(self) -> Kernel: ...

    def build_call(self) -> Numbers:
        starts = self._group_offsets[self.group_indices]
        row_counts = self._group_offsets[self.group_indices + 1] - starts
        constants_address, weights_address, columns_address = get_addresses(
            self.constants, self._weights, self._columns
        )
        byte_offsets = _BYTES_PER_FLOAT * starts
        calls = np.empty((len(starts), 6), np.int64)
        calls[:, KERNEL] = self._kernel.address
        calls[:, CONSTANTS] = constants_address + self.constants.strides[0] * self.group_indices
        calls[:, WEIGHTS] = weights_address + byte_offsets if self._is_weighted else weights_address
        calls[:, COLUMNS] = columns_address + byte_offsets
        calls[:, STRIDE] = self._columns.shape[1]
        calls[:, ROW_COUNT] = np.where(row_counts == 0, -1, row_counts)  # -1 skips the call.
        return calls

    def accumulate_derivatives(self, theta: Floats, active_mask: Numbers, out: Floats) -> None:
        accumulate_call_tables(self.build_call()[:, None], theta, active_mask, out)


class GroupedSummedTerm(GroupedKernelTerm):
    """The weighted sum of one expression in each group, reduced as far as possible to sufficient statistics."""

    def __init__(
        self, sum_kernels: SumKernels, group_offsets: Numbers, inputs: tuple[Numbers, ...], weights: Floats | None
    ) -> None:
        inputs = tuple(map(as_readonly_floats, inputs))
        columns = np.empty((0 if sum_kernels.reads_input else sum_kernels.column_count, len(inputs[0])))
        super().__init__(group_offsets, inputs[0][None] if sum_kernels.reads_input else columns, weights)
        self.kernels = sum_kernels
        constant_count = CENTERING_CONSTANT_COUNT * sum_kernels.centered_count + sum_kernels.statistic_count
        self.constants = np.zeros((len(group_offsets) - 1, constant_count))
        row_arguments = (group_offsets, inputs, self._weights, self._is_weighted, columns)
        _prepare_groups(sum_kernels.prepare.address, *row_arguments, sum_kernels.centered_count, self.constants)

    @property
    def _kernel(self) -> Kernel:
        return self.kernels.step

    def get_extremes(self) -> tuple[Floats, Floats]:
        return self.constants[:, 0], self.constants[:, 2]

    def apply_closed_forms(self, theta: Floats, free_mask: Floats) -> None:
        """Set each free parameter that has a closed form to its maximizer. `theta` has a row for each group."""
        _apply_closed_forms(self.kernels.solve.address, theta, self.constants, free_mask)


class GroupedIntervalTerm(GroupedKernelTerm):
    """The weighted sum of log P(lower < X <= upper) in each group."""

    def __init__(
        self,
        family: Family,
        group_offsets: Numbers,
        bounds: tuple[Floats, Floats],
        weights: Floats,
        trials: Floats | None,
    ) -> None:
        super().__init__(group_offsets, probability_terms.stack_interval_columns(bounds, trials), weights)
        self.constants = probability_terms.get_family_constants(family)[:1].repeat(len(group_offsets) - 1, axis=0)

    @property
    def _kernel(self) -> Kernel:
        return probability_terms.INTERVAL_KERNEL


@compile_entry_point
def _prepare_groups(
    kernel: int,
    group_offsets: Numbers,
    inputs: tuple[Floats, ...],
    weights: Floats,
    is_weighted: bool,
    columns: Floats,
    centered_count: int,
    constants: Floats,
) -> None:
    """Write `columns`, and each group's row of `constants`."""
    for group in range(len(constants)):
        start, stop = group_offsets[group], group_offsets[group + 1]
        if start < stop:
            group_constants = constants[group]
            group_weights = weights[start if is_weighted else 0 :]
            for index in range(centered_count):
                targets = group_constants[CENTERING_CONSTANT_COUNT * index :]
                values = inputs[index][start:stop]
                targets[0], targets[1], targets[2] = _compute_centering_constants(values, group_weights)
            arrays = (offset_inputs(inputs, start), group_weights, columns[:, start:])
            statistics = group_constants[CENTERING_CONSTANT_COUNT * centered_count :]
            call_kernel(kernel, (group_constants, group_constants, *arrays, columns.shape[1], stop - start, statistics))


@compile_helper
def _compute_centering_constants(x: Floats, weights: Floats) -> tuple[float, float, float]:
    """The minimum, the weighted mean and the maximum. Floats are compared as integers, so that the loop vectorizes."""
    origin = x[0]
    weighted_sum = total_weight = 0.0
    min_key = max_key = convert_ordered_bits(numba.int64(to_bits(origin)))
    for row in range(len(x)):
        key = convert_ordered_bits(numba.int64(to_bits(x[row])))
        min_key = key if key < min_key else min_key
        max_key = key if key > max_key else max_key
        weighted_sum = add_any_order(weighted_sum, weights[row] * (x[row] - origin))
        total_weight = add_any_order(total_weight, weights[row])
    mean = origin + weighted_sum / total_weight
    return from_bits(convert_ordered_bits(min_key)), mean, from_bits(convert_ordered_bits(max_key))


@compile_entry_point
def _apply_closed_forms(kernel: int, theta: Floats, constants: Floats, free_mask: Floats) -> None:
    for group in range(len(theta)):
        call_kernel(kernel, (theta[group], constants[group], (), free_mask, free_mask, 0, 0, free_mask))
