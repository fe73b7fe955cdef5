"""Each row's log-likelihood and its derivatives in the links, where some parameters vary by row."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from thetahat.compiler.abi import STRIDE, call_kernel
from thetahat.compiler.jit import compile_entry_point
from thetahat.compiler.kernel_sets import RowKernels
from thetahat.core.arrays import Floats, Numbers, as_readonly_floats
from thetahat.distributions import probabilities
from thetahat.family import kernels
from thetahat.family.declaration import Family


class RowTerms(ABC):
    """The log-likelihoods of the rows of one observation block, before they are weighted and summed."""

    @abstractmethod
    def write_derivatives(self, theta: Floats, links: Floats, rows: slice, out: Floats) -> None:
        """Write the packed derivatives of each of `rows` to one column of `out`.

        `links` has a row for each varying parameter, whose entry in `theta` is ignored. It and `out` are C-contiguous
        with `STRIDE` columns, of which the first belongs to `rows.start`. The caller suppresses NumPy's warnings.
        """

    def use_complete_data_hessian(self) -> Self:
        """As `Term.use_complete_data_hessian`."""
        return self


class KernelRowTerms(RowTerms):
    """The expression that `row_kernels` evaluate, at each row of `inputs`."""

    def __init__(self, row_kernels: RowKernels, inputs: tuple[Numbers, ...]) -> None:
        self._kernels = row_kernels
        self._columns = np.empty((row_kernels.column_count, len(inputs[0])))
        _prepare_columns(row_kernels.prepare.address, tuple(map(as_readonly_floats, inputs)), self._columns)

    def write_derivatives(self, theta: Floats, links: Floats, rows: slice, out: Floats) -> None:
        row_count = rows.stop - rows.start
        _evaluate_formula(self._kernels.step.address, theta, links, self._columns, rows.start, row_count, out)


class _FamilyRowTerms(RowTerms):
    def __init__(self, family: Family, varying_names: tuple[str, ...]) -> None:
        self._family = family
        self._varying_names = varying_names

    def _compute_row_parameters(self, theta: Floats, links: Floats, row_count: int) -> Floats:
        """A matrix with the family's parameters in each row."""
        domains = self._family.params
        row_theta = np.tile(theta, (row_count, 1))
        for name, link in zip(self._varying_names, links, strict=True):
            row_theta[:, list(domains).index(name)] = domains[name].inverse_link(link[:row_count])
        return row_theta


class FormulaRowTerms(_FamilyRowTerms):
    """One of a family's formulas (`log_pdf`, `log_sf` or `log_cdf`) at each entry of `x`."""

    def __init__(
        self, family: Family, varying_names: tuple[str, ...], formula: str, x: Floats, trials: Floats | None
    ) -> None:
        super().__init__(family, varying_names)
        self._x = as_readonly_floats(x)
        self._needs_normalizer = not family.is_normalized and formula == family.log_pdf
        inputs = kernels.list_inputs(family, self._x, trials)
        self._formula_terms = KernelRowTerms(kernels.get_row_kernels(family, formula, varying_names), inputs)

    def write_derivatives(self, theta: Floats, links: Floats, rows: slice, out: Floats) -> None:
        row_count = rows.stop - rows.start
        self._formula_terms.write_derivatives(theta, links, rows, out)
        if self._family.lower_end or self._family.upper_end:
            row_theta = self._compute_row_parameters(theta, links, row_count)
            lower, upper = probabilities.compute_batch_support_bounds(self._family, row_theta)
            is_outside_support = (self._x[rows] < lower) | (self._x[rows] > upper)
            out[0, :row_count][is_outside_support] = -np.inf
        if self._needs_normalizer:
            row_theta = self._compute_row_parameters(theta, links, row_count)
            distinct_theta, inverse_indices = np.unique(row_theta, axis=0, return_inverse=True)
            log_masses = np.array([probabilities.compute_log_mass(self._family, point) for point in distinct_theta])
            out[:, :row_count] -= log_masses[inverse_indices.ravel()].T


class IntervalRowTerms(_FamilyRowTerms):
    """log P(lower < X <= upper) for each pair of `bounds`."""

    def __init__(
        self, family: Family, varying_names: tuple[str, ...], bounds: tuple[Floats, Floats], trials: Floats | None
    ) -> None:
        super().__init__(family, varying_names)
        self._lower, self._upper = map(as_readonly_floats, bounds)
        self._trials = probabilities.as_trials_array(trials, len(self._lower))

    def write_derivatives(self, theta: Floats, links: Floats, rows: slice, out: Floats) -> None:
        row_count = rows.stop - rows.start
        bounds = self._lower[rows], self._upper[rows]
        trials = self._trials[rows]
        if self._varying_names:
            row_theta = self._compute_row_parameters(theta, links, row_count)
            derivatives = probabilities.compute_rowwise_interval_derivatives(self._family, row_theta, bounds, trials)
        else:
            derivatives = probabilities.compute_interval_derivatives(self._family, theta, bounds, trials)
        out[:, :row_count] = derivatives.T


@compile_entry_point
def _prepare_columns(kernel: int, inputs: tuple[Floats, ...], columns: Floats) -> None:
    """Write the subexpressions that depend only on the data."""
    call_kernel(kernel, (columns, columns, inputs, columns, columns, columns.shape[1], columns.shape[1], columns))


@compile_entry_point
def _evaluate_formula(
    kernel: int, theta: Floats, links: Floats, columns: Floats, start: int, row_count: int, out: Floats
) -> None:
    assert links.shape[1] == out.shape[1] == STRIDE >= row_count
    call_kernel(kernel, (theta, links, (), theta, columns[:, start:], columns.shape[1], row_count, out))
