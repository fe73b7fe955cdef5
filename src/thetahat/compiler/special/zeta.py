"""The logarithm of the Hurwitz zeta function."""

import math

from thetahat.compiler.jit import compile_helper
from thetahat.compiler.special.gamma import BERNOULLI

_EULER_MACLAURIN = tuple(
    bernoulli_number / math.factorial(2 * k) for k, bernoulli_number in enumerate(BERNOULLI, start=1)
)
_MAX_TERMS = 100  # By then the terms are negligible or the Euler-Maclaurin formula applies.
_ASYMPTOTIC_MARGIN = 10.0  # The Euler-Maclaurin formula is used once q exceeds s by this much.
_TOLERANCE = 1e-17  # Below the relative precision of a float.


@compile_helper
def _compute_remainder(s: float, q: float) -> tuple[float, float, float]:
    """q^s ζ(s, q) and its two derivatives in s, for q >= s + 10."""
    pole_term = 1.0 / (s - 1.0)
    value = q * pole_term + 0.5
    d1 = -q * pole_term * pole_term
    d2 = 2.0 * q * pole_term * pole_term * pole_term
    # s (s + 1) ... last_factor / q^(number of factors), with the derivatives of its logarithm.
    last_factor = s
    rising_factorial = s / q
    log_d1 = 1.0 / s
    log_d2 = -1.0 / (s * s)
    for coefficient in _EULER_MACLAURIN:
        term = coefficient * rising_factorial
        value += term
        d1 += term * log_d1
        d2 += term * (log_d1 * log_d1 + log_d2)
        for _ in range(2):
            last_factor += 1.0
            rising_factorial *= last_factor / q
            log_d1 += 1.0 / last_factor
            log_d2 -= 1.0 / (last_factor * last_factor)
    return value, d1, d2


@compile_helper
def log_hurwitz(s: float, q: float) -> tuple[float, float, float]:
    """log ζ(s, q) and its two derivatives in s, for s > 1 and q >= 1."""
    if not (s >= 1.0 and q > 0.0):
        return math.nan, math.nan, math.nan
    if s == 1.0:
        return math.inf, -math.inf, math.inf

    # Terms are taken relative to the first, which `relative_sum` omits so that log1p keeps its precision.
    # The derivatives are the mean and variance of log_ratio = log((q + k) / q) under these weights.
    relative_sum = first_moment = second_moment = 0.0
    for k in range(1, _MAX_TERMS):
        log_ratio = math.log1p(k / q)
        weight = math.exp(-s * log_ratio)
        is_asymptotic = q + k >= s + _ASYMPTOTIC_MARGIN
        value, d1, d2 = _compute_remainder(s, q + k) if is_asymptotic else (1.0, 0.0, 0.0)
        relative_sum += weight * value
        first_moment += weight * (log_ratio * value - d1)
        second_moment += weight * (log_ratio * (log_ratio * value - 2.0 * d1) + d2)
        if is_asymptotic or weight * log_ratio * log_ratio <= _TOLERANCE * second_moment:
            break
    mean = first_moment / (1.0 + relative_sum)
    log_q = math.log(q)
    return (
        math.log1p(relative_sum) - (0.0 if q == 1.0 else s * log_q),
        -log_q - mean,
        second_moment / (1.0 + relative_sum) - mean * mean,
    )
