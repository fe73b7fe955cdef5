"""The joint range of a model's symbols, and proofs of sign and equality over it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy
from sympy import S

from thetahat.derivation.algebra.numeric import evaluate_array
from thetahat.derivation.algebra.sample import SymbolicSample
from thetahat.derivation.algebra.signs import infer_sign, parameterize_range
from thetahat.derivation.algebra.statistics import Expression, Product, is_sum
from thetahat.derivation.algebra.terms import depends_on, find_statistics, is_finite, mask_statistics
from thetahat.expressions.parsing.density import Range

_REAL_LINE = Range(-S.Infinity, S.Infinity)
_MAX_ENUMERATED_WIDTH = 50  # Of a discrete support.

_POINT_COUNT = 32
_MAX_LOG_MAGNITUDE = 2.3  # Positive symbols are drawn between about 0.1 and 10.
_ZERO_TOLERANCE = 1e-9  # A smaller value is no counterexample to a sign.

# Two formulas differ if more than this fraction of the points exceed these tolerances.
_MAX_MISMATCH_FRACTION = 0.1
_MISMATCH_RTOL = 1e-7
_MISMATCH_ATOL = 1e-11
# Two analytic formulas are equal if they are finite at this many points, and within these tolerances at all of them.
_MIN_MATCHING_POINTS = 9
_MATCH_RTOL = 1e-9
_MATCH_ATOL = 1e-13


@dataclass(frozen=True)
class Region:
    """The range of each symbol. The ends of a range may depend only on earlier symbols."""

    ranges: tuple[tuple[Expression, Range], ...]
    sample: SymbolicSample

    def with_range(self, symbol: Expression, lower: Expression, upper: Expression) -> "Region":
        other_ranges = tuple((other, limits) for other, limits in self.ranges if other != symbol)
        return Region((*other_ranges, (symbol, Range(lower, upper))), self.sample)

    def prove_sign(self, formula: Expression) -> int | None:
        """Return 1, -1 or 0 if that sign is proved, and otherwise None.

        A nonzero sign allows zeros on a set of measure zero, such as those of a square.
        """
        sign = _prove_sign(self, formula)
        if sign is None and (combined := self.sample.combine_sums(formula)) != formula:
            return _prove_sign(self, combined)
        return sign

    def bound_image(self, term: Expression) -> Range:
        """Return bounds on a function of one observation. They are tight if it is monotone."""
        x = self.sample.x
        support = dict(self.ranges)[x]
        if not find_statistics(term):
            if support.is_integer:
                width = support.upper - support.lower
                if width.is_Integer and width <= _MAX_ENUMERATED_WIDTH:
                    values = [term.subs(x, support.lower + offset) for offset in range(width + 1)]
                    if all(value.is_comparable for value in values):
                        return Range(min(values), max(values))
            if direction := self.prove_sign(term.diff(x)):
                end_values = [term.subs(x, end) for end in (support.lower, support.upper)]
                lower, upper = end_values if direction > 0 else reversed(end_values)
                return Range(lower if is_finite(lower) else -S.Infinity, upper if is_finite(upper) else S.Infinity)
        sign = self.prove_sign(term)
        if not sign:
            return _REAL_LINE
        return Range(S.Zero, S.Infinity) if sign > 0 else Range(-S.Infinity, S.Zero)

    def decide_equality(self, first: Expression, second: Expression) -> bool | None:
        """Whether two formulas in the parameters are equal, by algebra or at random points; None if undecided."""
        if first == second:
            return True
        first_values = np.broadcast_to(evaluate_array(first, self.random_points), _POINT_COUNT)
        second_values = np.broadcast_to(evaluate_array(second, self.random_points), _POINT_COUNT)
        finite_mask = np.isfinite(first_values) & np.isfinite(second_values)
        errors = abs(first_values[finite_mask] - second_values[finite_mask])
        magnitudes = abs(first_values[finite_mask]) + abs(second_values[finite_mask])
        mismatch_mask = errors > _MISMATCH_RTOL * magnitudes + _MISMATCH_ATOL
        if finite_mask.any() and np.mean(mismatch_mask) > _MAX_MISMATCH_FRACTION:
            return False
        if self.prove_sign(first - second) == 0:
            return True
        # Agreement at some points implies agreement everywhere only for analytic functions.
        is_analytic = not (first - second).has(sympy.Max, sympy.Min, sympy.Abs, sympy.Piecewise, sympy.floor)
        match_mask = errors <= _MATCH_RTOL * magnitudes + _MATCH_ATOL
        if is_analytic and finite_mask.sum() >= _MIN_MATCHING_POINTS and np.all(match_mask):
            return True
        return None

    @cached_property
    def random_points(self) -> dict[Expression, Any]:
        """An array of reproducible random values inside the region, for each symbol."""
        generator = np.random.default_rng(0)
        points: dict[Expression, Any] = {}
        for symbol, limits in self.ranges:
            parameterization = parameterize_range(limits)
            draws = _draw_values(parameterization.free_symbols - set(points), generator)
            values = evaluate_array(parameterization, points | draws)
            if limits.is_integer and not is_finite(limits.upper):
                values = values + generator.integers(4, 12, _POINT_COUNT)
            points[symbol] = np.round(values) if limits.is_integer else values
        return points


def _draw_values(symbols: set[Expression], generator: np.random.Generator) -> dict[Expression, Any]:
    """Draw log-uniform values for the positive symbols, and uniform values for the real ones."""
    values = {}
    for symbol in sympy.ordered(symbols):
        draws = generator.uniform(-_MAX_LOG_MAGNITUDE, _MAX_LOG_MAGNITUDE, _POINT_COUNT)
        values[symbol] = np.exp(draws) if symbol.is_positive else 2 * draws
    return values


@lru_cache(maxsize=4096)
def _prove_sign(region: Region, formula: Expression) -> int | None:
    """Reparameterise each statistic and symbol by an unconstrained symbol, then infer the sign."""
    if formula.is_number:
        return infer_sign(formula)
    formula, statistics = mask_statistics(formula)
    for mask, statistic in statistics.items():
        lies_in_image = statistic.variable == region.sample.x and not isinstance(statistic, Product)
        value = parameterize_range(region.bound_image(statistic.term) if lies_in_image else _REAL_LINE)
        formula = formula.xreplace({mask: region.sample.n * value if is_sum(statistic) else value})
    for symbol, limits in reversed(region.ranges):
        if depends_on(formula, [symbol]):
            formula = formula.xreplace({symbol: parameterize_range(limits)})
    # A numerical counterexample saves the search for a proof.
    values = np.asarray(evaluate_array(formula, _draw_values(formula.free_symbols, np.random.default_rng(0))))
    if np.any(values > _ZERO_TOLERANCE) and np.any(values < -_ZERO_TOLERANCE):
        return None
    return infer_sign(formula)
