"""The evidence for a rounding step, and goodness-of-fit tests of rounded data."""

import numpy as np
import pytest
from pytest import approx

import thetahat as th
from thetahat.data.dataset import Dataset
from thetahat.data.response import Response
from thetahat.inference.resampling.rounding import infer_rounding


def infer_step(values):
    x = np.repeat(np.array(values, float), 30)
    rounding = infer_rounding(Dataset(Response(x, x)))
    return rounding.step if rounding else None


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([5, 50], None),
        ([5, 50, 95], 5),
        ([5, 50, 95, 140], 5),
        ([5, 17, 50, 120], 1),
        ([7, 14, 21], 7),
        ([15, 25, 35], 10),
        ([293.15, 294.15, 295.15], 1),
        ([50.8, 53.34, 55.88], 2.54),
        (np.pi + np.e * np.arange(3), np.e),
        ([170.2, 172.7, 175.3, 177.8], 7.6 / 3),
        ([5, 50, 95, 140, 185], 45),
    ],
)
def test_rounding_step_is_inferred_only_with_evidence(values, expected):
    assert infer_step(values) == approx(expected)


def test_two_values_cannot_be_tested():
    x = np.repeat([5.0, 50.0], 30)
    with pytest.raises(th.DataError, match="only exact values are 5 and 50"):
        th.fit("weibull", x).gof(199, 1)
    assert "not tested" in th.compare(x, ["weibull", "normal"]).notes[0]


def test_bootstrap_does_not_round_to_two_values():
    fit = th.fit("normal", np.repeat([5.0, 50.0], 30))
    interval = fit.estimate("mu", method="bootstrap", seed=1)
    assert interval.upper - interval.lower == approx(2 * 1.96 * 22.5 / 60**0.5, rel=0.07)


@pytest.mark.parametrize(
    "values", [[5, 50, 95], [5, 50, 500], [5, 17, 50, 120], [1, 10, 100, 1000], [5, 15, 30, 50, 80]]
)
def test_heaped_values_are_rejected(values):
    x = np.repeat(np.array(values, float), 30)
    assert th.fit("weibull", x).gof(199, 1)["ad"].pvalue < 0.01
    assert "fits badly" in th.compare(x, ["weibull"], discrete=False).notes[0]


def fit_type_one_censored(rng):
    lifetimes = 10 * rng.weibull(5, 1000)
    return th.fit("weibull", lifetimes.clip(max=11).round(), event=lifetimes < 11)


def fit_truncated(rng):
    x = rng.normal(20, 1.2, 2000).round()
    return th.fit("normal", x[x > 19], truncate=(19, None))


def fit_randomly_censored(rng, step):
    lifetimes, limits = 10 * rng.weibull(5, 1000), rng.uniform(5, 18, 1000)
    return th.fit("weibull", step * (np.minimum(lifetimes, limits) / step).round().clip(1), event=lifetimes < limits)


def fit_with_detection_limits(rng):
    x, limits = 10 * rng.weibull(5, 1000), rng.choice([6, 8, 10], 1000)
    rounded = 2 * (x / 2).round()
    return th.fit("weibull", th.censored(np.where(x > limits, rounded, -np.inf), np.maximum(rounded, limits)))


def fit_with_delayed_entry(rng):
    x, entry = (10 * rng.weibull(5, 500)).round(), rng.integers(0, 10, 500)
    return th.fit("weibull", x[x > entry], truncate=(entry[x > entry], None))


def fit_compass_points(rng, fixed=None):
    return th.fit("von_mises", (rng.vonmises(2.5, 2, 2000) * 4 / np.pi).round() % 8 * np.pi / 4, fixed=fixed)


ROUNDED_FITS = {
    "three values": lambda rng: th.fit("normal", rng.normal(20.2, 0.45, 100).round()),
    "large sample": lambda rng: th.fit("normal", rng.normal(20.3, 0.6, 2000).round()),
    "converted units": lambda rng: th.fit("normal", (2.54 * rng.normal(68, 1.5, 1000).round()).round(1)),
    "no zeros": lambda rng: th.fit("weibull", 5 * (2 * rng.weibull(1.5, 1000)).round().clip(min=1)),
    "one digit": lambda rng: th.fit("lognormal", [float(f"{x:.1g}") for x in rng.lognormal(2.5, 0.5, 1000)]),
    "censored": fit_type_one_censored,
    "truncated": fit_truncated,
    "random censoring": lambda rng: fit_randomly_censored(rng, 2),
    "random censoring, finer": lambda rng: fit_randomly_censored(rng, 0.5),
    "detection limits": fit_with_detection_limits,
    "delayed entry": fit_with_delayed_entry,
    "compass points": fit_compass_points,
    "known direction": lambda rng: fit_compass_points(rng, {"mu": 2.5}),
}


@pytest.mark.parametrize("name", ROUNDED_FITS)
def test_pvalues_of_coarsely_rounded_data_are_uniform(name):
    pvalues = [ROUNDED_FITS[name](np.random.default_rng(seed)).gof(39, seed)["ad"].pvalue for seed in range(16)]
    assert 0.3 < np.mean(pvalues) < 0.7
    assert np.sum(np.less_equal(pvalues, 0.05)) <= 3


def test_coarse_rounding_is_tested_on_its_intervals():
    x = np.random.default_rng(0).lognormal(1, 0.4, 300).round()
    tests = th.fit("normal", x).gof(199, 1)
    expected = th.fit("normal", th.censored(x - 0.5, x + 0.5)).gof(199, 1)
    assert tests["ad"] == approx(expected["ad"])
    assert tests["ad"].pvalue < 0.01
    assert "rounding intervals" in tests.notes[-1]


def test_wrong_family_is_rejected_on_rounded_data_with_random_censoring():
    rng = np.random.default_rng(0)
    lifetimes, limits = 10 * rng.weibull(5, 1000), rng.uniform(5, 18, 1000)
    fit = th.fit("gamma", np.minimum(lifetimes, limits).round(), event=lifetimes < limits)
    assert fit.gof(99, 1)["ad"].pvalue == 0.01
