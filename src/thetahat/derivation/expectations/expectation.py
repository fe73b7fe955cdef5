"""The expectation of a function of one observation, with the conditions under which it exists."""

import contextlib
import math
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import sympy
from sympy import S

from thetahat.derivation.algebra import quadrature
from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.numeric import evaluate_scalar
from thetahat.derivation.algebra.simplification import measure_complexity
from thetahat.derivation.algebra.statistics import Expression
from thetahat.derivation.algebra.terms import depends_on, is_constant, is_finite, split_factors, sum_terms
from thetahat.derivation.expectations.breakpoints import find_nonsmooth_points
from thetahat.derivation.expectations.evaluation_points import build_test_points
from thetahat.derivation.expectations.integral_table import ClosedForm, NoClosedFormError, UnsupportedFormError
from thetahat.derivation.expectations.score_identities import (
    MAX_IDENTITY_ORDER,
    collect_expectation_terms,
    find_exponential_families,
    reduce_by_identities,
)
from thetahat.derivation.expectations.substitutions import integrate_by_substitution
from thetahat.derivation.steps import Sentence

# The widest discrete support that is summed term by term. An exponential family can use score identities instead.
_MAX_ENUMERATED_WIDTH = 200
_MAX_ENUMERATED_WIDTH_IN_EXPONENTIAL_FAMILY = 10

_MAX_COMPLEXITY_FOR_IDENTITIES = 100
_MAX_COMPLEXITY_TO_SIMPLIFY_INTEGRAND = 40
# A long result that holds in only part of the parameter space is seldom used, and slow to simplify.
_MAX_COMPLEXITY_TO_SIMPLIFY_CONDITIONAL = 100

_MIN_CONDITION_MARGIN = 0.5  # Quadrature is inaccurate for an integral that barely converges.
_QUADRATURE_RTOL = 1e-4
_QUADRATURE_ATOL = 1e-12


class SamplingDistribution(NamedTuple):
    """The distribution of an estimator, as a function from an order to that raw moment."""

    compute_moment: Callable[[int], Expression]
    justification: Sentence


class ExpectationCalculator:
    """Computes expectations under `model`, and accumulates expressions that must be positive for all to exist."""

    def __init__(self, model: SymbolicModel) -> None:
        self.model = model
        self.conditions: set[Expression] = set()

    def compute_expectation(self, term: Expression) -> Expression:
        """Return E[term], or raise NoClosedFormError."""
        constant, dependent = split_factors(term, [self.model.x])
        return constant * self.record_conditions(_find_closed_form(self.model, dependent))

    def record_conditions(self, closed_form: ClosedForm) -> Expression:
        """Accumulate the conditions of `closed_form`, and return its formula."""
        self.conditions |= closed_form.conditions
        return closed_form.formula

    def find_strongest_conditions(self) -> list[Expression]:
        """Return the conditions in normal form, without those that always hold or that another implies."""
        ordered = sympy.ordered(set(map(self._clear_denominator, self.conditions)))
        normalized = dict.fromkeys(map(_normalize_slope, ordered))
        conditions = [condition for condition in normalized if not condition.is_positive]
        return [
            condition
            for condition in conditions
            if not any(self.model.region.prove_sign(condition - other) == 1 for other in conditions)
        ]

    def _clear_denominator(self, condition: Expression) -> Expression:
        numerator, denominator = sympy.fraction(sympy.together(condition))
        equivalent = numerator if self.model.region.prove_sign(denominator) == 1 else condition
        _, primitive_part = equivalent.primitive()
        return primitive_part


def _normalize_slope(condition: Expression) -> Expression:
    """Scale a condition that is linear in a single symbol to have slope ±1."""
    if len(condition.free_symbols) != 1:
        return condition
    slope = condition.diff(*condition.free_symbols)
    return condition / abs(slope) if slope.is_Number and slope != 0 else condition


def build_inequality(condition: Expression) -> Expression:
    """Return `condition` > 0, with the constant on the right."""
    constant, dependent = condition.as_coeff_Add()
    return -dependent < constant if dependent.could_extract_minus_sign() else dependent > -constant


def compute_partial_expectation(model: SymbolicModel, term: Expression) -> Expression:
    """Return E[term], with the summands that have no unconditional closed form left as an integral or a sum."""
    evaluated = S.Zero
    unevaluated = S.Zero
    for summand in sympy.Add.make_args(term):
        constant, dependent = split_factors(summand, [model.x])
        try:
            closed_form = _find_closed_form(model, dependent)
        except NoClosedFormError:
            closed_form = None
        if closed_form is None or closed_form.conditions:
            unevaluated += summand
        else:
            evaluated += constant * closed_form.formula
    return model.simplify(evaluated) + _build_unevaluated_expectation(model, unevaluated)


def _build_unevaluated_expectation(model: SymbolicModel, term: Expression) -> Expression:
    if term == 0:
        return S.Zero
    x = model.x
    lower, upper = model.support.lower, model.support.upper
    constant, dependent = split_factors(sympy.factor_terms(term), [x])
    integrand = dependent * model.density.formula
    if measure_complexity(integrand) < _MAX_COMPLEXITY_TO_SIMPLIFY_INTEGRAND:
        integrand = model.simplify(integrand)
    if model.is_discrete:
        first_term = S.Zero
        if is_finite(lower) and integrand.has(indicator := sympy.KroneckerDelta(x, lower)):
            # Separating the first term removes the indicator from the series.
            first_term = model.simplify(integrand.subs(x, lower))
            integrand = integrand.xreplace({indicator: 0})
            lower += 1
        return constant * (first_term + quadrature.Sum(integrand, (x, lower, upper)))
    # Quadrature is accurate only if the interval is split at a kink.
    kinks = list(filter(model.is_interior_point, find_nonsmooth_points(model, model.density.formula)))
    intervals = pairwise([lower, *kinks[:1], upper])
    return constant * sympy.Add(*(quadrature.Integral(integrand, (x, *interval)) for interval in intervals))


def _find_closed_form(model: SymbolicModel, term: Expression) -> ClosedForm:
    """Return E[term], or raise NoClosedFormError."""
    if not depends_on(term, [model.x]):
        return ClosedForm(term)
    result = _search_closed_form(model, term)
    if not isinstance(result, ClosedForm):
        raise result
    return result


@lru_cache(maxsize=1024)
def _search_closed_form(model: SymbolicModel, term: Expression) -> ClosedForm | type[NoClosedFormError]:
    """Try each method in turn. A failure is returned as an exception type, so that it is cached too."""
    try:
        closed_form = _evaluate_natural_statistic(model, term) or _evaluate_directly(model, term)
    except UnsupportedFormError:
        try:
            closed_form = _evaluate_by_identities(model, term)
        except NoClosedFormError:
            return UnsupportedFormError
    except NoClosedFormError as error:
        return type(error)
    if not closed_form.conditions or measure_complexity(closed_form.formula) < _MAX_COMPLEXITY_TO_SIMPLIFY_CONDITIONAL:
        closed_form = ClosedForm(model.simplify(closed_form.formula), closed_form.conditions)
    if is_finite(closed_form.formula) and _agrees_with_quadrature(model, term, closed_form):
        return closed_form
    return UnsupportedFormError


def _evaluate_natural_statistic(model: SymbolicModel, term: Expression) -> ClosedForm | None:
    """In a one-parameter exponential family, E[score] = 0 gives the natural statistic's mean in its simplest form."""
    if len(find_exponential_families(model)) != 1 or len(model.ranges) != 1:
        return None
    reduced = reduce_by_identities(model, collect_expectation_terms(model, term), order=1)
    return ClosedForm(sum_terms(reduced)) if is_constant(reduced) else None


def _evaluate_directly(model: SymbolicModel, term: Expression) -> ClosedForm:
    """Integrate or sum over the support."""
    if not model.is_discrete:
        return integrate_by_substitution(model, term)
    x = model.x
    lower, upper = model.support.lower, model.support.upper
    summand = term * model.density.formula
    width = upper - lower
    if width.is_Integer:
        is_exponential_family = bool(find_exponential_families(model))
        if width <= (_MAX_ENUMERATED_WIDTH_IN_EXPONENTIAL_FAMILY if is_exponential_family else _MAX_ENUMERATED_WIDTH):
            return ClosedForm(sympy.Add(*(summand.subs(x, lower + offset) for offset in range(width + 1))))
    if is_finite(width) and summand.is_polynomial(x):
        return ClosedForm(sympy.summation(summand, (x, lower, upper)))
    base, exponent = term.as_base_exp()
    if not depends_on(base, [x]) and not depends_on(exponent.diff(x), [x]):
        # The probability generating function at a symbol z is a power series that SymPy may recognise.
        z = sympy.Dummy(positive=True)
        generating_function = sympy.summation(z**x * model.density.formula, (x, lower, upper))
        if not generating_function.has(sympy.Sum, sympy.Piecewise, sympy.hyper):
            return ClosedForm(term.subs(x, 0) * generating_function.subs(z, base ** exponent.diff(x)))
    raise UnsupportedFormError


def _evaluate_by_identities(model: SymbolicModel, term: Expression) -> ClosedForm:
    """Apply score identities of increasing order. If they do not suffice, evaluate each function of x separately."""
    terms = collect_expectation_terms(model, term)
    function_complexity = sum(map(measure_complexity, terms))
    coefficient_complexity = max(map(measure_complexity, terms.values()), default=0)
    if max(function_complexity, coefficient_complexity) > _MAX_COMPLEXITY_FOR_IDENTITIES:
        raise UnsupportedFormError
    for order in range(1, MAX_IDENTITY_ORDER + 1):
        reduced = reduce_by_identities(model, terms, order)
        if is_constant(reduced):
            return ClosedForm(sum_terms(reduced))
        if order >= _bound_degree(term, model.x):
            break
    closed_forms = {function: _evaluate_single_function(model, function) for function in terms}
    return ClosedForm(
        sympy.Add(*(coefficient * closed_forms[function].formula for function, coefficient in terms.items())),
        frozenset(condition for closed_form in closed_forms.values() for condition in closed_form.conditions),
    )


def _bound_degree(term: Expression, x: Expression) -> int:
    """Return an upper bound on the degree of `term` as a polynomial in a statistic."""
    if not depends_on(term, [x]):
        return 0
    if term.is_Add:
        return max(_bound_degree(summand, x) for summand in term.args)
    if term.is_Mul:
        return sum(_bound_degree(factor, x) for factor in term.args)
    if term.is_Pow and term.exp.is_Integer:
        return abs(int(term.exp)) * _bound_degree(term.base, x)
    return 1 if term == x else 2


def _evaluate_single_function(model: SymbolicModel, function: Expression) -> ClosedForm:
    order = min(_bound_degree(function, model.x), MAX_IDENTITY_ORDER)
    reduced = reduce_by_identities(model, {function: S.One}, order)
    if is_constant(reduced):
        return ClosedForm(sum_terms(reduced))
    with contextlib.suppress(UnsupportedFormError):
        return _evaluate_directly(model, function)
    return _evaluate_by_recurrence(model, function)


def _evaluate_by_recurrence(model: SymbolicModel, polynomial: Expression) -> ClosedForm:
    """Lower the degree of a polynomial, on a finite support where f(x + 1)/f(x) = a(x)/b(x + 1) is rational.

    If a vanishes at the upper end and b at the lower, then E[b(X) g(X)] = E[a(X) g(X + 1)] for every g.
    """
    x = model.x
    lower, upper = model.support.lower, model.support.upper
    if not (model.is_discrete and is_finite(lower) and is_finite(upper) and polynomial.is_polynomial(x)):
        raise UnsupportedFormError
    pmf = model.density.formula.rewrite(sympy.gamma)
    a, shifted_b = sympy.fraction(sympy.factor(sympy.powsimp(sympy.expand_func(pmf.subs(x, x + 1) / pmf))))
    b = shifted_b.subs(x, x - 1)
    if not (a * b).is_polynomial(x) or a.subs(x, upper) != 0 or b.subs(x, lower) != 0:
        raise UnsupportedFormError
    degree = sympy.degree(polynomial, x)
    zero_mean_polynomial = sympy.Poly(b * x ** (degree - 1) - a * (x + 1) ** (degree - 1), x)
    if zero_mean_polynomial.degree() != degree:
        raise UnsupportedFormError
    return _find_closed_form(model, sympy.Poly(polynomial, x).rem(zero_mean_polynomial.to_field()).as_expr())


def _agrees_with_quadrature(model: SymbolicModel, term: Expression, closed_form: ClosedForm) -> bool:
    """False only if every usable test point disagrees, because heavy tails can make quadrature inaccurate."""
    agreements = []
    for point in build_test_points(model):
        margins = (evaluate_scalar(condition, point.params) for condition in closed_form.conditions)
        if all(margin > _MIN_CONDITION_MARGIN for margin in margins):
            approximation = point.compute_expectation(term, model.x)
            magnitude = point.compute_expectation(abs(term), model.x)
            exact = evaluate_scalar(closed_form.formula, point.params)
            if math.isfinite(approximation) and math.isfinite(exact):
                agreements.append(abs(approximation - exact) <= _QUADRATURE_RTOL * magnitude + _QUADRATURE_ATOL)
    return any(agreements) or not agreements
