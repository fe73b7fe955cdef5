"""Typed densities that are sums: terms that are zero, separated modes, and powers of zero."""

import math

import mpmath
import numpy as np
import pytest
from pytest import approx
from scipy import stats

import thetahat as th

NORMAL_PAIR = "exp(-x^2/(2 s^2)) + exp(-(x - m)^2/(2 t^2))"


def create_normal_pair():
    return th.Family(NORMAL_PAIR, params=["s > 0", "m", "t > 0"], normalize=True)


def assert_derivatives_match(likelihood, compute_loglik, params):
    """Compare the value, gradient and Hessian with mpmath's derivatives of `compute_loglik`."""
    unit_orders = np.eye(len(params), dtype=int)

    def differentiate(orders):
        return float(mpmath.diff(compute_loglik, tuple(params.values()), tuple(orders.tolist())))

    with mpmath.workdps(30):
        assert likelihood.log(**params) == approx(float(compute_loglik(*params.values())), rel=1e-10)
        assert likelihood.score(**params) == approx([differentiate(row) for row in unit_orders], rel=1e-7, abs=1e-9)
        hessian = np.array([[differentiate(row + column) for column in unit_orders] for row in unit_orders])
        assert -likelihood.information(**params) == approx(hessian, rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("normalize", [False, True])
def test_discrete_sum_with_zero_terms(normalize):
    formula = "w binomial(5, x) p^x (1 - p)^(5 - x) + (1 - w) (0^x + exp(-r) r^(x - 3)/(x - 3)!)/2"
    family = th.Family(formula, "x >= 0", ["0 < w < 1", "0 < p < 1", "r > 0"], discrete=True, normalize=normalize)

    def compute_pmf(x, w, p, r):
        poisson = mpmath.exp(-r) * r ** (x - 3) * mpmath.rgamma(x - 2)
        return w * mpmath.binomial(5, x) * p**x * (1 - p) ** (5 - x) + (1 - w) / 2 * ((x == 0) + poisson)

    counts = [0, 1, 2, 3, 5, 6, 9]
    assert_derivatives_match(
        th.likelihood(family, counts),
        lambda *theta: sum(mpmath.log(compute_pmf(x, *theta)) for x in counts),
        {"w": 0.3, "p": 0.4, "r": 2.5},
    )
    distribution = th.distribution(family, w=0.3, p=0.4, r=5000)
    assert distribution.cdf([0, 2000, 5003]) == approx(
        [0.35 + 0.3 * 0.6**5, 0.65, 0.65 + 0.35 * stats.poisson.cdf(5000, 5000)]
    )
    assert distribution.mean() == approx(0.3 * 2 + 0.35 * 5003, rel=1e-9)


@pytest.mark.parametrize("data", [[0.0], [0.0, 0.7, 900.0]])
def test_continuous_sum_with_zero_term(data):
    family = th.Family("(x/s)^k exp(-x/s) + exp(-x)", "x >= 0", ["k > 0", "s > 0"], normalize=True)

    def compute_loglik(k, s):
        total = s * mpmath.gamma(k + 1) + 1
        return sum(mpmath.log(((x / s) ** k * mpmath.exp(-x / s) + mpmath.exp(-x)) / total) for x in data)

    assert_derivatives_match(th.likelihood(family, data), compute_loglik, {"k": 1.5, "s": 0.8})


@pytest.mark.parametrize(
    ("term", "compute_term"),
    [
        ("exp(-(log(x) - m)^2/2)/(x sqrt(2 pi))", lambda x, m: mpmath.npdf(mpmath.log(x) - m) / x),
        ("m exp(-m/x)/x^2", lambda x, m: m * mpmath.exp(-m / x) / x**2),
    ],
    ids=["lognormal", "inverse exponential"],
)
def test_indeterminate_term_takes_its_limit_of_zero(term, compute_term):
    family = th.Family(f"w {term} + (1 - w) exp(-x)", "x >= 0", ["0 < w < 1", "m > 0"])
    data = [0.0, 0.7, 3.0]

    def compute_loglik(w, m):
        return sum(mpmath.log(w * (compute_term(x, m) if x else 0) + (1 - w) * mpmath.exp(-x)) for x in data)

    assert th.distribution(family, w=0.3, m=0.5).pdf(0) == approx(0.7)
    assert_derivatives_match(th.likelihood(family, data), compute_loglik, {"w": 0.3, "m": 0.5})


def test_hessian_where_a_parameter_makes_a_term_zero():
    family = th.Family("((x - m)^2 exp(-(x - m)^2/2) + exp(-x^2/2))/(2 sqrt(2 pi))", params="m")

    def compute_loglik(m):
        terms = ((x - m) ** 2 * mpmath.exp(-((x - m) ** 2) / 2) + mpmath.exp(-(x**2) / 2) for x in (1, 60))
        return sum(mpmath.log(term / (2 * mpmath.sqrt(2 * mpmath.pi))) for term in terms)

    assert_derivatives_match(th.likelihood(family, [1, 60]), compute_loglik, {"m": 1.0})


def test_difference_with_a_power_of_zero():
    family = th.Family("q^(x^b) - q^((x + 1)^b)", "x >= 0", ["0 < q < 1", "b > 0"], discrete=True)
    counts = [0, 0, 1, 4]
    assert_derivatives_match(
        th.likelihood(family, counts),
        lambda q, b: sum(mpmath.log(q ** (x**b) - q ** ((x + 1) ** b)) for x in counts),
        {"q": 0.7, "b": 1.3},
    )


@pytest.mark.parametrize(("s", "m", "t"), [(2, 300, 1), (1, -1e6, 1e-3), (1e7, 1, 1e-2), (1e-6, 0, 1e6), (5, 3, 0.01)])
def test_distribution_with_separated_modes(s, m, t):
    distribution = th.distribution(create_normal_pair(), s=s, m=m, t=t)
    weight = t / (s + t)

    def compute_cdf(x):
        return (1 - weight) * stats.norm.cdf(x, 0, s) + weight * stats.norm.cdf(x, m, t)

    x = np.array([-s, 0.5 * s, m / 2, m - t, m + 2 * t])
    assert distribution.cdf(x) == approx(compute_cdf(x), rel=1e-6)
    assert distribution.sf(x) == approx(1 - compute_cdf(x), rel=1e-6)
    assert compute_cdf(distribution.ppf([1e-4, 0.3, 0.9])) == approx([1e-4, 0.3, 0.9], rel=1e-6)
    variance = (1 - weight) * s**2 + weight * t**2 + weight * (1 - weight) * m**2
    assert distribution.mean() == approx(weight * m, abs=1e-7 * math.sqrt(variance))
    assert distribution.var() == approx(variance, rel=1e-6)


def test_draws_avoid_the_gap_between_modes():
    x = th.distribution(create_normal_pair(), s=2, m=300, t=1).rvs(50_000, seed=0)
    assert not np.any((x > 15) & (x < 292))
    assert np.mean(x > 150) == approx(1 / 3, abs=0.01)


def test_censored_and_truncated_rows_with_separated_modes():
    def compute_loglik(s, m, t):
        def integrate_tail(x):
            return s * mpmath.ncdf(-x / s) + t * mpmath.ncdf((m - x) / t)

        exact = sum(mpmath.log(mpmath.npdf(x / s) + mpmath.npdf((x - m) / t)) for x in (1, 301))
        return exact + sum(mpmath.log(integrate_tail(x)) for x in (2, 100, 300)) - 5 * mpmath.log(integrate_tail(-1))

    likelihood = th.likelihood(create_normal_pair(), [1, 301, 2, 100, 300], event=[1, 1, 0, 0, 0], truncate=(-1, None))
    assert_derivatives_match(likelihood, compute_loglik, {"s": 2.0, "m": 299.5, "t": 0.7})


def test_fit_with_separated_modes_and_its_stored_copy():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(0, 2, 200), rng.normal(300, 1, 100)]
    fit = th.fit(create_normal_pair(), x)
    s, m, t = fit.params.values()
    assert m == approx(x[200:].mean())
    assert fit.loglik == approx(np.log((stats.norm.pdf(x / s) + stats.norm.pdf((x - m) / t)) / (s + t)).sum())
    assert th.from_json(fit.to_json()).dist.cdf(150) == approx(s / (s + t))
    assert fit.dist.mean() == approx(m * t / (s + t))


def test_valid_density_with_separated_modes_is_accepted():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(0, 1, 100), rng.normal(50, 1, 100)]
    family = th.Family("((1 - w) exp(-x^2/2) + w exp(-(x - m)^2/2))/sqrt(2 pi)", params=["m", "0 < w < 1"])
    assert th.fit(family, x).params == approx({"m": x[100:].mean(), "w": 0.5})


@pytest.mark.parametrize(
    ("formula", "support", "x", "expected_cdf"),
    [
        ("exp(-x^2) + 2 exp(-(x - 1000)^2) + 3 exp(-(x - 1020)^2)", None, [500, 1010], [1 / 6, 1 / 2]),
        ("(exp(-(x - 100)^2) + exp(-(x + 900)^2)) (exp(-(x - 300)^2) + exp(-(x + 700)^2))", None, [0], [1 / 2]),
        ("exp(-(x^4 - 20000 x^2 + 100000000)/100)", None, [0], [1 / 2]),
        ("exp(-x) + 1000 exp(-10^6 (log(x) - 20)^2)/(x sqrt(pi))", "x > 0", [1000], [1 / 2]),
        ("1 + 10^6 exp(-10^12 (x - 0.7)^2)/sqrt(pi)", "0 < x < 1", [0.5, 0.8], [0.25, 0.9]),
    ],
    ids=["three modes", "product of sums", "double well", "half-line", "bounded"],
)
def test_normalizing_constant_includes_every_mode(formula, support, x, expected_cdf):
    assert th.distribution(th.Family(formula, support, normalize=True)).cdf(x) == approx(expected_cdf, rel=1e-6)


def test_zero_to_the_power_zero_is_one():
    family = th.Family("binomial(3, x) p^x (1 - p)^(3 - x)", "0 <= x <= 3", "0 <= p <= 1", discrete=True)
    assert th.distribution(family, p=0).pmf([0, 1]) == approx([1, 0])
    assert th.fit(family, [0, 1, 3]).params == approx({"p": 4 / 9})


def test_difference_that_changes_sign_does_not_underflow():
    family = th.Family("a b (exp(-a x) - exp(-b x))/(b - a)", "x > 0", ["a > 0", "b > 0"])
    for a, b in ((1, 2), (2, 1)):
        assert th.distribution(family, a=a, b=b).logpdf(2000) == approx(math.log(2) - 2000, rel=1e-12)


def test_unverifiable_integral_raises():
    with pytest.raises(th.ModelError, match="could not be computed reliably"):
        th.Family("1 + sin(1/x^2)", "0 < x < 1", normalize=True)


def test_distribution_checks_the_integral_at_its_parameters():
    with pytest.raises(th.ModelError, match=r"diverges at a = 0\.5"):
        th.distribution(th.Family("x^(-a - 1/2)", "x > 1", "a > 0", normalize=True), a=0.5)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("(2 + (-1)^x)/2^x", "negative base"),
        ("(2 + cos(pi x))/(x + 1)^2", "negative base"),
        ("0 x", "0 for every x"),
        ("log(0) + x", "infinite"),
        ("0^(-x)", "infinite"),
    ],
)
def test_invalid_power_or_log_raises_model_error(formula, message):
    with pytest.raises(th.ModelError, match=message):
        th.Family(formula, "x >= 0", discrete=True, normalize=True)
