"""The probability of any interval from the density alone: long, infinite, or with a pole at an end."""

import math

import numpy as np

from thetahat.compiler.abi import LANES
from thetahat.compiler.jit import compile_helper
from thetahat.compiler.packed_derivatives import accumulate_log_sum, copy_derivatives, set_constant
from thetahat.compiler.quadrature.short_intervals import (
    MASSES,
    NEGLIGIBLE_LOG_RATIO,
    POINTS,
    VALUES,
    add_masses,
    add_panel,
    evaluate_density,
    evaluate_log_density,
    record_error,
)
from thetahat.compiler.special import log
from thetahat.core.arrays import Floats

# The entries of `geometry`: the bounds of the support, the location and scale of the main mode, and the breakpoints.
# Within TAIL_START of the centre, a negligible panel does not end the integral of an infinite tail.
SUPPORT_LOWER, SUPPORT_UPPER, CENTER, WIDTH, TAIL_START, BREAKPOINT_COUNT, BREAKPOINTS = range(7)
MAX_BREAKPOINTS = 512
BREAKPOINT_WIDTHS = BREAKPOINTS + MAX_BREAKPOINTS
GEOMETRY_SIZE = BREAKPOINT_WIDTHS + MAX_BREAKPOINTS
TEMPORARY_COUNT = 3  # The rows of `temporaries` that this module uses.
_DIRECT_SUM_COUNT = 512.0  # A long sum adds this many masses directly at each end, and integrates between.
_MAX_DOUBLINGS = 64
_NEAR_BOUNDARY_FRACTION = 0.01  # Of the width. Panels closer than this to a bound are graded geometrically.
_MIN_RELATIVE_OFFSET = 1e-8  # Closer to a pole, rounding of the nodes dominates.
_MIN_LOG_DECAY = 1e-9  # Panels that decay more slowly are taken to diverge.
_MODE_REFINEMENTS = 13  # Each shrinks the bracket about 16-fold, which in total exhausts a float's 52 bits.


@compile_helper
def add_between_breakpoints(
    log_pdf: int,
    is_discrete: bool,
    theta: Floats,
    lower: float,
    upper: float,
    geometry: Floats,
    scratch: Floats,
    temporaries: Floats,
    total: Floats,
) -> None:
    """Add the sum or integral over (lower, upper] to `total`. Each breakpoint is the centre for the x nearest to it."""
    count = int(geometry[BREAKPOINT_COUNT])
    points = geometry[BREAKPOINTS:]
    support_lower, support_upper, center, width = (
        geometry[SUPPORT_LOWER],
        geometry[SUPPORT_UPPER],
        geometry[CENTER],
        geometry[WIDTH],
    )
    # The main mode goes first, so that negligible panels elsewhere are not refined.
    main_index = 0
    for index in range(count):
        main_index = index if abs(points[index] - center) < abs(points[main_index] - center) else main_index
    for step in range(count):
        index = (main_index + step) % count
        point = points[index]
        start = 0.5 * points[index - 1] + 0.5 * point if index else -math.inf
        stop = 0.5 * point + 0.5 * points[index + 1] if index + 1 < count else math.inf
        if is_discrete:
            start, stop = np.floor(start), np.floor(stop)
        start, stop = max(start, lower), min(stop, upper)
        geometry[CENTER], geometry[WIDTH] = point, geometry[BREAKPOINT_WIDTHS + index]
        if is_discrete:
            if start < stop:
                add_sum(log_pdf, theta, start, stop, geometry, scratch, temporaries, total)
            continue
        # The breakpoint acts as a bound of the support on each side, because it may be a pole.
        for geometry[SUPPORT_LOWER], geometry[SUPPORT_UPPER] in ((point, support_upper), (support_lower, point)):
            low, high = max(start, geometry[SUPPORT_LOWER]), min(stop, geometry[SUPPORT_UPPER])
            if low < high:
                add_integral(log_pdf, theta, low, high, geometry, scratch, temporaries, total)
    geometry[SUPPORT_LOWER], geometry[SUPPORT_UPPER], geometry[CENTER], geometry[WIDTH] = (
        support_lower,
        support_upper,
        center,
        width,
    )


@compile_helper
def add_sum(
    log_pdf: int,
    theta: Floats,
    lower: float,
    upper: float,
    geometry: Floats,
    scratch: Floats,
    temporaries: Floats,
    total: Floats,
) -> None:
    """Add the masses in (lower, upper] to `total`. Far from the ends and the centre, an integral replaces the sum."""
    middle = np.floor(min(max(geometry[CENTER], lower), upper))
    for start, stop in ((lower, middle), (middle, upper)):
        if stop - start <= 3.0 * _DIRECT_SUM_COUNT:
            add_masses(log_pdf, theta, start, stop, scratch, temporaries[0], total)
            continue
        inner_start, inner_stop = start + _DIRECT_SUM_COUNT, stop - _DIRECT_SUM_COUNT
        add_integral(log_pdf, theta, inner_start + 0.5, inner_stop + 0.5, geometry, scratch, temporaries, total)
        for end, junction, outer_offset in ((start, inner_start, 0.0), (stop, inner_stop, 1.0)):
            if math.isfinite(end):
                add_masses(log_pdf, theta, min(end, junction), max(end, junction), scratch, temporaries[0], total)
                _record_summation_error(log_pdf, theta, junction, scratch)
                # The Euler-Maclaurin correction: 1/24 of the difference in mass across the junction.
                for x, sign in ((junction + 1.0 - outer_offset, 1.0), (junction + outer_offset, -1.0)):
                    set_constant(temporaries[1], -math.inf)
                    add_masses(log_pdf, theta, x - 1.0, x, scratch, temporaries[0], temporaries[1])
                    temporaries[1, 0] -= math.log(24.0)
                    accumulate_log_sum(total, temporaries[1], sign, len(theta))


@compile_helper
def _record_summation_error(log_pdf: int, theta: Floats, x: float, scratch: Floats) -> None:
    """Record the error of replacing a sum by an integral, estimated from the masses' third difference at `x`."""
    for node in range(4):
        scratch[POINTS, node] = x + 0.5 * node
    max_log_density = evaluate_density(log_pdf, theta, 4, scratch)
    masses = scratch[MASSES]
    third_difference = abs(masses[3] - 3.0 * masses[2] + 3.0 * masses[1] - masses[0])
    if third_difference > 0.0:
        record_error(scratch, max_log_density + math.log(third_difference))


@compile_helper
def add_integral(
    log_pdf: int,
    theta: Floats,
    lower: float,
    upper: float,
    geometry: Floats,
    scratch: Floats,
    temporaries: Floats,
    total: Floats,
) -> None:
    """Add the integral over (lower, upper) to `total`, in panels that double outwards from the centre."""
    end_width = min(geometry[WIDTH], 0.5 * (upper - lower))
    if lower == geometry[SUPPORT_LOWER] and _has_pole_at(log_pdf, theta, lower, scratch):
        _add_geometric_panels(log_pdf, theta, lower, end_width, 0.25, scratch, temporaries, total)
        lower += end_width
    if upper == geometry[SUPPORT_UPPER] and _has_pole_at(log_pdf, theta, upper, scratch):
        _add_geometric_panels(log_pdf, theta, upper, -end_width, 0.25, scratch, temporaries, total)
        upper -= end_width
    # Close to a bound of the support, the density may be as steep as at a pole.
    while 0.0 < lower - geometry[SUPPORT_LOWER] < _NEAR_BOUNDARY_FRACTION * end_width:
        start, lower = lower, geometry[SUPPORT_LOWER] + 4.0 * (lower - geometry[SUPPORT_LOWER])
        add_panel(log_pdf, theta, start, lower, scratch, temporaries[0], total)
    while 0.0 < geometry[SUPPORT_UPPER] - upper < _NEAR_BOUNDARY_FRACTION * end_width:
        start, upper = upper, geometry[SUPPORT_UPPER] - 4.0 * (geometry[SUPPORT_UPPER] - upper)
        add_panel(log_pdf, theta, start, upper, scratch, temporaries[0], total)
    middle = min(max(geometry[CENTER], lower), upper)
    for end in (lower, upper):
        start = middle
        length = geometry[WIDTH] + abs(middle - geometry[CENTER])
        doubling_count = 0
        while start != end and 0.0 < length < math.inf:
            stop = min(max(start + math.copysign(length, end - middle), lower), upper)
            if stop != start:
                is_significant = add_panel(log_pdf, theta, start, stop, scratch, temporaries[0], total)
                is_in_tail = math.isinf(end) and abs(stop - geometry[CENTER]) >= geometry[TAIL_START]
                doubling_count += is_in_tail
                if is_in_tail and not is_significant:
                    break
                if doubling_count == _MAX_DOUBLINGS:
                    _add_geometric_panels(log_pdf, theta, middle, stop - middle, 4.0, scratch, temporaries, total)
                    break
            start = stop
            length = 2.0 * length


@compile_helper
def _has_pole_at(log_pdf: int, theta: Floats, end: float, scratch: Floats) -> bool:
    scratch[POINTS, 0] = end
    evaluate_log_density(log_pdf, theta, 1, scratch)
    return math.isfinite(end) and not scratch[VALUES, 0] < math.inf


@compile_helper
def _add_geometric_panels(
    log_pdf: int,
    theta: Floats,
    origin: float,
    offset: float,
    ratio: float,
    scratch: Floats,
    temporaries: Floats,
    total: Floats,
) -> None:
    """Add the integral from origin + offset to a pole at `origin` (ratio < 1) or to infinity (ratio > 1).

    Each panel is `ratio` times as long as the last. Under a power law their integrals form a geometric series.
    """
    panel, previous_panel = temporaries[1], temporaries[2]
    set_constant(panel, -math.inf)
    for panel_index in range(_MAX_DOUBLINGS):
        if panel_index >= 2 and abs(offset) < _MIN_RELATIVE_OFFSET * abs(origin):
            break
        copy_derivatives(previous_panel, panel)
        set_constant(panel, -math.inf)
        add_panel(log_pdf, theta, origin + offset, origin + ratio * offset, scratch, temporaries[0], panel)
        offset *= ratio
        copy_derivatives(temporaries[0], panel)
        accumulate_log_sum(total, temporaries[0], 1.0, len(theta))
        if not panel[0] > total[0] + NEGLIGIBLE_LOG_RATIO:
            return
    if not panel[0] < previous_panel[0] - _MIN_LOG_DECAY:
        set_constant(total, math.inf)  # The integral diverges.
        return
    # The remainder of the geometric series is panel²/(previous - panel).
    copy_derivatives(temporaries[0], panel)
    accumulate_log_sum(previous_panel, temporaries[0], -1.0, len(theta))
    for index in range(len(panel)):
        panel[index] = 2.0 * panel[index] - previous_panel[index]
    accumulate_log_sum(total, panel, 1.0, len(theta))


@compile_helper
def locate_mode(log_pdf: int, theta: Floats, geometry: Floats, scratch: Floats) -> None:
    """Set the CENTER and WIDTH of `geometry` by a grid search for the main mode over all scales."""
    support_lower, support_upper = geometry[SUPPORT_LOWER], geometry[SUPPORT_UPPER]
    max_log_mass = -math.inf
    origin = 0.0
    offset = 1.0
    # A grid starts at each finite end of the support, and on each side of zero that has support and is not an end's.
    for anchor, sign, is_needed in (
        (support_lower, 1.0, math.isfinite(support_lower)),
        (support_upper, -1.0, math.isfinite(support_upper)),
        (0.0, 1.0, support_lower != 0.0 and support_upper > 0.0),
        (0.0, -1.0, support_upper != 0.0 and support_lower < 0.0),
    ):
        if not is_needed:
            continue
        for min_offset in (2.0**-192, 2.0**-64, 2.0**64):
            log_mass, distance = _find_dominant_offset(
                log_pdf, theta, anchor, sign * min_offset, 16.0, geometry, scratch
            )
            if log_mass > max_log_mass:
                max_log_mass, origin, offset = log_mass, anchor, distance
    # Refine the mode by repeated grid search.
    start = origin + offset / 16.0
    stop = min(max(origin + 16.0 * offset, support_lower), support_upper)
    for _ in range(_MODE_REFINEMENTS):
        step = (stop - start) / (LANES + 1)
        for node in range(LANES):
            scratch[POINTS, node] = start + step * (node + 1)
        max_log_density = evaluate_log_density(log_pdf, theta, LANES, scratch)
        best_node = 0
        for node in range(LANES):
            best_node = node if scratch[VALUES, node] == max_log_density else best_node
        start, stop = start + step * best_node, start + step * (best_node + 2)
    center = 0.5 * (start + stop)
    min_offset = abs(offset) * 2.0**-56
    above = _find_dominant_offset(log_pdf, theta, center, min_offset, 4.0, geometry, scratch)
    below = _find_dominant_offset(log_pdf, theta, center, -min_offset, 4.0, geometry, scratch)
    geometry[CENTER], geometry[WIDTH] = center, abs(above[1] if above[0] > below[0] else below[1])


@compile_helper
def write_geometric_grid(origin: float, offset: float, ratio: float, scratch: Floats) -> None:
    """Fill POINTS with origin + offset·ratio^k. The powers are exact if `ratio` is a power of 2."""
    for node in range(LANES):
        scratch[POINTS, node] = origin + offset
        offset *= ratio


@compile_helper
def _find_dominant_offset(
    log_pdf: int, theta: Floats, origin: float, min_offset: float, ratio: float, geometry: Floats, scratch: Floats
) -> tuple[float, float]:
    """The maximum of log(density·|offset|) over a geometric grid around `origin`, and the maximising offset."""
    write_geometric_grid(origin, min_offset, ratio, scratch)
    evaluate_log_density(log_pdf, theta, LANES, scratch)
    points, log_densities, log_masses = scratch[POINTS], scratch[VALUES], scratch[MASSES]
    for node in range(LANES):  # A loop of its own can be vectorised.
        log_masses[node] = log_densities[node] + log(abs(points[node] - origin))
    max_log_mass = -math.inf
    best_offset = min_offset
    for node in range(LANES):
        offset = points[node] - origin
        log_mass = log_masses[node]
        if (
            geometry[SUPPORT_LOWER] < scratch[POINTS, node] < geometry[SUPPORT_UPPER]
            and max_log_mass < log_mass < math.inf
        ):
            max_log_mass, best_offset = log_mass, offset
    return max_log_mass, best_offset
