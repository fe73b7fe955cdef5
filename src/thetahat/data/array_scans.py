"""Single-pass scans of arrays of any numeric dtype. They convert one span at a time, so no large array is copied."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numba
import numpy as np

from thetahat.compiler import threads
from thetahat.compiler.float_order import MAGNITUDE_MASK, convert_ordered_bits
from thetahat.compiler.jit import compile_entry_point, compile_helper
from thetahat.compiler.special.instructions import add_any_order, from_bits, to_bits
from thetahat.core.arrays import Floats, Numbers, as_readonly_floats

T = TypeVar("T")

# Sums are taken block by block and added in order, so a result does not depend on the number of threads.
BLOCK_SIZE = 4096
ONES = as_readonly_floats(np.ones(BLOCK_SIZE))  # The weights of unweighted rows.
_MAX_SPAN_ROWS = 128 * BLOCK_SIZE  # Bounds the memory of a conversion to float64.
_MAX_SERIAL_ROWS = 32 * BLOCK_SIZE  # Up to here, threads cost more than they save.
_MAX_SERIAL_ROWS_IF_MEMORY_BOUND = 16 * _MAX_SERIAL_ROWS


class Extent(NamedTuple):
    """The range, sum and checksum of an array. `min` or `max` is NaN if any value is."""

    min: float
    max: float
    total: float
    fractional_count: int  # The number of non-integer values.
    checksum: int  # Depends on the order of the values.

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.min) and math.isfinite(self.max)


def count_blocks(row_count: int) -> int:
    return (row_count + BLOCK_SIZE - 1) // BLOCK_SIZE


def as_kernel_weights(weights: Floats | None) -> Floats:
    """Compiled functions take an empty array in place of None, so that one signature serves both."""
    return ONES[:0] if weights is None else as_readonly_floats(weights)


def map_spans(function: Callable[[slice], T], row_count: int, is_memory_bound: bool) -> list[T]:
    """Call `function` on consecutive block-aligned slices, in threads if worthwhile. Return the results in order."""
    if row_count <= _MAX_SERIAL_ROWS:
        return [function(slice(0, row_count))]

    def map_block_range(start_block: int, stop_block: int) -> list[T]:
        stop = stop_block * BLOCK_SIZE
        starts = range(start_block * BLOCK_SIZE, stop, _MAX_SPAN_ROWS)
        return [function(slice(start, min(start + _MAX_SPAN_ROWS, stop))) for start in starts]

    block_count = count_blocks(row_count)
    if is_memory_bound and row_count <= _MAX_SERIAL_ROWS_IF_MEMORY_BOUND:
        return map_block_range(0, block_count)
    return [result for results in threads.parallel_map_ranges(map_block_range, block_count) for result in results]


def compute_extent(values: Numbers) -> Extent:
    block_totals = np.empty(count_blocks(len(values)))
    span_results = map_spans(
        lambda span: _scan_span(as_readonly_floats(values[span]), span.start, block_totals),
        len(values),
        is_memory_bound=True,
    )
    minimum, maximum, fractional_count, checksum = span_results[0]
    for span_min, span_max, span_fractional_count, span_checksum in span_results[1:]:
        if math.isnan(span_min) or span_min < minimum:
            minimum = span_min
        if math.isnan(span_max) or span_max > maximum:
            maximum = span_max
        fractional_count += span_fractional_count
        checksum += span_checksum
    return Extent(minimum, maximum, sum(block_totals.tolist()), fractional_count, checksum % 2**64)


def count_integers(values: Numbers, weights: Floats | None, minimum: float, table_size: int) -> Floats:
    """Return the weighted frequency of each of the `table_size` integers from `minimum`."""
    counts = np.zeros(table_size)
    for start in range(0, len(values), _MAX_SPAN_ROWS):
        span = slice(start, start + _MAX_SPAN_ROWS)
        span_weights = as_kernel_weights(None if weights is None else weights[span])
        _accumulate_counts(as_readonly_floats(values[span]), span_weights, minimum, counts)
    return counts


def count_integers_by_group(
    values: Numbers, weights: Floats | None, group_offsets: Numbers, minimum: float, table_size: int
) -> tuple[Floats, Floats, Numbers]:
    """Return every group's frequency table as (distinct values, weighted frequencies, group offsets into those)."""
    return _count_by_group(as_readonly_floats(values), as_kernel_weights(weights), group_offsets, minimum, table_size)


def sort_by_group(codes: Numbers, group_count: int) -> tuple[Numbers | None, Numbers]:
    """Return the stable permutation that sorts `codes`, or None if they are sorted already, and the group offsets."""
    group_offsets = np.append(0, np.bincount(codes, minlength=group_count).cumsum())
    if (codes[1:] >= codes[:-1]).all():
        return None, group_offsets
    return _argsort_by_counting(np.asarray(codes, np.int64), group_offsets.copy()), group_offsets


@compile_entry_point
def _argsort_by_counting(codes: Numbers, next_indices: Numbers) -> Numbers:
    """Counting sort. `next_indices` starts as the group offsets, and is overwritten."""
    order = np.empty(len(codes), np.int64)
    for row, code in enumerate(codes):
        order[next_indices[code]] = row
        next_indices[code] += 1
    return order


@compile_entry_point
def _count_by_group(
    values: Floats, weights: Floats, group_offsets: Numbers, minimum: float, table_size: int
) -> tuple[Floats, Floats, Numbers]:
    distinct_values = np.empty(len(values))
    counts = np.empty(len(values))
    output_offsets = np.zeros(len(group_offsets), np.int64)
    output_indices = np.full(table_size, -1)  # Of each integer's latest entry, which may be in an earlier group.
    output_count = 0
    for group in range(len(group_offsets) - 1):
        for row in range(group_offsets[group], group_offsets[group + 1]):
            table_index = int(values[row] - minimum)
            if output_indices[table_index] < output_offsets[group]:
                output_indices[table_index] = output_count
                distinct_values[output_count] = values[row]
                counts[output_count] = 0.0
                output_count += 1
            counts[output_indices[table_index]] += weights[row] if len(weights) else 1.0
        output_offsets[group + 1] = output_count
    return distinct_values[:output_count], counts[:output_count], output_offsets


@compile_entry_point
def _scan_span(values: Floats, first_row: int, block_totals: Floats) -> tuple[float, float, int, int]:
    """Return (min, max, fractional_count, checksum), and write each block's sum to `block_totals`."""
    min_key, max_key = MAGNITUDE_MASK, -MAGNITUDE_MASK
    fractional_count = checksum = 0
    for start in range(0, len(values), BLOCK_SIZE):
        block_min_key, block_max_key, block_total, block_fractional_count, block_checksum = _scan_block(
            values[start : start + BLOCK_SIZE], first_row + start
        )
        min_key = block_min_key if block_min_key < min_key else min_key
        max_key = block_max_key if block_max_key > max_key else max_key
        block_totals[(first_row + start) // BLOCK_SIZE] = block_total
        fractional_count += block_fractional_count
        checksum += block_checksum
    minimum = from_bits(convert_ordered_bits(min_key))
    maximum = from_bits(convert_ordered_bits(max_key))
    return minimum, maximum, fractional_count, checksum


@compile_helper
def _scan_block(values: Floats, first_row: int) -> tuple[int, int, float, int, int]:
    """Return (min_key, max_key, total, fractional_count, checksum).

    A key is an integer that sorts like its float, and puts NaN beyond the infinities.
    """
    min_key, max_key = MAGNITUDE_MASK, -MAGNITUDE_MASK
    total = 0.0
    fractional_count = checksum = 0
    for row in range(len(values)):
        value = values[row]
        bits = numba.int64(to_bits(value))
        key = convert_ordered_bits(bits)
        min_key = key if key < min_key else min_key
        max_key = key if key > max_key else max_key
        total = add_any_order(total, value)
        fractional_count += value != np.floor(value)
        folded_bits = (bits ^ (bits >> 32)) & 0xFFFFFFFF
        checksum += folded_bits * ((first_row + row + 1) & 0xFFFFFFFF)
    return min_key, max_key, total, fractional_count, checksum


@compile_entry_point
def _accumulate_counts(values: Floats, weights: Floats, minimum: float, counts: Floats) -> None:
    for row, value in enumerate(values):
        # Another thread may be modifying the caller's array, which must not cause an out-of-bounds write.
        if 0.0 <= value - minimum < len(counts):
            counts[int(value - minimum)] += weights[row] if len(weights) else 1.0
