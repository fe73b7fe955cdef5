"""A dense scan of a frequency, in which the likelihood has a local maximum for every cycle over the data's range."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.numerics import find_distinct_values
from thetahat.estimation.initialization.located_rows import get_located_blocks
from thetahat.estimation.initialization.periodogram import compute_periodogram
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run, rank_by_loglik
from thetahat.estimation.search.search_errors import build_search_error
from thetahat.estimation.tolerances import BOUNDARY_LOGLIK_TOLERANCE
from thetahat.family.features import Oscillation
from thetahat.models.component_names import list_component_names

# The periodogram's trend absorbs oscillations this slow, so they get a profile. In cycles over the data's range.
_LOW_CYCLE_COUNTS = np.arange(1, 33) / 4
_PEAK_BATCH_ENDS = (2, 4, 8, 16, 24)
_QUARTER_TURNS = np.arange(-4, 5)
_FRINGE_STEPS = np.array([-16, -4, -2, -1, 1, 2, 4, 16])
_RUNS_PER_PEAK = 2
_MAX_GAIN_PER_POWER = 2.0  # A waveform with harmonics gains more than a sinusoid.
# Noise peaks are exponentially distributed. If this many are within the margin of the highest maximum, then a scan
# ten times as wide has at least a 10% chance of a higher one.
_NOISE_PEAK_COUNT, _NOISE_MARGIN = 8, 6.7


class FrequencyScan:
    """The scan of one oscillation. `names` maps its family's parameters to those of the model."""

    def __init__(self, problem: Problem, oscillation: Oscillation, names: Mapping[str, str], name: str) -> None:
        self._problem, self._oscillation, self._names = problem, oscillation, names
        self._power = oscillation.frequency.powers[name]
        self.name = names[name]
        blocks = get_located_blocks(problem)
        times = oscillation.compute_time(np.concatenate([[], *(block.midpoints for block in blocks)]))
        weights = np.concatenate([[], *(block.row_weights for block in blocks)])
        self._times, self._weights = times[np.isfinite(times)], weights[np.isfinite(times)]
        self.time_range = float(np.ptp(self._times)) if len(self._times) else 0.0

    def list_low_values(self, theta: Floats) -> Floats:
        """The parameter's values for the slowest oscillations."""
        return self._convert_to_values(theta, math.tau * _LOW_CYCLE_COUNTS / self.time_range)

    def maximize(self, theta: Floats, known_run: Run) -> list[Run]:
        """Runs from the periodogram's peaks, until the rest are too weak to matter. `theta` has the other values."""
        min_frequency, max_frequency = self._find_frequency_range(theta)
        multiples = (1, 2) if self._oscillation.has_double_frequency else (1,)
        periodogram = compute_periodogram(self._times, self._weights, min_frequency, max_frequency * multiples[-1])
        runs = self._maximize_from_fringes(known_run)
        peak_logliks: list[float] = []
        for stop in _PEAK_BATCH_ENDS:
            for frequency in periodogram.frequencies[len(peak_logliks) : stop].tolist():
                peak_runs = [run for m in multiples for run in self._maximize_near(theta, frequency / m)]
                peak_logliks.append(max((run.loglik for run in peak_runs), default=-math.inf))
                runs += peak_runs
            if stop >= len(periodogram.powers):
                break
            best_loglik = max(known_run.loglik, *peak_logliks)
            if min(peak_logliks) + _MAX_GAIN_PER_POWER * periodogram.powers[stop] < best_loglik:
                break
        is_range_covered = periodogram.max_frequency >= max_frequency * (1 - 1e-9)
        if not is_range_covered and max(peak_logliks, default=0) < known_run.loglik + BOUNDARY_LOGLIK_TOLERANCE:
            self._require_distinct_maximum(known_run, peak_logliks)
        return runs

    def _require_distinct_maximum(self, best: Run, peak_logliks: list[float]) -> None:
        if sum(loglik > best.loglik - _NOISE_MARGIN for loglik in peak_logliks) >= _NOISE_PEAK_COUNT:
            cause = f"It has many maxima of similar height in {self.name}, whose range is too wide to scan"
            raise build_search_error(self._problem, best, cause, f"Declare a narrower range for {self.name}.")

    def _find_frequency_range(self, theta: Floats) -> tuple[float, float]:
        """Within the parameter's bounds, and below the Nyquist frequency of values that are rounded or discrete."""
        lower, upper = self._problem.get_bounds(self.name)
        magnitudes = np.array([0.0 if lower < 0 < upper else min(abs(lower), abs(upper)), max(abs(lower), abs(upper))])
        with np.errstate(divide="ignore"):
            min_frequency, max_frequency = sorted(self._compute_unit_frequency(theta) * magnitudes**self._power)
        nyquist_frequency = math.pi / np.diff(find_distinct_values(self._times)).min()
        return min_frequency, min(
            max_frequency, nyquist_frequency
        ) if nyquist_frequency > min_frequency else max_frequency

    def _get_params(self, theta: Floats) -> dict[str, float]:
        return {name: theta[self._problem.get_index(model_name)] for name, model_name in self._names.items()}

    def _compute_unit_frequency(self, theta: Floats) -> float:
        """The frequency at which the scanned parameter is 1."""
        theta = theta.copy()
        theta[self._problem.get_index(self.name)] = 1.0
        return self._oscillation.frequency.evaluate(self._get_params(theta))

    def _convert_to_values(self, theta: Floats, frequencies: Floats) -> Floats:
        """The parameter's values, within its bounds, that give these frequencies."""
        lower, upper = self._problem.get_bounds(self.name)
        magnitudes = (frequencies[frequencies > 0] / self._compute_unit_frequency(theta)) ** (1 / self._power)
        values = np.concatenate([magnitudes, -magnitudes])
        return np.asarray(values[(lower < values) & (values < upper)])

    def _build_points(self, theta: Floats, frequencies: Floats) -> Floats:
        values = self._convert_to_values(theta, frequencies)
        points = np.tile(theta, (len(values), 1))
        points[:, self._problem.get_index(self.name)] = values
        return points

    def _maximize_near(self, theta: Floats, frequency: float) -> list[Run]:
        """A peak does not give the phase. Without a parameter for that, a small change in frequency sets it."""
        if points := [
            shifted
            for point in self._build_points(theta, np.array([frequency]))
            for shifted in self._shift_phase(point)
        ]:
            starts = np.array(points)
        else:
            quarter_turn = math.pi / 2 / max(float(np.abs(self._times).max()), self.time_range)
            starts = self._build_points(theta, frequency + quarter_turn * _QUARTER_TURNS)
        if not len(starts):
            return []
        order = np.argsort(-self._problem.objective.compute_values(starts), kind="stable")
        return rank_by_loglik(self._problem.maximize(starts[order[:_RUNS_PER_PEAK]]))

    def _shift_phase(self, theta: Floats) -> Iterator[Floats]:
        """`theta` at each feasible quarter turn of a free phase parameter."""
        for name, slope in self._oscillation.phase_slopes.items():
            if self._names.get(name) in self._problem.free_names and slope.powers.keys() <= self._names.keys():
                lower, upper = self._problem.get_bounds(self._names[name])
                index = self._problem.get_index(self._names[name])
                for value in theta[index] + _QUARTER_TURNS[1:-1] * math.pi / 2 / slope.evaluate(
                    self._get_params(theta)
                ):
                    if lower < value < upper:
                        yield np.concatenate([theta[:index], [value], theta[index + 1 :]])
                return

    def _maximize_from_fringes(self, run: Run) -> list[Run]:
        """Far from time 0, one peak of the periodogram holds many maxima, whose phases differ by whole turns."""
        mean_time = abs(float(np.average(self._times, weights=self._weights)))
        if mean_time < self.time_range or not run.converged:
            return []
        frequency = self._oscillation.frequency.evaluate(self._get_params(run.theta))
        starts = self._build_points(run.theta, frequency + math.tau / mean_time * _FRINGE_STEPS)
        return self._problem.maximize(starts) if len(starts) else []


def list_frequency_scans(problem: Problem) -> Iterator[FrequencyScan]:
    """One for each oscillation that has a free frequency, the same for all rows."""
    for family, names in list_component_names(problem.model):
        for oscillation in family.hints.oscillations:
            powers = oscillation.frequency.powers
            free_names = [name for name in powers if names.get(name) in problem.free_names]
            if free_names and powers.keys() <= names.keys():
                scan = FrequencyScan(problem, oscillation, names, free_names[0])
                if scan.time_range > 0:
                    yield scan
