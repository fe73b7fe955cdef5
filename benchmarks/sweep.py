"""Fit random problems of every family, look for a higher likelihood, and compare the outcomes with a baseline.

Every fit is checked against the true parameters. One small sample in 49 is also checked against Nelder-Mead searches
on SciPy's log-likelihood, and is fitted by SciPy where SciPy can express it. A problem is identified by its family and
index. Only the public API is used, so PYTHONPATH=OTHER_CHECKOUT/src runs the same problems on another checkout.
With --intervals, it also counts the profile likelihood intervals of small samples that raise.
The exit status is 1 if there is a fault, or a difference from the baseline.
"""

import argparse
import contextlib
import functools
import json
import os
import sys
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import peers
from scipy import stats
from shared import FAMILIES, FAULTS, check_optimality, compute_seed, draw_problem, fit_with_status
from timing import LOGLIK_TOLERANCE

import thetahat as th

SEARCH_INTERVAL = 49
MAX_ROWS_FOR_SEARCH = 300  # Small samples are the ones with several local maxima.
SWEEP_FAULTS = FAULTS | {"unexpected error"}
INTERVAL_KINDS = ("parameter", "quantile", "mean")
RAISED = "that raised"


def classify_scipy_fit(problem, fit):
    if problem.family not in peers.SCIPY_FAMILIES or problem.window:
        return "cannot express"
    is_complete = (problem.lower == problem.upper).all()
    data = problem.lower if is_complete else stats.CensoredData.interval_censored(problem.lower, problem.upper)
    try:
        params = dict(zip(problem.truth, peers.fit_with_scipy(problem.family, data), strict=True))
    except (ValueError, RuntimeError, ArithmeticError):
        return "raised"
    if fit is None:
        return "numbers where no maximum exists"
    loglik_deficit = fit.loglik - problem.loglik(params)
    if loglik_deficit > LOGLIK_TOLERANCE:
        return "below the maximum"
    return "at the maximum" if loglik_deficit > -LOGLIK_TOLERANCE else "near an unbounded boundary"


def check_intervals(fit, kinds):
    """A label for the profile likelihood interval of each parameter, and of each other quantity in `kinds`."""
    estimators = {
        "parameter": [functools.partial(fit.estimate, name) for name in fit.se],
        "quantile": [functools.partial(fit.quantile, 0.9)],
        "mean": [fit.mean],
    }
    for kind in kinds:
        for compute_estimate in estimators[kind]:
            try:
                compute_estimate()
            except th.ModelError:  # The quantity does not exist, as on some boundaries.
                continue
            except th.ConvergenceError:
                yield f"{kind} interval {RAISED}"
            yield f"{kind} interval"


def run_problem(key, interval_kinds):
    """The outcome of one problem, as a baseline stores it, and the labels from its checks."""
    family, index = key
    seed = compute_seed(family, index)
    problem = draw_problem(seed, family)
    checksum = zlib.crc32(np.concatenate([problem.lower, problem.upper, np.ravel(problem.window or ())]))
    outcome = {"family": family, "index": index, "data_checksum": checksum}
    try:
        fit, status = fit_with_status(problem)
    except Exception as error:
        return outcome | {"status": type(error).__name__}, ["unexpected error"]
    outcome["status"] = status
    if fit is not None:
        outcome |= {"loglik": fit.loglik, "params": dict(fit.params), "se": dict(fit.se)}
    if status == "ConvergenceError":
        return outcome, [status]
    is_searched = seed % SEARCH_INTERVAL == 0 and len(problem.lower) <= MAX_ROWS_FOR_SEARCH
    labels = [status, *check_optimality(problem, fit, seed if is_searched else None)]
    if is_searched:
        labels += ["searched", f"SciPy: {classify_scipy_fit(problem, fit)}"]
    if fit is not None and len(problem.lower) <= MAX_ROWS_FOR_SEARCH:
        labels += check_intervals(fit, interval_kinds)
    return outcome, labels


def find_differences(expected, actual):
    """Describe each value of the outcome `actual` that differs from `expected` by more than the solver's tolerance."""
    for field in ("data_checksum", "status"):
        if expected[field] != actual[field]:
            return [f"{field} {expected[field]} -> {actual[field]}"]
    if "loglik" not in expected:
        return []
    # Each comparison is a label, the expected and actual values, and the relative and absolute tolerances.
    comparisons = [("loglik", expected["loglik"], actual["loglik"], 1e-10, 1e-6)]
    for field in ("params", "se"):
        if expected[field].keys() != actual[field].keys():
            return [f"{field} {list(expected[field])} -> {list(actual[field])}"]
    for name, value in expected["params"].items():
        # A location can be millions of standard errors from 0, so a relative tolerance would hide its changes.
        se = expected["se"].get(name, np.nan)
        tolerances = (1e-14, 1e-3 * se) if np.isfinite(se) else (1e-6, 0)
        comparisons.append((name, value, actual["params"][name], *tolerances))
    comparisons += [(f"se({name})", value, actual["se"][name], 1e-3, 0) for name, value in expected["se"].items()]
    return [
        f"{name} {old!r} -> {new!r}"
        for name, old, new, rtol, atol in comparisons
        if not np.isclose(new, old, rtol, atol, equal_nan=True)
    ]


def read_baseline(path):
    outcomes = map(json.loads, path.read_text("utf-8").splitlines())
    return {(outcome["family"], outcome["index"]): outcome for outcome in outcomes}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=2200, help="problems for each family (default: 2200)")
    parser.add_argument("--first", type=int, default=0, help="index of each family's first problem (default: 0)")
    parser.add_argument("--family", action="append", choices=FAMILIES, metavar="NAME", help="repeatable (default: all)")
    parser.add_argument("--processes", type=int, help="worker processes (default: one for each core)")
    parser.add_argument("--record", type=Path, metavar="FILE", help="write each outcome as a line of JSON")
    parser.add_argument("--compare", type=Path, metavar="FILE", help="list the differences from recorded outcomes")
    parser.add_argument("--intervals", action="append", default=[], choices=INTERVAL_KINDS, help="repeatable")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    os.environ["THETAHAT_THREADS"] = "1"
    print(f"Running {Path(th.__file__).parent}", flush=True)
    baseline = read_baseline(arguments.compare) if arguments.compare else {}
    indices = range(arguments.first, arguments.first + arguments.count)
    keys = [(family, index) for family in arguments.family or FAMILIES for index in indices]
    failure_labels = SWEEP_FAULTS | ({"differs from the baseline"} if arguments.compare else set())
    counts = Counter(dict.fromkeys(failure_labels, 0))
    run = functools.partial(run_problem, interval_kinds=arguments.intervals)
    with (
        arguments.record.open("w", encoding="utf-8") if arguments.record else contextlib.nullcontext() as record_file,
        ProcessPoolExecutor(arguments.processes) as pool,
    ):
        for key, (outcome, labels) in zip(keys, pool.map(run, keys, chunksize=50), strict=True):
            messages = sorted(label for label in labels if label in SWEEP_FAULTS or label.endswith(RAISED))
            if key in baseline:
                differences = find_differences(baseline[key], outcome)
                labels.append("differs from the baseline" if differences else "matches the baseline")
                messages += differences
            elif arguments.compare:
                labels.append("not in the baseline")
            counts.update(labels)
            if messages:
                print(f"{key[0]} {key[1]} ({outcome['status']}): {'; '.join(messages)}", flush=True)
            if record_file:
                print(json.dumps(outcome), file=record_file)
    for label, count in sorted(counts.items()):
        print(f"{count:9,}  {label}")
    return int(any(counts[label] for label in failure_labels))


if __name__ == "__main__":
    sys.exit(main())
