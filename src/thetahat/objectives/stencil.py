"""The five-point central difference stencil: Richardson extrapolation from one step and two."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats

STENCIL_OFFSETS = (1, -1, 2, -2)  # In steps, in the order of the fields of `Stencil`.
# The departure from a parabola that still counts as smooth: relative to the second difference, and in noise levels.
_RELATIVE_PARABOLA_TOLERANCE = 2e-3
_NOISE_PARABOLA_TOLERANCE = 100


class Stencil(NamedTuple):
    """The changes in a function from its value at the center."""

    forward: float
    backward: float
    far_forward: float
    far_backward: float

    @property
    def second_difference(self) -> float:
        return self.forward + self.backward

    @property
    def far_second_difference(self) -> float:
        return self.far_forward + self.far_backward

    @property
    def even_residual(self) -> float:
        """The size of the even part's departure from a parabola."""
        return abs(self.far_second_difference - 4 * self.second_difference)

    @property
    def odd_residual(self) -> float:
        """The size of the odd part's departure from a line."""
        return abs(self.far_forward - self.far_backward - 2 * (self.forward - self.backward))

    def compute_parabola_tolerance(self, noise_level: float) -> float:
        """The bound on a residual below which the function counts as a parabola."""
        return _RELATIVE_PARABOLA_TOLERANCE * abs(self.far_second_difference) + _NOISE_PARABOLA_TOLERANCE * noise_level

    def compute_first_derivative(self, step: float = 1.0) -> float:
        return (8 * (self.forward - self.backward) - (self.far_forward - self.far_backward)) / (12 * step)

    def compute_first_derivative_error(self, step: float, noise_level: float) -> float:
        """A generous bound on the error of `compute_first_derivative`."""
        return (self.even_residual + self.odd_residual + _NOISE_PARABOLA_TOLERANCE * noise_level) / step

    def compute_second_derivative(self, step: float = 1.0) -> float:
        return (16 * self.second_difference - self.far_second_difference) / (12 * step) / step

    def compute_cross_derivative(self, a: float, b: float, first_curvature: float, second_curvature: float) -> float:
        """H_12, from the diagonal step (a, b), whose second derivative is a·a·H_11 + 2·a·b·H_12 + b·b·H_22."""
        return (self.compute_second_derivative() - a * a * first_curvature - b * b * second_curvature) / (2 * a * b)


def evaluate_stencil(evaluate: Callable[[Floats], Floats], step: Floats) -> Stencil:
    """The stencil with a vector `step`. `evaluate` gives the change in the function at each row of offsets."""
    return Stencil(*evaluate(np.outer(STENCIL_OFFSETS, step)).tolist())
