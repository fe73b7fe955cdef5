"""Suprema that are approached as the probability of a tail tends to 0, too flatly for a profile to show."""

import math

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run

_VANISHING_LOG_TAIL = math.log(1e-6)
_MAX_LOG_MASS_ABOVE_TRUNCATION = math.log(1e-3)


def has_only_censored_rows(problem: Problem) -> bool:
    """Whether the likelihood depends only on a continuous distribution's probabilities at the rows' bounds."""
    return bool(problem.blocks) and not (
        problem.exact_block or problem.is_truncated or problem.model.support.is_discrete
    )


def has_vanishing_tail(problem: Problem, theta: Floats) -> bool:
    """Censored rows gain as the tails that they exclude vanish, which with a fixed support happens only in a limit."""
    if not has_only_censored_rows(problem) or problem.model.lower_end or problem.model.upper_end:
        return False
    return compute_min_log_tail(problem, theta) < _VANISHING_LOG_TAIL


def compute_min_log_tail(problem: Problem, theta: Floats) -> float:
    """The smallest log-probability below a row's lower bound or above its upper bound, within the support."""
    model, dataset = problem.model, problem.dataset
    log_tails = [0.0]
    for bounds, is_upper in ((dataset.response.lower, False), (dataset.response.upper, True)):
        if len(rows := np.flatnonzero((model.support[0] < bounds) & (bounds < model.support[1]))):
            covariates = None if dataset.covariates is None else dataset.covariates[rows]
            x = np.asarray(bounds[rows], np.float64)
            log_tails.append(model.compute_log_tails(theta[None], x, math.inf, is_upper, covariates).min())
    return float(min(log_tails))


def find_pareto_tail_limits(problem: Problem, run: Run) -> dict[str, float]:
    """The limits of a GEV that tends to a generalised Pareto as its mass above the truncation bounds vanishes.

    The end of its support stays in place, and `scale` is proportional to that mass to the power `shape`. For a shape
    near 0 it has hardly moved when the likelihood stops changing.
    """
    model = problem.model
    is_gev = model.extreme_value_type == "maxima" and list(model.params) == ["loc", "scale", "shape"]
    if not (is_gev and problem.is_truncated and problem.fixed.keys() <= {"shape"}):
        return {}
    loc, scale, shape = run.theta.tolist()
    threshold = np.array([np.min(problem.dataset.response.truncation_lower)], np.float64)
    log_mass = model.compute_log_tails(run.theta[None], threshold, math.inf, True).item()
    if shape == 0 or not log_mass < _MAX_LOG_MASS_ABOVE_TRUNCATION:
        return {}
    return {"loc": loc - scale / shape, "scale": 0.0} if shape > 0 else {"loc": -math.inf, "scale": math.inf}
