"""The search for the highest maximum where some parameter may lie at a kink, which Newton's method cannot verify."""

from thetahat.estimation.nonsmooth.log_barrier import build_smooth_problem
from thetahat.estimation.nonsmooth.methods import maximize_nonsmooth, needs_barrier
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import NonsmoothMaximum, rank_by_loglik
from thetahat.estimation.search.multistart import run_multistart
from thetahat.estimation.search.strategy import SearchStrategy
from thetahat.estimation.tolerances import IMPROVEMENT_TOLERANCE

_MAX_IMPROVEMENT_STEPS = 6


def search_nonsmooth(problem: Problem, strategy: SearchStrategy) -> NonsmoothMaximum | None:
    """None if the likelihood is smooth. A barrier gets the ordinary multistart, and breakpoints are scanned."""
    if needs_barrier(problem):
        runs = rank_by_loglik(run_multistart(build_smooth_problem(problem), strategy, None, None))
        best = next((run for run in runs if run.converged), None)
        return maximize_nonsmooth(problem.with_initial_points(best.theta[None]) if best else problem)
    maximum = maximize_nonsmooth(problem)
    return maximum and _improve_maximum(problem, strategy, maximum)


def _improve_maximum(problem: Problem, strategy: SearchStrategy, maximum: NonsmoothMaximum) -> NonsmoothMaximum:
    """Newton's method stalls beside a kink, so the breakpoints near its best run are searched to finish that run."""
    for _ in range(_MAX_IMPROVEMENT_STEPS):
        runs = rank_by_loglik(strategy.improve(problem, None, maximum.run))
        best = next((run for run in runs if not strategy.is_degenerate(problem, run)), None)
        if best is None:
            break
        other = maximize_nonsmooth(problem.with_initial_points(best.theta[None]), is_local=True)
        if not (other and other.run.converged):
            break
        if maximum.run.converged and other.run.loglik < maximum.run.loglik + IMPROVEMENT_TOLERANCE:
            break
        maximum = other
    return maximum
