"""Rearrangement of a score equation into the least complex of the forms that a textbook might give."""

from collections.abc import Iterator
from typing import NamedTuple

import sympy

from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.simplification import expand_logs, expand_products, measure_complexity
from thetahat.derivation.algebra.statistics import Expression, Mean, is_sum
from thetahat.derivation.algebra.terms import (
    depends_on,
    find_statistics,
    mask_statistics,
    match_linear_form,
    split_factors,
    split_summands,
)
from thetahat.derivation.steps import Formula, make_formula

_SEPARATION_BONUS = 4  # In units of complexity, for a right-hand side that is free of the unknowns.


class Equation(NamedTuple):
    left: Expression
    right: Expression

    def to_formula(self) -> Formula:
        return make_formula(self.left, "=", self.right)


def rearrange_score_equation(model: SymbolicModel, score: Expression, unknowns: list[Expression]) -> Equation:
    """Rearrange `score` = 0, with the data on the right if they can be separated from `unknowns`."""
    if equation := _isolate_statistic(model, model.sample.rewrite_with_means(score), unknowns):
        return equation

    def measure_cost(equation: Equation) -> int:
        complexity = measure_complexity(equation.left) + measure_complexity(equation.right)
        return complexity if depends_on(equation.right, unknowns) else complexity - _SEPARATION_BONUS

    candidates = [
        _split_into_sides(rescaled, unknowns)
        for form in dict.fromkeys(_generate_forms(model, score, unknowns))
        for rescaled in _generate_rescalings(model, form)
    ]
    return min(candidates, key=measure_cost)


def _isolate_statistic(model: SymbolicModel, score: Expression, unknowns: list[Expression]) -> Equation | None:
    """Solve for the only statistic in `score`, if the score is linear in it and it is free of `unknowns`."""
    statistics = find_statistics(score)
    if len(statistics) != 1 or depends_on(statistics[0], unknowns):
        return None
    (statistic,) = statistics
    linear_form = match_linear_form(score, statistic)
    if linear_form is None:
        return None
    divisor = model.n if is_sum(statistic) else 1
    return Equation(model.simplify(-linear_form.intercept / linear_form.slope / divisor), statistic / divisor)


def _generate_forms(model: SymbolicModel, score: Expression, unknowns: list[Expression]) -> Iterator[Expression]:
    sample = model.sample
    # log(a/x̄) reads best as two logs and log(Σx²/n) as one, while in some equations fully expanded logs cancel.
    with_split_logs = sample.rewrite_with_means(score).replace(
        sympy.log, lambda argument: _split_log(model, argument, unknowns)
    )
    with_expanded_logs = sample.rewrite_with_means(sample.expand_sums(expand_logs(score, model.region), unknowns))
    for form in (with_split_logs, with_expanded_logs):
        yield form
        terms = sympy.Add.make_args(expand_products(form))
        algebraic_terms, other_terms = sympy.sift(terms, _has_no_function_but_means, binary=True)
        simplified = sympy.Add(*other_terms) + expand_products(model.simplify(sympy.Add(*algebraic_terms)))
        masked, statistics = mask_statistics(simplified)
        yield masked.xreplace(statistics)
        yield sympy.collect(masked, list(statistics), _factor_if_short).xreplace(statistics)


def _has_no_function_but_means(term: Expression) -> bool:
    return bool(term.atoms(sympy.Function) <= term.atoms(Mean))


def _factor_if_short(coefficient: Expression) -> Expression:
    return coefficient if len(coefficient.args) > 2 else sympy.factor(coefficient)


def _split_log(model: SymbolicModel, argument: Expression, unknowns: list[Expression]) -> Expression:
    """Write the log of a function of the data as one log for the factors with `unknowns` and one for the others."""
    if not find_statistics(argument):
        return sympy.log(argument)
    argument = model.simplify(argument)
    constant, dependent = split_factors(argument, unknowns)
    if not constant.is_positive:
        return sympy.log(argument)
    log_constant = -sympy.log(1 / constant) if sympy.numer(constant) == 1 else sympy.log(constant)
    return sympy.log(dependent) + log_constant


def _generate_rescalings(model: SymbolicModel, form: Expression) -> Iterator[Expression]:
    """Yield `form`, then `form` divided by the magnitude of each term's algebraic coefficient."""
    yield form
    terms = sympy.Add.make_args(form)
    for term in terms:
        masked, statistics = mask_statistics(term)
        factors = sympy.Mul.make_args(split_factors(masked, statistics).constant)
        coefficient = sympy.Mul(*(factor for factor in factors if not factor.is_Function))
        if sign := model.region.prove_sign(coefficient):
            yield sympy.Add(*(other / (sign * coefficient) for other in terms))


def _split_into_sides(form: Expression, unknowns: list[Expression]) -> Equation:
    """Move the terms that depend only on the data to the right. If there are none, split the terms by sign."""
    constant, dependent = split_summands(form, unknowns)
    if find_statistics(constant):
        return min(Equation(dependent, -constant), Equation(-dependent, constant), key=_count_minus_signs)
    terms = sympy.Add.make_args(form)
    negative_terms, positive_terms = sympy.sift(terms, lambda term: term.could_extract_minus_sign(), binary=True)
    positive_side = sympy.Add(*positive_terms)
    negative_side = -sympy.Add(*negative_terms)
    if find_statistics(negative_side) and not find_statistics(positive_side):
        return Equation(negative_side, positive_side)
    return Equation(positive_side, negative_side)


def _count_minus_signs(equation: Equation) -> int:
    return sum(term.could_extract_minus_sign() for side in equation for term in sympy.Add.make_args(side))
