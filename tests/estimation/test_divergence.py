"""An error or a boundary names the parameters that diverge, in their directions, and no others."""

import re

import numpy as np
import pandas as pd
import pytest
from problems import compute_seed, draw_problem
from scipy import special, stats

import thetahat as th
from thetahat.objectives.regression_term import RegressionTerm


@pytest.fixture
def table():
    rng = np.random.default_rng(2)
    level, age = np.repeat(list("abcd"), [60, 60, 60, 1]), rng.uniform(15, 45, 181)
    columns = {"level": level, "age": age, "y": np.r_[rng.random(180) < 0.3, 0], "z": rng.normal(size=181)}
    return pd.DataFrame(columns | {"timestamp": 1.7e9 + 1e3 * age, "count": rng.poisson(3, 181), "b": level == "b"})


def list_limits(text):
    return dict(re.findall(r"(\S+) → (-?∞|\d+)", str(text)))


@pytest.mark.parametrize(
    ("response", "formula", "expected"),
    [
        ("y", "age + level", {"p.level[T.d]": "-∞"}),
        ("y", "timestamp + level", {"p.level[T.d]": "-∞"}),
        ("y * (level != 'b')", "age + level", {"p.level[T.b]": "-∞", "p.level[T.d]": "-∞"}),
        ("age > 30", "age + z", {"p.Intercept": "-∞", "p.age": "∞"}),
        ("z < 0", "age + z", {"p.z": "-∞"}),
        ("b * (z > 0) + ~b * y", "z * b", {"p.z:b": "∞"}),
    ],
)
def test_separation_names_only_diverging_coefficients(table, response, formula, expected):
    with pytest.raises(th.NoMaximumError, match="separation") as error:
        th.fit("bernoulli", table.eval(response, engine="python"), data=table, formulas={"p": formula})
    assert list_limits(error.value) == expected


def test_separation_of_reference_level_moves_every_contrast(table):
    with pytest.raises(th.NoMaximumError, match="separation") as error:
        th.fit("poisson", (table["count"] + 1) * (table.level != "a"), data=table, formulas={"rate": "age + level"})
    assert list_limits(error.value) == {"rate.Intercept": "-∞"} | {f"rate.level[T.{name}]": "∞" for name in "bcd"}


def test_either_of_two_separating_covariates_is_enough(table):
    data = table.assign(cube=table.z**3)
    with pytest.raises(th.NoMaximumError, match="separation") as error:
        th.fit("bernoulli", table.z > 0, data=data, formulas={"p": "z + cube"})
    assert list_limits(error.value) in ({"p.z": "∞"}, {"p.cube": "∞"})


@pytest.mark.parametrize("slope", [0.05, 0.2, 3])
def test_separable_intervals_name_only_sigma(table, slope):
    lower = np.floor(1 + slope * table.age)
    with pytest.raises(th.NoMaximumError) as error:
        th.fit("normal", th.censored(lower, lower + 1), data=table, formulas={"mu": "age + z"})
    assert list_limits(error.value) == {"sigma": "0"}
    assert "separation" not in str(error.value)


@pytest.mark.parametrize(("family", "expected"), [("weibull", {"shape": "∞"}), ("logistic", {"scale": "0"})])
@pytest.mark.parametrize(("lower", "upper"), [(1, 10), (500, 1000)])
def test_parameter_with_finite_limit_is_not_named(family, expected, lower, upper):
    with pytest.raises(th.NoMaximumError) as error:
        th.fit(family, th.censored([lower, upper], [upper, None]), weights=[30, 970])
    assert list_limits(error.value) == expected


def test_function_names_only_diverging_parameter():
    detections = np.array([1] * 14 + [0] * 16)

    def compute_loglik(occupancy, detection):
        psi, p = special.expit(occupancy), special.expit(detection)
        return np.log(psi * (4 * p) ** detections * (1 - p) ** (4 - detections) + (1 - psi) * (detections == 0))

    with pytest.raises(th.NoMaximumError) as error:
        th.maximize(compute_loglik, {"occupancy": 0, "detection": 0})
    assert list_limits(error.value) == {"occupancy": "∞"}


@pytest.mark.parametrize(
    ("function", "names"),
    [(lambda a, b, c: -((a + b - 1) ** 2) - (c - 2) ** 2, "a and b"), (lambda a, b, c: -((a - 1) ** 2) - c**2, "b")],
)
def test_flat_ridge_names_only_unidentified_parameters(function, names):
    with pytest.raises(th.NoMaximumError, match=f"do not identify {names}:"):
        th.maximize(function, {"a": 0, "b": 0, "c": 0})


@pytest.mark.parametrize("seed", [0, 2, 4, 6, 10])
def test_late_entry_gev_reaches_its_power_law_limit(seed):
    """The left-truncated GEV tends to a truncated generalised Pareto, whose end is clear of the data."""
    rng = np.random.default_rng(seed)
    entry = rng.uniform(60, [61, 90, 95][seed % 3], 60)
    x = 100 - (100 - entry) * rng.random(60) ** rng.choice([0.1, 0.25, 0.45])
    fit = th.fit("gev", x, truncate=(entry, None))
    pareto = th.fit("genpareto", x - 60, truncate=(entry - 60, None))
    scale, shape = pareto.params.values()
    expected_loc = pytest.approx(60 - scale / shape, rel=0.01) if shape > 0 else -np.inf
    assert (fit.status, fit.params["loc"]) == ("boundary", expected_loc)
    assert fit.loglik == pytest.approx(pareto.loglik, abs=1e-3)


@pytest.mark.parametrize("level", ["a", "z"], ids=["reference", "contrast"])
@pytest.mark.parametrize("row_count", [1, 3])
@pytest.mark.parametrize(("family", "names"), [("normal", ("mu", "sigma")), ("weibull", ("scale", "shape"))])
def test_isolated_value_is_rejected_without_a_search(monkeypatch, family, names, row_count, level):
    rng = np.random.default_rng(0)
    data = {"level": [level] * row_count + list(rng.choice(list("bcd"), 400))}
    y = np.r_[[2.5] * row_count, rng.weibull(2, 400)]
    monkeypatch.setattr(RegressionTerm, "accumulate_derivatives", lambda *_: pytest.fail("evaluated the likelihood"))
    with pytest.raises(th.NoMaximumError, match=r"value 2\.5 has coefficients of its own.*without limit"):
        th.fit(family, y, data=data, formulas=dict.fromkeys(names, "level"))


def test_level_with_two_values_has_its_own_mean_and_sd():
    y = [1.0, 2.0, 4.0, 7.0, 9.0]
    fit = th.fit("normal", y, data={"level": list("aaabb")}, formulas={"mu": "level", "sigma": "level"})
    assert np.exp(fit.params["sigma.Intercept"] + fit.params["sigma.level[T.b]"]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        ("lognormal", {"sigma": "0"}),
        ("gumbel", {"scale": "0"}),
        ("gamma", {"shape": "∞", "rate": "∞"}),
        ("inverse_gaussian", {"shape": "∞"}),
    ],
)
def test_thin_tail_before_last_inspection_interval_is_not_a_ridge(family, expected):
    """The supremum needs P(X <= 100) = 0, which is 0 to within rounding for ordinary parameters."""
    with pytest.raises(th.NoMaximumError) as error:
        th.fit(family, th.censored([100, 1000], [1000, np.inf]), weights=[2, 300])
    assert list_limits(error.value) == expected


@pytest.mark.parametrize(("family", "name"), [("lognormal", "mu"), ("gamma", "rate"), ("gumbel", "loc")])
def test_regression_with_one_inspection_time_is_a_ridge(family, name):
    """Whatever the scale or shape, the coefficients can match the proportion of failures in each group."""
    response = th.censored([-np.inf, 30] * 2, [30, np.inf] * 2)
    with pytest.raises(th.NoMaximumError, match="do not identify"):
        th.fit(family, response, weights=[5, 45, 9, 20], data={"group": list("aabb")}, formulas={name: "group"})


@pytest.mark.parametrize("seed", [3, 5, 8, 15])
def test_truncated_gev_tends_to_generalized_pareto(seed):
    excesses = np.random.default_rng(seed).exponential(2, 40)
    pareto = th.fit("genpareto", excesses)
    scale, shape = pareto.params.values()
    limits = {"loc": 5 - scale / shape, "scale": 0} if shape > 0 else {"loc": -np.inf, "scale": np.inf}
    fit = th.fit("gev", 5 + excesses, truncate=(5, None))
    assert fit.params == pytest.approx(limits | {"shape": shape}, rel=0.01)
    assert fit.loglik == pytest.approx(stats.genpareto.logpdf(excesses, shape, scale=scale).sum())


def test_truncated_lomax_tends_to_uniform_for_any_shape():
    fit = th.fit("lomax", [2, 4, 5, 6, 7, 8, 9], truncate=(None, 10))
    assert (fit.status, fit.params["scale"], fit.loglik) == ("boundary", np.inf, pytest.approx(-7 * np.log(10)))


@pytest.mark.parametrize("counts", [(109, 49), (215, 204)])
def test_presence_and_absence_do_not_identify_three_parameters(counts):
    lower, upper = np.zeros(sum(counts)), np.repeat([0, np.inf], counts)
    with pytest.raises(th.NoMaximumError, match="do not identify"):
        th.fit("zero_inflated_negative_binomial", th.censored(lower, upper))


def test_distant_plateau_is_not_called_unidentified():
    """Both truncated samples have a lower likelihood at typical parameters, so neither has a flat ridge."""
    with pytest.raises(th.ConvergenceError, match="No maximum of the gev likelihood could be verified"):
        draw_problem(compute_seed("gev", 22), "gev").fit()
    fit = draw_problem(compute_seed("gev", 113), "gev").fit()
    assert (fit.status, fit.params["scale"]) == ("boundary", 0)


def test_distant_ridge_of_presence_and_absence_is_unidentified():
    family = "zero_inflated_negative_binomial"
    with pytest.raises(th.NoMaximumError, match="do not identify"):
        draw_problem(compute_seed(family, 136), family).fit()
