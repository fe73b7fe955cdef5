"""Searching on a subsample does not change the fit of all the rows."""

import numpy as np
import pytest
from problems import draw_problem
from scipy import stats

import thetahat as th
from thetahat.core.arrays import as_readonly_floats
from thetahat.data import statistics_kernels
from thetahat.estimation.initialization import subsampling
from thetahat.estimation.problem import Problem


@pytest.fixture
def subsample_runs(monkeypatch):
    """A list with an entry for each call of the solver on a subsample: that subsample's number of rows."""
    row_counts = []
    subsamples = []
    build_subsample = Problem.with_subsample
    maximize = Problem.maximize

    def build_recording_subsample(problem, blocks, *args):
        subsample = build_subsample(problem, blocks, *args)
        subsamples.append(subsample)
        return subsample

    def maximize_and_record(problem, *args, **kwargs):
        if any(problem is subsample for subsample in subsamples):
            row_counts.append(sum(len(block.values) for block in problem.blocks))
        return maximize(problem, *args, **kwargs)

    monkeypatch.setattr(Problem, "with_subsample", build_recording_subsample)
    monkeypatch.setattr(Problem, "maximize", maximize_and_record)
    return row_counts


@pytest.mark.parametrize("size", [1, 2, 700, 5000])
def test_quantile_strata_preserve_total_weight_extremes_and_mean(size):
    rng = np.random.default_rng(size)
    x = np.sort(rng.normal(size=size))
    weights = as_readonly_floats(rng.integers(1, 4, size))
    indices, stratum_weights = statistics_kernels.compute_quantile_strata(weights, 40, np.zeros(size, bool))
    assert stratum_weights.sum() == weights.sum()
    assert (indices[0], indices[-1]) == (0, size - 1)
    assert len(indices) < 70
    assert np.average(x[indices], weights=stratum_weights) == pytest.approx(np.average(x, weights=weights), abs=0.01)


@pytest.mark.parametrize(("design", "seed"), [("complete", 0), ("right", 1), ("complete", 2), ("right", 3)])
@pytest.mark.parametrize("family", ["student_t", "skew_normal", "gev", "burr", "weibull3", "lognormal3"])
def test_subsampled_search_matches_search_of_all_rows(family, design, seed, monkeypatch, subsample_runs):
    problem = draw_problem(seed, family, design, 900, wild=False)
    fit = problem.fit()
    assert subsample_runs
    assert min(subsample_runs) < 200

    subsample_runs.clear()
    monkeypatch.setattr(subsampling, "_build_stratified_subsample", lambda *args: None)
    expected = problem.fit()
    assert not subsample_runs
    assert fit.status == expected.status
    assert fit.loglik == pytest.approx(expected.loglik, abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_subsampling_error_does_not_change_selected_maximum(seed, subsample_runs):
    rng = np.random.default_rng(seed)
    x = rng.standard_cauchy(12_000) + rng.choice([-20, 20], 12_000)
    loglik_lower_bound = max(stats.cauchy.logpdf(x, loc).sum() for loc in (-19.95, 19.95))
    assert th.fit("cauchy", x, fixed={"scale": 1}).loglik >= loglik_lower_bound
    assert subsample_runs


def test_subsample_retains_small_mixture_component_between_large_ones(subsample_runs):
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(0, 1, 4000), rng.normal(6, 0.2, 12), rng.normal(12, 1, 4000)]
    assert th.fit(th.mixture("normal", 3), x).params["mu_2"] == pytest.approx(6, abs=0.2)
    assert subsample_runs
