"""The quadratic penalty method, by which an unconstrained solver holds a target near a given value."""

from typing import Any

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.inference.quantities import target_derivatives
from thetahat.inference.quantities.targets import Target
from thetahat.models.model import Model
from thetahat.objectives.packed_derivatives import get_lower_triangle
from thetahat.optimize.objective import Objective

_PENALTY_STRENGTH = 10  # The target's approximate standard error, in units of the penalty's scale.


class PenalizedObjective(Objective):
    """`objective` minus ((link - position) / penalty_scale)² / 2, where `link` is that of `target`.

    Any maximum lies exactly on the profile likelihood, though only close to `position`. `steps` are the
    finite-difference steps for the target, and `scale` is its approximate standard error. Given the profile's
    approximate `slope`, the penalty is shifted to balance it, so that the maximum lies much closer.
    """

    max_iterations = 80

    def __init__(
        self,
        objective: Objective,
        model: Model,
        target: Target,
        steps: Floats,
        position: Any,
        scale: Any,
        slope: float = 0.0,
    ) -> None:
        self.n = objective.n
        self.row_count = objective.row_count
        self._objective = objective
        self._model = model
        self._target = target
        self._steps = steps
        self._penalty_scale = scale / _PENALTY_STRENGTH
        self._position = position
        self._center = position - slope * self._penalty_scale * self._penalty_scale

    def accumulate_derivatives(self, theta: Floats, active_mask: Numbers, out: Floats) -> None:
        self._objective.accumulate_derivatives(theta, active_mask, out)
        rows = np.flatnonzero(active_mask & np.isfinite(out[0, :, 0]))
        if not len(rows):
            return
        k = theta.shape[1]
        i, j = get_lower_triangle(k)
        # The packed derivatives of the link, then of the residual r, and from them those of the penalty r²/2.
        derivatives = target_derivatives.compute_derivatives(self._target, self._model, theta[rows], self._steps)
        with np.errstate(all="ignore"):
            derivatives[:, :1] -= self._center
            derivatives /= np.broadcast_to(self._penalty_scale, len(theta))[rows, None]
            residual = derivatives[:, :1]
            penalty = residual * derivatives
            penalty[:, :1] = residual**2 / 2
            penalty[:, 1 + k :] += derivatives[:, 1 + i] * derivatives[:, 1 + j]
            out[0, rows] -= penalty

    def compute_values(self, theta: Floats) -> Floats:
        """Without the target's finite differences, which are most of the cost of the derivatives."""
        with np.errstate(all="ignore"):
            residual = (self._target.compute_link(theta) - self._center) / self._penalty_scale
            values = self._objective.compute_values(theta) - residual**2 / 2
        return np.where(np.isnan(values), -np.inf, values)

    def remove_penalty(self, theta: Floats, penalized_loglik: Any) -> tuple[Floats, Floats, Floats]:
        """At a maximum `theta`: the target's link, the unpenalised log-likelihood, and the profile's slope."""
        position = self._target.compute_link(theta)
        with np.errstate(all="ignore"):
            residual = (position - self._center) / self._penalty_scale
            return position, penalized_loglik + residual**2 / 2, residual / self._penalty_scale

    @property
    def penalty_at_position(self) -> float:
        """The maximum plus this is an upper bound on the profile at `position`."""
        return self.compute_shortfall(self._center)

    def compute_shortfall(self, reached: float) -> float:
        """The unshifted penalty where the target's link is `reached`."""
        residual = (reached - self._position) / self._penalty_scale
        return float(residual * residual / 2)
