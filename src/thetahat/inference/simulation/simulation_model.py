"""The data-generating model of a simulation study, and its Cramér-Rao bounds."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.data.dataset import Dataset
from thetahat.data.response import Response
from thetahat.distributions.distribution import BaseDistribution
from thetahat.estimation.batch.batch_problem import Batch
from thetahat.estimation.solution import Solution
from thetahat.inference import covariance
from thetahat.inference.quantities.delta_method import DeltaMethod
from thetahat.inference.quantities.targets import Target
from thetahat.inference.resampling import observation_design
from thetahat.models.model import Model

_REFERENCE_SAMPLE_SIZE = 1e6  # Finite-difference steps scale with standard errors, so a large n keeps them short.
_MAX_CONDITION_NUMBER = 1e13  # Above it, the Fisher information is numerically singular.


@dataclass(eq=False)
class SimulationModel:
    """A model at its true parameters, with the censoring of its samples and the parameters that estimators fix."""

    model: Model
    params: Mapping[str, float]
    distribution: BaseDistribution  # The model at `params`, or the limiting model there.
    fixed_values: Mapping[str, float]  # The values that the estimators assume, which may differ from the true ones.
    cells: Floats  # A value within any of these intervals is censored to it.

    def __post_init__(self) -> None:
        self.theta = np.array([self.params[name] for name in self.model.params])
        # The true parameters, except that fixed ones have the values that the estimators assume.
        self.assumed_theta = np.array([self.fixed_values.get(name, self.params[name]) for name in self.model.params])
        self.trials = self.params[self.model.trials_name] if self.model.trials_name else None
        self.is_interior = all(domain.contains(self.params[name]) for name, domain in self.model.params.items())

    @functools.cached_property
    def robust_scale(self) -> float:
        """Half the central 70% range, which is about the standard deviation of a normal distribution."""
        return float(np.ptp(self.distribution.quantile(np.array([0.15, 0.85]))) / 2) or 1.0

    def compute_true_value(self, target: Target) -> float:
        """The true value of `target`."""
        if target.parameter_name:
            return self.params[target.parameter_name]
        return target.compute_values(self.theta[None]).item()

    def build_batch(self, x: Floats) -> Batch:
        """The batch problem for `x`, which has an uncensored sample in each row."""
        lower, upper = observation_design.censor_to_cells(x.ravel(), self.cells)
        samples = Dataset(Response(lower, upper, trials=self.trials), group_offsets=np.arange(len(x) + 1) * x.shape[1])
        return Batch(self.model, samples, self.fixed_values)

    def build_delta_method(self, solution: Solution, target: Target) -> DeltaMethod:
        return DeltaMethod(solution, self.trials or math.inf, target, self.robust_scale)

    def build_asymptotic_delta_method(self, target: Target, n: float) -> DeltaMethod | None:
        """The delta method at the truth, with the Fisher information of `n` observations. None if not regular."""
        solution = self._asymptotic_solution
        if solution is None:
            return None
        se = {name: reference_se * math.sqrt(_REFERENCE_SAMPLE_SIZE / n) for name, reference_se in solution.se.items()}
        return self.build_delta_method(replace(solution, se=se), target)

    def compute_cramer_rao_bound(self, target: Target) -> float:
        """The bound on the variance for one observation, or NaN if the model is not regular."""
        delta = self.build_asymptotic_delta_method(target, _REFERENCE_SAMPLE_SIZE)
        return _REFERENCE_SAMPLE_SIZE * delta.se**2 if delta else math.nan

    @functools.cached_property
    def _asymptotic_solution(self) -> Solution | None:
        """The true parameters, with the inverse Fisher information of the reference sample size as their covariance."""
        model = self.model
        free_names = [name for name in model.params if name not in self.fixed_values]
        if not self._is_regular(free_names):
            return None
        scales = {name: self._compute_parameter_scale(name) for name in free_names}
        one_row = Dataset(Response(np.zeros(1), np.zeros(1), trials=self.trials))
        design = observation_design.ObservationDesign(one_row, model.support.is_discrete)
        design.cells = self.cells
        information = covariance.compute_expected_information(self.distribution, design, scales)
        if np.linalg.cond(information) > _MAX_CONDITION_NUMBER:
            return None
        scaled_covariance = np.asarray(np.linalg.inv(information) / _REFERENCE_SAMPLE_SIZE)
        se, correlations = covariance.compute_se_and_correlations(scaled_covariance, scales)
        return Solution(model, {name: self.params[name] for name in model.params}, se, correlations, 0.0)

    def _compute_parameter_scale(self, name: str) -> float:
        if name in self.model.structure.data_unit_names:
            return self.robust_scale
        return float(self.model.params[name].inverse_link_derivative(self.params[name]))

    def _is_regular(self, free_names: list[str]) -> bool:
        """Whether the regularity conditions of the Cramér-Rao bound hold at the true parameters."""
        model = self.model
        if not self.is_interior or set(model.integer_names).intersection(free_names):
            return False
        if model.hints.irregularity:
            return not model.hints.irregularity.applies(self.params)
        if model.structure.support_names.isdisjoint(free_names):
            return True
        # A smooth built-in family has so little density near a free end of its support that the conditions hold.
        return not (model.is_typed or model.structure.nonsmooth_names)
