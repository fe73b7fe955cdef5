"""Profile likelihood intervals with several branches, limiting models, poles, and data at extreme scales."""

import math

import numpy as np
import pytest
from problems import compute_seed, draw_problem
from pytest import approx
from scipy import optimize, stats

import thetahat as th
from thetahat.models.family_model import FamilyModel

CRITICAL_DROP = stats.chi2.ppf(0.95, 1) / 2
VALUES = np.array([-1.3, 0.2, 0.5, 2, -0.7, 0.1, 1.1, 0.8])


def compute_even_quantiles(distribution, count):
    return distribution.ppf((np.arange(count) + 0.5) / count)


def get_limits(estimate):
    return np.array([estimate.lower, estimate.upper])


def maximize_from_starts(compute_loglik, starts):
    options = {"xatol": 1e-7, "fatol": 1e-9}
    results = (
        optimize.minimize(lambda p: -compute_loglik(*p), p0, method="Nelder-Mead", options=options) for p0 in starts
    )
    return -min(result.fun for result in results)


def test_mixture_interval_spans_a_second_local_maximum():
    """Two components for three clusters: the middle one may join either neighbour."""
    x = np.concatenate([compute_even_quantiles(stats.norm(mu), count) for mu, count in [(-6, 30), (0, 20), (6, 29)]])
    fit = th.fit(th.mixture("normal", 2), x)
    estimate = fit.estimate("weight_1")
    assert estimate.lower < 30 / 79 and estimate.upper > 50 / 79

    for weight in get_limits(estimate):

        def compute_loglik(mu_1, sigma_1, mu_2, sigma_2, weight=weight):
            first, second = stats.norm.pdf(x, mu_1, abs(sigma_1)), stats.norm.pdf(x, mu_2, abs(sigma_2))
            return np.log(weight * first + (1 - weight) * second).sum()

        start = (-6, 1, 3, 3) if weight < 0.5 else (-3, 3, 6, 1)
        assert maximize_from_starts(compute_loglik, [start]) == approx(fit.loglik - CRITICAL_DROP, abs=1e-3)


def test_point_above_the_fit_raises():
    x = [-1.05, -1, 1, 1.02, 1.05]
    fit = th.fit("cauchy", x, fixed={"scale": 0.3}, start={"loc": -1}, search=False)
    assert fit.params["loc"] < 0
    with pytest.raises(th.ConvergenceError, match=r"not the highest maximum.*loc = [01]"):
        fit.estimate("loc")


@pytest.mark.parametrize(
    ("family", "distribution", "expected"),
    [("genpareto", stats.genpareto(-0.15, scale=14), -1), ("gamma3", stats.gamma(4), 1)],
)
def test_shape_limit_stops_where_likelihood_becomes_unbounded(family, distribution, expected):
    estimate = th.fit(family, compute_even_quantiles(distribution, 12)).estimate("shape")
    assert (estimate.lower, estimate.open[0]) == (expected, True)


def test_other_limit_is_open_if_its_branch_becomes_unbounded():
    estimate = th.fit("genpareto", compute_even_quantiles(stats.genpareto(-0.15, scale=14), 12)).estimate("scale")
    assert (estimate.upper, estimate.open) == (math.inf, (False, True))


def test_interval_is_open_where_a_coupled_parameter_diverges():
    family = th.Family(
        "binomial(k, x) p^x (1 - p)^(k - x)", "x = 0, 1, ..., k", ["integer k >= 1", "0 < p < 1"], discrete=True
    )
    estimate = th.fit(family, [16, 18, 22, 25, 27]).estimate("p")
    assert (estimate.lower, estimate.open) == (0, (True, False))


@pytest.mark.parametrize("bounds", [(30, math.inf), (30, 90)])
def test_truncated_generalized_pareto_has_intervals_of_excesses(bounds):
    excesses = compute_even_quantiles(stats.genpareto(0.1, scale=10), 40)
    expected = th.fit("genpareto", excesses, truncate=(None, bounds[1] - 30))
    fit = th.fit("genpareto", excesses + 30, truncate=bounds)
    assert tuple(fit.estimate("shape")) == approx(tuple(expected.estimate("shape")), rel=1e-4)
    assert fit.estimate("shape").upper > fit.params["scale"] / 30 + fit.params["shape"]
    options = {"threshold": 30, "per_period": 3}
    assert tuple(fit.return_level(20, **options)) == approx(tuple(expected.return_level(20, **options)), rel=1e-4)


def test_quantile_limit_on_a_limiting_model_equals_that_of_the_model():
    """The gamma is skewed to the right, so for a sample that is skewed to the left the lower limit is the normal's."""
    x = -compute_even_quantiles(stats.gamma(3), 40)
    fit = th.fit("gamma3", x)
    assert fit.status == "boundary"
    assert fit.quantile(0.9).lower == approx(th.fit("normal", x).quantile(0.9).lower, rel=1e-4)


def test_count_quantile_crosses_a_gap_in_the_mass():
    counts = np.r_[np.zeros(95), 190, 195, 200, 205, 210]
    estimate = th.fit("zero_inflated_poisson", counts).quantile(0.9)
    assert (estimate.value, estimate.lower) == (0, 0) and 150 < estimate.upper < 200


def test_mean_is_open_at_its_pole_after_few_evaluations(monkeypatch):
    x = stats.genextreme(-0.1, 10, 2).rvs(12, random_state=np.random.default_rng(0))
    limit = np.quantile(x, 0.8)
    fit = th.fit("gev", np.minimum(x, limit), event=x <= limit)
    assert fit.estimate("shape").upper > 1
    calls, compute_moments = [], FamilyModel.compute_moments
    monkeypatch.setattr(
        FamilyModel, "compute_moments", lambda *arguments: calls.append(1) or compute_moments(*arguments)
    )
    estimate = fit.mean()
    assert (estimate.upper, estimate.open) == (math.inf, (False, True))
    assert len(calls) < 300


def test_standard_error_on_a_ridge_is_close_to_that_of_the_limiting_model():
    x = compute_even_quantiles(stats.lognorm(0.003), 30)
    fit = th.fit("lognormal3", x)
    assert fit.status == "ok"
    assert fit.mean(method="wald").se == approx(x.std() / math.sqrt(30), rel=0.01)


@pytest.mark.parametrize(("unit", "origin"), [(1e-170, 0), (1e170, 0), (1, 3e6)])
def test_quantile_interval_is_equivariant(unit, origin):
    family = "uniform" if origin else "laplace"
    expected = get_limits(th.fit(family, VALUES).quantile(0.9))
    limits = get_limits(th.fit(family, origin + unit * VALUES).quantile(0.9))
    assert (limits - origin) / unit == approx(expected, rel=1e-3)


def test_mean_with_uncertainty_of_a_few_rounding_errors():
    deviations = 2.0**-52 * np.array([-4, -2, 0, 2, 4, 2, 0])
    expected = get_limits(th.fit("normal", deviations).mean())
    assert get_limits(th.fit("lognormal", 1 + deviations).mean()) - 1 == approx(expected, abs=2.0**-52)


@pytest.mark.parametrize(
    ("family", "index", "name"),
    [("student_t", 1, "scale"), ("normal", 41, "sigma"), ("lognormal3", 35, "sigma")],
)
def test_limit_is_open_if_likelihood_loses_precision_on_a_plateau(family, index, name):
    """With truncation, each of these tends to an exponential or a power law that fits nearly as well."""
    estimate = draw_problem(compute_seed(family, index), family).fit().estimate(name)
    assert (estimate.upper, estimate.open[1]) == (math.inf, True)


def test_lower_branch_does_not_replace_one_that_became_unbounded():
    assert draw_problem(compute_seed("gamma3", 19), "gamma3").fit().quantile(0.9).open == (False, True)


@pytest.mark.parametrize("seed", range(3))
def test_count_quantile_has_limits_of_its_only_parameter(seed):
    fit = th.fit("poisson", np.random.default_rng(seed).poisson(10.0**seed, 5))
    assert get_limits(fit.quantile(0.9)).tolist() == stats.poisson(get_limits(fit.estimate("rate"))).ppf(0.9).tolist()


def test_positive_mean_is_open_at_its_pole():
    fit = th.fit("pareto", compute_even_quantiles(stats.pareto(1.15), 30), fixed={"scale": 1})
    shape, estimate = fit.estimate("shape"), fit.mean()
    assert shape.lower < 1
    assert (estimate.lower, estimate.upper) == approx((shape.upper / (shape.upper - 1), math.inf), rel=1e-3)


@pytest.mark.parametrize("shape", [0.4, 0.8])
def test_frechet_mean_is_infinite_below_shape_one(shape):
    estimate = th.fit("frechet", compute_even_quantiles(stats.invweibull(shape), 20)).mean()
    assert (estimate.value, estimate.upper) == (math.inf, math.inf)
    assert th.distribution("frechet", shape=2 * shape, scale=1).var() == math.inf


@pytest.mark.parametrize(("formula", "power"), [("mu^2", 2), ("abs(mu)", 1)])
def test_limit_stays_within_the_range_of_a_formula(formula, power):
    fit = th.fit("normal", [-1, 0.5, 2, 0.3, -0.4])
    estimate = fit.estimate(formula)
    assert 0 <= estimate.lower < 1e-3
    assert estimate.upper == approx(fit.estimate("mu").upper ** power, rel=1e-4)
