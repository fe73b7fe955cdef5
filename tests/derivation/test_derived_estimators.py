"""Derived estimators, score equations and sufficient statistics, against independent values."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from derivation_helpers import (
    POWER_FAMILY_ARGUMENTS,
    derive,
    derive_cached,
    evaluate_formula,
    is_equivalent,
    render_unwrapped,
)

import thetahat as th

REFERENCE_PATHS = sorted((Path(__file__).parents[1] / "data" / "densities").glob("*.json"))
IMPLICIT_MOMENT_CASES = ("weibull-shape-scale", "zero-truncated-poisson")


@pytest.mark.parametrize("path", REFERENCE_PATHS, ids=lambda path: path.stem)
def test_textbook_density_matches_reference_values(path):
    case = json.loads(path.read_text(encoding="utf-8"))
    derivation = derive(th.Family(case["density"], case["support"], case["params"], discrete=case["discrete"]))
    assert derivation.kind == case["kind"]
    assert derivation.notes == ()
    if derivation.kind != "implicit":
        assert derivation.evaluate(case["sample"]) == pytest.approx(case["mle"])
    if case["fisher"] is None:
        assert derivation.information is None
        assert derivation.asymptotic is None
    else:
        information = [evaluate_formula(entry, **case["at"]) for entry in derivation.information]
        assert information == pytest.approx(np.ravel(case["fisher"]), rel=1e-8, abs=1e-10)
    for attribute in ("bias", "variance"):
        if f"{attribute}_n10" in case:
            (formula,) = getattr(derivation, attribute).values()
            assert evaluate_formula(formula, n=10, **case["at"]) == pytest.approx(case[f"{attribute}_n10"], abs=1e-10)
    if case["mom"] is None or path.stem in IMPLICIT_MOMENT_CASES:
        assert set(derivation.moments.values()) == {None}
    else:
        assert derivation.evaluate(case["sample"], method="moments") == pytest.approx(case["mom"])


def test_estimators_are_written_with_the_sample_mean():
    assert str(derive_cached("exponential").estimator["rate"]) == "1/mean(x)"
    assert str(derive(th.Family(*POWER_FAMILY_ARGUMENTS)).moments["theta"]) == "mean(x)/(1 - mean(x))"


def test_sufficient_statistics_match_factorization_theorem():
    assert set(map(str, derive_cached("uniform").sufficient)) == {"min(x)", "max(x)"}
    assert set(map(str, derive_cached("gamma").sufficient)) == {"sum(x)", "sum(log(x))"}
    assert derive_cached("cauchy").sufficient is None


def test_implicit_score_equations_have_textbook_form():
    gamma = derive_cached("gamma")
    assert "log(shape) - ψ(shape) = log(x̄) - Σ log(xᵢ)/n" in render_unwrapped(gamma)
    assert "Σ(xᵢ^shape log(xᵢ))/Σxᵢ^shape - 1/shape = Σ log(xᵢ)/n" in render_unwrapped(derive_cached("weibull"))
    assert gamma.verdicts["shape"] == (None, True, None, None)
    with pytest.raises(th.ModelError, match="no formula for shape"):
        gamma.evaluate([1, 2, 4])


def test_estimate_is_clipped_to_parameter_range():
    bernoulli = derive(th.Family("p^x (1 - p)^(1 - x)", "0 <= x <= 1", "0 <= p <= 1/2", discrete=True))
    assert bernoulli.evaluate([1, 1, 0, 1])["p"] == 0.5
    assert bernoulli.evaluate([1, 0, 0, 0])["p"] == 0.25
    assert bernoulli.bias["p"] is None


def test_root_with_a_pole_selects_boundary_by_score_sign():
    # The root 1/x passes through infinity, so a negative root corresponds to the upper bound.
    derivation = derive(th.Family("exp(-(x - 1/t)^2/2)/sqrt(2 pi)", None, "1 <= t <= 5"))
    assert [derivation.evaluate([x])["t"] for x in (-1, 0.1, 0.5, 3)] == [5, 5, 2, 1]


def test_discrete_estimate_may_lie_on_open_boundary():
    assert derive_cached("poisson").evaluate([0, 0, 0]) == {"rate": 0}


def test_flat_maximum_is_reported_and_resolved_by_midpoint():
    assert "not unique" in render_unwrapped(derive_cached("laplace"))
    shifted_uniform = derive(th.Family("1", "t <= x <= t + 1", "t > 0"))
    assert shifted_uniform.evaluate([0.1, 0.2]) == {"t": 0.05}


def test_likelihood_with_two_maxima_is_implicit():
    derivation = derive(th.Family("exp(-(x - t^2)^2/2)/sqrt(2 pi)", None, "t"))
    assert derivation.kind == "implicit"
    assert "at most one solution" not in render_unwrapped(derivation)


def test_known_parameter_is_required_for_evaluation():
    derivation = derive("normal", known=["mu"])
    assert derivation.evaluate([1, 3, 8], known={"mu": 2}) == {"sigma": pytest.approx(math.sqrt(38 / 3))}
    with pytest.raises(th.ModelError, match="need mu"):
        derivation.evaluate([1, 3, 8])


def test_fixed_parameter_gives_the_nested_family():
    assert str(derive("beta", fixed={"b": 1}).estimator["a"]) == "-n/sum(log(x))"
    assert derive("gev", fixed={"shape": 0}).equations == derive_cached("gumbel").equations


def test_sample_size_is_renamed_if_a_parameter_is_called_n():
    binomial = th.Family("C(n, x) p^x (1-p)^(n-x)", "0 <= x <= n", ["integer n >= 1", "0 < p < 1"], discrete=True)
    derivation = derive(binomial, known="n")
    assert is_equivalent(derivation.variance["p"], "p*(1-p)/(n*N)")
    assert "the sample size is called N" in render_unwrapped(derivation)


def test_normalizing_constant_is_derived():
    gamma = derive(th.Family("x^2 exp(-t x)", "x > 0", "t > 0", normalize=True))
    assert is_equivalent(gamma.bias["t"], "t/(3*n - 1)")
    poisson = derive(th.Family("t^x/x!", "x >= 0", "t > 0", discrete=True, normalize=True))
    assert str(poisson.estimator["t"]) == "mean(x)"
