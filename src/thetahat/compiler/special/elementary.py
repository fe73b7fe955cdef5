"""Elementary functions, without branches, tables or libm, so that loops over them are vectorised.

Both sides of a `select` are computed, so the side not taken may be infinite or NaN. Comparisons are written so
that NaN selects the side that propagates it.
"""

import math

import numpy as np

from thetahat.compiler.jit import compile_inlined
from thetahat.compiler.special.instructions import from_bits, polynomial, select, to_bits

_LN2 = math.log(2.0)
_LN2_HIGH = 0.693145751953125  # Cody-Waite reduction: integer multiples of the high part are exact.
_LN2_LOW = 1.4286068203094173e-06
_LOG2_E = 1.0 / _LN2
# Adding this rounds to an integer and leaves it, plus twice the exponent bias, in the lowest bits.
_ROUNDING_SHIFT = 1.5 * 2.0**52 + 2046.0

_SMALLEST_NORMAL = 2.0**-1022
_TWO_54 = 2.0**54
_TWO_52 = 2.0**52
_TWO_52_BITS = np.float64(_TWO_52).view(np.uint64)
_SQRT_HALF_BITS = np.float64(math.sqrt(0.5)).view(np.uint64)
_SQRT_HALF_TO_ONE_BITS = np.float64(1.0).view(np.uint64) - _SQRT_HALF_BITS
_MANTISSA_MASK = np.uint64(2**52 - 1)

# Each polynomial interpolates its function at the Chebyshev points (first kind) of its interval.
# (e^r - 1 - r) / r² for |r| <= log(2) / 2:
_EXP_RADIUS = _LN2 / 2.0
_EXP_COEFFICIENTS = (
    0.5000000000000001,
    0.16666666666666669,
    0.041666666666624164,
    0.008333333333330065,
    0.0013888888917196719,
    0.00019841269863040545,
    2.4801521322368692e-05,
    2.7557268480310024e-06,
    2.7620075879983367e-07,
    2.5100375832561234e-08,
)
# 2 (atanh(s) - s) / s³ as a polynomial in s², for |s| <= 3 - 2√2:
_ATANH_RADIUS = 3.0 - 2.0 * math.sqrt(2.0)
_ATANH_COEFFICIENTS = (
    0.666666666666667,
    0.39999999999899505,
    0.28571428625975487,
    0.2222221113479508,
    0.18182889125261723,
    0.15331721600556042,
    0.14616449685043406,
)


# π in parts whose multiples up to 2^23 are exact, and Taylor's series of (sin(r) - r) / r³ for |r| <= π / 2.
_PI_HIGH, _PI_MIDDLE, _PI_LOW = 3.141592651605606, 1.9841871583270443e-09, 1.034036596358821e-18
_SIN_COEFFICIENTS = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(1, 11))

_EXP_UNDERFLOW = -746.0  # e^x is zero below this.
_EXP_OVERFLOW = 710.0  # e^x is infinite above this.
_DOUBLE_EXP_UNDERFLOW = 7.0  # exp(-e^t) is zero above this.
_LOG_NEGLIGIBLE = -40.0  # Below this, 1 + e^t rounds to 1.
_MIN_ASYMPTOTIC_ASINH = 1e17  # Above this, asinh(x) rounds to log(2x).
_MAX_SIN_ARGUMENT = 1e15  # Above this, the spacing of floats is a sizeable part of the period.


@compile_inlined
def _split_exp(x: float) -> tuple[float, float, float]:
    """Split e^x as (1 + remainder) * scale1 * scale2. A single scale could not reach the subnormals or 2^1024."""
    x = select(x < _EXP_UNDERFLOW, _EXP_UNDERFLOW, x)
    x = select(x > _EXP_OVERFLOW, _EXP_OVERFLOW, x)
    rounded = x * _LOG2_E + _ROUNDING_SHIFT
    k = rounded - _ROUNDING_SHIFT
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    exponent = to_bits(rounded)
    half_exponent = exponent >> 1
    return (
        r + r * r * polynomial(r, _EXP_COEFFICIENTS),
        from_bits(half_exponent << 52),
        from_bits((exponent - half_exponent) << 52),
    )


@compile_inlined
def exp(x: float) -> float:
    remainder, scale1, scale2 = _split_exp(x)
    return (remainder * scale1 + scale1) * scale2


@compile_inlined
def expm1(x: float) -> float:
    remainder, scale1, scale2 = _split_exp(x)
    power = scale1 * scale2
    return select(x > 700.0, exp(x), remainder * power + (power - 1.0))


@compile_inlined
def log(x: float) -> float:
    is_subnormal = x < _SMALLEST_NORMAL
    # x = 2^k (1 + f) with 1 + f between √½ and √2. AVX2 cannot convert k from an integer, hence the 2^52.
    bits = to_bits(select(is_subnormal, x * _TWO_54, x)) + _SQRT_HALF_TO_ONE_BITS
    k = from_bits((bits >> 52) | _TWO_52_BITS) - select(is_subnormal, _TWO_52 + 1077.0, _TWO_52 + 1023.0)
    f = from_bits((bits & _MANTISSA_MASK) + _SQRT_HALF_BITS) - 1.0
    # log(1 + f) = 2 atanh(s), and 2s = f - sf.
    s = f / (2.0 + f)
    value = k * _LN2 + (f - s * (f - s * s * polynomial(s * s, _ATANH_COEFFICIENTS)))
    return select(x <= 0.0, select(x == 0.0, -math.inf, math.nan), select(x < math.inf, value, x))


@compile_inlined
def _log_corrected(u: float, error: float) -> float:
    """log(u + error), where `error` is the rounding error of `u`."""
    correction = error / u
    return log(u) + select(abs(correction) < 1.0, correction, 0.0)


@compile_inlined
def log1p(y: float) -> float:
    u = 1.0 + y
    return _log_corrected(u, y - (u - 1.0))


@compile_inlined
def asinh(x: float) -> float:
    magnitude = abs(x)
    is_large = magnitude > _MIN_ASYMPTOTIC_ASINH
    y = select(is_large, magnitude, magnitude + magnitude * magnitude / (1.0 + math.sqrt(1.0 + magnitude * magnitude)))
    return math.copysign(log1p(y) + select(is_large, _LN2, 0.0), x)


@compile_inlined
def sin(x: float) -> float:
    """sin(x). Beyond 10^7 its error is comparable to the rounding error of x, and beyond 10^15 it is NaN."""
    rounded = x * (1.0 / math.pi) + _ROUNDING_SHIFT
    k = rounded - _ROUNDING_SHIFT
    r = x - k * _PI_HIGH - k * _PI_MIDDLE - k * _PI_LOW
    value = from_bits(to_bits(r + r * r * r * polynomial(r * r, _SIN_COEFFICIENTS)) ^ to_bits(rounded) << 63)
    return select(abs(x) < _MAX_SIN_ARGUMENT, value, math.nan)


@compile_inlined
def softplus(z: float) -> float:
    """log(1 + e^z)."""
    return select(z > 0.0, z, 0.0) + log1p(exp(-abs(z)))


@compile_inlined
def sigmoid(z: float) -> float:
    """1 / (1 + e^-z)."""
    odds = exp(-abs(z))
    return select(z < 0.0, odds, 1.0) * (1.0 / (1.0 + odds))


@compile_inlined
def log1mexp(z: float) -> float:
    """log(1 - e^z) for z <= 0."""
    u = -expm1(z)
    return _log_corrected(u, select(u > 0.5, (1.0 - u) - exp(z), 0.0))


@compile_inlined
def _capped_exp(t: float) -> float:
    """e^t, capped where exp(-e^t) has underflowed."""
    return exp(select(t > _DOUBLE_EXP_UNDERFLOW, _DOUBLE_EXP_UNDERFLOW, t))


@compile_inlined
def _divide_by_1mexp(w: float) -> float:
    """w / (1 - e^-w)."""
    return select(w == 0.0, 1.0, -w / expm1(-w))


@compile_inlined
def log1mexpexp(t: float) -> float:
    """log(1 - exp(-e^t))."""
    return select(t < _LOG_NEGLIGIBLE, t, log1mexp(-_capped_exp(t)))


@compile_inlined
def log1mexpexp_d1(t: float) -> float:
    w = _capped_exp(t)
    return _divide_by_1mexp(w) * exp(-w)


@compile_inlined
def log1mexpexp_d2(t: float) -> float:
    w = _capped_exp(t)
    ratio = _divide_by_1mexp(w)
    return log1mexpexp_d1(t) * select(w < _EXP_RADIUS, -ratio * w * polynomial(-w, _EXP_COEFFICIENTS), 1.0 - ratio)


@compile_inlined
def log1p_ratio(y: float) -> float:
    """log(1 + y) / y."""
    return select(y == 0.0, 1.0, select(y == math.inf, 0.0, log1p(y) / y))


@compile_inlined
def _compute_atanh_terms(y: float) -> tuple[float, float, float, float]:
    """1 / (2 + y), s, 2 / (1 + s) and remainder, where s = y / (2 + y) and log(1 + y) = 2s + s³ remainder.

    In these terms the derivatives of log(1 + y) / y are free of cancellation.
    """
    y = select(y > 1e308, 1e308, y)
    scale = 1.0 / (2.0 + y)
    s = y * scale
    remainder = select(
        abs(s) < _ATANH_RADIUS, polynomial(s * s, _ATANH_COEFFICIENTS), (log1p(y) - 2.0 * s) / (s * s * s)
    )
    return scale, s, (2.0 + y) / (1.0 + y), remainder


@compile_inlined
def log1p_ratio_d1(y: float) -> float:
    scale, s, pole_term, remainder = _compute_atanh_terms(y)
    return -(pole_term + s * remainder) * scale * scale


@compile_inlined
def log1p_ratio_d2(y: float) -> float:
    scale, _, pole_term, remainder = _compute_atanh_terms(y)
    return (pole_term * pole_term + 2.0 * remainder) * scale * scale * scale


@compile_inlined
def deviance(y: float) -> float:
    """y - 1 - log(y)."""
    return (y - 1.0) - log(y)


@compile_inlined
def deviance_series(d: float) -> float:
    """d - log(1 + d) near zero, where those cancel. NaN elsewhere."""
    s = d / (2.0 + d)
    return select(abs(s) < _ATANH_RADIUS, s * (d - s * s * polynomial(s * s, _ATANH_COEFFICIENTS)), math.nan)


@compile_inlined
def deviance1p(d: float) -> float:
    """d - log(1 + d), precise near zero. It branches and calls libm, so it is for scalar code."""
    series_value = deviance_series(d)
    return d - math.log1p(d) if math.isnan(series_value) else series_value
