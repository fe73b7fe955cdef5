"""Random problems of every family, and stored regression cases."""

import math

import pytest
from optimality import FAULTS, check_optimality, fit_with_status
from problems import FAMILIES, compute_seed, draw_problem, get_domains
from regression_cases import CASES, load_problem

from thetahat.family.catalogue import CATALOGUE


@pytest.mark.parametrize("family", FAMILIES)
def test_true_parameters_do_not_have_higher_likelihood_than_fit(family):
    for index in range(12):
        problem = draw_problem(compute_seed(family, index), family)
        fit, status = fit_with_status(problem)
        labels = {status} | check_optimality(problem, fit)
        assert not labels & FAULTS, f"problem {index}"


def test_generator_has_domains_of_every_family():
    for family in CATALOGUE.values():
        expected = {name: (domain.lower, domain.upper) for name, domain in family.params.items()}
        assert get_domains(family.name) == expected


@pytest.mark.parametrize("name", CASES)
def test_regression_case_has_expected_outcome(name):
    expected = CASES[name]
    problem = load_problem(name)
    fit, status = fit_with_status(problem)
    assert status == expected["status"]
    assert not check_optimality(problem, fit) & FAULTS
    if fit is not None:
        assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-5)
        assert fit.loglik >= expected.get("scipy_lower_bound", -math.inf) - 1e-6
    if status == "ok":
        assert problem.loglik(fit.params) == pytest.approx(expected["loglik"], abs=1e-5)


def test_much_lower_boundary_supremum_does_not_end_search():
    """The first run stalls where the skew-normal is a normal, and the half-normal limits are thousands lower."""
    assert load_problem("skew_normal_complete_3425").fit().params["shape"] == pytest.approx(-0.56313, abs=1e-4)


def test_shallow_maximum_next_to_plateau_is_found():
    """The short tail is censored, so every shape above 15 has almost the same likelihood."""
    problem = load_problem("skew_normal_left_8107")
    fit = problem.fit()
    assert fit.status == "ok"
    assert fit.loglik >= problem.loglik(problem.truth)
