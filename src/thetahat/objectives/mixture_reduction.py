"""The compiled log-sum-exp over a mixture's components, summed over rows, with its gradient and Hessian.

Its parameters are, for each component in turn, the log of its weight and then its own parameters. The weights are
unconstrained here.
"""

import copy
import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from thetahat.compiler import special
from thetahat.compiler.abi import LANES, call_pointwise, count_packed_derivatives
from thetahat.compiler.jit import compile_entry_point, compile_helper
from thetahat.compiler.quadrature.interval_probabilities import GEOMETRY, LOG_PDF
from thetahat.compiler.special.instructions import select
from thetahat.core.arrays import Floats, Numbers, as_readonly_floats
from thetahat.data.array_scans import BLOCK_SIZE
from thetahat.distributions import probabilities
from thetahat.family.declaration import Family
from thetahat.objectives.term import ChunkedTerm

# A responsibility whose log is lower counts as 0: subnormal numbers are slow, and its derivatives may overflow.
MIN_LOG_RESPONSIBILITY = -300.0
_BATCH_SIZE = 8 * LANES  # The rows whose derivatives are in memory at once.
_RELATIVE_COST_PER_COMPONENT = 4  # Compared with a single family's term.


class MixtureReduction(ChunkedTerm):
    """The rows are the exact values `lower` if `upper` is None, and otherwise intervals."""

    def __init__(
        self, components: Sequence[Family], lower: Floats, upper: Floats | None, weights: Floats, trials: Floats | None
    ) -> None:
        super().__init__(len(lower))
        self._seconds_per_evaluation *= _RELATIVE_COST_PER_COMPONENT * len(components)
        self._components = components
        self._is_exact = upper is None
        self._kernel_addresses = np.array(
            [probabilities.get_kernel_addresses(family, include_tails=not self._is_exact) for family in components]
        )
        # Component j has the parameters from `offsets[j]`, which is its log-weight, up to `offsets[j + 1]`.
        self._offsets = np.cumsum([0, *(len(family.params) + 1 for family in components)])
        self._row_arrays = (
            as_readonly_floats(lower),
            as_readonly_floats(lower[:0] if upper is None else upper),
            probabilities.as_trials_array(trials, len(lower)),
            as_readonly_floats(weights),
        )
        self._is_complete_data = False

    def use_complete_data_hessian(self) -> Self:
        term = copy.copy(self)
        term._is_complete_data = True
        return term

    def _accumulate_chunks(
        self, theta: Floats, active_mask: Numbers, start_chunk: int, stop_chunk: int, out: Floats
    ) -> None:
        _accumulate_mixture(
            self._kernel_addresses,
            self._offsets,
            theta,
            self._compute_log_normalizers(theta, active_mask),
            active_mask,
            *self._row_arrays,
            self._is_complete_data,
            start_chunk,
            stop_chunk,
            out,
        )

    def _compute_log_normalizers(self, theta: Floats, active_mask: Numbers) -> Floats:
        """For each problem and component, the packed derivatives of the log of the constant that its density omits."""
        max_parameter_count = int(np.diff(self._offsets).max()) - 1
        log_normalizers = np.zeros((len(theta), len(self._components), count_packed_derivatives(max_parameter_count)))
        for j, family in enumerate(self._components):
            if self._is_exact and not family.is_normalized:
                indices = slice(self._offsets[j] + 1, self._offsets[j + 1])
                for problem in np.flatnonzero(active_mask):
                    log_mass = probabilities.compute_log_mass(family, theta[problem, indices])
                    log_normalizers[problem, j, : len(log_mass)] = log_mass
        return log_normalizers


@compile_entry_point
def _accumulate_mixture(
    kernel_addresses: Numbers,
    offsets: Numbers,
    theta: Floats,
    log_normalizers: Floats,
    active_mask: Numbers,
    lower: Floats,
    upper: Floats,
    trials: Floats,
    weights: Floats,
    is_complete_data: bool,
    start_chunk: int,
    stop_chunk: int,
    out: Floats,
) -> None:
    max_packed_size = log_normalizers.shape[2]
    derivatives = np.empty((len(kernel_addresses), max_packed_size, _BATCH_SIZE))  # By component, entry and row.
    scores = np.empty((theta.shape[1], _BATCH_SIZE))  # The mixture's gradient in each row.
    lanes = np.empty((max_packed_size, LANES))
    geometry = np.empty(4)
    scratch = np.empty((2, _BATCH_SIZE))
    total = np.empty(out.shape[2])
    for chunk in range(start_chunk, stop_chunk):
        for problem in range(len(theta)):
            if not active_mask[problem]:
                continue
            total.fill(0.0)
            for start in range(chunk * BLOCK_SIZE, min((chunk + 1) * BLOCK_SIZE, len(lower)), _BATCH_SIZE):
                rows = slice(start, min(start + _BATCH_SIZE, len(lower)))
                for j in range(len(kernel_addresses)):
                    component_theta = theta[problem, offsets[j] + 1 : offsets[j + 1]]
                    packed_size = (len(component_theta) + 1) * (len(component_theta) + 2) // 2
                    if len(upper):
                        row_derivatives = np.empty((rows.stop - start, packed_size))
                        probabilities.write_interval_derivatives(
                            kernel_addresses[j],
                            component_theta,
                            lower[rows],
                            upper[rows],
                            trials[rows],
                            row_derivatives,
                        )
                        _write_transpose(row_derivatives, derivatives[j])
                    else:
                        _write_density_derivatives(
                            kernel_addresses[j],
                            component_theta,
                            log_normalizers[problem, j, :packed_size],
                            lower[rows],
                            trials[rows],
                            geometry,
                            lanes,
                            derivatives[j],
                        )
                row_weights = weights[rows]
                total[0] += _write_responsibilities(derivatives, offsets, theta[problem], row_weights, scores, scratch)
                _accumulate_mean_hessian(derivatives, offsets, row_weights, scores, scratch[0], total)
                _accumulate_scores(derivatives, offsets, row_weights, is_complete_data, scores, scratch[0], total)
            for index in range(len(total)):
                out[min(chunk, len(out) - 1), problem, index] += total[index]


@compile_helper
def _write_transpose(matrix: Floats, out: Floats) -> None:
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            out[column, row] = matrix[row, column]


@compile_helper
def _write_density_derivatives(
    kernel_addresses: Numbers,
    theta: Floats,
    log_normalizer: Floats,
    x: Floats,
    trials: Floats,
    geometry: Floats,
    lanes: Floats,
    out: Floats,
) -> None:
    """Write the packed derivatives of one component's log-density, with a column for each entry of `x`."""
    call_pointwise(kernel_addresses[GEOMETRY], theta, (), 0, geometry)
    for start in range(0, len(x), LANES):
        row_count = min(LANES, len(x) - start)
        call_pointwise(kernel_addresses[LOG_PDF], theta, (x[start:], trials[start:]), row_count, lanes)
        for index in range(len(log_normalizer)):
            source, target = lanes[index], out[index, start:]
            normalizer_entry = log_normalizer[index]
            for lane in range(LANES):
                target[lane] = source[lane] - normalizer_entry
    log_pdf = out[0]
    support_lower, support_upper = geometry[0], geometry[1]
    for row in range(len(x)):
        is_number = log_pdf[row] == log_pdf[row]
        is_in_support = (support_lower <= x[row]) & (x[row] <= support_upper) & is_number
        log_pdf[row] = select(is_in_support, log_pdf[row], -math.inf)


@compile_helper
def _write_responsibilities(
    derivatives: Floats, offsets: Numbers, theta: Floats, weights: Floats, scores: Floats, scratch: Floats
) -> float:
    """Write the responsibilities to `scores`, as the scores of the log-weights. Return the weighted log-likelihood."""
    max_log_joint, scaled_sum = scratch[0], scratch[1]
    row_count = len(weights)
    for row in range(row_count):
        max_log_joint[row] = -math.inf
        scaled_sum[row] = 0.0
    for j in range(len(derivatives)):
        log_joint = derivatives[j, 0]
        log_weight = theta[offsets[j]]
        for row in range(row_count):
            log_joint[row] += log_weight
            max_log_joint[row] = select(log_joint[row] > max_log_joint[row], log_joint[row], max_log_joint[row])
    for j in range(len(derivatives)):
        log_joint = derivatives[j, 0]
        responsibilities = scores[offsets[j]]
        for row in range(row_count):
            log_ratio = log_joint[row] - max_log_joint[row]
            is_negligible = log_ratio < MIN_LOG_RESPONSIBILITY
            responsibilities[row] = select(is_negligible, 0.0, special.exp(select(is_negligible, 0.0, log_ratio)))
            scaled_sum[row] += responsibilities[row]
    loglik = 0.0
    inverse_sum = scaled_sum  # It is overwritten in place.
    for row in range(row_count):
        loglik = special.add_any_order(loglik, weights[row] * (max_log_joint[row] + special.log(scaled_sum[row])))
        scaled_sum[row] = 1.0 / scaled_sum[row]
    for j in range(len(derivatives)):
        responsibilities = scores[offsets[j]]
        for row in range(row_count):
            responsibilities[row] *= inverse_sum[row]
    return loglik


@compile_helper
def _accumulate_mean_hessian(
    derivatives: Floats, offsets: Numbers, weights: Floats, scores: Floats, weighted: Floats, total: Floats
) -> None:
    """Add the components' Hessians, averaged over the responsibilities, to `total`, and complete `scores`.

    Each component's value in `derivatives` is replaced by 1, its derivative in its own log-weight.
    """
    row_count = len(weights)
    for j in range(len(derivatives)):
        offset = offsets[j]
        parameter_count = offsets[j + 1] - offset - 1
        component = derivatives[j]
        responsibilities = scores[offset]
        for index in range(1, (parameter_count + 1) * (parameter_count + 2) // 2):
            entries = component[index]
            for row in range(row_count):
                entries[row] = select(responsibilities[row] > 0.0, entries[row], 0.0)
        for row in range(row_count):
            weighted[row] = weights[row] * responsibilities[row]
            component[0, row] = 1.0
        for a in range(1, parameter_count + 1):
            component_score, mixture_score = component[a], scores[offset + a]
            for row in range(row_count):
                mixture_score[row] = responsibilities[row] * component_score[row]
            for b in range(1, a + 1):
                entries = component[parameter_count + a * (a - 1) // 2 + b]
                total[_get_hessian_index(len(scores), offset + a, offset + b)] += _dot(weighted, entries, row_count)


@compile_helper
def _accumulate_scores(
    derivatives: Floats,
    offsets: Numbers,
    weights: Floats,
    is_complete_data: bool,
    scores: Floats,
    weighted: Floats,
    total: Floats,
) -> None:
    """Add the gradient to `total`, and unless `is_complete_data` the covariance of the scores (Louis's identity)."""
    row_count = len(weights)
    j = 0  # The component of parameter a.
    for a in range(len(scores)):
        j += a == offsets[j + 1]
        score = scores[a]
        for row in range(row_count):
            weighted[row] = weights[row] * score[row]
        total[1 + a] += _dot(weighted, derivatives[j, 0], row_count)
        if is_complete_data:
            continue
        for b in range(a + 1):
            # The scores of different components have a product of 0.
            mean_product = _dot(weighted, derivatives[j, b - offsets[j]], row_count) if b >= offsets[j] else 0.0
            total[_get_hessian_index(len(scores), a, b)] += mean_product - _dot(weighted, scores[b], row_count)


@compile_helper
def _get_hessian_index(parameter_count: int, row: int, column: int) -> int:
    """The index of an entry of the Hessian's lower triangle among the packed derivatives."""
    return 1 + parameter_count + row * (row + 1) // 2 + column


@compile_helper
def _dot(a: Floats, b: Floats, length: int) -> float:
    total = 0.0
    for index in range(length):
        total = special.add_any_order(total, a[index] * b[index])
    return total
