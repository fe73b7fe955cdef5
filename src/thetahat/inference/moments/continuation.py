"""Continuation of a smooth function beyond the region in which it can be evaluated, by rational approximation."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from thetahat.core.arrays import Floats

Function = Callable[[Floats], Floats]

_MAX_DEGREE = 6
_MIN_ROWS_PER_TERM = 3  # Each term has two coefficients: the numerator's and the denominator's.
_AGREEMENT_TOLERANCE = 1e-3  # Relative, between the two fits.
_MAX_RELATIVE_VALUE = 1e7  # At a pole, the fits return the reciprocal of their rounding error, which exceeds this.
_ROUNDING_DIGITS = 8  # Relative to the outputs' scale.

# A fit is adequate if its mean residual is within this factor of the smallest, or is rounding error.
_MAX_RESIDUAL_RATIO = 30
_RELATIVE_ROUNDING_ERROR = 1e-13


class Continuation:
    """A function, from two tables of its inputs and outputs over regions of different extent.

    It is exact for a rational function of low degree, and for the square root of one. Each table is fitted
    separately, and a value is NaN unless both fits agree on it.
    """

    def __init__(self, tables: Sequence[tuple[Floats, Floats]]) -> None:
        self.scale = float(tables[0][1].std())
        self._fits = [_select_fit(inputs, outputs) for inputs, outputs in tables]

    def evaluate(self, inputs: Floats) -> Floats:
        with np.errstate(all="ignore"):
            first, second = (fit(inputs) for fit in self._fits)
            is_consistent = np.abs(first - second) <= _AGREEMENT_TOLERANCE * (np.abs(first) + self.scale)
        values = np.where(is_consistent & (np.abs(first) < _MAX_RELATIVE_VALUE * self.scale), first, math.nan)
        # Rounding makes values such as 0 and 1 exact, where a formula in them may have a pole.
        return np.asarray(np.round(values, _ROUNDING_DIGITS - math.floor(math.log10(self.scale))), np.float64)


def _select_fit(inputs: Floats, outputs: Floats) -> Function:
    """The fit of the lowest degree whose residuals are about as small as any. Higher degrees would fit noise."""
    max_term_count = len(inputs) / _MIN_ROWS_PER_TERM
    degrees = [d for d in range(1, _MAX_DEGREE + 1) if math.comb(d + inputs.shape[1], d) <= max_term_count]
    with np.errstate(all="ignore"):
        fits = [_fit_rational(inputs, outputs, degree, power) for degree in degrees for power in (1, 2)]
        residuals = np.nan_to_num([np.abs(fit(inputs) - outputs).mean() for fit in fits], nan=math.inf)
    max_residual = max(_MAX_RESIDUAL_RATIO * residuals.min(), _RELATIVE_ROUNDING_ERROR * outputs.std())
    return fits[np.argmax(residuals <= max_residual)]


def _fit_rational(inputs: Floats, outputs: Floats, degree: int, power: int) -> Function:
    """Fit `outputs**power` by a ratio of polynomials of total degree `degree`."""
    input_center = np.median(inputs, axis=0)
    input_scale = np.ptp(np.quantile(inputs, [0.1, 0.9], axis=0), axis=0)
    targets = outputs**power
    target_mean, target_sd = targets.mean(), targets.std()
    exponents = [row for row in itertools.product(range(degree + 1), repeat=inputs.shape[1]) if sum(row) <= degree]

    def compute_monomials(x: Floats) -> Floats:
        return np.asarray((((x - input_center) / input_scale)[:, None] ** np.array(exponents)).prod(axis=2))

    # numerator - target · denominator = 0 is linear in the coefficients, and the last singular vector solves it.
    monomials = compute_monomials(inputs)
    system = np.hstack([monomials, -((targets - target_mean) / target_sd)[:, None] * monomials])
    normalized_system = system / np.linalg.norm(system, axis=1)[:, None]
    coefficients = np.linalg.svd(normalized_system, full_matrices=False).Vh[-1].reshape(2, -1)

    def evaluate_rational(x: Floats) -> Floats:
        numerator, denominator = coefficients @ compute_monomials(x).T
        return np.asarray((target_mean + target_sd * (numerator / denominator)) ** (1 / power))

    return evaluate_rational
