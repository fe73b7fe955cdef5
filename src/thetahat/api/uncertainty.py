"""Standard errors and confidence intervals of target quantities: profile likelihood, Wald or parametric bootstrap."""

import math
from statistics import NormalDist
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np

from thetahat.api.arguments import Seed, validate_level
from thetahat.api.fit_state import FitState
from thetahat.core.arrays import Floats
from thetahat.core.errors import ModelError
from thetahat.inference.intervals.profile_interval import find_profile_interval
from thetahat.inference.intervals.profile_likelihood import Profile
from thetahat.inference.quantities.delta_method import DeltaMethod
from thetahat.inference.quantities.linearization import linearize_unresolved_target
from thetahat.inference.quantities.recurrence import is_limited_to_truncation
from thetahat.inference.quantities.targets import Target
from thetahat.inference.resampling import bootstrap
from thetahat.inference.resampling.replicates import convert_seed, validate_count

DEFAULT_LEVEL = 0.95
DEFAULT_BOOTSTRAP_REPS = 1999
MIN_BOOTSTRAP_REPS = 19
MAX_REPS = 10**7
_METHODS = ("profile", "wald", "bootstrap")


class EstimateOptions(TypedDict, total=False):
    """The keyword arguments of the methods of `Fit` that return an `Estimate`."""

    level: float  # The confidence level.
    method: Literal["profile", "wald", "bootstrap"]  # By default the profile likelihood, wherever that is valid.
    reps: int  # The number of bootstrap replicates.
    seed: Seed
    at: Any  # Covariate values: a dict, or a table.


class Interval(NamedTuple):
    """One target's estimate, standard error and confidence limits."""

    value: float
    se: float
    lower: float
    upper: float
    label: str
    # Whether the profile likelihood stays above the critical value all the way to that bound of the domain.
    is_lower_open: bool = False
    is_upper_open: bool = False


def resolve_level_and_method(state: FitState, options: EstimateOptions) -> tuple[float, str]:
    """Validate `options`, and return the confidence level and the name of the method."""
    if unknown_names := options.keys() - EstimateOptions.__annotations__.keys():
        raise TypeError(f"There is no option {min(unknown_names)!r}. The options are level, method, reps, seed and at.")
    level = validate_level(options.get("level", DEFAULT_LEVEL))
    default_method = "wald" if state.has_sandwich_covariance or state.is_stored else "profile"
    method = options.get("method") or default_method
    if method not in _METHODS:
        raise ModelError(f"method must be 'profile', 'wald' or 'bootstrap', not {method!r}.")
    if state.has_sandwich_covariance and method != "wald":
        raise ModelError(
            f"The {method} interval assumes a correctly specified model, which a sandwich covariance does not. "
            "Use the Wald interval."
        )
    return level, method


def compute_bootstrap_estimates(state: FitState, reps: int, seed: Seed) -> Floats:
    """The internal parameters of `reps` parametric bootstrap replicates, one in each row."""
    resampler = bootstrap.Bootstrap(state.solution, state.require_rows("The bootstrap"), state.fixed_values)
    return resampler.compute_estimates(validate_count(reps, "reps", MIN_BOOTSTRAP_REPS, MAX_REPS), convert_seed(seed))


def build_delta_method(state: FitState, target: Target, method: str) -> DeltaMethod:
    """The linearisation of `target` at the estimate, from which every kind of interval starts."""
    is_regular_parameter = target.parameter_name and not math.isnan(state.solution.se.get(target.parameter_name, 0))
    # Computing the scale reads the data, which a Wald interval must not need.
    robust_scale = 1.0 if is_regular_parameter or method == "wald" else state.problem.summary_statistics.robust_scale
    trials = state.dataset.response.trials if isinstance(state.dataset.response.trials, float) else math.inf
    return DeltaMethod(state.solution, trials, target, robust_scale)


def compute_interval(
    state: FitState, target: Target, level: float, method: str, bootstrap_theta: Floats | None
) -> Interval:
    """The confidence interval for `target`. `bootstrap_theta` holds the replicates if `method` is "bootstrap"."""
    solution = state.solution
    delta_method = build_delta_method(state, target, method)
    value, se = delta_method.value, delta_method.se
    if target.evaluate_on_distribution and not target.is_conditional and is_limited_to_truncation(solution):
        raise ModelError("On this boundary the fit describes only what lies within the truncation window. Use dist.")
    if math.isnan(value) and not target.parameter_name:
        raise ModelError(f"{target.label} is not a real number at the estimate.")

    is_fixed_parameter = target.parameter_name and target.parameter_name not in solution.se
    if not solution.se or is_fixed_parameter or delta_method.is_fixed:
        return Interval(value, se, value, value, target.label)
    if change := linearize_unresolved_target(delta_method):
        return _add_change(delta_method, compute_interval(state, change, level, method, bootstrap_theta))
    if bootstrap_theta is not None:
        lower, upper = bootstrap.compute_bootstrap_interval(delta_method, bootstrap_theta, level)
        return Interval(value, se, lower, upper, target.label)
    if method == "profile":
        profile = Profile(state.problem, delta_method)
        (lower, is_lower_open, _), (upper, is_upper_open, _) = find_profile_interval(profile, level)
        return Interval(value, se, lower, upper, target.label, is_lower_open, is_upper_open)
    if math.isnan(se):
        raise ModelError(f"{target.label} has no standard error, and so no Wald interval.")
    lower, upper = _compute_wald_limits(target, delta_method, level)
    return Interval(value, se, lower, upper, target.label)


def _add_change(delta_method: DeltaMethod, change: Interval) -> Interval:
    """The target's interval, from that of the change in its link."""
    domain, value = delta_method.target.domain, delta_method.value
    derivative = float(domain.inverse_link_derivative(value))
    return Interval(
        value,
        change.se * derivative,
        value + change.lower * derivative,
        value + change.upper * derivative,
        change.label,
    )


def _compute_wald_limits(target: Target, delta_method: DeltaMethod, level: float) -> list[float]:
    """The interval is symmetric on the link scale, so that it stays within the target's domain."""
    half_width = NormalDist().inv_cdf((1 + level) / 2) * delta_method.regular_link_se
    link_limits = target.compute_link(delta_method.theta[None]) + half_width * np.array([-1, 1])
    limits = target.domain.inverse_link(link_limits)
    return list((np.ceil(limits) if target.is_integer else limits).tolist())
