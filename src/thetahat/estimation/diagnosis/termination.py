"""Why a run ended. The thresholds were set on a large random sweep (benchmarks/sweep.py)."""

import math
from enum import Enum, auto

import numpy as np

from thetahat.estimation.diagnosis.flat_ridges import is_on_flat_ridge
from thetahat.estimation.diagnosis.peak_collapse import has_collapsed_peak
from thetahat.estimation.diagnosis.rounding_artifacts import has_end_reached_data
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.estimation.tolerances import RELATIVE_ROUNDING
from thetahat.family.declaration import Modality
from thetahat.optimize.state import (
    CONVERGED,
    PREDICTED_IMPROVEMENT,
    PRUNED,
    RECENT_DISPLACEMENT,
    RECENT_IMPROVEMENT,
    STOPPED,
    TOTAL_DISPLACEMENT,
)


class TerminationReason(Enum):
    CONVERGED = auto()
    INFEASIBLE_START = auto()  # The likelihood is zero at the start.
    PLATEAU = auto()  # The improvements vanished, on the way to a boundary or along a flat ridge.
    UNBOUNDED = auto()
    DEGENERATE = auto()  # A model's own check rejects the point, as for a mixture's collapsed component.
    OUT_OF_RANGE = auto()  # Still rising slowly where floating-point numbers end.
    STALLED = auto()
    PRUNED = auto()  # It could not have reached a known maximum.


# Displacements are in the solver's coordinates, in which a step of 1 is a factor of e for a positive parameter.
_LONG_RECENT_DISPLACEMENT = 2
_LONG_TOTAL_DISPLACEMENT = 8
_MAX_MAGNITUDE = 1e140  # Squares of larger parameters are close to overflow.
_NEARLY_CERTAIN_LOGLIK = -1e-4
_SPIKE_LOG_MASS = 4  # The density times the gap to the next value exceeds e^4 only in a spike.


def classify_run(problem: Problem, run: Run) -> TerminationReason:
    """Only CONVERGED is a maximum: a run can pass the solver's convergence test for another reason."""
    if run.status == PRUNED:
        return TerminationReason.PRUNED
    if run.status not in (CONVERGED, STOPPED):
        return TerminationReason.INFEASIBLE_START
    reason: TerminationReason | None = run.termination_reason
    # A search may set the status of a run that was found to have converged to STOPPED.
    if reason is None or (reason is TerminationReason.CONVERGED and not run.converged):
        if has_collapsed_peak(problem, run.theta):
            reason = TerminationReason.UNBOUNDED
        else:
            reason = _classify_converged_run(problem, run) if run.converged else _classify_stopped_run(problem, run)
        run.termination_reason = reason
    return reason


def _classify_converged_run(problem: Problem, run: Run) -> TerminationReason:
    if _is_stopped_by_rounding(problem, run):
        return TerminationReason.UNBOUNDED
    if problem.is_complete and problem.model.hints.modality is Modality.UNIMODAL and problem.dataset.covariates is None:
        # Exact values of such a family leave no ridge.
        return TerminationReason.CONVERGED
    return TerminationReason.PLATEAU if is_on_flat_ridge(problem, run) else TerminationReason.CONVERGED


def _classify_stopped_run(problem: Problem, run: Run) -> TerminationReason:
    """Apply the rules in order: the first that matches decides."""
    improvement = run.state[0, RECENT_IMPROVEMENT]
    # A negative prediction means that rounding has spoiled the step, and not that the improvements are over.
    predicted_improvement = abs(run.state[0, PREDICTED_IMPROVEMENT])
    displacement = max(map(abs, run.get_state_row(RECENT_DISPLACEMENT).values()))
    total_displacement = max(map(abs, run.get_state_row(TOTAL_DISPLACEMENT).values()))
    is_moving = displacement > _LONG_RECENT_DISPLACEMENT
    is_rising_steadily = total_displacement > _LONG_TOTAL_DISPLACEMENT and improvement > 0.05 * displacement
    # Only a density can grow without limit, as it concentrates on single values.
    can_spike = problem.exact_block is not None and not problem.model.support.is_discrete
    is_end_on_data = can_spike and is_support_end_on_data(problem, run)
    is_on_data = is_end_on_data or (can_spike and _is_location_on_data(problem, run))

    if is_on_data and is_moving and improvement > 0.1 and predicted_improvement > 1e-8 and has_spike(problem, run):
        return TerminationReason.UNBOUNDED
    # Where several parameters move an end, the likelihood is flat at the data only on its way to being unbounded.
    # An end with a finite, positive density is a constraint instead.
    if is_end_on_data and not (problem.data_bounds or problem.model.support_constraints):
        return TerminationReason.UNBOUNDED
    if predicted_improvement < (1e-4 if is_moving else 1e-6) + RELATIVE_ROUNDING * abs(run.loglik):
        return TerminationReason.PLATEAU
    if problem.blocks and problem.exact_block is None and run.loglik > _NEARLY_CERTAIN_LOGLIK:
        return TerminationReason.PLATEAU
    if is_on_data:
        return TerminationReason.UNBOUNDED
    if is_moving and improvement < 0.005 * min(displacement, 4) and not _has_extreme_parameter(problem, run):
        return TerminationReason.PLATEAU
    if is_rising_steadily and (not problem.blocks or (can_spike and has_spike(problem, run))):
        return TerminationReason.UNBOUNDED
    if can_spike and problem.has_single_value:
        return TerminationReason.UNBOUNDED
    return TerminationReason.OUT_OF_RANGE if _has_extreme_parameter(problem, run) else TerminationReason.STALLED


def find_diverging_parameters(problem: Problem, run: Run) -> dict[str, float]:
    """The parameters that were still moving when the run ended, with the bounds towards which they moved."""
    recent, total = run.get_state_row(RECENT_DISPLACEMENT), run.get_state_row(TOTAL_DISPLACEMENT)
    min_displacement = max(0.1 * max(map(abs, recent.values()), default=0.0), 0.5)
    return {
        name: problem.get_bounds(name)[1 if step > 0 else 0]
        for name, step in recent.items()
        if abs(step) > min_displacement and step * total[name] > 0 and not _is_location_within_data(problem, run, name)
    }


def _is_location_within_data(problem: Problem, run: Run, name: str) -> bool:
    """Such a location is not diverging, however many multiples of a shrinking scale it has moved."""
    if name not in problem.structure.data_unit_names or name in problem.data_bounds:
        return False
    values = problem.distinct_values
    return bool(len(values) and values[0] <= run.theta[problem.get_index(name)] <= values[-1])


def is_support_end_on_data(problem: Problem, run: Run) -> bool:
    """Whether an end of the support that the free parameters move has reached a value in the data."""
    model = problem.model
    if not (model.lower_end or model.upper_end):
        return False
    locations = [run.theta[problem.get_index(name)] for name in problem.structure.location_names]
    # Under truncation a location may diverge while the end stays clear of the data, so their range limits the width.
    max_width = float(np.ptp(problem.distinct_values)) or math.inf
    for names, end in zip(problem.structure.support_end_names, model.compute_support_bounds(run.theta), strict=True):
        is_moving = set(names) - set(problem.fixed) and math.isfinite(end)
        widths = [min(abs(end - location), max_width) for location in locations]
        if is_moving and _is_on_data_value(problem, end, 1e-3, widths):
            return True
    return False


def _is_location_on_data(problem: Problem, run: Run) -> bool:
    names = set(problem.structure.location_names).intersection(run.free_names)
    return any(_is_on_data_value(problem, run.theta[problem.get_index(name)], 1e-6, []) for name in names)


def _is_on_data_value(problem: Problem, position: float, tolerance: float, widths: list[float]) -> bool:
    """Whether the nearest value is within `tolerance` times the distance to the next, or times one of the `widths`."""
    nearest, *next_nearest = np.sort(np.abs(problem.distinct_values - position))[:2]
    return bool(nearest <= tolerance * max(next_nearest + widths, default=1.0) + RELATIVE_ROUNDING * abs(position))


def _is_stopped_by_rounding(problem: Problem, run: Run) -> bool:
    """A run towards an unbounded likelihood can pass the convergence test where floats run out of digits."""
    model, exact_block = problem.model, problem.exact_block
    if exact_block is None or model.support.is_discrete or len(run.free_names) < 2:
        return False
    if problem.has_single_value and problem.is_complete:
        # A value near 0 gives no scale for a spike.
        return run.loglik / exact_block.n > _SPIKE_LOG_MASS or has_spike(problem, run)
    if problem.data_bounds or model.support_constraints or not model.upper_end:
        return False
    upper_end = model.compute_support_bounds(run.theta)[1]
    location = next((run.theta[problem.get_index(name)] for name in problem.structure.location_names), 0.0)
    return bool(has_end_reached_data(upper_end, exact_block.extent.max, location))


def has_spike(problem: Problem, run: Run) -> bool:
    """Whether the density at some exact value is far beyond what the spacing of the data could support."""
    assert problem.exact_block is not None
    values = np.unique(problem.exact_block.values)
    gaps = np.diff(values, prepend=-math.inf, append=math.inf)
    spacing = np.minimum(gaps[:-1], gaps[1:]) if len(values) > 1 else np.abs(values) + (values == 0)
    # The mean over rows decides where the spike has become narrower than a rounding error.
    if run.loglik / problem.exact_block.n + np.log(spacing.min()) > _SPIKE_LOG_MASS:
        return True
    if problem.exact_block.covariates is not None:  # The density then depends on the row. See `unbounded_rows`.
        return False
    with np.errstate(all="ignore"):
        log_densities = problem.model.compute_log_densities(run.theta[None], values, math.inf)[0]
    return bool(np.any(log_densities + np.log(spacing) > _SPIKE_LOG_MASS))


def _has_extreme_parameter(problem: Problem, run: Run) -> bool:
    for name in run.free_names:
        value = run.theta[problem.get_index(name)]
        if abs(value) > _MAX_MAGNITUDE or (problem.model.params[name].lower == 0 and value < 1 / _MAX_MAGNITUDE):
            return True
    return False
