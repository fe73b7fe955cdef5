"""The derivation of every built-in family, against its compiled distribution."""

import math

import numpy as np
import pytest
from derivation_helpers import derive_cached, evaluate_formula, render_unwrapped

import thetahat as th
from thetahat.family.catalogue import CATALOGUE
from thetahat.family.textbook_form import build_textbook_density

# The quadrature below is inaccurate for a heavy tail or a kink. These families have their own tests.
FAMILIES_WITHOUT_QUADRATURE = ("zipf", "laplace")


def choose_params(spec):
    params = {}
    for index, (param, domain) in enumerate(spec.params.items()):
        params[param] = 0.4 if domain.upper == 1 else 1.5 + index / 2
    if spec.trials_name:
        params[spec.trials_name] = 6
    return params


def compute_log_density(name, params, x):
    distribution = th.distribution(name, **params)
    return distribution.logpmf(x) if CATALOGUE[name].support.is_discrete else distribution.logpdf(x)


def compute_score_covariance(name, params):
    """Integrate the outer product of finite-difference scores."""
    spec = CATALOGUE[name]
    distribution = th.distribution(name, **params)
    if spec.support.is_discrete:
        nodes = np.arange(distribution.ppf(0), min(distribution.ppf(1), 400) + 1)
        weights = distribution.pmf(nodes)
    else:
        # The trapezoidal rule in log-odds, with step 1/8, on SciPy's quantiles.
        probabilities = 1 / (1 + np.exp(-np.linspace(-23, 23, 369)))
        nodes = distribution.to_scipy().ppf(probabilities)
        weights = probabilities * (1 - probabilities) / 8
    step = 1e-6
    scores = np.empty((len(spec.params), len(nodes)))
    for index, param in enumerate(spec.params):
        forward = compute_log_density(name, params | {param: params[param] + step}, nodes)
        backward = compute_log_density(name, params | {param: params[param] - step}, nodes)
        scores[index] = (forward - backward) / (2 * step)
    return scores * weights @ scores.T


def check_derivation_is_complete(derivation):
    assert derivation.notes == ()
    is_implicit = derivation.kind == "implicit"
    assert bool(derivation.equations) == is_implicit
    assert (None in derivation.estimator.values()) == is_implicit
    assert "could not be checked" not in render_unwrapped(derivation)


def check_output_is_well_formed(derivation):
    for text in (str(derivation), derivation.latex(), derivation.markdown()):
        assert "Dummy" not in text
        assert "EulerGamma" not in text
        assert text.count("{") == text.count("}")
        assert text.count(r"\left") == text.count(r"\right")


def check_symbolic_density(name, params):
    spec = CATALOGUE[name]
    is_zero_modified = name.startswith("zero")
    points = (0, 1, 3) if is_zero_modified else th.distribution(name, **params).to_scipy().ppf([0.05, 0.5, 0.95])
    for x in points:
        density = evaluate_formula(
            build_textbook_density(spec).formula, x=int(x) if spec.support.is_discrete else x, **params
        )
        assert math.log(density) == pytest.approx(compute_log_density(name, params, x))


@pytest.mark.slow
@pytest.mark.parametrize("name", CATALOGUE)
def test_derivation_agrees_with_compiled_distribution(name):
    spec = CATALOGUE[name]
    params = choose_params(spec)
    derivation = derive_cached(name)
    check_derivation_is_complete(derivation)
    check_output_is_well_formed(derivation)
    check_symbolic_density(name, params)
    assert (derivation.information is None) == bool(spec.lower_end or spec.upper_end)
    if derivation.information is not None and name not in FAMILIES_WITHOUT_QUADRATURE:
        information = [evaluate_formula(entry, **params) for entry in derivation.information]
        assert information == pytest.approx(np.ravel(compute_score_covariance(name, params)), rel=1e-4, abs=1e-5)
