"""The expected Fisher information and the sandwich covariance, against closed forms."""

import math

import numpy as np
from pytest import approx

import thetahat as th

BEARINGS = th.datasets.load("bearings")


def test_expected_information_of_complete_data():
    fit = th.fit("cauchy", BEARINGS, covariance="expected")
    assert list(fit.se.values()) == approx([fit.params["scale"] * math.sqrt(2 / 23)] * 2, rel=1e-6)


def test_expected_information_of_censored_data():
    fit = th.fit("exponential", np.minimum(BEARINGS, 80), event=BEARINGS < 80, covariance="expected")
    rate = fit.params["rate"]
    assert fit.se["rate"] == approx(rate / math.sqrt(-23 * math.expm1(-80 * rate)), rel=1e-6)


def test_sandwich_allows_misspecification_and_sampling_weights():
    counts = np.round(BEARINGS)
    weights = np.linspace(0.5, 3, 23)
    assert th.fit("poisson", counts, covariance="sandwich").se["rate"] == approx(counts.std() / math.sqrt(23))
    fit = th.fit("poisson", counts, weights=weights, covariance="sandwich")
    residuals = weights * (counts - np.average(counts, weights=weights))
    assert fit.se["rate"] == approx(np.linalg.norm(residuals) / weights.sum())
    assert fit.estimate("rate").method == "wald"
