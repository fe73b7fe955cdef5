"""Critical values of the drop in log-likelihood at a confidence limit, for regular and irregular fits."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from thetahat.core.domains import REAL
from thetahat.estimation.problem import Problem
from thetahat.inference.quantities.delta_method import DeltaMethod

_ZERO_LOGLIK_TOLERANCE = 1e-9  # Within it, the data have probability 1.


def compute_critical_drop(level: float, irregular_fraction: Any, n: Any, free_count: int) -> Any:
    """The drop in log-likelihood at a confidence limit, interpolated by the non-normal fraction of the variance.

    For a regular parameter, twice the drop is chi-square. For an end of the support the drop is exponential, and
    each other free parameter costs one observation.
    """
    regular_drop = NormalDist().inv_cdf((1 + level) / 2) ** 2 / 2
    exponential_drop = -math.log1p(-level) * n / np.maximum(n - free_count + 1, 1)
    return regular_drop + irregular_fraction * (exponential_drop - regular_drop)


def compute_scale_and_irregular_fraction(problem: Problem, delta: DeltaMethod) -> tuple[float, float]:
    """An approximate standard error of the target's link, and the fraction of its variance that is not normal."""
    model, solution = problem.model, delta.solution
    regular_se = delta.regular_link_se
    is_irregular = np.isnan(delta.link_se)
    if not (math.isfinite(regular_se) and np.isfinite(delta.gradient).all()):  # The target is at a bound of its domain.
        return 1.0, float(is_irregular.any() and solution.status == "ok")
    if not is_irregular.any():
        return regular_se or 1.0, 0.0
    contributions = np.abs(delta.gradient) * delta.irregular_units
    if solution.status == "boundary":
        min_scale = 1.0 if math.isnan(delta.se) and delta.target.domain != REAL else 0.0
        scale = max(regular_se, min_scale) or float(contributions.sum() / 10) or 1.0
        # If the data have probability 1, the exponential drop gives the exact one-sided limit: the rule of three.
        is_probability = model.support.is_discrete or not problem.exact_block
        return scale, float(abs(solution.loglik) < _ZERO_LOGLIK_TOLERANCE and is_probability)
    # The estimate of an integer parameter is often well inside its range, and is then no end of the support.
    interior_names = {
        name for name in model.integer_names if solution.params[name] not in problem.list_data_bounds(name)
    }
    endpoint_names = problem.structure.support_names - interior_names
    is_endpoint = np.array([name in endpoint_names for name in model.params]) & is_irregular
    # An end of the support converges at the rate n, and any other parameter at the rate √n.
    contributions /= problem.objective.n ** np.where(is_endpoint, 1, 0.5)
    scale = math.hypot(regular_se, *contributions[is_irregular])
    if model.has_unknown_asymptotics(solution.params):
        # The drop's distribution lies between the two cases, so use the one that gives the wider interval.
        return scale or 1.0, float(contributions[is_irregular].any())
    if not scale:
        return 1.0, 0.0
    return scale, float(((contributions[is_endpoint] / scale) ** 2).sum())
