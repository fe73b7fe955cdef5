"""Parameter domains with their link functions, and supports of data."""

import math
from typing import Any, NamedTuple

import numpy as np


class Domain(NamedTuple):
    """The open interval of a parameter's values, which determines its link: identity, log or logit."""

    lower: float = -math.inf
    upper: float = math.inf

    def contains(self, value: float) -> bool:
        return self.lower < value < self.upper

    def link(self, value: Any) -> Any:
        """Map a number or array from the domain to the real line."""
        with np.errstate(all="ignore"):
            if math.isinf(self.lower):
                return value if math.isinf(self.upper) else -np.log(self.upper - value)
            return np.log(value - self.lower) - (0 if math.isinf(self.upper) else np.log(self.upper - value))

    def inverse_link(self, theta: Any) -> Any:
        """Map a number or array from the real line to the domain."""
        with np.errstate(all="ignore"):
            if math.isinf(self.lower):
                return theta if math.isinf(self.upper) else self.upper - np.exp(-theta)
            if math.isinf(self.upper):
                return self.lower + np.exp(theta)
            return self.lower + (self.upper - self.lower) / (1 + np.exp(-theta))

    def inverse_link_derivative(self, value: Any) -> Any:
        """Return d(value)/d(theta) at `value`, where theta = link(value)."""
        if math.isinf(self.lower):
            return np.ones_like(value) if math.isinf(self.upper) else self.upper - value
        if math.isinf(self.upper):
            return value - self.lower
        return (value - self.lower) * ((self.upper - value) / (self.upper - self.lower))

    def step_in_link(self, value: float, step: float) -> float:
        """Return inverse_link(link(value) + step), without the rounding error of the round trip."""
        lower, upper = self
        if math.isinf(lower):
            return value + step if math.isinf(upper) else upper - (upper - value) * math.exp(-step)
        lower_distance = (value - lower) * math.exp(step)
        if math.isinf(upper):
            return lower + lower_distance
        denominator = lower_distance + (upper - value)
        if denominator == 0:
            denominator = 1
        return lower + (upper - lower) * lower_distance / denominator

    def format_link(self, name: str) -> str:
        """Format the link of the parameter `name`, such as "log(scale)"."""
        lower_distance = name
        if self.lower != 0:
            sign = "-" if self.lower > 0 else "+"
            lower_distance = f"{name} {sign} {abs(self.lower):g}"
        upper_distance = f"{self.upper:g} - {name}"
        if math.isinf(self.lower):
            return name if math.isinf(self.upper) else f"-log({upper_distance})"
        if math.isinf(self.upper):
            return f"log({lower_distance})"
        return f"logit({name})" if self == (0, 1) else f"log(({lower_distance})/({upper_distance}))"

    def describe(self, name: str) -> str:
        return Support(self.lower, self.upper).describe(name)


REAL = Domain()
POSITIVE = Domain(0.0)
PROBABILITY = Domain(0.0, 1.0)


class Support(NamedTuple):
    """The union of a family's supports over all parameter values."""

    lower: float = -math.inf
    upper: float = math.inf
    is_closed: bool = False
    is_discrete: bool = False
    is_circular: bool = False

    def describe(self, name: str = "x") -> str:
        less_sign, greater_sign = ("<=", ">=") if self.is_closed else ("<", ">")
        if math.isinf(self.upper):
            return name if math.isinf(self.lower) else f"{name} {greater_sign} {self.lower:g}"
        if math.isinf(self.lower):
            return f"{name} {less_sign} {self.upper:g}"
        return f"{self.lower:g} {less_sign} {name} {less_sign} {self.upper:g}"


REAL_LINE = Support()
POSITIVE_REALS = Support(0.0)
NONNEGATIVE_REALS = Support(0.0, is_closed=True)
UNIT_INTERVAL = Support(0.0, 1.0)
CIRCLE = Support(-math.pi, math.pi, is_closed=True, is_circular=True)
COUNTS = Support(0.0, is_closed=True, is_discrete=True)
POSITIVE_COUNTS = Support(1.0, is_closed=True, is_discrete=True)
