"""Rejection of invalid arguments and data by `derive` and its result."""

import math

import pytest
from derivation_helpers import derive, derive_cached
from scipy import stats

import thetahat as th


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: derive("normal", known=["tau"]), "known names 'tau'"),
        (lambda: derive("normal", fixed={"sigma": -1}), "outside its range"),
        (lambda: derive("normal", fixed={"sigma": "1"}), "one finite number"),
        (lambda: derive("poisson", known=["rate"]), "nothing to estimate"),
        (lambda: derive(stats.norm), "needs a formula"),
        (lambda: th.derive("normal", time_limit=0), "positive number"),
        (lambda: derive_cached("normal").analyze("mean(x)"), "what is being estimated"),
        (lambda: derive_cached("normal").analyze("x - 1", "mu"), "whole sample"),
        (lambda: derive_cached("normal").analyze("mean((x - mu)^2)", "sigma^2"), "cannot use the unknown mu"),
        (lambda: derive_cached("normal").analyze("mean(x1 - x2)", "mu"), "exactly one sample"),
        (lambda: derive_cached("normal").analyze("print(1)", "mu"), "print"),
        (lambda: derive_cached("normal").bound("2"), "does not depend"),
    ],
)
def test_invalid_argument_raises_model_error(call, message):
    with pytest.raises(th.ModelError, match=message):
        call()


@pytest.mark.parametrize(
    ("family", "x", "error"),
    [
        ("exponential", [1, -1], th.DataError),
        ("poisson", [1.5], th.DataError),
        ("normal", [1, math.nan], th.DataError),
        ("normal", [], th.DataError),
        ("pareto", [-1, 2], th.DataError),
        ("rayleigh", [1e200, 2e200], th.DataError),
        ("normal", [2, 2, 2], th.NoMaximumError),
        ("exponential", [0, 0], th.NoMaximumError),
    ],
)
def test_evaluate_rejects_invalid_or_degenerate_data(family, x, error):
    with pytest.raises(error):
        derive_cached(family).evaluate(x)
