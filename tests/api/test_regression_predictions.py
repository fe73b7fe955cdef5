"""Predictions from a regression, also after it has been stored."""

import pickle
from pathlib import Path

import pytest
from regression_helpers import (
    ROWS,
    fit_lifetimes,
)

import thetahat as th


def test_prediction_requires_valid_covariates():
    fit = fit_lifetimes(formulas={"scale": "x + site"})
    for at, message in [
        (None, "depends on x, site"),
        ({"x": 1}, "value for site"),
        ({"x": 1, "site": "z"}, "not fitted at 'z'"),
    ]:
        with pytest.raises(th.Error, match=message):
            fit.quantile(0.5, at=at)


def test_regression_survives_pickle_and_json_round_trips():
    fit = fit_lifetimes(formulas={"scale": "poly(x, 2) + C(site)"})
    at = {"x": 1, "site": "c"}
    stored_fit = th.from_json((Path(__file__).parents[1] / "data" / "format_1_regression.json").read_text("utf-8"))
    for copy in (pickle.loads(pickle.dumps(fit)), th.from_json(fit.to_json()), stored_fit):
        assert copy.params == pytest.approx(fit.params)
        assert copy.cov == pytest.approx(fit.cov, rel=1e-4)
        assert tuple(copy.sf(2, at=at, method="wald")) == pytest.approx(
            tuple(fit.sf(2, at=at, method="wald")), rel=1e-5
        )


def test_predictions_keep_the_index_of_their_rows():
    shuffled = ROWS.sample(frac=1, random_state=1)
    fit = th.fit("normal", "y", data=shuffled, formulas={"mu": "x"})
    line = fit.params["mu.Intercept"] + fit.params["mu.x"] * ROWS.x
    assert (fit.predict().mu - line).abs().max(skipna=False) < 1e-9
    assert fit.predict(ROWS[7:9]).mu.to_dict() == pytest.approx(line[7:9].to_dict())


def test_overflowing_prediction_is_rejected():
    with pytest.raises(th.DataError, match="rate is too near an end"):
        th.fit("poisson", "count", data=ROWS, formulas={"rate": "x"}).mean(at={"x": 1e5})
