"""A symbolic sample, and the algebra of sums over it."""

from collections.abc import Collection
from typing import NamedTuple

import sympy

from thetahat.derivation.algebra.statistics import Expression, Mean, Total, is_statistic, is_sum
from thetahat.derivation.algebra.terms import collect_terms, depends_on, find_statistics, mask_statistics, split_factors


class SymbolicSample(NamedTuple):
    """The symbols for one observation and for the sample size."""

    x: Expression
    n: Expression

    def build_sum(self, term: Expression) -> Expression:
        """Sum `term` over the sample, with constant factors outside the sums."""
        if not depends_on(term, [self.x]):
            return self.n * term
        if term.is_Add:
            return sympy.Add(*map(self.build_sum, term.args))
        constant, dependent = split_factors(term, [self.x])
        return Total(term, self.x) if constant == 1 else constant * self.build_sum(dependent)

    def expand_sums(self, formula: Expression, symbols: Collection[Expression] | None = None) -> Expression:
        """Expand sums and means until `symbols` are outside them, where possible. With None, expand them fully."""

        def expand_sum(total: Expression) -> Expression:
            terms = collect_terms(total.term, self.x, symbols)
            expanded = sympy.Add(*(coefficient * self.build_sum(term) for term, coefficient in terms.items()))
            return expanded / self.n if isinstance(total, Mean) else expanded

        return formula.replace(lambda node: isinstance(node, Total) and node.variable == self.x, expand_sum)

    def combine_sums(self, formula: Expression) -> Expression:
        """Rewrite each linear combination of sums as one sum, whose summand may have a provable sign."""
        if is_statistic(formula) or len(find_statistics(formula)) < 2:
            return formula
        masked, statistics = mask_statistics(formula)
        is_linear_in_sums = formula.is_Add and all(
            self._is_sample_sum(statistic) and not depends_on(masked.diff(mask), statistics)
            for mask, statistic in statistics.items()
        )
        if is_linear_in_sums:
            scaled_summand = masked.xreplace({mask: self.n * total.term for mask, total in statistics.items()})
            return Total(sympy.Add(*(term / self.n for term in sympy.Add.make_args(scaled_summand))), self.x)
        return formula.func(*map(self.combine_sums, formula.args))

    def rewrite_with_means(self, formula: Expression) -> Expression:
        """Write the sum of x as n x̄, and any sum that is nested in another as n times a mean."""

        def rewrite_sum(total: Expression) -> Expression:
            nested_sums = filter(is_sum, find_statistics(total.term))
            term = total.term.xreplace({node: self.n * Mean(*node.args) for node in nested_sums})
            if term == self.x:
                return self.n * Mean(term, term)
            return total if term.has(self.n) else Total(term, self.x)

        return formula.replace(self._is_sample_sum, rewrite_sum)

    def _is_sample_sum(self, node: Expression) -> bool:
        return is_sum(node) and node.variable == self.x
