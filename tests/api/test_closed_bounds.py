"""Parameters that are fixed, started or estimated on a closed bound."""

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

import thetahat as th


@pytest.mark.parametrize(
    ("declaration", "sign", "bound"), [("s >= 0", 1, 0), ("s <= 2", -1, 2), ("-90 <= s <= 2", -1, 2)]
)
@pytest.mark.parametrize("count", [9, 2])
def test_likelihood_ratio_test_at_a_closed_bound(declaration, sign, bound, count):
    def compute_loglik(s, b):
        mean = sign * (s - bound) + b
        return count * np.log(mean) - mean + 12 * np.log(4 * b) - 4 * b

    null = th.maximize(compute_loglik, {"b": 3}, [declaration, "b > 0"], fixed={"s": bound})
    alternative = th.maximize(compute_loglik, {"s": bound, "b": 3}, [declaration, "b > 0"])
    assert null.params["b"] == approx((count + 12) / 5)
    assert alternative.params["s"] == approx(bound + sign * max(count - 3, 0))
    expected = stats.norm.sf(np.sqrt(2 * (alternative.loglik - null.loglik))) if count > 3 else 1
    assert th.lrtest(null, alternative).pvalue == approx(expected)
    interval = null.estimate("b + s")
    for endpoint in (interval.lower, interval.upper):
        assert null.loglik - compute_loglik(bound, endpoint - bound) == approx(stats.chi2.ppf(0.95, 1) / 2, rel=1e-3)
    stored_null = th.from_json(null.to_json())
    assert stored_null.params == null.params
    assert tuple(stored_null.estimate("b")) == approx(tuple(null.estimate("b", method="wald")))


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_start_on_closed_bound_converges_at_any_scale(scale):
    fit = th.maximize(lambda s: -((s / scale - 3) ** 2) / 2, {"s": 0}, "s >= 0")
    assert (fit.params["s"], fit.se["s"]) == approx((3 * scale, scale), rel=1e-4)


@pytest.mark.parametrize("shift", [0.5, 1, 2, 3, 5])
def test_rounding_beside_closed_bound_is_no_interior_maximum(shift):
    fit = th.maximize(lambda s: -((s + shift) ** 2), {"s": 1}, "s >= 0")
    assert (fit.status, fit.params["s"]) == ("boundary", 0)


def test_start_at_maximum_on_bound_is_reported_as_boundary():
    fit = th.maximize(lambda p: special.xlogy(5, p), {"p": 1}, "0 <= p <= 1")
    assert (fit.status, fit.params["p"], fit.loglik) == ("boundary", 1, approx(0))


@pytest.mark.parametrize("start", [-1, 1])
def test_typed_family_converges_from_closed_bound(start):
    family = th.Family("(1 + rate x)/2", "-1 < x < 1", "-1 <= rate <= 1")
    x = np.array([0.5, -0.6, 0.9, -0.3, 0.1])
    rate = th.fit(family, x, start={"rate": start}).params["rate"]
    assert (x / (1 + rate * x)).sum() == approx(0, abs=1e-7)
    assert th.fit(family, [0.5, 0.2, 0.9], start={"rate": start}).params["rate"] == 1


@pytest.mark.parametrize(
    ("declaration", "value"),
    [("s > 0", 0), ("s >= 0", -1), ("0 < s <= 1", 0), ("s <= 1", 2), ("integer 1 <= s <= 4", 5)],
)
def test_value_outside_the_range_is_rejected_with_the_declared_range(declaration, value):
    with pytest.raises(th.ModelError, match=f"needs {declaration.removeprefix('integer ')}"):
        th.maximize(lambda s: -s, {"s": value}, declaration)
