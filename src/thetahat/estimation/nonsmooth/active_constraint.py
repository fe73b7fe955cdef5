"""A constraint between parameters that is known only by where the log-likelihood stops being finite."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import Domain

Evaluate = Callable[[Floats], float]  # The log-likelihood at one point, or -inf.

# Fractions of a parameter's scale.
_RESOLUTION = 1e-14
_SLOPE_STEP = 1e-2
_MIN_SLOPE = 1e-8  # A constraint does not involve a parameter that moves it by less.
_BRACKET_GROWTH = 8.0


class ActiveConstraint:
    """The parameter at `index` as a function of the others: the last feasible value in its `direction`.

    Attributes:
        offset: The distance inside the constraint at which `project` puts the parameter.
        involved_indices: The parameters on which the constraint depends, and that at `index`.
    """

    def __init__(
        self, evaluate: Evaluate, theta: Floats, index: int, direction: int, domain: Domain, scales: Sequence[float]
    ) -> None:
        """`scales` has the magnitude of each parameter, and 0 for those that are fixed."""
        self.index, self.scale, self.offset = index, scales[index], 0.0
        self._evaluate, self._direction, self._domain = evaluate, direction, domain
        self._slopes = np.zeros(len(theta))
        self._last_point = theta
        origin = self.project(theta)[0]
        slopes = [self._measure_slope(origin, other, scale) for other, scale in enumerate(scales)]
        self._slopes, self._last_point = np.array(slopes), origin
        is_involved = np.abs(self._slopes) * scales > _MIN_SLOPE * self.scale
        self.involved_indices = {index, *np.flatnonzero(is_involved).tolist()}

    def compute_value(self, theta: Floats) -> float:
        return self.project(theta)[1]

    def project(self, theta: Floats) -> tuple[Floats, float]:
        """The point on the constraint that has the other parameters of `theta`, and its log-likelihood."""
        point = theta.copy()

        def evaluate(value: float) -> float:
            point[self.index] = value
            return self._evaluate(point) if self._domain.contains(value) else -math.inf

        # A linear constraint is predicted almost exactly, which leaves little to bisect.
        prediction = self._last_point[self.index] + self._slopes @ (theta - self._last_point)
        value, loglik = self._find_last_feasible_value(evaluate, float(prediction))
        point[self.index] = value
        if loglik > -math.inf:
            self._last_point = point.copy()
            if self.offset:
                loglik = evaluate(value - self._direction * self.offset)
        return point, loglik

    def _measure_slope(self, origin: Floats, other: int, scale: float) -> float:
        if other != self.index and scale:
            for step in (_SLOPE_STEP * scale, -_SLOPE_STEP * scale):
                self._last_point = origin
                point, loglik = self.project(origin + step * np.eye(len(origin))[other])
                if loglik > -math.inf:
                    return float((point - origin)[self.index] / step)
        return 0.0

    def _find_last_feasible_value(self, evaluate: Callable[[float], float], start: float) -> tuple[float, float]:
        """Bracket the constraint by ever longer steps from `start`, and bisect. A failure gives -inf."""
        resolution = max(_RESOLUTION * self.scale, 2 * math.ulp(start))
        near = start, evaluate(start)
        is_start_feasible = near[1] > -math.inf
        step = resolution * self._direction * (1 if is_start_feasible else -1)
        while ((far := (start + step, evaluate(start + step)))[1] > -math.inf) == is_start_feasible:
            if abs(step) > self.scale:
                return start, -math.inf
            near, step = far, step * _BRACKET_GROWTH
        (inside, loglik), (outside, _) = (near, far) if is_start_feasible else (far, near)
        while abs(outside - inside) > 2 * max(resolution, math.ulp(inside)):
            middle = inside / 2 + outside / 2
            if (middle_loglik := evaluate(middle)) > -math.inf:
                inside, loglik = middle, middle_loglik
            else:
                outside = middle
        return inside, loglik
