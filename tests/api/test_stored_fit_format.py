"""Fits stored as JSON: boundary fits, format 1, and invalid input."""

import json
from pathlib import Path

import pytest
from pytest import approx

import thetahat as th

BEARINGS = th.datasets.load("bearings")


def test_stored_boundary_fit_retains_limiting_model():
    fit = th.fit("negative_binomial", [3, 4, 4, 5, 4, 3, 5, None], missing="drop")
    stored = json.loads(fit.to_json(), parse_constant=pytest.fail)
    assert (stored["params"]["size"], stored["se"]["size"]) == ("inf", None)
    restored = th.from_json(json.dumps(stored, sort_keys=True))
    assert (restored.params, restored.notes, restored.bic) == (fit.params, fit.notes, fit.bic)
    assert restored.dist.params == {"rate": approx(4)}
    assert tuple(restored.estimate("mean")) == tuple(fit.estimate("mean", method="wald"))
    with pytest.raises(th.DataError, match="Wald"):
        restored.estimate("mean", method="profile")


def test_format_1_can_be_loaded():
    fit = th.from_json((Path(__file__).parents[1] / "data" / "format_1.json").read_text(encoding="utf-8"))
    assert (fit.n, fit.params) == (23, approx({"shape": 2.102059, "scale": 81.878334}))
    assert fit.cov == approx(th.fit("weibull", BEARINGS).cov, rel=1e-4)


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"format": 2}', '{"format": 1, "definition": 3}'])
def test_json_that_is_not_a_stored_fit_is_rejected(text):
    with pytest.raises(th.DataError):
        th.from_json(text)
