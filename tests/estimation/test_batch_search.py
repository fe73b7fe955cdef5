"""A batch finds the maximum or the boundary that a single fit finds, in likelihoods with several candidates."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import thetahat as th
from thetahat.data.dataset import Dataset
from thetahat.data.response import Response
from thetahat.estimation.batch.batch_fit import fit_batch
from thetahat.estimation.batch.batch_problem import Batch
from thetahat.estimation.solution import NO_MAXIMUM
from thetahat.family.catalogue import CATALOGUE
from thetahat.models.family_model import build_family_model


def assert_rows_equal_single_fits(table, family, samples, **options):
    fits = [th.fit(family, sample, **options) for sample in samples]
    assert table.status.tolist() == [fit.status for fit in fits]
    assert table.loglik.tolist() == approx([fit.loglik for fit in fits], abs=1e-5)


def test_location_with_a_small_fixed_scale_is_the_highest_of_many_maxima(fallback_sizes):
    samples = np.random.default_rng(0).standard_cauchy((100, 12))
    table = th.fit_groups("cauchy", samples, axis=1, fixed={"scale": 0.1})
    assert not fallback_sizes
    grids = (samples[:, :, None] + np.linspace(-0.1, 0.1, 101)).reshape(len(samples), -1)
    expected = stats.cauchy.logpdf(samples[:, None], grids[:, :, None], 0.1).sum(axis=2).max(axis=1)
    assert table.loglik.tolist() == approx(expected, abs=1e-3)


def test_higher_of_two_maxima_between_adjacent_grid_points_is_found():
    x, fixed = np.array([-6.33179, -0.96767, -12.97774, -0.3996, -10.58043, -0.39188, -1.33039]), {"scale": 0.30024}
    expected = stats.cauchy.logpdf(x[:, None], np.linspace(-1.5, 0, 3001), fixed["scale"]).sum(axis=0).max()
    assert th.fit("cauchy", x, fixed=fixed).loglik == approx(expected, abs=1e-5)
    assert th.fit_groups("cauchy", x[None], axis=1, fixed=fixed).loglik[0] == approx(expected, abs=1e-5)


def test_limiting_model_whose_support_excludes_the_data_is_no_candidate(fallback_sizes):
    """The Burr tends to a Pareto that starts at `scale`, which here is above the smallest value."""
    samples = stats.burr12(3, 1).rvs((20, 12), random_state=1)
    table = th.fit_groups("burr", samples, axis=1, fixed={"scale": 1})
    assert not fallback_sizes
    assert table.loglik.tolist() == approx(stats.burr12.logpdf(samples.T, table.c, table.k).sum(axis=0))


@pytest.mark.parametrize(
    ("family", "distribution", "size"),
    [("skew_normal", stats.skewnorm(6), 40), ("student_t", stats.t(8), 10), ("lomax", stats.expon(), 10)],
    ids=["skew_normal", "student_t", "lomax"],
)
def test_maxima_compete_with_boundaries(family, distribution, size, fallback_sizes):
    samples = distribution.rvs((40, size), random_state=2)
    table = th.fit_groups(family, samples, axis=1)
    assert set(table.status) == {"ok", "boundary"}
    assert len(fallback_sizes) <= 2
    assert_rows_equal_single_fits(table, family, samples)


def test_truncated_samples_reach_a_limit_that_needs_truncation(fallback_sizes):
    samples = 2 * stats.pareto(1.5).rvs((20, 30), random_state=3)
    table = th.fit_groups("lognormal", samples, axis=1, truncate=(2, None), quantiles=0.5)
    is_boundary = (table.status == "boundary").to_numpy()
    assert len(fallback_sizes) <= 2 < is_boundary.sum()
    assert_rows_equal_single_fits(table, "lognormal", samples, truncate=(2, None))
    pareto_medians = 2 * 2 ** np.log(samples / 2).mean(axis=1)
    assert table["quantile_0.5"][is_boundary].tolist() == approx(pareto_medians[is_boundary])


def test_location_that_diverges_alone_under_truncation_is_a_boundary():
    samples = np.random.default_rng(6).exponential(size=(30, 15))
    table = th.fit_groups("logistic", samples, axis=1, truncate=(0, None))
    assert (table["loc"] == -np.inf).sum() > 3
    assert_rows_equal_single_fits(table, "logistic", samples, truncate=(0, None))


def test_maximum_barely_above_a_flat_boundary_is_found(fallback_sizes):
    """Near nu = 0 the Rice log-likelihood changes as nu^4. It has a maximum with nu > 0 if 2 m2^2 > m4."""
    samples = np.random.default_rng(7).rayleigh(size=(2000, 10))
    table = th.fit_groups("rice", samples, axis=1)
    excess = 2 - (samples**4).mean(axis=1) / (samples**2).mean(axis=1) ** 2
    assert (table.status[excess > 0.015] == "ok").all()
    assert len(fallback_sizes) < 20


def test_maximum_less_than_1e_6_above_a_boundary_is_found():
    samples = np.random.default_rng(7).rayleigh(size=(4000, 10))[[1940, 3051]]
    assert (2 * (samples**2).mean(axis=1) ** 2 > (samples**4).mean(axis=1)).all()
    assert th.fit_groups("rice", samples, axis=1).status.tolist() == ["ok", "ok"]


def test_narrow_maximum_on_another_branch_of_a_profile_is_found():
    """The highest maximum is on two close values. The regular one has a log-likelihood of -38.98."""
    x = np.array([-11.9389, -9.8366, -42.0006, -19.54535, -8.6522, -19.375, -16.566, -19.54809] + [-2.53] * 4)
    event = np.arange(12) < 9
    table = th.fit_groups("student_t", x[None], axis=1, event=event[None])
    distribution = stats.t(0.0955, -19.54646, 0.00456)
    expected = distribution.logpdf(x[event]).sum() + distribution.logsf(x[~event]).sum()
    assert table.loglik[0] == approx(expected, abs=1e-3)


def test_maximum_beyond_the_convex_end_of_a_profile_is_found():
    """The highest maximum has `loc` above all the data. The regular one has a log-likelihood of -12.18."""
    x = np.array([-1.272583, 0.615354, -1.928693, -0.355259, -4.300222, -1.666717, -1.270127])
    table = th.fit_groups("johnson_su", x[None], axis=1, fixed={"scale": 0.300239})
    assert table.loglik[0] == approx(stats.johnsonsu.logpdf(x, 13.33338, 3.78181, 3.82271, 0.300239).sum(), abs=1e-4)


def test_broad_point_on_a_ridge_to_an_undeclared_boundary_is_no_maximum():
    x = [0.6058476356427203, 0.14628327190746804, 0.4472460006673695, -0.5296510892363898, 0.0492823556376768]
    x += [0.42924175077833127, -0.6101094990570763, 0.7898442644885162, -0.5566551177150906, -0.33131076013438354]
    x += [-0.6971678317810954, -0.5996230704723494, 1.0697002425247562, 2.0814177281375343, 0.43830996094890784]
    bound = -0.7536729427577882
    table = th.fit_groups("gev", np.array([x]), axis=1, truncate=(bound, None))
    assert table.status[0] == "boundary"
    assert table["shape"][0] == approx(stats.genpareto.fit(x, floc=bound)[0], abs=1e-3)


@pytest.mark.slow
def test_typed_density_is_integrated_at_the_estimate_of_every_group():
    """The formula is a density except near m = 50, which is neither the least nor the greatest estimate."""
    family = th.Family("(1 + exp(-(m - 50)^2)) exp(-(x - m)^2/2) / sqrt(2 pi)", "-inf < x < inf", ["m"])
    samples = np.random.default_rng(8).normal(size=(3, 20)) + np.c_[[0, 50, 100]]
    assert th.fit_groups(family, samples[::2], axis=1).m.tolist() == approx(samples[::2].mean(axis=1))
    with pytest.raises(th.ModelError, match="integrates to"):
        th.fit_groups(family, samples, axis=1)


@pytest.mark.slow
def test_typed_density_that_loses_its_precision_fails_in_that_group():
    """Terms of about 2e10 cancel in every row, except in the first group."""
    family = th.Family("exp(a x - exp(a)) / gamma(x + 1)", "x >= 0", ["a"], discrete=True)
    samples = np.random.default_rng(0).poisson(np.c_[[5] + [1e9] * 99], (100, 20))
    table = th.fit_groups(family, samples, axis=1)
    assert table.a[0] == approx(np.log(samples[0].mean()))
    with pytest.raises(th.ConvergenceError, match="loses its precision"):
        th.fit(family, samples[table.status.tolist().index("failed")])


@pytest.mark.parametrize("start", [None, np.array([3.0, 30.0])], ids=["groups", "bootstrap"])
@pytest.mark.parametrize("family", ["weibull", "lognormal", "loglogistic"])
def test_all_failures_in_last_interval_give_no_maximum(family, start):
    lower = np.array([500, 1000, 23, 24, 35, 36, 5, 6], float)
    upper = np.column_stack([lower[1::2], np.full(4, np.inf)]).ravel()
    weights = np.array([30, 970, 2, 48, 1, 9, 10, 70], float)
    dataset = Dataset(Response(lower, upper), weights, group_offsets=np.arange(0, 9, 2))
    batch = Batch(build_family_model(CATALOGUE[family]), dataset, {})
    assert batch.is_vectorized
    with np.errstate(all="ignore"):
        assert (fit_batch(batch, start).status == NO_MAXIMUM).all()


@pytest.mark.slow
def test_frequency_is_not_taken_from_a_local_run():
    family = th.Family("(1 + a cos(w x)) / (10 + a sin(10 w)/w)", "0 < x < 10", ["0 < a < 1", "0 < w < 30"])
    rng, frequencies = np.random.default_rng(4), [4, 11, 23]
    x = rng.uniform(0, 10, (3, 600))
    is_kept = 1.8 * rng.random(x.shape) < 1 + 0.8 * np.cos(np.c_[frequencies] * x)
    table = th.fit_groups(family, np.where(is_kept, x, np.nan), axis=1, missing="drop")
    assert table.w.tolist() == approx(frequencies, abs=0.05)


@pytest.mark.slow
def test_typed_density_without_features_is_searched_in_the_batch(fallback_sizes):
    family = th.Family("(k/s) (x/s)^(k-1) exp(-(x/s)^k)", "x > 0", ["k > 0", "s > 0"])
    samples = 3 * np.random.default_rng(5).weibull(2, (20, 15))
    table = th.fit_groups(family, samples, axis=1)
    assert not fallback_sizes
    assert_rows_equal_single_fits(table, "weibull", samples)
