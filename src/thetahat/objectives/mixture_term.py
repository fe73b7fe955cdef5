"""A mixture's term: the derivatives of `MixtureReduction`, converted to weights that sum to 1 by the chain rule."""

import copy
import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from thetahat.compiler.abi import count_packed_derivatives
from thetahat.compiler.jit import compile_entry_point
from thetahat.core.arrays import Floats, Numbers
from thetahat.distributions.mixture_parameters import list_component_slices
from thetahat.family.declaration import Family, remove_ridge
from thetahat.objectives.mixture_reduction import MixtureReduction
from thetahat.objectives.term import Term
from thetahat.optimize.coordinates import get_packed_entry


class MixtureTerm(Term):
    """The weighted sum of a mixture's log-likelihood over exact values if `upper` is None, or else over intervals.

    theta has every mixing weight but the last, each with a logit link. The reduction takes the logs of all of them.
    """

    def __init__(
        self, components: Sequence[Family], lower: Floats, upper: Floats | None, weights: Floats, trials: Floats | None
    ) -> None:
        families = [remove_ridge(component) for component in components]
        self._reduction = MixtureReduction(families, lower, upper, weights, trials)
        self.row_count = self._reduction.row_count
        slices = list_component_slices(components)
        # The reduction's parameters are those of theta, with the last weight inserted before the last component's.
        self._weight_indices = np.array([indices.start for indices in slices])
        self._reduction_size = slices[-1].stop + 1

    def use_complete_data_hessian(self) -> Self:
        term = copy.copy(self)
        term._reduction = self._reduction.use_complete_data_hessian()
        return term

    def accumulate_derivatives(self, theta: Floats, active_mask: Numbers, out: Floats) -> None:
        active_indices = np.flatnonzero(active_mask)
        reduction_theta = np.empty((len(active_indices), self._reduction_size))
        is_feasible = np.empty(len(active_indices), np.bool_)
        active_theta = theta[active_indices]
        _take_log_weights(active_theta, self._weight_indices, reduction_theta, is_feasible)
        derivatives = np.zeros((1, len(active_indices), count_packed_derivatives(self._reduction_size)))
        with np.errstate(all="ignore"):
            self._reduction.accumulate_derivatives(reduction_theta, is_feasible, derivatives)
        derivatives[0, ~is_feasible, 0] = -np.inf
        _apply_chain_rule(active_theta, self._weight_indices, derivatives[0], active_indices, out[0])


@compile_entry_point
def _take_log_weights(theta: Floats, weight_indices: Numbers, reduction_theta: Floats, is_feasible: Numbers) -> None:
    """Write the reduction's parameters, and whether the last weight is positive."""
    last = weight_indices[-1]
    for row in range(len(theta)):
        for i in range(theta.shape[1]):
            reduction_theta[row, i + (i >= last)] = theta[row, i]
        leading_sum = 0.0
        for i in weight_indices[:-1]:
            reduction_theta[row, i] = math.log(theta[row, i])
            leading_sum += theta[row, i]
        reduction_theta[row, last] = math.log(1.0 - leading_sum)
        is_feasible[row] = leading_sum < 1.0


@compile_entry_point
def _apply_chain_rule(
    theta: Floats, weight_indices: Numbers, derivatives: Floats, out_indices: Numbers, out: Floats
) -> None:
    """Convert derivatives in the logs of all the weights to those in the logits of the leading ones, and add them.

    Entry i of theta moves its own entry of the reduction at the rate `slopes[i]`, and the log of the last weight at the
    rate `last_slopes[i]`. `curvatures[i]` is the part of the Hessian's diagonal that their second derivatives give.
    """
    k, last = theta.shape[1], weight_indices[-1]
    slopes, last_slopes, curvatures = np.ones(k), np.zeros(k), np.zeros(k)
    for row in range(len(theta)):
        source, total = derivatives[row], out[out_indices[row]]
        leading_sum, last_gradient = 0.0, source[1 + last]
        for i in weight_indices[:-1]:
            leading_sum += theta[row, i]
        for i in weight_indices[:-1]:
            weight = theta[row, i]
            slopes[i], last_slopes[i] = 1.0 - weight, -weight * (1.0 - weight) / (1.0 - leading_sum)
            curvatures[i] = last_gradient * last_slopes[i] * (1.0 - 2.0 * weight) - source[1 + i] * weight * slopes[i]
        last_hessian = get_packed_entry(k + 1, source, last, last) - last_gradient
        total[0] += source[0]
        index = k
        for i in range(k):
            source_i = i + (i >= last)
            total[1 + i] += slopes[i] * source[1 + source_i] + last_slopes[i] * last_gradient
            cross_entry = slopes[i] * get_packed_entry(k + 1, source, source_i, last) + last_slopes[i] * last_hessian
            for j in range(i + 1):
                source_j = j + (j >= last)
                entry = slopes[i] * get_packed_entry(k + 1, source, source_i, source_j)
                entry += last_slopes[i] * get_packed_entry(k + 1, source, last, source_j)
                index += 1
                total[index] += entry * slopes[j] + cross_entry * last_slopes[j]
            total[index] += curvatures[i]
