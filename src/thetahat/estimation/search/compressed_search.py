"""A search of compressed rows, whose result is then confirmed on all the data.

A run towards a boundary takes hundreds of iterations, and on partitioned data each of them would be a pass.
"""

import math
from dataclasses import replace

from thetahat.core.errors import ConvergenceError, DataError, NoMaximumError
from thetahat.data.compression import can_compress, compress_partitions
from thetahat.estimation.problem import Problem
from thetahat.estimation.search.boundaries.limiting_models import FitProblem
from thetahat.estimation.solution import Solution
from thetahat.estimation.tolerances import BOUNDARY_LOGLIK_TOLERANCE, RELATIVE_ROUNDING

_MAX_CONFIRMING_ITERATIONS = 5  # From a maximum, the convergence test passes in one or two.
_MAX_SHIFT_IN_SE = 1e-4  # A tenth of the Newton step that the convergence test allows.


def search_compressed_rows(problem: Problem, fit_problem: FitProblem) -> Solution | None:
    """None if the rows need no compression or allow none, or if all the data do not confirm the result."""
    model = problem.model
    if not (can_compress(problem.dataset) and problem.objective.row_count):
        return None
    if problem.is_unimodal and all(limit.requires_truncation for limit in model.hints.limits):
        return None  # The few passes of one run cost less than sorting the rows.
    if any(family.hints.peaks or family.hints.oscillations for family in model.components):
        return None  # Such a feature may be finer than the nodes, so the search looks for it in all the rows.
    if (compressed := compress_partitions(problem.dataset, model.support.is_discrete)) is None:
        return None
    try:
        solution = fit_problem(Problem(model, compressed, problem.fixed))
    except (ConvergenceError, DataError):  # Their messages describe particular rows and points.
        return None
    except NoMaximumError:
        if model.support.is_discrete:  # Counts are only tabulated, which leaves the likelihood unchanged.
            raise
        return None  # Quadrature nodes are point masses, on which a density can concentrate although the data differ.
    return _confirm_solution(problem, solution)


def _confirm_solution(problem: Problem, solution: Solution) -> Solution | None:
    """The solution, if it is a maximum of all the data with the same value. On a boundary, of the limiting model."""
    fitted = solution.limit_solution or solution
    theta = fitted.theta
    fixed_values = {
        name: value
        for name, value in zip(fitted.model.params, theta.tolist(), strict=True)
        if math.isnan(fitted.se.get(name, math.nan))
    }
    full_problem = Problem(fitted.model, problem.dataset, fixed_values, problem)
    (run,) = full_problem.maximize(theta[None], max_iterations=_MAX_CONFIRMING_ITERATIONS)
    tolerance = BOUNDARY_LOGLIK_TOLERANCE + RELATIVE_ROUNDING * abs(solution.loglik)
    if not (run.converged and abs(run.loglik - solution.loglik) < tolerance):
        return None
    shifts = dict(zip(fitted.model.params, abs(run.theta - theta), strict=True))
    if any(shifts[name] > _MAX_SHIFT_IN_SE * se for name, se in run.se.items()):
        return None
    limit_solution = solution.limit_solution and replace(solution.limit_solution, loglik=run.loglik)
    return replace(solution, loglik=run.loglik, limit_solution=limit_solution)
