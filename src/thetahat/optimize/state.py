"""The layout of one problem's solver state.

The state is a single float matrix, so that compiled code needs no allocation. Row 0 holds the scalars, and the other
rows hold one entry for each of the k coordinates. Steps and derivatives are in the solver's coordinates.
"""

# Values of STATUS.
RUNNING = 0
CONVERGED = 1
STOPPED = 2  # By the iteration limit, a stall, a collapsed trust region or overflow.
INFEASIBLE = 3  # The initial point is out of bounds, or its value or a derivative is not finite.
PRUNED = 4  # The run was not going to reach the pruning threshold.

# Columns of row 0. `maximize_batch` returns the first four.
STATUS = 0
VALUE = 1  # The objective at POINT.
RECENT_IMPROVEMENT = 2  # The increase in VALUE over the previous and current segments of the path.
PREDICTED_IMPROVEMENT = 3  # The increase that the quadratic model still predicts.
ITERATION_COUNT = 4
RADIUS = 5  # Of the trust region.
TRIAL_PREDICTION = 6  # The predicted improvement of the trial step.
STEP_LENGTH = 7
NEWTON_MULTIPLE = 8  # The trial step as a multiple of the Newton step, or 0 for a damped step.
STALL_COUNT = 9  # Iterations with negligible improvement since the last significant one.
CORRECTION_COUNT = 10  # Second-order corrections applied to the trial step.
DECREMENT = 11  # The squared Newton decrement at the last convergence test.
LOG_DETERMINANT = 12  # Of the negative Hessian at the last convergence test.
PREVIOUS_SEGMENT_VALUE = 13  # VALUE at the start of the previous segment of the path.
SEGMENT_VALUE = 14  # VALUE at the start of the current segment.
WINDOW_VALUE = 15  # VALUE at the start of the current progress window, for pruning.
WINDOW_IMPROVEMENT = 16  # The increase in VALUE over the previous progress window.
SCALAR_COUNT = 17

# Rows.
SE = 1  # After convergence, the square roots of the diagonal of the inverse negative Hessian, in parameter units.
RECENT_DISPLACEMENT = 2  # Over the previous and current segments of the path.
TOTAL_DISPLACEMENT = 3  # From the initial point.
SEGMENT_DISPLACEMENT = 4  # Over the current segment.
POINT = 5  # The parameter values of the last accepted iterate.
GRADIENT = 6
STEP = 7
ORIGIN = 8  # ORIGIN and UNIT define the transform of an unbounded parameter.
UNIT = 9
WORKSPACE = 10
# The negative Hessian (k rows), then its Cholesky factor (k rows).
# After convergence, the correlation matrix replaces the negative Hessian.
MATRIX = 11
