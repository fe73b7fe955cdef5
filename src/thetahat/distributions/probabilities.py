"""A family's compiled log-probabilities, row by row: of points, and of intervals that may be unbounded."""

import functools
import math
from typing import NamedTuple

import numpy as np

from thetahat.compiler.abi import LANES, call_pointwise, cast_readonly, count_packed_derivatives
from thetahat.compiler.jit import compile_entry_point
from thetahat.compiler.packed_derivatives import set_constant
from thetahat.compiler.quadrature import breakpoints, integrals
from thetahat.compiler.quadrature.integrals import (
    BREAKPOINT_COUNT,
    BREAKPOINT_WIDTHS,
    BREAKPOINTS,
    GEOMETRY_SIZE,
    SUPPORT_LOWER,
    SUPPORT_UPPER,
    TAIL_START,
    TEMPORARY_COUNT,
)
from thetahat.compiler.quadrature.interval_probabilities import (
    GEOMETRY,
    IS_DISCRETE,
    IS_NORMALIZED,
    LOG_PDF,
    LOG_SF,
    NEEDS_BREAKPOINTS,
    ROOT_FUNCTION_COUNT,
    ROOT_KERNEL,
    add_interval_probability,
    compute_from_density,
    compute_from_tails,
    plan_tails,
)
from thetahat.compiler.quadrature.short_intervals import LOG_ERROR, VALUES
from thetahat.core.arrays import Floats, Numbers, as_readonly_floats
from thetahat.family import kernels
from thetahat.family.declaration import Family

MASS_TOLERANCE = 1e-6  # How far from 1 the computed integral of a density may be.
_MAX_ERROR_ESTIMATE = 1e-5  # Relative. The estimate exceeds the error, usually by orders of magnitude.


class Breakpoints(NamedTuple):
    """Where quadrature splits a typed density."""

    points: Floats  # Sorted.
    widths: Floats  # The scale on which the density varies at each point.
    tail_start: float  # The distance beyond the points at which the tails start.


@functools.cache
def get_kernel_addresses(family: Family, include_tails: bool = True) -> Numbers:
    """The table of kernel addresses and flags that represents a family in compiled code. A missing kernel is 0."""
    formulas = (family.log_pdf, family.log_sf, family.log_cdf) if include_tails else (family.log_pdf, None, None)
    addresses = [kernels.get_pointwise_kernel(family, formula).address if formula else 0 for formula in formulas]
    needs_breakpoints = family.quadrature_location_scale is None
    flags = (family.support.is_discrete, needs_breakpoints, family.is_normalized, get_moving_end(family))
    root_address = root_function_count = 0
    if needs_breakpoints:
        root_kernel, root_function_count = kernels.get_root_functions(family)
        root_address = root_kernel.address
    geometry_address = kernels.get_structure(family).geometry.address
    return np.array([geometry_address, *addresses, *flags, root_address, root_function_count], np.int64)


def get_moving_end(family: Family) -> int:
    """-1 if only the lower end of a continuous support depends on the parameters, 1 if only the upper, or else 0."""
    return 0 if family.support.is_discrete else bool(family.upper_end) - bool(family.lower_end)


def as_trials_array(trials: Floats | None, row_count: int) -> Floats:
    """Each row's number of trials as compiled code takes it: infinite if there is none."""
    return as_readonly_floats(np.full(row_count, math.inf) if trials is None else trials)


def compute_support_bounds(family: Family, theta: Floats) -> tuple[float, float]:
    """The lower and the upper end of the support at one row of parameters."""
    lower, upper = compute_batch_support_bounds(family, theta[None])
    return lower.item(), upper.item()


def compute_batch_support_bounds(family: Family, theta: Floats) -> tuple[Floats, Floats]:
    """The lower and the upper end of the support at each row of `theta`."""
    geometries = _evaluate_geometries(kernels.get_structure(family).geometry.address, np.array(theta, np.float64))
    return geometries[:, SUPPORT_LOWER], geometries[:, SUPPORT_UPPER]


def compute_breakpoint_values(moving_breakpoint: kernels.Breakpoint, x: Floats) -> Floats:
    """The values of the breakpoint's parameter at which the breakpoint equals each entry of `x`."""
    if moving_breakpoint.value is None:
        return x
    points = as_readonly_floats(x[None])
    return np.asarray(_evaluate_pointwise(moving_breakpoint.value.address, np.empty((1, 0)), points, points)[0])


def compute_log_densities(family: Family, theta: Floats, x: Floats, trials: Floats | float) -> Floats:
    """The normalized `log_pdf` formula, even outside the support. `x` and `trials` broadcast to the rows of `theta`."""
    shape = (len(theta), x.shape[-1])
    x = as_readonly_floats(np.broadcast_to(x, shape))
    trials = as_readonly_floats(np.broadcast_to(trials, shape))
    theta = np.array(theta, np.float64)
    kernel = kernels.get_pointwise_kernel(family, family.log_pdf).address
    log_pdf = _evaluate_pointwise(kernel, theta, x, trials)
    if family.is_normalized:
        return log_pdf
    log_masses: Floats = np.array([[compute_log_mass(family, row)[0]] for row in theta])
    return log_pdf - log_masses


def compute_supported_log_densities(family: Family, theta: Floats, x: Floats, trials: Floats | float) -> Floats:
    """As `compute_log_densities`, but minus infinity outside the support."""
    log_pdf = compute_log_densities(family, theta, x, trials)
    lower, upper = compute_batch_support_bounds(family, theta)
    is_outside = np.isnan(log_pdf) & ~np.isnan(x)  # On an open end of the support a formula may be 0·log(0).
    if not family.support.is_circular:
        is_outside |= (x < lower[:, None]) | (x > upper[:, None])
    if family.support.is_discrete:
        is_outside |= x > np.floor(x)
    if family.trials_name:
        is_outside |= x > trials
    return np.where(is_outside, -math.inf, log_pdf)


def compute_interval_derivatives(
    family: Family, theta: Floats, bounds: tuple[Floats, Floats], trials: Floats
) -> Floats:
    """The packed derivatives of log P(lower < X <= upper) for each pair of `bounds`, at one row of parameters."""
    lower, upper, trials = map(as_readonly_floats, (*bounds, trials))
    derivatives = np.empty((len(lower), count_packed_derivatives(len(theta))))
    write_interval_derivatives(get_kernel_addresses(family), theta, lower, upper, trials, derivatives)
    return derivatives


def compute_rowwise_interval_derivatives(
    family: Family, theta: Floats, bounds: tuple[Floats, Floats], trials: Floats
) -> Floats:
    """As `compute_interval_derivatives`, with a row of `theta` for each pair of `bounds`."""
    lower, upper, trials = map(as_readonly_floats, (*bounds, trials))
    derivatives = np.empty((len(lower), count_packed_derivatives(theta.shape[1])))
    _write_rowwise_interval_derivatives(get_kernel_addresses(family), theta, lower, upper, trials, derivatives)
    return derivatives


def compute_log_mass(family: Family, theta: Floats) -> Floats:
    """The packed derivatives of the log of the density formula's integral over the support. NaN if it is unreliable."""
    log_mass, _ = _integrate_support(family, theta)
    return log_mass


def find_breakpoints(family: Family, theta: Floats) -> Breakpoints:
    _, geometry = _integrate_support(family, theta)
    count = int(geometry[BREAKPOINT_COUNT])
    return Breakpoints(geometry[BREAKPOINTS:][:count], geometry[BREAKPOINT_WIDTHS:][:count], geometry.item(TAIL_START))


def _integrate_support(family: Family, theta: Floats) -> tuple[Floats, Floats]:
    """The packed derivatives of the log of the integral, and the geometry that the quadrature used."""
    log_mass = np.empty(count_packed_derivatives(len(theta)))
    geometry = np.empty(GEOMETRY_SIZE)
    scratch = np.empty((VALUES + len(log_mass), LANES))
    write_log_mass(get_kernel_addresses(family), theta, geometry, scratch, log_mass)
    return log_mass, geometry


@compile_entry_point
def write_interval_derivatives(
    addresses: Numbers, theta: Floats, lower: Floats, upper: Floats, trials: Floats, out: Floats
) -> None:
    """Write the packed derivatives of log P(lower < X <= upper) to each row of `out`.

    `addresses` comes from `get_kernel_addresses`. Without tail formulas, the density is integrated.
    """
    packed_size = out.shape[1]
    geometry = np.empty(GEOMETRY_SIZE if addresses[NEEDS_BREAKPOINTS] else BREAKPOINTS)
    scratch = np.empty((VALUES + packed_size, LANES))
    geometry[TAIL_START] = 0.0
    call_pointwise(addresses[GEOMETRY], theta, (), 0, geometry)
    if addresses[LOG_SF]:
        plan = np.empty((3, LANES))
        tail_derivatives = np.empty((LANES, packed_size))
        for start in range(0, len(lower), LANES):
            rows = slice(start, start + LANES)
            plan_tails(
                geometry[SUPPORT_LOWER] - addresses[IS_DISCRETE],
                geometry[SUPPORT_UPPER],
                lower[rows],
                upper[rows],
                plan,
                out[rows],
            )
            compute_from_tails(addresses, theta, plan, trials[rows], scratch, tail_derivatives, out[rows])
        return
    log_mass = np.zeros(packed_size)
    partial_sums = np.empty((TEMPORARY_COUNT + 1, packed_size))
    if addresses[NEEDS_BREAKPOINTS]:
        write_log_mass(addresses, theta, geometry, scratch, log_mass)
        if addresses[IS_NORMALIZED]:  # A total other than 1 means that the quadrature missed some of the mass.
            set_constant(log_mass, 0.0 if abs(log_mass[0]) < MASS_TOLERANCE else math.nan)
    compute_from_density(addresses, theta, lower, upper, trials, geometry, log_mass, scratch, partial_sums, out)


@compile_entry_point
def write_tail_derivatives(addresses: Numbers, theta: Floats, x: Floats, upper: bool, out: Floats) -> None:
    """As `write_interval_derivatives`, for log P(X > x) if `upper` or else log P(X <= x), without trials."""
    minus_infinity = cast_readonly(np.full(len(x), -math.inf))
    infinity = cast_readonly(np.full(len(x), math.inf))
    lower_bounds = x if upper else minus_infinity
    upper_bounds = infinity if upper else x
    write_interval_derivatives(addresses, theta, lower_bounds, upper_bounds, infinity, out)


@compile_entry_point
def _write_rowwise_interval_derivatives(
    addresses: Numbers, theta: Floats, lower: Floats, upper: Floats, trials: Floats, out: Floats
) -> None:
    for row in range(len(theta)):
        rows = slice(row, row + 1)
        write_interval_derivatives(addresses, theta[row], lower[rows], upper[rows], trials[rows], out[rows])


@compile_entry_point
def write_log_mass(addresses: Numbers, theta: Floats, geometry: Floats, scratch: Floats, log_mass: Floats) -> None:
    """Find the density's breakpoints, which are written to `geometry`, and integrate it over the support."""
    call_pointwise(addresses[GEOMETRY], theta, (), 0, geometry)
    integrals.locate_mode(addresses[LOG_PDF], theta, geometry, scratch)
    geometry[TAIL_START] = geometry[BREAKPOINT_COUNT] = 0.0
    root_kernel, function_count = addresses[ROOT_KERNEL], addresses[ROOT_FUNCTION_COUNT]
    if not breakpoints.find_breakpoints(addresses[LOG_PDF], root_kernel, function_count, theta, geometry, scratch):
        set_constant(log_mass, math.nan)
        return
    set_constant(log_mass, -math.inf)
    scratch[LOG_ERROR, 0] = -math.inf
    lower = geometry[SUPPORT_LOWER] - addresses[IS_DISCRETE]  # An interval excludes its lower bound.
    partial_sums = np.empty((TEMPORARY_COUNT, len(log_mass)))
    add_interval_probability(
        addresses, theta, lower, geometry[SUPPORT_UPPER], geometry, scratch, partial_sums, log_mass
    )
    # A total of 1 verifies the integral of a normalized density, whatever the error estimate.
    is_verified = addresses[IS_NORMALIZED] != 0 and abs(log_mass[0]) < 10 * MASS_TOLERANCE
    if not is_verified and scratch[LOG_ERROR, 0] > log_mass[0] + math.log(_MAX_ERROR_ESTIMATE):
        set_constant(log_mass, math.nan)


@compile_entry_point
def _evaluate_geometries(kernel: int, theta: Floats) -> Floats:
    """For each row of `theta`: the ends of the support, and the density's center and width."""
    geometries = np.empty((len(theta), 4))
    for row in range(len(theta)):
        call_pointwise(kernel, theta[row], (), 0, geometries[row])
    return geometries


@compile_entry_point
def _evaluate_pointwise(kernel: int, theta: Floats, x: Floats, trials: Floats) -> Floats:
    """A pointwise kernel's value at each entry of `x`, which has a row for each row of `theta`."""
    values = np.empty(x.shape)
    parameter_count = theta.shape[1]
    lanes = np.empty((parameter_count + 1) * (parameter_count + 2) // 2 * LANES)
    for row in range(len(theta)):
        for start in range(0, x.shape[1], LANES):
            count = min(LANES, x.shape[1] - start)
            call_pointwise(kernel, theta[row], (x[row, start:], trials[row, start:]), count, lanes)
            for lane in range(count):
                values[row, start + lane] = lanes[lane]
    return values
