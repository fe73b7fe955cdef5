"""Of the equal maxima whose phases differ by whole turns, choose the one that is reported."""

import math
from collections.abc import Mapping

import numpy as np

from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.estimation.tolerances import IMPROVEMENT_TOLERANCE, RELEVANT_DROP
from thetahat.family.features import Monomial
from thetahat.models.component_names import list_component_names


def wrap_phases(problem: Problem, runs: list[Run], start: Mapping[str, float]) -> list[Run]:
    """Move each free phase to within half a turn of its value in `start`, or of 0, unless that changes the fit."""
    for family, names in list_component_names(problem.model):
        for oscillation in family.hints.oscillations:
            for name, slope in oscillation.phase_slopes.items():
                if names.get(name) in problem.free_names and slope.powers.keys() <= names.keys():
                    min_loglik = max((run.loglik for run in runs if run.converged), default=math.inf) - RELEVANT_DROP
                    center = start.get(names[name], 0.0)
                    runs = [
                        _wrap_phase(problem, run, names, name, slope, center) if run.loglik > min_loglik else run
                        for run in runs
                    ]
    return runs


def _wrap_phase(problem: Problem, run: Run, names: Mapping[str, str], name: str, slope: Monomial, center: float) -> Run:
    params = {family_name: run.theta[problem.get_index(model_name)] for family_name, model_name in names.items()}
    period = math.tau / slope.evaluate(params)
    turn_count = np.round((params[name] - center) / period)
    if not (run.converged and turn_count):
        return run
    theta = run.theta.copy()
    theta[problem.get_index(names[name])] -= turn_count * period
    (wrapped,) = problem.maximize(theta[None])
    return wrapped if wrapped.converged and abs(wrapped.loglik - run.loglik) < IMPROVEMENT_TOLERANCE else run
