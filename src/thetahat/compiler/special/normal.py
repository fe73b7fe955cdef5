"""The tails of the normal distribution, without branches.

For z >= 0 the hazard φ(z) / Φ(-z) is z + 1 / (z + remainder), the start of Laplace's continued fraction.
Approximating `remainder`, and not erfcx itself, avoids cancellation in the derivatives.
"""

import math

from thetahat.compiler.jit import compile_inlined
from thetahat.compiler.special.elementary import exp, log1p
from thetahat.compiler.special.instructions import polynomial, select

_LOG_SQRT_2PI = 0.5 * math.log(2.0 * math.pi)
_DENSITY_UNDERFLOW = 40.0  # φ is zero beyond this.
_DENSITY_AT_ZERO = 1.0 / math.sqrt(2.0 * math.pi)
_ROUNDING_SHIFT = 1.5 * 2.0**32  # Adding this rounds to a multiple of 2^-20.

# (z + 5) remainder as a polynomial in (z - 5) / (z + 5), interpolated at the Chebyshev points (first kind) of
# [-1, 1]. Here remainder = 1 / (hazard - z) - z, and hazard = √(2/π) / erfcx(z / √2).
_MAP_CENTER = 5.0
_REMAINDER_COEFFICIENTS = (
    3.618162412880886,
    -2.38261769709082,
    0.7934230458260458,
    0.2059013532414707,
    -0.36408208044022417,
    0.09741546967540508,
    0.09905375482089009,
    -0.0818893910919534,
    -0.008466333969391459,
    0.03814535927071043,
    -0.010424647549711208,
    -0.012754429617662969,
    0.008840714109428032,
    0.0025652596519712394,
    -0.004599768583162286,
    0.0003440397470633139,
    0.0018366461957232754,
    -0.0006917338619637217,
    -0.0005653952852658897,
    0.00044447529259394755,
    0.00011550985253739546,
    -0.00020519427952924105,
    -3.0037209859838723e-06,
    7.396658260086457e-05,
    -8.00731501862364e-06,
    -2.020250841986491e-05,
    2.8697636507577947e-06,
    3.7257985265600213e-06,
    -3.7329665117378714e-07,
    -3.4409874388047355e-07,
)


@compile_inlined
def _compute_density(magnitude: float) -> float:
    """φ(magnitude). Rounding its square would lose three digits in the far tail, so exp receives an exact square."""
    magnitude = select(magnitude > _DENSITY_UNDERFLOW, _DENSITY_UNDERFLOW, magnitude)
    high_part = (magnitude + _ROUNDING_SHIFT) - _ROUNDING_SHIFT
    exponent_correction = 0.5 * (high_part - magnitude) * (high_part + magnitude)
    return exp(-0.5 * high_part * high_part) * polynomial(
        exponent_correction, (_DENSITY_AT_ZERO, _DENSITY_AT_ZERO, _DENSITY_AT_ZERO / 2.0, _DENSITY_AT_ZERO / 6.0)
    )


@compile_inlined
def _compute_tail_moments(z: float) -> tuple[float, float, float, float]:
    """The probability, the hazard, the mean excess and the variance of the tail beyond |z|."""
    magnitude = abs(z)
    scale = 1.0 / (magnitude + _MAP_CENTER)
    remainder = scale * polynomial(1.0 - 2.0 * _MAP_CENTER * scale, _REMAINDER_COEFFICIENTS)
    mean_excess = 1.0 / (magnitude + remainder)
    hazard = magnitude + mean_excess
    return _compute_density(magnitude) / hazard, hazard, mean_excess, mean_excess * (remainder - mean_excess)


@compile_inlined
def log_ndtr(z: float) -> float:
    """log Φ(z)."""
    tail_probability, hazard, _, _ = _compute_tail_moments(z)
    logarithm = log1p(select(z < 0.0, hazard - 1.0, -tail_probability))
    return select(z < 0.0, -0.5 * z * z - _LOG_SQRT_2PI - logarithm, logarithm)


@compile_inlined
def log_ndtr_d1(z: float) -> float:
    tail_probability, hazard, _, _ = _compute_tail_moments(z)
    return select(z < 0.0, hazard, _compute_density(abs(z)) / (1.0 - tail_probability))


@compile_inlined
def log_ndtr_d2(z: float) -> float:
    variance = _compute_tail_moments(z)[3]
    d1 = log_ndtr_d1(z)
    return select(z < 0.0, variance - 1.0, select(z == math.inf, 0.0, -d1 * (z + d1)))


@compile_inlined
def log_mills(z: float) -> float:
    """log(Φ(-z) / φ(z))."""
    tail_probability, hazard, _, _ = _compute_tail_moments(z)
    logarithm = log1p(select(z > 0.0, hazard - 1.0, -tail_probability))
    return select(z > 0.0, -logarithm, 0.5 * z * z + _LOG_SQRT_2PI + logarithm)


@compile_inlined
def log_mills_d1(z: float) -> float:
    mean_excess = _compute_tail_moments(z)[2]
    return select(z > 0.0, -mean_excess, z - log_ndtr_d1(-z))


@compile_inlined
def log_mills_d2(z: float) -> float:
    variance = _compute_tail_moments(z)[3]
    return select(z > 0.0, variance, 1.0 + log_ndtr_d2(-z))
