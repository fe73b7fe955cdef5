"""JSON that version 0.1.0 wrote opens with the same numbers and the same distribution. Never regenerate these files."""

import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import thetahat as th

DIRECTORY = Path(__file__).parents[1] / "data" / "stored_fits"
MEAN_AGE = 41.4625  # Of the rows to which the regression was fitted.


def compute_mixture_cdf(params, x):
    return sum(params[f"weight_{j}"] * stats.norm.cdf(x, params[f"mu_{j}"], params[f"sigma_{j}"]) for j in (1, 2))


CDF_BY_CASE = {
    "plain": lambda params, x: stats.weibull_min.cdf(x, params["shape"], scale=params["scale"]),
    "censored": lambda params, x: stats.lognorm.cdf(x, params["sigma"], scale=np.exp(params["mu"])),
    "fixed": lambda params, x: stats.gamma.cdf(x, 4, scale=1 / params["rate"]),
    "binomial": lambda params, x: stats.binom.cdf(x, 3, params["p"]),
    "boundary": lambda params, x: stats.poisson.cdf(x, params["mean"]),
    "typed": lambda params, x: stats.expon.cdf(x, scale=1 / params["r"]),
    "scipy": lambda params, x: stats.rayleigh.cdf(x, scale=params["scale"]),
    "mixture": compute_mixture_cdf,
}
CASES = [*CDF_BY_CASE, "maximize", "regression"]


def load_case(case):
    """The stored document, and the fit that it opens as."""
    text = (DIRECTORY / f"{case}.json").read_text(encoding="utf-8")
    return json.loads(text), th.from_json(text)


def convert_to_floats(values):
    return {name: np.nan if value is None else float(value) for name, value in values.items()}


@pytest.mark.parametrize("case", CASES)
def test_numbers_and_notes_equal_stored_ones(case):
    stored, fit = load_case(case)
    assert (fit.family, fit.status, fit.n, fit.notes) == tuple(
        stored[key] for key in ("family", "status", "n", "notes")
    )
    assert list(fit.params) == list(stored["params"])
    assert fit.params == approx(convert_to_floats(stored["params"]), rel=1e-12)
    assert fit.se == approx(convert_to_floats(stored["se"]), rel=1e-12, nan_ok=True)
    assert fit.cov == approx(np.array(stored["cov"], float), rel=1e-9, nan_ok=True)
    assert [fit.loglik, fit.aic, fit.aicc, fit.bic] == approx([stored[key] for key in ("loglik", "aic", "aicc", "bic")])


@pytest.mark.parametrize("case", CASES)
def test_fit_prints_and_is_stored_again_unchanged(case):
    stored, fit = load_case(case)
    assert all(name in str(fit) for name in stored["params"])
    stored_again = json.loads(fit.to_json())
    for key in ("format", "census", "dropped", "truncated", "covariance", "limit", "near"):
        assert stored_again[key] == stored[key]
    assert th.from_json(fit.to_json()).params == fit.params


@pytest.mark.parametrize("case", CDF_BY_CASE)
def test_distribution_equals_scipy_at_stored_parameters(case):
    stored, fit = load_case(case)
    x = np.array([1, 2, 5, 40, 90])
    expected = CDF_BY_CASE[case](convert_to_floats(stored["params"]), x)
    assert fit.dist.cdf(x) == approx(expected, rel=1e-9)


def test_regression_keeps_its_levels_and_centering():
    stored, fit = load_case("regression")
    params = stored["params"]
    log_scale = params["scale.Intercept"] + params["scale.center(age)"] * (30 - MEAN_AGE) + params["scale.site[T.b]"]
    assert fit.dist_at(age=30, site="b").params == approx({"shape": params["shape"], "scale": np.exp(log_scale)})
    # The estimate, standard error and Wald interval that version 0.1.0 gave.
    assert tuple(fit.quantile(0.1, at={"age": 30, "site": "b"})) == approx((12.39209, 2.200516, 8.749698, 17.550765))


def test_python_function_has_wald_intervals_but_no_distribution():
    stored, fit = load_case("maximize")
    expected = stats.norm.interval(0.95, stored["params"]["mu"], stored["se"]["mu"])
    assert (fit.estimate("mu").lower, fit.estimate("mu").upper) == approx(expected)
    with pytest.raises(th.ModelError, match="no distribution"):
        fit.mean()


@pytest.mark.parametrize(
    ("name", "extra_params"), [("Distribution", {}), ("gamma", {}), ("rayleigh", {"k": 2.0}), ("gamma", {"a": -1.0})]
)
def test_scipy_subclass_that_differs_from_its_namesake_has_no_distribution(name, extra_params):
    stored, _ = load_case("scipy")
    stored |= {"family": name, "definition": {"scipy": name}, "params": extra_params | stored["params"]}
    fit = th.from_json(json.dumps(stored))
    assert (fit.params, fit.se, fit.loglik) == (stored["params"], stored["se"], stored["loglik"])
    with pytest.raises(th.ModelError, match="no distribution"):
        fit.mean()
