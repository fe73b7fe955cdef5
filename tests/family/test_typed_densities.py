"""Densities that users type: fitted like built-in families, or rejected with an explanatory error."""

import json
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
import sympy
from problems import DESIGNS, draw_problem
from pytest import approx

import thetahat as th

TEXTBOOK_CASE_PATHS = sorted(Path(__file__).parent.with_name("data").glob("densities/*.json"))
POWER = ("theta x^(theta - 1)", "0 < x < 1", ["theta > 0"])
GAMMA = ("rate^shape x^(shape-1) exp(-rate x)/Gamma(shape)", "x > 0", ["shape > 0", "rate > 0"])
TYPED_EQUIVALENTS = {
    "weibull": (
        "(shape/scale) (x/scale)^(shape-1) exp(-(x/scale)^shape)",
        "x > 0",
        ["shape > 0", "scale > 0"],
    ),
    "gamma": GAMMA,
    "normal": ("exp(-(x-mu)^2/(2 sigma^2))/(sigma sqrt(2 pi))", None, ["mu", "sigma > 0"]),
    "beta": ("x^(a-1) (1-x)^(b-1)/B(a, b)", "0 < x < 1", ["a > 0", "b > 0"]),
    "pareto": ("shape scale^shape/x^(shape+1)", "x >= scale", ["shape > 0", "scale > 0"]),
    "zipf": ("x^(-exponent)/zeta(exponent)", "x >= 1", ["exponent > 1"]),
}


@pytest.mark.parametrize("path", TEXTBOOK_CASE_PATHS, ids=lambda path: path.stem)
def test_textbook_density_gives_the_reference_estimate(path):
    case = json.loads(path.read_text(encoding="utf-8"))
    family = th.Family(case["density"], case["support"], case["params"], discrete=case["discrete"])
    fit = th.fit(family, case["sample"])
    assert fit.loglik == approx(case["loglik"], abs=1e-7)
    for name, value in case["mle"].items():
        mle_interval = case.get("mle_interval", {}).get(name, [value])
        assert fit.params[name] == approx(np.mean(mle_interval), rel=1e-6, abs=1e-12)


@pytest.mark.parametrize("name", TYPED_EQUIVALENTS)
def test_a_typed_family_equals_its_built_in_in_every_design(name):
    family = th.Family(*TYPED_EQUIVALENTS[name], discrete=name == "zipf")
    compared_count = 0
    for design in DESIGNS:
        problem = draw_problem(3, name, design, 200, wild=False)
        try:
            built_in = problem.fit()
        except th.NoMaximumError:
            continue
        compared_count += 1
        problem.family = family
        typed = problem.fit()
        assert typed.loglik == approx(built_in.loglik, abs=1e-6), design
        if built_in.status == "ok":
            assert typed.params == approx(built_in.params, rel=1e-5), design
            assert typed.se == approx(built_in.se, rel=1e-3, nan_ok=True), design
    assert compared_count > 0


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_typed_fit_is_scale_equivariant(unit):
    x = th.datasets.load("bearings")
    typed = th.fit(th.Family(*TYPED_EQUIVALENTS["weibull"]), x * unit)
    built_in = th.fit("weibull", x)
    assert (typed.params["shape"], typed.params["scale"] / unit) == approx(tuple(built_in.params.values()))


def test_unicode_formula_gives_the_reference_estimate():
    family = th.Family("θ exp(-θ √x)/(2 √x)", "x > 0", "θ > 0")
    assert th.fit(family, [5, 9, 9, 10]).params == approx({"θ": 0.350928119497})


def test_sympy_expression_is_accepted_as_a_formula():
    x, rate = sympy.symbols("x lambda")
    fit = th.fit(th.Family(rate * sympy.exp(-rate * x), "x > 0", "lambda > 0"), [1, 2, 5])
    assert th.from_json(fit.to_json()).dist.cdf(1) == approx(1 - math.exp(-3 / 8))


def test_cdf_quantiles_sampling_and_moments_agree_with_scipy():
    dist = th.distribution(th.Family(*TYPED_EQUIVALENTS["beta"]), a=0.3, b=0.4)
    beta = th.distribution("beta", a=0.3, b=0.4).to_scipy()
    assert dist.cdf([1e-9, 0.5, 0.99]) == approx(beta.cdf([1e-9, 0.5, 0.99]), rel=1e-6)
    assert dist.ppf([0.01, 0.7]) == approx(beta.ppf([0.01, 0.7]), rel=1e-6)
    assert (dist.mean(), dist.var()) == approx(beta.stats(), rel=1e-6)
    assert np.mean(dist.rvs(20_000, seed=0) < beta.median()) == approx(0.5, abs=0.012)
    assert dist.to_scipy().median() == approx(beta.median(), rel=1e-6)


def test_heavy_tail_has_infinite_variance():
    dist = th.distribution(th.Family(*TYPED_EQUIVALENTS["pareto"]), shape=1.5, scale=1)
    assert (dist.mean(), dist.var()) == approx((3, math.inf))


def test_a_ratio_of_gamma_functions_keeps_its_precision_in_the_tail():
    yule = th.distribution(th.Family("r B(x, r + 1)", "x >= 1", "r > 0", discrete=True), r=1)
    assert yule.sf([5, 10**6]) == approx([1 / 6, 1 / (10**6 + 1)])


def test_a_density_must_integrate_to_one():
    with pytest.raises(th.ModelError, match=r"integrates to 0\.5,.*normalize=True"):
        th.Family("x", "0 < x < 1")
    with pytest.raises(th.ModelError, match="diverges"):
        th.Family("1/x", "x > 1", normalize=True)
    with pytest.raises(th.ModelError, match="negative at t = -"):
        th.Family("t exp(-t x)", "x > 0", "t")


def test_density_that_is_invalid_at_the_estimate_is_rejected():
    with pytest.raises(th.ModelError, match="the estimate"):
        th.fit(th.Family("(1 + t x)/2", "-1 < x < 1", "-1 < t < 1.2"), [0.9, 0.8, 0.7, -0.45])


def test_normalize_computes_the_normalizing_constant():
    x = th.datasets.load("bearings")
    event = np.arange(23) % 4 > 0
    family = th.Family("x^(shape-1) exp(-rate x)", *GAMMA[1:], normalize=True)
    typed = th.fit(family, x, event=event)
    built_in = th.fit("gamma", x, event=event)
    assert (typed.loglik, typed.dist.pdf(50)) == approx((built_in.loglik, built_in.dist.pdf(50)))
    assert typed.se == approx(built_in.se, rel=1e-5)


def test_a_formula_that_loses_its_precision_raises():
    x = np.random.default_rng(0).gamma(1e12, 1, 200)
    with pytest.raises(th.ConvergenceError, match="large terms"):
        th.fit(th.Family(*GAMMA), x)


@pytest.mark.parametrize(
    ("arguments", "params"),
    [
        (("1/(2 s)", "m - s <= x <= m + s", ["m", "s > 0"]), {"m": 3, "s": 1}),
        (("1/w", "a <= x <= a + w", ["a", "w > 0"]), {"a": 2, "w": 2}),
        (("1/t", "t < x < 2 t", "t > 0"), {"t": 2}),
        (("t", "0 < x < 1/t", "t > 0"), {"t": 0.25}),
        (("exp(-|ln x - m|)/(2 x)", "x > 0", "m"), {"m": math.log(2.5)}),
    ],
)
def test_nonsmooth_estimates_have_no_standard_errors(arguments, params):
    fit = th.fit(th.Family(*arguments), [2, 2.5, 4])
    assert (fit.status, fit.params) == ("ok", approx(params, rel=1e-9))
    assert np.isnan(list(fit.se.values())).all()


def test_integer_parameter_maximizes_the_profile_likelihood():
    family = th.Family("binomial(N, x) p^x (1-p)^(N-x)", "0 <= x <= N", ["integer N >= 1", "0 < p < 1"], discrete=True)
    x = [16, 18, 22, 25, 27]
    profile_logliks = {trials: th.fit("binomial", x, fixed={"trials": trials}).loglik for trials in range(27, 400)}
    fit = th.fit(family, x)
    assert fit.params["N"] == max(profile_logliks, key=profile_logliks.get) == 99
    assert fit.estimate("N").lower == min(
        trials for trials in profile_logliks if profile_logliks[trials] > fit.loglik - 1.92
    )
    assert th.fit(family, [10, 18, 22, 25, 37]).params["N"] == math.inf


def test_boundary_estimate_leaves_other_parameters_in_the_interior():
    pmf = "p^((x-1)(x-2)/2) q^(x(2-x)) (1-p-q)^(x(x-1)/2)"
    fit = th.fit(th.Family(pmf, "0 <= x <= 2", ["0 < p < 1", "0 < q < 1 - p"], discrete=True), [0] * 3 + [2] * 6)
    assert (fit.status, fit.params) == ("boundary", approx({"p": 1 / 3, "q": 0}))


def test_unidentified_parameters_raise():
    with pytest.raises(th.NoMaximumError, match="do not identify"):
        th.fit(th.Family("a b exp(-a b x)", "x > 0", ["a > 0", "b > 0"]), [1, 2, 5])


def test_typed_fit_round_trips_through_pickle_and_json():
    fit = th.fit(th.Family(*POWER, name="power"), [0.5, 0.7, 0.9])
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)
    assert th.from_json(fit.to_json()).dist.cdf(0.5) == approx(0.5 ** fit.params["theta"])


def test_likelihood_expression_has_the_expected_value():
    assert str(th.likelihood("poisson", [9, 8, 6, 5]).expression) == "rate**28*exp(-4*rate)/1264146186240000"
    likelihood = th.likelihood("exponential", [1.5, 2, 4], event=[1, 1, 0], truncate=(1, None))
    (rate,) = likelihood.expression.free_symbols
    assert float(likelihood.expression.subs(rate, 0.3).evalf()) == approx(0.09 * math.exp(-0.3 * 4.5))


@pytest.mark.parametrize("mean", [-0.12883610825924086, -1e-3, 1.777e-4, 1e-3])
def test_maximum_near_a_closed_bound(mean):
    family = th.Family("exp(-(x-m)^2/2)/sqrt(2 pi)", params=["m >= 0"])
    fit = th.fit(family, np.array([-1.16381001, -0.34297704, 1.50678705]) + mean)
    assert (fit.status, fit.params["m"]) == ("ok" if mean > 0 else "boundary", pytest.approx(max(mean, 0)))
