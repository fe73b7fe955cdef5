"""Evaluation of a log-likelihood and its derivatives at public parameters, given by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from thetahat.api.parameter_values import require_parameter_names
from thetahat.core.arrays import Floats
from thetahat.core.errors import ModelError
from thetahat.data.dataset import Dataset
from thetahat.estimation.diagnosis.user_model_checks import require_normalizing_constants
from thetahat.estimation.likelihood_surface import LikelihoodSurface
from thetahat.models.model import Model


class LikelihoodEvaluator:
    """Implements `Likelihood`. The leading axes of each result have the broadcast shape of the values in `params`."""

    def __init__(self, model: Model, dataset: Dataset, fixed_values: Mapping[str, float]) -> None:
        self.model = model
        self.dataset = dataset.copy_if_borrowed()
        self.fixed_values = fixed_values
        self.free_names = [name for name in model.params if name not in fixed_values]
        self._free_indices = [index for index, name in enumerate(model.params) if name not in fixed_values]
        self._surface = LikelihoodSurface(model, self.dataset, fixed_values)

        # The values that a call may repeat but not change, so that `likelihood(**fit.params)` works.
        self._constants: dict[str, Any] = dict(fixed_values)
        if model.trials_name:
            self._constants[model.trials_name] = self.dataset.response.trials
        names, matrix, shift = model.parameter_map
        self._constants |= {name: shift.item(row) for row, name in enumerate(names) if not matrix[row].any()}
        # The linear map from the public parameters named in `model.params` to the internal ones. None is the identity.
        matrix = matrix[[names.index(name) for name in model.params]]
        self._public_to_internal = None if np.array_equal(matrix, np.eye(len(matrix))) else np.linalg.inv(matrix)

    def compute_loglik(self, params: Mapping[str, Any]) -> Floats:
        theta, shape = self._convert_to_theta(params)
        return self._surface.compute_loglik(theta).reshape(shape)

    def compute_score(self, params: Mapping[str, Any]) -> Floats:
        theta, shape = self._convert_to_theta(params)
        gradient, _ = self._compute_derivatives(theta)
        return gradient[:, self._free_indices].reshape(*shape, len(self._free_indices))

    def compute_information(self, params: Mapping[str, Any]) -> Floats:
        theta, shape = self._convert_to_theta(params)
        _, hessian = self._compute_derivatives(theta)
        free_hessian = hessian[:, self._free_indices][:, :, self._free_indices]
        return -free_hessian.reshape(*shape, *free_hessian.shape[1:])

    def build_expression(self) -> Any:
        """The likelihood as a SymPy expression."""
        from thetahat.derivation.sample_likelihood import build_likelihood_expression  # Loads SymPy.

        if not self.model.has_distribution:
            raise ModelError("A Python function has no formula.")
        family = self.model.family
        if not (family and self.dataset.is_in_memory):
            raise ModelError("Only the formula of one family on a sample in memory can be written out.")
        return build_likelihood_expression(family, self.dataset, self.fixed_values)

    def _compute_derivatives(self, theta: Floats) -> tuple[Floats, Floats]:
        """The gradient and the Hessian with respect to the public parameters, for each row of `theta`."""
        gradient, hessian = self._surface.compute_derivatives(theta)
        jacobian = self._public_to_internal
        if jacobian is None:
            return gradient, hessian
        return gradient @ jacobian, jacobian.T @ hessian @ jacobian

    def _convert_to_theta(self, params: Mapping[str, Any]) -> tuple[Floats, tuple[int, ...]]:
        """The checked internal parameters, with a row for each point, and the shape to which the values broadcast."""
        free_values = self._select_free_values(params)
        try:
            arrays = [
                np.asarray(free_values.get(name, self.fixed_values.get(name)), np.float64) for name in self.model.params
            ]
            grid = np.stack(np.broadcast_arrays(*arrays), axis=-1)
        except (TypeError, ValueError) as error:
            raise ModelError(f"Parameters must be numbers, or arrays that broadcast together: {error}") from None
        theta = grid.reshape(-1, len(arrays))
        if self._public_to_internal is not None:
            theta = theta @ self._public_to_internal.T
        require_normalizing_constants(self._surface.problem, theta[self._surface.is_interior(theta)])
        return theta, grid.shape[:-1]

    def _select_free_values(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Check that `params` gives every free parameter and changes no constant, and return the free ones."""
        for name in self._constants.keys() & params.keys():
            if np.any(params[name] != self._constants[name]):
                raise ModelError(f"{name} is fixed in this likelihood, and cannot take another value.")
        free_values = {name: value for name, value in params.items() if name not in self._constants}
        free_values = self.model.remove_dependent_values(free_values, self.fixed_values)
        require_parameter_names(self.model, free_values, "The call")
        if missing_names := [name for name in self.free_names if name not in free_values]:
            raise ModelError(f"Give a value for {' and '.join(missing_names)}.")
        return free_values
