"""Starting values for a mixture whose parameters depend on covariates."""

from collections.abc import Mapping

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.estimation.initialization import regression_starts
from thetahat.estimation.initialization.initial_points import apply_fixed_values
from thetahat.estimation.initialization.mixture_starts import compute_initial_values_by_column, propose_mixture_starts
from thetahat.estimation.problem import Problem
from thetahat.family.declaration import remove_ridge
from thetahat.models.family_model import build_family_model

_QUANTILE_LEVELS = np.linspace(0.05, 0.95, 16)
_SHIFT_IN_SD = 0.1
_MIN_LINK_CHANGE = 0.01  # A parameter whose guess changes by less with that shift does not set the location.
_CONCENTRATION_STEPS = 3


def propose_mixture_regression_starts(problem: Problem, start: Mapping[str, float], rng: np.random.Generator) -> Floats:
    """Each start of the mixture without covariates: once with no slopes, and once with a trend in each component."""
    model, responses = problem.model, regression_starts.subsample_responses(problem.dataset)
    marginal = Problem(model.response, responses, problem.fixed)
    scalar_start = {name: value for name, value in start.items() if name in model.response.params}
    marginal_points = propose_mixture_starts(marginal, scalar_start, rng)
    points = [regression_starts.project_to_coefficients(problem, theta, {}) for theta in marginal_points]

    with np.errstate(all="ignore"):
        positions = model.position_scale.link(responses.response.compute_midpoints(slice(None)))
    trends = _Trends(problem, marginal, positions, rng)
    if trends.location_links:
        for index, theta in enumerate(marginal_points):
            points.append(regression_starts.project_to_coefficients(problem, theta, trends.draw(index % 3 == 0)))
    if start:
        points.insert(0, regression_starts.apply_public_values(problem, points[0], start))
    return apply_fixed_values(problem, np.array(points))


class _Trends:
    """Random lines through the positions of the responses, as links of the parameters that set the locations."""

    def __init__(self, problem: Problem, marginal: Problem, positions: Floats, rng: np.random.Generator) -> None:
        self._problem, self._rng = problem, rng
        self._is_finite = np.isfinite(positions)  # A censoring bound may be an end of the support.
        self._positions = positions[self._is_finite]
        # For each such parameter: its link for the pooled data, and the derivative of that in their position.
        self.location_links: dict[str, tuple[float, float]] = {}
        if (shift := _SHIFT_IN_SD * self._positions.std()) > 0:
            for number in range(1, len(problem.model.components) + 1):
                self._add_location_link(number, shift, marginal.summary_statistics.trials)

    def _add_location_link(self, number: int, shift: float, trials: float) -> None:
        """Of the component's parameters that have a formula, take the one whose guess best follows a shift."""
        model = self._problem.model
        family = model.components[number - 1]
        quantiles = np.quantile(self._positions, _QUANTILE_LEVELS)
        values = model.position_scale.inverse_link(np.column_stack([quantiles, quantiles + shift]))
        guesses = compute_initial_values_by_column(build_family_model(remove_ridge(family)), values, trials)
        candidates = []
        for (name, domain), (pooled, shifted) in zip(family.params.items(), guesses.T, strict=True):
            change = domain.link(shifted) - domain.link(pooled)
            unit = self._positions.std() if f"{name}_{number}" in model.structure.data_unit_names else 1.0
            if f"{name}_{number}" in model.predictors and _MIN_LINK_CHANGE < abs(change) / unit < np.inf:
                candidates.append((abs(change) / unit, f"{name}_{number}", domain.link(pooled), change / shift))
        if candidates:
            _, name, link, slope = max(candidates)
            self.location_links[name] = link, slope

    def draw(self, is_parallel: bool) -> dict[str, Floats]:
        """Lines that are parallel to the pooled one, or else each through a few rows and those nearest to it."""
        links, positions = {}, self._positions
        row_count = len(positions)
        for name, (pooled_link, slope) in self.location_links.items():
            all_columns, offset = regression_starts.get_design_columns(self._problem, name)
            columns, position_offset = all_columns[self._is_finite], offset[self._is_finite] / slope
            if is_parallel:
                coefficients = regression_starts.fit_line(columns, positions - position_offset, np.arange(row_count))
                intercept = self._rng.choice(positions - position_offset - columns @ coefficients)
            else:
                rows = self._rng.permutation(row_count)[: columns.shape[1] + 1]
                retained_count = columns.shape[1] + 1 + row_count // (2 * len(self._problem.model.components))
                coefficients = regression_starts.fit_line(
                    columns, positions - position_offset, rows, _CONCENTRATION_STEPS, retained_count
                )
                intercept = 0.0
            links[name] = pooled_link + offset + slope * (all_columns @ coefficients + intercept - positions.mean())
        return links
