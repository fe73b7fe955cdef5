"""A table and reference computations for the tests of regression."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import thetahat as th

ROW_COUNT = 150
STEPS_PER_STANDARD_ERROR = 300


def generate_rows():
    rng = np.random.default_rng(5)
    rows = pd.DataFrame({"x": rng.normal(size=ROW_COUNT), "year": np.arange(1900, 1900 + ROW_COUNT)})
    rows["site"] = rng.choice(list("abc"), ROW_COUNT)
    rows["y"] = 3 + 2 * rows.x + (rows.site == "b") + rng.normal(size=ROW_COUNT)
    rows["life"] = np.exp(1 + 0.5 * rows.x) * rng.weibull(1.7, ROW_COUNT)
    rows["exposure"] = rng.uniform(1, 9, ROW_COUNT)
    rows["count"] = rng.poisson(rows.exposure * np.exp(0.3 * rows.x))
    rows["hit"] = (rng.random(ROW_COUNT) < special.expit(rows.x)).astype(int)
    rows["failed"] = rng.random(ROW_COUNT) < 0.7
    return rows


ROWS = generate_rows()
X = ROWS.x.to_numpy()


class LeastSquares(NamedTuple):
    coefficients: np.ndarray
    standard_errors: np.ndarray
    residual_sum_of_squares: float


def solve_least_squares(columns):
    """Regress ROWS.y on an intercept and `columns`."""
    design = np.column_stack([np.ones(ROW_COUNT), *columns])
    coefficients, residual_sums = np.linalg.lstsq(design, ROWS.y)[:2]
    standard_errors = np.sqrt(np.linalg.inv(design.T @ design).diagonal() * residual_sums / ROW_COUNT)
    return LeastSquares(coefficients, standard_errors, residual_sums.item())


def assert_maximum_of(loglik, fit):
    """Check the fit's log-likelihood, score and standard errors against central differences of `loglik(*theta)`."""
    theta = np.array([fit.params[name] for name in fit.se])
    steps = np.diag(list(fit.se.values())) / STEPS_PER_STANDARD_ERROR

    def compute_difference(point, step):
        return loglik(*point + step) - loglik(*point - step)

    def compute_second_difference(first, second):
        return (compute_difference(theta + first, second) - compute_difference(theta - first, second)) / 4

    assert fit.loglik == pytest.approx(loglik(*theta), abs=1e-7)
    assert [compute_difference(theta, step) for step in steps] == pytest.approx([0] * len(steps), abs=1e-6)
    hessian = np.array([[compute_second_difference(first, second) for second in steps] for first in steps])
    errors_in_steps = np.sqrt(np.linalg.inv(-hessian).diagonal())
    assert errors_in_steps == pytest.approx([STEPS_PER_STANDARD_ERROR] * len(steps), rel=2e-3)


def fit_lifetimes(formulas=None, **options):
    return th.fit("weibull", "life", data=ROWS, event="failed", formulas=formulas or {"scale": "x"}, **options)


def compute_lifetime_loglik(shape, intercept, slope):
    distribution = stats.weibull_min(shape, scale=np.exp(intercept + slope * X))
    return np.where(ROWS.failed, distribution.logpdf(ROWS.life), distribution.logsf(ROWS.life)).sum()
