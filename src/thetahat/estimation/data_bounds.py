"""The bounds that the data put on a parameter which moves an end of the support."""

import math
from collections.abc import Mapping

import numpy as np

from thetahat.core.errors import DataError
from thetahat.data.blocks import CensoringType, ObservationBlock
from thetahat.distributions import probabilities
from thetahat.family.kernels import Breakpoint
from thetahat.models.model import Model

Bounds = Mapping[str, tuple[float, float]]

_UNBOUNDED = (-math.inf, math.inf)
_PROBE_STEP = 1e-6  # A relative step in x, which shows the direction in which the parameter moves the end.
_MAX_ROUNDING_STEPS = 8


def compute_data_bounds(model: Model, blocks: list[ObservationBlock], fixed: Mapping[str, float]) -> Bounds:
    """For each such free parameter, the values at which the support holds all the data."""
    innermost_ends = _find_innermost_ends(blocks)
    bounds: dict[str, tuple[float, float]] = {}
    for end in model.structure.breakpoints:
        if end.role in innermost_ends:
            lower, upper = bounds.get(end.name, model.params[end.name])
            feasible_lower, feasible_upper = _find_feasible_values(model.response, end, innermost_ends[end.role])
            bounds[end.name] = max(lower, feasible_lower), min(upper, feasible_upper)
    for name, (lower, upper) in bounds.items():
        is_nonempty = lower < upper or (lower == upper and model.params[name].contains(lower))
        if not (is_nonempty and lower <= fixed.get(name, lower) <= upper):
            subject = f"the fixed {name} = {fixed[name]:g}" if name in fixed else f"any value of {name}"
            raise DataError(f"The data do not all lie within the support for {subject}.")
    return {name: ends for name, ends in bounds.items() if name not in fixed}


def _find_innermost_ends(blocks: list[ObservationBlock]) -> dict[str, float]:
    """The greatest lower end and the least upper end of a support in which every row is possible."""
    lower, upper = math.inf, -math.inf
    for block in blocks:
        if block.is_truncation:
            continue
        if block.censoring_type is not CensoringType.RIGHT_CENSORED:
            lower = min(lower, block.extent.min if block.upper is None else float(block.upper.min()))
        if block.censoring_type is not CensoringType.LEFT_CENSORED:
            upper = max(upper, block.extent.max)
    return {"lower": lower, "upper": upper}


def _find_feasible_values(model: Model, end: Breakpoint, x: float) -> tuple[float, float]:
    """The values of the parameter that keep this `end` of the support from passing x."""
    is_upper = end.role == "upper"
    if math.isinf(x):
        return _UNBOUNDED
    if end.value is None:  # The parameter is the end itself.
        return (x, math.inf) if is_upper else (-math.inf, x)
    outwards = 1.0 if is_upper else -1.0
    points = np.array([x, x + outwards * (_PROBE_STEP * abs(x) or _PROBE_STEP)])
    value, feasible_value = probabilities.compute_breakpoint_values(end, points).tolist()
    feasible_side = math.copysign(math.inf, feasible_value - value)
    theta = np.ones(len(model.params))
    for _ in range(_MAX_ROUNDING_STEPS):  # Rounding may leave the end just past x.
        theta[list(model.params).index(end.name)] = value
        lower_end, upper_end = model.compute_support_bounds(theta)
        if (upper_end >= x) if is_upper else (lower_end <= x):
            return min(value, feasible_side), max(value, feasible_side)
        sensitivity = abs((feasible_value - value) / (points[1] - x))
        value += math.copysign(math.ulp(max(abs(value), abs(x) * sensitivity)), feasible_side)
    return _UNBOUNDED  # The end never comes as far as x.
