"""Mixtures whose parameters have formulas, against direct maximisation with SciPy."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import optimize, special, stats

import thetahat as th

TWO_NORMALS = th.mixture("normal", 2)
LINES = {"mu_1": "x", "mu_2": "x"}


@pytest.fixture(scope="module")
def table():
    """Two lines that cross, with a weight that depends on x."""
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 10, 400)
    is_rising = rng.random(400) < special.expit(-1 + 0.3 * x)
    y = np.where(is_rising, rng.normal(1 + 2 * x, 1), rng.normal(12 - 0.5 * x, 1.5))
    return pd.DataFrame({"x": x, "y": y})


def compute_weighted_densities(theta, table):
    a, b, intercept_1, slope_1, sigma_1, intercept_2, slope_2, sigma_2 = theta
    weight = special.expit(a + b * table.x)
    return np.array(
        [
            weight * stats.norm.pdf(table.y, intercept_1 + slope_1 * table.x, sigma_1),
            (1 - weight) * stats.norm.pdf(table.y, intercept_2 + slope_2 * table.x, sigma_2),
        ]
    )


def test_crossing_lines_match_scipy(table):
    expected = optimize.minimize(
        lambda theta: -np.log(compute_weighted_densities(theta, table).sum(axis=0)).sum(),
        [1, -0.3, 12, -0.5, 1.5, 1, 2, 1],
    )
    fit = th.fit(TWO_NORMALS, "y", data=table, formulas=LINES | {"weight_1": "x"})
    assert fit.status == "ok"
    assert fit.loglik == approx(-expected.fun, abs=1e-7)
    assert list(fit.params.values()) == approx(expected.x, abs=1e-4)
    densities = compute_weighted_densities(expected.x, table)
    assert fit.memberships().to_numpy() == approx((densities / densities.sum(axis=0)).T, abs=1e-4)


def test_censored_weibull_regressions_match_scipy():
    rng = np.random.default_rng(2)
    load = rng.uniform(-1, 1, 600)
    is_early = rng.random(600) < 0.3
    life = np.where(is_early, 10 * np.exp(0.5 * load) * rng.weibull(3, 600), 100 * np.exp(-load) * rng.weibull(4, 600))
    hours, failed = life.clip(max=150), life < 150

    def compute_loglik(theta):
        weight, *components = theta
        likelihoods = []
        for shape, intercept, slope in np.reshape(components, (2, 3)):
            component = stats.weibull_min(shape, scale=np.exp(intercept + slope * load))
            likelihoods.append(np.where(failed, component.pdf(hours), component.sf(hours)))
        return np.log(weight * likelihoods[0] + (1 - weight) * likelihoods[1]).sum()

    start = np.array([0.3, 3, 2.3, 0.5, 4, 4.6, -1])
    bounds = optimize.Bounds(start - abs(start) / 4, start + abs(start) / 4)
    expected = optimize.minimize(lambda theta: -compute_loglik(theta), start, bounds=bounds)
    formulas = {"scale_1": "load", "scale_2": "load"}
    fit = th.fit(th.mixture("weibull", 2), hours, event=failed, data={"load": load}, formulas=formulas)
    assert fit.loglik == approx(-expected.fun, abs=1e-4)
    assert compute_loglik([value for name, value in fit.params.items() if name != "weight_2"]) == approx(fit.loglik)


def test_separated_components_give_the_multinomial_logit():
    rng = np.random.default_rng(3)
    group = np.repeat([0.0, 1.0], 150)
    component = np.r_[np.repeat([0, 1, 2], [75, 50, 25]), np.repeat([0, 1, 2], [30, 30, 90])]
    data = {"y": rng.normal(50 * component), "group": group}
    fit = th.fit(th.mixture("normal", 3), "y", data=data, formulas={"weight_1": "group", "weight_2": "group"})
    coefficients = [fit.params[f"weight_{j}.{term}"] for j in (1, 2) for term in ("Intercept", "group")]
    assert coefficients == approx(np.log([3, 1 / 9, 2, 1 / 6]))


def test_collapse_onto_collinear_rows_is_not_a_maximum():
    rng = np.random.default_rng(4)
    x = rng.uniform(0, 10, 60)
    y = np.r_[3 * x[:20], rng.normal(15, 5, 40)]
    try:
        fit = th.fit(TWO_NORMALS, y, data={"x": x}, formulas=LINES)
    except th.NoMaximumError as error:
        assert "component" in str(error)
    else:
        assert min(fit.params["sigma_1"], fit.params["sigma_2"]) > 0.1


def test_results_of_a_mixture_of_regressions(table, tmp_path):
    fit = th.fit(TWO_NORMALS, "y", data=table, formulas=LINES)
    params = fit.params
    mean = sum(params[f"weight_{j}"] * (params[f"mu_{j}.Intercept"] + 3 * params[f"mu_{j}.x"]) for j in (1, 2))
    assert fit.mean(at={"x": 3}).value == approx(mean)
    assert fit.likelihood.log(**params) == approx(fit.loglik)
    restored = th.from_json(fit.to_json())
    assert restored.params == approx(params)
    assert restored.dist_at({"x": 3}).mean() == approx(mean)
    with pytest.raises(th.ModelError, match="depends on x"):
        fit.memberships([1.0])


def test_last_weight_cannot_have_a_formula(table):
    with pytest.raises(th.ModelError, match="the last component is the reference"):
        th.fit(TWO_NORMALS, "y", data=table, formulas={"weight_2": "x"})


def test_mixtures_of_regressions_in_groups_and_rankings(table):
    formulas = LINES | {"weight_1": "x"}
    grouped = table.assign(site=np.arange(400) % 2)
    groups = th.fit_groups(TWO_NORMALS, "y", data=grouped, by="site", formulas=formulas)
    expected = th.fit(TWO_NORMALS, "y", data=grouped[grouped.site == 1], formulas=formulas)
    assert groups.iloc[1][list(expected.params)].to_dict() == approx(expected.params)
    ranking = th.compare("y", ["normal", TWO_NORMALS], data=table, formulas=LINES | {"mu": "x"})
    assert ranking.best.loglik == approx(th.fit(TWO_NORMALS, "y", data=table, formulas=LINES).loglik)


def test_new_rows_have_memberships_and_every_weight(table):
    fit = th.fit(TWO_NORMALS, "y", data=table, formulas=LINES | {"weight_1": "x"})
    new = pd.DataFrame({"x": [1.0, 4.0, 4.5], "y": [3.0, 9.5, 11.0]}, index=list("abc"))
    densities = compute_weighted_densities(list(fit.params.values()), new)
    expected = (densities / densities.sum(axis=0)).T
    assert fit.memberships("y", at=new).index.tolist() == list("abc")
    for x, at in [("y", new), (new.y, new), (list(new.y), {"x": new.x})]:
        assert fit.memberships(x, at=at).to_numpy() == approx(expected)
    assert fit.memberships([9.5, 9.5], at={"x": 4}).to_numpy() == approx(expected[[1, 1]])
    assert fit.memberships(9.5, at={"x": [4, 4]}).to_numpy() == approx(expected[[1, 1]])
    for x, at in [([1, 2], new), (new.y[::-1], {"x": new.x})]:
        with pytest.raises(th.DataError):
            fit.memberships(x, at=at)

    logit = fit.params["weight_1.Intercept"] + fit.params["weight_1.x"] * np.array([4, -200])
    assert fit.predict(x=[4, -200]).weight_2.to_numpy() == approx(special.expit(-logit), rel=1e-9, abs=0)
    first, last = (fit.estimate(name, at={"x": 4}) for name in ("weight_1", "weight_2"))
    assert tuple(last) == approx((1 - first.value, first.se, 1 - first.upper, 1 - first.lower), rel=1e-3)


def test_fit_without_formulas_or_components_is_a_special_case():
    fit = th.fit("normal", [1.0, 2.0, 6.0])
    assert fit.predict().to_dict("records") == [fit.params] * 3
    assert fit.memberships([0.5]).to_dict("list") == {"component_1": [1]}
    assert fit.dist_at().params == fit.params
