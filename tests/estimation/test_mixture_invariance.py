"""A mixture's maximum does not depend on the scale of the data, and spurious maxima are discarded on every scale."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

import thetahat as th


def draw_normal_mixture(seed, components):
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.normal(mean, sd, count) for count, mean, sd in components])


def compute_quantiles(distribution, count):
    return distribution.ppf((np.arange(count) + 0.5) / count)


def compute_normal_loglik(x, components):
    return np.log(sum(count / len(x) * stats.norm.pdf(x, mean, sd) for count, mean, sd in components)).sum()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "components",
    [
        [(12, 0, 1), (40, 4, 1)],
        [(500, 0, 1), (500, 16, 1)],
        [(60, 0, 1e-7), (60, 5, 1)],
        [(12, 2, 0.01), (100, 2, 1)],
        [(12, 0, 1), (40, 4, 1), (60, 300, 40)],
        [(10, -20, 1), (3000, 0, 1), (3000, 6, 2)],
    ],
    ids=["unbalanced", "far apart", "different scales", "narrow inside wide", "three components", "subsampled"],
)
def test_lognormal_mixture_equals_normal_mixture_of_logs(components, seed):
    logs = draw_normal_mixture(seed, components)
    normal = th.fit(th.mixture("normal", len(components)), logs)
    lognormal = th.fit(th.mixture("lognormal", len(components)), np.exp(logs))
    assert normal.loglik >= compute_normal_loglik(logs, components)
    assert lognormal.params == approx(normal.params, rel=1e-5, abs=1e-8)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("design", ["complete", "right-censored", "interval-censored", "weighted", "truncated"])
def test_search_is_the_same_on_the_log_scale(design, seed):
    """The components overlap, so there are many local maxima and the starting values decide among them."""
    logs = draw_normal_mixture(seed, [(15, 0, 1), (45, 3, 1)])
    is_binned = np.arange(len(logs)) % 3 == 0

    def fit_mixture(family, transform):
        lower = upper = logs
        options = {}
        if design == "right-censored":
            lower, upper = logs.clip(max=4), np.where(logs > 4, np.inf, logs)
        elif design == "interval-censored":
            lower, upper = np.where(is_binned, np.floor(logs), logs), np.where(is_binned, np.ceil(logs), logs)
        elif design == "weighted":
            options = {"weights": 1 + is_binned}
        elif design == "truncated":
            options = {"truncate": (float(transform(logs.min() - 1)), None)}
        return th.fit(th.mixture(family, 2), th.censored(transform(lower), transform(upper)), **options).params

    assert fit_mixture("lognormal", np.exp) == approx(fit_mixture("normal", np.asarray), rel=1e-5)


@pytest.mark.parametrize(("family", "distribution"), [("weibull", stats.weibull_min), ("gamma", stats.gamma)])
@pytest.mark.parametrize("late_scale", [3e3, 3e9])
def test_early_failures_beside_wear_out(family, distribution, late_scale):
    hours = np.r_[
        compute_quantiles(distribution(1.2, scale=20), 10), compute_quantiles(distribution(1.5, scale=late_scale), 90)
    ]

    def compute_negative_loglik(log_parameters):
        odds, early_shape, early_scale, late_shape, scale = np.exp(log_parameters)
        early, late = (
            distribution.pdf(hours, early_shape, 0, early_scale),
            distribution.pdf(hours, late_shape, 0, scale),
        )
        return -np.log((odds * early + late) / (1 + odds)).sum()

    expected = -optimize.minimize(compute_negative_loglik, np.log([1 / 9, 1.2, 20, 1.5, late_scale])).fun
    assert th.fit(th.mixture(family, 2), hours).loglik == approx(expected, abs=1e-5)


@pytest.mark.parametrize("family", ["normal", "lognormal", "weibull", "gamma"])
@pytest.mark.parametrize(("tie_count", "spacing"), [(3, 1e-3), (4, 1e-5), (6, 1e-9), (5, 0)])
def test_near_ties_are_not_a_component(family, tie_count, spacing):
    clusters = [compute_quantiles(stats.norm(mean, 1), 40) for mean in (10, 14)]
    x = np.concatenate([*clusters, 10.3 + spacing * np.arange(tie_count)])
    assert th.fit(th.mixture(family, 2), x).params["weight_1"] == approx(0.53, abs=0.1)


def test_small_separate_cluster_is_a_component():
    logs = np.r_[compute_quantiles(stats.norm(), 80), -9 + 0.01 * np.arange(4)]
    fit = th.fit(th.mixture("lognormal", 2), np.exp(logs))
    assert (fit.params["mu_1"], fit.params["sigma_1"]) == approx((logs[80:].mean(), logs[80:].std()))


def test_one_exact_value_among_intervals_is_not_a_collapse():
    x = draw_normal_mixture(0, [(50, 0, 1), (50, 12, 1)])
    lower, upper = np.r_[x[0], np.floor(x[1:])], np.r_[x[0], np.ceil(x[1:])]
    separate = th.fit("normal", th.censored(lower[:50], upper[:50]))
    fit = th.fit(th.mixture("normal", 2), th.censored(lower, upper))
    assert (fit.params["mu_1"], fit.params["sigma_1"]) == approx(tuple(separate.params.values()), rel=1e-5)


def test_fully_censored_component_has_no_maximum():
    x = np.r_[compute_quantiles(stats.norm(), 60), np.full(20, 8.0)]
    with pytest.raises(th.NoMaximumError):
        th.fit(th.mixture("normal", 2), x, event=x < 8)


@pytest.mark.parametrize("rotation", [0, np.pi])
def test_near_ties_are_not_a_component_anywhere_on_the_circle(rotation):
    clusters = [compute_quantiles(stats.norm(mean, 0.4), 40) for mean in (0, 2)]
    angles = np.angle(np.exp(1j * (np.concatenate([*clusters, [-1e-4, 1e-4, 2e-4]]) + rotation)))
    assert th.fit(th.mixture("von_mises", 2), angles).params["weight_1"] == approx(0.5, abs=0.05)


def test_censoring_does_not_hide_a_spurious_cluster():
    early = np.r_[3.4, 3.9, 4.3, compute_quantiles(stats.weibull_min(1.5, scale=35), 7)]
    hours = np.r_[early, compute_quantiles(stats.weibull_min(1.5, scale=3000), 190)]
    fit = th.fit(th.mixture("weibull", 2), hours.clip(max=500), event=hours < 500)
    assert fit.params["weight_1"] == approx(0.05, abs=0.015)


@pytest.mark.parametrize("early_count", [3, 6])
def test_few_narrow_early_failures_are_a_component(early_count):
    early, late = stats.weibull_min(60, scale=40), stats.weibull_min(1.2, scale=3000)
    hours = np.r_[compute_quantiles(early, early_count), compute_quantiles(late, 100)]
    weight = early_count / len(hours)
    fit = th.fit(th.mixture("weibull", 2), hours)
    assert fit.loglik >= np.log(weight * early.pdf(hours) + (1 - weight) * late.pdf(hours)).sum()


@pytest.mark.parametrize("counts", [(3, 6, 3), (20, 50, 20)])
@pytest.mark.parametrize(("family", "transform"), [("normal", np.asarray), ("lognormal", np.exp)])
def test_repeated_rounded_values_are_a_component(family, transform, counts):
    cluster = np.repeat([0.49, 0.5, 0.51], counts)
    fit = th.fit(th.mixture(family, 2), transform(np.r_[compute_quantiles(stats.norm(), 60).round(2), cluster]))
    assert (fit.params["mu_2"], fit.params["sigma_2"]) == approx((0.5, cluster.std()), rel=0.1)


@pytest.mark.parametrize("seed", [26, 36, 50])
def test_chance_cluster_does_not_beat_overlapping_components(seed):
    """In each sample, five close values give a local maximum above that of the true components."""
    rng = np.random.default_rng(seed)
    fit = th.fit(th.mixture("normal", 2), rng.normal(2.5 * (rng.random(60) < 0.5)))
    assert 0.1 < fit.params["sigma_1"] / fit.params["sigma_2"] < 10


def test_two_distant_values_are_a_component():
    fit = th.fit(th.mixture("normal", 2), np.r_[compute_quantiles(stats.norm(), 50), 20, 21])
    assert (fit.params["mu_2"], fit.params["sigma_2"]) == approx((20.5, 0.5))


@pytest.mark.parametrize("seed", range(4))
def test_chance_excess_in_two_bins_is_not_a_component(seed):
    x = draw_normal_mixture(seed, [(150, 0, 1), (150, 2, 1)])
    lower, exact = np.floor(4 * x) / 4, th.fit(th.mixture("normal", 2), x).dist
    fit = th.fit(th.mixture("normal", 2), th.censored(lower, lower + 0.25))
    assert fit.loglik >= np.log(exact.cdf(lower + 0.25) - exact.cdf(lower)).sum() - 1e-6


def test_chance_cluster_in_fine_bins_is_not_a_component():
    clusters = [compute_quantiles(stats.norm(mean, 1), 40) for mean in (10, 12.5)]
    lower = np.concatenate([*clusters, [10.3, 10.301, 10.303]]).round(3)
    fit = th.fit(th.mixture("normal", 2), th.censored(lower, lower + 0.001))
    assert min(fit.params["sigma_1"], fit.params["sigma_2"]) > 0.5


def test_real_component_inside_one_bin_has_no_maximum():
    lower = np.r_[np.floor(2 * compute_quantiles(stats.norm(), 200)) / 2, np.full(100, 0.5)]
    with pytest.raises(th.NoMaximumError, match="sigma_2"):
        th.fit(th.mixture("normal", 2), th.censored(lower, lower + 0.5))
