"""Breakpoints for the quadrature of a user-defined density.

They are the roots of the functions that `root_kernel` evaluates, which mark the possible modes of the density.
"""

import math

import numba
import numpy as np

from thetahat.compiler.abi import LANES, call_pointwise
from thetahat.compiler.float_order import convert_ordered_bits
from thetahat.compiler.jit import compile_entry_point, compile_helper
from thetahat.compiler.packed_derivatives import fill
from thetahat.compiler.quadrature.integrals import (
    BREAKPOINT_COUNT,
    BREAKPOINT_WIDTHS,
    BREAKPOINTS,
    CENTER,
    MAX_BREAKPOINTS,
    SUPPORT_LOWER,
    SUPPORT_UPPER,
    TAIL_START,
    WIDTH,
    write_geometric_grid,
)
from thetahat.compiler.quadrature.short_intervals import NEGLIGIBLE_LOG_RATIO, POINTS, VALUES, evaluate_log_density
from thetahat.compiler.special.instructions import from_bits, to_bits
from thetahat.core.arrays import Floats

# Offsets from an origin, in widths of the density. They double from 2^-36 to 2^36, and grow faster beyond.
_STEPS = np.arange(3 * LANES) - (3 * LANES - 1) / 2
_DISTANCES = 2.0 ** (_STEPS + np.sign(_STEPS) * np.maximum(np.abs(_STEPS) - 36, 0) ** 2.7)
_OFFSETS = np.concatenate([-_DISTANCES[::-1], _DISTANCES])
_MIN_ROOT_LOG_RATIO = -200.0  # A root whose log-density is this far below the centre's is ignored.
_CENTER_TOLERANCE = 1e-6  # In widths. A root this close to the centre replaces it.
_FLAT_LOG_TOLERANCE = 1e-6  # Log-densities that differ by less are equal.
_ROOT_RELATIVE_TOLERANCE = 1e-14  # Roots within these tolerances coincide.
_ROOT_ABSOLUTE_TOLERANCE = 1e-300
_POSITION, _WIDTH, _LOG_DENSITY = range(3)  # The columns of a table of roots.


@compile_entry_point
def find_breakpoints(
    log_pdf: int, root_kernel: int, function_count: int, theta: Floats, geometry: Floats, scratch: Floats
) -> bool:
    """Store sorted breakpoints and their widths in `geometry`, whose CENTER and WIDTH `locate_mode` has set.

    Returns False if there are more than MAX_BREAKPOINTS.
    """
    center, width = geometry[CENTER], geometry[WIDTH]
    roots = np.empty((MAX_BREAKPOINTS, 3))
    count = _find_roots(log_pdf, root_kernel, function_count, theta, geometry, scratch, roots)
    if count < 0:
        return False
    has_center = False
    for index in range(count):
        has_center |= abs(roots[index, _POSITION] - center) < _CENTER_TOLERANCE * width
        _insert_breakpoint(geometry, roots[index, _POSITION], roots[index, _WIDTH])
    if not has_center:
        _insert_breakpoint(geometry, center, width)
    points = geometry[BREAKPOINTS : BREAKPOINTS + int(geometry[BREAKPOINT_COUNT])]
    geometry[TAIL_START] = max(
        _find_tail_start(log_pdf, theta, points[0], -1.0, geometry[SUPPORT_LOWER], scratch),
        _find_tail_start(log_pdf, theta, points[-1], 1.0, geometry[SUPPORT_UPPER], scratch),
    )
    return True


@compile_entry_point
def _find_roots(
    log_pdf: int, kernel: int, function_count: int, theta: Floats, geometry: Floats, scratch: Floats, roots: Floats
) -> int:
    """Write a row of `roots` for each distinct root, and return their number, or -1 if there are too many.

    A geometric grid around an origin brackets the sign changes. The origins are the centre, zero, the ends of the
    support and then each root in turn, which separates roots that are close together.
    """
    support_lower, support_upper = geometry[SUPPORT_LOWER], geometry[SUPPORT_UPPER]
    initial_origins = (
        geometry[CENTER],
        0.0 if support_lower < 0.0 < support_upper else math.nan,
        support_lower,
        support_upper,
    )
    grid = np.empty(LANES)
    values = np.empty((function_count, LANES))
    bisection_values = np.empty((function_count, LANES))
    last_x, last_signs = np.empty(function_count), np.empty(function_count)
    visited_roots, visited_functions = np.empty(4 * MAX_BREAKPOINTS), np.empty(4 * MAX_BREAKPOINTS, np.int64)
    log_threshold = _MIN_ROOT_LOG_RATIO + _compute_log_density(log_pdf, theta, geometry[CENTER], scratch)
    visited_count = root_count = 0
    for origin_index in range(4 + len(roots)):
        if origin_index == 4 + root_count:
            break
        origin = initial_origins[origin_index] if origin_index < 4 else roots[origin_index - 4, _POSITION]
        fill(last_signs, 0.0)
        for grid_start in range(0, len(_OFFSETS) if math.isfinite(origin) else 0, LANES):
            for lane in range(LANES):
                grid[lane] = origin + geometry[WIDTH] * _OFFSETS[grid_start + lane]
            if not (support_lower < grid[-1] and grid[0] < support_upper):
                continue
            call_pointwise(kernel, theta, (grid,), LANES, values)
            for function_index in range(function_count):
                for lane in range(LANES):
                    low = last_x[function_index]
                    high = grid[lane]
                    value = values[function_index, lane]
                    if not (abs(value) > 0.0 and support_lower < high < support_upper):
                        continue
                    sign = math.copysign(1.0, value)
                    is_new = last_signs[function_index] == -sign
                    last_x[function_index] = high
                    last_signs[function_index] = sign
                    for index in range(visited_count if is_new else 0):
                        is_new &= not (
                            visited_functions[index] == function_index and low <= visited_roots[index] <= high
                        )
                    if not is_new:
                        continue
                    if visited_count == len(visited_roots) or root_count == len(roots) - 1:
                        return -1
                    root = _bisect_root(
                        kernel, function_index, theta, low, high, sign, bisection_values, scratch[POINTS]
                    )
                    log_density = _compute_log_density(log_pdf, theta, root, scratch)
                    if -math.inf < log_density < log_threshold < math.inf:
                        continue
                    visited_roots[visited_count], visited_functions[visited_count] = root, function_index
                    visited_count += 1
                    if not _is_redundant(roots[:root_count], root, log_density):
                        roots[root_count, _POSITION], roots[root_count, _LOG_DENSITY] = root, log_density
                        roots[root_count, _WIDTH] = _measure_width(log_pdf, theta, root, log_density, geometry, scratch)
                        root_count += 1
    return root_count


@compile_helper
def _is_redundant(roots: Floats, x: float, log_density: float) -> bool:
    """Whether the density is flat from one of `roots` to `x`. Rounding gives a function many roots in such a range."""
    for index in range(len(roots)):
        distance = abs(roots[index, _POSITION] - x)
        root_log_density = roots[index, _LOG_DENSITY]
        is_flat = abs(root_log_density - log_density) < _FLAT_LOG_TOLERANCE or not (
            math.isfinite(root_log_density) or math.isfinite(log_density)
        )
        tolerance = _ROOT_RELATIVE_TOLERANCE * abs(x) + _ROOT_ABSOLUTE_TOLERANCE
        if distance < tolerance or (is_flat and distance < 0.5 * roots[index, _WIDTH]):
            return True
    return False


@compile_helper
def _bisect_root(
    kernel: int,
    function_index: int,
    theta: Floats,
    low: float,
    high: float,
    high_sign: float,
    values: Floats,
    x: Floats,
) -> float:
    """Bisect the floating-point numbers themselves, which takes at most 64 steps. `values` and `x` are workspace."""
    for _ in range(64):
        low_bits = convert_ordered_bits(numba.int64(to_bits(low)))
        high_bits = convert_ordered_bits(numba.int64(to_bits(high)))
        x[0] = (
            0.0
            if low < 0.0 < high
            else from_bits(convert_ordered_bits((low_bits >> 1) + (high_bits >> 1) + (low_bits & high_bits & 1)))
        )
        if not low < x[0] < high:
            break
        call_pointwise(kernel, theta, (x,), 1, values)
        if high_sign * values[function_index, 0] > 0.0:
            high = x[0]
        elif high_sign * values[function_index, 0] < 0.0:
            low = x[0]
        else:
            return float(x[0])
    return high if abs(high) < abs(low) else low


@compile_helper
def _insert_breakpoint(geometry: Floats, point: float, width: float) -> None:
    """Insert `point` and its `width`, keeping the breakpoints sorted."""
    points = geometry[BREAKPOINTS:]
    widths = geometry[BREAKPOINT_WIDTHS:]
    index = int(geometry[BREAKPOINT_COUNT])
    while index and points[index - 1] > point:
        points[index], widths[index] = points[index - 1], widths[index - 1]
        index -= 1
    points[index], widths[index] = point, width
    geometry[BREAKPOINT_COUNT] += 1


@compile_helper
def _compute_log_density(log_pdf: int, theta: Floats, x: float, scratch: Floats) -> float:
    scratch[POINTS, 0] = x
    evaluate_log_density(log_pdf, theta, 1, scratch)
    return float(scratch[VALUES, 0])


@compile_helper
def _measure_width(
    log_pdf: int, theta: Floats, point: float, log_density: float, geometry: Floats, scratch: Floats
) -> float:
    """Approximately the smallest distance from `point` over which the log-density changes by 1/2."""
    width = math.inf
    min_offset = 2.0**-48 * max(abs(point), 2.0**-16 * geometry[WIDTH])
    for side in (-1.0, 1.0):
        write_geometric_grid(point, side * min_offset, 8.0, scratch)
        evaluate_log_density(log_pdf, theta, LANES, scratch)
        for lane in range(1, LANES):
            log_densities = scratch[VALUES]
            if math.isfinite(log_density):
                has_changed = abs(log_densities[lane] - log_density) > 0.5
            else:  # At a pole or a zero: where the density departs from a power law.
                has_changed = (
                    lane > 3
                    and abs(log_densities[lane] - 2.0 * log_densities[lane - 1] + log_densities[lane - 2]) > 0.5
                )
            if has_changed and geometry[SUPPORT_LOWER] < scratch[POINTS, lane] < geometry[SUPPORT_UPPER]:
                width = min(width, math.ldexp(min_offset, 3 * lane - 1))
                break
    return width if width < math.inf else float(geometry[WIDTH])


@compile_helper
def _find_tail_start(log_pdf: int, theta: Floats, origin: float, side: float, end: float, scratch: Floats) -> float:
    """The distance from `origin` beyond which density times distance only decreases. 0 if `end` is finite."""
    tail_start = 0.0
    previous_log_mass = -math.inf
    max_log_mass = -math.inf
    for first_exponent in range(-192, 192 if math.isinf(end) else -192, 4 * LANES):
        write_geometric_grid(origin, math.ldexp(side, first_exponent), 16.0, scratch)
        evaluate_log_density(log_pdf, theta, LANES, scratch)
        for lane in range(LANES):
            log_mass = scratch[VALUES, lane] + (first_exponent + 4 * lane) * math.log(2.0)
            if log_mass > previous_log_mass and log_mass > max_log_mass + NEGLIGIBLE_LOG_RATIO:
                tail_start = math.ldexp(16.0, first_exponent + 4 * lane)
                max_log_mass = max(max_log_mass, log_mass)
            previous_log_mass = log_mass if log_mass < math.inf else previous_log_mass
    return tail_start
