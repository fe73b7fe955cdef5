"""The delta method: the estimate of a target, its gradient in the parameters, and its standard error."""

import functools
import math

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.estimation.solution import Solution
from thetahat.inference.quantities import target_derivatives
from thetahat.inference.quantities.targets import Target

# Finite-difference steps, as fractions of a parameter's standard error, or of its unit if it has none.
_REGULAR_STEP = 1e-2
_IRREGULAR_STEP = 1e-4
_MAX_UNSCALED_INFLATION = 10  # The variance inflation factor above which a parameter's step is reduced.
_MIN_EIGENVALUE = 1e-14  # Of a correlation matrix. Smaller ones are rounding error.
_MAX_IRREGULAR_CONTRIBUTION = 1e-9  # Relative to the regular standard error. Anything smaller is rounding error.
_LIMIT_ZERO_TOLERANCE = 1e-70  # A typed family's limit is evaluated 1e-100 from the boundary, so a zero is not exact.


class DeltaMethod:
    """The linearisation of `target` around `solution`, with the target and the parameters on their link scales.

    A parameter is irregular if it is free but has no standard error. `robust_scale` is the unit for irregular
    parameters that are in the units of the data.
    """

    def __init__(self, solution: Solution, trials: float, target: Target, robust_scale: float) -> None:
        self.solution = solution
        self.target = target
        self.theta = solution.theta
        self._trials = trials
        self._robust_scale = robust_scale

    def with_target(self, target: Target) -> "DeltaMethod":
        return self.with_solution(self.solution, target)

    def with_solution(self, solution: Solution, target: Target) -> "DeltaMethod":
        """For another fit of the same data."""
        return DeltaMethod(solution, self._trials, target, self._robust_scale)

    @functools.cached_property
    def value(self) -> float:
        """The estimate of the target. On a boundary it is the limit, where that can be computed."""
        solution, target = self.solution, self.target
        if target.parameter_name:
            return solution.params[target.parameter_name]
        if target.evaluate_on_distribution:
            fitted = solution.limit_solution or solution
            if fitted.status == "ok":
                value = target.evaluate_on_distribution(solution.build_distribution(self._trials))
                is_approximate_limit = fitted.model is solution.model and solution.interior_approximation
                return 0.0 if is_approximate_limit and abs(value) < _LIMIT_ZERO_TOLERANCE else value
        else:
            value = target.compute_values(np.array([list(solution.params.values())])).item()
            if not math.isnan(value):
                return value
        # On a boundary, `theta` is an interior point close to it.
        return target.compute_values(self.theta[None]).item()

    @property
    def is_fixed(self) -> bool:
        """Whether the target depends only on fixed parameters."""
        if inner := self.target.inner:
            inner_names = inner.parameterization.params
            if inner.target.parameter_name:
                is_used = [name == inner.target.parameter_name for name in inner_names]
            else:
                is_used = [name in (inner.target.formula_names or inner_names) for name in inner_names]
            return not inner.link_jacobian[is_used][:, self.link_se != 0].any()
        formula_names = self.target.formula_names
        return formula_names is not None and self.solution.se.keys().isdisjoint(formula_names)

    @functools.cached_property
    def link_se(self) -> Floats:
        """The standard error of each parameter's link: 0 if it is fixed, and NaN if it is irregular."""
        se = self.solution.se
        return np.array(
            [
                se[name] / domain.inverse_link_derivative(value) if name in se else 0.0
                for (name, domain), value in zip(self.solution.model.params.items(), self.theta.tolist(), strict=True)
            ]
        )

    @functools.cached_property
    def steps(self) -> Floats:
        """The finite-difference step in each parameter's link: 0 if it is fixed or an integer."""
        model = self.solution.model
        data_unit_names = model.structure.data_unit_names
        units = np.array([self._robust_scale if name in data_unit_names else 1.0 for name in model.params])
        steps = np.where(np.isnan(self.link_se), _IRREGULAR_STEP * units, _REGULAR_STEP * self.link_se)
        steps[[name in model.integer_names for name in model.params]] = 0
        return np.minimum(target_derivatives.clip_steps(model, steps), steps * self._collinearity_factors)

    @functools.cached_property
    def _collinearity_factors(self) -> Floats:
        """Each parameter's standard error given the others, relative to its marginal one.

        Along a ridge, a fraction of the marginal one in a single parameter would leave the range of linearity.
        """
        factors = np.ones(len(self.theta))
        if not (self.target.parameter_name or self.target.inner):  # A regression's columns are orthogonal.
            eigenvalues, eigenvectors = np.linalg.eigh(self.solution.correlation_matrix)
            inflation_factors = eigenvectors**2 @ (1 / eigenvalues.clip(min=_MIN_EIGENVALUE))
            factors[self.link_se > 0] = np.minimum(1, _MAX_UNSCALED_INFLATION / inflation_factors) ** 0.5
        return factors

    @property
    def irregular_units(self) -> Floats:
        """The unit in which each irregular parameter's link is differenced, or 1 if it has no step."""
        return np.where(self.steps > 0, (1 / _IRREGULAR_STEP) * self.steps, 1)

    @functools.cached_property
    def gradient(self) -> Floats:
        """The derivative of the target's link in each parameter's link: 0 if it is fixed, and NaN if not finite."""
        model = self.solution.model
        if self.target.parameter_name:
            return np.array([name == self.target.parameter_name for name in model.params], np.float64)
        gradient = target_derivatives.compute_gradient(self.target, model, self.theta, self.steps)
        gradient[~np.isfinite(gradient)] = math.nan
        if model.ridge:
            # Convert the derivative along the ridge to a partial derivative.
            leader, follower = map(list(model.params).index, model.ridge)
            if self.steps[leader]:
                gradient[leader] -= gradient[follower]
        for index, (name, domain) in enumerate(model.params.items()):
            if name in model.integer_names and name in self.solution.se:
                points = np.array([self.theta, self.theta])
                points[1, index] += 1
                at_estimate, at_next_integer = self.target.compute_link(points)
                gradient[index] = (at_next_integer - at_estimate) * domain.inverse_link_derivative(self.theta[index])
        return np.where(self.link_se == 0, 0, gradient)

    @functools.cached_property
    def regular_link_se(self) -> float:
        """The standard error of the target's link, counting only the parameters that have a standard error."""
        if self.target.parameter_name:
            link_se = self.link_se.item(list(self.solution.model.params).index(self.target.parameter_name))
            return 0.0 if math.isnan(link_se) else link_se
        scaled_gradient = (self.gradient * self.link_se)[self.link_se > 0]
        with np.errstate(all="ignore"):
            unit = np.abs(scaled_gradient).max(initial=0) or 1.0  # Its square may overflow or underflow.
            scaled_gradient /= unit
            return float(unit * math.sqrt(abs(scaled_gradient @ self.solution.correlation_matrix @ scaled_gradient)))

    @property
    def se(self) -> float:
        """The standard error in the target's own units. NaN if the target depends on an irregular parameter."""
        if self.target.parameter_name:
            return self.solution.se.get(self.target.parameter_name, 0.0)
        change_per_step = np.abs(self.gradient) * np.where(self.steps, self.steps, 1)
        irregular_change = change_per_step[np.isnan(self.link_se)].sum()
        is_regular = irregular_change <= _MAX_IRREGULAR_CONTRIBUTION * self.regular_link_se
        if not is_regular or not math.isfinite(self.value + self.regular_link_se):
            return math.nan
        return float(self.regular_link_se * self.target.domain.inverse_link_derivative(self.value))
