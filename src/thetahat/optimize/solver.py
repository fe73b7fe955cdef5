"""The solver's outer loop, which alternates between evaluating the objective and iterating a batch of problems.

If the objective has a call table, the loop runs in compiled code and solves one problem after another. Otherwise
Python evaluates all active problems together, and each then advances by one iteration.
"""

import math

import numpy as np

from thetahat.compiler.abi import count_packed_derivatives
from thetahat.compiler.call_tables import accumulate_calls
from thetahat.compiler.jit import compile_entry_point
from thetahat.core.arrays import Floats, Numbers
from thetahat.optimize.coordinates import THETA_INDEX
from thetahat.optimize.iteration import reset_state, run_iteration
from thetahat.optimize.objective import Objective
from thetahat.optimize.state import CONVERGED, MATRIX, PREDICTED_IMPROVEMENT, RUNNING, SCALAR_COUNT, SE, STATUS

_SUMMARY_SCALAR_COUNT = PREDICTED_IMPROVEMENT + 1
# Empty arrays in place of None, so that `_advance_problems` is compiled for one signature.
_NO_CALL_TABLES = np.empty((0, 0, 0), np.int64)
_NO_SUMMARIES = np.empty((0, 0))


def maximize(
    objective: Objective,
    theta: Floats,
    coordinates: Floats,
    max_iterations: int = 0,
    pruning_threshold: float = -math.inf,
    warm_start: bool = False,
) -> Floats:
    """Maximise from each row of `theta`, in place, and return the final states (see `optimize.state`).

    `coordinates` are packed, and either shared or stacked with one matrix per problem. `max_iterations=0` means the
    objective's own limit. A run that is too slow to reach `pruning_threshold` ends as PRUNED. With `warm_start` and a
    call table, each problem starts from the solution of the previous one, if that converged.
    """
    states = _allocate_states(len(theta), coordinates)
    _solve_problems(objective, theta, coordinates, max_iterations, pruning_threshold, warm_start, states, _NO_SUMMARIES)
    return states


def maximize_batch(objective: Objective, theta: Floats, coordinates: Floats, max_iterations: int = 0) -> Floats:
    """Like `maximize`, but return only a summary row for each problem.

    Its columns are STATUS, VALUE, RECENT_IMPROVEMENT and PREDICTED_IMPROVEMENT, and then the standard errors.
    """
    summaries = np.empty((len(theta), _SUMMARY_SCALAR_COUNT + coordinates.shape[-2]))
    # Problems that are solved sequentially share one state, which stays in the CPU cache.
    states = _allocate_states(len(theta) if objective.get_call_table() is None else 1, coordinates)
    _solve_problems(objective, theta, coordinates, max_iterations, -math.inf, False, states, summaries)
    return summaries


def _allocate_states(problem_count: int, coordinates: Floats) -> Floats:
    k = coordinates.shape[-2]
    return np.zeros((problem_count, MATRIX + 2 * k, max(k, SCALAR_COUNT)))


def _solve_problems(
    objective: Objective,
    theta: Floats,
    coordinates: Floats,
    max_iterations: int,
    pruning_threshold: float,
    warm_start: bool,
    states: Floats,
    summaries: Floats,
) -> None:
    """Iterate until every problem has terminated, updating `theta`, `states` and `summaries` in place."""
    active_mask = np.empty(len(theta), np.bool_)
    active_mask.fill(True)
    call_tables = objective.get_call_table()
    # With call tables, one row accumulates the current problem's derivatives and the other receives each term's.
    out = np.zeros((1, len(theta) if call_tables is None else 2, count_packed_derivatives(theta.shape[1])))
    n = np.array(objective.n, np.float64, ndmin=1)
    max_iterations = max_iterations or objective.max_iterations
    coordinates = coordinates if coordinates.ndim == 3 else coordinates[None]
    arguments = (
        states,
        coordinates,
        n,
        max_iterations,
        pruning_threshold,
        warm_start,
        theta,
        out,
        active_mask,
        summaries,
    )
    if call_tables is not None:
        _advance_problems(*arguments, call_tables)
        return
    objective.accumulate_derivatives(theta, active_mask, out)
    while _advance_problems(*arguments, _NO_CALL_TABLES):
        objective.accumulate_derivatives(theta, active_mask, out)


@compile_entry_point
def _advance_problems(
    states: Floats,
    coordinates: Floats,
    n: Floats,
    max_iterations: int,
    pruning_threshold: float,
    warm_start: bool,
    theta: Floats,
    out: Floats,
    active_mask: Numbers,
    summaries: Floats,
    call_tables: Numbers,
) -> int:
    """Run one iteration of each active problem, or all iterations given `call_tables`. Returns the number still active.

    `states`, `coordinates`, `n` and `call_tables` each have one entry per problem, or a single shared entry.
    """
    active_count = 0
    is_state_shared = len(states) < len(theta)
    for problem in range(len(theta)):
        if not active_mask[problem]:
            continue
        state = states[0 if is_state_shared else problem]
        problem_coordinates = coordinates[min(problem, len(coordinates) - 1)]
        point = theta[problem]
        derivatives = out[0, 0 if len(call_tables) else problem]
        status = RUNNING
        if is_state_shared:
            reset_state(state)
        if warm_start and problem and len(call_tables) and states[problem - 1, 0, STATUS] == CONVERGED:
            for i in range(len(problem_coordinates)):
                theta_index = int(problem_coordinates[i, THETA_INDEX])
                point[theta_index] = theta[problem - 1, theta_index]
        while status == RUNNING:
            if len(call_tables):
                accumulate_calls(call_tables[min(problem, len(call_tables) - 1)], point, out[0, 1], derivatives)
            sample_size = n[min(problem, len(n) - 1)]
            status = run_iteration(
                state, problem_coordinates, sample_size, max_iterations, pruning_threshold, point, derivatives
            )
            for index in range(len(derivatives)):
                derivatives[index] = 0.0
            if not len(call_tables):
                break
        state[0, STATUS] = status
        active_mask[problem] = status == RUNNING
        active_count += status == RUNNING
        for index in range(summaries.shape[1]):
            if index < _SUMMARY_SCALAR_COUNT:
                summaries[problem, index] = state[0, index]
            else:
                summaries[problem, index] = state[SE, index - _SUMMARY_SCALAR_COUNT]
    return active_count
