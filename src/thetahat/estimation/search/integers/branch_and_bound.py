"""Branch and bound for a jagged function of integers, such as the profile likelihood of a change point.

A multi-scale search suits a smooth function. A jagged one can have its maximum between any two evaluated points, so
every box is divided until, at twice the steepest slope seen, no point in it could be the highest (Piyavskii's method).
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.progress import ProgressBar
from thetahat.estimation.search.integers.lattice import Lattice, Point

Box = tuple[tuple[int, int], ...]  # The least and the greatest value on each axis.

MAX_EVALUATIONS = 100_000
_MAX_SMOOTH_REVERSALS = 8  # A function that changes direction more often along a line is jagged.
_MIN_REVERSAL_SIZE = 0.05  # In log-likelihood. Smaller changes may be rounding error.
_RELATIVE_ROUNDING_ERROR = 1e-9
_SLOPE_SAFETY_FACTOR = 2
_MIN_BOXES_FOR_FORECAST = 500  # With fewer, the boxes are too large to forecast the number of evaluations.
_INFEASIBLE_BOX_DIVISIONS = 32  # A box with no feasible corner is dropped at this fraction of each range.

# Beyond the end of a series, the function is constant or infeasible.
_MIN_CONSTANT_RUN = 20  # Of evaluated points.
_CONSTANT_TOLERANCE = 1e-6
_PROBE_GROWTH = 0.1  # Each probe lies this fraction further out.
_MAX_PROBE_MAGNITUDE = 10**7  # A Python function may allocate an array of this length.


def complete_search(lattice: Lattice) -> bool:
    """Evaluate a searched `lattice` wherever it may exceed its best value, if it is jagged and its range is finite.

    Returns False if that would need more than `MAX_EVALUATIONS`.
    """
    axes = range(len(lattice.bounds))
    if not any(_is_jagged(values) for axis in axes for _, values in _list_lines(lattice.values, axis)):
        return True
    bounds = [_find_effective_range(lattice)] if len(axes) == 1 else lattice.bounds
    if not np.isfinite(bounds).all():
        return True
    root = tuple((int(lower), int(upper)) for lower, upper in bounds)
    for corner in itertools.product(*root):
        lattice.get_value(corner, lattice.get_best())
    boxes = [root]
    with ProgressBar("Integer search", min(MAX_EVALUATIONS, _count_points(root))) as progress:
        while True:
            slopes = [_SLOPE_SAFETY_FACTOR * _find_max_slope(lattice.values, axis) for axis in axes]
            best_value = lattice.values[lattice.get_best()]
            forecasts = {box: _forecast_evaluations(lattice.values, box, slopes, best_value, root) for box in boxes}
            open_boxes = [box for box in boxes if forecasts[box]]
            if not open_boxes:
                return True
            remaining_count = sum(forecasts.values()) if len(open_boxes) >= _MIN_BOXES_FOR_FORECAST else 0
            if min(_count_points(root), len(lattice.values) + remaining_count) > MAX_EVALUATIONS:
                return False
            boxes = [box for box in boxes if not forecasts[box]]  # A steeper slope may open them again.
            for box in open_boxes:
                previous_count = len(lattice.values)
                boxes += _split_box(lattice, box, slopes)
                progress.advance(len(lattice.values) - previous_count)


def _forecast_evaluations(
    values: Mapping[Point, float], box: Box, slopes: Sequence[float], best_value: float, root: Box
) -> float:
    """About how many evaluations will show that `box` holds nothing above `best_value`. 0 if its corners do."""
    widths = [upper - lower for lower, upper in box]
    if max(widths) <= 1:
        return 0
    corner_values = [values[corner] for corner in itertools.product(*box)]
    if max(corner_values) == -math.inf:
        return float((_INFEASIBLE_BOX_DIVISIONS * np.array(widths) > np.ptp(root, axis=1)).any())
    max_rise = sum(slope * width for slope, width in zip(slopes, widths, strict=True))
    if min(corner_values) > -math.inf:  # Then each point is within half of each width of a feasible corner.
        max_rise /= 2
    deficit = best_value - max(corner_values)
    if max_rise <= deficit:
        return 0
    return min((max_rise / deficit) ** len(box) if deficit else math.inf, _count_points(box))


def _split_box(lattice: Lattice, box: Box, slopes: Sequence[float]) -> list[Box]:
    """Halve the axis along which the function can rise most, and evaluate the new corners."""
    divisible_axes = [axis for axis, (lower, upper) in enumerate(box) if upper - lower > 1]
    axis = max(divisible_axes, key=lambda axis: slopes[axis] * (box[axis][1] - box[axis][0]))
    before, (lower, upper), after = box[:axis], box[axis], box[axis + 1 :]
    middle = (lower + upper) // 2
    for corner in itertools.product(*before, [middle], *after):
        neighbors = [(*corner[:axis], end, *corner[axis + 1 :]) for end in (lower, upper)]
        lattice.get_value(corner, max(neighbors, key=lattice.values.__getitem__))
    return [(*before, (lower, middle), *after), (*before, (middle, upper), *after)]


def _find_effective_range(lattice: Lattice) -> tuple[float, float]:
    """The bounds of a single integer, less any stretch at either end in which the function is constant."""
    ends = []
    for side, bound in zip((-1, 1), lattice.bounds[0], strict=True):
        inwards = sorted(lattice.values, reverse=side > 0)
        while (run_length := _count_constant_run(lattice.values, inwards)) < _MIN_CONSTANT_RUN:
            probe = lattice.clip_point([inwards[0][0] + side * (1 + _PROBE_GROWTH * abs(inwards[0][0]))])
            if probe == inwards[0] or abs(probe[0]) > _MAX_PROBE_MAGNITUDE:
                break
            lattice.get_value(probe, inwards[0])
            inwards.insert(0, probe)
        ends.append(inwards[run_length - 1][0] if run_length >= _MIN_CONSTANT_RUN else bound)
    return ends[0], ends[1]


def _count_constant_run(values: Mapping[Point, float], points: Sequence[Point]) -> int:
    def equals_first(point: Point) -> bool:
        return math.isclose(values[point], values[points[0]], abs_tol=_CONSTANT_TOLERANCE)

    return len(list(itertools.takewhile(equals_first, points)))


def _list_lines(values: Mapping[Point, float], axis: int) -> list[tuple[Floats, Floats]]:
    """The sorted positions and the values of the feasible points on each line parallel to `axis`."""
    lines = defaultdict(list)
    for point, value in values.items():
        if value > -math.inf:
            lines[point[:axis] + point[axis + 1 :]].append((point[axis], value))
    return [tuple(np.array(sorted(line)).T) for line in lines.values() if len(line) > 1]


def _is_jagged(values: Floats) -> bool:
    changes = np.diff(values)
    signs = np.sign(changes[np.abs(changes) > _MIN_REVERSAL_SIZE + _RELATIVE_ROUNDING_ERROR * np.abs(values[1:])])
    return bool(np.count_nonzero(np.diff(signs)) > _MAX_SMOOTH_REVERSALS)


def _find_max_slope(values: Mapping[Point, float], axis: int) -> float:
    slopes = (np.abs(np.diff(line) / np.diff(positions)).max() for positions, line in _list_lines(values, axis))
    return float(max(slopes, default=0))


def _count_points(box: Box) -> int:
    return math.prod(upper - lower + 1 for lower, upper in box)
