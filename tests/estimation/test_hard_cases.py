"""Constructed inputs that break other tools. The expected values were refined in mpmath."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import thetahat as th

CASE_PATHS = sorted((Path(__file__).parents[1] / "data" / "hard").glob("*.json"))
ERROR_BY_STATUS = {"invalid": th.DataError, "no_maximum": th.NoMaximumError}


@pytest.mark.parametrize("path", CASE_PATHS, ids=lambda path: path.stem)
def test_hard_case_has_expected_outcome(path):
    case = json.loads(path.read_text(encoding="utf-8"))
    x = case["x"] if "x" in case else th.censored(case["lower"], case["upper"])
    options = {key: case[key] for key in ("weights", "fixed", "truncate") if key in case}
    expected = case["expect"]
    if error_type := ERROR_BY_STATUS.get(expected["status"]):
        with pytest.raises(error_type):
            th.fit(case["family"], x, **options)
        return
    fit = th.fit(case["family"], x, **options)
    assert fit.status == expected["status"]
    assert fit.loglik == pytest.approx(expected["loglik"], rel=1e-12, abs=1e-5)
    expected_se = expected.get("se", {})
    for name, value in expected.get("params", {}).items():
        tolerance = 1e-3 * expected_se[name] if name in expected_se else 1e-4 * abs(value)
        assert fit.params[name] == pytest.approx(value, rel=1e-14, abs=tolerance)
    assert {name: fit.se[name] for name in expected_se} == pytest.approx(expected_se, rel=2e-3)
    assert np.isnan([fit.se[name] for name in expected.get("no_se", [])]).all()


def test_frequency_table_of_a_billion_counts_keeps_precision():
    counts = np.arange(30)
    weights = np.round(1e9 * np.exp(-4.0) * np.cumprod([1, *(4 / counts[1:])]))
    fit = th.fit("poisson", counts, weights=weights)
    assert fit.params["rate"] == pytest.approx(counts @ weights / weights.sum(), rel=1e-14)
    assert fit.se["rate"] == pytest.approx(math.sqrt(4 / 1e9), rel=1e-6)
    assert th.fit("negative_binomial", counts, weights=weights).loglik == pytest.approx(fit.loglik, abs=1e-3)


def test_censored_row_in_far_tail_keeps_precision():
    interval_loglik = th.likelihood("normal", th.censored([40.0], [40.5])).log(mu=0, sigma=1)
    assert interval_loglik == pytest.approx(-804.6084420155503, rel=1e-13)
    # With shape 2 the survival function is (1 + x)·exp(-x).
    censored_loglik = th.likelihood("gamma", [2000.0], event=[0]).log(shape=2, rate=1)
    assert censored_loglik == pytest.approx(math.log(2001) - 2000, rel=1e-13)


def test_gev_is_smooth_through_shape_zero():
    x = th.datasets.load("sea_levels")
    gumbel = th.fit("gumbel", x)
    gev = th.likelihood("gev", x)
    shapes = np.array([-1e-9, -1e-15, 0, 1e-15, 1e-9])
    assert gev.log(**gumbel.params, shape=shapes) == pytest.approx([gumbel.loglik] * 5, abs=1e-7)
    shape_scores = gev.score(**gumbel.params, shape=shapes)[:, 2]
    assert shape_scores == pytest.approx([shape_scores[2]] * 5, rel=1e-6)


@pytest.mark.parametrize(
    ("family", "x", "limiting_family", "message"),
    [
        ("negative_binomial", [3, 4, 4, 5, 4, 3, 5], "poisson", "size → ∞"),
        ("student_t", np.linspace(0, 1, 20), "normal", "df → ∞"),
        ("lomax", np.linspace(1, 2, 20), "exponential", "shape → ∞ and scale → ∞"),
        ("zero_inflated_poisson", [1, 2, 2, 3, 1, 0, 2, 2], "poisson", "zero → 0"),
    ],
)
def test_boundary_fit_names_its_limiting_model(family, x, limiting_family, message):
    fit = th.fit(family, x)
    limit_fit = th.fit(limiting_family, x)
    assert (fit.status, fit.dist.family) == ("boundary", limiting_family)
    assert fit.dist.params == pytest.approx(limit_fit.params)
    assert fit.loglik == pytest.approx(limit_fit.loglik)
    assert message in fit.notes[0]
    assert "ON A BOUNDARY" in str(fit)


@pytest.mark.parametrize(
    ("family", "x", "options", "message"),
    [
        ("normal", [3.0, 3.0, 3.0], {}, "no spread"),
        ("weibull", [3.0, 4.0], {"event": [0, 0]}, "every row is right-censored"),
        ("normal", th.censored([None, 1.0], [1.0, None]), {}, "do not identify"),
        ("weibull3", [1.0, 1.01, 1.1, 2, 9, 80], {}, "approaches a data value"),
    ],
)
def test_no_maximum_error_names_the_cause(family, x, options, message):
    with pytest.raises(th.NoMaximumError, match=message):
        th.fit(family, x, **options)


def test_plateau_gives_its_midpoint():
    fit = th.fit("laplace", [1.0, 2.0, 4.0, 9.0])
    assert fit.params == pytest.approx({"loc": 3, "scale": 2.5})
    assert "Every loc from 2 to 4" in fit.notes[0]


def test_extreme_outlier_causes_no_cancellation_in_sufficient_statistics():
    x = np.append(np.random.default_rng(0).lognormal(-18, 2, 300), 8.5e8)
    fit = th.fit("birnbaum_saunders", x)
    assert fit.loglik == pytest.approx(fit.dist.to_scipy().logpdf(x).sum(), rel=1e-10)


def test_fixed_scale_can_put_threshold_far_from_data():
    x = np.random.default_rng(0).weibull(7, 300)
    # With so large a scale, the family is nearly a Gumbel distribution for minima.
    fit = th.fit("weibull3", x, fixed={"scale": 1000})
    assert fit.loglik == pytest.approx(th.fit("gumbel", -x).loglik, abs=0.1)
