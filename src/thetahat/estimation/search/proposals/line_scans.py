"""Starting points from the values of a function along one parameter, which cost far less than runs of the solver.

A coarse scan stays near its center. Only if the function oscillates there, as it does in a frequency, does a dense scan
cover a wider range.
"""

import itertools
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.domains import REAL, Domain
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run

NEAR_LINK_RADIUS = 2.0  # For a positive parameter, a factor of 7.4.
# A real parameter of a magnitude between these may be a logarithm, so it has the same radius.
_LOG_LIKE_MAGNITUDES = (0.1, 20.0)
_LARGE_RELATIVE_RADIUS = 0.5

COARSE_POINT_COUNT = 24
_REAL_SCAN_IN_RADII = 1.9  # A real parameter's radius is only a guess at its scale.
_MIN_OSCILLATION_PEAK_COUNT = 3
_MAX_COARSE_STARTS = 2
# A peak must exceed the troughs beside it by this much, and by this fraction of its drop from the maximum.
_MIN_PROMINENCE = 0.05
_MIN_RELATIVE_PROMINENCE = 0.005

_OCTAVE_COUNT = 6  # The dense scan covers a factor of 64 on each side, or 32 times the near radius.
_CELL_POINT_COUNT = 32
_MAX_RESOLVED_PEAK_COUNT = 5  # Independent values have 10 ± 1.2 peaks in a cell.
_MAX_DENSE_STARTS = 3  # Of the highest peaks, and again of the nearest high ones on each side.
_MAX_TROUGH_STARTS = 2


class Scan(NamedTuple):
    values: Floats  # Of the parameter, in increasing order.
    logliks: Floats


class DenseScan(NamedTuple):
    starts: list[Floats]
    resolved_range: tuple[float, float] | None  # Around the center. None if even there the scan was too coarse.


def compute_near_radius(domain: Domain, magnitude: float) -> float:
    """How far a search moves a parameter's link without evidence that it must go further."""
    smallest, largest = _LOG_LIKE_MAGNITUDES
    if domain != REAL or magnitude == 0:
        return NEAR_LINK_RADIUS
    if magnitude > largest:
        return _LARGE_RELATIVE_RADIUS * magnitude
    return NEAR_LINK_RADIUS * min(magnitude / smallest, 1)


class LineScanner:
    """Scans one parameter from the end of `run`. `start` is its starting value, which gives its scale."""

    def __init__(self, problem: Problem, run: Run, name: str, start: float) -> None:
        self._objective, self._run, self._start = problem.objective, run, start
        self._index, self._domain = problem.get_index(name), problem.model.params[name]
        self._is_bounded = math.isfinite(self._domain.upper - self._domain.lower)
        # A run that found no maximum may have taken the parameter far away.
        self._center = run.theta.item(self._index) if run.converged else start
        self._radius = compute_near_radius(self._domain, max(abs(self._center), abs(start)))
        self._min_prominence = _MIN_PROMINENCE + problem.objective.get_noise_margin(run.loglik)
        self._rng = np.random.default_rng(0)

    def scan_coarsely(self) -> tuple[list[Floats], bool]:
        """Starts at the highest peaks besides that of the run, and whether the function oscillates."""
        fractions = self._draw_fractions(COARSE_POINT_COUNT)
        if self._is_bounded:
            values = self._domain.lower + fractions * (self._domain.upper - self._domain.lower)
        else:
            offsets = self._radius * (_REAL_SCAN_IN_RADII if self._domain == REAL else 1) * (2 * fractions - 1)
            values = np.array([self._domain.step_in_link(self._center, offset) for offset in offsets.tolist()])
        own_value = self._run.theta.item(self._index)
        scan = _merge_scans(self._evaluate(values), Scan(np.array([own_value]), np.array([self._run.loglik])))
        peaks = self._find_peaks(scan, include_ends=True)
        starts = [self._build_point(value) for value in scan.values[peaks] if value != own_value]
        return starts[:_MAX_COARSE_STARTS], len(self._find_peaks(scan)) >= _MIN_OSCILLATION_PEAK_COUNT

    def scan_densely(self, max_evaluations: int) -> DenseScan:
        """Bisect each cell until it has several points for each peak, all the cells of one depth before the next."""
        edges = self._list_cell_edges()
        pending = deque(
            (lower, upper, self._evaluate(lower + (upper - lower) * self._draw_fractions(_CELL_POINT_COUNT)))
            for lower, upper in itertools.pairwise(edges)
        )
        resolved_scans, evaluation_count = [], _CELL_POINT_COUNT * len(pending)
        unresolved = []
        while pending:
            lower, upper, scan = cell = pending.popleft()
            if len(self._find_peaks(scan)) <= _MAX_RESOLVED_PEAK_COUNT:
                resolved_scans.append(scan)
            elif evaluation_count >= max_evaluations:
                unresolved.append(cell)
            else:
                # Uneven spacing keeps a fast oscillation from being aliased to a slow one.
                gaps = np.diff(scan.values, append=upper)
                scan = _merge_scans(scan, self._evaluate(scan.values + gaps * self._rng.uniform(0.2, 0.8, len(gaps))))
                evaluation_count += len(gaps)
                middle = scan.values.item(len(gaps))
                pending.append((lower, middle, Scan(scan.values[: len(gaps)], scan.logliks[: len(gaps)])))
                pending.append((middle, upper, Scan(scan.values[len(gaps) :], scan.logliks[len(gaps) :])))
        scan = _merge_scans(*resolved_scans, *(scan for _, _, scan in unresolved))
        starts = self._select_starts(scan) + self._select_trough_starts(scan)
        first = max((upper for lower, upper, _ in unresolved if lower <= self._start), default=edges[0])
        last = min((lower for lower, upper, _ in unresolved if upper > self._start), default=edges[-1])
        return DenseScan(starts, (first, last) if first < last else None)

    def _list_cell_edges(self) -> list[float]:
        lower, upper = self._domain
        if self._is_bounded:
            return list(np.linspace(lower, upper, 2 * _OCTAVE_COUNT + 1).tolist())
        octaves = range(-_OCTAVE_COUNT, _OCTAVE_COUNT + 1)
        if self._domain == REAL:
            return [self._start + self._radius * np.sign(octave) * 2.0 ** (abs(octave) - 1) for octave in octaves]
        return [self._domain.step_in_link(self._start, octave * math.log(2)) for octave in octaves]

    def _select_starts(self, scan: Scan) -> list[Floats]:
        """The highest peaks may be distant aliases, so add those high ones that exceed every peak nearer the start."""
        if not len(peaks := self._find_peaks(scan, include_ends=True)):
            return []
        min_loglik = (scan.logliks[peaks[0]] + np.median(scan.logliks[peaks])) / 2
        indices = set(peaks[:_MAX_DENSE_STARTS].tolist())
        high_peaks = np.sort(peaks[scan.logliks[peaks] >= min_loglik])
        is_above = scan.values[high_peaks] > self._start
        for outwards in (high_peaks[is_above], high_peaks[~is_above][::-1]):
            is_record = scan.logliks[outwards] == np.maximum.accumulate(scan.logliks[outwards])
            indices.update(outwards[is_record][:_MAX_DENSE_STARTS].tolist())
        return [self._build_point(scan.values[index]) for index in sorted(indices, key=lambda i: -scan.logliks[i])]

    def _select_trough_starts(self, scan: Scan) -> list[Floats]:
        """If an amplitude has the wrong sign, or a phase is half a turn off, the best frequency is a deep trough."""
        inverted = Scan(scan.values, np.where(scan.logliks > -math.inf, self._run.loglik * 2 - scan.logliks, -math.inf))
        return [self._build_point(value) for value in scan.values[self._find_peaks(inverted)[:_MAX_TROUGH_STARTS]]]

    def _find_peaks(self, scan: Scan, include_ends: bool = False) -> Numbers:
        """The indices of the prominent local maxima, the highest first. Infeasible points separate no peaks."""
        indices = np.flatnonzero(scan.logliks > -math.inf)
        peaks, candidate = [], None
        trough = -math.inf if include_ends else math.inf
        for index, loglik in zip(indices.tolist(), scan.logliks[indices].tolist(), strict=True):
            if candidate is None:
                trough = min(trough, loglik)
                candidate = index if loglik > trough + self._compute_min_prominence(loglik) else None
            elif loglik > (height := scan.logliks.item(candidate)):
                candidate = index
            elif loglik < height - self._compute_min_prominence(height):
                peaks.append(candidate)
                candidate, trough = None, loglik
        if include_ends and candidate is not None:
            peaks.append(candidate)
        return np.array(sorted(peaks, key=lambda index: -scan.logliks[index]), int)

    def _compute_min_prominence(self, loglik: float) -> float:
        return self._min_prominence + _MIN_RELATIVE_PROMINENCE * max(self._run.loglik - loglik, 0)

    def _draw_fractions(self, count: int) -> Floats:
        """One point in each of `count` equal parts of the unit interval."""
        return np.asarray((np.arange(count) + self._rng.uniform(0.1, 0.9, count)) / count)

    def _evaluate(self, values: Floats) -> Scan:
        return Scan(values, self._objective.compute_values(np.array([self._build_point(value) for value in values])))

    def _build_point(self, value: float) -> Floats:
        theta = self._run.theta.copy()
        theta[self._index] = value
        return theta


def _merge_scans(*scans: Scan) -> Scan:
    values, logliks = (np.concatenate(arrays) for arrays in zip(*scans, strict=True))
    order = np.argsort(values, kind="stable")
    return Scan(values[order], logliks[order])
