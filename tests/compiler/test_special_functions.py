"""The special functions of one or two arguments, against mpmath."""

import functools
import math

import mpmath as mp
import numba
import numpy as np
import pytest

from thetahat.compiler import special

INF, NAN = math.inf, math.nan
SMALLEST_NORMAL = 2.0**-1022
EXTREME_ARGUMENTS = [NAN, -INF, -1e300, -1.0, -1e-300, 0.0, 5e-324, 1e-300, 1.0, 1e300, 1.7e308, INF]


def sample_uniform(low, high, count=60):
    return np.random.default_rng(1).uniform(low, high, count)


def sample_log_uniform(low, high, count=40):
    return 10.0 ** sample_uniform(low, high, count)


def with_both_signs(x):
    return np.r_[x, -x]


@functools.cache
def compile_loop(name):
    """A loop that stores the function's values and also sums them, as a likelihood would."""
    function = special_function = getattr(special, name)
    if name == "stirling":
        function = numba.njit(lambda x: special_function(special.stirling_scaled(x)))
    elif name.startswith("stirling"):
        function = numba.njit(lambda x: special_function(x, special.stirling_scaled(x)), error_model="numpy")

    @numba.njit(error_model="numpy", fastmath={"contract"}, no_cfunc_wrapper=True)
    def loop(x, out):
        total = 0.0
        for i in range(x.size):
            out[i] = value = function(x[i])
            total = special.add_any_order(total, value)
        return total

    return loop


def evaluate(name, x):
    out = np.empty(len(x))
    compile_loop(name)(np.array(x, dtype=float), out)
    return out


def log1mexp(z):
    return mp.log(-mp.expm1(z)) if z > -1 else mp.log1p(-mp.exp(z))


def log1mexpexp_d1(t):
    return mp.exp(t) / mp.expm1(mp.exp(t))


def mills(z):
    if z > 1e6:
        return mp.hyp2f0(1, 0.5, -2 / z**2) / z
    return mp.ncdf(-z) / mp.npdf(z) if z > -1e6 else 1 / mp.npdf(z)


def log_ndtr(z):
    return mp.log(mills(-z) * mp.npdf(z)) if z < 0 else mp.log1p(-mills(z) * mp.npdf(z))


def bessel_ratio(x):
    return mp.besseli(1, x) / mp.besseli(0, x)


EXPONENTS = np.r_[
    sample_uniform(-745, 709.7, 500), sample_uniform(-2, 2, 1000), with_both_signs(sample_log_uniform(-320, 0)), 709.78
]
POSITIVE = np.r_[
    sample_log_uniform(-323, 308, 500), sample_uniform(0.3, 3, 1000), 1 + with_both_signs(sample_log_uniform(-16, -1))
]
ABOVE_MINUS_ONE = np.r_[
    sample_log_uniform(-300, 300),
    with_both_signs(sample_log_uniform(-18, 0)),
    sample_log_uniform(-16, 0) - 1,
    sample_uniform(-0.6, 1.5, 300),
]
REAL_LINE = np.r_[
    sample_uniform(-750, 750),
    sample_uniform(-40, 40),
    sample_uniform(-3, 3),
    with_both_signs(sample_log_uniform(-20, 20)),
]
GUMBEL = np.r_[sample_uniform(-800, -30, 20), sample_uniform(-45, 0), sample_uniform(-2, 2)]
NORMAL = np.r_[
    sample_uniform(-39, 39),
    sample_uniform(-6, 6),
    with_both_signs(np.r_[sample_log_uniform(-9, 4, 10), sample_log_uniform(4, 150, 10)]),
]
HALF_LINE = np.r_[sample_log_uniform(-150, 300, 20), sample_log_uniform(-18, 3), sample_uniform(0, 30), 10.0, 22.0]
ULP = 2.0**-52

# name: exact function, arguments, relative tolerance
VECTORIZED = {
    "exp": (mp.exp, EXPONENTS, ULP),
    "expm1": (mp.expm1, EXPONENTS, 2 * ULP),
    "log": (mp.log, POSITIVE, 1.5 * ULP),
    "log1p": (mp.log1p, ABOVE_MINUS_ONE, 2 * ULP),
    "asinh": (mp.asinh, with_both_signs(POSITIVE[::5]), 3 * ULP),
    "softplus": (lambda z: mp.log1p(mp.exp(z)), REAL_LINE, 3 * ULP),
    "sigmoid": (lambda z: 1 / (1 + mp.exp(-z)), REAL_LINE, 3 * ULP),
    "log1mexp": (log1mexp, -abs(REAL_LINE), 3 * ULP),
    "log1mexpexp": (lambda t: log1mexp(-mp.exp(t)), GUMBEL, 3e-15),
    "log1mexpexp_d1": (log1mexpexp_d1, GUMBEL, 3e-15),
    "log1mexpexp_d2": (lambda t: log1mexpexp_d1(t) * (1 - mp.exp(t) - log1mexpexp_d1(t)), GUMBEL, 3e-15),
    "log1p_ratio": (lambda y: mp.log1p(y) / y, ABOVE_MINUS_ONE, 3 * ULP),
    "log1p_ratio_d1": (lambda y: (y / (1 + y) - mp.log1p(y)) / y**2, ABOVE_MINUS_ONE, 1e-14),
    "log1p_ratio_d2": (
        lambda y: (2 * mp.log1p(y) - y * (2 + 3 * y) / (1 + y) ** 2) / y**3,
        ABOVE_MINUS_ONE,
        1e-14,
    ),
    "deviance": (lambda y: y - 1 - mp.log(y), sample_log_uniform(-300, 300), 1e-14),
    "log_ndtr": (log_ndtr, NORMAL, 2e-15),
    "log_ndtr_d1": (lambda z: 1 / mills(-z), NORMAL, 2e-15),
    "log_ndtr_d2": (lambda z: -(z + 1 / mills(-z)) / mills(-z), NORMAL, 2e-15),
    "log_mills": (lambda z: mp.log(mills(z)), NORMAL[abs(NORMAL - 0.3) > 0.05], 1e-14),
    "log_mills_d1": (lambda z: z - 1 / mills(z), NORMAL, 2e-15),
    "log_mills_d2": (lambda z: 1 + (z - 1 / mills(z)) / mills(z), NORMAL, 3e-15),
    "log_i0e": (lambda x: mp.log(mp.besseli(0, x)) - x, HALF_LINE, 5e-15),
    "log_i0e_d1": (lambda x: bessel_ratio(x) - 1, HALF_LINE, 5e-15),
    "log_i0e_d2": (lambda x: 1 - bessel_ratio(x) / x - bessel_ratio(x) ** 2, HALF_LINE, 5e-15),
    "sin": (
        mp.sin,
        with_both_signs(np.r_[sample_log_uniform(-300, 0), sample_uniform(0, 7), sample_log_uniform(0, 7), math.pi]),
        3 * ULP,
    ),
}
SCALAR = {
    "stirling": (lambda x: mp.loggamma(x + 1) - x * mp.log(x) + x, HALF_LINE, 5e-15),
    "stirling_d1": (lambda x: mp.digamma(x + 1) - mp.log(x), HALF_LINE, 5e-15),
    "stirling_d2": (lambda x: mp.psi(1, x + 1) - 1 / x, HALF_LINE[HALF_LINE > 1e-30], 5e-15),
}
CASES = VECTORIZED | SCALAR

LIMITS = {
    "exp": {-INF: 0, -746: 0, -745: 5e-324, 0: 1, 709.79: INF, INF: INF},
    "expm1": {-INF: -1, 0: 0, 5e-324: 5e-324, 709.79: INF, INF: INF},
    "log": {-INF: NAN, -1: NAN, -5e-324: NAN, -0.0: -INF, 1: 0, INF: INF},
    "log1p": {-INF: NAN, -2: NAN, -1: -INF, 0: 0, 5e-324: 5e-324, INF: INF},
    "asinh": {-INF: -INF, 0: 0, INF: INF},
    "sin": {-INF: NAN, 0: 0, 1e300: NAN, INF: NAN},
    "softplus": {-INF: 0, INF: INF},
    "sigmoid": {-INF: 0, 0: 0.5, INF: 1},
    "log1mexp": {-INF: 0, 0: -INF, 1: NAN},
    "log1mexpexp": {-INF: -INF, -1e300: -1e300, 800: 0, INF: 0},
    "log1mexpexp_d1": {-INF: 1, 800: 0, INF: 0},
    "log1mexpexp_d2": {-INF: 0, 800: 0, INF: 0},
    "log1p_ratio": {-2: NAN, -1: INF, 0: 1, INF: 0},
    "log1p_ratio_d1": {-2: NAN, 0: -0.5, INF: 0},
    "log1p_ratio_d2": {-2: NAN, 0: 2 / 3, INF: 0},
    "deviance": {0: INF, 1: 0},
    "log_ndtr": {-INF: -INF, INF: 0},
    "log_ndtr_d1": {-INF: INF, INF: 0},
    "log_ndtr_d2": {-INF: -1, INF: 0},
    "log_mills": {-INF: INF, INF: -INF},
    "log_mills_d1": {-INF: -INF, INF: 0},
    "log_mills_d2": {-INF: 1, INF: 0},
    "stirling": {-1: NAN, 0: 0, INF: INF},
    "stirling_d1": {0: INF, INF: 0},
    "stirling_d2": {0: -INF, 1e-300: -1e300, INF: 0},
    "log_i0e": {0: 0, INF: -INF},
    "log_i0e_d1": {0: -1, INF: 0},
    "log_i0e_d2": {0: 0.5, INF: 0},
}


def evaluate_exactly(function, x):
    """`function(x)`, with enough extra digits for the cancellation in the reference formulas."""
    with mp.workdps(40 + 4 * int(abs(math.log10(abs(x)))) + (int(-x / 2) if -800 < x < 0 else 0)):
        return function(mp.mpf(x))


def compute_relative_error(value, exact):
    """The relative error, with subnormal values measured against the smallest normal float."""
    return float(abs(value - exact) / max(abs(exact), SMALLEST_NORMAL))


@pytest.mark.parametrize("name", CASES)
def test_relative_error_is_within_tolerance(name):
    function, x, tolerance = CASES[name]
    errors = [
        compute_relative_error(value, evaluate_exactly(function, argument))
        for argument, value in zip(x, evaluate(name, x), strict=True)
    ]
    assert np.max(errors) <= tolerance, x[np.argmax(errors)]


@pytest.mark.parametrize("name", CASES)
def test_limits_are_exact_and_nan_propagates(name):
    limits = LIMITS[name] | {NAN: NAN}
    # Repeated, so that each passes through the vector loop as well as the scalar one.
    values = evaluate(name, [*limits] * 33)
    np.testing.assert_allclose(values, [*limits.values()] * 33, rtol=4 * ULP)
    assert evaluate(name, EXTREME_ARGUMENTS).shape == (
        len(EXTREME_ARGUMENTS),
    )  # Extreme arguments neither raise nor hang.


@pytest.mark.parametrize("name", VECTORIZED)
def test_reduction_loop_is_vectorized(name):
    evaluate(name, [])
    loop = compile_loop(name)
    assert any(
        "fadd reassoc" in line and "x double>" in line for line in loop.inspect_llvm(loop.signatures[0]).splitlines()
    )


def test_poisson_deviance_matches_reference():
    deviance = numba.njit(lambda x, m: special.poisson_deviance(x, m))
    counts = sample_log_uniform(-200, 200, 80)
    for means in (
        counts[::-1],
        counts * sample_uniform(0.3, 3, 80),
        counts * (1 + with_both_signs(sample_log_uniform(-15, -1))),
    ):
        for x, m in zip(counts, means, strict=True):
            with mp.workdps(60):
                assert compute_relative_error(deviance(x, m), x * mp.log(mp.mpf(x) / m) + m - x) < 5e-15
    limits = {(0, 3): 3, (0, 0): 0, (2, 2): 0, (1, 0): INF, (1, INF): INF, (INF, 1): INF}
    limits |= {(NAN, 1): NAN, (0, NAN): NAN, (NAN, INF): NAN}
    np.testing.assert_equal([deviance(float(x), float(m)) for x, m in limits], [*limits.values()])


@numba.njit
def log_hurwitz(s, q):
    return special.log_hurwitz(s, q)


def exact_log_hurwitz(s, q):
    """The first terms one by one, and the remainder by Euler-Maclaurin."""
    cutoff = q + 100
    remainder = cutoff / (s - 1) + 0.5
    if s < 2 * cutoff:
        remainder += mp.fsum(
            mp.bernoulli(k) / mp.factorial(k) * mp.rf(s, k - 1) / cutoff ** (k - 1) for k in range(2, 40, 2)
        )
    return mp.log1p(mp.fsum((1 + k / q) ** -s for k in range(1, 100)) + remainder * (cutoff / q) ** -s) - s * mp.log(q)


@pytest.mark.parametrize("s", [1 + 1e-12, 1.01, 2.5, 14.0, 90.0, 1e4])
@pytest.mark.parametrize("q", [1.0, 3.5, 80.0, 1e4, 1e18])
def test_log_hurwitz_matches_reference(s, q):
    with mp.workdps(100):
        h = mp.mpf(1e-22)
        below, center, above = (exact_log_hurwitz(s + k * h, mp.mpf(q)) for k in (-1, 0, 1))
        exact = center, (above - below) / (2 * h), (above - 2 * center + below) / h**2
        if s < 20 and q < 100:
            assert mp.almosteq(center, mp.log(mp.zeta(s, q)), 1e-25)
    # atol: finite differences cannot resolve a second derivative that is so much smaller than the value.
    np.testing.assert_allclose(log_hurwitz(s, q), [float(v) for v in exact], rtol=2e-14, atol=1e-45)


def test_log_hurwitz_handles_extreme_arguments():
    for s in EXTREME_ARGUMENTS:
        for q in EXTREME_ARGUMENTS:
            values = log_hurwitz(s, q)
            assert np.isnan(values).all() or not (math.isnan(s) or math.isnan(q))
    assert log_hurwitz(1.0, 2.0)[0] == INF
    assert log_hurwitz(1e300, 1.0) == (0.0, 0.0, 0.0)
