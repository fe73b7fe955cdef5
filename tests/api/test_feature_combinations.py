"""Random combinations of features. Equivalent formulations of a problem must give the same outcome."""

import pickle
from dataclasses import dataclass, replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import thetahat as th

# The first parameter of each family may have a formula, or differ between components.
TRUE_PARAMS = {"normal": {"mu": 3.0, "sigma": 2.0}, "weibull": {"scale": 5.0, "shape": 1.7}, "poisson": {"rate": 4.0}}
SCIPY_FACTORIES = {
    "normal": lambda mu, sigma: stats.norm(mu, sigma),
    "weibull": lambda scale, shape: stats.weibull_min(shape, scale=scale),
    "poisson": lambda rate: stats.poisson(rate),
}
TYPED_WEIBULL = th.Family("(k/s) (x/s)^(k-1) exp(-(x/s)^k)", "x > 0", ["k > 0", "s > 0"])
RESPONSE = th.censored("lower", "upper")
EXPECTED_ERRORS = {}  # By seed. Every other case has a fit.


@dataclass(frozen=True)
class Case:
    family_name: str
    kind: str  # "single", "regression" or "mixture".
    model: object
    rows: pd.DataFrame
    options: dict


def generate_case(seed):
    rng = np.random.default_rng(seed)
    family_name = list(TRUE_PARAMS)[seed % 3]
    kind = ("single", "regression", "single", "mixture")[seed % 4]
    true_params = TRUE_PARAMS[family_name]
    first_name, *other_names = true_params
    n = 120 if kind == "mixture" else rng.choice([6, 30, 120])
    rows = pd.DataFrame({"z": rng.normal(size=n), "key": rng.integers(0, 2, n), "frequency": 1, "entry": -np.inf})
    factor = {"single": 1, "regression": np.exp(rows.z / 6), "mixture": rng.choice([1, 6], n)}[kind]
    row_params = true_params | {first_name: true_params[first_name] * factor}
    x = SCIPY_FACTORIES[family_name](**row_params).rvs(n, random_state=rng).astype(float)

    options = {}
    if rng.random() < 0.4:
        rows["frequency"] = rng.integers(0, 4, n)
        options["weights"] = "frequency"
    if rng.random() < 0.4:
        rows["entry"] = np.floor(np.quantile(x, 0.3) * rng.random(n))
        options["truncate"] = ("entry", None)
    rows["lower"], rows["upper"] = censor_values(x, rng, use_right=seed % 5 < 3, use_intervals=seed % 5 >= 2)
    if kind == "regression":
        options["formulas"] = {first_name: "z"}
    if rng.random() < 0.3 and other_names and kind != "mixture":
        options["fixed"] = {other_names[0]: true_params[other_names[0]]}
    model = th.mixture(family_name, 2) if kind == "mixture" else family_name
    return Case(family_name, kind, model, rows[x > rows.entry], options)


def censor_values(x, rng, use_right, use_intervals):
    """The lower and upper bounds, with a random fraction of `x` censored at integers."""
    uniforms = rng.random(len(x)) / rng.choice([1e-9, 0.3, 0.3, 1])
    integer_below = np.ceil(x) - 1
    is_right_censored = (uniforms < 0.5) & (integer_below >= 0) & use_right
    is_interval_censored = (uniforms < 0.9) & use_intervals
    lower = np.where(is_right_censored | is_interval_censored, integer_below, x)
    upper = np.select([is_right_censored, is_interval_censored], [np.inf, integer_below + 2], x)
    return lower, upper


def fit_case(case, rows, **option_overrides):
    """The fit, or the status that `fit_groups` gives to its error."""
    try:
        return th.fit(case.model, RESPONSE, data=rows, **case.options | option_overrides)
    except th.DataError:
        return "invalid"
    except th.NoMaximumError:
        return "no_maximum"


def assert_same_outcome(fit, other):
    if isinstance(fit, str) or isinstance(other, str):
        assert fit == other
        return
    assert (fit.status, fit.n) == (other.status, other.n)
    assert fit.loglik == pytest.approx(other.loglik, abs=1e-6)
    assert fit.params == pytest.approx(other.params, rel=1e-4, abs=1e-6)
    assert fit.se == pytest.approx(other.se, rel=1e-3, nan_ok=True)


def compute_scipy_loglik(case, params):
    names = list(TRUE_PARAMS[case.family_name])
    rows = case.rows[case.rows.frequency > 0]
    if case.kind == "regression":
        link = params[f"{names[0]}.Intercept"] + params[f"{names[0]}.z"] * rows.z.to_numpy()
        params = params | {names[0]: link if names[0] == "mu" else np.exp(link)}
    components = []
    for suffix in ["_1", "_2"] if case.kind == "mixture" else [""]:
        distribution = SCIPY_FACTORIES[case.family_name](**{name: params[name + suffix] for name in names})
        components.append((params.get(f"weight{suffix}", 1), distribution))

    def evaluate_mixture(method, x):
        return sum(weight * getattr(distribution, method)(x) for weight, distribution in components)

    densities = evaluate_mixture("pmf" if case.family_name == "poisson" else "pdf", rows.lower)
    probabilities = evaluate_mixture("sf", np.maximum(rows.lower, rows.entry)) - evaluate_mixture("sf", rows.upper)
    likelihoods = np.where(rows.lower == rows.upper, densities, probabilities)
    return rows.frequency @ np.log(likelihoods / evaluate_mixture("sf", rows.entry))


@pytest.mark.parametrize("seed", range(36))
def test_equivalent_formulations_give_same_outcome(seed):
    case = generate_case(seed)
    rows = case.rows
    fit = fit_case(case, rows)
    assert_same_outcome(fit, fit_case(case, rows.sample(frac=1, random_state=0)))
    assert_same_outcome(fit, fit_case(case, rows.loc[rows.index.repeat(rows.frequency)], weights=None))
    if case.kind != "regression":
        for group in th.fit_groups(case.model, RESPONSE, data=rows, by="key", **case.options).itertuples():
            expected = fit_case(case, rows[rows.key == group.key])
            assert group.status == getattr(expected, "status", expected)
            assert group.loglik == pytest.approx(getattr(expected, "loglik", np.nan), abs=1e-6, nan_ok=True)
    assert (fit if isinstance(fit, str) else None) == EXPECTED_ERRORS.get(seed)
    if isinstance(fit, str):
        return
    assert fit.loglik == pytest.approx(compute_scipy_loglik(case, fit.params), abs=1e-6)
    assert_same_outcome(fit, th.from_json(fit.to_json()))
    assert_same_outcome(fit, pickle.loads(pickle.dumps(fit)))
    median = fit.quantile(0.5, at={"z": 0}) if case.kind == "regression" else fit.quantile(0.5)
    assert median.lower <= median.value <= median.upper


@pytest.mark.parametrize("seed", range(1, 9))
def test_sorted_single_row_and_empty_partitions_match_in_memory_fit(seed):
    case = generate_case(seed)
    rows = case.rows.sort_values("lower").reset_index(drop=True)
    table = dd.from_map(lambda indices: rows[indices], [slice(0), slice(1), slice(1, None)], meta=rows[:0])
    assert_same_outcome(fit_case(case, table), fit_case(case, rows))


@pytest.mark.parametrize("seed", range(1, 36, 3))
def test_typed_family_matches_builtin_family(seed):
    case = generate_case(seed)
    options = {name: value for name, value in case.options.items() if name != "truncate"}
    case = replace(case, model="weibull", options=options)
    exact_rows = case.rows[case.rows.lower == case.rows.upper]
    expected = fit_case(case, exact_rows)

    typed_names = {"shape": "k", "scale": "s"}
    typed_options = {
        option: {typed_names[name]: value for name, value in options.get(option, {}).items()}
        for option in ("fixed", "formulas")
    }
    typed_case = replace(case, model=pickle.loads(pickle.dumps(TYPED_WEIBULL)))
    fit = fit_case(typed_case, exact_rows, **typed_options)
    assert getattr(fit, "loglik", fit) == pytest.approx(getattr(expected, "loglik", expected), abs=1e-6)
