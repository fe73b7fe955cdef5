"""A regression's term on many groups at once. Each problem of a batch reads the rows of one group."""

from collections.abc import Callable, Sequence

import numpy as np

from thetahat.compiler.abi import STRIDE, count_packed_derivatives
from thetahat.compiler.jit import compile_entry_point
from thetahat.core.arrays import Floats, Numbers, as_readonly_floats
from thetahat.core.domains import Domain
from thetahat.data.array_scans import BLOCK_SIZE
from thetahat.data.blocks import ObservationBlock
from thetahat.data.design.predictors import Predictor
from thetahat.objectives import family_terms
from thetahat.objectives.grouped_terms import GroupedTerm
from thetahat.objectives.row_terms import RowTerms


class GroupedRegressionTerm(GroupedTerm):
    """Rows of several groups are evaluated in one call, so every parameter of the response varies by row.

    Args:
        build_row_terms: Builds the terms of some rows, with all parameters varying.
        domains: Of the entries of theta.
        parameter_slices: For each parameter of the response, its entries of theta.
        predictors: For each parameter of the response, None if it is the same in all rows of a group.
    """

    def __init__(
        self,
        build_row_terms: Callable[[ObservationBlock], RowTerms],
        domains: Sequence[Domain],
        parameter_slices: list[slice],
        predictors: Sequence[Predictor | None],
        block: ObservationBlock,
    ) -> None:
        assert block.covariates is not None and block.group_offsets is not None
        self._build_row_terms = build_row_terms
        self._domains = domains
        self._block = block
        self._group_offsets = block.group_offsets
        self._weights = as_readonly_floats(family_terms.get_signed_weights(block))
        self._parameter_indices = np.zeros(len(domains), np.int64)  # The parameter to which each coefficient belongs.
        self._design = np.ones((len(block.values), len(domains)))
        self._offsets = np.zeros((len(block.values), len(predictors)))
        for parameter, (predictor, indices) in enumerate(zip(predictors, parameter_slices, strict=True)):
            self._parameter_indices[indices] = parameter
            if predictor:
                self._design[:, indices] = block.covariates[:, predictor.columns] @ predictor.basis
                self._offsets[:, parameter] = block.covariates[:, predictor.columns] @ predictor.shift

    def get_extremes(self) -> tuple[Floats, Floats]:
        values, starts = self._block.values, self._group_offsets[:-1]
        return np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)

    def accumulate_derivatives(self, theta: Floats, active_mask: Numbers, out: Floats) -> None:
        problems = np.flatnonzero(active_mask)
        starts = self._group_offsets[self.group_indices[problems]]
        row_counts = self._group_offsets[self.group_indices[problems] + 1] - starts
        all_rows = np.arange(row_counts.sum()) + np.repeat(starts + row_counts - row_counts.cumsum(), row_counts)
        all_problems = problems.repeat(row_counts)
        coefficients = np.column_stack([domain.link(theta[:, index]) for index, domain in enumerate(self._domains)])
        parameter_count = self._offsets.shape[1]
        links = np.empty((parameter_count, STRIDE))
        row_derivatives = np.empty((count_packed_derivatives(parameter_count), STRIDE))
        for first in range(0, len(all_rows), BLOCK_SIZE):
            rows, row_problems = all_rows[first : first + BLOCK_SIZE], all_problems[first : first + BLOCK_SIZE]
            layout = (rows, row_problems, self._design, self._parameter_indices)
            _write_links(*layout, coefficients, self._offsets, links)
            with np.errstate(all="ignore"):
                row_terms = self._build_row_terms(self._block.take(rows))
                row_terms.write_derivatives(np.ones(parameter_count), links, slice(0, len(rows)), row_derivatives)
            _accumulate_rows(*layout, parameter_count, row_derivatives, self._weights, out)


@compile_entry_point
def _write_links(
    rows: Numbers,
    problems: Numbers,
    design: Floats,
    parameter_indices: Numbers,
    coefficients: Floats,
    offsets: Floats,
    links: Floats,
) -> None:
    """Write a column of `links` for each of `rows`, from the coefficients of its problem."""
    for position in range(len(rows)):
        row, problem = rows[position], problems[position]
        for parameter in range(len(links)):
            links[parameter, position] = offsets[row, parameter]
        for index in range(len(parameter_indices)):
            links[parameter_indices[index], position] += design[row, index] * coefficients[problem, index]


@compile_entry_point
def _accumulate_rows(
    rows: Numbers,
    problems: Numbers,
    design: Floats,
    parameter_indices: Numbers,
    parameter_count: int,
    row_derivatives: Floats,
    weights: Floats,
    out: Floats,
) -> None:
    """Add each row's share of Xᵀg and XᵀWX to its problem. `row_derivatives` has a column for each of `rows`."""
    coefficient_count = len(parameter_indices)
    for position in range(len(rows)):
        row, problem = rows[position], problems[position]
        out[0, problem, 0] += weights[row] * row_derivatives[0, position]
        entry = 1 + coefficient_count
        for i in range(coefficient_count):
            parameter, factor = parameter_indices[i], weights[row] * design[row, i]
            out[0, problem, 1 + i] += factor * row_derivatives[1 + parameter, position]
            hessian_row = 1 + parameter_count + parameter * (parameter + 1) // 2
            for j in range(i + 1):
                curvature = row_derivatives[hessian_row + parameter_indices[j], position]
                out[0, problem, entry] += factor * curvature * design[row, j]
                entry += 1
