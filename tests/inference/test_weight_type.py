"""Frequency weights and sampling weights give different sandwich covariances."""

import numpy as np
import pytest
from pytest import approx

import thetahat as th


@pytest.fixture
def weighted_sample():
    rng = np.random.default_rng(0)
    return rng.normal(size=200), rng.integers(500, 3000, 200)


def test_integer_weights_need_a_type(weighted_sample):
    x, weights = weighted_sample
    with pytest.raises(th.DataError, match="weight_type"):
        th.fit("normal", x, weights=weights, covariance="sandwich")


@pytest.mark.parametrize(
    ("weight_type", "divisor", "weight_power"), [("frequency", 1, 1), ("sampling", 1, 2), (None, 1234.5, 2)]
)
def test_se_of_weighted_mean_matches_closed_form(weighted_sample, weight_type, divisor, weight_power):
    x, weights = weighted_sample
    residuals = x - np.average(x, weights=weights)
    expected = np.sqrt(weights**weight_power @ residuals**2) / weights.sum()
    fit = th.fit("normal", x, weights=weights / divisor, weight_type=weight_type, covariance="sandwich")
    assert fit.se["mu"] == approx(expected, rel=1e-6)


def test_indicator_weights_need_no_type(weighted_sample):
    x, weights = weighted_sample
    is_included = weights > 1500
    fit = th.fit("normal", x, weights=is_included, covariance="sandwich")
    assert fit.se["mu"] == approx(x[is_included].std() / np.sqrt(is_included.sum()))


def test_integer_sampling_weights_are_not_resampled(weighted_sample):
    x, weights = weighted_sample
    with pytest.raises(th.DataError, match="cannot be reproduced"):
        th.fit("normal", x, weights=weights, weight_type="sampling", covariance="sandwich").gof()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_type": "sampling"}, "need covariance='sandwich'"),
        ({"weight_type": "survey"}, "must be 'frequency' or 'sampling'"),
        ({"weight_type": "frequency", "covariance": "sandwich"}, "not whole numbers"),
    ],
)
def test_contradictory_options_are_rejected(options, message):
    with pytest.raises(th.Error, match=message):
        th.fit("normal", [1, 2, 4], weights=[1, 2.5, 3], **options)
