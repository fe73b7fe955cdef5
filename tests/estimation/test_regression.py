"""Regression estimates, against least squares, separate fits and likelihoods written with SciPy."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from problems import draw_problem
from regression_helpers import (
    ROW_COUNT,
    ROWS,
    X,
    assert_maximum_of,
    compute_lifetime_loglik,
    fit_lifetimes,
    solve_least_squares,
)
from scipy import special, stats

import thetahat as th
from thetahat.family import kernels
from thetahat.family.catalogue import CATALOGUE


@pytest.mark.parametrize("table", [ROWS, pl.from_pandas(ROWS), pa.table(ROWS), ROWS.to_dict("list")], ids=type)
def test_normal_mean_equals_least_squares(table):
    fit = th.fit("normal", "y", data=table, formulas={"mu": "x + site"})
    coefficients, errors, residual_sum_of_squares = solve_least_squares([X, ROWS.site == "b", ROWS.site == "c"])
    assert list(fit.params) == ["mu.Intercept", "mu.x", "mu.site[T.b]", "mu.site[T.c]", "sigma"]
    assert list(fit.params.values()) == pytest.approx(
        [*coefficients, np.sqrt(residual_sum_of_squares / ROW_COUNT)], rel=1e-8
    )
    assert list(fit.se.values())[:4] == pytest.approx(errors, rel=1e-6)


@pytest.mark.parametrize("family", CATALOGUE)
def test_factor_on_every_smooth_parameter_gives_separate_fits(family):
    declaration = CATALOGUE[family]
    problem = draw_problem(7, family, "complete", 800, wild=False)
    nonsmooth_names = kernels.get_structure(declaration).nonsmooth_names
    fixed = problem.fixed | {name: problem.truth[name] for name in nonsmooth_names}
    formulas = {name: "0 + half" for name in declaration.params if name not in nonsmooth_names}
    data = {"x": problem.lower, "half": ["a", "b"] * 400}
    if nonsmooth_names:
        with pytest.raises(th.ModelError, match="set by single rows"):
            th.fit(family, "x", data=data, formulas={nonsmooth_names[0]: "half"})
    if formulas:
        fit = th.fit(family, "x", data=data, formulas=formulas, fixed=fixed)
        halves = [th.fit(family, problem.lower[first::2], fixed=fixed) for first in (0, 1)]
        assert fit.loglik == pytest.approx(sum(half.loglik for half in halves), abs=1e-6)
        for name in formulas:
            estimate = fit.estimate(name, at={"half": "b"}, method="wald")
            assert estimate.value == pytest.approx(halves[1].params[name], abs=1e-3 * halves[1].se[name])
            assert estimate.se == pytest.approx(halves[1].se[name], rel=2e-3)


def test_accelerated_failure_time_fit_maximizes_likelihood():
    assert_maximum_of(compute_lifetime_loglik, fit_lifetimes())


def test_interval_censored_truncated_weighted_fit_maximizes_likelihood():
    lower = np.floor(ROWS.life)
    upper = lower + 1
    entry = ROWS.life // 3
    weights = 1 + ROWS.hit

    def compute_loglik(shape, intercept, slope):
        distribution = stats.weibull_min(shape, scale=np.exp(intercept + slope * X))
        return weights @ (np.log(distribution.sf(lower) - distribution.sf(upper)) - distribution.logsf(entry))

    options = {"data": ROWS, "formulas": {"scale": "x"}, "weights": weights, "truncate": (entry, None)}
    assert_maximum_of(compute_loglik, th.fit("weibull", th.censored(lower, upper), **options))


def test_poisson_fit_with_offset_maximizes_likelihood():
    fit = th.fit("poisson", "count", data=ROWS, formulas={"rate": "x + offset(log(exposure))"})
    assert_maximum_of(lambda a, b: stats.poisson.logpmf(ROWS["count"], ROWS.exposure * np.exp(a + b * X)).sum(), fit)
    assert fit.dist_at(x=0, exposure=2).mean() == pytest.approx(2 * np.exp(fit.params["rate.Intercept"]))


def test_row_with_probability_near_one_does_not_change_fit():
    rows = pd.concat([ROWS, ROWS.head(1).assign(x=300.0, hit=1)])
    extended_fit, fit = (th.fit("bernoulli", "hit", data=data, formulas={"p": "x"}) for data in (rows, ROWS))
    assert extended_fit.params == pytest.approx(fit.params)
    assert_maximum_of(lambda a, b: stats.bernoulli.logpmf(ROWS.hit, special.expit(a + b * X)).sum(), fit)


def test_typed_family_equals_built_in_family():
    typed = th.Family("(k/s) (x/s)^(k-1) exp(-(x/s)^k)", "x > 0", ["k > 0", "s > 0"])
    fit = th.fit(typed, "life", data=ROWS, event="failed", formulas={"s": "x"})
    assert list(fit.params.values()) == pytest.approx(list(fit_lifetimes().params.values()))


def test_nonsmooth_parameter_is_estimated_beside_formula():
    data = ROWS.assign(y=2 * np.exp(ROWS.life / 3))
    fit = th.fit("pareto", "y", data=data, formulas={"shape": "0 + site"})
    assert fit.params["scale"] == data.y.min()
    assert fit.params["shape.site[a]"] == pytest.approx(-np.log(np.log(data.y[data.site == "a"] / data.y.min()).mean()))


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-9, 0), (1e12, 0), (1, 1.7e9)])
def test_fit_is_equivariant_to_units_and_origins(unit, origin):
    original = th.fit("gev", "y", data=ROWS, formulas={"loc": "x + year"})
    data = ROWS.assign(y=ROWS.y * unit + origin, year=ROWS.year * 60.0 + origin)
    fit = th.fit("gev", "y", data=data, formulas={"loc": "x + year"})
    assert fit.loglik + ROW_COUNT * np.log(unit) == pytest.approx(original.loglik, abs=1e-4)
    assert fit.se["loc.year"] * 60 / unit == pytest.approx(original.se["loc.year"], rel=1e-4)


def test_shared_mean_reaches_higher_of_two_maxima():
    rng = np.random.default_rng(5)
    y = np.concatenate([rng.normal(0, 1, 12), rng.normal(10, 0.3, 8)])
    fit = th.fit("normal", y, data={"g": ["a"] * 12 + ["b"] * 8}, formulas={"sigma": "g"})
    grid = np.linspace(-2, 12, 20001)[:, None]
    profile = 0
    for group in np.split(y, [12]):
        variance = ((group - grid) ** 2).mean(axis=1)
        profile += -len(group) / 2 * (np.log(2 * np.pi * variance) + 1)
    assert fit.loglik == pytest.approx(profile.max(), abs=1e-4)


def test_common_proportion_and_pooled_variance_match_closed_forms():
    counts = {"hits": [25, 30], "group": ["a", "b"]}
    common = th.fit("binomial", "hits", data=counts, fixed={"trials": 100})
    separate = th.fit("binomial", "hits", data=counts, fixed={"trials": 100}, formulas={"p": "group"})
    assert (common.params["p"], common.se["p"]) == pytest.approx((0.275, 0.0315733273508))
    g_test = stats.chi2_contingency([[25, 75], [30, 70]], correction=False, lambda_=0)
    assert th.lrtest(common, separate).pvalue == pytest.approx(g_test.pvalue)
    pooled = th.fit("normal", "y", data=ROWS, formulas={"mu": "site"})
    assert pooled.params["sigma"] ** 2 == pytest.approx(
        ((ROWS.y - ROWS.groupby("site").y.transform("mean")) ** 2).mean()
    )


def test_underdispersed_counts_give_poisson_limit():
    data = ROWS.assign(k=np.random.default_rng(5).binomial(5, special.expit(X / 3)))
    fit = th.fit("negative_binomial", "k", data=data, formulas={"mean": "x"})
    poisson = th.fit("poisson", "k", data=data, formulas={"rate": "x"})
    assert (fit.status, fit.params["size"], fit.dist_at(x=1).family) == ("boundary", np.inf, "poisson")
    assert (fit.loglik, fit.se["mean.x"]) == pytest.approx((poisson.loglik, poisson.se["rate.x"]))
    assert th.lrtest(poisson, fit).pvalue == 1


@pytest.mark.parametrize(
    ("family", "y", "formulas", "message"),
    [
        ("bernoulli", X > 0, {"p": "x"}, "separation.*p.x → ∞"),
        ("poisson", ROWS["count"] * (ROWS.site != "b"), {"rate": "x + site"}, r"as rate.site\[T.b\] → -∞\."),
        (
            "weibull",
            th.censored(ROWS.life, ROWS.life.where(ROWS.site != "c")),
            {"scale": "site"},
            r"separation.*T.c\] → ∞",
        ),
        ("normal", ROWS.y, {"mu": "x + year + I(year - 3*x)"}, "collinear with mu.x, mu.year"),
        ("normal", ROWS.y, {"mu": "I(x > 99)"}, "0 in every row"),
        ("normal", 1 + 2 * X, {"mu": "x"}, "without limit"),
    ],
)
def test_no_maximum_error_names_cause(family, y, formulas, message):
    with pytest.raises(th.NoMaximumError, match=message):
        th.fit(family, y, data=ROWS, formulas=formulas)


def test_sigma_of_single_row_level_has_no_maximum():
    data = ROWS.assign(site=ROWS.site.mask(ROWS.index == 9, "one"))
    with pytest.raises(th.NoMaximumError, match="without limit"):
        th.fit("normal", "y", data=data, formulas={"mu": "site", "sigma": "site"})
