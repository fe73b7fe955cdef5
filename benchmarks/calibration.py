"""Measure the coverage of confidence intervals and the size of tests: python benchmarks/calibration.py [SAMPLES]

SciPy draws the samples, and only the public API is used. The exit status is 1 if any rate is off its nominal value.
"""

import math
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from shared import reference
from timing import print_row

import thetahat as th

SAMPLE_SIZE = 150
GOF_REPLICATES = 39  # With 39 replicates, p <= 0.05 has a probability of exactly 5% if the bootstrap is correct.
NOMINAL_PERCENTAGES = {"coverage": 95, "rejection": 5}
MAX_PERCENTAGE_ERROR = 1.5
# The family, its true parameters, and the observation design.
CASES = [
    ("normal", {"mu": 10, "sigma": 2}, "complete"),
    ("normal", {"mu": 10, "sigma": 2}, "rounded"),
    ("gamma", {"shape": 2.5, "rate": 0.4}, "complete"),
    ("beta", {"a": 2, "b": 5}, "complete"),
    ("gev", {"loc": 50, "scale": 10, "shape": 0.1}, "complete"),
    ("uniform", {"lower": 1, "upper": 4}, "complete"),
    ("pareto", {"shape": 2, "scale": 3}, "complete"),
    ("weibull", {"shape": 1.7, "scale": 120}, "censored at random"),
    ("exponential", {"rate": 0.1}, "censored at the median"),
    ("lognormal", {"mu": 1, "sigma": 0.7}, "below a detection limit"),
    ("loglogistic", {"shape": 3, "scale": 5}, "truncated"),
    ("logistic", {"loc": 3, "scale": 2}, "binned"),
    ("poisson", {"rate": 4}, "complete"),
    ("negative_binomial", {"mean": 5, "size": 2}, "complete"),
]


def draw_sample(distribution, design, rng):
    """The data arguments of `th.fit` for one sample observed under `design`."""
    x = distribution.rvs(size=SAMPLE_SIZE, random_state=rng)
    match design:
        case "rounded":
            return {"x": np.round(x * 4) / 4}
        case "censored at random" | "censored at the median":
            limits = (
                distribution.rvs(size=SAMPLE_SIZE, random_state=rng)
                if design.endswith("random")
                else distribution.ppf(0.5)
            )
            return {"x": np.minimum(x, limits), "event": x <= limits}
        case "below a detection limit":
            limit = distribution.ppf(0.3)
            return {"x": th.censored(np.where(x <= limit, -math.inf, x), np.maximum(x, limit))}
        case "truncated":
            return {"x": distribution.ppf(rng.uniform(0.2, 1, SAMPLE_SIZE)), "truncate": (distribution.ppf(0.2), None)}
        case "binned":
            return {"x": th.censored(2 * np.floor(x / 2), 2 * np.floor(x / 2) + 2)}
    return {"x": x}


def measure_percentages(case, sample_count):
    """The percentage of samples for each key ("coverage", quantity) and ("rejection", test)."""
    family, truth, design = case
    distribution = reference(family, truth)
    rng = np.random.default_rng(1)
    tested_name = list(truth)[-1]
    outcomes = []
    for _ in range(sample_count):
        arguments = draw_sample(distribution, design, rng)
        fit = th.fit(family, **arguments)
        estimates = {name: (fit.estimate(name), true_value) for name, true_value in truth.items()}
        if family not in ("poisson", "negative_binomial"):
            estimates["0.9 quantile"] = fit.quantile(0.9), distribution.ppf(0.9)
        outcome = {}
        for name, (estimate, true_value) in estimates.items():
            outcome["coverage", name] = estimate.lower <= true_value <= estimate.upper
        for name, test in fit.gof(GOF_REPLICATES, rng).items():
            outcome["rejection", name] = test.pvalue <= 0.05
        null_fit = th.fit(family, **arguments, fixed={tested_name: truth[tested_name]})
        outcome["rejection", "lrtest"] = th.lrtest(null_fit, fit).pvalue <= 0.05
        outcomes.append(outcome)
    return {key: 100 * np.mean([outcome[key] for outcome in outcomes]) for key in outcomes[0]}


def format_percentages(percentages, measure):
    return ", ".join(f"{name} {value:.1f}" for (kind, name), value in percentages.items() if kind == measure)


def main(sample_count=2500):
    print("| Family | Observation design | Coverage of 95% intervals | Size of 5% tests |\n|---|---|---|---|")
    errors = []
    with ProcessPoolExecutor() as pool:
        results = pool.map(partial(measure_percentages, sample_count=sample_count), CASES)
        for (family, _, design), percentages in zip(CASES, results, strict=True):
            print_row(family, design, *(format_percentages(percentages, measure) for measure in NOMINAL_PERCENTAGES))
            errors += [abs(value - NOMINAL_PERCENTAGES[measure]) for (measure, _), value in percentages.items()]
    return int(max(errors) > MAX_PERCENTAGE_ERROR)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
