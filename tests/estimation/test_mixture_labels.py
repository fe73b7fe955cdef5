"""A mixture's parameter names mean the same at every entry point and in every refit."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import thetahat as th

TWO_NORMALS = th.mixture("normal", 2)


def draw_normal_mixture(components):
    rng = np.random.default_rng(0)
    return np.concatenate([rng.normal(mean, sd, count) for count, mean, sd in components])


@pytest.mark.parametrize(
    ("families", "fixed", "expected"),
    [
        (["lognormal", "normal"], None, {"mu_1": np.log(9), "mu_2": -5}),
        (["normal", "normal"], None, {"mu_1": -5, "mu_2": 9}),
        (["normal", "normal"], {"sigma_1": 1, "sigma_2": 1}, {"mu_1": -5, "mu_2": 9}),
        (["normal", "normal"], {"weight_1": 0.5}, {"mu_1": -5, "mu_2": 9}),
        (["normal", "normal"], {"mu_1": 9}, {"mu_2": -5}),
    ],
)
def test_entry_points_agree(families, fixed, expected):
    dask_dataframe = pytest.importorskip("dask.dataframe")
    model = th.mixture(families)
    x = draw_normal_mixture([(150, 9, 1), (100, -5, 1)])
    table = pd.DataFrame({"x": x, "key": "a"})
    fit = th.fit(model, x, fixed=fixed)
    likelihood = th.likelihood(model, x, fixed=fixed)
    assert {name: fit.params[name] for name in expected} == approx(expected, abs=0.3)
    assert likelihood.log(**fit.params) == approx(fit.loglik)
    for other_fit in (
        likelihood.fit(),
        th.fit(model, x, fixed=fixed, start={"mu_2": -5}),
        th.fit(model, "x", data=dask_dataframe.from_pandas(table, npartitions=2), fixed=fixed),
        th.compare(x, [model], fixed=fixed).best,
        th.from_json(fit.to_json()),
    ):
        assert other_fit.params == approx(fit.params, rel=1e-5)
    row = th.fit_groups(model, "x", data=table, by="key", fixed=fixed).iloc[0]
    assert {name: row[name] for name in fit.se} == approx({name: fit.params[name] for name in fit.se}, rel=1e-5)


def test_components_without_fixed_values_are_sorted_among_themselves():
    x = draw_normal_mixture([(60, 20, 1), (60, 0, 1), (60, 10, 1)])
    fit = th.fit(th.mixture("normal", 3), x, fixed={"mu_2": 20}, start={"mu_1": 10, "mu_3": 0})
    assert (fit.params["mu_1"], fit.params["mu_3"]) == approx((x[60:120].mean(), x[120:].mean()))


def test_large_fixed_weight_leaves_feasible_starting_values():
    x = draw_normal_mixture([(980, 0, 1), (10, 20, 1), (10, 40, 1)])
    fit = th.fit(th.mixture("normal", 3), x, fixed={"weight_1": 0.98})
    assert (fit.params["weight_2"], fit.params["mu_3"]) == approx((0.01, x[990:].mean()))


def test_bootstrap_keeps_labels_when_medians_coincide():
    fit = th.fit(TWO_NORMALS, draw_normal_mixture([(150, 0, 1), (150, 0, 10)]))
    for name in ("sigma_1", "sigma_2"):
        bootstrap = fit.estimate(name, method="bootstrap", reps=100, seed=1)
        profile = fit.estimate(name)
        assert (bootstrap.lower, bootstrap.upper) == approx((profile.lower, profile.upper), rel=0.15)
        assert profile.upper < 2 * profile.lower


def test_profile_does_not_switch_labels():
    rng = np.random.Generator(np.random.PCG64(1).advance(212453))  # A sample whose profile is long and flat.
    fit = th.fit(th.mixture("weibull", 2), np.r_[20 * rng.weibull(1.2, 10), 3000 * rng.weibull(1.5, 190)])
    first, last = fit.estimate("weight_1"), fit.estimate("weight_2")
    assert (last.lower, last.upper) == approx((1 - first.upper, 1 - first.lower), abs=1e-3)
    assert first.upper < 0.9


def test_simulation_keeps_labels_when_medians_are_close():
    truth = {"weight_1": 0.5, "mu_1": 0, "sigma_1": 1, "mu_2": 0.01, "sigma_2": 10}
    table = th.simulate(TWO_NORMALS, truth, 300, reps=40, seed=1, target=["sigma_1", "sigma_2"]).table()
    assert table["mean"].tolist() == approx([1, 10], rel=0.05)
    assert table["coverage"].min() >= 0.85


def test_bootstrap_keeps_labels_of_binomial_components():
    rng = np.random.default_rng(0)
    trials = rng.integers(20, 40, 200)
    fit = th.fit(th.mixture("binomial", 2), rng.binomial(trials, np.tile([0.7, 0.2], 100)), fixed={"trials": trials})
    interval = fit.estimate("p_1", method="bootstrap", reps=100, seed=1)
    assert (interval.lower, interval.upper) == approx((0.2, 0.2), abs=0.04)


@pytest.mark.parametrize("method", ["log", "__call__", "score", "information"])
@pytest.mark.parametrize("last_weight", [0.9, np.nan, [0.7, 0.6]])
def test_inconsistent_last_weight_is_rejected(method, last_weight):
    evaluate = getattr(th.likelihood(TWO_NORMALS, [0.0, 1.0, 4.0]), method)
    with pytest.raises(th.ModelError, match="add up to 1"):
        evaluate(weight_1=0.3, weight_2=last_weight, mu_1=0, sigma_1=1, mu_2=4, sigma_2=2)


def test_last_weight_is_checked_against_a_fixed_weight():
    likelihood = th.likelihood(TWO_NORMALS, [0.0, 1.0, 4.0], fixed={"weight_1": 0.3})
    with pytest.raises(th.ModelError, match=r"add up to 1, not 1\.2"):
        likelihood.log(weight_2=0.9, mu_1=0, sigma_1=1, mu_2=4, sigma_2=2)


@pytest.mark.parametrize("names", [["weight_1"], ["weight_2"], ["weight_1", "weight_2"]])
def test_any_one_weight_may_be_omitted(names):
    x = np.array([0.0, 1.0, 4.0])
    weights = {"weight_1": np.array([0.3, 0.6]), "weight_2": np.array([0.7, 0.4])}
    densities = np.outer(weights["weight_1"], stats.norm.pdf(x)) + np.outer(
        weights["weight_2"], stats.norm.pdf(x, 4, 2)
    )
    given = {name: weights[name] for name in names}
    actual = th.likelihood(TWO_NORMALS, x).log(**given, mu_1=0, sigma_1=1, mu_2=4, sigma_2=2)
    assert actual == approx(np.log(densities).sum(axis=1))
