"""Detect the small, sparse discontinuities that an adaptive method, such as an ODE solver, leaves in a function.

Between two jumps the function is smooth, so short differences find no noise. Yet a jump can stop the solver, or distort
the curvature beside it. So the function is examined over a few standard errors, the scale on which it is used.
"""

import math
from collections.abc import Callable

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.objectives.noise import NODES, POLYNOMIAL_DEGREE
from thetahat.objectives.stencil import STENCIL_OFFSETS, Stencil

_TARGET_DROP = 2.0  # At the ends of the window, which are then two standard errors from its center.
_DROP_TOLERANCE_FACTOR = 2
_MAX_WIDTH_ADJUSTMENTS = 8
_MAX_WIDTH_GROWTH = 30
# Limits on the root mean square residual. A smaller one has no effect, and a larger one is a feature of the model.
_MIN_RESIDUAL = 1e-5
_MAX_RESIDUAL = 0.06
_BISECTION_COUNT = 16
_MIN_JUMP_IN_RESIDUALS = 0.1
_BISECTED_INTERVAL_COUNT = 2

# The second difference of a step that spans jumps, in noise levels. Up to a few standard errors it can be generous.
_PREFERRED_DIFFERENCE, _MIN_DIFFERENCE = 1e4, 1500
_MAX_PREFERRED_DIFFERENCE = 8.0
_DIFFERENCE_PER_CHANGE = 0.05  # Jumps grow with the gradient, so a step is at least a tenth of the Newton step.
_DIFFERENCE_TOLERANCE_FACTOR = 2.5
_MAX_STEP_ADJUSTMENTS = 6
_MAX_STEP_FACTOR = 8


def measure_jump_level(evaluate: Callable[[Floats], Floats], step: float, max_offset: float) -> float:
    """The noise level that the jumps near a maximum amount to, or 0 if there are none.

    `evaluate` gives the change in the function at offsets up to `max_offset`, and `step` is a first offset to try.
    """
    if (half_width := _find_half_width(evaluate, step, max_offset)) is None:
        return 0.0
    offsets = 2 * half_width * NODES
    values = evaluate(offsets)
    if not np.isfinite(values).all():
        return 0.0
    trend = np.polynomial.Polynomial.fit(offsets, values, POLYNOMIAL_DEGREE)
    residuals = values - trend(offsets)
    residual = math.sqrt(residuals @ residuals / (len(NODES) - POLYNOMIAL_DEGREE - 1))
    if not _MIN_RESIDUAL < residual < _MAX_RESIDUAL:
        return 0.0

    def has_jump(index: int) -> bool:
        """Bisection keeps the change across a jump, whereas that across a kink or a curve vanishes."""
        (lower, upper), (lower_residual, upper_residual) = offsets[index : index + 2], residuals[index : index + 2]
        for _ in range(_BISECTION_COUNT):
            middle = (lower + upper) / 2
            middle_residual = evaluate(np.array([middle])).item() - trend(middle)
            if abs(middle_residual - lower_residual) > abs(upper_residual - middle_residual):
                upper, upper_residual = middle, middle_residual
            else:
                lower, lower_residual = middle, middle_residual
            if not _MIN_JUMP_IN_RESIDUALS * residual < abs(upper_residual - lower_residual) < math.inf:
                return False
        return True

    steepest_indices = np.argsort(-np.abs(np.diff(residuals)))[:_BISECTED_INTERVAL_COUNT].tolist()
    return residual / 3 if any(map(has_jump, steepest_indices)) else 0.0


def span_jumps(
    evaluate: Callable[[Floats], Floats], step: float, max_step: float, level: float
) -> tuple[float, Stencil]:
    """Adjust `step` until its second difference is far above jumps of the noise `level`. Return it with its stencil."""
    min_target = max(min(_PREFERRED_DIFFERENCE * level, _MAX_PREFERRED_DIFFERENCE), _MIN_DIFFERENCE * level)
    next_step = min(step, max_step)
    for _ in range(_MAX_STEP_ADJUSTMENTS):
        step = next_step
        stencil = Stencil(*evaluate(step * np.array(STENCIL_OFFSETS)).tolist())
        ratio = math.inf
        if math.isfinite(sum(stencil)):
            target = max(min_target, _DIFFERENCE_PER_CHANGE * abs(stencil.forward - stencil.backward))
            ratio = abs(stencil.second_difference) / target
        next_step = min(step / math.sqrt(np.clip(ratio, _MAX_STEP_FACTOR**-2, _MAX_STEP_FACTOR**2)), max_step)
        if 1 / _DIFFERENCE_TOLERANCE_FACTOR < ratio < _DIFFERENCE_TOLERANCE_FACTOR or next_step == step:
            break
    return step, stencil


def _find_half_width(evaluate: Callable[[Floats], Floats], offset: float, max_offset: float) -> float | None:
    """The offset at which the mean drop on the two sides is near its target, if there is one up to `max_offset`."""
    for _ in range(_MAX_WIDTH_ADJUSTMENTS):
        offset = min(offset, max_offset)
        ratio = -float(evaluate(np.array([offset, -offset])).mean()) / _TARGET_DROP
        if 1 / _DROP_TOLERANCE_FACTOR < ratio < _DROP_TOLERANCE_FACTOR:
            return offset
        if ratio == math.inf or (ratio < 1 and offset == max_offset):
            break
        offset /= math.sqrt(max(ratio, _MAX_WIDTH_GROWTH**-2))
    return None
