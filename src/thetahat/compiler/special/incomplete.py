"""Logarithms of the incomplete beta and gamma functions, with derivatives in the logarithms of the shapes.

The argument is s, the distance from the mean on the logit or log scale, and it stays fixed under
differentiation: with large shapes, derivatives at a fixed x would be huge and cancel in the caller.

One tail is computed directly and the other is its complement. That is precise because the direct tail is
either well below one, or comes from a series in which every term of its logarithm is as small as their sum.

Notation: x is the beta's argument and y = 1 - x; p and q are their means; `residual` is ay - bx; and a `deviance` is
the decrease in the log-density from its maximum.
"""

import math

import numpy as np

from thetahat.compiler.jit import compile_helper, compile_inlined
from thetahat.compiler.special.elementary import deviance1p
from thetahat.compiler.special.gamma import Stirling, stirling_scaled
from thetahat.compiler.special.jets import ZERO, Jet, add, exponential, logarithm, multiply, reciprocal, scale, shift

_MIN_QUADRATURE_SHAPE = (
    200.0  # Series and continued fractions need about √shape terms near the mean; larger shapes use quadrature.
)
_LOWER_TAIL_MARGIN = (
    2.0  # Continued fractions converge slowly near the mean, so the lower tail is used this far past it.
)
_MAX_TERMS = 400
_TOLERANCE = 1e-16  # The relative size of the term that ends a sum.
_GAMMA_LIMIT_RATIO = 1e20  # The gamma is the limit of the beta as b / a grows.
_MAX_EXP_ARGUMENT = 700.0  # exp overflows a little above this.
_SMALLEST_SUBNORMAL = 5e-324
_TWICE_CUTOFF = 90.0  # Quadrature stops where the log-density has decreased by about half of this.
_LOG_ZERO: Jet = (-math.inf, 0.0, 0.0, 0.0, 0.0, 0.0)
_NAN_JET: Jet = (math.nan, math.nan, math.nan, math.nan, math.nan, math.nan)


def _build_gauss_legendre_rule(node_count: int) -> tuple[tuple[float, float], ...]:
    """Nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(node_count)
    return tuple((float(1 + node) / 2, float(weight) / 2) for node, weight in zip(nodes, weights, strict=True))


_SHORT_RULE = _build_gauss_legendre_rule(5)
_LONG_RULE = _build_gauss_legendre_rule(28)


@compile_helper
def log_beta_tail(a: float, b: float, s: float) -> Jet:
    """log I_x(a, b) at logit(x) = log(a / b) + s, as a jet in A = log a and B = log b."""
    if not (a > 0.0 and b > 0.0 and a + b < math.inf) or math.isnan(s):
        return _NAN_JET

    # x and y = 1 - x are u and w times their means, and residual = ay - bx.
    is_mirrored = s > 0.0
    if is_mirrored:
        a, b, s = b, a, -s
    p, q = a / (a + b), b / (a + b)
    odds = math.exp(s)
    odds_minus_one = math.expm1(s)
    w = 1.0 / (q + p * odds)
    x, y = p * odds * w, q * w
    u_excess = y * odds_minus_one
    w_excess = -p * w * odds_minus_one
    residual = -a * u_excess
    log_w = math.log1p(w_excess)
    log_u = math.log1p(u_excess) if u_excess > -0.5 else s + log_w
    deviance_a = a * (deviance1p(u_excess) if u_excess > -0.5 else u_excess - log_u)
    deviance_b = b * deviance1p(w_excess)

    has_large_shapes = a >= _MIN_QUADRATURE_SHAPE and b >= _MIN_QUADRATURE_SHAPE
    if not has_large_shapes and residual < _LOWER_TAIL_MARGIN * (x - y):
        is_mirrored = not is_mirrored
        a, b, x, y, residual, log_u, deviance_a, deviance_b = b, a, y, x, -residual, log_w, deviance_b, deviance_a

    if a < 1.0:
        log_tail = _sum_beta_series(a, b, x, y, residual, log_u)
    else:
        ratio = (
            _integrate_beta_tail(a, b, x, y, residual)
            if has_large_shapes
            else _evaluate_beta_fraction(a, b, x, y, residual)
        )
        log_tail = _multiply_by_beta_density(ratio, a, b, residual, deviance_a, deviance_b)
    log_tail = _select_tail(log_tail, is_mirrored)
    return _swap_variables(log_tail) if is_mirrored else log_tail


@compile_helper
def log_gamma_lower(a: float, s: float, stirling: Stirling) -> tuple[float, float, float]:
    """log P(a, a e^s) and its two derivatives in log a. `stirling` is `stirling_scaled(a)`, shared between rows."""
    log_tail, is_upper = _compute_gamma_tail(a, s, stirling)
    value, d1, _, d2, _, _ = _select_tail(log_tail, is_upper)
    return value, d1, d2


@compile_helper
def log_gamma_upper(a: float, s: float, stirling: Stirling) -> tuple[float, float, float]:
    """log Q(a, a e^s) and its two derivatives in log a. `stirling` is `stirling_scaled(a)`, shared between rows."""
    log_tail, is_upper = _compute_gamma_tail(a, s, stirling)
    value, d1, _, d2, _, _ = _select_tail(log_tail, not is_upper)
    return value, d1, d2


@compile_helper
def _compute_gamma_tail(a: float, s: float, stirling: Stirling) -> tuple[Jet, bool]:
    """The logarithm of the tail that can be computed directly, and whether that is the upper one."""
    if not 0.0 < a < math.inf or math.isnan(s):
        return _NAN_JET, False
    y = a * math.exp(s) if s < _MAX_EXP_ARGUMENT else math.exp(s + math.log(a))
    if y == math.inf:
        return _LOG_ZERO, True
    is_near_mean = abs(s) < 1.0
    relative_excess = math.expm1(s) if is_near_mean else 0.0
    excess = a * relative_excess if is_near_mean else y - a
    deviance = a * deviance1p(relative_excess) if is_near_mean else excess - a * s
    value, d1, d2, _ = stirling

    is_upper = excess > _LOWER_TAIL_MARGIN
    if a >= _MIN_QUADRATURE_SHAPE and is_near_mean:
        b = _GAMMA_LIMIT_RATIO * a
        is_upper = s > 0.0
        if is_upper:
            ratio = _swap_variables(_integrate_beta_tail(b, a, 1.0, y / b, excess))
        else:
            ratio = _integrate_beta_tail(a, b, y / b, 1.0, -excess)
    elif is_upper:
        ratio = _evaluate_gamma_fraction(a, excess)
    elif a >= 1.0:
        ratio = _sum_gamma_series(a, y)
    else:
        log_power = add(
            _build_proportional_jet(a * (s + 1.0)), (-value, -d1, 0.0, -d1 - d2, 0.0, 0.0)
        )  # y^a / Γ(a + 1)
        return add(log_power, _sum_alternating_series(a, ZERO, _build_proportional_jet(y))), False
    log_density = (-value - deviance, 1.0 - d1 - deviance, 0.0, -d1 - d2 - deviance, 0.0, 0.0)
    return add(log_density, _log_scaled(a, ratio)), is_upper


@compile_inlined
def _build_proportional_jet(value: float) -> Jet:
    """The jet of a quantity that is proportional to a."""
    return value, value, 0.0, value, 0.0, 0.0


@compile_inlined
def _swap_variables(f: Jet) -> Jet:
    """Exchange the roles of A and B."""
    return f[0], f[2], f[1], f[5], f[4], f[3]


@compile_inlined
def _compute_norm(f: Jet) -> float:
    """A norm for convergence tests. At an integer shape a series terminates, but its derivatives do not."""
    return abs(f[0]) + abs(f[3]) + abs(f[5])


@compile_inlined
def _log_scaled(factor: float, f: Jet) -> Jet:
    """log(factor f) for a constant factor, in one logarithm because two could be large and cancel."""
    return logarithm(math.log(factor * f[0] + _SMALLEST_SUBNORMAL), f)


@compile_helper
def _select_tail(log_tail: Jet, complement: bool) -> Jet:
    """`log_tail`, or the log-probability of the complementary event if `complement` is true."""
    if not complement:
        return _LOG_ZERO if log_tail[0] == -math.inf else log_tail
    probability = math.exp(log_tail[0])
    if probability == 0.0:
        return ZERO
    complement_probability = -math.expm1(log_tail[0]) if probability > 0.5 else 1.0 - probability
    value = math.log(complement_probability) if probability > 0.5 else math.log1p(-probability)
    _, a, b, aa, ab, bb = exponential(-probability, log_tail)
    return logarithm(value, (complement_probability, a, b, aa, ab, bb))


# Each method below gives the ratio of a tail to the density in s, except the two for a < 1.


@compile_inlined
def _sum_gamma_series(a: float, y: float) -> Jet:
    """The lower tail: the sum of y^n / (a (a + 1) ... (a + n))."""
    term = 1.0 / a
    log_d1 = -1.0
    log_d2 = 0.0
    total = exponential(term, (0.0, log_d1, 0.0, log_d2, 0.0, 0.0))
    for n in range(1, _MAX_TERMS):
        inverse = 1.0 / (a + n)
        term *= y * inverse
        log_d1 += n * inverse
        log_d2 -= n * inverse * a * inverse
        total = add(total, exponential(term, (0.0, log_d1, 0.0, log_d2, 0.0, 0.0)))
        if term < _TOLERANCE * total[0]:
            break
    return total


@compile_inlined
def _advance_continued_fraction(numerator: Jet, denominator: Jet, inverse: Jet, increment: Jet) -> tuple[Jet, Jet]:
    """One step of Steed's algorithm: the new `inverse`, and the next `increment` of the continued fraction."""
    product = multiply(numerator, inverse)
    inverse = reciprocal(add(denominator, product))
    return inverse, multiply(multiply(product, inverse), scale(-1.0, increment))


@compile_inlined
def _evaluate_gamma_fraction(a: float, excess: float) -> Jet:
    """The upper tail by Legendre's continued fraction, with excess = y - a."""
    total = increment = inverse = reciprocal(shift(_build_proportional_jet(excess), 1.0))
    for n in range(1, _MAX_TERMS):
        numerator = scale(float(n), shift(_build_proportional_jet(a), -float(n)))
        inverse, increment = _advance_continued_fraction(
            numerator, shift(_build_proportional_jet(excess), 2.0 * n + 1.0), inverse, increment
        )
        total = add(total, increment)
        if abs(increment[0]) + 1e-3 * abs(increment[3]) <= _TOLERANCE * total[0]:
            break
    return total


@compile_inlined
def _build_argument_jets(x: float, y: float, residual: float) -> tuple[Jet, Jet]:
    """The jets of x and `residual`, which depend on the shapes when s is fixed."""
    xy = x * y
    return exponential(x, (0.0, y, -y, -xy, xy, -xy)), exponential(residual, (0.0, y, x, -xy, xy, -xy))


@compile_helper
def _evaluate_beta_fraction(a: float, b: float, x: float, y: float, residual: float) -> Jet:
    """The lower tail by the even part of the standard continued fraction, in which only `residual` can cancel."""
    x_jet, gap_jet = _build_argument_jets(x, y, residual)
    a_jet = _build_proportional_jet(a)
    bx = multiply(_swap_variables(_build_proportional_jet(b)), x_jet)
    shape_sum_x = add(multiply(a_jet, x_jet), bx)
    two_minus_x = shift(scale(-1.0, x_jet), 2.0)

    inverse_shape = reciprocal(shift(a_jet, 1.0))  # 1 / (a + 2n + 1)
    shape_ratio = shift(scale(-1.0, inverse_shape), 1.0)  # (a + n) / (a + 2n + 1)
    first_denominator = multiply(shape_ratio, shift(gap_jet, 1.0))
    # The first denominator may be zero, so the fraction under it is summed separately.
    total = increment = inverse = ZERO
    for k in range(1, _MAX_TERMS):
        n = float(k)
        cross_term = scale(n, multiply(add(bx, scale(-n, x_jet)), inverse_shape))
        numerator = multiply(multiply(cross_term, shape_ratio), add(shape_sum_x, scale(n - 1.0, x_jet)))
        inverse_shape = reciprocal(shift(a_jet, 2.0 * n + 1.0))
        shape_ratio = shift(scale(-n - 1.0, inverse_shape), 1.0)
        denominator = add(shift(cross_term, n), multiply(shape_ratio, shift(add(gap_jet, scale(n, two_minus_x)), 1.0)))
        inverse, increment = _advance_continued_fraction(numerator, denominator, inverse, increment)
        if k == 1:
            total, increment = first_denominator, multiply(numerator, inverse)
        total = add(total, increment)
        if _compute_norm(increment) <= _TOLERANCE * total[0]:
            break
    return reciprocal(total)


@compile_helper
def _integrate_beta_tail(a: float, b: float, x: float, y: float, residual: float) -> Jet:
    """The lower tail below the mean, for large shapes, by Gauss-Legendre quadrature."""
    shape_sum_x = (a + b) * x
    length = _TWICE_CUTOFF / (residual + math.hypot(residual, math.sqrt(_TWICE_CUTOFF * shape_sum_x * y)))
    total = ZERO
    for node, weight in _LONG_RULE:
        change = math.expm1(-length * node)
        change /= 1.0 + x * change
        x_change, y_change = y * change, -x * change  # Relative changes, so nothing large is subtracted.
        deviance_a = a * deviance1p(x_change) - residual * x_change
        deviance_b = b * deviance1p(y_change) + residual * y_change
        cross_term = x * x_change * (shape_sum_x * x_change - 2.0 * residual)
        log_integrand = (0.0, -deviance_a, -deviance_b, cross_term - deviance_a, -cross_term, cross_term - deviance_b)
        total = add(total, exponential(length * weight * math.exp(-deviance_a - deviance_b), log_integrand))
    return total


@compile_helper
def _multiply_by_beta_density(
    ratio: Jet, a: float, b: float, residual: float, deviance_a: float, deviance_b: float
) -> Jet:
    """log(ratio x^a y^b / B(a, b))."""
    p, q = a / (a + b), b / (a + b)
    cross_term = residual / (a + b) * residual - p * q
    log_kernel = (
        -deviance_a - deviance_b,
        q - deviance_a,
        p - deviance_b,
        cross_term - deviance_a,
        -cross_term,
        cross_term - deviance_b,
    )
    return add(add(_compute_stirling_difference(a, b), log_kernel), _log_scaled(a * q, ratio))


@compile_helper
def _compute_stirling_difference(a: float, b: float) -> Jet:
    """stirling(a + b) - stirling(a) - stirling(b)."""
    p, q = a / (a + b), b / (a + b)
    sum_value, sum_d1, sum_d2, _ = stirling_scaled(a + b)
    a_value, a_d1, a_d2, _ = stirling_scaled(a)
    if a < 1.0 and a < 0.1 * b:
        # The result must be as small as a, so integrate the derivative from b to a + b.
        difference = difference_d1 = difference_d2 = 0.0
        for node, weight in _SHORT_RULE:
            point = b + a * node
            _, d1, d2, d3 = stirling_scaled(point)
            scaled_weight = weight * a / point
            ratio = b / point
            difference += scaled_weight * d1
            difference_d1 += scaled_weight * ratio * d2
            difference_d2 += scaled_weight * ratio * ratio * d3
    else:
        value, d1, d2, _ = stirling_scaled(b)
        difference = sum_value - value
        difference_d1 = q * sum_d1 - d1
        difference_d2 = q * q * sum_d2 - d2
    derivative_a = p * sum_d1 - a_d1
    return (
        difference - a_value,
        derivative_a,
        difference_d1,
        derivative_a + p * p * sum_d2 - a_d2,
        p * q * sum_d2,
        difference_d1 + difference_d2,
    )


@compile_helper
def _sum_beta_series(a: float, b: float, x: float, y: float, residual: float, log_u: float) -> Jet:
    """The logarithm of the lower tail for a < 1."""
    p, q = a / (a + b), b / (a + b)
    x_jet = _build_argument_jets(x, y, residual)[0]
    b_jet = _swap_variables(_build_proportional_jet(b))
    log_u_d1 = residual / (a + b)
    log_u_d2 = p * q - x * y
    # x^a / (a B(a, b)) = u^a (1 / q)^(b - 1) exp(_compute_stirling_difference)
    log_power = add(
        multiply(_build_proportional_jet(a), (log_u, log_u_d1, -log_u_d1, log_u_d2, -log_u_d2, log_u_d2)),
        multiply(shift(b_jet, -1.0), (math.log1p(a / b), p, -p, p * q, -p * q, p * q)),
    )
    return add(
        add(log_power, _compute_stirling_difference(a, b)), _sum_alternating_series(a, x_jet, multiply(b_jet, x_jet))
    )


@compile_helper
def _sum_alternating_series(a: float, x: Jet, bx: Jet) -> Jet:
    """log(1 + a Σ (1 - b) ... (n - b) x^n / (n! (a + n))). For the gamma, x is zero and bx is y."""
    term = shift(ZERO, 1.0)
    total = ZERO
    for n in range(1, _MAX_TERMS):
        term = multiply(term, add(x, scale(-1.0 / n, bx)))
        total = add(total, multiply(term, reciprocal(shift(_build_proportional_jet(a), float(n)))))
        if _compute_norm(term) <= _TOLERANCE:
            break
    total = multiply(_build_proportional_jet(a), total)
    return logarithm(math.log1p(total[0]), shift(total, 1.0))
