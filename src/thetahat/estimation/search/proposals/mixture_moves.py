"""Starts that differ from a mixture's maximum by one component, which moves to where the data need it more."""

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.distributions.mixture_parameters import pack_mixture_parameters, split_mixture_parameters
from thetahat.estimation.diagnosis.responsibilities import compute_responsibilities
from thetahat.estimation.initialization.misfit_windows import QUANTILE_LEVELS, Window
from thetahat.estimation.initialization.mixture_starts import apply_values, guess_component_parameters, sort_rows
from thetahat.estimation.problem import Problem

_MAX_MOVED_COMPONENTS = 3
_MAX_WINDOW_WEIGHT = 0.5


class MixtureMoves:
    """The moves from `theta`. Only the components whose removal costs the least are moved."""

    def __init__(self, problem: Problem, theta: Floats) -> None:
        self._problem, model = problem, problem.model
        self._weights, self._thetas = split_mixture_parameters(model.components, theta)
        positions, self._row_weights, order = sort_rows(problem)
        self._values = model.position_scale.inverse_link(positions)
        blocks = [block for block in problem.blocks if not block.is_truncation]
        responsibilities = np.hstack([compute_responsibilities(model, theta, block) for block in blocks])
        self._responsibilities = responsibilities[:, order]

    def list_movable_indices(self) -> list[int]:
        """By the fall in log-likelihood if a component were removed and the other weights rescaled."""
        log_remainders = np.log((1 - self._responsibilities).clip(min=1e-12)) @ self._row_weights
        losses = self._row_weights.sum() * np.log((1 - self._weights).clip(min=1e-12)) - log_remainders
        return [int(index) for index in losses.argsort(kind="stable")[:_MAX_MOVED_COMPONENTS]]

    def move_to_windows(self, index: int, windows: list[Window]) -> Floats:
        """A row for each window, in which component `index` describes the window's excess of rows."""
        guesses = self._guess_parameters(index, np.column_stack([window.values for window in windows]))
        points = []
        for window, guess in zip(windows, guesses, strict=True):
            weights, thetas = self._remove_component(index)
            weight = min(window.excess_fraction, _MAX_WINDOW_WEIGHT)
            weights *= 1 - weight
            weights[index], thetas[index] = weight, guess
            points.append(pack_mixture_parameters(weights, thetas))
        return apply_values(self._problem.model, np.array(points), self._problem.fixed)

    def split_other_components(self, index: int, fraction: float) -> Floats:
        """A row for each other component, whose lowest `fraction` of rows and the rest become two components."""
        levels = np.column_stack([fraction * QUANTILE_LEVELS, fraction + (1 - fraction) * QUANTILE_LEVELS])
        points = []
        for other in np.delete(np.arange(len(self._weights)), index).tolist():
            cumulative_counts = (self._responsibilities[other] * self._row_weights).cumsum()
            rows = np.searchsorted(cumulative_counts, levels * cumulative_counts[-1])
            parts = self._values[rows.clip(max=len(self._values) - 1)]
            weights, thetas = self._remove_component(index)
            pair = sorted([index, other])
            weights[pair] = weights[other] * np.array([fraction, 1 - fraction])
            for part, component in enumerate(pair):
                thetas[component] = self._guess_parameters(component, parts[:, [part]])[0]
            points.append(pack_mixture_parameters(weights, thetas))
        return apply_values(self._problem.model, np.array(points), self._problem.fixed)

    def _remove_component(self, index: int) -> tuple[Floats, list[Floats]]:
        """Copies of the weights and parameters. No other weight stays so small that EM could not restore it."""
        weights = self._weights.clip(min=1 / self._row_weights.sum())
        weights[index] = 0
        return weights / weights.sum(), list(self._thetas)

    def _guess_parameters(self, index: int, x: Floats) -> Floats:
        return guess_component_parameters(self._problem, index, x, self._values)
