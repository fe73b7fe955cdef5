"""Regression cases: difficult random problems, stored as data so that no change to the generator affects them.

The JSON file holds each case's expected `status` and `loglik`. For a boundary, `scipy_lower_bound` is the highest value
that Nelder-Mead found on SciPy's log-likelihood. The NumPy file holds each case's censoring bounds, followed by its
truncation bounds if those vary by row.
"""

import json
from pathlib import Path

import numpy as np
from problems import Problem

_PATH = Path(__file__).with_name("data") / "regression_cases.json"
CASES = json.loads(_PATH.read_text("utf-8"))


def load_problem(name):
    case = CASES[name]
    with np.load(_PATH.with_suffix(".npz")) as arrays:
        lower, upper, *row_bounds = arrays[name]
    if row_bounds:
        truncation_bounds = tuple(row_bounds)
    elif case.get("window"):
        truncation_bounds = tuple(map(float, case["window"]))
    else:
        truncation_bounds = None
    return Problem(case["family"], case["design"], case["truth"], lower, upper, truncation_bounds)
