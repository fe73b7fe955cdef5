"""Call tables: a sum of kernels as a matrix of addresses, which the solver evaluates without returning to Python.

A table has one row per term. Its creator must keep alive the arrays that it points to.
"""

import math
from typing import Any

import numpy as np

from thetahat.compiler.abi import call_kernel
from thetahat.compiler.jit import compile_entry_point, compile_inlined
from thetahat.compiler.special.instructions import from_bits
from thetahat.core.arrays import Floats, Numbers

# The columns of a call table. ROW_COUNT is the term's row count, or -1 if the sample does not have that term.
KERNEL, CONSTANTS, WEIGHTS, COLUMNS, STRIDE, ROW_COUNT = range(6)
_NO_KERNEL = 0
_MIN_REMAINING_FRACTION = 0.01


def build_cancellation_check(max_magnitude: Any) -> Numbers:
    """A row that makes the total NaN if the terms after it cancel those before it, as `has_canceled` decides.

    If `max_magnitude` is an array, there is a row for each of its entries.
    """
    rows = np.zeros((*np.shape(max_magnitude), ROW_COUNT + 1))
    rows[..., CONSTANTS] = max_magnitude
    return rows.view(np.int64)


@compile_entry_point
def has_canceled(partial_sum: Any, total: Any, max_magnitude: Any) -> Any:
    """Whether `partial_sum` exceeds `max_magnitude`, and little of it remains in `total`. They may be arrays."""
    return (np.abs(partial_sum) > max_magnitude) & (_MIN_REMAINING_FRACTION * np.abs(partial_sum) > np.abs(total))


@compile_entry_point
def get_addresses(constants: Floats, weights: Floats, columns: Floats) -> tuple[int, int, int]:
    """The data addresses of three arrays. `ndarray.ctypes` is several times slower in Python."""
    return constants.ctypes.data, weights.ctypes.data, columns.ctypes.data


@compile_inlined
def accumulate_calls(call_table: Numbers, theta: Floats, term_derivatives: Floats, total: Floats) -> None:
    """Add each term's packed derivatives at `theta` to `total`. `term_derivatives` is workspace."""
    partial_sum = max_magnitude = 0.0
    for term in range(len(call_table)):
        call = call_table[term]
        if call[KERNEL] == _NO_KERNEL:
            partial_sum, max_magnitude = total[0], from_bits(call[CONSTANTS])
        elif call[ROW_COUNT] >= 0:
            data_arguments = (call[WEIGHTS], call[COLUMNS], call[STRIDE], call[ROW_COUNT])
            call_kernel(call[KERNEL], (theta, call[CONSTANTS], (), *data_arguments, term_derivatives))
            for index in range(len(term_derivatives)):
                total[index] += term_derivatives[index]
    if has_canceled(partial_sum, total[0], max_magnitude):
        total[0] = math.nan


@compile_entry_point
def accumulate_call_tables(call_tables: Numbers, theta: Floats, active_mask: Numbers, out: Floats) -> None:
    """Implement `Objective.accumulate_derivatives`. There is one call table for each problem, or one for all."""
    term_derivatives = np.empty(out.shape[2])
    for problem in range(len(theta)):
        if active_mask[problem]:
            call_table = call_tables[min(problem, len(call_tables) - 1)]
            accumulate_calls(call_table, theta[problem], term_derivatives, out[0, problem])
