"""The terms that need a family's interval probabilities or its total mass, which no single formula gives.

Their kernels are written by hand. They read the family from `constants`, which `get_family_constants` gives.
"""

import functools
import math
from typing import Any

import numba
import numpy as np

from thetahat.compiler.abi import LANES, cast_readonly, count_packed_derivatives
from thetahat.compiler.kernel import Kernel
from thetahat.compiler.quadrature.integrals import GEOMETRY_SIZE
from thetahat.compiler.quadrature.interval_probabilities import DESCRIPTOR_SIZE
from thetahat.compiler.quadrature.short_intervals import VALUES
from thetahat.core.arrays import Floats, as_readonly_floats
from thetahat.distributions import probabilities
from thetahat.family.declaration import Family
from thetahat.objectives.kernel_term import KernelTerm

# Ctrl-C waits for the compiled solver, so it takes no more rows of quadrature than this. Python's overhead for each
# iteration is negligible beside them.
_MAX_INTEGRATED_ROWS_IN_SOLVER = 100
_PARAMETER_COUNT, _PACKED_SIZE = DESCRIPTOR_SIZE, DESCRIPTOR_SIZE + 1  # Indices of `constants`.


class _FamilyKernelTerm(KernelTerm):
    def __init__(self, family: Family, columns: Floats, weights: Floats, row_count: int) -> None:
        super().__init__(row_count)
        self._family = family
        self._constants = get_family_constants(family)
        self._columns = as_readonly_floats(columns)
        self._weights = as_readonly_floats(weights)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The addresses in the constants are invalid in another process."""
        vars(self).update(state, _constants=get_family_constants(state["_family"]))


class IntervalTerm(_FamilyKernelTerm):
    """The weighted sum of log P(lower < X <= upper) over the pairs of `bounds`."""

    def __init__(self, family: Family, bounds: tuple[Floats, Floats], weights: Floats, trials: Floats | None) -> None:
        super().__init__(family, stack_interval_columns(bounds, trials), weights, len(weights))

    @property
    def _kernel(self) -> Kernel:
        return INTERVAL_KERNEL

    def build_call(self) -> list[int] | None:
        is_slow = not self._family.log_sf and self.row_count > _MAX_INTEGRATED_ROWS_IN_SOLVER
        return None if is_slow else super().build_call()


class NormalizerTerm(_FamilyKernelTerm):
    """-n log Z, where Z is the integral of an unnormalized density and `n` is the total weight of the exact rows."""

    def __init__(self, family: Family, n: float) -> None:
        super().__init__(family, np.empty((0, 1)), np.array([-n]), 0)

    @property
    def _kernel(self) -> Kernel:
        return _LOG_MASS_KERNEL


@functools.cache
def get_family_constants(family: Family) -> Floats:
    """Two equal rows, as `KernelTerm` needs. Each holds the bits of the family's descriptor and of two sizes."""
    sizes = len(family.params), count_packed_derivatives(len(family.params))
    return np.array([[*probabilities.get_kernel_addresses(family), *sizes]] * 2, np.int64).view(np.float64)


def stack_interval_columns(bounds: tuple[Floats, Floats], trials: Floats | None) -> Floats:
    """The `columns` of `INTERVAL_KERNEL`."""
    columns = np.empty((3, len(bounds[0])))
    columns[0], columns[1] = bounds
    columns[2] = math.inf if trials is None else trials
    return columns


def _sum_intervals(
    theta: Any, constants: Any, inputs: Any, weights: Any, columns: Any, stride: int, n: int, out: Any
) -> None:
    descriptor = numba.carray(constants, _PACKED_SIZE + 1).view(np.int64)
    values = cast_readonly(numba.carray(columns, 2 * stride + n))
    lower, upper, trials = values[:n], values[stride : stride + n], values[2 * stride :]
    derivatives = np.empty((n, descriptor[_PACKED_SIZE]))
    point = numba.carray(theta, descriptor[_PARAMETER_COUNT])
    probabilities.write_interval_derivatives(descriptor, point, lower, upper, trials, derivatives)
    for index in range(derivatives.shape[1]):
        total = 0.0
        for row in range(n):
            total += weights[row] * derivatives[row, index]
        out[index] = total


def _scale_log_mass(
    theta: Any, constants: Any, inputs: Any, weights: Any, columns: Any, stride: int, n: int, out: Any
) -> None:
    """The packed derivatives of the log of the total mass, times `weights[0]`."""
    descriptor = numba.carray(constants, _PACKED_SIZE + 1).view(np.int64)
    log_mass = numba.carray(out, descriptor[_PACKED_SIZE])
    geometry = np.empty(GEOMETRY_SIZE)
    scratch = np.empty((VALUES + len(log_mass), LANES))
    point = numba.carray(theta, descriptor[_PARAMETER_COUNT])
    probabilities.write_log_mass(descriptor, point, geometry, scratch, log_mass)
    for index in range(len(log_mass)):
        log_mass[index] *= weights[0]


INTERVAL_KERNEL = Kernel(_sum_intervals)
_LOG_MASS_KERNEL = Kernel(_scale_log_mass)
