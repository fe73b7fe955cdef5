"""A model that is only a log-likelihood, written as a Python function."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from thetahat.core.arrays import Floats
from thetahat.core.domains import REAL, Domain
from thetahat.core.errors import ModelError
from thetahat.data.blocks import ObservationBlock
from thetahat.data.dataset import Dataset
from thetahat.distributions.distribution import BaseDistribution
from thetahat.family.declaration import FitHints
from thetahat.models.model import Model
from thetahat.models.user_function import UserFunction
from thetahat.objectives.function_objective import FunctionObjective
from thetahat.objectives.noise import NoiseEstimates

_NAME = "function"
# The assumed cost of one call, besides that of its terms. Jumps show an adaptive method, such as an ODE solver.
_CALL_COST, _ADAPTIVE_CALL_COST = 25_000, 500_000


def build_function_model(
    function: UserFunction, domains: Mapping[str, Domain], start: Mapping[str, float], **constraints: Any
) -> "FunctionModel":
    return FunctionModel(
        name=_NAME,
        description="a log-likelihood function",
        params=domains,
        hints=FitHints(initial_values=lambda _: [start[name] for name in domains]),
        function=function,
        **constraints,
    )


def build_stored_function_model(names: Sequence[str], domains: Mapping[str, Any]) -> "FunctionModel":
    """The model of a stored fit, which has the names of the parameters and any stored domains, but no function."""
    params = {name: Domain(*map(float, domains.get(name, REAL))) for name in names}
    return FunctionModel(name=_NAME, description="a function", params=params, function=None)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class FunctionModel(Model):
    function: UserFunction | None
    # By sample size. What a fit has measured then serves its profile likelihoods too.
    _noise_estimates: dict[float, NoiseEstimates] = field(default_factory=dict)

    @property
    def has_distribution(self) -> bool:
        return False

    def build_objective(self, blocks: list[ObservationBlock], n: Any, free_names: Sequence[str]) -> FunctionObjective:
        if (function := self.function) is None:
            raise ModelError("A stored fit does not keep its Python function. Fit the model again.")
        gradient = function.compute_gradient if function.has_gradient else None
        free_indices = self.list_continuous_indices(free_names)
        noise = self._noise_estimates.setdefault(n, NoiseEstimates(n))
        return FunctionObjective(function.compute_loglik, gradient, list(self.params.values()), free_indices, n, noise)

    def estimate_profiling_cost(self, dataset: Dataset, free_count: int) -> float:
        # Each confidence limit takes several runs of the solver, and one search over the other parameters.
        evaluation_count = 2 * free_count * (100 * free_count + 200 * (free_count - 1) ** 2)
        has_jumps = any(noise.jump_level for noise in self._noise_estimates.values())
        return evaluation_count * (dataset.n + (_ADAPTIVE_CALL_COST if has_jumps else _CALL_COST))

    def check_gradient(self, theta: Floats, free_names: Sequence[str], n: float) -> None:
        """Raise if the user's gradient disagrees with finite differences close to `theta`."""
        if not (self.function and self.function.has_gradient):
            return
        objective, names = self.build_objective([], n or 1.0, free_names), list(self.params)
        if not (mismatch := objective.find_gradient_mismatch(theta)):
            return
        name, derivative = (
            names[mismatch.parameter_index],
            self.function.compute_gradient(mismatch.theta)[mismatch.parameter_index],
        )
        point = ", ".join(f"{name} = {value:.6g}" for name, value in zip(names, mismatch.theta.tolist(), strict=True))
        outcome = "no derivative" if math.isnan(derivative) else f"{derivative:.6g}"
        raise ModelError(
            f"gradient is not the gradient of loglik: it gives {outcome} in {name}, where finite differences give "
            f"{mismatch.derivative:.6g}, at {point}. Correct it, or omit gradient=."
        )

    def build_distribution(self, params: Mapping[str, float]) -> BaseDistribution:
        raise ModelError("A log-likelihood function has parameters, but no distribution.")

    def describe(self) -> dict[str, Any]:
        return {"function": list(self.params), "domains": self.params}
