"""Special functions that are short combinations of the others."""

import math

from thetahat.compiler.jit import compile_helper
from thetahat.compiler.special.elementary import softplus
from thetahat.compiler.special.incomplete import log_beta_tail


@compile_helper
def log_blend(odds: float, shift: float) -> float:
    """log((1 + odds·exp(shift))/(1 + odds)), with its relative precision near shift = 0."""
    relative_change = odds / (1.0 + odds) * math.expm1(shift)
    if -0.5 < relative_change < 1e300:
        return math.log1p(relative_change)
    return softplus(math.log(odds) + shift) - math.log1p(odds)


@compile_helper
def log_student_tail(half_df: float, t: float) -> tuple[float, float, float]:
    """log P(T > t) for Student's t, and its first two derivatives in the log of the degrees of freedom."""
    log_two_sided, d1, _, d2, _, _ = log_beta_tail(half_df, 0.5, -2.0 * math.log(abs(t)))
    if t >= 0.0:
        return log_two_sided - math.log(2.0), d1, d2
    tail_probability = 0.5 * math.exp(log_two_sided)
    if tail_probability == 0.0:
        return 0.0, 0.0, 0.0
    odds = tail_probability / (1.0 - tail_probability)
    return math.log1p(-tail_probability), -odds * d1, -odds * (d2 + d1 * d1 / (1.0 - tail_probability))
