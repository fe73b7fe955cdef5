"""Limits in probability, by the law of large numbers and the continuous mapping theorem."""

import sympy
from sympy import S

from thetahat.derivation.algebra.statistics import Expression, Largest, Median, Smallest, Total, is_sum
from thetahat.derivation.algebra.terms import depends_on, find_statistics, is_finite, mask_statistics
from thetahat.derivation.expectations.expectation import ExpectationCalculator
from thetahat.derivation.expectations.integral_table import UnsupportedFormError
from thetahat.derivation.expectations.medians import find_symmetry_center


def compute_probability_limit(calculator: ExpectationCalculator, formula: Expression) -> Expression:
    """Return the limit of a continuous function of means and order statistics, or raise NoClosedFormError."""
    model = calculator.model
    if formula.has(sympy.floor, sympy.ceiling, sympy.sign, sympy.Piecewise):
        raise UnsupportedFormError
    masked, statistics = mask_statistics(formula)
    sums_as_means = {mask: model.n * mask for mask, statistic in statistics.items() if is_sum(statistic)}
    # The limit in n comes first, so that a statistic's error is never multiplied by an unbounded factor.
    limiting_function = _take_limit_at_infinity(masked.xreplace(sums_as_means), model.n)
    limits = {mask: _compute_statistic_limit(calculator, statistic) for mask, statistic in statistics.items()}
    limit = model.simplify(limiting_function.xreplace(limits))
    if not is_finite(limit):
        raise UnsupportedFormError
    return limit


def _compute_statistic_limit(calculator: ExpectationCalculator, statistic: Expression) -> Expression:
    """For a sum, return the limit of the corresponding mean."""
    model = calculator.model
    term = statistic.term
    if find_statistics(term) or depends_on(term, [model.n]):
        nested_limits = {}
        for nested in find_statistics(term):
            limit = _compute_statistic_limit(calculator, nested)
            nested_limits[nested] = model.n * limit if is_sum(nested) else limit
        term = _take_limit_at_infinity(term.xreplace(nested_limits), model.n)
    if isinstance(statistic, Total):
        return calculator.compute_expectation(term)
    if isinstance(statistic, Median) and (center := find_symmetry_center(model, term)) is not None:
        return center
    if isinstance(statistic, Largest | Smallest):
        end_values = [term.subs(model.x, end) for end in (model.support.lower, model.support.upper)]
        if term == abs(model.x) and isinstance(statistic, Largest):
            return sympy.Max(*end_values)
        if direction := model.region.prove_sign(term.diff(model.x)):
            infimum, supremum = end_values if direction > 0 else reversed(end_values)
            return supremum if isinstance(statistic, Largest) else infimum
    raise UnsupportedFormError


def _take_limit_at_infinity(formula: Expression, n: Expression) -> Expression:
    """Return the finite limit of a continuous function of rational functions of `n`, or raise UnsupportedFormError."""
    if not depends_on(formula, [n]):
        return formula
    if formula.is_rational_function(n):
        numerator, denominator = (sympy.Poly(side, n) for side in sympy.fraction(sympy.together(formula)))
        if numerator.degree() > denominator.degree():
            raise UnsupportedFormError
        return numerator.LC() / denominator.LC() if numerator.degree() == denominator.degree() else S.Zero
    try:
        limit = formula.func(*(_take_limit_at_infinity(argument, n) for argument in formula.args))
    except UnsupportedFormError:
        # An indeterminate form goes to SymPy only if n occurs in no function but gamma.
        other_calls = formula.atoms(sympy.Function) - formula.atoms(sympy.gamma)
        if any(depends_on(call, [n]) for call in other_calls):
            raise
        limit = sympy.limit(formula, n, S.Infinity)
    if not is_finite(limit) or limit.has(sympy.Limit):
        raise UnsupportedFormError
    return limit
