"""log I₀(x) - x and its derivatives for x >= 0, from series whose terms are all positive."""

import math

from thetahat.compiler.jit import compile_inlined
from thetahat.compiler.special.elementary import log1p
from thetahat.compiler.special.instructions import polynomial, select

_LOG_2PI = math.log(2.0 * math.pi)
_MIN_ASYMPTOTIC_X = 22.0  # The power series applies below this, and Hankel's expansion above.

# Power series in x²/4: (I₀ - 1) / (x²/4) and I₁ / (x/2).
_I0_REMAINDER = tuple(1 / math.factorial(k) ** 2 for k in range(1, 39))
_I1 = tuple(1 / (math.factorial(k) * math.factorial(k + 1)) for k in range(38))
# The derivatives need I₀² - I₁² and I₀² - I₁² - I₀I₁/x, which cancel unless they are subtracted term by term.
_I0_SQUARED = tuple(math.comb(2 * k, k) / math.factorial(k) ** 2 for k in range(58))
_D1_NUMERATOR = tuple(term / (k + 1) for k, term in enumerate(_I0_SQUARED))
_D2_NUMERATOR = tuple(term / (2 * (k + 1) ** 2) for k, term in enumerate(_I0_SQUARED))

# Hankel's series in 1/x for √(2πx) e^-x I₀, and the same for its derivatives times -x and x².
_HANKEL = tuple(math.comb(2 * k, k) ** 2 * math.factorial(k) / 32**k for k in range(32))
_HANKEL_D1 = tuple(k * term for k, term in enumerate(_HANKEL))
_HANKEL_D2 = tuple((k + 1) * term for k, term in enumerate(_HANKEL_D1))


@compile_inlined
def _compute_series_arguments(x: float) -> tuple[float, float]:
    """x²/4 and 1/x. Each is 0 where its series is not used, since its high powers would be slow subnormals."""
    is_small = x < _MIN_ASYMPTOTIC_X
    return select(is_small, 0.25 * x * x, 0.0), select(is_small, 0.0, 1.0 / x)


@compile_inlined
def log_i0e(x: float) -> float:
    """log I₀(x) - x, where I₀ is the modified Bessel function of the first kind."""
    z, w = _compute_series_arguments(x)
    hankel_sum = polynomial(w, _HANKEL)
    logarithm = log1p(
        select(x < _MIN_ASYMPTOTIC_X, z * polynomial(z, _I0_REMAINDER), x / (hankel_sum * hankel_sum) - 1.0)
    )
    return select(x < _MIN_ASYMPTOTIC_X, logarithm - x, -0.5 * (_LOG_2PI + logarithm))


@compile_inlined
def log_i0e_d1(x: float) -> float:
    z, w = _compute_series_arguments(x)
    i0 = 1.0 + z * polynomial(z, _I0_REMAINDER)
    series_value = -polynomial(z, _D1_NUMERATOR) / (i0 * (i0 + 0.5 * x * polynomial(z, _I1)))
    return select(x < _MIN_ASYMPTOTIC_X, series_value, -w * (0.5 + polynomial(w, _HANKEL_D1) / polynomial(w, _HANKEL)))


@compile_inlined
def log_i0e_d2(x: float) -> float:
    z, w = _compute_series_arguments(x)
    i0 = 1.0 + z * polynomial(z, _I0_REMAINDER)
    hankel_sum = polynomial(w, _HANKEL)
    hankel_ratio = polynomial(w, _HANKEL_D1) / hankel_sum
    asymptotic_value = w * w * (0.5 + polynomial(w, _HANKEL_D2) / hankel_sum - hankel_ratio * hankel_ratio)
    return select(x < _MIN_ASYMPTOTIC_X, polynomial(z, _D2_NUMERATOR) / (i0 * i0), asymptotic_value)
