"""A problem is immutable, and its variants leave it unchanged."""

import dataclasses
import math

import numpy as np
import pytest
from pytest import approx

from thetahat.data.dataset import Dataset
from thetahat.data.response import Response
from thetahat.estimation.pipeline import fit_problem
from thetahat.estimation.problem import Problem
from thetahat.family.catalogue import CATALOGUE
from thetahat.models.family_model import build_family_model


def build_problem(family_name, values):
    x = np.array(values, np.float64)
    return Problem(build_family_model(CATALOGUE[family_name]), Dataset(Response(x, x)), {})


def test_fields_cannot_be_assigned():
    with pytest.raises(dataclasses.FrozenInstanceError):
        build_problem("normal", [1, 2, 6]).fixed = {"mu": 0.0}


def test_fixing_a_parameter_leaves_original_free():
    problem = build_problem("normal", [1, 2, 6])
    assert fit_problem(problem.with_fixed("mu", 0.0)).params == approx({"mu": 0, "sigma": math.sqrt(41 / 3)})
    assert fit_problem(problem).params == approx({"mu": 3, "sigma": math.sqrt(14 / 3)})


def test_search_leaves_no_state_in_problem():
    problem = build_problem("student_t", [1, 2, 2.5, 3, 3.2, 4, 30])
    first_loglik = fit_problem(problem).loglik
    assert (problem.pruning_threshold, problem.initial_points) == (-math.inf, None)
    assert fit_problem(problem).loglik == first_loglik
