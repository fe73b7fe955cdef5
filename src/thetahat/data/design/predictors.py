"""Linear predictors in an orthogonal basis, so that the units and origins of covariates do not affect the solver."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import DataError, NoMaximumError
from thetahat.core.messages import Argument
from thetahat.data.array_scans import BLOCK_SIZE

# Both are relative to the norm of a column.
_COLLINEARITY_TOLERANCE = 1e-11  # A smaller residual on the preceding columns makes the column collinear.
_MIN_REPORTED_CONTRIBUTION = 1e-7  # The error names the preceding columns that contribute more to it.


class Predictor(NamedTuple):
    """A linear predictor, on the link scale. The coefficients of its columns are `basis @ theta + shift`."""

    columns: slice  # Of the dataset's covariates. An offset is the last column, and has no name.
    names: tuple[str, ...]  # Of all coefficients.
    internal_names: tuple[str, ...]  # Of the free coefficients, one for each element of theta.
    basis: Floats  # Maps the free columns to orthogonal ones, whose coefficients are dimensionless.
    shift: Floats  # The values of fixed coefficients, 1 for an offset, and otherwise 0.
    mean: Floats  # The weighted mean of each column.


def compute_r_factor(covariates: Floats, weights: Floats | None) -> Floats:
    """Return R of the QR decomposition of sqrt(weights) * [1, covariates], computed by row blocks (TSQR)."""
    r_factors = []
    for start in range(0, len(covariates), BLOCK_SIZE):
        rows = covariates[start : start + BLOCK_SIZE]
        block = np.ones((len(rows), rows.shape[1] + 1), order="F")
        block[:, 1:] = rows
        if weights is not None:
            block *= np.sqrt(weights[start : start + BLOCK_SIZE, None])
        r_factors.append(np.asarray(np.linalg.qr(block, "r")))
    return combine_r_factors(r_factors)


def combine_r_factors(r_factors: Sequence[Floats]) -> Floats:
    """Return the R factor of a matrix from those of its row blocks."""
    return np.asarray(np.linalg.qr(np.vstack(r_factors), "r"))


def build_predictor(
    r_factor: Floats, columns: slice, names: list[str], fixed_values: Mapping[str, float], column_scale: float
) -> Predictor:
    """Orthogonalize the free `columns`, each to the root mean square `column_scale`.

    `r_factor` is the `compute_r_factor` of all covariates, and `names` are those of the coefficients of `columns`.
    """
    r_columns = r_factor[:, 1:][:, columns]
    column_count = r_columns.shape[1]
    ones_norm = r_factor[0, 0]  # ± sqrt(n)
    free_indices = [index for index, name in enumerate(names) if name not in fixed_values]
    free_names = [names[index] for index in free_indices]
    shift = np.ones(column_count)
    shift[: len(names)] = [fixed_values.get(name, 0.0) for name in names]

    free_r_factor = np.zeros((len(free_indices), len(free_indices)))  # Square even with fewer rows than columns.
    free_r_factor[: len(r_columns)] = np.linalg.qr(r_columns[:, free_indices], "r")
    _require_full_rank(free_r_factor, free_names)
    free_r_factor *= np.sign(free_r_factor.diagonal())[:, None]  # A positive diagonal makes R unique.
    basis = np.zeros((column_count, len(free_indices)))
    basis[free_indices] = np.linalg.inv(free_r_factor) * abs(ones_norm) * column_scale
    if not np.isfinite(basis).all():
        parameter = names[0].partition(".")[0]
        raise DataError(f"The columns for {parameter} are too large or too small. Change their units.")
    return Predictor(columns, tuple(names), tuple(free_names), basis, shift, r_columns[0] / ones_norm)


def _require_full_rank(r_factor: Floats, names: list[str]) -> None:
    """Raise NoMaximumError for the first column that is a linear combination of the preceding ones."""
    norms = np.hypot.reduce(r_factor, axis=0, initial=0)
    collinear_indices = np.flatnonzero(np.abs(r_factor.diagonal()) <= _COLLINEARITY_TOLERANCE * norms)
    if not len(collinear_indices):
        return
    index = collinear_indices[0]
    contributions = np.linalg.solve(r_factor[:index, :index], r_factor[:index, index]) * norms[:index]
    contributing_names = [
        name
        for name, contribution in zip(names[:index], contributions, strict=True)
        if abs(contribution) > _MIN_REPORTED_CONTRIBUTION * norms[index]
    ]
    cause = f"is collinear with {', '.join(contributing_names)}" if contributing_names else "is 0 in every row"
    raise NoMaximumError(
        f"The data do not identify {names[index]}: its column {cause}. Drop a term from the formula, "
        "or fix a coefficient with ",
        Argument("fixed"),
        ".",
    )
