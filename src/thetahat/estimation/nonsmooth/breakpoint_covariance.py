"""The standard errors of the smooth parameters, when another's estimate is at a kink and has none."""

import math
from dataclasses import replace

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.estimation.solution import Solution

# Sampling noise alone gives independent parameters a squared correlation of about 1/n.
_MIN_SQUARED_CORRELATION_TIMES_N = 4
_MAX_STEP_ADJUSTMENTS = 8
_MIN_DROP, _MAX_DROP = 0.3, 2  # In log-likelihood, over a step of about one standard error.


def add_kink_uncertainty(problem: Problem, run: Run, solution: Solution) -> Solution:
    """The run's errors take the kink's position as known. Add the variance that its uncertainty passes on."""
    kink_names = {kink.name for kink in problem.structure.breakpoints if kink.role == "kink"}
    kink_names &= set(problem.free_names).difference(run.free_names)
    se = np.array([solution.se[name] for name in run.free_names])
    if len(kink_names) != 1 or not len(se) or not np.isfinite(se).all():
        return solution
    shifts = _compute_shifts_per_error(problem, run, *kink_names) / se
    if not (shifts**2).max() * problem.objective.n > _MIN_SQUARED_CORRELATION_TIMES_N:
        return solution
    covariance = solution.correlation_matrix + np.outer(shifts, shifts)
    inflation = np.sqrt(covariance.diagonal())
    return replace(
        solution,
        se=solution.se | dict(zip(run.free_names, (se * inflation).tolist(), strict=True)),
        correlations=covariance / np.outer(inflation, inflation),
    )


def _compute_shifts_per_error(problem: Problem, run: Run, name: str) -> Floats:
    """How the smooth parameters move over one standard error of the kink, by a step that spans many breakpoints."""
    fixed_names = set(problem.free_names).difference(run.free_names)
    smooth_indices = [problem.get_index(smooth_name) for smooth_name in run.free_names]
    step = problem.summary_statistics.robust_scale / math.sqrt(problem.objective.n)
    for _ in range(_MAX_STEP_ADJUSTMENTS):
        theta = run.theta[None].repeat(2, axis=0)
        theta[:, problem.get_index(name)] += step, -step
        above, below = problem.maximize(theta, fixed_names)
        drop = run.loglik - (above.loglik + below.loglik) / 2
        if _MIN_DROP < drop < _MAX_DROP and above.converged and below.converged:
            return np.asarray((above.theta - below.theta)[smooth_indices] / math.sqrt(8 * drop))
        step *= min(max(max(drop, 1e-9) ** -0.5, 0.2), 5)
    return np.zeros(len(smooth_indices))
