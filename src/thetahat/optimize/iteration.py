"""One trust-region iteration: accept or reject the trial point, test for termination, and propose the next point.

Throughout, `theta` is the trial point, `derivatives` are the objective's packed derivatives there, `n` is the sample
size, and `scalars` is row 0 of `state`.
"""

import math

from thetahat.compiler.jit import compile_helper, compile_inlined
from thetahat.core.arrays import Floats
from thetahat.optimize.convergence import check_convergence
from thetahat.optimize.coordinates import (
    LOWER,
    MIN_UNIT,
    THETA_INDEX,
    UPPER,
    compute_link_derivatives,
    get_gradient_entry,
    get_hessian_entry,
    sum_ridge_components,
    write_trial_point,
)
from thetahat.optimize.state import (
    CONVERGED,
    CORRECTION_COUNT,
    DECREMENT,
    GRADIENT,
    INFEASIBLE,
    ITERATION_COUNT,
    LOG_DETERMINANT,
    MATRIX,
    NEWTON_MULTIPLE,
    ORIGIN,
    POINT,
    PREDICTED_IMPROVEMENT,
    PREVIOUS_SEGMENT_VALUE,
    PRUNED,
    RADIUS,
    RECENT_DISPLACEMENT,
    RECENT_IMPROVEMENT,
    RUNNING,
    SE,
    SEGMENT_DISPLACEMENT,
    SEGMENT_VALUE,
    STALL_COUNT,
    STEP,
    STEP_LENGTH,
    STOPPED,
    TOTAL_DISPLACEMENT,
    TRIAL_PREDICTION,
    UNIT,
    VALUE,
    WINDOW_IMPROVEMENT,
    WINDOW_VALUE,
    WORKSPACE,
)
from thetahat.optimize.trust_region import compute_damped_step, factorize_cholesky, solve_cholesky

# The trust region. A ratio is the actual improvement divided by the predicted improvement.
_INITIAL_RADIUS = 1.0
_MIN_RADIUS = 1e-30
_MAX_RADIUS = 40.0
_MIN_ACCEPTED_RATIO = 1e-2
_MAX_ACCEPTED_RATIO = 8.0  # A larger ratio may be rounding error, or a jump over a local maximum.
_SHRINK_RATIO = 0.2  # Below this ratio, the radius becomes _SHRINK_FACTOR times the step length.
_SHRINK_FACTOR = 0.3
_EXPAND_RATIO = 0.6  # Above this ratio, the radius becomes at least _EXPAND_FACTOR times the step length.
_EXPAND_FACTOR = 2.0
_MIN_EXTRAPOLATION_IMPROVEMENT = 10.0  # Per observation. A larger prediction means that the maximum is far away.

# Rounding error in the objective's value.
_ABSOLUTE_NOISE = 1e-9
_RELATIVE_NOISE = 1e-14
_MAX_POLISHING_STEP = 1e-3
_MAX_POLISHING_CHANGE = 1e4  # In multiples of the noise.
_MIN_PROGRESS_SLOPE = 1e3  # In multiples of the noise per unit of step length. A smaller slope is a stall.
_MAX_STALL_COUNT = 8

# Second-order corrections.
_MIN_ITERATIONS_FOR_CORRECTION = 8
_MAX_CORRECTIONS = 4  # For one trial step.
_MIN_SHORTFALL_FRACTION = 0.1  # Of the predicted improvement.
_MAX_CORRECTION_FRACTION = 0.3  # Of the step length.
_MIN_RECOVERED_FRACTION = 0.5  # Of the shortfall.

_MIN_SENSITIVITY = 1e-300  # Its reciprocal must not overflow.
_SEGMENT_LENGTH = 2.0  # The displacement that ends a segment of the path. See RECENT_IMPROVEMENT.
_PROGRESS_WINDOW = 8  # The number of iterations over which pruning measures the rate of improvement.


@compile_helper
def reset_state(state: Floats) -> None:
    """Prepare a used state for another problem. The other rows are written before they are read."""
    for index in range(state.shape[1]):
        state[0, index] = state[SE, index] = state[STEP, index] = 0.0
        state[TOTAL_DISPLACEMENT, index] = state[RECENT_DISPLACEMENT, index] = state[SEGMENT_DISPLACEMENT, index] = 0.0


@compile_helper
def run_iteration(
    state: Floats,
    coordinates: Floats,
    n: float,
    max_iterations: int,
    pruning_threshold: float,
    theta: Floats,
    derivatives: Floats,
) -> int:
    """Process the evaluation at `theta`, overwrite `theta` with the next point, and return the status."""
    k = len(coordinates)
    scalars = state[0]

    # Accept or reject the trial point.
    is_feasible = _is_feasible(coordinates, theta, derivatives)
    if scalars[ITERATION_COUNT] == 0:
        if not is_feasible:
            scalars[VALUE] = -math.inf
            return INFEASIBLE
        _initialize_state(state, coordinates, n, theta, derivatives)
        is_accepted = True
    else:
        if is_feasible and _try_second_order_correction(state, coordinates, theta, derivatives):
            return RUNNING
        improvement = derivatives[0] - scalars[VALUE] if is_feasible else -math.inf
        is_accepted = _assess_trial_step(scalars, improvement)
    scalars[ITERATION_COUNT] += 1
    scalars[CORRECTION_COUNT] = 0
    if is_accepted:
        _accept_trial_point(state, coordinates, theta, derivatives)

    # Compute the Newton step, and test for termination.
    curvature = state[MATRIX:]
    factor = state[MATRIX + k :]
    gradient = state[GRADIENT]
    step = state[STEP]
    min_pivot = factorize_cholesky(curvature, 0.0, factor, k)
    newton_length = solve_cholesky(factor, gradient, step, k) if min_pivot else math.inf
    if is_accepted and check_convergence(state, coordinates, n, min_pivot):
        write_trial_point(state, coordinates, theta)
        return CONVERGED
    if _should_prune_run(scalars, max_iterations, pruning_threshold):
        return PRUNED
    should_stop = (
        scalars[STALL_COUNT] >= _MAX_STALL_COUNT
        or scalars[ITERATION_COUNT] >= max_iterations
        or scalars[RADIUS] < _MIN_RADIUS
    )

    # Choose the step. A run that stops takes none, but reports the improvement predicted within a standard radius.
    radius = _INITIAL_RADIUS if should_stop else scalars[RADIUS]
    # On an exponential far from the maximum, a Newton step gains only a factor of e, so successive steps are doubled.
    should_extrapolate = (
        is_accepted
        and scalars[NEWTON_MULTIPLE] > 0.0
        and scalars[TRIAL_PREDICTION] > _MIN_EXTRAPOLATION_IMPROVEMENT * n
    )
    multiple = min(2.0 * scalars[NEWTON_MULTIPLE], radius / newton_length) if should_extrapolate else 1.0
    scalars[NEWTON_MULTIPLE] = multiple if newton_length <= radius else 0.0
    if not newton_length <= radius:
        compute_damped_step(curvature, gradient, radius, factor, state[WORKSPACE], step, k)

    # Evaluate the quadratic model, and propose the next trial point.
    prediction = squared_length = 0.0
    for i in range(k):
        prediction += step[i] * gradient[i]
        for j in range(k):
            prediction -= 0.5 * step[i] * curvature[i, j] * step[j]
    if not math.isfinite(prediction):  # The curvature has overflowed.
        should_stop = True
        prediction = math.inf
    for i in range(k):
        step[i] = 0.0 if should_stop else step[i] * max(scalars[NEWTON_MULTIPLE], 1.0)
        squared_length += step[i] * step[i]
    scalars[TRIAL_PREDICTION] = scalars[PREDICTED_IMPROVEMENT] = prediction
    scalars[STEP_LENGTH] = math.sqrt(squared_length)
    write_trial_point(state, coordinates, theta)
    return STOPPED if should_stop else RUNNING


@compile_inlined
def _should_prune_run(scalars: Floats, max_iterations: int, pruning_threshold: float) -> bool:
    """Whether the run is slowing, and `max_iterations` more at its current rate would not reach the threshold."""
    if int(scalars[ITERATION_COUNT]) % _PROGRESS_WINDOW:
        return False
    improvement = scalars[VALUE] - scalars[WINDOW_VALUE]
    previous_improvement = scalars[WINDOW_IMPROVEMENT]
    scalars[WINDOW_VALUE] = scalars[VALUE]
    scalars[WINDOW_IMPROVEMENT] = improvement
    return bool(
        0.0 < improvement < previous_improvement
        and scalars[VALUE] + improvement * max_iterations / _PROGRESS_WINDOW < pruning_threshold
    )


@compile_inlined
def _is_feasible(coordinates: Floats, theta: Floats, derivatives: Floats) -> bool:
    """Whether `theta` is strictly within its bounds, and the value and the free derivatives are finite."""
    total = derivatives[0]
    for i in range(len(coordinates)):
        if not coordinates[i, LOWER] < theta[int(coordinates[i, THETA_INDEX])] < coordinates[i, UPPER]:
            return False
        total += get_gradient_entry(coordinates, derivatives, i)
        for j in range(i + 1):
            total += get_hessian_entry(coordinates, len(theta), derivatives, i, j)
    return math.isfinite(total)


@compile_inlined
def _initialize_state(state: Floats, coordinates: Floats, n: float, theta: Floats, derivatives: Floats) -> None:
    """Centre each transform on the initial point. Its unit changes one observation's contribution by about 1."""
    for i in range(len(coordinates)):
        gradient_entry = get_gradient_entry(coordinates, derivatives, i)
        hessian_entry = get_hessian_entry(coordinates, len(theta), derivatives, i, i)
        sensitivity = max(math.sqrt(abs(hessian_entry) / n), abs(gradient_entry) / n)
        state[ORIGIN, i] = theta[int(coordinates[i, THETA_INDEX])]
        state[UNIT, i] = max(1.0 / sensitivity, coordinates[i, MIN_UNIT]) if sensitivity > _MIN_SENSITIVITY else 1.0
    scalars = state[0]
    scalars[RADIUS] = _INITIAL_RADIUS
    scalars[PREVIOUS_SEGMENT_VALUE] = scalars[SEGMENT_VALUE] = scalars[WINDOW_VALUE] = derivatives[0]
    scalars[DECREMENT] = scalars[LOG_DETERMINANT] = math.inf


@compile_helper
def _try_second_order_correction(state: Floats, coordinates: Floats, theta: Floats, derivatives: Floats) -> bool:
    """Move a trial point that has left a narrow, curved ridge back towards it. Returns whether `theta` changed."""
    k = len(coordinates)
    scalars = state[0]
    trial_gradient = state[SE]  # This row is unused until convergence.
    correction = state[WORKSPACE]
    shortfall = scalars[TRIAL_PREDICTION] - (derivatives[0] - scalars[VALUE])
    if scalars[ITERATION_COUNT] < _MIN_ITERATIONS_FOR_CORRECTION or scalars[CORRECTION_COUNT] >= _MAX_CORRECTIONS:
        return False
    if not shortfall > _MIN_SHORTFALL_FRACTION * scalars[TRIAL_PREDICTION] + _ABSOLUTE_NOISE:
        return False
    gradient_norm = 0.0
    for i in range(k):
        jacobian = compute_link_derivatives(state, coordinates, i, theta[int(coordinates[i, THETA_INDEX])])[0]
        trial_gradient[i] = jacobian * get_gradient_entry(coordinates, derivatives, i)
        gradient_norm += abs(trial_gradient[i])
    # This damping restricts the correction to the high-curvature directions across the ridge.
    if not factorize_cholesky(state[MATRIX:], gradient_norm / scalars[STEP_LENGTH], state[MATRIX + k :], k):
        return False
    correction_length = solve_cholesky(state[MATRIX + k :], trial_gradient, correction, k)
    predicted_recovery = 0.0
    for i in range(k):
        predicted_recovery += 0.5 * trial_gradient[i] * correction[i]
    if not (
        correction_length < _MAX_CORRECTION_FRACTION * scalars[STEP_LENGTH]
        and predicted_recovery > _MIN_RECOVERED_FRACTION * shortfall
    ):
        return False
    for i in range(k):
        state[STEP, i] += correction[i]
    scalars[CORRECTION_COUNT] += 1
    write_trial_point(state, coordinates, theta)
    return True


@compile_inlined
def _assess_trial_step(scalars: Floats, improvement: float) -> bool:
    """Return whether to accept the trial point, and update RADIUS and STALL_COUNT."""
    prediction = scalars[TRIAL_PREDICTION]
    step_length = scalars[STEP_LENGTH]
    noise = _ABSOLUTE_NOISE + _RELATIVE_NOISE * abs(scalars[VALUE])
    # Near the maximum, rounding error in the value hides the improvement, but the gradient is still accurate.
    is_polishing = (
        scalars[NEWTON_MULTIPLE] > 0.0
        and step_length < _MAX_POLISHING_STEP
        and max(prediction, -improvement) < _MAX_POLISHING_CHANGE * noise
    )
    is_plausible = improvement < _MAX_ACCEPTED_RATIO * prediction + noise or scalars[NEWTON_MULTIPLE] > 1.0
    is_accepted = is_polishing or (is_plausible and improvement > max(0.0, _MIN_ACCEPTED_RATIO * prediction))

    if not is_polishing and not (is_accepted and improvement > _SHRINK_RATIO * prediction):
        scalars[RADIUS] = _SHRINK_FACTOR * step_length
    elif improvement > _EXPAND_RATIO * prediction:
        scalars[RADIUS] = min(max(scalars[RADIUS], _EXPAND_FACTOR * step_length), _MAX_RADIUS)

    if (
        is_polishing
        or not prediction > noise
        or (is_accepted and improvement < noise * (1.0 + _MIN_PROGRESS_SLOPE * step_length))
    ):
        scalars[STALL_COUNT] += 1
    elif is_accepted:
        scalars[STALL_COUNT] = 0
    return bool(is_accepted)


@compile_inlined
def _accept_trial_point(state: Floats, coordinates: Floats, theta: Floats, derivatives: Floats) -> None:
    """Make `theta` the current iterate, convert its derivatives to the solver's coordinates, and record progress."""
    k = len(coordinates)
    scalars = state[0]
    scalars[VALUE] = derivatives[0]
    segment_length = 0.0
    for i in range(k):
        value = state[POINT, i] = theta[int(coordinates[i, THETA_INDEX])]
        jacobian, log_jacobian_derivative = compute_link_derivatives(state, coordinates, i, value)
        state[WORKSPACE, i] = jacobian
        state[GRADIENT, i] = jacobian * get_gradient_entry(coordinates, derivatives, i)
        for j in range(i + 1):
            hessian_entry = (
                jacobian * get_hessian_entry(coordinates, len(theta), derivatives, i, j) * state[WORKSPACE, j]
            )
            state[MATRIX + i, j] = state[MATRIX + j, i] = -hessian_entry
        state[MATRIX + i, i] -= state[GRADIENT, i] * log_jacobian_derivative
        step = sum_ridge_components(state[STEP], coordinates, i)
        state[TOTAL_DISPLACEMENT, i] += step
        state[RECENT_DISPLACEMENT, i] += step
        state[SEGMENT_DISPLACEMENT, i] += step
        segment_length = max(segment_length, abs(state[SEGMENT_DISPLACEMENT, i]))
    if segment_length > _SEGMENT_LENGTH:
        scalars[PREVIOUS_SEGMENT_VALUE] = scalars[SEGMENT_VALUE]
        scalars[SEGMENT_VALUE] = scalars[VALUE]
        for i in range(k):
            state[RECENT_DISPLACEMENT, i] = state[SEGMENT_DISPLACEMENT, i]
            state[SEGMENT_DISPLACEMENT, i] = 0.0
    scalars[RECENT_IMPROVEMENT] = scalars[VALUE] - scalars[PREVIOUS_SEGMENT_VALUE]
