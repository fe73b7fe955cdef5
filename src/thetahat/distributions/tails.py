"""A family's log tail probabilities and their inverses, as matrices with a row for each row of parameters."""

import math

import numba
import numpy as np

from thetahat.compiler.abi import LANES, call_pointwise, cast_readonly, count_packed_derivatives
from thetahat.compiler.float_order import convert_ordered_bits
from thetahat.compiler.jit import compile_entry_point, compile_helper
from thetahat.compiler.special.instructions import from_bits, to_bits
from thetahat.core.arrays import Floats, Numbers, as_readonly_floats
from thetahat.distributions import probabilities
from thetahat.family import kernels
from thetahat.family.declaration import Family

MAX_QUANTILE_ITERATIONS = 200
# The rounding error of a sum of probabilities must not move a quantile to the next count.
DISCRETE_LOG_TAIL_TOLERANCE = 1e-13
_NEWTON_TOLERANCE = 1e-9  # In the log tail. One more Newton step then reaches full precision.
# Newton's method is tried where the error in the log tail is below this, plus this fraction of the target.
_MAX_NEWTON_ERROR = 0.5
_MAX_RELATIVE_NEWTON_ERROR = 0.1
_BISECTION_PERIOD = 8  # At least one step in this many is a bisection, which guarantees convergence.
_MAX_EXPANSION_FACTOR = 1e20  # Of one step towards an infinite end.


def compute_log_tails(family: Family, theta: Floats, x: Floats, trials: Floats | float, upper: bool) -> Floats:
    """log P(X > x) if `upper`, or else log P(X <= x). `x` and `trials` broadcast to the rows of `theta`."""
    shape = (len(theta), x.shape[-1])
    x, trials = np.broadcast_to(x, shape), np.broadcast_to(trials, shape)
    theta = np.array(theta, np.float64)
    if family.support.is_discrete:
        x = np.where(x >= trials, math.inf, np.floor(x))
    order = None
    if not family.log_sf:
        order = np.argsort(-x if _nests_in_descending_order(family, upper) else x)
        x, trials = np.take_along_axis(x, order, 1), np.take_along_axis(trials, order, 1)
    log_tails = _evaluate_log_tails(
        probabilities.get_kernel_addresses(family),
        theta,
        as_readonly_floats(x),
        as_readonly_floats(trials),
        upper,
        count_packed_derivatives(theta.shape[1]),
    )
    return log_tails if order is None else _undo_sorting(log_tails, order)


def compute_quantiles(
    family: Family, theta: Floats, log_tails: Floats, trials: Floats | float, upper: bool, hint: float
) -> Floats:
    """The least x at which `compute_log_tails` reaches each of `log_tails`. `hint` is a nearby quantile, or NaN."""
    log_tails, trials = map(np.atleast_2d, np.broadcast_arrays(log_tails, trials))
    theta = np.array(theta, np.float64)
    order = None
    if not family.log_sf and log_tails.shape[1] > 1:
        order = np.argsort(log_tails if _nests_in_descending_order(family, upper) == upper else -log_tails)
        log_tails, trials = np.take_along_axis(log_tails, order, 1), np.take_along_axis(trials, order, 1)
    # Newton's method needs the derivative of the CDF, which is a normalized density.
    can_use_newton = family.is_normalized and not family.support.is_discrete
    quantiles = _invert_log_tails(
        probabilities.get_kernel_addresses(family),
        kernels.get_pointwise_kernel(family, family.log_pdf).address if can_use_newton else 0,
        family.support.is_discrete,
        theta,
        np.column_stack(probabilities.compute_batch_support_bounds(family, theta)),
        as_readonly_floats(log_tails),
        as_readonly_floats(trials),
        upper,
        hint,
        count_packed_derivatives(theta.shape[1]),
    )
    return quantiles if order is None else _undo_sorting(quantiles, order)


def _nests_in_descending_order(family: Family, upper: bool) -> bool:
    """Whether the integrals for a tail nest when x descends. Quadrature then needs only the difference of each."""
    moving_end = probabilities.get_moving_end(family)
    return moving_end < 0 if moving_end else upper


def _undo_sorting(sorted_values: Floats, order: Numbers) -> Floats:
    values = np.empty(sorted_values.shape)
    np.put_along_axis(values, order, sorted_values, 1)
    return values


@compile_entry_point
def _evaluate_log_tails(
    addresses: Numbers, theta: Floats, x: Floats, trials: Floats, upper: bool, packed_size: int
) -> Floats:
    log_tails = np.empty(x.shape)
    derivatives = np.empty((x.shape[1], packed_size))
    infinite_ends = np.full(x.shape[1], math.inf if upper else -math.inf)
    for row in range(len(theta)):
        # The copies are writable, so that both callers share one compiled version of the function.
        _write_tails(addresses, theta[row], x[row].copy(), infinite_ends, trials[row].copy(), upper, derivatives)
        for column in range(x.shape[1]):
            if math.isnan(x[row, column]):
                log_tails[row, column] = math.nan
            else:
                log_tail = derivatives[column, 0]
                log_tails[row, column] = 0.0 if log_tail > 0.0 else log_tail
    return log_tails


@compile_entry_point
def _write_tails(
    addresses: Numbers, theta: Floats, x: Floats, infinite_ends: Floats, trials: Floats, upper: bool, out: Floats
) -> None:
    """Write the packed derivatives of the log-probability between each entry of `x` and its infinite end."""
    lower_bounds = cast_readonly(x if upper else infinite_ends)
    upper_bounds = cast_readonly(infinite_ends if upper else x)
    probabilities.write_interval_derivatives(addresses, theta, lower_bounds, upper_bounds, cast_readonly(trials), out)


@compile_entry_point
def _invert_log_tails(
    addresses: Numbers,
    log_pdf_kernel: int,
    is_discrete: bool,
    theta: Floats,
    support_bounds: Floats,
    all_targets: Floats,
    all_trials: Floats,
    upper: bool,
    hint: float,
    packed_size: int,
) -> Floats:
    """Newton's method, safeguarded by bisection of a bracket. Only bisection is used if `log_pdf_kernel` is 0.

    `all_targets` and `all_trials` have one row, or one for each row of `theta`. A row's targets are solved together.
    """
    target_count = all_targets.shape[1]
    sign = -1.0 if upper else 1.0
    slack = DISCRETE_LOG_TAIL_TOLERANCE if is_discrete else 0.0
    quantiles = np.empty((len(theta), target_count))
    derivatives = np.empty((target_count, packed_size))
    lanes = np.empty(packed_size * LANES)
    infinite_ends = np.full(target_count, -sign * math.inf)
    low, high = np.empty(target_count), np.empty(target_count)  # Each target's bracket.
    # The unconverged targets, compacted to the front: the column of each, its next point and its trials.
    columns, x, trials = np.empty(target_count, np.int64), np.empty(target_count), np.empty(target_count)
    for row in range(len(theta)):
        targets = all_targets[row % len(all_targets)]
        row_trials = all_trials[row % len(all_targets)]
        for column in range(target_count):
            low[column] = support_bounds[row, 0] - is_discrete
            high[column] = min(support_bounds[row, 1], row_trials[column])
            columns[column] = column
            trials[column] = row_trials[column]
            x[column] = hint if low[column] < hint < high[column] else _bisect(low[column], high[column], is_discrete)
        count = target_count
        for iteration in range(MAX_QUANTILE_ITERATIONS):
            _write_tails(addresses, theta[row], x[:count], infinite_ends[:count], trials[:count], upper, derivatives)
            may_use_newton = log_pdf_kernel != 0 and (iteration + 1) % _BISECTION_PERIOD != 0
            unconverged_count = 0
            for index in range(count):
                column = columns[index]
                point = x[index]
                log_tail = derivatives[index, 0]
                error = log_tail - targets[column]
                # A formula overflows to NaN only far from the median.
                if sign * error >= -slack or (math.isnan(log_tail) and point > 1.0):
                    high[column] = point
                else:
                    low[column] = point
                next_point = _bisect(low[column], high[column], is_discrete)
                quantiles[row, column] = high[column]
                if may_use_newton and abs(error) < _MAX_NEWTON_ERROR - _MAX_RELATIVE_NEWTON_ERROR * targets[column]:
                    call_pointwise(log_pdf_kernel, theta[row], (x[index:], trials[index:]), 1, lanes)
                    newton_point = point - sign * error * math.exp(log_tail - lanes[0])
                    if abs(error) < _NEWTON_TOLERANCE:
                        quantiles[row, column] = newton_point if low[column] <= newton_point <= high[column] else point
                        continue
                    if low[column] < newton_point < high[column]:
                        next_point = quantiles[row, column] = newton_point
                if low[column] < next_point < high[column]:
                    columns[unconverged_count] = column
                    x[unconverged_count] = next_point
                    trials[unconverged_count] = trials[index]
                    unconverged_count += 1
            count = unconverged_count
            if not count:
                break
    return quantiles


@compile_helper
def _bisect(low: float, high: float, is_discrete: bool) -> float:
    """The median of the floating-point numbers between `low` and `high`, so that 64 steps resolve any bracket."""
    low_key = convert_ordered_bits(numba.int64(to_bits(low)))
    high_key = convert_ordered_bits(numba.int64(to_bits(high)))
    middle = from_bits(convert_ordered_bits((low_key >> 1) + (high_key >> 1) + (low_key & high_key & 1)))
    # Approach an infinite end gradually, since formulas and quadrature are inaccurate at extreme values.
    if high == math.inf and low >= 1.0:
        middle = min(middle, low * min(4.0 * low, _MAX_EXPANSION_FACTOR))
    if low == -math.inf and high <= -1.0:
        middle = max(middle, high * min(-4.0 * high, _MAX_EXPANSION_FACTOR))
    return max(np.floor(middle), low + 1.0) if is_discrete else middle
