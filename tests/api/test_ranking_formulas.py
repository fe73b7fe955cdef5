"""`compare` with formulas ranks the same regressions that `fit` gives, on the same rows."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pytest import approx

import thetahat as th

LOCATION_FORMULAS = {"scale": "load", "mu": "load"}


@pytest.fixture
def table():
    rng = np.random.default_rng(3)
    load = rng.uniform(0, 2, 80)
    hours = np.exp(1 + load) * rng.weibull(2, 80)
    return pd.DataFrame({"load": load, "hours": hours, "plant": rng.choice(list("AB"), 80), "failed": hours < 12})


def test_each_candidate_equals_single_fit(table):
    options = {"data": table, "event": "failed", "formulas": {"scale": "center(load) + plant", "shape": "plant"}}
    ranking = th.compare("hours", ["weibull", "loglogistic"], **options)
    assert len(ranking.fits) == 2
    for family, fit in ranking.fits.items():
        expected = th.fit(family, "hours", **options)
        assert (fit.params, fit.se, fit.aicc) == (expected.params, expected.se, expected.aicc)
        pd.testing.assert_frame_equal(fit.predict(), expected.predict())


def test_family_without_the_parameter_is_a_failure(table):
    ranking = th.compare("hours", ["weibull", "lognormal"], data=table, formulas={"scale": "load"})
    assert list(ranking.fits) == ["weibull"]
    assert "no parameter scale" in ranking.failures["lognormal"]
    partial = th.compare("hours", ["weibull", "gumbel"], data=table, formulas={"scale": "load", "shape": "plant"})
    assert "no parameter shape" in partial.failures["gumbel"]


def test_one_formula_may_be_given_under_several_names(table):
    ranking = th.compare("hours", ["weibull", "lognormal"], data=table, formulas=LOCATION_FORMULAS)
    slope = np.polyfit(table.load, np.log(table.hours), 1)[0]
    assert ranking.fits["lognormal"].params["mu.load"] == approx(slope)
    assert "log(scale) ~ load (weibull)" in str(ranking)
    assert "mu ~ load (lognormal)" in str(ranking)


def test_default_candidates_all_have_the_formula(table):
    ranking = th.compare("hours", data=table, formulas={"mu": "load"})
    assert {"normal", "lognormal"} <= ranking.fits.keys()
    assert all("mu.load" in fit.params for fit in ranking.fits.values())


def test_missing_covariates_drop_the_same_rows_for_all(table):
    table.loc[:4, "load"] = np.nan
    options = {"families": ["weibull", "lognormal"], "data": table, "formulas": LOCATION_FORMULAS}
    assert [fit.n for fit in th.compare("hours", **options, missing="drop").fits.values()] == [75, 75]
    with pytest.raises(th.DataError, match=r"^Values are missing"):
        th.compare("hours", **options)


def test_missing_trials_drop_rows_for_families_without_trials():
    table = {"hits": [1, 3, 2, 5, 4, 6], "trials": [9, 9, None, 8, 9, 9], "dose": [1, 2, 3, 4, 5, 6]}
    options = {"data": table, "fixed": {"trials": "trials"}, "formulas": {"p": "dose", "rate": "dose"}}
    ranking = th.compare("hits", ["binomial", "poisson"], **options, missing="drop")
    assert [fit.n for fit in ranking.fits.values()] == [5, 5]


def test_fixed_coefficient_applies_to_families_with_its_parameter(table):
    options = {"data": table, "formulas": LOCATION_FORMULAS, "fixed": {"scale.load": 1}}
    fits = th.compare("hours", ["weibull", "lognormal"], **options).fits
    assert (list(fits["weibull"].se), len(fits["lognormal"].se)) == (["shape", "scale.Intercept"], 3)


def test_candidates_share_one_copy_of_the_responses(table):
    for formulas in (None, LOCATION_FORMULAS):
        first, second = th.compare("hours", ["weibull", "lognormal"], data=table, formulas=formulas).fits.values()
        assert first._state.dataset.response.lower is second._state.dataset.response.lower


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"formulas": "load"}, th.ModelError, "must be a dict"),
        ({"formulas": {"scale": "load +"}}, th.ModelError, "formula for scale"),
        ({"formulas": {"sclae": "load"}}, th.ModelError, "formulas names 'sclae', which none"),
        ({"formulas": {"scale": "lod"}}, th.DataError, "lod"),
        ({"formulas": {"scale": "load"}, "fixed": {"shape.load": 1}}, th.ModelError, r"fixed names 'shape\.load'"),
        ({"formulas": {"scale": "load + I(2*load)"}}, th.NoMaximumError, "collinear"),
    ],
)
def test_invalid_formulas_raise(table, options, error_type, message):
    with pytest.raises(error_type, match=message):
        th.compare("hours", ["weibull"], data=table, **options)


def test_notes_report_lack_of_fit(table):
    ranking = th.compare("hours", ["exponential"], data=table, formulas={"rate": "load"})
    assert "fits badly" in ranking.notes[0]


def test_plots_and_report_show_residuals(table, tmp_path):
    ranking = th.compare("hours", ["weibull", "lognormal"], data=table, formulas=LOCATION_FORMULAS)
    figure = Figure()
    ranking.plot(ax=figure)
    assert figure.axes[1].get_title("left") == "Q-Q of residuals"
    assert ranking.plot("pp", Figure().subplots()).get_title("left") == "P-P of residuals"
    with pytest.raises(th.ModelError, match="each row has its own distribution"):
        ranking.plot("density", Figure())
    ranking.report(tmp_path / "ranking.html")
    report = (tmp_path / "ranking.html").read_text("utf-8")
    assert "mu ~ load (lognormal)" in report
    assert "the best families against the data" in report  # The description of the ranking's plot.
