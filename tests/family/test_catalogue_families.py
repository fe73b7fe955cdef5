"""Properties of every family in the catalogue. A new family is tested as soon as it is declared."""

import itertools
import math
import pickle

import mpmath as mp
import mpmath_reference
import numpy as np
import pytest
from problems import DESIGNS, draw_problem, reference
from scipy import integrate

import thetahat as th
from thetahat.family.catalogue import CATALOGUE
from thetahat.family.kernels import get_structure

for_each_family = pytest.mark.parametrize("family", CATALOGUE)
SCALE_EQUIVARIANT_FAMILIES = [
    name
    for name, declaration in CATALOGUE.items()
    if not declaration.support.is_discrete and math.isinf(declaration.support.upper)
]


def draw_typical_problem(family, design="complete", n=60):
    return draw_problem(7, family, design, n, wild=False)


def build_true_distribution(problem):
    return th.distribution(problem.family, **problem.truth)


def test_families_lists_the_catalogue():
    assert list(th.families()) == list(CATALOGUE)
    assert len(CATALOGUE) >= 45
    assert "weibull(shape, scale)" in repr(th.families())


@pytest.mark.parametrize(("family", "expected"), [("laplace", True), ("normal", False), ("uniform", False)])
def test_structure_reports_a_kink_in_the_density(family, expected):
    assert get_structure(CATALOGUE[family]).has_kink == expected


@for_each_family
def test_density_has_unit_mass(family):
    dist = build_true_distribution(draw_typical_problem(family))
    if CATALOGUE[family].support.is_discrete:
        total_mass = dist.pmf(np.arange(10**5)).sum()
    else:
        breakpoints = dist.ppf([0, 1e-6, 0.01, 0.25, 0.5, 0.75, 0.99, 1 - 1e-4, 1])
        total_mass = sum(integrate.quad(dist.pdf, *ends)[0] for ends in itertools.pairwise(breakpoints))
    assert total_mass == pytest.approx(1, abs=2e-6)


@for_each_family
def test_distribution_agrees_with_scipy(family):
    problem = draw_typical_problem(family)
    dist = build_true_distribution(problem)
    scipy_dist = reference(family, problem.truth)
    probabilities = np.array([0.001, 0.13, 0.5001, 0.87, 0.999])
    x = dist.ppf(probabilities)
    # SciPy's circular CDF starts opposite the mode, and thetahat's starts at -π.
    cdf_offset = scipy_dist.cdf(-math.pi) if CATALOGUE[family].support.is_circular else 0
    assert dist.cdf(x) == pytest.approx(scipy_dist.cdf(x) - cdf_offset, rel=1e-7)
    assert dist.sf(x) == pytest.approx(1 - dist.cdf(x), abs=1e-12)
    if CATALOGUE[family].support.is_discrete:
        assert x.tolist() == scipy_dist.ppf(probabilities).tolist()
    else:
        assert dist.cdf(x) == pytest.approx(probabilities, rel=1e-9)
    assert np.mean(dist.rvs(4000, seed=1) <= x[2]) == pytest.approx(dist.cdf(x[2]), abs=0.03)


@for_each_family
def test_derivatives_agree_with_mpmath(family):
    problem = draw_typical_problem(family, n=6)
    declaration = CATALOGUE[family]
    log_pdf = mpmath_reference.build_log_pdf(declaration)
    trials = list(problem.fixed.values())
    point = [problem.truth[name] for name in declaration.params]
    unit_orders = np.eye(len(point), dtype=int)

    def compute_loglik(*params):
        return sum(log_pdf(mp.mpf(x), *map(mp.mpf, trials), *params) for x in problem.lower)

    with mp.workdps(30):
        score = [float(mp.diff(compute_loglik, point, tuple(i))) for i in unit_orders]
        hessian = [[float(mp.diff(compute_loglik, point, tuple(i + j))) for j in unit_orders] for i in unit_orders]
    likelihood = problem.likelihood()
    assert likelihood.score(**problem.truth) == pytest.approx(score, rel=1e-9, abs=1e-12)
    assert -likelihood.information(**problem.truth) == pytest.approx(np.array(hessian), rel=1e-8, abs=1e-11)


@for_each_family
def test_loglik_and_derivatives_agree_with_scipy_in_every_design(family):
    for design in DESIGNS:
        problem = draw_typical_problem(family, design)
        likelihood = problem.likelihood()
        truth = problem.truth
        assert likelihood.log(**truth) == pytest.approx(problem.loglik(truth), rel=1e-8, abs=1e-9), design
        score = likelihood.score(**truth)
        information = likelihood.information(**truth)
        for index, name in enumerate(CATALOGUE[family].params):
            step = 1e-5 * abs(truth[name])
            params_above = truth | {name: truth[name] + step}
            params_below = truth | {name: truth[name] - step}
            expected_score = (problem.loglik(params_above) - problem.loglik(params_below)) / (2 * step)
            expected_information = (likelihood.score(**params_below) - likelihood.score(**params_above)) / (2 * step)
            assert score[index] == pytest.approx(expected_score, rel=1e-4, abs=1e-9 / step), design
            assert information[index] == pytest.approx(
                expected_information, rel=1e-3, abs=1e-6 * abs(expected_information).max() + 1e-7
            ), design


@for_each_family
def test_estimate_is_a_local_maximum(family):
    rng = np.random.default_rng(0)
    for design in ("complete", "mixed"):
        problem = draw_typical_problem(family, design, n=400)
        fit = problem.fit()
        assert fit.loglik >= problem.loglik(problem.truth) - 1e-9
        if fit.status == "ok":
            assert fit.loglik == pytest.approx(problem.loglik(fit.params), rel=1e-8)
            relative_steps = 10.0 ** rng.uniform(-6, -2, 200)
            perturbed_params = {name: fit.params[name] * (1 + relative_steps * rng.normal(size=200)) for name in fit.se}
            assert fit.likelihood.log(**perturbed_params).max() <= fit.loglik + 1e-9


@for_each_family
def test_covariance_is_the_inverse_information(family):
    fit = draw_typical_problem(family, n=2000).fit()
    is_regular = ~np.isnan(list(fit.se.values()))
    assert np.isnan(fit.cov[~is_regular]).all()
    if is_regular.all():
        assert fit.cov == pytest.approx(
            np.linalg.inv(fit.likelihood.information(**fit.params)), rel=5e-3, abs=1e-6 * fit.cov.max()
        )


@pytest.mark.parametrize("family", SCALE_EQUIVARIANT_FAMILIES)
def test_fit_is_scale_equivariant(family):
    problem = draw_typical_problem(family, "right", n=300)
    exact_count = (problem.lower == problem.upper).sum()
    baseline_fit = problem.fit()
    for unit in (1e-9, 1e12):
        fit = th.fit(family, th.censored(problem.lower * unit, problem.upper * unit))
        assert fit.status == baseline_fit.status
        assert fit.loglik + exact_count * math.log(unit) == pytest.approx(baseline_fit.loglik, abs=1e-6)
        assert fit.dist.ppf([0.1, 0.9]) / unit == pytest.approx(baseline_fit.dist.ppf([0.1, 0.9]), rel=1e-5)


@pytest.mark.parametrize("family", [name for name in SCALE_EQUIVARIANT_FAMILIES if CATALOGUE[name].support.lower < 0])
def test_fit_is_location_equivariant(family):
    x = np.round(draw_typical_problem(family, n=300).lower * 2**18) / 2**18
    baseline_fit = th.fit(family, x)
    fit = th.fit(family, x + 1.7e9)
    assert fit.loglik == pytest.approx(baseline_fit.loglik, abs=1e-5)
    assert fit.dist.ppf(0.5) - 1.7e9 == pytest.approx(baseline_fit.dist.ppf(0.5), abs=1e-4)


@for_each_family
def test_weights_equal_repeated_rows_in_any_order(family):
    problem = draw_typical_problem(family, "mixed", n=150)
    rng = np.random.default_rng(0)
    weights = rng.integers(0, 4, 150)
    row_indices = rng.permutation(np.repeat(np.arange(150), weights))
    weighted = th.fit(family, th.censored(problem.lower, problem.upper), weights=weights, fixed=problem.fixed)
    repeated = th.fit(family, th.censored(problem.lower[row_indices], problem.upper[row_indices]), fixed=problem.fixed)
    assert (weighted.n, weighted.status) == (len(row_indices), repeated.status)
    assert weighted.loglik == pytest.approx(repeated.loglik, abs=1e-7)
    assert weighted.se == pytest.approx(repeated.se, rel=1e-3, nan_ok=True)


@for_each_family
def test_fixing_a_parameter_at_its_estimate_preserves_loglik(family):
    problem = draw_typical_problem(family, n=300)
    fit = problem.fit()
    assert fit.status == "ok"
    for name in fit.se:
        constrained_fit = th.fit(family, problem.lower, fixed=problem.fixed | {name: fit.params[name]})
        assert name not in constrained_fit.se
        assert constrained_fit.loglik == pytest.approx(fit.loglik, abs=1e-7)
        assert constrained_fit.aic == pytest.approx(fit.aic - 2, abs=1e-6)


def list_expected_rejections(family):
    """The names of the degenerate samples for which the likelihood has no maximum."""
    exceptions = {
        "cauchy": ["one", "two", "constant", "two_values"],
        "gamma3": ["one", "constant", "two_values", "outlier"],
        "genpareto": ["one", "two", "three", "constant", "two_values"],
        "gev": ["one", "two", "three", "constant", "two_values"],
        "lognormal3": ["one", "two", "three", "constant", "two_values", "outlier"],
        "lomax": [],
        "weibull3": ["one", "three", "constant", "two_values", "outlier"],
    }
    if family in exceptions:
        return exceptions[family]
    declaration = CATALOGUE[family]
    has_bounded_likelihood = declaration.support.is_discrete or len(declaration.params) == 1
    return [] if has_bounded_likelihood else ["one", "constant"]


@for_each_family
def test_degenerate_samples_give_a_finite_loglik_or_no_maximum_error(family):
    problem = draw_typical_problem(family, n=30)
    x = problem.lower
    declaration = CATALOGUE[family]
    is_unbounded = math.isinf(declaration.support.upper) and not declaration.trials_name
    samples = {
        "one": x[:1],
        "two": x[:2],
        "three": x[:3],
        "constant": np.repeat(x[:1], 5),
        "two_values": np.repeat(x[:2], 9),
        "outlier": np.append(x, np.ceil(abs(x).max()) * 1e9) if is_unbounded else x,
    }
    rejected_names = []
    for sample_name, sample in samples.items():
        try:
            fit = th.fit(family, sample, fixed=problem.fixed)
        except th.NoMaximumError:
            rejected_names.append(sample_name)
            continue
        assert math.isfinite(fit.loglik)
        if fit.status == "ok":
            assert fit.likelihood.log(**fit.params) == pytest.approx(fit.loglik, abs=1e-6)
    assert rejected_names == list_expected_rejections(family)


@for_each_family
def test_fit_round_trips_through_pickle(family):
    fit = draw_typical_problem(family, n=200).fit()
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)
