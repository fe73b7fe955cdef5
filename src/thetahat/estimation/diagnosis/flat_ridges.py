"""Detect runs that passed the convergence test on a flat ridge.

Just off a curved ridge, the remaining gradient times the ridge's curvature adds to the Hessian, which then shows a very
broad maximum where there is none. The profile likelihood decides: at a true maximum it falls on both sides.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.domains import REAL, Domain
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.models.model import Model
from thetahat.optimize.state import POINT, SE, UNIT

# Given starts, the index of the run that each belongs to and a parameter to fix, the maximised log-likelihoods.
ComputeProfile = Callable[[Floats, Numbers, str], Floats]

# The spurious curvature is at most sqrt(n) times the root of the Newton decrement, which is below 1e-7. A relative
# variance times sqrt(n) is then several times this.
_MIN_SCALED_VARIANCE = 500.0
_PROBE_STEP = 0.5  # In a parameter's link, or as a fraction of a real parameter's magnitude.
_MIN_DROP_FRACTION = 0.01  # Of the drop that the standard error predicts.
_MAX_RIDGE_RISE = 1e-4  # A larger rise leads to another maximum, which is for the search to find.
_RELATIVE_NOISE = 1e-14


def is_on_flat_ridge(problem: Problem, run: Run) -> bool:
    """`find_flat_runs` for one converged run. Unless a standard error is very large, it makes no call to NumPy."""
    domains, state, n = problem.model.params, run.state, float(problem.objective.n)
    max_relative_se = _compute_max_relative_se(n)
    for index, name in enumerate(run.free_names):
        unit = _compute_unit(domains[name], state.item(POINT, index), state.item(UNIT, index))
        if state.item(SE, index) > max_relative_se * unit:
            break
    else:
        return False

    def compute_profile(theta: Floats, _: Numbers, name: str) -> Floats:
        fixed_names = {name, *problem.free_names} - (set(run.free_names) - {name})
        return np.array([probe.loglik for probe in problem.maximize(theta, fixed_names)])

    se = np.array([[run.se.get(name, 0.0) for name in domains]])
    min_units = [run.get_state_row(UNIT).get(name, 1.0) for name in domains]
    loglik = np.array([run.loglik])
    return bool(find_flat_runs(problem.model, run.theta[None], se, loglik, n, compute_profile, min_units)[0])


def find_flat_runs(
    model: Model,
    theta: Floats,
    se: Floats,
    loglik: Floats,
    n: Any,
    compute_profile: ComputeProfile,
    min_units: Sequence[float] | None = None,
) -> Numbers:
    """Whether each run, a row of the arrays, ended on a flat ridge. Only the very broad maxima are profiled.

    Args:
        se: 0 for a fixed parameter, and for a run that did not converge.
        n: The sample size, shared or one for each run.
        min_units: For each real parameter, the change that is significant near 0. By default it is 1, and those in the
            units of the data are left out: a ridge moves a scale or a shape too.
    """
    if min_units is None:
        min_units = [np.inf if name in model.structure.data_unit_names else 1.0 for name in model.params]
    domains = list(model.params.values())
    units = np.array([_compute_unit(domains[i], theta[:, i], min_units[i]) for i in range(len(domains))])
    relative_se = se.T / units.reshape(se.T.shape)  # A limiting model may have no parameters.
    is_flat = np.zeros(len(theta), bool)
    broad_rows = np.flatnonzero((relative_se > _compute_max_relative_se(n)).any(axis=0))
    broad_rows = broad_rows[np.count_nonzero(se[broad_rows], axis=1) > 1]  # A ridge moves at least two parameters.
    if not len(broad_rows):
        return is_flat
    broadest_indices = np.nanargmax(relative_se[:, broad_rows], axis=0)
    for index in np.unique(broadest_indices).tolist():
        rows, domain = broad_rows[broadest_indices == index], domains[index]
        steps = _PROBE_STEP * np.array([[1.0], [-1.0]]) * (units[index, rows] if domain == REAL else 1.0)
        starts = np.tile(theta[rows], (2, 1))
        starts[:, index] = domain.inverse_link(domain.link(theta[rows, index]) + steps).ravel()
        drops = loglik[rows] - compute_profile(starts, np.tile(rows, 2), list(model.params)[index]).reshape(2, -1)
        predicted_drop = (_PROBE_STEP / relative_se[index, rows]) ** 2 / 2
        min_drop = _MIN_DROP_FRACTION * predicted_drop + _RELATIVE_NOISE * np.abs(loglik[rows])
        is_flat[rows] = ((drops > -_MAX_RIDGE_RISE) & (drops < min_drop)).any(axis=0)
    return is_flat


def _compute_max_relative_se(n: Any) -> Any:
    return (_MIN_SCALED_VARIANCE / n**0.5) ** 0.5


def _compute_unit(domain: Domain, value: Any, min_unit: float) -> Any:
    """The change in a parameter that counts as 1. `value` is a number or an array."""
    return abs(value) + min_unit if domain == REAL else domain.inverse_link_derivative(value)
