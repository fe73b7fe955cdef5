"""Symbolic Fisher information and Cramér-Rao bounds, against textbook formulas and numerical integration."""

import numpy as np
import pytest
import sympy
from derivation_helpers import derive, derive_cached, evaluate_formula, is_equivalent, render_unwrapped
from scipy import integrate, stats

import thetahat as th


def test_cramer_rao_bounds_match_textbook_formulas():
    exponential = derive_cached("exponential")
    assert is_equivalent(exponential.asymptotic.covariance[0], "rate**2/n")
    assert is_equivalent(exponential.bound("1/rate"), "1/(n*rate**2)")
    assert evaluate_formula(derive_cached("geometric_failures").crlb["p"], p=0.3, n=40) == pytest.approx(0.001575)


def test_irregular_model_has_no_cramer_rao_bound():
    uniform = derive_cached("uniform")
    assert uniform.bound("upper - lower") is None
    assert "the bound does not apply" in render_unwrapped(uniform)


def test_information_of_nonsmooth_density_is_score_variance():
    information = derive_cached("laplace").information
    assert [evaluate_formula(entry, scale=2) for entry in information] == [0.25, 0, 0, 0.25]


def test_information_of_heavy_tailed_family_is_score_variance():
    k = np.arange(1, 100_000)
    masses = stats.zipf(4).pmf(k)
    score_variance = masses @ np.log(k) ** 2 - (masses @ np.log(k)) ** 2
    assert evaluate_formula(derive_cached("zipf").information[0], exponent=4) == pytest.approx(score_variance)


def test_unevaluated_information_integral_matches_quadrature():
    information = derive(th.Family("(1 + theta x)/2", "-1 <= x <= 1", "-1 <= theta <= 1")).information
    assert information.has(sympy.Integral)
    expected, _ = integrate.quad(lambda x: x**2 / (2 + x), -1, 1)
    assert evaluate_formula(information[0], theta=0.5) == pytest.approx(expected)


def test_unevaluated_shape_information_is_location_scale_invariant():
    shape_information = derive_cached("skew_normal").information[2, 2]
    expected = evaluate_formula(shape_information, loc=0, scale=1, shape=3)
    assert evaluate_formula(shape_information, loc=1e4, scale=2, shape=3) == pytest.approx(expected)
