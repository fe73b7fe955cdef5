"""Interval probabilities, by a difference of tail probabilities or by integrating or summing the density."""

import math

from thetahat.compiler.abi import call_pointwise
from thetahat.compiler.jit import compile_helper
from thetahat.compiler.packed_derivatives import accumulate_log_sum, copy_derivatives, fill, set_constant
from thetahat.compiler.quadrature import integrals, short_intervals
from thetahat.compiler.quadrature.integrals import SUPPORT_LOWER, SUPPORT_UPPER, TEMPORARY_COUNT
from thetahat.compiler.quadrature.short_intervals import POINTS, TRIALS, VALUES
from thetahat.core.arrays import Floats, Numbers

# The entries of `descriptor`, the integer array that describes a family to compiled code: kernel addresses and flags.
# NEEDS_BREAKPOINTS means that breakpoints must be searched for. VARIABLE_BOUND is -1 or 1 if the support's lower or
# upper bound depends on the parameters.
DESCRIPTOR_SIZE = 10
(
    GEOMETRY,
    LOG_PDF,
    LOG_SF,
    LOG_CDF,
    IS_DISCRETE,
    NEEDS_BREAKPOINTS,
    IS_NORMALIZED,
    VARIABLE_BOUND,
    ROOT_KERNEL,
    ROOT_FUNCTION_COUNT,
) = range(DESCRIPTOR_SIZE)
_LOW, _HIGH, _TAIL = range(3)  # The rows of `plan`: each interval's endpoints, and LOG_SF, LOG_CDF or 0.
_LOG_HALF = math.log(0.5)
_MAX_SUMMED_MASSES = 1000  # A longer discrete interval is never summed directly.
_CANCELLATION_TOLERANCE = 1e-4  # Two log tails with a smaller relative difference cancel.
_MAX_LOG_PROBABILITY = -1e-300  # Keeps a complement positive.


@compile_helper
def add_interval_probability(
    descriptor: Numbers,
    theta: Floats,
    low: float,
    high: float,
    geometry: Floats,
    scratch: Floats,
    temporaries: Floats,
    total: Floats,
) -> None:
    """Add the probability of (low, high] to `total`, by the summation or quadrature that suits the family."""
    if descriptor[NEEDS_BREAKPOINTS]:
        is_discrete = descriptor[IS_DISCRETE] != 0
        integrals.add_between_breakpoints(
            descriptor[LOG_PDF], is_discrete, theta, low, high, geometry, scratch, temporaries, total
        )
    elif low < high and descriptor[IS_DISCRETE]:
        integrals.add_sum(descriptor[LOG_PDF], theta, low, high, geometry, scratch, temporaries, total)
    elif low < high:
        integrals.add_integral(descriptor[LOG_PDF], theta, low, high, geometry, scratch, temporaries, total)


@compile_helper
def compute_from_density(
    descriptor: Numbers,
    theta: Floats,
    lower: Floats,
    upper: Floats,
    trials: Floats,
    geometry: Floats,
    log_normalizer: Floats,
    scratch: Floats,
    temporaries: Floats,
    out: Floats,
) -> None:
    """Write the packed derivatives of each log P(lower < X <= upper) to `out`, by integrating or summing the density.

    `log_normalizer` holds the packed derivatives of the log of the density's total mass.
    """
    support_lower = geometry[SUPPORT_LOWER] - descriptor[IS_DISCRETE]
    support_upper = geometry[SUPPORT_UPPER]
    running_total = temporaries[TEMPORARY_COUNT]
    previous_low = previous_high = math.nan
    for row in range(len(lower)):
        low = max(lower[row], support_lower)
        high = min(upper[row], support_upper)
        total = out[row]
        if row == 0 or trials[row] != trials[row - 1]:
            fill(scratch[TRIALS], trials[row])
            previous_low = math.nan
        if not low < high or (low == support_lower and high == support_upper):
            set_constant(total, 0.0 if low < high else -math.inf)
            continue
        # An integral up to a parameter-dependent bound would lack that bound's derivatives, so use the complement.
        use_complement = (low == support_lower and descriptor[VARIABLE_BOUND] < 0) or (
            high == support_upper and descriptor[VARIABLE_BOUND] > 0
        )
        if use_complement:
            low, high = (high, support_upper) if low == support_lower else (support_lower, low)
        high = min(high, trials[row]) if descriptor[IS_DISCRETE] else high
        # Sorted intervals are nested, so only the part outside the previous interval needs integrating.
        start, stop = low, high
        if (high == previous_high and low <= previous_low) or (low == previous_low and high >= previous_high):
            start, stop = (low, previous_low) if high == previous_high else (previous_high, high)
        else:
            set_constant(running_total, -math.inf)
        add_interval_probability(descriptor, theta, start, stop, geometry, scratch, temporaries, running_total)
        previous_low, previous_high = low, high
        for index in range(len(total)):
            total[index] = running_total[index] - log_normalizer[index]
        if use_complement:
            copy_derivatives(temporaries[0], total)
            temporaries[0, 0] = min(total[0], _MAX_LOG_PROBABILITY)
            set_constant(total, 0.0)
            accumulate_log_sum(total, temporaries[0], -1.0, len(theta))


@compile_helper
def plan_tails(
    support_lower: float, support_upper: float, lower: Floats, upper: Floats, plan: Floats, out: Floats
) -> None:
    """Fill `plan` with each interval's endpoints and the tail function to try first.

    An endpoint at or beyond the support becomes infinite. An interval of probability 0 or 1 gets tail 0, and its result
    is written to `out`.
    """
    for row in range(len(lower)):
        low, high = max(lower[row], support_lower), min(upper[row], support_upper)
        plan[_LOW, row] = -math.inf if low == support_lower else low
        plan[_HIGH, row] = math.inf if high == support_upper else high
        plan[_TAIL, row] = LOG_CDF if low == support_lower else LOG_SF
        if not low < high or (low == support_lower and high == support_upper):
            plan[_TAIL, row] = 0
            set_constant(out[row], 0.0 if low < high else -math.inf)


@compile_helper
def compute_from_tails(
    descriptor: Numbers, theta: Floats, plan: Floats, trials: Floats, scratch: Floats, subtrahends: Floats, out: Floats
) -> None:
    """Write the packed derivatives of each planned interval's log-probability to `out`, as a difference of two tails.

    It uses the survival function or the CDF, whichever is smaller and therefore more precise.
    """
    lows = plan[_LOW]
    highs = plan[_HIGH]
    tails = plan[_TAIL, : len(trials)]
    _evaluate_tail(descriptor, LOG_SF, theta, tails, lows, trials, scratch, out)
    for row in range(len(tails)):
        if tails[row] and highs[row] < math.inf and (lows[row] == -math.inf or out[row, 0] > _LOG_HALF):
            tails[row] = LOG_CDF
    _evaluate_tail(descriptor, LOG_CDF, theta, tails, highs, trials, scratch, out)
    for row in range(len(tails)):
        tails[row] *= lows[row] > -math.inf and highs[row] < math.inf
    _evaluate_tail(descriptor, LOG_SF, theta, tails, highs, trials, scratch, subtrahends)
    _evaluate_tail(descriptor, LOG_CDF, theta, tails, lows, trials, scratch, subtrahends)
    for row in range(len(tails)):
        low = lows[row]
        high = highs[row]
        total = out[row]
        subtrahend = subtrahends[row]
        if not tails[row]:
            continue
        if not total[0] - subtrahend[0] < -_CANCELLATION_TOLERANCE * total[0] or (
            descriptor[IS_DISCRETE] and high - low > _MAX_SUMMED_MASSES
        ):
            accumulate_log_sum(total, subtrahend, -1.0, len(theta))
            continue
        # The tails cancel, so integrate or sum the density instead.
        set_constant(total, -math.inf)
        fill(scratch[TRIALS], trials[row])
        if descriptor[IS_DISCRETE]:
            short_intervals.add_masses(descriptor[LOG_PDF], theta, low, high, scratch, subtrahend, total)
        else:
            short_intervals.add_panel(descriptor[LOG_PDF], theta, low, high, scratch, subtrahend, total)


@compile_helper
def _evaluate_tail(
    descriptor: Numbers,
    tail: int,
    theta: Floats,
    tails: Floats,
    x: Floats,
    trials: Floats,
    scratch: Floats,
    out: Floats,
) -> None:
    """Evaluate `tail` at `x` for the rows whose entry of `tails` selects it, in one vectorised kernel call."""
    count = 0
    for row in range(len(tails)):
        scratch[POINTS, count], scratch[TRIALS, count] = x[row], trials[row]
        count += tails[row] == tail
    if count:
        call_pointwise(descriptor[tail], theta, (scratch[POINTS], scratch[TRIALS]), count, scratch[VALUES])
    count = 0
    for row in range(len(tails)):
        if tails[row] == tail:
            for index in range(out.shape[1]):
                out[row, index] = scratch[VALUES + index, count]
            count += 1
