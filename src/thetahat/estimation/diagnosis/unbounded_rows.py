"""Detect the runs of a regression that approach an unbounded density at some rows."""

import math

import numpy as np

from thetahat.core.errors import NoMaximumError
from thetahat.core.messages import Argument
from thetahat.distributions import probabilities
from thetahat.estimation.diagnosis.termination import TerminationReason, classify_run
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run

# Logs of a row's density times the scale of the data. Above the lower one, only a plateau is not a spike.
_CERTAIN_SPIKE_LOG_DENSITY, _LIKELY_SPIKE_LOG_DENSITY = 25, 12
_SUPPORT_END_TOLERANCE = 1e-5  # As a fraction of the scale of the data.
_MIN_RELATIVE_SE = 1e-15


def has_unbounded_row_density(problem: Problem, run: Run) -> bool:
    """Whether a run is approaching a boundary where the density at some exact row is unbounded."""
    family, exact_block = problem.model.response.family, problem.exact_block
    assert family is not None
    if exact_block is None or family.support.is_discrete:
        return False
    if run.converged and not _has_impossibly_small_error(problem, run):
        return False
    row_theta = problem.model.compute_response_parameters(run.theta, exact_block.covariates)
    x, scale = np.asarray(exact_block.values, np.float64), problem.summary_statistics.robust_scale
    if family.lower_end or family.upper_end:
        support_bounds = probabilities.compute_batch_support_bounds(family, row_theta)
        if np.abs(support_bounds - x).min() < _SUPPORT_END_TOLERANCE * scale:
            return True
    log_densities = probabilities.compute_log_densities(family, row_theta, x[:, None], math.inf)
    log_height = np.nanmax(log_densities, initial=-math.inf) + math.log(scale)
    if log_height > _CERTAIN_SPIKE_LOG_DENSITY:
        return True
    return bool(log_height > _LIKELY_SPIKE_LOG_DENSITY and classify_run(problem, run) is not TerminationReason.PLATEAU)


def _has_impossibly_small_error(problem: Problem, run: Run) -> bool:
    """Whether some coefficient seems to be known to more digits than it has, as after a perfect fit."""
    return any(se < _MIN_RELATIVE_SE * abs(run.theta[problem.get_index(name)]) for name, se in run.se.items())


def build_unbounded_row_error(problem: Problem) -> NoMaximumError:
    response = problem.model.response
    cause = "the density concentrates on some rows"
    if response.lower_end or response.upper_end:
        cause += ", or an end of the support approaches one"
    return NoMaximumError(
        f"No interior maximum of the {problem.model.name} likelihood was found: it grows without limit as"
        f" {cause}. Use fewer terms, or fix a parameter with ",
        Argument("fixed"),
        ".",
    )
