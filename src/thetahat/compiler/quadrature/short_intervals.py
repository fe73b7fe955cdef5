"""The probability of a short interval, with its derivatives, by adaptive Gauss-Lobatto quadrature or summation."""

import math

import numpy as np
from numpy.polynomial import legendre

from thetahat.compiler.abi import LANES, call_pointwise
from thetahat.compiler.jit import compile_helper, compile_inlined
from thetahat.compiler.packed_derivatives import accumulate_log_sum
from thetahat.compiler.special import add_any_order, exp, select
from thetahat.core.arrays import Floats


def _build_lobatto_rule(node_count: int) -> tuple[Floats, Floats]:
    """Gauss-Lobatto nodes on [0, 1], and the matrix that maps values at the nodes to Legendre coefficients.

    The nodes include both endpoints, so a mode at an endpoint is not missed.
    """
    nodes = np.array([-1, *legendre.Legendre.basis(node_count - 1).deriv().roots().real, 1])
    return (1 + nodes) / 2, np.linalg.inv(legendre.legvander(nodes, node_count - 1))


_NODE_COUNT = 16  # A multiple of the SIMD width on any CPU.
_NODES, (_WEIGHTS, *_, _EVEN_ERROR, _ODD_ERROR) = _build_lobatto_rule(_NODE_COUNT)
# This bounds the last two Legendre coefficients. The rule's own error is about their square.
_TOLERANCE = 1e-8
NEGLIGIBLE_LOG_RATIO = -45.0  # A term this far below the log of a sum does not change the sum.
_RELATIVE_ROUNDING = 1e-14  # Of the nodes and the log-density.
_MIN_LOG_MASS = -600.0  # Smaller relative masses are flushed to zero.
_MAX_PANELS = 400
# Past that count, bisection continues only for a smooth oscillation: while every panel is resolved above this width.
_MIN_OSCILLATION_PANEL_FRACTION = 2.0**-15

# Rows of `scratch`. LEFT and RIGHT are the stack of pending panels. The kernel's packed derivatives start at VALUES.
# The first entry of LOG_ERROR accumulates the estimated error of unresolved panels.
POINTS, TRIALS, MASSES, LEFT, RIGHT, LOG_ERROR, VALUES = range(7)


@compile_helper
def record_error(scratch: Floats, log_error: float) -> None:
    """Add exp(log_error) to the accumulated error estimate."""
    scratch[LOG_ERROR, 0] = np.logaddexp(scratch[LOG_ERROR, 0], log_error)


@compile_helper
def add_masses(
    log_pdf: int, theta: Floats, lower: float, upper: float, scratch: Floats, term: Floats, total: Floats
) -> None:
    """Add the masses of the integers in (lower, upper] to `total`, by direct summation."""
    for offset in range(0, int(upper - lower), LANES):
        count = min(int(upper - lower) - offset, LANES)
        for node in range(count):
            scratch[POINTS, node] = lower + (1.0 + offset + node)
        _sum_masses(scratch, count, evaluate_density(log_pdf, theta, count, scratch), len(theta), term)
        accumulate_log_sum(total, term, 1.0, len(theta))


@compile_helper
def add_panel(
    log_pdf: int, theta: Floats, start: float, stop: float, scratch: Floats, term: Floats, total: Floats
) -> bool:
    """Add the integral between `start` and `stop`, in either order, to `total`. Returns False if it was negligible.

    Adaptive bisection processes the denser half first, so that the other half can often be skipped.
    """
    node_count = _NODE_COUNT
    is_significant = False
    is_smooth = True
    scratch[LEFT, 0], scratch[RIGHT, 0] = start, stop
    stack_size = 1
    panel_count = 0
    while stack_size:
        stack_size -= 1
        panel_count += 1
        left, right = scratch[LEFT, stack_size], scratch[RIGHT, stack_size]
        is_smooth &= abs(right - left) > _MIN_OSCILLATION_PANEL_FRACTION * abs(stop - start)
        for node in range(node_count):
            scratch[POINTS, node] = left + (right - left) * _NODES[node]
        max_log_density = evaluate_density(log_pdf, theta, node_count, scratch)
        log_scale = max_log_density + math.log(abs(right - left))
        if not log_scale > total[0] + NEGLIGIBLE_LOG_RATIO:
            continue
        is_significant = True
        estimate = even_error = odd_error = 0.0
        for node in range(node_count):
            mass = scratch[MASSES, node]
            even_error = add_any_order(even_error, _EVEN_ERROR[node] * mass)
            odd_error = add_any_order(odd_error, _ODD_ERROR[node] * mass)
            scratch[MASSES, node] = mass * _WEIGHTS[node]
            estimate = add_any_order(estimate, mass * _WEIGHTS[node])
        rounding = _RELATIVE_ROUNDING * (abs(left) / abs(right - left) + abs(max_log_density))
        excess_error = abs(even_error) + abs(odd_error) - (_TOLERANCE + rounding) * estimate
        is_unresolved = excess_error > 0.0 and excess_error > _TOLERANCE**1.5 * math.exp(total[0] - log_scale)
        if is_unresolved and stack_size + 2 <= LANES and (panel_count < _MAX_PANELS or is_smooth):
            if scratch[MASSES, 0] > scratch[MASSES, node_count - 1]:
                left, right = right, left
            middle = 0.5 * (left + right)
            scratch[LEFT, stack_size], scratch[RIGHT, stack_size] = left, middle
            scratch[LEFT, stack_size + 1], scratch[RIGHT, stack_size + 1] = middle, right
            stack_size += 2
        else:
            if is_unresolved:
                record_error(scratch, log_scale + math.log(excess_error))
            _sum_masses(scratch, node_count, log_scale, len(theta), term)
            accumulate_log_sum(total, term, 1.0, len(theta))
    return is_significant


@compile_inlined
def evaluate_log_density(log_pdf: int, theta: Floats, count: int, scratch: Floats) -> float:
    """Evaluate the kernel at `count` POINTS, and return the largest log-density."""
    call_pointwise(log_pdf, theta, (scratch[POINTS], scratch[TRIALS]), count, scratch[VALUES])
    max_log_density = -math.inf
    log_densities = scratch[VALUES]
    for node in range(count):
        max_log_density = select(log_densities[node] > max_log_density, log_densities[node], max_log_density)
    return max_log_density


@compile_inlined
def evaluate_density(log_pdf: int, theta: Floats, count: int, scratch: Floats) -> float:
    """As `evaluate_log_density`, and set MASSES to the densities relative to the largest."""
    max_log_density = evaluate_log_density(log_pdf, theta, count, scratch)
    log_densities = scratch[VALUES]
    masses = scratch[MASSES]
    for node in range(count):
        log_ratio = log_densities[node] - max_log_density
        masses[node] = select(log_ratio > _MIN_LOG_MASS, exp(select(log_ratio > _MIN_LOG_MASS, log_ratio, 0.0)), 0.0)
    return max_log_density


@compile_inlined
def _sum_masses(scratch: Floats, count: int, log_scale: float, parameter_count: int, term: Floats) -> None:
    """Write the packed derivatives of log(exp(log_scale)·sum(MASSES)) to `term`.

    The gradient is the mean score, and the Hessian is the mean Hessian plus the covariance of the scores.
    """
    masses = scratch[MASSES]
    total_mass = 0.0
    index = parameter_count
    for node in range(count):
        total_mass = add_any_order(total_mass, masses[node])
    term[0] = log_scale + math.log(total_mass)
    inverse_mass = 1.0 / total_mass
    for i in range(1, parameter_count + 1):
        scores = scratch[VALUES + i]
        weighted_sum = 0.0
        for node in range(count):
            weighted_sum = add_any_order(weighted_sum, select(masses[node] > 0.0, masses[node] * scores[node], 0.0))
        term[i] = inverse_mass * weighted_sum
        for j in range(1, i + 1):
            index += 1
            other_scores = scratch[VALUES + j]
            hessian_entries = scratch[VALUES + index]
            weighted_sum = 0.0
            for node in range(count):
                second_moment = hessian_entries[node] + (scores[node] - term[i]) * (other_scores[node] - term[j])
                weighted_sum = add_any_order(
                    weighted_sum, select(masses[node] > 0.0, masses[node] * second_moment, 0.0)
                )
            term[index] = inverse_mass * weighted_sum
