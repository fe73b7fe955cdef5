"""Pointwise confidence bands for a whole curve, from a few evaluations for each free parameter."""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import Domain
from thetahat.estimation.solution import Solution
from thetahat.inference.plot_data.observed_distribution import ObservedDistribution
from thetahat.inference.plot_data.records import Band

CurveFunction = Callable[[ObservedDistribution], Floats]  # Evaluates a curve on the link scale of its domain.

_FINITE_DIFFERENCE_STEP = 1e-3  # In standard errors.


class ConfidenceBands:
    """Evaluates curves with their bands.

    The band is None if there is no solution, if it is on a boundary, or if a parameter has no standard error.
    """

    def __init__(self, solution: Solution | None, level: float) -> None:
        self._critical_value = NormalDist().inv_cdf((1 + level) / 2)
        self._free_names = list(solution.se) if solution else []
        self._principal_axes = _compute_principal_axes(solution) if solution and solution.status == "ok" else []

    def evaluate_with_wald_band(
        self, distribution: ObservedDistribution, curve_function: CurveFunction, domain: Domain
    ) -> tuple[Floats, Band | None]:
        """Return a curve and its Wald band, by the delta method on the link scale."""
        center = curve_function(distribution)
        if not self._principal_axes:
            return domain.inverse_link(center), None
        forward = self._evaluate_perturbed(distribution, curve_function, _FINITE_DIFFERENCE_STEP)
        backward = self._evaluate_perturbed(distribution, curve_function, -_FINITE_DIFFERENCE_STEP)
        derivatives = (forward - backward) / (2 * _FINITE_DIFFERENCE_STEP)
        se = np.sqrt((derivatives**2).sum(axis=0))
        se = np.where(np.isfinite(se), se, math.nan)
        half_width = self._critical_value * np.where(np.isinf(center), 0, se)
        return domain.inverse_link(center), (
            domain.inverse_link(center - half_width),
            domain.inverse_link(center + half_width),
        )

    def evaluate_with_envelope_band(
        self, distribution: ObservedDistribution, curve_function: CurveFunction, domain: Domain
    ) -> tuple[Floats, Band | None]:
        """Return a curve and a band that combines its greatest changes along the principal axes in quadrature.

        A Wald band would have zero width where the derivative vanishes, as at the mode of a density.
        """
        center = domain.inverse_link(curve_function(distribution))
        if not self._principal_axes:
            return center, None
        steps = self._critical_value * np.array([-3, -2, -1, 1, 2, 3]) / 3
        changes = [
            domain.inverse_link(self._evaluate_perturbed(distribution, curve_function, step)) - center for step in steps
        ]
        decrease = np.hypot.reduce(np.fmin.reduce(changes, initial=0), initial=0)
        increase = np.hypot.reduce(np.fmax.reduce(changes, initial=0), initial=0)
        return center, (np.maximum(center - decrease, domain.lower), np.minimum(center + increase, domain.upper))

    def _evaluate_perturbed(
        self, distribution: ObservedDistribution, curve_function: CurveFunction, step: float
    ) -> Floats:
        """Return one curve for each principal axis, with the parameters moved `step` standard errors along it."""
        parameterization = distribution.untruncated.parameterization
        curves = []
        for axis in self._principal_axes:
            params = dict(distribution.untruncated.params)
            for name, displacement in zip(self._free_names, step * axis, strict=True):
                domain = parameterization.params[name]
                params[name] = domain.inverse_link(domain.link(params[name]) + displacement)
            perturbed = ObservedDistribution(
                distribution.untruncated.with_params(params), distribution.truncation_bounds, distribution.trial_groups
            )
            curves.append(curve_function(perturbed))
        return np.array(curves)


def _compute_principal_axes(solution: Solution) -> list[Floats]:
    """Return uncorrelated displacements of one standard error each, on the parameters' link scales."""
    domains = solution.model.params
    link_se = np.array(
        [se / domains[name].inverse_link_derivative(solution.params[name]) for name, se in solution.se.items()]
    )
    if not len(link_se) or not np.isfinite(link_se).all():
        return []
    eigenvalues, eigenvectors = np.linalg.eigh(solution.correlation_matrix)
    return list(eigenvectors.T * link_se * np.sqrt(eigenvalues.clip(0))[:, None])
