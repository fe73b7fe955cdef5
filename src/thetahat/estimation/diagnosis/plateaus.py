"""What it means when the improvements vanish without a maximum: an undeclared boundary, a flat ridge, or neither."""

import math
from collections.abc import Mapping

import numpy as np

from thetahat.data.blocks import CensoringType
from thetahat.distributions import probabilities
from thetahat.estimation.diagnosis import user_model_checks
from thetahat.estimation.diagnosis.divergence import AT_BOUND_FRACTION, Plateau, compute_typical_point
from thetahat.estimation.diagnosis.fit_errors import (
    build_convergence_error,
    build_divergence_error,
    build_fit_error,
    build_ridge_error,
    build_unidentified_error,
    find_one_sided_data_error,
)
from thetahat.estimation.diagnosis.solution_builders import (
    MIN_DISTANCE_FROM_BOUND,
    build_solution,
    build_undeclared_boundary_solution,
)
from thetahat.estimation.diagnosis.tail_limits import (
    find_pareto_tail_limits,
    has_vanishing_tail,
)
from thetahat.estimation.diagnosis.termination import (
    TerminationReason,
    classify_run,
    has_spike,
)
from thetahat.estimation.initialization.perturbation import perturb_parameter
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.estimation.solution import Solution
from thetahat.estimation.tolerances import BOUNDARY_LOGLIK_TOLERANCE, RELATIVE_ROUNDING

_CERTAIN_TOLERANCE = 1e-6  # A smaller log-likelihood of censored data is a probability of 1.
_TYPICAL_RANGE = 2.0  # In a parameter's link.
_NEGLIGIBLE_LOG_TAIL = math.log(1e-5)


def resolve_plateau(problem: Problem, run: Run) -> Solution:
    """The boundary solution that the run was approaching. Raises if there is none."""
    if error := find_one_sided_data_error(problem):
        raise error
    plateau = Plateau(problem, run)
    limits = plateau.find_limits()
    distant_names = [] if limits else plateau.list_distant_names()
    is_ridge = any(find_supremum_at_typical_value(problem, run.loglik, name) for name in limits or distant_names)
    if is_ridge:  # It ends on a boundary.
        limits = {}
    elif (limits or distant_names) and (tail_limits := find_pareto_tail_limits(problem, run)):
        return build_undeclared_boundary_solution(problem, run, tail_limits)
    if limits and problem.exact_block and not problem.model.support.is_discrete and has_spike(problem, run):
        if problem.has_single_value:
            raise build_fit_error(problem, run, TerminationReason.UNBOUNDED)
        raise build_divergence_error(problem, limits)
    for name, bound in _list_nearby_closed_bounds(problem, run):
        # In the log of the distance from a bound, a likelihood that is smooth across that bound looks flat near it.
        (unbounded_run,) = problem.maximize(run.theta[None], bounds={name: (-math.inf, math.inf)})
        if _is_interior_maximum(problem, unbounded_run, name, bound):
            return build_solution(problem, unbounded_run)
        if not limits:
            require_identified(problem, run.loglik, [name])
            limits = {name: bound}
    if not limits:
        user_model_checks.require_precision(problem, run.theta, 1e-11 * run.theta, 1e-8)
        if distant_names and not is_ridge and problem.exact_block and not problem.model.support.is_discrete:
            raise build_convergence_error(problem, run)  # So far out, a slope that is lost in rounding looks flat.
        raise build_ridge_error(problem, run, plateau)
    if not (_is_limit_determined(problem, limits) or _is_spread_over_data(problem, run)):
        raise build_divergence_error(problem, limits)
    return build_undeclared_boundary_solution(problem, _maximize_at_limits(problem, run, limits), limits)


def _is_interior_maximum(problem: Problem, run: Run, name: str, bound: float) -> bool:
    """Right beside `bound`, finite differences are rounding errors, and can pass the convergence test by chance."""
    index, theta = problem.get_index(name), run.theta.copy()
    if not (run.converged and problem.model.params[name].contains(theta[index])):
        return False
    theta[index] = bound
    rounding = RELATIVE_ROUNDING * abs(run.loglik) + problem.objective.get_noise_margin(run.loglik)
    return run.loglik > problem.objective.compute_values(theta[None]).item() + rounding


def require_identified(problem: Problem, supremum: float, names: list[str]) -> None:
    """Raise if a parameter that seems to diverge attains the `supremum` at a typical value too."""
    # If every row is censored, the start may lie on the wrong side of a bound, and so off the ridge.
    steps = (0.0,) if problem.exact_block else (0.0, _TYPICAL_RANGE, -_TYPICAL_RANGE)
    for name in names:
        for step in steps:
            if run := find_supremum_at_typical_value(problem, supremum, name, step):
                if has_vanishing_tail(problem, run.theta):
                    (run,) = problem.maximize(run.theta[None])
                    raise build_ridge_error(problem, run, Plateau(problem, run))
                raise build_unidentified_error(problem, [name])


def find_supremum_at_typical_value(problem: Problem, supremum: float, name: str, step: float = 0.0) -> Run | None:
    """The run that reaches the `supremum` with `name` fixed at its typical value, plus `step` in its link."""
    if abs(supremum) < _CERTAIN_TOLERANCE:  # Near a probability of 1, any parameter can make up for another.
        return None
    (run,) = problem.maximize(perturb_parameter(problem, compute_typical_point(problem), name, step)[None], [name])
    has_settled = run.converged or classify_run(problem, run) is TerminationReason.PLATEAU
    rounding = 1e-9 + RELATIVE_ROUNDING * abs(supremum) + problem.objective.get_noise_margin(supremum)
    # If every row is censored, a limiting model may lie on the ridge, just below its top.
    max_excess = rounding if problem.exact_block else BOUNDARY_LOGLIK_TOLERANCE
    return run if has_settled and -rounding < run.loglik - supremum < max_excess else None


def _is_limit_determined(problem: Problem, limits: Mapping[str, float]) -> bool:
    """Whether the data constrain the limit to be a distribution. Otherwise it is a point mass, or a defective one."""
    if not problem.blocks:
        return all(map(math.isfinite, limits.values()))
    if problem.exact_block:
        return problem.is_truncated or problem.is_complete
    for block in problem.blocks:
        if block.censoring_type is CensoringType.INTERVAL_CENSORED and not block.is_truncation:
            return problem.is_truncated and len(block.compress_duplicates().values) > len(problem.free_names)
    return False


def _list_nearby_closed_bounds(problem: Problem, run: Run) -> list[tuple[str, float]]:
    typical = compute_typical_point(problem)
    nearby = []
    for name, bound in sorted(problem.model.closed_bounds):
        index = problem.get_index(name)
        if name in run.free_names and abs(run.theta[index] - bound) < 2 * AT_BOUND_FRACTION * abs(
            typical[index] - bound
        ):
            nearby.append((name, bound))
    return nearby


def _is_spread_over_data(problem: Problem, run: Run) -> bool:
    """Whether the distribution has most of its mass near the data, and little on any single point."""
    family, values = problem.model.family, problem.distinct_values
    if family is None:
        return False
    support = family.support
    if not (problem.exact_block or support.is_discrete):  # On its way to a point, it lies within one or two intervals.
        log_tails = [
            problem.model.compute_log_tails(run.theta[None], values, math.inf, upper) for upper in (False, True)
        ]
        if np.count_nonzero(np.minimum(*log_tails) > _NEGLIGIBLE_LOG_TAIL) < len(problem.free_names):
            return False
    span = float(np.ptp(values)) or abs(values[0]) or 1.0
    points = [] if support.is_discrete else [*values, *(end for end in support[:2] if math.isfinite(end))]
    centers = np.array([values[0], *points])
    radii = span * np.array([1e3, *[1e-6] * len(points)])
    lower, upper = centers - radii, centers + radii
    if support.is_discrete:
        lower, upper = np.floor(lower), np.floor(upper)
    no_trials = np.full(len(centers), math.inf)
    derivatives = probabilities.compute_interval_derivatives(family, run.theta, (lower, upper), no_trials)
    log_mass_near_data, *log_point_masses = derivatives[:, 0]
    is_uncertain = support.is_discrete or run.loglik < -1e-3
    has_point_mass = not max(log_point_masses, default=-math.inf) < math.log(0.02)
    return bool(is_uncertain and log_mass_near_data > math.log(0.9) and not has_point_mass)


def _maximize_at_limits(problem: Problem, run: Run, limits: Mapping[str, float]) -> Run:
    """The maximum with the parameters at their limits or just inside, where the formula can be evaluated there."""
    for is_inside in (False, True):
        theta = run.theta.copy()
        for name, bound in limits.items():
            index = problem.get_index(name)
            step = math.copysign(max(math.ulp(bound), MIN_DISTANCE_FROM_BOUND), run.theta[index] - bound)
            theta[index] = bound + step if is_inside else bound
        if np.isfinite(theta).all():
            (boundary_run,) = problem.maximize(theta[None], limits)
            if boundary_run.converged and abs(boundary_run.loglik - run.loglik) < 1e-3:
                return boundary_run
    return run
