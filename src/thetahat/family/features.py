"""Features of a density that give its likelihood many local maxima, and so need their own starting values."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from thetahat.core.arrays import Floats


class Monomial(NamedTuple):
    """A number times powers of the parameters. Only its magnitude is used."""

    coefficient: float
    powers: Mapping[str, float]

    def evaluate(self, params: Mapping[str, float]) -> float:
        return self.coefficient * math.prod(abs(params[name]) ** power for name, power in self.powers.items())


class Oscillation(NamedTuple):
    """A periodic function of frequency·time(x) + phase, where the angular frequency depends on the parameters."""

    frequency: Monomial
    compute_time: Callable[[Floats], Floats]
    phase_slopes: Mapping[str, Monomial]  # The derivative of the phase in each parameter that only shifts it.
    has_double_frequency: bool  # Whether the density may repeat at twice that frequency, as cos² does.


class Peak(NamedTuple):
    """A term of a sum that is concentrated around a location parameter."""

    location: str
    width_powers: Mapping[str, float]  # The peak's width is about a parameter to this power.
    amplitude_names: tuple[str, ...]  # The term's other parameters.
    may_be_dip: bool  # Whether the term can be negative.
