"""A regression's term: each row's derivatives in the links, converted to the coefficients by the chain rule."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from thetahat.compiler.abi import STRIDE, count_packed_derivatives
from thetahat.core.arrays import Floats, Numbers
from thetahat.data.array_scans import BLOCK_SIZE
from thetahat.data.design.predictors import Predictor
from thetahat.objectives.packed_derivatives import get_lower_triangle
from thetahat.objectives.row_terms import RowTerms
from thetahat.objectives.term import ChunkedTerm


class _LinearPredictor(NamedTuple):
    indices: slice  # Of its coefficients in theta.
    offset: Floats | None  # What fixed coefficients and the formula's offset add in each row.


class RegressionTerm(ChunkedTerm):
    """The weighted sum of `row_terms`, with gradient Xᵀg and Hessian XᵀWX for the design matrix X.

    Each parameter of `row_terms` has a slice of theta, and a predictor unless it is the same in all rows.
    """

    may_use_threads = False  # BLAS has its own threads, with which ours would compete.

    def __init__(
        self,
        row_terms: RowTerms,
        parameter_slices: list[slice],
        predictors: Sequence[Predictor | None],
        covariates: Floats,
        weights: Floats | None,
    ) -> None:
        super().__init__(len(covariates))
        self._row_terms = row_terms
        self._weights = weights
        self._parameter_slices = parameter_slices
        coefficient_count = parameter_slices[-1].stop
        # A slice is empty if all its coefficients are fixed. Row terms ignore the entries of varying parameters.
        self._first_indices = [min(indices.start, coefficient_count - 1) for indices in parameter_slices]
        # The transposed design matrix. A parameter without a formula has a row of ones.
        self._design = np.ones((coefficient_count, len(covariates)))
        self._linear_predictors: list[_LinearPredictor] = []
        for predictor, indices in zip(predictors, parameter_slices, strict=True):
            if predictor:
                columns = covariates[:, predictor.columns].T
                np.matmul(predictor.basis.T, columns, out=self._design[indices])
                offset = predictor.shift @ columns if predictor.shift.any() else None
                self._linear_predictors.append(_LinearPredictor(indices, offset))

    def use_complete_data_hessian(self) -> Self:
        term = copy.copy(self)
        term._row_terms = self._row_terms.use_complete_data_hessian()
        return term

    def _accumulate_chunks(
        self, theta: Floats, active_mask: Numbers, start_chunk: int, stop_chunk: int, out: Floats
    ) -> None:
        parameter_count = len(self._parameter_slices)
        coefficient_count = theta.shape[1]
        links = np.empty((len(self._linear_predictors), STRIDE))
        buffer = np.empty((count_packed_derivatives(parameter_count), STRIDE))
        hessian = np.empty((coefficient_count, coefficient_count))
        total = np.empty(out.shape[2])
        if coefficient_count:
            response_theta = theta[:, self._first_indices].copy("C")
        else:
            response_theta = np.ones((len(theta), parameter_count))
        with np.errstate(all="ignore"):
            for chunk in range(start_chunk, stop_chunk):
                rows = slice(chunk * BLOCK_SIZE, min((chunk + 1) * BLOCK_SIZE, self.row_count))
                design = self._design[:, rows]
                row_derivatives = buffer[:, : rows.stop - rows.start]
                for problem in np.flatnonzero(active_mask):
                    self._write_links(theta[problem], design, rows, links)
                    self._row_terms.write_derivatives(response_theta[problem], links, rows, buffer)
                    if self._weights is not None:
                        row_derivatives *= self._weights[rows]
                    self._sum_rows(row_derivatives, design, hessian, total)
                    out[min(chunk, len(out) - 1), problem] += total

    def _write_links(self, theta: Floats, design: Floats, rows: slice, out: Floats) -> None:
        """Write each linear predictor's values at `rows` to one row of `out`."""
        for link, (indices, offset) in zip(out[:, : design.shape[1]], self._linear_predictors, strict=True):
            np.matmul(theta[indices], design[indices], out=link)
            if offset is not None:
                link += offset[rows]

    def _sum_rows(self, row_derivatives: Floats, design: Floats, hessian: Floats, out: Floats) -> None:
        """Write the packed derivatives in the coefficients to `out`. `hessian` is scratch space."""
        hessian_entries = iter(row_derivatives[1 + len(self._parameter_slices) :])
        gradient = out[1:]
        out[0] = row_derivatives[0].sum()
        for i, indices in enumerate(self._parameter_slices):
            gradient[indices] = design[indices] @ row_derivatives[1 + i]
            for other_indices in self._parameter_slices[: i + 1]:
                hessian[indices, other_indices] = (design[indices] * next(hessian_entries)) @ design[other_indices].T
        out[1 + len(hessian) :] = hessian[get_lower_triangle(len(hessian))]
