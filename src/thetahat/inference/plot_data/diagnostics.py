"""Plot data for the diagnostic plots, which compare a distribution with a sample's nonparametric estimate."""

import copy
import functools
import math
from typing import Any

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import POSITIVE, PROBABILITY, REAL, Domain
from thetahat.core.errors import DataError, ModelError
from thetahat.data.dataset import Dataset
from thetahat.distributions.distribution import BaseDistribution
from thetahat.estimation.solution import Solution
from thetahat.inference.nonparametric.empirical import estimate_distribution
from thetahat.inference.plot_data import histograms, plotting_positions
from thetahat.inference.plot_data.confidence_bands import ConfidenceBands
from thetahat.inference.plot_data.observed_distribution import ObservedDistribution, group_by_trials
from thetahat.inference.plot_data.probability_papers import PROBABILITY_PAPERS
from thetahat.inference.plot_data.records import AxisScale, Band, Curve, DiagnosticPlotData
from thetahat.inference.quantities import targets
from thetahat.inference.quantities.recurrence import Bounds

_POINT_COUNT = 201
_MIN_RETURN_LEVEL_PROBABILITY = 0.02  # A return level plot omits values with a lower cumulative probability.
_TAIL_PROBABILITY = 0.002  # Without data, a plot spans the distribution except for this much in each tail.
_MAX_GRID_LOG_ODDS = 5.0  # A curve extends beyond the data towards the quantiles at plus and minus this.
_LOG_ODDS_MARGIN = 0.7  # Of a probability plot's line, at each end.
_PROBABILITY_MARGIN = 1e-15  # Keeps the log-odds of plotting positions finite.


class DistributionDiagnostics:
    """Computes each diagnostic plot of `distribution` against `dataset`, or of the distribution alone.

    The curves have confidence bands at `level` if the `solution` that gave the distribution is passed.
    """

    def __init__(
        self,
        dataset: Dataset | None,
        distribution: BaseDistribution,
        solution: Solution | None = None,
        level: float = 0.95,
    ) -> None:
        self.empirical = estimate_distribution(dataset, distribution.parameterization.support) if dataset else None
        self._dataset = dataset
        self._level = level
        self._is_discrete = distribution.parameterization.support.is_discrete
        self._set_distribution(distribution, solution)

    def with_distribution(
        self, distribution: BaseDistribution, solution: Solution | None = None
    ) -> "DistributionDiagnostics":
        """Return a copy for another distribution, which reuses the nonparametric estimate."""
        other = copy.copy(self)
        other._set_distribution(distribution, solution)
        return other

    def compute_density_plot(self) -> DiagnosticPlotData:
        """Compute the density and a histogram. For counts, compute the mean probability mass in each bin."""
        axis_range = histograms.choose_histogram_range(self._quantile_summary)
        lower, upper, scale = axis_range
        if self._is_discrete:
            if scale.name == "log":
                upper = min(upper, lower + histograms.MAX_BINS / 2)
            return self._compute_mass_plot(lower, upper)
        histogram = histograms.compute_histogram(self.empirical, axis_range) if self.empirical else None
        if histogram:
            lower, upper = histogram.x[0], histogram.x[-1]
        x = self._build_grid(lower, upper, scale)
        log_jacobian = np.log(x * math.log(10)) if scale.name == "log" else 0.0  # Gives the density of log10 x.
        density, band = self._bands.evaluate_with_envelope_band(
            self._model, lambda model: model.compute_log_density(x) + log_jacobian, POSITIVE
        )
        return self._build_plot_data(
            Curve(x, density, band),
            histogram,
            scale=scale,
            components=self._split_into_components(x, density),
            omitted_fraction=self._compute_omitted_fraction(histogram),
        )

    def compute_cdf_plot(self, survival: bool = False) -> DiagnosticPlotData:
        """Compute the distribution function, or optionally the survival function."""
        scale = self._full_range_scale
        x = self._build_grid(self._quantile_summary.minimum, self._quantile_summary.maximum, scale)
        if self._is_discrete:
            x = np.unique(np.floor(x))
        direction = -1 if survival else 1
        p, band = self._bands.evaluate_with_wald_band(
            self._model, lambda model: direction * model.compute_log_odds(x), PROBABILITY
        )
        fitted = Curve(x, p, _make_band_monotone(band, direction) if band else None)
        if not self.empirical:
            return self._build_plot_data(fitted, None, scale=scale)
        step_function = plotting_positions.compute_step_function(self.empirical, survival=survival)
        censoring_marks = plotting_positions.compute_censoring_marks(self.empirical, survival=survival)
        return self._build_plot_data(fitted, step_function, scale=scale, censoring_marks=censoring_marks)

    def compute_qq_plot(self) -> DiagnosticPlotData:
        """Compute the observed quantiles against the model's."""
        values, p, probability_band = self._compute_plotting_positions("A Q-Q plot", use_midpoints=True)
        band: Band | None
        if probability_band:
            quantiles, lower, upper = (
                self._model.compute_quantiles(PROBABILITY.link(probabilities))
                for probabilities in (p, *probability_band)
            )
            band = lower, upper
        else:
            quantiles, band = self._compute_quantiles_with_band(self._model, PROBABILITY.link(p))
        diagonal = Curve(quantiles, quantiles, band)
        return self._build_plot_data(
            diagonal, Curve(quantiles, values), scale=self._full_range_scale, is_band_for_data=bool(probability_band)
        )

    def compute_pp_plot(self) -> DiagnosticPlotData:
        """Compute the model's cumulative probabilities against the observed ones."""
        values, observed_p, data_band = self._compute_plotting_positions(
            "A P-P plot", use_midpoints=not self._is_discrete
        )
        if data_band:
            fitted_p = PROBABILITY.inverse_link(self._model.compute_log_odds(values))
            diagonal = Curve(observed_p, observed_p, data_band)
        else:
            fitted_p, confidence_band = self._bands.evaluate_with_wald_band(
                self._model, lambda model: model.compute_log_odds(values), PROBABILITY
            )
            diagonal = Curve(fitted_p, fitted_p, confidence_band)
        return self._build_plot_data(diagonal, Curve(observed_p, fitted_p), is_band_for_data=bool(data_band))

    def compute_probability_plot(self, paper_name: str | None = None) -> DiagnosticPlotData:
        """Compute a probability plot of the untruncated distribution, by default on the paper where it is straightest.

        Its curves map probabilities to values.
        """
        points = self._compute_untruncated_positions("A probability plot")
        log_odds = _build_probability_plot_grid(points)
        p = PROBABILITY.inverse_link(log_odds)
        x, band = self._compute_quantiles_with_band(ObservedDistribution(self._model.untruncated), log_odds)
        is_positive = bool(x[0] > 0 and (not points or (points.x > 0).all()))
        if not paper_name:
            paper_name = plotting_positions.choose_probability_paper(x, p, allow_log_axis=is_positive)
        elif PROBABILITY_PAPERS[paper_name].has_log_axis and not is_positive:
            raise ModelError(f"paper={paper_name!r} has a log axis, and so needs positive values.")
        scale = self._full_range_scale
        if scale.name != "asinh" or paper_name == "exponential":
            scale = AxisScale()
        data = Curve(points.y, points.x) if points else None
        return self._build_plot_data(Curve(p, x, band), data, paper_name=paper_name, scale=scale)

    def compute_return_level_plot(
        self, per_period: float, threshold: float, truncation: Bounds | None = None
    ) -> DiagnosticPlotData:
        """Compute return levels against their return periods, out to ten times the length of the record.

        `per_period` is the number of observations in a period, and `threshold` is added to every level. With
        `truncation`, `per_period` counts only the values within those bounds.
        """
        points = self._compute_return_level_positions(truncation)
        # A recurrence interval is a return period measured in observations.
        observed_intervals = 1 / (1 - points.y) if points else np.empty(0)
        max_interval = max(10 * observed_intervals.max(initial=100), 100 * per_period)
        intervals = 1 + np.geomspace(_MIN_RETURN_LEVEL_PROBABILITY, max_interval, _POINT_COUNT)
        log_odds = np.log(intervals - 1)

        distribution = self._model.untruncated
        parameterization = distribution.parameterization
        domain = (
            REAL if parameterization.support.is_circular else targets.get_level_domain(parameterization, truncation)
        )
        levels, band = self._bands.evaluate_with_wald_band(
            ObservedDistribution(distribution),
            lambda model: domain.link(targets.compute_levels(model.untruncated, log_odds, truncation)),
            domain,
        )
        if band:
            band = band[0] + threshold, band[1] + threshold
        fitted = Curve(intervals / per_period, levels + threshold, band)
        data = Curve(observed_intervals / per_period, points.x + threshold) if points else None
        return self._build_plot_data(fitted, data, scale=self._full_range_scale if threshold == 0 else AxisScale())

    def _set_distribution(self, distribution: BaseDistribution, solution: Solution | None) -> None:
        if self._dataset and self.empirical:
            trial_groups = group_by_trials(self._dataset) if distribution.parameterization.trials_name else []
            self._model = ObservedDistribution(distribution, self.empirical.truncation_bounds, trial_groups)
        else:
            self._model = ObservedDistribution(distribution)
        self._bands = ConfidenceBands(solution, self._level)

    @functools.cached_property
    def _quantile_summary(self) -> histograms.QuantileSummary:
        """The summary of the data, or of the model if there are none."""
        if self.empirical:
            return histograms.summarize_quantiles(self.empirical)
        probabilities = histograms.SUMMARY_PROBABILITIES.clip(_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY)
        return histograms.QuantileSummary(*self._model.compute_quantiles(PROBABILITY.link(probabilities)).tolist())

    @property
    def _full_range_scale(self) -> AxisScale:
        return histograms.choose_full_range_scale(self._quantile_summary)

    def _build_grid(self, lower: float, upper: float, scale: AxisScale) -> Floats:
        """Return points over [lower, upper], extended by 2% to 50% of its width on each side to cover the model."""
        transform = POSITIVE if scale.name == "log" else REAL
        data_low, data_high = transform.link(np.array([lower, upper]))
        model_range = self._model.compute_quantiles(np.array([-_MAX_GRID_LOG_ODDS, _MAX_GRID_LOG_ODDS]))
        model_low, model_high = transform.link(model_range)
        width = (data_high - data_low) or (model_high - model_low) or 1.0
        low = np.clip(model_low, data_low - width / 2, data_low - width / 50)
        high = np.clip(model_high, data_high + width / 50, data_high + width / 2)

        margin = 1.0 if self._is_discrete and scale.name != "log" else 0.0
        support_lower, support_upper = self._model.support_bounds
        limits = transform.inverse_link(np.array([low - margin, high + margin]))
        limits = np.clip(limits, support_lower - margin, support_upper + margin)
        x = histograms.space_evenly(limits[0], limits[1], _POINT_COUNT, scale)
        if self._is_discrete:
            return x
        # A density may be infinite or undefined at the bounds of its support.
        return x.clip(x[0] + (x[1] - x[0]) / 4, x[-1] - (x[-1] - x[-2]) / 4)

    def _compute_mass_plot(self, lower: float, upper: float) -> DiagnosticPlotData:
        x = self._build_grid(lower, upper, AxisScale()).clip(*self._model.support_bounds)
        n = self.empirical.n if self.empirical else math.inf
        edges = histograms.choose_integer_bin_edges(math.ceil(x[0]), math.floor(x[-1]), n)
        bin_width = edges[1] - edges[0]
        integer_edges = np.floor(edges)

        def compute_bin_log_odds(model: ObservedDistribution) -> Floats:
            log_p = model.compute_log_probability(integer_edges[:-1], integer_edges[1:]).clip(max=0)
            return np.asarray(log_p - np.log(-np.expm1(log_p)))

        mass, band = self._bands.evaluate_with_envelope_band(self._model, compute_bin_log_odds, PROBABILITY)
        if band:
            band = band[0] / bin_width, band[1] / bin_width
        fitted = Curve(edges[:-1] + bin_width / 2, mass / bin_width, band)
        histogram = Curve(edges, np.diff(self.empirical.cdf(integer_edges)) / bin_width) if self.empirical else None
        return self._build_plot_data(fitted, histogram, omitted_fraction=self._compute_omitted_fraction(histogram))

    def _split_into_components(self, x: Floats, density: Floats) -> list[Curve]:
        """Apportion a mixture's density by its components' posterior probabilities. Other models have no components."""
        distribution = self._model.untruncated
        curves = []
        for weight, component in getattr(distribution, "components", ()):
            posterior_probabilities = weight * np.exp(component.log_density(x) - distribution.log_density(x))
            curves.append(Curve(x, posterior_probabilities * density))
        return curves

    def _compute_omitted_fraction(self, histogram: Curve | None) -> float:
        """Return the fraction of the data that lies outside the histogram's bins."""
        if not (self.empirical and histogram):
            return 0.0
        outer_edges = np.array([np.nextafter(histogram.x[0], -math.inf), histogram.x[-1]])
        cdf_at_lower, cdf_at_upper = self.empirical.cdf(outer_edges)
        return float(1 - cdf_at_upper + cdf_at_lower)

    def _compute_quantiles_with_band(self, model: ObservedDistribution, log_odds: Floats) -> tuple[Floats, Band | None]:
        """The quantiles of a discrete distribution are not differentiable, and so have no band."""
        support = model.untruncated.parameterization.support
        if support.is_discrete:
            return model.compute_quantiles(log_odds), None
        domain = REAL if support.is_circular else Domain(support.lower, support.upper)
        return self._bands.evaluate_with_wald_band(
            model, lambda perturbed: domain.link(perturbed.compute_quantiles(log_odds)), domain
        )

    def _compute_plotting_positions(self, plot_name: str, use_midpoints: bool) -> Curve:
        if not self.empirical:
            raise DataError(f"{plot_name} needs the data, and a stored fit has none.")
        return plotting_positions.compute_plotting_positions(self.empirical, use_midpoints, self._level)

    def _compute_untruncated_positions(self, plot_name: str) -> Curve | None:
        """Return plotting positions in the population, with the model's probabilities outside the truncation bounds."""
        if self._is_discrete:
            raise ModelError(f"{plot_name} is for continuous families. For counts try 'density', 'cdf' or 'qq'.")
        if not self.empirical:
            return None
        values, conditional_p, _ = self._compute_plotting_positions(plot_name, use_midpoints=True)
        bounds = np.array(self._model.truncation_bounds)
        cdf_at_lower, cdf_at_upper = np.exp(self._model.untruncated.log_tail(bounds, upper=False))
        p = cdf_at_lower + (cdf_at_upper - cdf_at_lower) * conditional_p
        return Curve(values, p.clip(_PROBABILITY_MARGIN, 1 - _PROBABILITY_MARGIN))

    def _compute_return_level_positions(self, truncation: Bounds | None) -> Curve | None:
        """Return values, each with 1 minus its expected number of exceedances for each counted observation."""
        plot_name = "A return level plot"
        points = self._compute_untruncated_positions(plot_name)
        if not points:
            return None
        p = points.y
        if truncation:
            distribution = self._model.untruncated
            lower, upper = np.array(truncation)[:, None]
            unobserved_rate = np.exp(
                distribution.log_tail(upper, upper=True) - distribution.log_interval_probability(lower, upper)
            )
            p = self._compute_plotting_positions(plot_name, use_midpoints=True).y - unobserved_rate
        is_plotted = p > _MIN_RETURN_LEVEL_PROBABILITY
        return Curve(points.x[is_plotted], p[is_plotted])

    def _build_plot_data(self, fitted: Curve, data: Curve | None, **optional_fields: Any) -> DiagnosticPlotData:
        return DiagnosticPlotData(
            fitted=fitted,
            data=data,
            estimator_name=self.empirical.estimator_name if self.empirical else "",
            level=self._level,
            is_discrete=self._is_discrete,
            truncation_bounds=self._model.visible_truncation_bounds,
            **optional_fields,
        )


def _make_band_monotone(band: Band, direction: int) -> Band:
    """Narrow a band until both limits increase (`direction` 1) or decrease (-1).

    In a small sample, the Wald band of a distribution function is not monotone in the tails.
    """
    lower, upper = band
    return np.fmax.accumulate(lower[::direction])[::direction], np.fmin.accumulate(upper[::-direction])[::-direction]


def _build_probability_plot_grid(points: Curve | None) -> Floats:
    """Return evenly spaced log-odds that cover the plotting positions."""
    min_p, max_p = _TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY
    if points and len(points.y):
        min_p = min(points.y[0], 0.02)
        # Under heavy right censoring, the line is not extrapolated far beyond the last event.
        max_p = max(points.y[-1], min(0.98, 20 * points.y[-1]))
    lower, upper = PROBABILITY.link(min_p) - _LOG_ODDS_MARGIN, PROBABILITY.link(max_p) + _LOG_ODDS_MARGIN
    return np.linspace(lower, upper, _POINT_COUNT)
