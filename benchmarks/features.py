"""Time each feature through the library and the command: python benchmarks/features.py [FEATURE ...]

A FEATURE is any part of a feature's name. The library's time is that of a warm call. The command's is that of a whole
process which reads a CSV file.
"""

import contextlib
import math
import shlex
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats
from timing import format_duration, measure_median_seconds, measure_process_seconds, print_row

import thetahat as th

SIZES = (100, 10**4, 10**5, 10**6)
COMMAND_RUN_COUNTS = {100: 2, 10**6: 1}  # By sample size. The fastest run is reported.
DENSITY_ARGUMENTS = ("(c/s) (x/s)^(c-1)/(1 + (x/s)^c)^2", "x > 0", ["c > 0", "s > 0"])
DENSITY_OPTIONS = f"--density '{DENSITY_ARGUMENTS[0]}' --support 'x > 0' --param 'c > 0' --param 's > 0'"


class Feature(NamedTuple):
    call: Callable
    command_arguments: str | None = None  # None if the command lacks the feature.
    max_rows: float = math.inf


def draw_table(n):
    rng = np.random.default_rng(n)
    load = rng.uniform(1, 3, n)
    entry_age = rng.uniform(0, 30, n)
    lifetime, censoring_time = 140 * rng.weibull(2.3, (2, n)) / load**0.4
    inspection_period = rng.uniform(5, 40, n)
    columns = {
        "x": lifetime,
        "time": np.minimum(lifetime, censoring_time),
        "failed": (lifetime <= censoring_time).astype(int),
        "lower": lifetime // inspection_period * inspection_period,
        "upper": (lifetime // inspection_period + 1) * inspection_period,
        "entry": entry_age,
        "age": entry_age + lifetime,
        "count": rng.integers(1, 9, n),
        "load": load,
        "plant": rng.integers(0, max(n // 40, 1), n),
        "bimodal": np.where(rng.random(n) < 0.35, rng.normal(4, 0.6, n), rng.normal(7, 1.1, n)),
        "maximum": stats.genextreme.rvs(-0.12, 50, 9, n, random_state=rng),
    }
    return pd.DataFrame(columns).round(6)


def save_plots(fit):
    fit.plot()
    plt.savefig("fit.png")
    plt.close("all")


def build_features(data):
    """Each `Feature` by name, on the table `data`. The commands read the same table from data.csv."""
    fit = partial(th.fit, data=data)
    fit_weibull = partial(th.fit, "weibull", "x", data=data)
    command = "fit weibull data.csv --column"
    n = len(data)
    x = data.x.to_numpy()
    return {
        "A fit, printed with its intervals": Feature(lambda: str(fit_weibull()), f"{command} x"),
        "Right-censored": Feature(lambda: fit("weibull", "time", event="failed"), f"{command} time --event failed"),
        "Interval-censored": Feature(
            lambda: fit("weibull", th.censored("lower", "upper")), "fit weibull data.csv --lower lower --upper upper"
        ),
        "Left truncation": Feature(
            lambda: fit("weibull", "age", truncate=("entry", None)), f"{command} age --truncate-below entry"
        ),
        "Weights": Feature(lambda: fit_weibull(weights="count"), f"{command} x --weights count"),
        "Robust standard errors": Feature(
            lambda: fit_weibull(covariance="sandwich"), f"{command} x --covariance sandwich"
        ),
        "A quantile's profile likelihood": Feature(lambda: fit_weibull().quantile(0.1), f"{command} x --quantile 0.1"),
        "A GEV return level's profile likelihood": Feature(
            lambda: fit("gev", "maximum").return_level(100), "fit gev data.csv --column maximum --return-period 100"
        ),
        "A bootstrap interval": Feature(
            lambda: fit_weibull().quantile(0.1, method="bootstrap", seed=1),
            f"{command} x --quantile 0.1 --method bootstrap",
            max_rows=10**5,
        ),
        "Goodness-of-fit tests": Feature(lambda: fit_weibull().gof(seed=1), f"{command} x --gof", max_rows=10**5),
        "Ranking every family": Feature(lambda: str(th.compare("x", data=data)), "compare data.csv --column x"),
        "A regression": Feature(
            lambda: fit_weibull(formulas={"scale": "log(load)"}), f"{command} x --formula 'scale=log(load)'"
        ),
        "A mixture": Feature(
            lambda: fit(th.mixture("normal", 2), "bimodal"), "fit normal data.csv --column bimodal --components 2"
        ),
        "Groups of 40": Feature(
            lambda: th.fit_groups("weibull", "x", data=data, by="plant"), f"{command} x --by plant"
        ),
        "A typed density": Feature(
            lambda: fit(th.Family(*DENSITY_ARGUMENTS), "x"), f"fit {DENSITY_OPTIONS} data.csv --column x"
        ),
        "The panel of plots": Feature(lambda: save_plots(fit_weibull()), f"{command} x --plot fit.png"),
        "A report": Feature(lambda: fit_weibull().report("fit.html"), f"{command} x --report fit.html"),
        "A study of 1,000 samples": Feature(
            lambda: th.simulate("weibull", {"shape": 2.3, "scale": 140}, n, reps=1000, seed=1).table(),
            f"simulate weibull --truth shape=2.3 --truth scale=140 --n {n} --reps 1000",
            max_rows=10**5,
        ),
        "A SciPy family": Feature(lambda: fit(stats.fisk, "x")),
        "A Python log-likelihood": Feature(
            lambda: th.maximize(lambda rate: np.log(rate) - rate * x, {"rate": 1}, ["rate > 0"])
        ),
        "The method of moments": Feature(lambda: th.moments("weibull", x)),
    }


def measure_library_cell(feature, n):
    if n > feature.max_rows:
        return ""
    if n == SIZES[0]:
        feature.call()  # Warm up.
    return format_duration(measure_median_seconds(feature.call, min_seconds=0.3))


def measure_command_cell(feature, n):
    if n > feature.max_rows or feature.command_arguments is None:
        return ""
    arguments = ["-m", "thetahat", *shlex.split(feature.command_arguments)]
    return format_duration(min(measure_process_seconds(*arguments) for _ in range(COMMAND_RUN_COUNTS[n])))


def main(name_filters):
    library_cells = defaultdict(list)
    command_cells = defaultdict(list)
    for n in SIZES:
        data = draw_table(n)
        data.to_csv("data.csv", index=False)
        for name, feature in build_features(data).items():
            if name_filters and not any(name_filter in name for name_filter in name_filters):
                continue
            library_cells[name].append(measure_library_cell(feature, n))
            if n in COMMAND_RUN_COUNTS:
                command_cells[name].append(measure_command_cell(feature, n))
    print("| Feature | 100 | 10^4 | 10^5 | 10^6 | Command, 100 | Command, 10^6 |\n|---|" + "--:|" * 6)
    for name in library_cells:
        print_row(name, *library_cells[name], *command_cells[name])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as working_directory, contextlib.chdir(working_directory):
        main(sys.argv[1:])
