"""Points on a branch of a profile likelihood, and the prediction of the parameters at the next one."""

import math
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import REAL
from thetahat.inference.quantities.delta_method import DeltaMethod
from thetahat.models.model import Model

_PREDICTION_FRACTIONS = (1, 0.5, 0)
_MAX_LINK_STEP = 30  # In a log or logit link.


class ProfilePoint(NamedTuple):
    position: float  # The quantity, in its link.
    root: float  # The likelihood root: the square root of twice the drop in log-likelihood.
    theta: Floats
    is_verified: bool = True  # If not, the profile may be higher there.
    is_unbounded: bool = False  # Whether the branch that was followed led to an unbounded likelihood.
    is_converged: bool = True  # Whether `theta` is a local maximum, and not only the end of a run.
    slope: float = 0.0  # The Lagrange multiplier, if the quantity was held by a penalty.
    start: "ProfilePoint | None" = None  # The point from which this one was reached.


def subtract_links(model: Model, first: ProfilePoint, second: ProfilePoint) -> Floats:
    entries = zip(model.params.values(), first.theta, second.theta, strict=True)
    return np.array([domain.link(minuend) - domain.link(subtrahend) for domain, minuend, subtrahend in entries])


def predict_starts(delta: DeltaMethod, start: ProfilePoint, position: float) -> Floats:
    """Rows of parameters along the tangent at `start`. Without them, a run can leave the branch for a lower one."""
    model = delta.solution.model
    with np.errstate(all="ignore"):
        steps = np.nan_to_num(_compute_tangent(delta, start) * (position - start.position), posinf=0, neginf=0)
    starts = np.tile(start.theta, (len(_PREDICTION_FRACTIONS), 1))
    for index, (name, domain) in enumerate(model.params.items()):
        step = steps.item(index) if domain == REAL else min(max(steps.item(index), -_MAX_LINK_STEP), _MAX_LINK_STEP)
        if step and name not in model.integer_names:
            value = start.theta.item(index)
            starts[:, index] = [domain.step_in_link(value, fraction * step) for fraction in _PREDICTION_FRACTIONS]
    return starts


def _compute_tangent(delta: DeltaMethod, point: ProfilePoint) -> Floats:
    """The derivative of each parameter's link in the position: a secant, or at the estimate from the covariance."""
    if previous := point.start:
        return subtract_links(delta.solution.model, point, previous) / (point.position - previous.position)
    tangent = np.zeros(len(point.theta))
    if point.theta is delta.theta and 0 < delta.regular_link_se < math.inf:
        has_se = delta.link_se > 0
        relative_se = delta.link_se[has_se] / delta.regular_link_se
        tangent[has_se] = relative_se * (delta.solution.correlation_matrix @ (delta.gradient[has_se] * relative_se))
    return tangent
