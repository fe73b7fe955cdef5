"""The log-likelihood at any parameters, with its derivatives in the parameters themselves and not their links."""

import math
from collections.abc import Mapping

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.errors import DataError
from thetahat.data.dataset import Dataset
from thetahat.distributions import probabilities
from thetahat.estimation.problem import Problem
from thetahat.estimation.search.boundaries import limiting_models
from thetahat.models.model import Model
from thetahat.objectives.packed_derivatives import unpack_derivatives

_MIN_DISTANCE_FROM_BOUND = 1e-300


class LikelihoodSurface:
    """Each method takes a row of all the model's parameters for each point."""

    def __init__(self, model: Model, dataset: Dataset, fixed: Mapping[str, float]) -> None:
        self.problem = Problem(model, dataset, fixed)
        self._lower, self._upper = np.array(list(model.params.values())).reshape(-1, 2).T

    def compute_loglik(self, theta: Floats) -> Floats:
        """Minus infinity outside the parameter space. On its boundary, the limiting model's log-likelihood."""
        is_interior = self.is_interior(theta)
        loglik = self._compute_interior_loglik(theta, is_interior)
        is_in_closure = ((self._lower <= theta) & (theta <= self._upper)).all(axis=1)
        for row in np.flatnonzero(is_in_closure & ~is_interior):
            loglik[row] = self._compute_boundary_loglik(theta[row])
        loglik[np.isnan(theta).any(axis=1)] = math.nan
        return loglik

    def compute_derivatives(self, theta: Floats) -> tuple[Floats, Floats]:
        """The gradient and the Hessian. They are NaN where the likelihood is zero, and on a boundary."""
        derivatives = self._compute_link_derivatives(theta)
        derivatives[~np.isfinite(derivatives[:, 0])] = math.nan
        gradient, hessian = unpack_derivatives(derivatives, theta.shape[1])
        with np.errstate(all="ignore"):
            if ridge := self.problem.model.ridge:  # The leader's derivatives are along the ridge.
                leader, follower = map(self.problem.get_index, ridge)
                gradient[:, leader] -= gradient[:, follower]
                hessian[:, leader] -= hessian[:, follower]
                hessian[:, :, leader] -= hessian[:, :, follower]
            return self._convert_from_links(theta, gradient, hessian)

    def _convert_from_links(self, theta: Floats, gradient: Floats, hessian: Floats) -> tuple[Floats, Floats]:
        """Apply the chain rule through the log or logit link of each parameter."""
        lower, upper = self._lower, self._upper
        lower_distance = np.where(np.isinf(lower), 1, theta - lower)
        upper_distance = np.where(np.isinf(upper), 1, upper - theta)
        width = np.where(np.isfinite(upper - lower), upper - lower, 1)
        jacobian = lower_distance * upper_distance / width
        log_jacobian_derivative = (np.isfinite(lower) * upper_distance - np.isfinite(upper) * lower_distance) / width
        diagonal = range(theta.shape[1])
        hessian[:, diagonal, diagonal] -= gradient * log_jacobian_derivative
        return gradient / jacobian, hessian / jacobian[:, :, None] / jacobian[:, None, :]

    def is_interior(self, theta: Floats) -> Numbers:
        integer_indices = [self.problem.get_index(name) for name in self.problem.model.integer_names]
        is_in_domain = ((self._lower < theta) & (theta < self._upper)).all(axis=1)
        return np.asarray(is_in_domain & (theta[:, integer_indices] % 1 == 0).all(axis=1))

    def _is_feasible(self, theta: Floats, is_interior: Numbers) -> Numbers:
        """Whether each point is interior, and its support holds every exact value."""
        exact_block, family = self.problem.exact_block, self.problem.model.family
        if not (exact_block and family and (family.lower_end or family.upper_end)):
            return is_interior
        lower, upper = probabilities.compute_batch_support_bounds(family, theta)
        return np.asarray(is_interior & (lower <= exact_block.extent.min) & (exact_block.extent.max <= upper))

    def _compute_interior_loglik(self, theta: Floats, is_interior: Numbers) -> Floats:
        """Minus infinity where a point is not feasible."""
        objective, is_feasible = self.problem.objective, self._is_feasible(theta, is_interior)
        loglik = np.full(len(theta), -math.inf)
        loglik[is_feasible] = objective.compute_values(theta[is_feasible])
        if (is_rejected := is_feasible & (loglik == -math.inf)).any():  # Perhaps only a derivative is not finite.
            loglik[is_rejected] = np.fmax(objective.compute_derivatives(theta[is_rejected])[:, 0], -math.inf)
        return loglik

    def _compute_link_derivatives(self, theta: Floats) -> Floats:
        """Packed derivatives. They are NaN where a point is not feasible."""
        is_feasible = self._is_feasible(theta, self.is_interior(theta))
        feasible_derivatives = self.problem.objective.compute_derivatives(theta[is_feasible])
        derivatives = np.full((len(theta), feasible_derivatives.shape[1]), math.nan)
        derivatives[is_feasible] = feasible_derivatives
        return derivatives

    def _compute_boundary_loglik(self, point: Floats) -> float:
        model = self.problem.model
        match = limiting_models.find_limiting_model(model, dict(zip(model.params, point.tolist(), strict=True)))
        if match is None:
            return self._compute_closed_bound_loglik(point)
        limit, limit_params = match
        try:
            surface = LikelihoodSurface(limit.model, self.problem.dataset, {})
        except DataError:
            return -math.inf
        return float(surface.compute_loglik(np.array([[limit_params[name] for name in limit.model.params]]))[0])

    def _compute_closed_bound_loglik(self, point: Floats) -> float:
        """Evaluate just inside each closed bound, since the formula may be 0·log(0) at the bound itself."""
        model = self.problem.model
        interior = point.copy()
        for index, (name, domain) in enumerate(model.params.items()):
            if (name, point[index]) in model.closed_bounds:
                step = max(math.ulp(point[index]), _MIN_DISTANCE_FROM_BOUND)
                interior[index] += step if point[index] == domain.lower else -step
        return float(self._compute_interior_loglik(interior[None], self.is_interior(interior[None]))[0])
