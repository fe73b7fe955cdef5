"""A scan of the location and width of a peak, in which the likelihood has a local maximum at every cluster of rows."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import Domain
from thetahat.estimation.initialization.misfit_windows import find_misfit_windows
from thetahat.estimation.initialization.perturbation import perturb_parameter
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.family.features import Peak

_WINDOW_COUNT = 20
_MAX_GAIN_DEFICIT = 5.0  # A window whose gain is further below the first's would not fit better with a peak's shape.
_RUN_COUNT = 8
# Steps in an amplitude's link: from the middle of its range, since its units are unknown, and then from the best.
_COARSE_STEPS, _FINE_STEPS = range(-20, 21, 4), (-2, -1, 0, 1, 2)
_CHANCE_GAIN_MARGIN = 3.0  # Chance hardly gives a window a gain above log(n) plus this.
_DECISIVE_GAIN_RATIO = 2.0  # A fitted peak that gains this many times as much cannot lose to such a window.
# Peaks that overlap the fitted one, as its shift and its width, both in units of the fitted width.
_NEARBY_SHAPES = ((0, 3), (0, 0.3), (-0.7, 0.3), (0.7, 0.3))
_BOUND_MARGIN = 0.01  # A value outside its range is moved this far inside, as a fraction of the bound or the range.


class PeakScan:
    """The scan of one peak. `names` maps its family's parameters to those of the model."""

    def __init__(self, problem: Problem, peak: Peak, names: Mapping[str, str]) -> None:
        self._problem, self._may_be_dip, self._location = problem, peak.may_be_dip, names[peak.location]
        free_names = {name: model_name for name, model_name in names.items() if model_name in problem.free_names}
        self._width_powers = {free_names[name]: p for name, p in peak.width_powers.items() if name in free_names}
        self._amplitude_names = [free_names[name] for name in peak.amplitude_names if name in free_names]

    def maximize(self, theta: Floats, known_run: Run) -> list[Run]:
        """Runs from the windows that `known_run` fits worst, and from peaks beside its own. `theta` has the rest."""
        problem = self._problem
        windows = find_misfit_windows(problem, known_run.theta, _WINDOW_COUNT, self._may_be_dip, self._find_min_width())
        min_gain = max(self._find_min_gain(known_run), windows[0].gain - _MAX_GAIN_DEFICIT) if windows else 0
        shapes = [(window.values.mean(), window.values.std()) for window in windows if window.gain > min_gain]
        for name, power in self._width_powers.items():
            location, width = theta[problem.get_index(self._location)], abs(theta[problem.get_index(name)]) ** power
            shapes += [(center, width) for center, _ in shapes[:1]]  # Another peak may share the width.
            shapes += [(location + shift * width, ratio * width) for shift, ratio in _NEARBY_SHAPES]
        if not shapes:
            return []
        starts = np.array([self._place_peak(theta, *shape) for shape in shapes])
        order = np.argsort(-problem.objective.compute_values(starts), kind="stable")
        return problem.maximize(starts[order[:_RUN_COUNT]])

    def _find_min_gain(self, run: Run) -> float:
        """The gain that a window needs to be tried. Beside a strong peak, chance clusters are not."""
        problem = self._problem
        if not (run.converged and self._amplitude_names):
            return 0.0
        chance_gain = math.log(problem.objective.n) + _CHANCE_GAIN_MARGIN
        name = self._amplitude_names[0]
        # The amplitude's Wald statistic, which allows for the other parameters, is about twice the peak's gain.
        peak_gain = (run.theta[problem.get_index(name)] / run.se.get(name, math.inf)) ** 2 / 2
        return chance_gain if peak_gain > _DECISIVE_GAIN_RATIO * chance_gain else 0.0

    def _find_min_width(self) -> float:
        with np.errstate(divide="ignore"):
            widths = [np.maximum(self._problem.get_bounds(name), 0) ** p for name, p in self._width_powers.items()]
        return float(max((width_range.min() for width_range in widths), default=0.0))

    def _place_peak(self, theta: Floats, location: float, width: float) -> Floats:
        """Give the peak this location and width, and then the best of a grid of amplitudes."""
        problem, theta = self._problem, theta.copy()
        width = max(width, 0.5 * problem.model.support.is_discrete)
        values = {name: np.float64(width) ** (1 / power) for name, power in self._width_powers.items()}
        for name, value in (values | {self._location: np.float64(location)}).items():
            theta[problem.get_index(name)] = _move_inside(float(value), *problem.get_bounds(name))
        for name in self._amplitude_names:
            middle, index = theta.copy(), problem.get_index(name)
            middle[index] = Domain(*problem.get_bounds(name)).inverse_link(np.float64(0))
            theta = self._choose_step(self._choose_step(middle, name, _COARSE_STEPS), name, _FINE_STEPS)
        return theta

    def _choose_step(self, theta: Floats, name: str, steps: Iterable[float]) -> Floats:
        points = np.array([perturb_parameter(self._problem, theta, name, step, 1.0) for step in steps])
        return np.asarray(points[self._problem.objective.compute_values(points).argmax()])


def _move_inside(value: float, lower: float, upper: float) -> float:
    if lower < value < upper or math.isnan(value):
        return value
    bound, direction = (lower, 1) if value <= lower else (upper, -1)
    return bound + direction * _BOUND_MARGIN * min(abs(bound) or 1.0, upper - lower)
