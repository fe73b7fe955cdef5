"""Checks on a user's own model, which may not be a density, and may lose its precision to rounding."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.errors import ConvergenceError, ModelError
from thetahat.core.messages import Argument, Message
from thetahat.data.dataset import Dataset
from thetahat.distributions import probabilities
from thetahat.estimation.diagnosis.estimated_hessians import require_confirmed_curvature
from thetahat.estimation.initialization.subsampling import subsample_problem
from thetahat.estimation.problem import Problem
from thetahat.estimation.solution import Solution
from thetahat.estimation.tolerances import RELATIVE_ROUNDING
from thetahat.family.declaration import Family
from thetahat.models.model import Model
from thetahat.objectives.log_likelihood import LogLikelihood

TestPoints = list[tuple[dict[str, float], list[float]]]  # Parameters, each with some values of x.

_ESTIMATE_SUFFIX = " (the estimate)"
_TAIL_TOLERANCE = 1e-7
_MAX_DATA_BREAKPOINTS = 256
_MAX_LOGLIK_NOISE = 1e-5
_MAX_BATCH_LOGLIK_NOISE = _MAX_LOGLIK_NOISE / 30  # The measured noise varies with the last digits of the estimate.
_NOISE_STEP_IN_SE = 1e-6
_NOISE_OFFSETS = np.arange(-3, 4)  # In steps.


def verify_family(family: Family, tail_candidates: Iterable[tuple[str, str]], test_points: TestPoints) -> Family:
    """Raise unless a typed family is a density. Add the first tail formulas that quadrature confirms."""
    for params, _ in test_points:
        require_unit_mass(family, params)
    for log_sf, log_cdf in tail_candidates:
        candidate = replace(family, log_sf=log_sf, log_cdf=log_cdf)
        by_formula, by_quadrature = _compute_survival(candidate, test_points), _compute_survival(family, test_points)
        if np.allclose(by_formula, by_quadrature, rtol=0, atol=_TAIL_TOLERANCE):
            return candidate
    return family


def _compute_survival(family: Family, test_points: TestPoints) -> Floats:
    return np.array(
        [_compute_masses(family, params, np.array(x), np.full(len(x), math.inf)) for params, x in test_points]
    )


def _compute_masses(family: Family, params: Mapping[str, float], lower: Floats, upper: Floats) -> Floats:
    theta, no_trials = np.array(list(params.values()), np.float64), np.full(len(lower), math.inf)
    return np.exp(probabilities.compute_interval_derivatives(family, theta, (lower, upper), no_trials)[:, 0])


def check_solution(problem: Problem, solution: Solution) -> None:
    """Raise if rounding dominates the log-likelihood at the estimate, or if a typed formula is no density there."""
    if _needs_checks(problem, solution):
        se = np.nan_to_num([solution.se.get(name, 0.0) for name in problem.model.params])
        if solution.status == "ok" or not problem.model.may_have_constraints:  # A step may cross an active constraint.
            require_precision(problem, solution.theta, _NOISE_STEP_IN_SE * se, _MAX_LOGLIK_NOISE)
        require_confirmed_curvature(problem, solution)
        _require_densities_at_estimate(problem, solution.theta)


def check_limit_solution(problem: Problem, boundary: Solution) -> None:
    """Raise if a typed formula is no density at the limit of a `boundary`, where that limit is a finite point."""
    limit = boundary.limit_solution
    if limit and _needs_checks(problem, boundary) and all(map(math.isfinite, boundary.params.values())):
        _require_densities_at_estimate(problem, limit.theta)


def _needs_checks(problem: Problem, solution: Solution) -> bool:
    """The catalogue's formulas are tested in advance, and finite differences allow for any noise that they resolve."""
    if problem.objective.has_analytic_derivatives:
        return _has_typed_component(problem.model)
    return not problem.objective.resolves_noise(solution.theta)


def _has_typed_component(model: Model) -> bool:
    return any(family.user_definition for family in model.components)


def _require_densities_at_estimate(problem: Problem, theta: Floats) -> None:
    _require_unit_masses(problem.model, theta, problem.dataset.covariates, _ESTIMATE_SUFFIX)
    require_normalizing_constants(problem, theta[None], _ESTIMATE_SUFFIX)


def find_verified_estimates(
    model: Model, dataset: Dataset, objective: LogLikelihood, groups: Numbers, theta: Floats, se: Floats
) -> Numbers:
    """A mask of the maxima that `check_solution` would accept. Each row of `theta` belongs to one of the `groups`."""
    if not _has_typed_component(model):
        return np.ones(len(groups), bool)
    objective = objective.select_groups(groups)
    logliks = np.array([objective.compute_values(theta + offset * _NOISE_STEP_IN_SE * se) for offset in _NOISE_OFFSETS])
    is_verified = _measure_noise(logliks) < _MAX_BATCH_LOGLIK_NOISE + RELATIVE_ROUNDING * np.abs(logliks[3])
    for row in np.flatnonzero(is_verified).tolist():
        covariates = None if dataset.covariates is None else dataset.select_group(groups[row]).covariates
        try:
            _require_unit_masses(model, theta[row], covariates)
        except ModelError:
            is_verified[row] = False
    return np.asarray(is_verified)


def require_normalizing_constants(problem: Problem, points: Floats, suffix: str = "") -> None:
    """At each row of `points`, integrate each numerically normalised component again with the data as breakpoints.

    The constant itself must not depend on the data, since a stored fit has none.
    """
    if all(family.is_normalized for family in problem.model.components):
        return
    if (values := problem.cache.get("data_breakpoints")) is None:
        values = (subsample_problem(problem) or problem).distinct_values
        values = values[:: 1 + len(values) // _MAX_DATA_BREAKPOINTS]
        values = problem.cache["data_breakpoints"] = np.floor(values) if problem.model.support.is_discrete else values
    lower, upper = np.append(-math.inf, values), np.append(values, math.inf)
    for theta in points:
        for family, family_theta in problem.model.list_component_parameters(theta, problem.dataset.covariates):
            if family.is_normalized:
                continue
            log_mass = probabilities.compute_log_mass(family, family_theta)[0]
            if math.isinf(log_mass):  # There is no density, and so the likelihood is 0.
                continue
            params = dict(zip(family.params, family_theta.tolist(), strict=True))
            if math.isnan(log_mass):
                require_unit_mass(family, params, suffix)
            total_mass = _compute_masses(family, params, lower, upper).sum()
            if not abs(total_mass - 1) < probabilities.MASS_TOLERANCE:
                raise ModelError(
                    f"The normalising constant could not be verified{_format_params(params, suffix)}: "
                    f"with the data as breakpoints, it changes by a factor of {total_mass:.7g}."
                )


def _format_params(params: Mapping[str, float], suffix: str) -> str:
    if not params:
        return ""
    return " at " + ", ".join(f"{name} = {value:g}" for name, value in params.items()) + suffix


def require_densities(model: Model, params: Mapping[str, float]) -> None:
    """Check the integral of each typed component of `model` at `params`."""
    _require_unit_masses(model, np.array([params[name] for name in model.params], np.float64), None)


def _require_unit_masses(model: Model, theta: Floats, covariates: Floats | None, suffix: str = "") -> None:
    for family, family_theta in model.list_component_parameters(theta, covariates):
        if family.user_definition:
            require_unit_mass(family, dict(zip(family.params, family_theta.tolist(), strict=True)), suffix)


def require_unit_mass(family: Family, params: Mapping[str, float], suffix: str = "") -> None:
    """A family that is normalised numerically needs only a finite mass. `suffix` describes `params` in the message."""
    log_mass = probabilities.compute_log_mass(family, np.array(list(params.values()), np.float64))[0]
    with np.errstate(over="ignore"):
        mass = float(np.exp(log_mass))
    if abs(mass - 1) < 10 * probabilities.MASS_TOLERANCE or (not family.is_normalized and math.isfinite(log_mass)):
        return
    point = _format_params(params, suffix)
    noun, verb = ("sum", "sums") if family.support.is_discrete else ("integral", "integrates")
    if math.isnan(mass):
        raise ModelError(
            f"The {noun} of the density could not be computed reliably{point}. "
            "The formula may oscillate too often, be too irregular or lose its precision there."
        )
    advice = "Check the formula, the support and the parameters' ranges"
    ending = Message(", or pass ", Argument("normalize", True), ".") if 0 < mass < math.inf else "."
    outcome = f"{verb} to {mass:.7g}" if math.isfinite(mass) else "diverges"
    raise ModelError(f"The density {outcome}{point}, where it must give 1. {advice}", ending)


def require_precision(problem: Problem, theta: Floats, step: Floats, max_noise: float) -> None:
    """Raise if rounding moves the log-likelihood by more than `max_noise` over a few multiples of `step`."""
    subsample = subsample_problem(problem) or problem
    logliks = subsample.objective.compute_values(theta + _NOISE_OFFSETS[:, None] * step)
    if not np.isfinite(logliks).all():
        return
    # A subsample's weights inflate its rounding errors.
    inflation = math.sqrt(max(problem.objective.row_count / max(subsample.objective.row_count, 1), 1))
    noise = float(_measure_noise(logliks)) / inflation
    if noise > max_noise + RELATIVE_ROUNDING * abs(logliks[3]):
        raise ConvergenceError(
            f"The formula loses its precision on these data: rounding moves the log-likelihood by {noise:.1g}. "
            "Rescale or centre the data, rewrite the formula so that large terms do not cancel, or use a built-in."
        )


def _measure_noise(logliks: Floats) -> Floats:
    """The rounding noise in each column, from third differences, which over very short steps hold nothing else."""
    return np.asarray(np.abs(np.diff(logliks, 3, axis=0)).max(axis=0) / 8)
