"""Mixtures, against likelihoods written with SciPy."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from regression_helpers import assert_maximum_of
from scipy import optimize, stats

import thetahat as th


def draw_two_normals():
    rng = np.random.default_rng(11)
    return np.concatenate([rng.normal(5, 1.5, 140), rng.normal(0, 1, 60)])


X = draw_two_normals()
TWO_NORMALS = th.mixture("normal", 2)
STORED_FIT_PATH = Path(__file__).parents[1] / "data" / "format_1_mixture.json"


@pytest.fixture
def rng():
    return np.random.default_rng(12)


def mix_normals(function, x, weight, mu_1, sigma_1, mu_2, sigma_2):
    """The weighted sum of `function`, such as `stats.norm.pdf`, over two components."""
    return weight * function(x, mu_1, sigma_1) + (1 - weight) * function(x, mu_2, sigma_2)


class FreeParameters:
    """A view of a fit without its last weight, which the others determine."""

    def __init__(self, fit, last_weight_name="weight_2"):
        self.params = fit.params
        self.loglik = fit.loglik
        self.se = {name: error for name, error in fit.se.items() if name != last_weight_name}

    @property
    def values(self):
        return [self.params[name] for name in self.se]


def test_two_normals_match_reference_likelihood():
    fit = th.fit(TWO_NORMALS, X)
    assert list(fit.params) == list(fit.se) == ["weight_1", "mu_1", "sigma_1", "weight_2", "mu_2", "sigma_2"]
    assert fit.params["mu_1"] < 1 < 4 < fit.params["mu_2"]
    assert (fit.aic, fit.se["weight_2"]) == pytest.approx((10 - 2 * fit.loglik, fit.se["weight_1"]))
    assert_maximum_of(lambda *theta: np.log(mix_normals(stats.norm.pdf, X, *theta)).sum(), FreeParameters(fit))
    first_density = fit.params["weight_1"] * stats.norm.pdf(X, fit.params["mu_1"], fit.params["sigma_1"])
    assert fit.memberships().component_1.to_numpy() == pytest.approx(first_density / fit.dist.pdf(X))
    assert fit.memberships([9.0]).component_2.item() == pytest.approx(1)


def test_censored_truncated_and_weighted_fit_matches_reference_likelihood():
    x = X[X > -1]
    lower = np.where(x < 3, np.floor(x), x.clip(max=7))
    upper = np.where(x < 3, np.ceil(x), x)
    upper[x > 7] = np.inf
    weights = 1 + (x * 100 % 1 > 0.5)

    def compute_loglik(*theta):
        interval_probabilities = mix_normals(stats.norm.cdf, upper, *theta) - mix_normals(stats.norm.cdf, lower, *theta)
        return weights @ np.log(
            np.where(lower == upper, mix_normals(stats.norm.pdf, x, *theta), interval_probabilities)
            / mix_normals(stats.norm.sf, -1, *theta)
        )

    fit = th.fit(TWO_NORMALS, th.censored(lower, upper), weights=weights, truncate=(-1, None))
    assert_maximum_of(compute_loglik, FreeParameters(fit))


def test_listed_families_keep_their_order(rng):
    x = np.concatenate([rng.exponential(1, 150), rng.normal(6, 1, 100), [-0.5]])
    fit = th.fit(th.mixture(["normal", "exponential"]), x)
    assert list(fit.params) == ["weight_1", "mu_1", "sigma_1", "weight_2", "rate_2"]

    def compute_loglik(weight, mu, sigma, rate):
        return np.log(weight * stats.norm.pdf(x, mu, sigma) + (1 - weight) * stats.expon.pdf(x, scale=1 / rate)).sum()

    assert_maximum_of(compute_loglik, FreeParameters(fit))


def test_fixed_values_keep_their_labels():
    fit = th.fit(TWO_NORMALS, X, fixed={"mu_2": 0, "weight_2": 0.3})
    assert (fit.params["weight_1"], list(fit.se)) == (pytest.approx(0.7), ["mu_1", "sigma_1", "sigma_2"])
    assert fit.params["mu_1"] == pytest.approx(5, abs=0.4)
    assert th.lrtest(fit, th.fit(TWO_NORMALS, X, fixed={"mu_2": 0})).df == 1


def test_three_poissons_match_reference_likelihood(rng):
    x = rng.poisson(rng.choice([1, 8, 25], 600, p=[0.5, 0.3, 0.2]))

    def compute_loglik(w1, r1, w2, r2, r3):
        return np.log(stats.poisson.pmf(x[:, None], [r1, r2, r3]) @ [w1, w2, 1 - w1 - w2]).sum()

    assert_maximum_of(compute_loglik, FreeParameters(th.fit(th.mixture("poisson", 3), x), "weight_3"))


def test_component_may_lie_on_its_boundary():
    x = np.repeat([0, 2, 3, 4, 5, 6, 7], [40, 5, 9, 12, 10, 6, 3])
    fit = th.fit(th.mixture("poisson", 2), x)
    inflated = th.fit("zero_inflated_poisson", x)
    assert (fit.status, fit.params["rate_1"]) == ("boundary", 0)
    assert (fit.loglik, fit.se["weight_1"]) == pytest.approx((inflated.loglik, inflated.se["zero"]))
    assert fit.dist.pmf([0, 3]) == pytest.approx(inflated.dist.pmf([0, 3]))


def test_typed_component_equals_builtin(rng):
    x = np.concatenate([rng.exponential(1, 100), rng.exponential(30, 100)])
    typed = th.Family("r exp(-r x)", "x > 0", ["r > 0"])
    fits = [th.fit(th.mixture(family, 2), x) for family in (typed, "exponential")]
    assert list(fits[0].params.values()) == pytest.approx(list(fits[1].params.values()))


def test_small_distant_cluster_is_found_in_large_sample(rng):
    x = np.concatenate([rng.normal(0, 1, 20_000), rng.normal(4, 1, 10_000), rng.normal(30, 0.5, 20)])
    fit = th.fit(th.mixture("normal", 3), x)
    assert (fit.params["mu_3"], fit.params["weight_3"]) == pytest.approx((x[-20:].mean(), 20 / len(x)))


@pytest.mark.parametrize("transform", [lambda x: x[::-1], lambda x: x * 1e-9, lambda x: x + 1.7e9])
def test_weights_are_invariant_to_row_order_scale_and_location(transform):
    assert th.fit(TWO_NORMALS, transform(X)).params["weight_1"] == pytest.approx(
        th.fit(TWO_NORMALS, X).params["weight_1"], rel=1e-5
    )


def test_spurious_cluster_is_not_a_component(rng):
    fit = th.fit(TWO_NORMALS, np.append(rng.normal(np.arange(60) % 2 * 2.5), [0.5, 0.5 + 1e-7, 0.5 + 3e-7, 0.5 + 4e-7]))
    assert min(fit.params["sigma_1"], fit.params["sigma_2"]) > 0.1


@pytest.mark.parametrize(
    ("family", "x", "message"),
    [("normal", [1.0, 1, 1, 5, 5, 5], "collapsed|alike"), ("poisson", [3, 4, 4, 5] * 9, "do not support 2 components")],
)
def test_too_many_components_have_no_maximum(family, x, message):
    with pytest.raises(th.NoMaximumError, match=message):
        th.fit(th.mixture(family, 2), x)


def test_quantiles_and_profile_intervals_match_reference():
    fit = th.fit(TWO_NORMALS, X)
    probabilities = np.array([1e-9, 0.2, 0.5, 0.999])
    assert mix_normals(stats.norm.cdf, fit.dist.ppf(probabilities), *FreeParameters(fit).values) == pytest.approx(
        probabilities, rel=1e-9
    )
    assert (fit.mean().value, fit.dist.var()) == pytest.approx((X.mean(), X.var()))
    assert fit.estimate("weight_2").lower == pytest.approx(1 - fit.estimate("weight_1").upper, abs=1e-4)
    upper_limit = fit.quantile(0.9).upper
    constraint = {"type": "eq", "fun": lambda theta: mix_normals(stats.norm.cdf, upper_limit, *theta) - 0.9}
    constrained_optimum = optimize.minimize(
        lambda theta: -np.log(mix_normals(stats.norm.pdf, X, *theta)).sum(),
        FreeParameters(fit).values,
        constraints=constraint,
        bounds=[(0.1, 0.9), (-1, 1), (0.5, 2), (4, 6), (1, 2)],
    )
    assert -constrained_optimum.fun == pytest.approx(fit.loglik - stats.chi2.ppf(0.95, 1) / 2, abs=2e-3)
    assert fit.gof(reps=49, seed=1)["ad"].pvalue > 0.05


def test_compare_chooses_the_number_of_components():
    ranking = th.compare(X, [th.mixture("normal", k) for k in (1, 2, 3)], criterion="bic")
    assert ranking.best.family == "mixture of 2 normal"
    with pytest.raises(th.ModelError, match="not chi-square"):
        th.lrtest(ranking.fits["normal"], ranking.best)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: th.mixture("normal"), "number of components"),
        (lambda: th.mixture("normal", 10**9), "from 1 to 20"),
        (lambda: th.mixture(["normal", "poisson"]), "all for counts"),
        (lambda: th.fit(th.mixture("uniform", 2), X), "not smooth in lower_1, upper_1, lower_2 and upper_2"),
        (lambda: th.fit(TWO_NORMALS, X, fixed={"weight_1": 0.5, "weight_2": 0.6}), "add up to 1"),
        (lambda: th.derive(TWO_NORMALS), "mixture"),
        (lambda: th.moments(TWO_NORMALS, X), "mixture"),
    ],
)
def test_unsupported_call_raises(call, message):
    with pytest.raises(th.ModelError, match=message):
        call()


def test_simulation_recovers_true_parameters():
    truth = {"weight_1": 0.3, "mu_1": 0, "sigma_1": 1, "mu_2": 9, "sigma_2": 1}
    table = th.simulate(TWO_NORMALS, truth, 100, reps=30, seed=1).table()
    assert (table["mean"][0], table["crlb"][0]) == pytest.approx((0.3, 0.21 / 100), rel=0.1)
    assert dict(zip(table.target, table["mean"], strict=True)) == pytest.approx(truth, abs=0.1)


def test_simulation_can_target_last_weight():
    truth = {"weight_2": 0.7, "mu_1": 0, "sigma_1": 1, "mu_2": 9, "sigma_2": 1}
    row = th.simulate(TWO_NORMALS, truth, 100, reps=30, seed=1, target="weight_2").table().iloc[0]
    assert (row["mean"], row["crlb"], row["coverage"]) == pytest.approx((0.7, 0.21 / 100, 0.95), rel=0.1)


def test_simulation_requires_components_in_order_of_medians():
    with pytest.raises(th.ModelError, match="order of their medians"):
        th.simulate(TWO_NORMALS, {"weight_1": 0.3, "mu_1": 9, "sigma_1": 1, "mu_2": 0, "sigma_2": 1}, 100, reps=2)


def test_posterior_probabilities_sum_to_one_or_raise():
    fit = th.fit(TWO_NORMALS, X)
    equal_variance_fit = th.fit(TWO_NORMALS, X, fixed={"sigma_1": 1, "sigma_2": 1})
    lognormal_fit = th.fit(th.mixture("lognormal", 2), np.exp(X))
    assert fit.memberships([1e100]).to_numpy().tolist() == [[0, 1]]
    for mixture_fit, value in ((fit, 1e200), (equal_variance_fit, 1e100), (lognormal_fit, -1)):
        with pytest.raises(th.DataError, match="row 1"):
            mixture_fit.memberships([1, value])


def test_fit_survives_pickle_and_json():
    fit = th.fit(TWO_NORMALS, X)
    stored_fit = th.from_json(STORED_FIT_PATH.read_text("utf-8"))
    for restored_fit in (pickle.loads(pickle.dumps(fit)), th.from_json(fit.to_json()), stored_fit):
        assert restored_fit.params == pytest.approx(fit.params)
        assert restored_fit.cov == pytest.approx(fit.cov, rel=1e-4)
        assert restored_fit.dist.cdf(2) == pytest.approx(fit.dist.cdf(2))
