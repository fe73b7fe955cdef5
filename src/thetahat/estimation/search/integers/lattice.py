"""Maximisation of a function of integers: enumeration of a small range, and a multi-scale search of any other."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

Point = tuple[int, ...]
# Takes a point and an evaluated point near it, if there is one, from which to warm-start.
Evaluate = Callable[[Point, Point | None], float]

MAX_ENUMERATED = 10_000
MAX_MAGNITUDE = 2**52
_MAX_GRID_WIDTH = 10**9  # Beyond this, rounding in functions such as lgamma produces spurious maxima.
_GRID_SIZE = 500
_CONSECUTIVE_COUNT = 100  # Integers on each side of the start and of a bound that are all evaluated.
_REFINED_COUNT, _REFINED_MAXIMA_COUNT = 32, 8
_CONVERGED_GAIN = 1e-4  # Per doubling of the distance from the start.


class Lattice:
    def __init__(self, evaluate: Evaluate, bounds: Sequence[tuple[float, float]]) -> None:
        """`bounds` holds the least and the greatest value on each axis. Either may be infinite."""
        self._evaluate, self.bounds = evaluate, bounds
        self.values: dict[Point, float] = {}
        # Points at which the function was still rising to a finite limit: the axis, and the previous point on it.
        self.asymptotes: dict[Point, tuple[int, Point]] = {}

    @property
    def is_enumerable(self) -> bool:
        return math.prod(upper - lower + 1 for lower, upper in self.bounds) <= MAX_ENUMERATED

    def get_best(self) -> Point:
        return max(self.values, key=self.values.__getitem__)

    def get_value(self, point: Point, neighbor: Point | None = None) -> float:
        if point not in self.values:
            self.values[point] = self._evaluate(point, neighbor)
        return self.values[point]

    def clip_point(self, point: Sequence[float]) -> Point:
        return tuple(self._clip_value(axis, value) for axis, value in enumerate(point))

    def maximize(self, start: Point) -> None:
        self.get_value(start)
        if self.is_enumerable:
            self._scan_grid(start, [range(int(lower), int(upper) + 1) for lower, upper in self.bounds])
        elif len(start) == 1:
            self._search_axis(start, 0)
        else:
            size = round((2 * _GRID_SIZE) ** (1 / len(start)))
            self._scan_grid(start, [sorted({k, *self._make_grid(axis, k, size)}) for axis, k in enumerate(start)])
            previous = -math.inf
            while self.values[best := self.get_best()] > previous + _CONVERGED_GAIN and best not in self.asymptotes:
                previous = self.values[best]
                for axis in range(len(start)):
                    self._search_axis(self.get_best(), axis)
                if self.get_best() not in self.asymptotes:
                    self.ascend_locally(self.get_best())

    def ascend_locally(self, point: Point) -> None:
        """Pattern search on each pair of axes, nested so that it follows a ridge between them."""
        for axes in itertools.permutations(range(len(point)), min(len(point), 2)):
            point = self._ascend_axes(point, axes)

    def _ascend_axes(self, point: Point, axes: Sequence[int]) -> Point:
        if not axes:
            return point
        axis, best = axes[0], self._ascend_axes(point, axes[1:])
        step = max(1, abs(best[axis]) // 16)
        while step:
            for side in (1, -1):
                trial = self._replace_value(best, axis, best[axis] + side * step)
                self.get_value(trial, best)
                trial = self._ascend_axes(trial, axes[1:])
                min_gain = _CONVERGED_GAIN * step / (abs(best[axis]) + step)
                if self.values[trial] > self.values[best] + min_gain and abs(trial[axis]) <= _MAX_GRID_WIDTH:
                    best, step = trial, 2 * step
                    break
            else:
                step //= 2
        return best

    def _scan_grid(self, start: Point, axes: Sequence[Sequence[int]]) -> None:
        """Evaluate outwards from `start`, so that each point follows an adjacent one."""
        if math.prod(map(len, axes)) > MAX_ENUMERATED:
            return
        origin = [values.index(value) for values, value in zip(axes, start, strict=True)]
        ranges = [range(-index, len(values) - index) for values, index in zip(axes, origin, strict=True)]
        for offsets in sorted(itertools.product(*ranges), key=lambda offsets: sum(map(abs, offsets)))[1:]:
            point = tuple(values[index + offset] for values, index, offset in zip(axes, origin, offsets, strict=True))
            axis = max(range(len(axes)), key=lambda axis: abs(offsets[axis]))
            inner = axes[axis][origin[axis] + offsets[axis] - (1 if offsets[axis] > 0 else -1)]
            self.get_value(point, self._replace_value(point, axis, inner))

    def _search_axis(self, start: Point, axis: int) -> None:
        lower, upper = self.bounds[axis]
        line = {start[axis]: self.values[start]}

        def evaluate(value: int, neighbor: int) -> float:
            line[value] = self.get_value(*(self._replace_value(start, axis, k) for k in (value, neighbor)))
            return line[value]

        anchors = {start[axis], *(int(end) for end in (lower, upper) if abs(end - start[axis]) <= _MAX_GRID_WIDTH)}
        is_bounded = upper - lower <= _MAX_GRID_WIDTH
        values = set(self._make_grid(axis, start[axis], _GRID_SIZE)) if is_bounded else set()
        for anchor in anchors:
            for offset in _generate_offsets(min(100 * abs(anchor) + 10_000, max(abs(anchor), _MAX_GRID_WIDTH))):
                values |= {self._clip_value(axis, anchor + offset), self._clip_value(axis, anchor - offset)}
        for side in (1, -1):
            outwards = sorted((k for k in values if side * (k - start[axis]) >= 0), reverse=side < 0)
            for neighbor, value in itertools.pairwise(outwards):
                evaluate(value, neighbor)
            # Past the scanned range, double the distance for as long as the function rises.
            last = outwards[-1]
            while not is_bounded and (value := self._clip_value(axis, 2 * last - start[axis])) != last:
                gain = evaluate(value, last) - line[last]
                if 0 <= gain < _CONVERGED_GAIN:
                    point, previous = (self._replace_value(start, axis, k) for k in (value, last))
                    self.asymptotes[point] = axis, previous
                if not gain >= _CONVERGED_GAIN:
                    break
                last = value
        while self.get_best() not in self.asymptotes and (gap := _select_gap(line)):
            evaluate(sum(gap) // 2, gap[0])

    def _make_grid(self, axis: int, center: int, size: int) -> list[int]:
        lower, upper = self.bounds[axis]
        if upper - lower > _MAX_GRID_WIDTH:
            radius = max(2 * abs(center), size)
            lower, upper = max(lower, center - radius), min(upper, center + radius)
        return [self._clip_value(axis, value) for value in np.linspace(lower, upper, size).tolist()]

    def _clip_value(self, axis: int, value: float) -> int:
        lower, upper = self.bounds[axis]
        return round(min(max(value, lower, -MAX_MAGNITUDE), upper, MAX_MAGNITUDE))

    def _replace_value(self, point: Point, axis: int, value: int) -> Point:
        return (*point[:axis], self._clip_value(axis, value), *point[axis + 1 :])


def _generate_offsets(limit: int) -> Iterator[int]:
    """Consecutive integers, then a geometric sequence."""
    offset = 0
    while offset <= limit:
        yield offset
        offset += 1 if offset < _CONSECUTIVE_COUNT else offset // 10


def _select_gap(line: dict[int, float]) -> tuple[int, int] | None:
    """The next interval to bisect, until the best points and the best local maxima have both neighbours evaluated."""
    positions = np.array(sorted(line))
    values = np.array([line[position] for position in positions.tolist()])
    ranking = np.argsort(-values, kind="stable")[: np.isfinite(values).sum()]
    padded = np.pad(values, 1, constant_values=-math.inf)
    is_maximum = (values > padded[:-2]) & (values >= padded[2:])
    for index in (*ranking[:_REFINED_COUNT], *ranking[is_maximum[ranking]][:_REFINED_MAXIMA_COUNT]):
        position = positions.item(index)
        adjacent = max(positions[max(index - 1, 0) : index + 2].tolist(), key=lambda other: abs(other - position))
        if abs(adjacent - position) > 1:
            return position, adjacent
    return None
