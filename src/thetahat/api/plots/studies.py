"""Plots of a simulation study: sampling distributions, and bias, mean squared error and coverage against n."""

import functools
import math
from collections.abc import Callable, Mapping
from statistics import NormalDist
from typing import Any

import numpy as np

from thetahat.api.plots.plot_set import PlotBuilder, PlotSet, validate_choice
from thetahat.api.study_results import StudyResults
from thetahat.core.errors import ModelError
from thetahat.inference.plot_data import sampling_distributions
from thetahat.inference.plot_data.records import Curve, SamplingDistribution
from thetahat.presentation.plots import summary_plots
from thetahat.presentation.plots.figures import DrawFunction

_MAX_OVERLAID_SIZES = 3
_MAX_OVERLAID_SIZE_RATIO = 100  # Beside the sampling distribution of a far larger sample, a small one's looks flat.
_BOUND_MARGIN = 1.15  # The line of the Cramér-Rao bound extends beyond the simulated sizes by this factor.
_Z_95 = NormalDist().inv_cdf(0.975)  # Error bars are 95% intervals for the Monte Carlo error.


class StudyPlots(PlotSet):
    """Each kind has a plot for each target. The options `target`, `estimator` and `n` select some of them."""

    shared_option_names = ("target", "estimator")

    def __init__(self, results: StudyResults) -> None:
        self._results = results
        self.title = f"{results.reps:,} samples from {results.description}"
        sizes, estimators, targets = zip(*results.accumulators, strict=True)
        self._sizes = sorted(set(sizes))
        self._estimators = list(dict.fromkeys(estimators))
        self._targets = list(dict.fromkeys(targets))

    @property
    def builders(self) -> dict[str, PlotBuilder]:
        return {
            "sampling": self.build_sampling_plots,
            "bias": self.build_bias_plots,
            "mse": self.build_mse_plots,
            "coverage": self.build_coverage_plots,
        }

    def apply_shared_options(self, options: Mapping[str, Any]) -> None:
        self._targets = _select_choices(self._targets, options.get("target"), "target")
        self._estimators = _select_choices(self._estimators, options.get("estimator"), "estimator")

    def build_panel(self, n: Any = None) -> list[DrawFunction]:
        """A row for each target: its sampling distribution and, with several sample sizes, its bias and MSE."""
        if len(self._sizes) == 1:
            return self.build_sampling_plots(n)
        columns = [self.build_sampling_plots(n), self.build_bias_plots(), self.build_mse_plots()]
        self.column_count = len(columns)
        return [draw for row in zip(*columns, strict=True) for draw in row]

    def build_sampling_plots(self, n: Any = None) -> list[DrawFunction]:
        sizes = self._choose_default_sizes() if n is None else _select_choices(self._sizes, n, "n")
        return [self._build_sampling_plot(target, sizes) for target in self._targets]

    def build_bias_plots(self) -> list[DrawFunction]:
        return [self._build_size_plot(summary_plots.draw_bias, "bias", target) for target in self._targets]

    def build_mse_plots(self) -> list[DrawFunction]:
        n = np.array([self._sizes[0] / _BOUND_MARGIN, self._sizes[-1] * _BOUND_MARGIN])
        bounds = self._results.get_bounds()
        bound_curves = {target: Curve(n, bound / n) for target, bound in bounds.items() if 0 < bound < math.inf}
        return [
            self._build_size_plot(summary_plots.draw_mse, "mse", target, bound=bound_curves.get(target))
            for target in self._targets
        ]

    def build_coverage_plots(self) -> list[DrawFunction]:
        estimators_with_intervals = {
            estimator
            for (_, estimator, _), accumulator in self._results.accumulators.items()
            if accumulator.interval_count
        }
        self._estimators = [estimator for estimator in self._estimators if estimator in estimators_with_intervals]
        if not self._estimators:
            raise ModelError("Only the MLE has intervals, and so a coverage.")
        return [
            self._build_size_plot(summary_plots.draw_coverage, "coverage", target, level=self._results.level)
            for target in self._targets
        ]

    def _choose_default_sizes(self) -> list[int]:
        """For several estimators the smallest n, where they differ most. For one estimator, a few values of n."""
        sizes = [size for size in self._sizes if size <= _MAX_OVERLAID_SIZE_RATIO * self._sizes[0]]
        count = 1 if len(self._estimators) > 1 else min(len(sizes), _MAX_OVERLAID_SIZES)
        return [sizes[round(index)] for index in np.linspace(0, len(sizes) - 1, count)]

    def _build_sampling_plot(self, target: str, sizes: list[int]) -> DrawFunction:
        """Histograms of the estimates of `target`, each with its asymptotic normal density."""
        bound = self._results.get_bounds()[target]
        distributions = []
        for n in sizes:
            for estimator in self._estimators:
                accumulator = self._results.accumulators[n, estimator, target]
                estimates = np.concatenate(accumulator.stored_estimates)
                histogram = sampling_distributions.compute_estimate_histogram(estimates)
                normal_density = sampling_distributions.compute_normal_density(accumulator.true_value, bound / n)
                distributions.append(SamplingDistribution(n, estimator, histogram, normal_density))
        return functools.partial(
            summary_plots.draw_sampling_distributions,
            distributions=distributions,
            target=target,
            truth=accumulator.true_value,
        )

    def _build_size_plot(
        self, draw: Callable[..., None], statistic: str, target: str, **draw_options: Any
    ) -> DrawFunction:
        """A curve of `statistic` against the sample size for each estimator, with Monte Carlo error bars."""
        curves = {}
        for estimator in self._estimators:
            summaries = [self._results.accumulators[n, estimator, target].compute_summary() for n in self._sizes]
            values = np.array([summary[statistic] for summary in summaries])
            half_widths = _Z_95 * np.array([summary[f"{statistic}_se"] for summary in summaries])
            band = (values - half_widths, values + half_widths)
            curves[estimator] = Curve(np.array(self._sizes, np.float64), values, band)
        return functools.partial(draw, curves=curves, target=target, **draw_options)


def _select_choices(choices: list[Any], selection: Any, option_name: str) -> list[Any]:
    """The `choices` that an option selects: one value, a non-empty list, or None for all."""
    if selection is None:
        return choices
    values = np.ravel(selection).tolist() or [[]]  # An empty list is reported as an invalid choice.
    return [validate_choice(value, choices, option_name) for value in values]
