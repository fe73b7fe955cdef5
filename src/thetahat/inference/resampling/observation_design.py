"""The censoring, truncation and rounding of a dataset, inferred from its rows and applied to simulated samples.

A cell is an interval (lower, upper] to which every value within it is censored, such as a bin or a detection limit.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import DataError
from thetahat.data.dataset import Dataset
from thetahat.data.response import Response
from thetahat.distributions.distribution import BaseDistribution
from thetahat.inference.resampling.rounding import infer_rounding

# Maps true values, with a sample in each row, to their observed lower and upper bounds.
CensoringScheme = Callable[[Floats, np.random.Generator], tuple[Floats, Floats]]

_MAX_SIMULATED_ROWS = 10**8
_MIN_POPULATION_PROBABILITY = 1e-18  # Below the rounding error of the total probability.
_MAX_DISCRETE_HAZARD = 1 - 1e-16  # Keeps the cumulative hazard finite.


class ObservationDesign:
    """How a dataset was observed.

    Attributes:
        dataset: The data. Frequency weights are expanded to rows, unless replicates are frequency tables.
        has_shared_conditions: Whether all rows have the same truncation bounds, trials and covariates.
        cells: A row for each cell, in order. None if censoring differs between rows.
        rounding: The rounding of continuous data, if there is evidence of any.
    """

    def __init__(self, dataset: Dataset, is_discrete: bool) -> None:
        if dataset.has_sampling_weights:
            raise DataError("A sample with sampling weights cannot be reproduced by simulation.")
        self.dataset = dataset
        self.n = int(dataset.n)
        self.has_shared_conditions = not dataset.has_row_conditions
        self.cells = _infer_cells(dataset)
        self.rounding = None if is_discrete else infer_rounding(dataset)
        self._is_discrete = is_discrete
        # If the possible rows are countable, a replicate can be a multinomial frequency table of them.
        self._is_tabulated = (
            self.has_shared_conditions
            and self.cells is not None
            and (is_discrete or not (dataset.response.lower == dataset.response.upper).any())
        )
        if not self._is_tabulated:
            if self.n > _MAX_SIMULATED_ROWS:
                raise DataError(f"A sample of more than {_MAX_SIMULATED_ROWS:,} values is too large to simulate.")
            if dataset.weights is not None:
                indices = np.repeat(np.arange(dataset.row_count), dataset.weights.astype(int))
                self.dataset = replace(dataset.take(indices), weights=None)
        self._censor = self._infer_censoring_scheme()

    @property
    def rows_per_replicate(self) -> int:
        """An estimate, for sizing blocks of replicates."""
        return min(self.n, 10 * self.dataset.row_count) if self._is_tabulated else self.n

    def build_population(self, distribution: BaseDistribution) -> Dataset | None:
        """The cells, and quadrature nodes between them, weighted by probability. None if rows differ in design."""
        if self.cells is None or not self.has_shared_conditions:
            return None
        truncation_lower = float(self.dataset.response.truncation_lower)
        truncation_upper = float(self.dataset.response.truncation_upper)
        cell_lower, cell_upper = self.cells.clip(truncation_lower, truncation_upper).T
        gaps = zip(np.append(truncation_lower, cell_upper), np.append(cell_lower, truncation_upper), strict=True)
        rules = [distribution.build_quadrature_rule(start, stop) for start, stop in gaps if start < stop]
        nodes = [rule_nodes for rule_nodes, _ in rules]
        cell_probabilities = np.exp(distribution.log_interval_probability(cell_lower, cell_upper))
        weights = np.concatenate([*(rule_weights for _, rule_weights in rules), cell_probabilities])
        probabilities = weights / weights.sum()
        lower = np.concatenate([*nodes, cell_lower])
        upper = np.concatenate([*nodes, cell_upper]) if len(self.cells) else lower
        population = self.dataset.take(slice(0)).with_observations(lower, upper, probabilities)
        return population.take(probabilities > _MIN_POPULATION_PROBABILITY)

    def draw_replicates(self, distribution: BaseDistribution, count: int, rng: np.random.Generator) -> Dataset:
        """`count` concatenated samples with equally many rows. Some rows may have the weight 0."""
        population = self.build_population(distribution) if self._is_tabulated else None
        if population is not None and population.row_count < self.n:
            return self._draw_frequency_tables(population, count, rng)
        lower, upper = self._censor(self._draw_values(distribution, count, rng), rng)
        flat_lower = lower.ravel()
        flat_upper = flat_lower if upper is lower else upper.ravel()
        # Copy each row's truncation bounds, trials and covariates, unless all rows share them.
        indices = np.tile(np.arange(0 if self.has_shared_conditions else self.n), count)
        conditions = self.dataset.take(indices, np.arange(count + 1) * self.n)
        return conditions.with_observations(flat_lower, flat_upper, None)

    def _draw_frequency_tables(self, population: Dataset, count: int, rng: np.random.Generator) -> Dataset:
        assert population.weights is not None
        frequencies = rng.multinomial(self.n, population.weights / population.weights.sum(), count).ravel()
        row_count = population.row_count
        tables = population.take(np.tile(np.arange(row_count), count), np.arange(count + 1) * row_count)
        return replace(tables, weights=frequencies.astype(float))

    def _draw_values(self, distribution: BaseDistribution, count: int, rng: np.random.Generator) -> Floats:
        """A row of uncensored values for each replicate. Truncated values are drawn by inverting the CDF."""
        dataset = self.dataset
        if not dataset.response.is_truncated and self.has_shared_conditions:
            return distribution.draw(count * self.n, rng).reshape(count, self.n)
        uniforms = rng.random((count, self.n))
        lower = np.broadcast_to(dataset.response.truncation_lower, self.n)
        upper = np.broadcast_to(dataset.response.truncation_upper, self.n)
        x = np.full((count, self.n), math.nan)
        if dataset.covariates is not None:  # Inversion is slow if each row has its own parameters, so try a draw first.
            for conditional, rows in distribution.split_by_row_conditions(dataset, np.ones(self.n, bool)):
                x[:, rows] = conditional.draw(count * int(rows.sum()), rng).reshape(count, -1)
            if not dataset.response.is_truncated:
                return x
        is_accepted = (lower < x) & (x <= upper)
        has_rejection = np.asarray(~is_accepted.all(axis=0))
        for conditional, rows in distribution.split_by_row_conditions(dataset, has_rejection):
            log_mass = conditional.log_interval_probability(lower[rows], upper[rows])
            with np.errstate(divide="ignore"):
                log_cdf = np.logaddexp(conditional.log_tail(lower[rows], False), log_mass + np.log(uniforms[:, rows]))
                log_sf = np.logaddexp(conditional.log_tail(upper[rows], True), log_mass + np.log1p(-uniforms[:, rows]))
            quantiles = conditional.quantile_at_log_odds((log_cdf - log_sf).ravel()).reshape(count, -1)
            x[:, rows] = np.where(is_accepted[:, rows], x[:, rows], quantiles)
        return np.asarray(x.clip(np.floor(lower) + 1 if self._is_discrete else lower, upper))

    def _infer_censoring_scheme(self) -> CensoringScheme:
        """Type II censoring, censoring to cells, or random censoring on one side. Raise if the data fit none."""
        dataset, cells = self.dataset, self.cells
        is_exact = dataset.response.lower == dataset.response.upper
        if cells is not None:
            has_continuous_values = is_exact.any() and not (self._is_discrete or self.rounding)
            if has_continuous_values and cells.tolist() == [[dataset.response.lower[is_exact].max(), math.inf]]:
                # Type II censoring: observation stopped at a given number of failures, not at a given time.
                failure_count = int(is_exact.sum())
                return lambda x, _: _censor_right(x, np.sort(x)[:, failure_count - 1, None])
            return lambda x, _: censor_to_cells(self._round_values(x), cells)
        scheme = self._infer_random_censoring(1) or self._infer_random_censoring(-1)
        if scheme is None:
            raise DataError(
                "The design cannot be reproduced by simulation: the rows' intervals overlap, so the data do not show "
                "when each unit would have been inspected."
            )
        return scheme

    def _infer_random_censoring(self, sign: int) -> CensoringScheme | None:
        """Censoring at various times, of values that are otherwise exact or in cells, as in a life table.

        `sign` is 1 for right censoring, and -1 for left censoring, which is right censoring of the negated values.
        """
        response = self.dataset.response
        is_censored = np.isinf(response.upper if sign > 0 else response.lower)
        points, events = response.compute_midpoints(slice(None)), self.dataset.take(~is_censored)
        cells = _infer_cells(events)
        # A censoring time within the cell of an event leaves their order unknown.
        if cells is None or _has_interior_point(events.response, points[is_censored]):
            return None
        entry_times = sign * np.asarray(response.truncation_lower if sign > 0 else response.truncation_upper)
        draw_times = _build_censoring_time_sampler(np.maximum(sign * points, entry_times), ~is_censored, entry_times)
        censor = _censor_right if sign > 0 else _censor_left

        def censor_randomly(x: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
            lower, upper = censor(self._round_values(x), sign * draw_times(rng, len(x)))
            is_event = lower == upper
            lower[is_event], upper[is_event] = censor_to_cells(lower[is_event], cells)
            return lower, upper

        return censor_randomly

    def _round_values(self, x: Floats) -> Floats:
        return self.rounding.round_within_bounds(x, self.dataset) if self.rounding else x


def censor_to_cells(x: Floats, cells: Floats) -> tuple[Floats, Floats]:
    """The lower and upper bounds of `x`. A value outside all the sorted `cells` stays exact."""
    if not len(cells):
        return x, x
    indices = np.searchsorted(cells[:, 1], x).clip(max=len(cells) - 1)
    lower, upper = np.moveaxis(cells[indices], -1, 0)
    is_censored = (lower < x) & (x <= upper)
    return np.where(is_censored, lower, x), np.where(is_censored, upper, x)


def _censor_right(x: Floats, limits: Floats) -> tuple[Floats, Floats]:
    return np.minimum(x, limits), np.where(x > limits, math.inf, x)


def _censor_left(x: Floats, limits: Floats) -> tuple[Floats, Floats]:
    return np.where(x <= limits, -math.inf, x), np.maximum(x, limits)


def _infer_cells(dataset: Dataset) -> Floats | None:
    """The censored rows' intervals, or None if they overlap or contain an exact value."""
    if dataset.response.upper is dataset.response.lower:
        return np.empty((0, 2))
    is_exact = dataset.response.lower == dataset.response.upper
    cells = np.unique(np.column_stack([dataset.response.lower[~is_exact], dataset.response.upper[~is_exact]]), axis=0)
    if (cells[1:, 0] < cells[:-1, 1]).any():
        return None
    if not is_exact.any():  # The data are binned, so the gaps between cells are empty bins.
        edges = np.unique([-math.inf, *cells.ravel(), math.inf])
        return np.column_stack([edges[:-1], edges[1:]])
    exact_values = dataset.response.lower[is_exact]
    lower, upper = censor_to_cells(exact_values, cells)
    # A value equal to a detection limit may be reported as exact.
    return cells if ((lower == upper) | (upper == exact_values)).all() else None


def _has_interior_point(rows: Response, points: Floats) -> bool:
    """Whether any of `points` lies strictly between the bounds of a row."""
    points = np.sort(points)
    return bool((np.searchsorted(points, rows.lower, "right") < np.searchsorted(points, rows.upper)).any())


def _build_censoring_time_sampler(
    times: Floats, is_exact: Floats, entry_times: Floats | float
) -> Callable[[np.random.Generator, int], Floats]:
    """The conditional bootstrap of right-censoring times, as a function of a generator and a replicate count.

    A censored row keeps its time. An exact row draws one from the Kaplan-Meier estimate of the censoring distribution,
    conditional on censoring no earlier than its own time. `entry_times` are the left truncation bounds.
    """
    censoring_times, counts = np.unique(times[is_exact == 0], return_counts=True)
    entered_counts = np.searchsorted(np.sort(np.broadcast_to(entry_times, len(times))), censoring_times, "right")
    at_risk_counts = entered_counts - np.searchsorted(np.sort(times), censoring_times)
    hazards = np.minimum(counts / at_risk_counts, _MAX_DISCRETE_HAZARD)
    cumulative_hazard = np.append(0, np.cumsum(-np.log1p(-hazards)))
    elapsed_hazard = cumulative_hazard[np.searchsorted(censoring_times, times)]
    possible_times = np.append(censoring_times, math.inf)

    def draw_times(rng: np.random.Generator, count: int) -> Floats:
        total_hazard = elapsed_hazard + rng.exponential(size=(count, len(times)))
        return np.where(is_exact, possible_times[np.searchsorted(cumulative_hazard[1:], total_hazard)], times)

    return draw_times
