"""Each row's log-likelihood under a mixture: the log-sum-exp of its components' row terms and log-weights.

The gradient is the mean of the components' scores over the row's responsibilities. The Hessian is the mean of their
Hessians, which is the complete-data Hessian, plus the covariance of their scores (Louis's identity).
"""

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from thetahat.compiler.abi import STRIDE, count_packed_derivatives
from thetahat.compiler.jit import compile_entry_point
from thetahat.core.arrays import Floats, Numbers
from thetahat.data.blocks import CensoringType, ObservationBlock
from thetahat.distributions.mixture_parameters import (
    convert_logits_to_log_weights,
    list_parameter_slices,
    list_weight_indices,
)
from thetahat.family.declaration import Family
from thetahat.objectives import family_terms
from thetahat.objectives.mixture_reduction import MIN_LOG_RESPONSIBILITY
from thetahat.objectives.packed_derivatives import get_lower_triangle
from thetahat.objectives.row_terms import RowTerms


class _LogWeights(NamedTuple):
    """The logs of all the weights, with derivatives in the links of all but the last.

    Components are on the first axis and rows on the last. Either has length 1 where the entries do not depend on it.
    """

    values: Floats
    gradient: Floats
    hessian: Floats  # Its lower triangle.


class MixtureRowTerms(RowTerms):
    """`varying_mask` marks the entries of the mixture's theta that differ by row: all the weights, or none of them.

    The link of a constant weight is its logit. That of a varying weight is log(weight / last weight).
    """

    def __init__(self, components: Sequence[Family], block: ObservationBlock, varying_mask: Numbers) -> None:
        self._components = [
            _ComponentRowTerms(family, block, indices, varying_mask)
            for family, indices in zip(components, list_parameter_slices(components), strict=True)
        ]
        self._weight_indices = list_weight_indices(components)
        self._weight_hessian_indices = _list_hessian_indices(np.array(self._weight_indices), len(varying_mask))
        self._has_varying_weights = varying_mask[self._weight_indices].any()
        self._weight_link_indices = (np.cumsum(varying_mask) - 1)[self._weight_indices]
        self._is_complete_data = False

    def use_complete_data_hessian(self) -> Self:
        row_terms = copy.copy(self)
        row_terms._is_complete_data = True
        return row_terms

    def write_derivatives(self, theta: Floats, links: Floats, rows: slice, out: Floats) -> None:
        row_count = rows.stop - rows.start
        derivatives = out[:, :row_count]
        derivatives.fill(0.0)
        if self._has_varying_weights:
            log_weights = _differentiate_multinomial_logits(links[self._weight_link_indices, :row_count])
        elif theta[self._weight_indices].sum() < 1:
            log_weights = _differentiate_logits(theta[self._weight_indices])
        else:
            derivatives[0] = -math.inf
            return

        component_derivatives = [component.compute_derivatives(theta, links, rows) for component in self._components]
        log_joint = log_weights.values + [entries[0] for entries in component_derivatives]
        derivatives[0], responsibilities = _normalize_log_joint(log_joint)

        scores = np.zeros((len(self._components), len(theta), row_count))
        scores[:, self._weight_indices] = log_weights.gradient
        derivatives[self._weight_hessian_indices] = (responsibilities[:, None] * log_weights.hessian).sum(axis=0)
        for j, (component, entries) in enumerate(zip(self._components, component_derivatives, strict=True)):
            # Where a component has no responsibility, its derivatives may be infinite or NaN.
            entries = np.where(responsibilities[j] > 0, entries[1:], 0.0)
            scores[j, component.indices] = entries[: component.parameter_count]
            derivatives[component.hessian_indices] = responsibilities[j] * entries[component.parameter_count :]
        _accumulate_score_moments(scores, responsibilities, not self._is_complete_data, out)


class _ComponentRowTerms:
    """The row terms of the component whose parameters are at `indices` of the mixture's theta."""

    def __init__(self, family: Family, block: ObservationBlock, indices: slice, varying_mask: Numbers) -> None:
        self.indices = indices
        self.parameter_count = len(family.params)
        self.hessian_indices = _list_hessian_indices(np.arange(indices.start, indices.stop), len(varying_mask))
        varying_names = tuple(
            name for name, is_varying in zip(family.params, varying_mask[indices], strict=True) if is_varying
        )
        first_link = int(varying_mask[: indices.start].sum())
        self._link_indices = slice(first_link, first_link + len(varying_names))
        self._row_terms = family_terms.build_row_terms(family, block, varying_names)
        # A component's support may be narrower than the mixture's, and its density formula does not hold outside it.
        self._outside_support_mask = None
        if block.censoring_type is CensoringType.EXACT and not family.support.is_circular:
            self._outside_support_mask = (block.values < family.support.lower) | (block.values > family.support.upper)

    def compute_derivatives(self, theta: Floats, links: Floats, rows: slice) -> Floats:
        """The packed derivatives in the component's own links, with a column for each of `rows`."""
        buffer = np.empty((count_packed_derivatives(self.parameter_count), STRIDE))
        self._row_terms.write_derivatives(theta[self.indices], links[self._link_indices], rows, buffer)
        derivatives = buffer[:, : rows.stop - rows.start]
        if self._outside_support_mask is not None:
            # On an open end of the support a formula may be 0·log(0).
            derivatives[0, self._outside_support_mask[rows] | np.isnan(derivatives[0])] = -math.inf
        return derivatives


def _list_hessian_indices(indices: Numbers, parameter_count: int) -> Numbers:
    """Where the packed derivatives hold the lower triangle of the Hessian in the parameters at sorted `indices`."""
    rows, columns = (indices[axis] for axis in get_lower_triangle(len(indices)))
    return np.asarray(1 + parameter_count + rows * (rows + 1) // 2 + columns)


def _normalize_log_joint(log_joint: Floats) -> tuple[Floats, Floats]:
    """The log-sum-exp of each column, and the responsibilities."""
    max_log_joint = log_joint.max(axis=0)
    log_ratios = log_joint - max_log_joint
    ratios = np.exp(log_ratios, out=np.zeros(log_ratios.shape), where=log_ratios >= MIN_LOG_RESPONSIBILITY)
    totals = ratios.sum(axis=0)
    return max_log_joint + np.log(totals), ratios / totals


def _differentiate_multinomial_logits(logits: Floats) -> _LogWeights:
    """For `logits` with a column for each row. All the log-weights have the same Hessian."""
    log_weights = convert_logits_to_log_weights(logits)
    weights = np.exp(log_weights)
    leading = np.arange(len(logits))
    complements = (1 - np.eye(len(logits), len(weights))) @ weights  # Unlike 1 - weights, these do not cancel.
    gradient = np.repeat(-weights[None, :-1], len(weights), axis=0)
    gradient[leading, leading] = complements
    rows, columns = get_lower_triangle(len(logits))
    hessian = weights[rows] * weights[columns]
    hessian[rows == columns] = -weights[:-1] * complements
    return _LogWeights(log_weights, gradient, hessian[None])


def _differentiate_logits(weights: Floats) -> _LogWeights:
    """For the constant `weights` of all components but the last, each with its own logit link."""
    leading = np.arange(len(weights))
    last_weight = 1 - weights.sum()
    weight_derivatives = weights * (1 - weights)
    last_gradient = -weight_derivatives / last_weight
    gradient = np.vstack([np.diag(1 - weights), last_gradient])
    hessian = np.zeros((len(weights) + 1, len(weights), len(weights)))
    hessian[leading, leading, leading] = -weight_derivatives
    hessian[-1] = np.diag(last_gradient * (1 - 2 * weights)) - np.outer(last_gradient, last_gradient)
    rows, columns = get_lower_triangle(len(weights))
    log_weights = np.log(np.append(weights, last_weight))
    return _LogWeights(log_weights[:, None], gradient[:, :, None], hessian[:, rows, columns, None])


@compile_entry_point
def _accumulate_score_moments(scores: Floats, responsibilities: Floats, include_covariance: bool, out: Floats) -> None:
    """Add the mean of `scores` over the components to the zero gradient in `out`, and their covariance to its Hessian.

    The axes of `scores` are component, parameter and row. It is overwritten.
    """
    component_count, parameter_count, row_count = scores.shape
    for j in range(component_count):
        for a in range(parameter_count):
            for row in range(row_count):
                out[1 + a, row] += responsibilities[j, row] * scores[j, a, row]
    if not include_covariance:
        return
    for j in range(component_count):
        index = 1 + parameter_count
        for a in range(parameter_count):
            for row in range(row_count):
                scores[j, a, row] -= out[1 + a, row]
            for b in range(a + 1):
                for row in range(row_count):
                    out[index, row] += responsibilities[j, row] * scores[j, a, row] * scores[j, b, row]
                index += 1
