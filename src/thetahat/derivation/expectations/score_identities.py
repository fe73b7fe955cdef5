"""Expectations from the score identity E[g · score] = ∂E[g]/∂θ, which needs no integration."""

from functools import lru_cache
from typing import NamedTuple

import sympy
from sympy import S

from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.simplification import measure_complexity
from thetahat.derivation.algebra.statistics import Expression
from thetahat.derivation.algebra.terms import (
    Terms,
    collect_terms,
    depends_on,
    get_indicator_point,
    is_constant,
    sum_terms,
)

MAX_IDENTITY_ORDER = 6


class ExponentialFamily(NamedTuple):
    """A one-parameter exponential family, with the other parameters held fixed.

    The score for `param` is natural_derivative · (statistic - mean).
    """

    param: Expression
    statistic: Expression
    natural_derivative: Expression  # Of the natural parameter with respect to `param`.
    mean: Expression


class _ReductionRule(NamedTuple):
    """A function of x, and a linear combination of other functions that has the same expectation."""

    function: Expression
    replacement: Terms


@lru_cache(maxsize=16)
def find_exponential_families(model: SymbolicModel) -> tuple[ExponentialFamily, ...]:
    """Return one family for each parameter, known or unknown, whose score is linear in a single statistic."""
    families = []
    for param in filter(model.is_regular_in, model.ranges):
        terms = collect_terms(model.compute_score(param), model.x, [param])
        constant = terms.pop(S.One, S.Zero)
        if not terms:
            continue
        slope = next(iter(terms.values()))
        statistic = _sum_scaled_terms(model, terms, slope)
        if not depends_on(statistic, [param]):
            mean = model.simplify(-constant / slope)
            families.append(ExponentialFamily(param, statistic, model.simplify(slope), mean))
    return tuple(families)


def compute_cumulants(model: SymbolicModel, family: ExponentialFamily, count: int) -> list[Expression]:
    """Return the statistic's first `count` cumulants, by repeated differentiation in the natural parameter."""
    cumulants = [family.mean]
    while len(cumulants) < count:
        cumulants.append(model.simplify(cumulants[-1].diff(family.param) / family.natural_derivative))
    return cumulants


def collect_expectation_terms(model: SymbolicModel, formula: Expression) -> Terms:
    """Collect the terms of `formula`, replacing each indicator [x = k] by its expectation P(X = k)."""
    terms = collect_terms(formula, model.x)
    indicators = [term for term in terms if isinstance(term, sympy.KroneckerDelta)]
    for indicator in indicators:
        probability = model.density.formula.subs(model.x, get_indicator_point(indicator, model.x))
        terms[S.One] = terms.get(S.One, 0) + terms.pop(indicator) * probability
    return terms


def reduce_by_identities(model: SymbolicModel, terms: Terms, order: int) -> Terms:
    """Return a combination with the same expectation, without the functions that identities up to `order` determine."""
    return _apply_rules(model, terms, _derive_rules(model, order))


@lru_cache(maxsize=64)
def _derive_rules(model: SymbolicModel, order: int) -> tuple[_ReductionRule, ...]:
    """Apply the identity with g = statistic^k for each k below `order`, and triangularise by Gaussian elimination."""
    if order == 0:
        return ()
    rules = _derive_rules(model, order - 1)
    for param in filter(model.is_regular_in, model.ranges):
        score = model.compute_score(param)
        g = _find_score_statistic(model, param) ** (order - 1) if order > 1 else S.One
        mean_of_g = _apply_rules(model, collect_expectation_terms(model, g), rules)
        if g == 0 or not is_constant(mean_of_g):
            continue
        zero_mean_terms = collect_expectation_terms(model, g * score - mean_of_g.get(S.One, S.Zero).diff(param))
        zero_mean_terms = _apply_rules(model, zero_mean_terms, rules)
        if functions := zero_mean_terms.keys() - {S.One}:
            pivot = max(sympy.ordered(functions), key=measure_complexity)
            pivot_coefficient = zero_mean_terms.pop(pivot)
            replacement = {
                term: model.simplify(-coefficient / pivot_coefficient) for term, coefficient in zero_mean_terms.items()
            }
            rules = (*rules, _ReductionRule(pivot, replacement))
    return rules


def _find_score_statistic(model: SymbolicModel, param: Expression) -> Expression:
    """Return the statistic in which the score is linear, ignoring indicators, or zero if there is none."""
    terms = collect_terms(model.compute_score(param), model.x, [param])
    terms = {
        term: coefficient for term, coefficient in terms.items() if term != 1 and not term.has(sympy.KroneckerDelta)
    }
    statistic = _sum_scaled_terms(model, terms, next(iter(terms.values()), 1))
    return S.Zero if depends_on(statistic, [param]) else statistic


def _sum_scaled_terms(model: SymbolicModel, terms: Terms, divisor: Expression) -> Expression:
    return sum_terms({term: model.simplify(coefficient / divisor) for term, coefficient in terms.items()})


def _apply_rules(model: SymbolicModel, terms: Terms, rules: tuple[_ReductionRule, ...]) -> Terms:
    terms = dict(terms)
    for function, replacement in rules:
        if function in terms:
            multiplier = terms.pop(function)
            for term, coefficient in replacement.items():
                terms[term] = terms.get(term, 0) + multiplier * coefficient
    simplified = {term: model.simplify(coefficient) for term, coefficient in terms.items()}
    return {term: coefficient for term, coefficient in simplified.items() if coefficient != 0}
