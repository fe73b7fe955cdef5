"""A generalised Pareto fit of left-truncated peaks, restated as the fit of their excesses over the threshold.

The two have the same likelihood, but the first also needs a positive scale at 0. That says nothing of the peaks, and
would cut short the profile likelihood of the shape and of a return level.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from thetahat.api.fit_state import FitState
from thetahat.data.response import Response
from thetahat.estimation.pipeline import fit_model


class ExcessFit(NamedTuple):
    state: FitState
    threshold: float


def fit_excesses(state: FitState) -> ExcessFit | None:
    """None unless the fit is a maximum of such a model, with a free scale."""
    model, solution = state.model, state.solution
    if model.extreme_value_type != "excesses" or solution.status != "ok" or "scale" not in solution.se:
        return None
    threshold = float(np.min(state.dataset.response.truncation_lower))
    if threshold <= 0 or not state.dataset.is_in_memory:
        return None
    dataset = state.require_data("A profile interval")
    peaks = dataset.response
    lower = np.asarray(peaks.lower, np.float64) - threshold
    upper = lower if peaks.upper is peaks.lower else peaks.upper - threshold
    truncation_lower, truncation_upper = peaks.truncation_lower - threshold, peaks.truncation_upper - threshold
    excesses = Response(lower, upper, truncation_lower, truncation_upper, is_truncated=True).with_extent()
    dataset = replace(dataset, response=excesses)
    start = {
        "scale": solution.params["scale"] + solution.params["shape"] * threshold,
        "shape": solution.params["shape"],
    }
    start = {name: start[name] for name in solution.se}
    excess_solution = fit_model(model, dataset, state.fixed_values, start, search=solution.optimality != "local")
    return ExcessFit(FitState(excess_solution, dataset, state.fixed_values, state.context), threshold)
