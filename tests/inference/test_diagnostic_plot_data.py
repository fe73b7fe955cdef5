"""The curves and confidence bands of diagnostic plots."""

import numpy as np
import pytest
from scipy import stats

import thetahat as th
from thetahat.distributions.compiled_distribution import CompiledDistribution
from thetahat.inference.plot_data.diagnostics import DistributionDiagnostics


@pytest.fixture(scope="module")
def fit():
    return th.fit("weibull", th.datasets.load("bearings"))


def build_diagnostics(fit: th.Fit) -> DistributionDiagnostics:
    return DistributionDiagnostics(fit._state.dataset, fit._state.distribution, fit._state.solution)


def test_survival_band_equals_wald_intervals(fit):
    x, p, band = build_diagnostics(fit).compute_cdf_plot(survival=True).fitted
    expected = fit.sf(x[20::40], method="wald")
    expected_curves = np.array([expected.value, expected.lower, expected.upper])
    assert np.array([p, *band])[:, 20::40] == pytest.approx(expected_curves, rel=1e-4)


def test_return_level_band_equals_wald_intervals(fit):
    periods, levels, band = build_diagnostics(fit).compute_return_level_plot(4, 10).fitted
    expected = fit.return_level(periods[::50], per_period=4, threshold=10, method="wald")
    expected_curves = np.array([expected.value, expected.lower, expected.upper])
    assert np.array([levels, *band])[:, ::50] == pytest.approx(expected_curves, rel=1e-4)


def test_probability_mass_band_has_positive_width_at_the_mode():
    counts, mass, (lower, upper) = build_diagnostics(th.fit("poisson", [9, 8, 6, 5])).compute_density_plot().fitted
    assert mass == pytest.approx(stats.poisson.pmf(counts, 7))
    assert (upper - lower > mass / 5).all()


@pytest.mark.parametrize(
    "design", ["right-censored", "left-censored", "interval-censored", "left-truncated", "right-truncated", "weighted"]
)
def test_pp_plot_of_true_family_follows_the_diagonal(design):
    x = 100 * np.random.default_rng(0).weibull(1.7, 20_000)
    limits = np.random.default_rng(1).uniform(0, 250, len(x))
    interval_starts = np.floor((x - limits) / 40) * 40 + limits
    lower_bounds, upper_bounds = limits - 50, limits + 50
    values, counts = np.unique(x.round(1) + 0.01, return_counts=True)
    options = {
        "right-censored": {"x": np.minimum(x, limits), "event": x <= limits},
        "left-censored": {"x": th.censored(np.where(x > limits / 2, x, np.nan), np.maximum(x, limits / 2))},
        "interval-censored": {"x": th.censored(interval_starts.clip(0), interval_starts + 40)},
        "left-truncated": {"x": x[x > lower_bounds], "truncate": (lower_bounds[x > lower_bounds], None)},
        "right-truncated": {"x": x[x <= upper_bounds], "truncate": (None, upper_bounds[x <= upper_bounds])},
        "weighted": {"x": values, "weights": counts},
    }[design]
    observed_p, fitted_p, _ = build_diagnostics(th.fit("weibull", **options)).compute_pp_plot().data
    assert len(observed_p) > 50
    assert fitted_p == pytest.approx(observed_p, abs=0.04)


def test_component_densities_sum_to_mixture_density(fit):
    class IdenticalComponents(CompiledDistribution):
        components = ((0.25, fit._state.distribution), (0.75, fit._state.distribution))

    plot_data = DistributionDiagnostics(
        fit._state.dataset,
        IdenticalComponents(fit._state.solution.model.family, fit.params),
    ).compute_density_plot()
    fractions = [component.y / plot_data.fitted.y for component in plot_data.components]
    assert fractions == [pytest.approx(0.25), pytest.approx(0.75)]
