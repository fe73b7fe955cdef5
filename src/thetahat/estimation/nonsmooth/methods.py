"""The choice of a method for a likelihood that is not differentiable in some free parameter."""

from thetahat.estimation.nonsmooth.breakpoint_search import maximize_over_breakpoints
from thetahat.estimation.nonsmooth.log_barrier import maximize_with_barrier
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import NonsmoothMaximum


def needs_barrier(problem: Problem) -> bool:
    """Whether the data constrain an end of the support that several parameters move."""
    return bool(problem.model.support_constraints and problem.exact_block and problem.free_names)


def list_nonsmooth_names(problem: Problem) -> list[str]:
    """The free parameters whose estimate may be a breakpoint."""
    return [name for name in problem.structure.nonsmooth_names if name in problem.free_names]


def maximize_nonsmooth(problem: Problem, is_local: bool = False) -> NonsmoothMaximum | None:
    """None if the likelihood is smooth, so that Newton's method applies. `is_local` stays near the start."""
    if needs_barrier(problem):
        return maximize_with_barrier(problem)
    if names := list_nonsmooth_names(problem):
        return maximize_over_breakpoints(problem, names, is_local)
    return None
