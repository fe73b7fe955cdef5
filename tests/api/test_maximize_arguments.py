"""The arguments of `maximize`: vector parameters, `gradient` and `max_evaluations`."""

import io
import pickle
import re
import sys

import numpy as np
import pytest
from pytest import approx

import thetahat as th
from thetahat.core import progress

RNG = np.random.default_rng(0)
DESIGN = np.c_[np.ones(40), RNG.normal(size=(40, 2))]
Y = DESIGN @ [1, 2, -1] + RNG.normal(size=40)
COEFFICIENTS = np.linalg.lstsq(DESIGN, Y)[0]
SIGMA = np.std(Y - DESIGN @ COEFFICIENTS)
COVARIANCE = SIGMA**2 * np.linalg.inv(DESIGN.T @ DESIGN)
START = {"b": np.zeros(3), "sigma": 1}


def compute_loglik(b, sigma):
    return -np.log(sigma) - ((Y - DESIGN @ b) / sigma) ** 2 / 2


def compute_gradient(b, sigma):
    residuals = Y - DESIGN @ b
    return {"b": DESIGN.T @ residuals / sigma**2, "sigma": residuals @ residuals / sigma**3 - len(Y) / sigma}


def maximize(start=START, params="sigma > 0", **options):
    return th.maximize(compute_loglik, start, params, search=False, **options)


@pytest.fixture(scope="module")
def fit():
    return maximize()


def test_array_in_start_declares_its_elements(fit):
    assert list(fit.params) == ["b[0]", "b[1]", "b[2]", "sigma"]
    assert list(fit.params.values()) == approx([*COEFFICIENTS, SIGMA])
    assert fit.cov[:3, :3] == approx(COVARIANCE, rel=1e-4)
    assert fit.optimality == "local"


def test_formula_in_elements_has_intervals():
    fit = th.maximize(lambda m: -((m - [1, 3]) ** 2), {"m": [0, 0]}, search=False)
    for source in (fit, th.from_json(fit.to_json())):
        assert tuple(source.estimate("m[1] - m[0]")) == approx((2, 1, 0.040036, 3.959964), abs=1e-3)
    with pytest.raises(th.ModelError, match=r"They are m\[0\], m\[1\]"):
        fit.estimate("m")


def test_elements_survive_printing_and_storage():
    fit = th.maximize(lambda m: -((m - [1, 2]) ** 2) / 2, {"m": [0, 0]})
    assert "m[1]" in str(fit)
    for restored in (th.from_json(fit.to_json()), pickle.loads(pickle.dumps(fit))):
        assert tuple(restored.estimate("m[1]", method="wald")) == approx((2, 1, 0.040036, 3.959964), abs=1e-5)


@pytest.mark.parametrize("fixed", [{"b[1]": 2}, {"b": [1, 2, -1]}, {"b": 2}])
def test_fixed_takes_elements_and_arrays(fixed):
    fit = maximize(fixed=fixed)
    assert fit.params["b[1]"] == 2
    assert list(fit.se) == (["sigma"] if "b" in fixed else ["b[0]", "b[2]", "sigma"])


def test_array_may_appear_in_fixed_alone():
    assert maximize({"sigma": 1}, fixed={"b": COEFFICIENTS}).params["sigma"] == approx(SIGMA)


def test_range_of_element_replaces_that_of_array():
    fit = th.maximize(lambda m: -((m - [-1, -2, 3]) ** 2), {"m": [1, 1, 1]}, ["m[1] < 2", "m >= 0"])
    assert (fit.status, list(fit.params.values())) == ("boundary", approx([0, -2, 3]))


def test_function_may_modify_its_matrix_argument():
    def compute_in_place(m):
        m -= [[1, 2], [3, 4]]
        return -(m**2)

    assert th.maximize(compute_in_place, {"m": np.zeros((2, 2))}, search=False).params["m[1,0]"] == approx(3)


def test_integer_array_can_index():
    heights = np.array([0, 3, 1, 2])
    fit = th.maximize(lambda k: heights[k] * [1, -1], {"k": [2, 2]}, "integer 0 <= k <= 3")
    assert fit.params == {"k[0]": 1, "k[1]": 0}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fixed": {"b[3]": 0}}, r"b\[0\] to b\[2\]"),
        ({"fixed": {"b": [1, 2]}}, "shape"),
        ({"params": "b[3] > 0"}, r"b\[0\] to b\[2\]"),
        ({"params": "b[0] > b[1]"}, "must be numbers"),
        ({"params": "b > 0"}, r"b\[0\] = 0"),
        ({"start": {"b": [], "sigma": 1}}, "empty"),
        ({"start": {"b": [0, [0], 0], "sigma": 1}}, "rectangular"),
        ({"start": {"b": [0, "a", 0], "sigma": 1}}, r"b\[1\] one number"),
        ({"start": {"b": np.zeros(100), "sigma": 1}}, "allows 100"),
        ({"gradient": True}, "must be functions"),
    ],
)
def test_invalid_argument_raises(arguments, message):
    with pytest.raises(th.ModelError, match=message):
        maximize(**arguments)


@pytest.mark.parametrize("convert", [dict, lambda d: tuple(d.values()), lambda d: np.append(d["b"], d["sigma"])])
def test_gradient_gives_same_fit(fit, convert):
    actual = maximize(gradient=lambda **params: convert(compute_gradient(**params)))
    assert actual.params == approx(fit.params, rel=1e-6)
    assert actual.se == approx(fit.se, rel=1e-4)


def test_gradient_may_omit_fixed_parameters():
    fit = maximize({"b": np.zeros(3)}, fixed={"sigma": 2}, gradient=lambda b, sigma: compute_gradient(b, sigma)["b"])
    assert list(fit.params.values())[:3] == approx(COEFFICIENTS)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda g, b: {**g, "b": -g["b"]},
        lambda g, b: {**g, "b": g["b"] * [1, 1.05, 1]},  # It vanishes at the maximum.
        lambda g, b: {**g, "b": g["b"] - b},  # It is right at the start.
        lambda g, b: {**g, "b": g["b"] - np.maximum(b - 1, 0)},  # It is right around the start.
        lambda g, b: {"b": g["b"]},
        lambda g, b: {**g, "b": g["b"][:2]},
        lambda g, b: np.zeros((40, 4)),
    ],
)
def test_wrong_gradient_raises(corrupt):
    with pytest.raises(th.ModelError, match="gradient"):
        maximize(gradient=lambda b, sigma: corrupt(compute_gradient(b, sigma), b))


def test_subgradient_at_kink_is_accepted():
    fit = th.maximize(lambda m: -abs(Y[1:] - m), {"m": 0}, gradient=lambda m: np.sign(Y[1:] - m).sum(), search=False)
    assert fit.params["m"] == approx(np.median(Y[1:]))


def test_max_evaluations_reports_best_point():
    totals = []

    def record_loglik(b, sigma):
        totals.append(compute_loglik(b, sigma).sum())
        return totals[-1]

    with pytest.raises(th.ConvergenceError, match=r"max_evaluations = 150.*b\[2\] = ") as error:
        th.maximize(record_loglik, START, "sigma > 0", max_evaluations=150)
    assert len(totals) == 150
    assert float(re.search(r"log-likelihood (\S+)\. ", str(error.value))[1]) == approx(max(totals))


def test_max_evaluations_does_not_limit_intervals():
    fit = th.maximize(lambda m: -(m**2) / 2, {"m": 1}, max_evaluations=100, search=False)
    assert [fit.estimate("m", level=0.95).upper for _ in range(30)] == approx([1.959964] * 30, rel=1e-4)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_shown_only_on_terminal(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(progress, "_DISPLAY_DELAY_SECONDS", -1)
    th.maximize(lambda m: -(m**2), {"m": 1})
    assert ("Evaluations of loglik" in stream.getvalue()) == is_terminal
