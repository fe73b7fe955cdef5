"""The linearisation of a target whose uncertainty is only a few units of its rounding error."""

import math

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import REAL
from thetahat.inference.quantities.delta_method import DeltaMethod
from thetahat.inference.quantities.targets import Target

# If a standard error spans fewer floating-point numbers, finite differences over a fraction of it are only noise.
_MIN_RESOLVED_SPACINGS = 1e4
_SECANT_STEP = 2  # In standard errors, so that the secant spans a confidence interval.


def linearize_unresolved_target(delta: DeltaMethod) -> Target | None:
    """The change in the target's link from its estimate, as a linear function. None if the target is well resolved."""
    target, link_se = delta.target, delta.link_se
    if target.parameter_name or target.is_integer or np.isnan(link_se).any():
        return None
    position = target.compute_link(delta.theta[None]).item()
    min_change = _MIN_RESOLVED_SPACINGS * math.ulp(abs(position) + (target.domain != REAL))
    if not (math.isfinite(position) and delta.regular_link_se < min_change):
        return None
    domains = list(delta.solution.model.params.values())

    def compute_links(theta: Floats) -> Floats:
        return np.column_stack([domain.link(column) for domain, column in zip(domains, theta.T, strict=True)])

    center, steps = compute_links(delta.theta[None]), _SECANT_STEP * np.diag(link_se)[link_se > 0]
    links = np.vstack([center + steps, center - steps])
    probes = np.column_stack([domain.inverse_link(column) for domain, column in zip(domains, links.T, strict=True)])
    forward, backward = changes = (target.compute_link(probes) - position).reshape(2, -1)
    if not np.abs(changes).max() < _SECANT_STEP * min_change:  # The estimate is a stationary point of the target.
        return None
    gradient = np.zeros(len(domains))
    gradient[link_se > 0] = (forward - backward) / (2 * _SECANT_STEP * link_se[link_se > 0])
    names = tuple(name for name, slope in zip(delta.solution.model.params, gradient, strict=True) if slope)
    return Target(target.label, REAL, lambda theta: (compute_links(theta) - center) @ gradient, formula_names=names)
