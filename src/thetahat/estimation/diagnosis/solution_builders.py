"""Solutions from runs, with the notes that users read."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from thetahat.core.numerics import wrap_angles
from thetahat.core.text import join_words
from thetahat.estimation.data_bounds import Bounds
from thetahat.estimation.diagnosis.fit_errors import format_limits
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.estimation.solution import Solution
from thetahat.estimation.tolerances import NOTABLE_DROP, RELEVANT_DROP
from thetahat.optimize.state import MATRIX

_MIN_SEPARATION_IN_SE = 0.05  # Runs that end closer than this in every parameter found the same maximum.
MIN_DISTANCE_FROM_BOUND = 1e-100  # A formula may be 0·log(0) on the bound itself.


def build_solution(problem: Problem, run: Run, flat_intervals: Bounds | None = None) -> Solution:
    """From a converged run. The free parameters that it did not move are at breakpoints, or in `flat_intervals`."""
    model, moved_count = problem.model, len(run.free_names)
    params = dict(zip(model.params, run.theta.tolist(), strict=True))
    se = run.se
    correlations = run.state[MATRIX : MATRIX + moved_count, :moved_count].copy()
    notes = []
    if model.support.is_circular:
        params |= {name: math.remainder(params[name], math.tau) for name in model.angle_names if name in run.free_names}
    irregularity = model.hints.irregularity
    if irregularity and irregularity.applies(params) and (names := [name for name in irregularity.names if name in se]):
        se, correlations = _remove_errors(se, correlations, names)
        notes.append(f"There is no standard error for {join_words(names)}: {irregularity.reason}.")
    if moved_count < len(problem.free_names):
        nonsmooth_names = join_words([name for name in problem.free_names if name not in se])
        se = {name: se.get(name, math.nan) for name in problem.free_names}
        for name, (first, last) in (flat_intervals or {}).items():
            choice = "the midpoint" if first < params[name] < last else "one end"
            notes.append(f"Every {name} from {first:.10g} to {last:.10g} fits equally well; this is {choice}.")
        notes.append(f"The likelihood is not differentiable in {nonsmooth_names}, so there is no standard error.")
    return Solution(model, params, se, correlations, run.loglik, "ok", tuple(notes))


def remove_standard_errors(solution: Solution, names: list[str]) -> Solution:
    se, correlations = _remove_errors(solution.se, solution.correlations, names)
    return replace(solution, se=se, correlations=correlations)


def _remove_errors(se: dict[str, float], correlations: Any, names: list[str]) -> tuple[dict[str, float], Any]:
    names_with_errors = [name for name, error in se.items() if not math.isnan(error)]
    indices = [index for index, name in enumerate(names_with_errors) if name not in names]
    return se | dict.fromkeys(names, math.nan), [[correlations[i][j] for j in indices] for i in indices]


def build_multimodal_solution(problem: Problem, best: Run, ranked_runs: list[Run]) -> Solution:
    """The highest maximum, with the other local maxima that a confidence interval must span."""
    solution = build_solution(problem, best)
    se = best.se
    min_separations = [_MIN_SEPARATION_IN_SE * se.get(name, 0.0) for name in problem.model.params]

    def is_distinct(run: Run, other: Run) -> bool:
        differences = run.theta - other.theta
        if problem.model.support.is_circular:
            differences = wrap_angles(differences)
        return any(abs(gap) > size for gap, size in zip(differences.tolist(), min_separations, strict=True))

    maxima = [best]
    for run in ranked_runs:
        is_relevant = run.converged and run.loglik > best.loglik - RELEVANT_DROP
        if is_relevant and all(is_distinct(run, other) for other in maxima):
            maxima.append(run)
    solution.secondary_maxima = [(run.theta, run.loglik) for run in maxima[1:]]
    if len(maxima) > 1 and (drop := best.loglik - maxima[1].loglik) < NOTABLE_DROP:
        params = problem.model.to_public_parameters(maxima[1].theta)
        point = ", ".join(f"{name} = {params[name]:.4g}" for name in problem.free_names)
        comparison = "as high" if drop < 1e-6 else f"only {drop:.2g} lower in log-likelihood"
        solution.notes += (
            f"Another local maximum, at {point}, is {comparison}. Standard errors describe this maximum alone.",
        )
    return solution


def describe_limiting_model(problem: Problem, boundary: Solution) -> Solution:
    """Give the fit of a declared limiting model the notes that name it."""
    limit = boundary.limit_solution
    assert limit is not None
    outside = {
        name: boundary.params[name]
        for name in problem.free_names
        if not boundary.model.params[name].contains(boundary.params[name])
    }
    absent_names = [name for name, value in outside.items() if math.isnan(value)]
    limits = format_limits({name: value for name, value in outside.items() if name not in absent_names})
    description = limit.model.description
    if limit.params:
        description += " with " + ", ".join(f"{name} = {value:.6g}" for name, value in limit.params.items())
    notes = [f"The likelihood is highest on a boundary, as {limits}. The model there is {description}."]
    if absent_names:
        notes.append(f"That model has no {join_words(absent_names)}.")
    return replace(boundary, notes=(*notes, *limit.notes))


def build_undeclared_boundary_solution(problem: Problem, run: Run, limits: Mapping[str, float]) -> Solution:
    """The supremum as some parameters tend to their `limits`, where the family declares no limiting model."""
    interior = dict(zip(problem.model.params, run.theta.tolist(), strict=True))
    params = interior | dict(limits)
    are_limits_finite = all(map(math.isfinite, limits.values()))
    # Before truncation, a continuous limit may be no distribution at all.
    is_proper = not problem.is_truncated or (are_limits_finite and problem.model.support.is_discrete)
    note = f"The likelihood is highest on a boundary, as {format_limits(limits)}."
    if not (is_proper and are_limits_finite):
        scope = "within the truncation bounds" if problem.is_truncated else "for the data"
        note += f" The limit is a distribution {scope}, but not one of this family; try another family."
    if are_limits_finite and set(limits).isdisjoint(run.free_names):  # The other parameters converged there.
        limit = replace(build_solution(problem, run), notes=())
        interior |= {name: _step_inside(problem, name, bound) for name, bound in limits.items()}
    else:
        limit = Solution(problem.model, dict(interior), dict.fromkeys(problem.free_names, math.nan), [], run.loglik)
    return replace(
        limit,
        params=params,
        status="boundary",
        notes=(note,),
        limit_solution=limit if is_proper else None,
        interior_approximation=interior,
    )


def restate_as_boundary(limit: Solution, limits: Mapping[str, float], note: str) -> Solution:
    """The boundary solution for which `limit`, a point of the same model beside it, gives the distribution."""
    return replace(
        limit,
        params=limit.params | dict(limits),
        status="boundary",
        notes=(note,),
        limit_solution=limit,
        interior_approximation=limit.params,
    )


def _step_inside(problem: Problem, name: str, bound: float) -> float:
    step = max(math.ulp(bound), MIN_DISTANCE_FROM_BOUND)
    return bound + step if bound == problem.get_bounds(name)[0] else bound - step
