"""Double-exponential quadrature, and SymPy integrals and sums with a fast `evalf`.

SymPy's own `evalf` can take minutes over the tails of a density.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sympy

from thetahat.core.arrays import Floats
from thetahat.derivation.algebra.numeric import evaluate_array, evaluate_scalar
from thetahat.derivation.algebra.statistics import Expression

# `evalf()` requests guard bits beyond those that it prints. A larger request needs more than double precision.
_MAX_PRECISION_BITS = 110
_COARSE_STEP = 1 / 64
_FINE_STEP = 1 / 128
_GRID_HALF_WIDTH = 4.5
_INTEGRAL_RTOL = 1e-11


class QuadratureRule(NamedTuple):
    nodes: Floats
    weights: Floats


class Integral(sympy.Integral):  # type: ignore[misc]
    """An integral that is evaluated in double precision if two step sizes agree, and otherwise by SymPy."""

    def _eval_evalf(self, prec: int) -> Expression:
        if self.free_symbols:
            return None
        coarse_terms = self._compute_weighted_values(_COARSE_STEP)
        fine_terms = self._compute_weighted_values(_FINE_STEP)
        truncation_error = _estimate_truncation_error(fine_terms)
        coarse_terms = coarse_terms[np.isfinite(coarse_terms)]
        fine_terms = fine_terms[np.isfinite(fine_terms)]
        error = abs(coarse_terms.sum() - fine_terms.sum()) + truncation_error
        if prec <= _MAX_PRECISION_BITS and error < _INTEGRAL_RTOL * np.abs(fine_terms).sum():
            return sympy.Float(fine_terms.sum())
        return sympy.Integral(self.function, *self.limits)._evalf(prec)

    def _compute_weighted_values(self, step: float) -> Floats:
        x, lower, upper = self.limits[0]
        # The nodes are densest near the ends of an interval, so split where a linear term such as x - μ vanishes.
        linear_terms = [term for term in self.function.atoms(sympy.Add) if term.diff(x).is_number and term.has(x)]
        breakpoints = [evaluate_scalar(-term.subs(x, 0) / term.diff(x), {}) for term in linear_terms]
        nodes, weights = build_quadrature_rule(
            evaluate_scalar(lower, {}), evaluate_scalar(upper, {}), breakpoints, step
        )
        weighted_values: Floats = weights * evaluate_array(self.function, {x: nodes})
        return weighted_values


class Sum(sympy.Sum):  # type: ignore[misc]
    """A series that is evaluated in double precision if it converges quickly, and otherwise by SymPy."""

    def _eval_evalf(self, prec: int) -> Expression:
        if self.free_symbols:
            return None
        total = evaluate_scalar(self, {})
        if prec <= _MAX_PRECISION_BITS and np.isfinite(total):
            return sympy.Float(total)
        return sympy.Sum(self.function, *self.limits)._evalf(prec)


def _estimate_truncation_error(terms: Floats) -> float:
    """Sum the magnitudes of the end terms and of those next to an overflow, all of which must be negligible."""
    transitions = np.flatnonzero(np.diff(np.isfinite(terms)))
    boundary_terms = terms[[*transitions, *(transitions + 1), 0, -1]]
    return float(np.abs(np.nan_to_num(boundary_terms, posinf=0, neginf=0)).sum())


def build_quadrature_rule(
    lower: float, upper: float, breakpoints: Sequence[float], step: float = _FINE_STEP
) -> QuadratureRule:
    """Join double-exponential rules for the intervals between `breakpoints`. The nodes are in increasing order."""
    interior_points = sorted({point for point in breakpoints if lower < point < upper})
    rules = [_build_interval_rule(*ends, step) for ends in pairwise([lower, *interior_points, upper])]
    nodes = np.concatenate([rule.nodes for rule in rules])
    weights = np.concatenate([rule.weights for rule in rules])
    interior_mask = (lower < nodes) & (nodes < upper) & ~np.isin(nodes, interior_points)
    return QuadratureRule(nodes[interior_mask], weights[interior_mask])


def _build_interval_rule(lower: float, upper: float, step: float) -> QuadratureRule:
    """Use tanh-sinh on a finite interval, exp-sinh on a half-line, and sinh-sinh on the real line."""
    grid = np.arange(-_GRID_HALF_WIDTH, _GRID_HALF_WIDTH, step) + step / 2
    u = np.pi / 2 * np.sinh(grid)
    du = np.pi / 2 * np.cosh(grid) * step
    if np.isfinite(lower) and np.isfinite(upper):
        width = upper - lower
        return QuadratureRule(lower + width / (1 + np.exp(-2 * u)), width / 2 * du / np.cosh(u) ** 2)
    if np.isfinite(lower):
        return QuadratureRule(lower + np.exp(u), np.exp(u) * du)
    if np.isfinite(upper):
        return QuadratureRule(upper - np.exp(-u), np.exp(-u) * du)
    return QuadratureRule(np.sinh(u), np.cosh(u) * du)
