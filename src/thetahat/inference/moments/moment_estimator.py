"""The solution of the moment equations by damped Newton iteration, vectorised over samples.

Moment 1 is the mean, and higher moments are central. A step is a change in the links of the free parameters, in units
of the data's scale for those that are in the units of the data.
"""

import copy
import functools
import math
from collections.abc import Callable, Mapping

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import PROBABILITY, REAL
from thetahat.core.errors import ModelError
from thetahat.distributions.distribution import BaseDistribution
from thetahat.inference.moments.continuation import Continuation
from thetahat.inference.moments.formula_moments import build_formula_moments
from thetahat.models.model import Model

MOMENT_NAMES = ("mean", "variance", "skewness", "kurtosis")

_DIFFERENCE_STEP = 1e-5
_RANK_TOLERANCE = 1e-6  # A smaller singular value of the standardised Jacobian counts as zero.

# Newton's method.
_MAX_ITERATIONS = 100
_MAX_STEP_HALVINGS = 12
_MAX_STEP = 2
_STEP_TOLERANCE = 1e-7  # The iteration stops below it.
_MAX_FINAL_STEP = 1e-3  # With a longer last step, the parameters are diverging.
_MAX_SQUARED_RESIDUAL = 1e-12
_BOUND_TOLERANCE = 1e-9  # Relative to the starting distance. A parameter this close to its bound has converged to it.

# Interpolation of the estimate as a function of one moment.
_MIN_SAMPLES_FOR_INTERPOLATION = 400
_KNOT_COUNT = 30  # Evenly spaced, and as many again at quantiles.
_MIN_RELATIVE_KNOT_SPACING = 1e-9

# Continuation outside the parameters' domains.
_CONTINUATION_POINTS_PER_PARAMETER = 50
_CONTINUATION_RADII = (2, 1.3)  # The longest step in each of the two tables.
_MAX_STANDARDIZED_MOMENT = 1e15  # A larger one is treated as infinite.
_MIN_FINITE_FRACTION = 0.35  # Of a table's points.
_DOMAIN_TOLERANCE = 1e-6  # Relative to the continuation's scale.
_REFERENCE_STEP = 0.3  # Between the two distributions whose quadrature rules integrate a typed formula.


class MomentEstimator:
    """Matches the lowest moments that identify the free parameters.

    The iteration starts from the first row of `candidate_starts` at which such moments exist. `data_scale`
    standardises the moments and the steps.

    Attributes:
        orders: The orders of the matched moments, one for each free parameter.
    """

    def __init__(
        self,
        model: Model,
        trials: float,
        fixed_values: Mapping[str, float],
        candidate_starts: Floats,
        data_scale: float,
    ) -> None:
        if model.support.is_circular:
            raise ModelError(
                "The method of moments is not offered for angles, where maximum likelihood matches them already."
            )
        if set(model.integer_names) - set(fixed_values):
            raise ModelError("The method of moments is not offered for integer parameters.")
        self._model = model
        self._compute_moments: Callable[[Floats, int], Floats] = lambda theta, max_order: model.compute_moments(
            theta, trials, max_order
        )
        self._data_scale = data_scale
        self._domains = list(model.params.values())
        self._free_indices = [index for index, name in enumerate(model.params) if name not in fixed_values]
        self._has_data_units = [name in model.structure.data_unit_names for name in model.params]
        self._step_units = [data_scale if has_data_units else 1.0 for has_data_units in self._has_data_units]
        for start in candidate_starts:
            if orders := self._choose_orders(start):
                break
        else:
            raise ModelError(
                f"{model.name} lacks the moments that would determine its {len(self._free_indices)} free parameters."
            )
        self.orders = orders
        self._start: Floats = start
        self._moment_units = self._compute_moment_units(orders)
        # If the mean is not matched, the free parameters do not change it, and sample moments are taken about it.
        self._known_mean = model.compute_moments(start[None], trials, 1).item()

    def estimate_parameters(self, x: Floats, weights: Floats | None = None) -> Floats:
        """A row of parameters for the sample in each row of `x`, which is NaN if the equations have no solution."""
        sample_moments = self._compute_sample_moments(x, weights)
        # Samples of counts often have equal moments.
        distinct_moments, indices = np.unique(sample_moments, axis=0, return_inverse=True)
        return self._invert_moments(distinct_moments)[indices.ravel()]

    def estimate_unconstrained(self, x: Floats) -> Floats:
        """As `estimate_parameters`, but including the solutions that lie outside the parameters' domains.

        There is no distribution there to take moments of, so each estimator is continued as a function of the
        moments. A parameter is NaN where its continuation is not verified. That is exact only for a rational
        estimator, so for a typed family it is the start from which the equations of the formula itself are solved.
        """
        sample_moments = self._compute_sample_moments(x)
        theta = np.tile(self._start, (len(x), 1))
        theta[:, self._free_indices] = math.nan
        is_outside = np.zeros(len(x), bool)
        for index, continuation in self._continuations.items():
            theta[:, index] = continuation.evaluate(sample_moments)
            lower, upper = self._domains[index]
            margin = _DOMAIN_TOLERANCE * continuation.scale
            is_outside |= (theta[:, index] < lower - margin) | (theta[:, index] > upper + margin)
        # Outside, Newton's method on the family's own moments would only converge slowly to a bound.
        is_finished = is_outside
        if self._formula_estimator:
            solved = self._formula_estimator._solve_equations(
                sample_moments, np.where(np.isnan(theta), self._start, theta)
            )
            is_solved = ~np.isnan(solved).any(axis=1)
            theta[is_solved], is_finished[is_solved] = solved[is_solved], True
        if not is_finished.all():
            solved = self.estimate_parameters(x[~is_finished])
            theta[~is_finished] = np.where(np.isnan(solved), theta[~is_finished], solved)
        return theta

    def compute_covariance(self, distribution: BaseDistribution, theta: Floats, n: float) -> Floats:
        """The delta-method covariance of the free parameters. NaN unless the moments of twice the order exist."""
        max_order = max(self.orders)
        mean = distribution.mean()
        higher_moments = [distribution.compute_moment(order, mean) for order in range(2, 2 * max_order + 1)]
        central_moments = np.array([1, 0, *higher_moments])
        if not np.isfinite(central_moments).all():
            return np.full((len(self.orders), len(self.orders)), math.nan)
        # The influence function of each sample moment, as the coefficients of a polynomial in x - mean.
        influence = np.zeros((len(self.orders), max_order + 1))
        for row, order in enumerate(self.orders):
            influence[row, 0] = -central_moments[order]
            influence[row, order] = 1
            if order > 1 and 1 in self.orders:  # The moment is taken about the sample mean.
                influence[row, 1] -= order * central_moments[order - 1]
        influence /= self._moment_units[:, None]
        powers = np.arange(max_order + 1)
        moment_covariance = influence @ central_moments[powers[:, None] + powers] @ influence.T
        change_per_step = [
            self._step_units[index] * self._domains[index].inverse_link_derivative(theta[index])
            for index in self._free_indices
        ]
        jacobian = self._compute_standardized_jacobian(theta[None], self.orders)[0]
        sensitivity = np.linalg.inv(jacobian) * np.array(change_per_step)[:, None]
        return np.asarray(sensitivity @ moment_covariance @ sensitivity.T / n)

    @functools.cached_property
    def _formula_estimator(self) -> "MomentEstimator | None":
        """This estimator with the moments of a typed formula, and no bounds on the parameters."""
        steps = np.outer([0, _REFERENCE_STEP], np.ones(len(self._free_indices)))
        references = self._apply_steps(np.tile(self._start, (2, 1)), steps)
        compute_moments = self._model.family and build_formula_moments(self._model.family, references)
        if not compute_moments:
            return None
        estimator = copy.copy(self)
        estimator._compute_moments, estimator._domains = compute_moments, [REAL] * len(self._domains)
        estimator._step_units = [
            unit * domain.inverse_link_derivative(value)
            for unit, domain, value in zip(self._step_units, self._domains, self._start, strict=True)
        ]
        return estimator

    @functools.cached_property
    def _continuations(self) -> dict[int, Continuation]:
        """By the index of each free parameter, from the moments at random points around the start."""
        free_count = len(self._free_indices)
        point_count = _CONTINUATION_POINTS_PER_PARAMETER * free_count
        rng = np.random.default_rng(0)
        tables = []
        for radius in _CONTINUATION_RADII:
            steps = rng.uniform(-radius, radius, (point_count, free_count))
            points = self._apply_steps(np.tile(self._start, (point_count, 1)), steps)
            moments = self._compute_model_moments(points, self.orders)
            is_finite = (np.abs(moments / self._moment_units) < _MAX_STANDARDIZED_MOMENT).all(axis=1)
            if is_finite.mean() < _MIN_FINITE_FRACTION:
                return {}
            tables.append((moments[is_finite], points[is_finite]))
        return {
            index: Continuation([(moments, points[:, index]) for moments, points in tables])
            for index in self._free_indices
        }

    def _choose_orders(self, theta: Floats) -> list[int] | None:
        """The lowest orders whose Jacobian at `theta` has full rank. None if too few moments exist there."""
        orders: list[int] = []
        for order in range(1, len(MOMENT_NAMES) + 1):
            jacobian = self._compute_standardized_jacobian(theta[None], [*orders, order])[0]
            if not np.isfinite(jacobian).all():
                return None
            if np.linalg.matrix_rank(jacobian, _RANK_TOLERANCE) > len(orders):
                orders.append(order)
            if len(orders) == len(self._free_indices):
                return orders
        return None

    def _compute_sample_moments(self, x: Floats, weights: Floats | None = None) -> Floats:
        means = np.average(x, axis=1, weights=weights) if 1 in self.orders else np.full(len(x), self._known_mean)
        deviations = x - means[:, None]
        return np.array(
            [np.average(deviations**order, axis=1, weights=weights) if order > 1 else means for order in self.orders]
        ).T

    def _invert_moments(self, sample_moments: Floats) -> Floats:
        # The moments of a typed family are costly, so if one of them determines the estimate, interpolate.
        if len(self.orders) == 1 and len(sample_moments) > _MIN_SAMPLES_FOR_INTERPOLATION and self._model.is_typed:
            interpolated = self._interpolate_estimates(sample_moments[:, 0])
            if interpolated is not None:
                return interpolated
        theta = self._solve_equations(sample_moments, self._start)
        # Moments can be stationary where a real shape is 0, as in the skew normal, and Newton's method stalls there.
        shape_indices = [
            index for index in self._free_indices if self._domains[index] == REAL and not self._has_data_units[index]
        ]
        is_unmatched = np.isnan(theta).any(axis=1)
        if shape_indices and is_unmatched.any():
            mirrored_start = self._start.copy()
            mirrored_start[shape_indices] *= -1
            theta[is_unmatched] = self._solve_equations(sample_moments[is_unmatched], mirrored_start)
        return theta

    def _interpolate_estimates(self, moments: Floats) -> Floats | None:
        """The estimates from a cubic spline in the one matched moment. None unless every knot has a solution."""
        from scipy.interpolate import CubicSpline

        even_knots = np.linspace(moments.min(), moments.max(), _KNOT_COUNT)
        quantile_knots = np.quantile(moments, PROBABILITY.inverse_link(np.linspace(-7, 7, _KNOT_COUNT)))
        knots = np.union1d(quantile_knots, even_knots)
        knots = knots[np.append(True, np.diff(knots) > _MIN_RELATIVE_KNOT_SPACING * np.ptp(knots))]
        theta = self._solve_equations(knots[:, None], self._start)
        if len(knots) > 3 and np.isfinite(theta).all():
            return np.asarray(CubicSpline(knots, theta)(moments))
        return None

    def _solve_equations(self, sample_moments: Floats, start: Floats) -> Floats:
        """Newton's method for each row of `sample_moments`, with each step halved until it reduces the residual."""
        theta = np.array(np.broadcast_to(start, (len(sample_moments), len(self._start))))
        squared_residuals = self._compute_squared_residuals(theta, sample_moments)
        step_lengths = np.full(len(theta), math.inf)  # Of each row's last Newton step, before damping.
        active_rows = np.arange(len(theta))
        for _ in range(_MAX_ITERATIONS):
            jacobians = self._compute_standardized_jacobian(theta[active_rows], self.orders)
            is_finite = np.isfinite(jacobians).all(axis=(1, 2))
            active_rows = active_rows[is_finite]
            if not len(active_rows):
                break
            residuals = self._compute_residuals(theta[active_rows], sample_moments[active_rows])
            steps = (np.linalg.pinv(jacobians[is_finite]) @ residuals[:, :, None])[:, :, 0]
            step_lengths[active_rows] = np.abs(steps).max(axis=1)
            steps /= np.maximum(step_lengths[active_rows, None] / _MAX_STEP, 1)
            is_backtracking = np.ones(len(active_rows), bool)
            for _ in range(_MAX_STEP_HALVINGS):
                rows = active_rows[is_backtracking]
                candidates = self._apply_steps(theta[rows], steps[is_backtracking])
                candidate_residuals = self._compute_squared_residuals(candidates, sample_moments[rows])
                is_improved = candidate_residuals < squared_residuals[rows]
                theta[rows[is_improved]] = candidates[is_improved]
                squared_residuals[rows[is_improved]] = candidate_residuals[is_improved]
                is_backtracking[is_backtracking] = ~is_improved & (step_lengths[rows] > _STEP_TOLERANCE)
                steps /= 2
                if not is_backtracking.any():
                    break
            active_rows = active_rows[~is_backtracking & (step_lengths[active_rows] > _STEP_TOLERANCE)]
            if not len(active_rows):
                break
        return self._select_solutions(theta, squared_residuals, step_lengths)

    def _select_solutions(self, theta: Floats, squared_residuals: Floats, step_lengths: Floats) -> Floats:
        """The final iterates, with NaN in each row that did not converge."""
        is_converged = step_lengths < _MAX_FINAL_STEP
        is_diverging = step_lengths >= _MAX_FINAL_STEP
        # A single moment may be matched only at a bound of its parameter, as a mean of 0 is.
        if len(self._free_indices) == 1:
            (index,) = self._free_indices
            for bound in filter(math.isfinite, self._domains[index]):
                tolerance = _BOUND_TOLERANCE * abs(self._start[index] - bound)
                is_at_bound = is_diverging & (np.abs(theta[:, index] - bound) < tolerance)
                theta[is_at_bound, index] = bound
                is_converged |= is_at_bound
        is_solved = is_converged & (squared_residuals < _MAX_SQUARED_RESIDUAL)
        return np.where(is_solved[:, None], theta, math.nan)

    def _compute_residuals(self, theta: Floats, sample_moments: Floats) -> Floats:
        return (sample_moments - self._compute_model_moments(theta, self.orders)) / self._moment_units

    def _compute_squared_residuals(self, theta: Floats, sample_moments: Floats) -> Floats:
        """The sum of squares for each row, which is infinite where the model's moments do not exist."""
        with np.errstate(all="ignore"):
            sums = (self._compute_residuals(theta, sample_moments) ** 2).sum(axis=1)
        return np.where(np.isnan(sums), math.inf, sums)

    def _compute_model_moments(self, theta: Floats, orders: list[int]) -> Floats:
        return np.asarray(self._compute_moments(theta, max(orders))[np.array(orders) - 1].T)

    def _compute_moment_units(self, orders: list[int]) -> Floats:
        return self._data_scale ** np.array(orders, np.float64)

    def _compute_standardized_jacobian(self, theta: Floats, orders: list[int]) -> Floats:
        """Central differences of the standardised moments, with the axes (row of `theta`, order, free parameter)."""
        k = len(self._free_indices)
        steps = _DIFFERENCE_STEP * np.concatenate([np.eye(k), -np.eye(k)])
        points = self._apply_steps(np.repeat(theta, 2 * k, axis=0), np.tile(steps, (len(theta), 1)))
        moments = self._compute_model_moments(points, orders).reshape(len(theta), 2, k, len(orders))
        with np.errstate(invalid="ignore"):
            jacobian = (moments[:, 0] - moments[:, 1]).transpose(0, 2, 1) / (2 * _DIFFERENCE_STEP)
        return np.asarray(jacobian / self._compute_moment_units(orders)[:, None])

    def _apply_steps(self, theta: Floats, steps: Floats) -> Floats:
        moved = theta.copy()
        for index, step in zip(self._free_indices, steps.T, strict=True):
            domain = self._domains[index]
            moved[:, index] = domain.inverse_link(domain.link(theta[:, index]) + self._step_units[index] * step)
        return moved
