"""A regression whose response is a mixture, compared with log-likelihoods that are written with SciPy."""

import itertools
import math
import pickle
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special, stats

import thetahat as th
from thetahat.data.blocks import split_blocks
from thetahat.data.design.formulas import Formulas
from thetahat.data.design.predictors import build_predictor, compute_r_factor
from thetahat.data.validation import ResponseSpec
from thetahat.distributions.distribution import name_parameters
from thetahat.family import catalogue
from thetahat.models.family_model import build_family_model
from thetahat.models.mixture_model import build_mixture_model
from thetahat.models.regression_model import build_regression_model
from thetahat.models.weight_formulas import complete_weight_formulas
from thetahat.objectives.packed_derivatives import unpack_derivatives

SCIPY_FACTORIES = {
    "normal": lambda trials, mu, sigma: stats.norm(mu, sigma),
    "exponential": lambda trials, rate: stats.expon(scale=1 / rate),
    "gamma": lambda trials, shape, rate: stats.gamma(shape, scale=1 / rate),
    "poisson": lambda trials, rate: stats.poisson(rate),
    "binomial": lambda trials, p: stats.binom(trials, p),
}


class Case(NamedTuple):
    family_names: tuple
    formulas: dict


CASES = {
    "constant weights": Case(("normal", "normal"), {"mu_1": "x", "mu_2": "x", "sigma_2": "z"}),
    "three constant weights": Case(("normal",) * 3, {"mu_2": "x + offset(z)"}),
    "logit": Case(("normal", "normal"), {"weight_1": "x", "mu_1": "x", "mu_2": "x"}),
    "multinomial logit": Case(("normal",) * 3, {"weight_1": "x + z", "mu_2": "x"}),
    "different supports": Case(("normal", "exponential", "gamma"), {"weight_2": "x", "rate_2": "z"}),
    "counts": Case(("poisson", "poisson"), {"weight_1": "z", "rate_1": "x"}),
    "trials": Case(("binomial", "binomial"), {"p_2": "x"}),
}


def build_mixture(*family_names):
    return build_mixture_model(*map(catalogue.find_family, family_names))


def generate_table(mixture, row_count=60, is_censored=False, is_truncated=False):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.uniform(0, 2, row_count), "z": rng.normal(0, 0.5, row_count)})
    table["frequency"] = rng.integers(1, 4, row_count)
    table["trials"] = rng.integers(9, 13, row_count)
    y = rng.integers(2, 7, row_count) if mixture.support.is_discrete else rng.normal(0.7, 1.2, row_count)
    censoring_types = np.arange(row_count) % 4 if is_censored else np.zeros(row_count, int)
    table["lower"] = np.choose(censoring_types, [y, y, -np.inf, y - 1])
    table["upper"] = np.choose(censoring_types, [y, np.inf, y, y + 1])
    table["entry"] = y - 2 if is_truncated else -np.inf
    return table


def build_regression(mixture, formula_texts, table, fixed_coefficients=None):
    """The model and its dataset."""
    formula_texts = complete_weight_formulas(mixture, formula_texts)
    formulas = Formulas({name: formula_texts[name] for name in mixture.params if name in formula_texts}, data=table)
    response_spec = ResponseSpec(
        th.censored("lower", "upper"),
        weights="frequency",
        truncate=("entry", None) if np.isfinite(table.entry).any() else None,
        trials="trials" if mixture.trials_name else None,
    )
    dataset = response_spec.read_dataset(table)
    covariate_table, _ = formulas.read_covariates(table)
    dataset.covariates, column_names = formulas.build_design_matrix(covariate_table, dataset, is_fitted=False)
    r_factor = compute_r_factor(dataset.covariates, dataset.weights)
    predictors = {}
    start = 0
    for name, names in column_names.items():
        columns = slice(start, start + len(names) + formulas.has_offset(name))
        predictors[name] = build_predictor(r_factor, columns, names, fixed_coefficients or {}, 1.0)
        start = columns.stop
    return build_regression_model(mixture, predictors, formulas), dataset


def build_case(case_name, **table_options):
    case = CASES[case_name]
    mixture = build_mixture(*case.family_names)
    table = generate_table(mixture, **table_options)
    return *build_regression(mixture, case.formulas, table), table


def generate_links(model):
    links = np.random.default_rng(1).normal(0, 0.4, len(model.params))
    return links - [1.0 if name in model.weight_names else 0.0 for name in model.params]


def invert_links(model, links):
    return np.array([domain.inverse_link(link) for domain, link in zip(model.params.values(), links, strict=True)])


def build_loglik(model, dataset):
    return model.build_loglik(split_blocks(dataset, model.support), dataset.n)


def build_scipy_components(model, theta, table):
    """Each row's weights and frozen distributions, from the public parameters."""
    params = model.to_public_parameters(theta)

    def compute_predictor(name):
        slopes = sum(params.get(f"{name}.{column}", 0) * table[column].to_numpy() for column in ("x", "z"))
        offset = table.z.to_numpy() if "offset(z)" in model.formulas.texts[name] else 0
        return params[f"{name}.Intercept"] + slopes + offset

    def compute_parameter(name):
        if name in params:
            return params[name]
        inverse_link = {"mu": np.asarray, "p": special.expit}.get(name[:-2], np.exp)
        return inverse_link(compute_predictor(name))

    if "weight_1" in params:
        weights = np.array([[params[name]] for name in model.weight_names])
    else:
        weights = special.softmax([*map(compute_predictor, model.weight_names[:-1]), np.zeros(len(table))], axis=0)
    distributions = [
        SCIPY_FACTORIES[family.name](
            table.trials.to_numpy(), **{name: compute_parameter(f"{name}_{number}") for name in family.params}
        )
        for number, family in enumerate(model.components, 1)
    ]
    return weights, distributions


def compute_scipy_joint(model, theta, table):
    """Weight times likelihood, by component and row."""
    weights, distributions = build_scipy_components(model, theta, table)
    lower, upper = table.lower.to_numpy(), table.upper.to_numpy()
    exact_values = np.where(lower == upper, lower, 1)
    likelihoods = [
        np.where(
            lower == upper,
            frozen.pmf(exact_values) if model.support.is_discrete else frozen.pdf(exact_values),
            frozen.sf(np.maximum(lower, table.entry)) - frozen.sf(upper),
        )
        for frozen in distributions
    ]
    return weights * likelihoods


def compute_scipy_sf(model, theta, table, x):
    weights, distributions = build_scipy_components(model, theta, table)
    return (weights * [frozen.sf(x) for frozen in distributions]).sum(axis=0)


def compute_scipy_loglik(model, theta, table):
    likelihoods = compute_scipy_joint(model, theta, table).sum(axis=0)
    return table.frequency @ np.log(likelihoods / compute_scipy_sf(model, theta, table, table.entry))


def differentiate(function, point, step=1e-5):
    """Central differences, with the direction along the first axis."""
    return np.array([(function(point + h) - function(point - h)) / (2 * step) for h in step * np.eye(len(point))])


def compute_derivatives(model, loglik, links):
    derivatives = loglik.compute_derivatives(invert_links(model, links)[None])
    gradient, hessian = unpack_derivatives(derivatives, len(links))
    return derivatives[0, 0], gradient[0], hessian[0]


def build_distribution(model, theta):
    return model.build_distribution(name_parameters(model, theta, math.nan))


@pytest.mark.parametrize("case_name", CASES)
@pytest.mark.parametrize(("is_censored", "is_truncated"), [(False, False), (True, False), (True, True)])
def test_loglik_and_derivatives_match_scipy(case_name, is_censored, is_truncated):
    model, dataset, table = build_case(case_name, is_censored=is_censored, is_truncated=is_truncated)
    loglik = build_loglik(model, dataset)
    links = generate_links(model)
    value, gradient, hessian = compute_derivatives(model, loglik, links)

    def compute_expected(point):
        return compute_scipy_loglik(model, invert_links(model, point), table)

    assert value == approx(compute_expected(links), rel=1e-10)
    assert gradient == approx(differentiate(compute_expected, links), rel=1e-5, abs=1e-5)
    expected_hessian = differentiate(lambda point: compute_derivatives(model, loglik, point)[1], links)
    assert hessian == approx(expected_hessian, rel=1e-5, abs=1e-5)


def test_loglik_sums_over_several_chunks():
    model, dataset, table = build_case("multinomial logit", row_count=10_000)
    theta = invert_links(model, generate_links(model))
    assert build_loglik(model, dataset).compute_values(theta[None])[0] == approx(
        compute_scipy_loglik(model, theta, table), rel=1e-12
    )


@pytest.mark.parametrize("case_name", ["three constant weights", "multinomial logit"])
def test_complete_data_hessian_is_that_of_expected_complete_data_loglik(case_name):
    model, dataset, table = build_case(case_name)
    loglik = build_loglik(model, dataset)
    links = generate_links(model)
    joint = compute_scipy_joint(model, invert_links(model, links), table)
    weighted_responsibilities = joint / joint.sum(axis=0) * table.frequency.to_numpy()

    def compute_expected_loglik(point):
        return (weighted_responsibilities * np.log(compute_scipy_joint(model, invert_links(model, point), table))).sum()

    expected = differentiate(lambda point: differentiate(compute_expected_loglik, point, 1e-4), links, 1e-4)
    value, gradient, hessian = compute_derivatives(model, loglik.use_complete_data_hessian(), links)
    observed_value, observed_gradient, observed_hessian = compute_derivatives(model, loglik, links)
    assert (value, *gradient) == approx((observed_value, *observed_gradient))
    assert hessian == approx(expected, rel=1e-4, abs=1e-4)
    assert hessian != approx(observed_hessian, abs=0.1)


def test_constant_weights_that_exceed_one_are_infeasible():
    model, dataset, _ = build_case("three constant weights")
    theta = invert_links(model, np.ones(len(model.params)))
    assert build_loglik(model, dataset).compute_derivatives(theta[None])[0, 0] == -math.inf


@pytest.mark.parametrize(("logit", "suffix"), [(800.0, "1"), (-800.0, "2")])
def test_extreme_logit_leaves_one_component(logit, suffix):
    mixture = build_mixture("normal", "normal")
    table = generate_table(mixture)
    model, dataset = build_regression(mixture, {"weight_1": "1"}, table, {"weight_1.Intercept": logit})
    theta = invert_links(model, generate_links(model))
    params = model.to_public_parameters(theta)
    expected = stats.norm.logpdf(table.lower, params[f"mu_{suffix}"], params[f"sigma_{suffix}"])
    assert build_loglik(model, dataset).compute_values(theta[None])[0] == approx(table.frequency @ expected)
    distribution = build_distribution(model, theta).condition_on(dataset.covariates[0], math.inf)
    assert distribution.log_density(table.lower.to_numpy()) == approx(expected)


@pytest.mark.parametrize("case_name", CASES)
def test_component_logliks_sum_to_loglik(case_name):
    model, dataset, table = build_case(case_name, is_censored=True)
    theta = invert_links(model, generate_links(model))
    blocks = split_blocks(dataset, model.support)
    logliks = np.hstack([model.compute_component_logliks(theta, block) for block in blocks])
    expected = compute_scipy_joint(model, theta, table)
    assert np.sort(np.exp(logliks)) == approx(np.sort(expected), rel=1e-8, abs=1e-14)
    weights = np.concatenate([block.row_weights for block in blocks])
    assert weights @ special.logsumexp(logliks, axis=0) == approx(compute_scipy_loglik(model, theta, table))


def test_component_logliks_without_formulas():
    mixture = build_mixture("normal", "exponential")
    x = np.array([-1.0, 0.5, 2.0])
    dataset = ResponseSpec(x, event=[1, 1, 0]).read_dataset(None)
    exact, censored = split_blocks(dataset, mixture.support)
    theta = np.array([0.3, 0.0, 1.0, 2.0])
    components = [(0.3, stats.norm()), (0.7, stats.expon(scale=0.5))]
    expected = np.array([math.log(weight) + frozen.logpdf(x[:2]) for weight, frozen in components])
    assert mixture.compute_component_logliks(theta, exact) == approx(expected)
    expected = np.array([math.log(weight) + frozen.logsf(x[2:]) for weight, frozen in components])
    assert mixture.compute_component_logliks(theta, censored) == approx(expected)
    normal = build_family_model(mixture.components[0])
    assert normal.compute_component_logliks(theta[1:3], exact) == approx(stats.norm.logpdf([x[:2]]))


@pytest.mark.parametrize("case_name", CASES)
def test_row_logliks_and_responsibilities_match_scipy(case_name):
    model, dataset, table = build_case(case_name, is_censored=True, is_truncated=True)
    theta = invert_links(model, generate_links(model))
    distribution = build_distribution(model, theta)
    joint = compute_scipy_joint(model, theta, table)
    assert distribution.compute_row_logliks(dataset) == approx(np.log(joint.sum(axis=0)))
    assert distribution.compute_responsibilities(dataset) == approx(joint / joint.sum(axis=0), abs=1e-10)


@pytest.mark.parametrize("case_name", CASES)
def test_row_tails_quantiles_moments_and_draws_match_scipy(case_name):
    model, dataset, table = build_case(case_name, row_count=4)
    theta = invert_links(model, generate_links(model))
    ((distribution, _),) = build_distribution(model, theta).split_by_row_conditions(dataset, np.ones(4, bool))
    x = table.lower.to_numpy()
    assert np.exp(distribution.log_tail(x, upper=True)) == approx(compute_scipy_sf(model, theta, table, x))

    levels = np.array([0.05, 0.4, 0.7, 0.99])
    quantiles = distribution.quantile(levels)
    step = 1 if model.support.is_discrete else 1e-7
    assert (compute_scipy_sf(model, theta, table, quantiles) <= 1 - levels + 1e-12).all()
    assert (compute_scipy_sf(model, theta, table, quantiles - step) > 1 - levels).all()

    weights, components = build_scipy_components(model, theta, table)
    means = np.array([np.broadcast_to(frozen.mean(), 4) for frozen in components])
    variances = np.array([np.broadcast_to(frozen.var(), 4) for frozen in components])
    mean = (weights * means).sum(axis=0)
    variance = (weights * (variances + (means - mean) ** 2)).sum(axis=0)
    response_theta = model.compute_response_parameters(theta, dataset.covariates)
    trials = dataset.response.trials if model.trials_name else math.inf
    assert model.response.compute_moments(response_theta, trials, 1)[0] == approx(mean)
    assert model.response.compute_moments(response_theta, trials, 2)[1] == approx(variance, rel=1e-2)

    draws = distribution.draw(4 * 20_000, np.random.default_rng(2)).reshape(-1, 4)
    assert (np.abs(draws.mean(axis=0) - mean) < 4 * np.sqrt(variance / len(draws))).all()
    assert draws.var(axis=0) == approx(variance, rel=0.1)


def test_constant_weights_include_implied_last_weight():
    model, _, _ = build_case("three constant weights")
    params = model.to_public_parameters(invert_links(model, generate_links(model)))
    assert list(params)[-3:] == ["weight_3", "mu_3", "sigma_3"]
    assert params["weight_1"] + params["weight_2"] + params["weight_3"] == approx(1)
    assert model.remove_dependent_values({"weight_3": 0.5}, {"weight_1": 0.2}) == approx({"weight_2": 0.3})
    with pytest.raises(th.ModelError, match="weights must be positive"):
        model.require_feasible_values({"weight_1": 0.6, "weight_2": 0.6}, "start")


def test_weight_formulas_replace_every_weight_by_coefficients():
    model, dataset, _ = build_case("multinomial logit")
    weight_names = [name for name in model.parameter_map.names if name.startswith("weight")]
    assert weight_names == ["weight_1.Intercept", "weight_1.x", "weight_1.z", "weight_2.Intercept"]
    assert model.format_predictors() == ["log(weight_1/weight_3) ~ x + z", "log(weight_2/weight_3) ~ 1", "mu_2 ~ x"]
    assert build_case("logit")[0].format_predictors()[0] == "logit(weight_1) ~ x"

    theta = invert_links(model, generate_links(model))
    links = model.compute_links(model.compute_response_parameters(theta, dataset.covariates))
    expected = model.to_public_parameters(theta)["weight_2.Intercept"]
    assert links[:, list(model.response.params).index("weight_2")] == approx(expected)
    assert model.compute_link_jacobian(dataset.covariates[0]) is None


def test_invalid_weight_formulas_are_rejected():
    mixture = build_mixture("normal", "normal", "normal")
    with pytest.raises(th.ModelError, match=r"weight_3 cannot have a formula.*weight_1 or weight_2"):
        complete_weight_formulas(mixture, {"weight_3": "x"})
    with pytest.raises(th.ModelError, match="weight_2 cannot be fixed"):
        complete_weight_formulas(mixture, {"weight_1": "x"}, ["weight_2"])
    model, _, _ = build_case("multinomial logit")
    with pytest.raises(th.ModelError, match="requires a formula on weight_2"):
        build_regression_model(mixture, {"weight_1": model.predictors["weight_1"]}, model.formulas)


def test_nonsmooth_component_is_rejected():
    mixture = build_mixture("normal", "uniform")
    model, _ = build_regression(mixture, {"mu_1": "x"}, generate_table(mixture))
    model.require_smooth({"lower_2": -5, "upper_2": 5})
    with pytest.raises(th.ModelError, match="not smooth in upper_2"):
        model.require_smooth({"lower_2": -5})


def test_components_are_ordered_at_mean_covariates():
    mixture = build_mixture("normal", "normal")
    table = generate_table(mixture)
    # The first line is the lower one at x = 0, and the higher one at the mean of x, which is about 1.
    coefficients = {"mu_1.Intercept": 0.0, "mu_1.x": 3.0, "mu_2.Intercept": 1.0, "mu_2.x": 0.0}
    model, _ = build_regression(mixture, {"mu_1": "x", "mu_2": "x"}, table, coefficients)
    assert model.order_components(np.array([0.5, 1.0, 1.0]), 0) == [1, 0]


IDENTITY = (0, 1, 2)
ALL_ORDERS = list(itertools.permutations(IDENTITY))


@pytest.mark.parametrize(
    ("formulas", "fixed_coefficients", "expected_orders"),
    [
        ({"mu_1": "x + z", "mu_2": "z + x", "mu_3": "x + z"}, {}, ALL_ORDERS),
        ({"weight_1": "x", "weight_2": "x"}, {}, ALL_ORDERS),
        ({"weight_1": "x"}, {}, [IDENTITY, (0, 2, 1)]),
        ({"mu_1": "x", "mu_3": "x"}, {}, [IDENTITY, (2, 1, 0)]),
        ({"mu_1": "x", "mu_2": "x", "mu_3": "z"}, {}, [IDENTITY, (1, 0, 2)]),
        ({"mu_1": "x + offset(z)", "mu_2": "x", "mu_3": "x + offset(z)"}, {}, [IDENTITY, (2, 1, 0)]),
        ({"mu_1": "x", "mu_2": "x", "mu_3": "x"}, {"mu_1.x": 1, "mu_2.x": 1, "mu_3.x": 2}, [IDENTITY, (1, 0, 2)]),
        ({"mu_1": "x", "mu_2": "x", "mu_3": "x"}, {"mu_1.x": 1}, [IDENTITY, (0, 2, 1)]),
        ({"weight_1": "x", "weight_2": "x"}, {"weight_1.x": 1, "weight_2.x": 1}, [IDENTITY, (1, 0, 2)]),
    ],
)
def test_only_exchangeable_components_are_permuted(formulas, fixed_coefficients, expected_orders):
    mixture = build_mixture("normal", "normal", "normal")
    table = generate_table(mixture)
    model, _ = build_regression(mixture, formulas, table, fixed_coefficients)
    theta = invert_links(model, generate_links(model))
    joint = compute_scipy_joint(model, theta, table)
    permuted_thetas = {order: model.permute_components(theta, order) for order in ALL_ORDERS}
    assert [order for order, permuted in permuted_thetas.items() if permuted is not None] == expected_orders
    for order in expected_orders:
        assert compute_scipy_joint(model, permuted_thetas[order], table) == approx(joint[list(order)], rel=1e-10)


def test_mixture_without_formulas_permutes_only_equal_families():
    mixture = build_mixture("exponential", "rayleigh", "exponential")
    theta = np.array([0.2, 1.0, 0.3, 2.0, 3.0])
    assert mixture.permute_components(theta, [2, 1, 0]) == approx([0.5, 3.0, 0.3, 2.0, 1.0])
    assert mixture.permute_components(theta, [1, 0, 2]) is None


@pytest.mark.parametrize("case_name", ["three constant weights", "multinomial logit"])
def test_model_is_restored_from_its_description(case_name):
    model, dataset, _ = build_case(case_name)
    restored = pickle.loads(pickle.dumps(model))
    theta = invert_links(model, generate_links(model))
    assert restored.to_public_parameters(theta) == model.to_public_parameters(theta)
    assert build_loglik(restored, dataset).compute_values(theta[None]) == approx(
        build_loglik(model, dataset).compute_values(theta[None])
    )
