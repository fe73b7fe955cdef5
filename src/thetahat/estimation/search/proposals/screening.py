"""Try alternatives to a known maximum on a subsample, so that only a promising one costs passes over all the data."""

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run, rank_by_loglik
from thetahat.estimation.tolerances import IMPROVEMENT_TOLERANCE


def maximize_promising_starts(problem: Problem, subsample: Problem | None, starts: Floats, known_run: Run) -> list[Run]:
    """Runs on all the data. With a subsample, only its best run is continued, if that beats `known_run` there."""
    if subsample and len(starts):
        reference, *runs = subsample.maximize(np.vstack([known_run.theta, starts]))
        best = rank_by_loglik(runs)[0]
        starts = best.theta[None] if best.loglik > reference.loglik + IMPROVEMENT_TOLERANCE else starts[:0]
    return problem.maximize(starts) if len(starts) else []
