"""log Γ and the Poisson log-probability, without the large terms that would cancel in a likelihood."""

import math

from thetahat.compiler.jit import compile_helper, compile_inlined
from thetahat.compiler.special.elementary import deviance_series, log
from thetahat.compiler.special.instructions import polynomial, select

Stirling = tuple[float, float, float, float]  # The result of `stirling_scaled`.

# B₂, B₄, ...
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)

_LOG_2PI = math.log(2.0 * math.pi)
_MIN_ASYMPTOTIC_X = 10.0  # Stirling's series is used from here on.
_MAX_RATIO = 1e300  # A larger ratio is rescaled, so that it cannot overflow.
_RESCALE_FACTOR = 2.0**-600
# Stirling's series in 1/x², and the same for its derivatives times x, x² and x³.
_SERIES, _SERIES_D1, _SERIES_D2, _SERIES_D3 = (
    tuple(
        bernoulli_number / (2 * k * (2 * k - 1)) * math.prod(1 - 2 * k - j for j in range(order))
        for k, bernoulli_number in enumerate(BERNOULLI, start=1)
    )
    for order in range(4)
)


@compile_helper
def stirling_scaled(x: float) -> Stirling:
    """S, x S', x² S'' and x³ S''' for S = stirling(x). Scaled like this they stay in range for every x."""
    if not x > 0.0:
        boundary_value = 0.0 if x == 0.0 else math.nan
        return boundary_value, boundary_value, boundary_value, boundary_value

    # Apply Γ(x + 1) = x Γ(x) until the asymptotic series is accurate. `ratio` is x / shifted_x.
    shift = 0.0
    shifted_x = x
    ratio = 1.0
    harmonic_sum = d2 = d3 = 0.0
    while shifted_x < _MIN_ASYMPTOTIC_X:
        shift += 1.0
        shifted_x = x + shift
        inverse = 1.0 / shifted_x
        d2_term = x * ratio * inverse * inverse
        harmonic_sum += inverse
        d2 -= d2_term
        d3 += d2_term * (ratio + 2.0 * x * inverse)
        ratio = x * inverse

    w = 1.0 / shifted_x
    log_x = math.log(x)
    d1 = ratio * (0.5 + w * polynomial(w * w, _SERIES_D1))
    d2 += ratio * ratio * (w * polynomial(w * w, _SERIES_D2) - 0.5)
    d3 += ratio * ratio * ratio * (1.0 + w * polynomial(w * w, _SERIES_D3))
    if shift == 0.0:
        return 0.5 * (_LOG_2PI + log_x) + w * polynomial(w * w, _SERIES), d1, d2, d3

    d1 += x * ((math.log1p(shift / x) if x > 1.0 else math.log(shifted_x) - log_x) - harmonic_sum)
    rounded = 1.0 + x  # The digamma function corrects for the rounding error of this sum.
    log_factorial = math.lgamma(rounded) + (d1 / x + log_x) * (x - (rounded - 1.0))
    return log_factorial + x * (1.0 - log_x), d1, d2, d3


@compile_inlined
def stirling(scaled: Stirling) -> float:
    """log Γ(x + 1) - x log x + x for x >= 0."""
    return scaled[0]


@compile_inlined
def stirling_d1(x: float, scaled: Stirling) -> float:
    return math.inf if x == 0.0 else scaled[1] / x


@compile_inlined
def stirling_d2(x: float, scaled: Stirling) -> float:
    return -math.inf if x == 0.0 else scaled[2] / x / x


@compile_inlined
def poisson_deviance(x: float, m: float) -> float:
    """x log(x / m) + m - x for x, m >= 0."""
    # A ratio beyond the range of floats is brought within it by a power of two.
    rescale_sign = select(x > _MAX_RATIO * m, 1.0, select(m > _MAX_RATIO * x, -1.0, 0.0))
    factor = select(rescale_sign > 0.0, _RESCALE_FACTOR, select(rescale_sign < 0.0, 1.0 / _RESCALE_FACTOR, 1.0))
    inverse_factor = select(rescale_sign > 0.0, 1.0 / _RESCALE_FACTOR, select(rescale_sign < 0.0, _RESCALE_FACTOR, 1.0))
    direct_value = x * (log((x * factor) / (m * inverse_factor)) - rescale_sign * 2.0 * math.log(_RESCALE_FACTOR)) + (
        m - x
    )
    series_value = x * deviance_series((m - x) / x)
    direct_value = select((x == math.inf) & (m >= 0.0), x, direct_value)
    return select((x == 0.0) | (m == math.inf), m - x, select(series_value == series_value, series_value, direct_value))
