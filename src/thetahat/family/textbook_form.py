"""Converts a built-in family's log-density, which is written for numerical precision, to its textbook density."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import sympy
from sympy import S, exp, log

from thetahat.core.domains import Domain
from thetahat.expressions.builtin_parser import parse_builtin_formula
from thetahat.expressions.parsing.density import Density, Expression, Range
from thetahat.expressions.parsing.ranges import build_symbol
from thetahat.family.declaration import Family

# An unevaluated log, which SymPy does not rewrite before the factors are collected.
_Log = sympy.Function("Log")


@functools.cache
def build_textbook_density(family: Family) -> Density:
    """The density of a built-in family in standard functions, with its support and its parameters' ranges."""
    ranges = {}
    if family.trials_name:
        ranges[family.trials_name] = Range(S.One, S.Infinity, lower_closed=True, is_integer=True)
    ranges |= {name: _convert_domain(domain) for name, domain in family.params.items()}
    symbols = {sympy.Symbol(name): build_symbol(name, value_range, {}) for name, value_range in ranges.items()}

    lower = _convert_bound(family.support.lower)
    upper = _convert_bound(family.support.upper)
    if family.lower_end:
        lower = _convert_support_end(parse_builtin_formula(family.lower_end).xreplace(symbols), lower)
    if upper_end := family.upper_end or family.trials_name:
        upper = _convert_support_end(parse_builtin_formula(upper_end).xreplace(symbols), upper)
    if lower in symbols.values() and upper in symbols.values():
        ranges[upper.name] = Range(lower, S.Infinity)
    is_closed = family.support.is_closed
    support = Range(lower, upper, is_closed, is_closed, family.support.is_discrete)

    x = build_symbol("x", support, {})
    log_pdf = _expand_definitions(parse_builtin_formula(family.log_pdf).xreplace(symbols | {sympy.Symbol("x"): x}))
    formula = _convert_to_density(log_pdf, x)

    def is_in_support(end: Expression) -> bool:
        if end.is_Symbol:
            return _is_defined_and_nonzero(formula.subs(x, end))
        return is_closed and end.is_finite is True

    support = replace(support, lower_closed=is_in_support(lower), upper_closed=is_in_support(upper))
    params = tuple(zip(symbols.values(), ranges.values(), strict=True))
    return Density(formula, x, support, params)


def _expand_log(u: Expression) -> Expression:
    """log(u) as a sum of the unevaluated logs of its factors."""
    if isinstance(u, exp):
        return u.exp
    if u.is_Pow:
        return u.exp * _expand_log(u.base)
    if u.is_Rational:
        return sympy.Add(*(exponent * _Log(prime) for prime, exponent in sympy.factorrat(u).items()))
    if u.is_Mul and not u.could_extract_minus_sign():
        return sympy.Add(*map(_expand_log, u.args))
    # A sum over a common denominator cancels against other factors, but 1 + z² and 1 + x/scale are conventional.
    if u.is_Add and u.is_rational_function() and not u.has(sympy.Symbol("loc", real=True)):
        numerator, denominator = sympy.fraction(sympy.together(u))
        if denominator != 1 and not denominator.has(sympy.Symbol("scale", positive=True)):
            return _expand_log(numerator) - _expand_log(denominator)
    return _Log(u)


def _exponentiate(u: Expression) -> Expression:
    """exp(u), in which each term c·log(b) of u becomes the factor b^c."""
    placeholders = {node: sympy.Dummy() for node in sympy.ordered(u.atoms(_Log))}
    logs = {placeholder: node for node, placeholder in placeholders.items()}
    masked = u.xreplace(placeholders)
    derivatives = {placeholder: masked.diff(placeholder) for placeholder in logs}
    coefficients = {placeholder: value for placeholder, value in derivatives.items() if not value.has(*logs)}
    remainder = _choose_shortest_form(masked.xreplace(dict.fromkeys(coefficients, S.Zero)))
    exponents = {logs[placeholder].args[0]: _choose_shortest_form(value) for placeholder, value in coefficients.items()}
    # Two bases with opposite exponents become a ratio, as in (x/scale)^shape.
    if len(exponents) == 2 and remainder == 0 and sum(exponents.values()) == 0:
        numerator, denominator = sorted(exponents, key=lambda base: exponents[base].could_extract_minus_sign())
        return (numerator / denominator) ** exponents[numerator]
    return sympy.Mul(*(base**exponent for base, exponent in exponents.items())) * exp(remainder.xreplace(logs))


def _choose_shortest_form(formula: Expression) -> Expression:
    """Whichever of `formula`, its factored form and its expanded form has the fewest operations."""
    factored = sympy.factor(sympy.expand(formula, power_exp=False, power_base=False))
    expanded = sympy.expand(factored, power_exp=False, power_base=False)
    return min(formula, factored, expanded, key=sympy.count_ops)


def _expand_softplus(u: Expression) -> Expression:
    """log(1 + exp(u)), written with the same exponential for u and -u so that the two combine."""
    if sympy.factor_terms(u).could_extract_minus_sign():
        return u + _expand_log(1 + _exponentiate(-u))
    return _expand_log(1 + _exponentiate(u))


def _expand_log_factorial(u: Expression) -> Expression:
    return _Log(sympy.factorial(u)) if u.is_integer else _Log(sympy.gamma(u)) + _expand_log(u)


# The definition of each function that a built-in log-density calls.
_DEFINITIONS: dict[str, Callable[..., Expression]] = {
    "exp": _exponentiate,
    "log": _expand_log,
    "log1p": lambda u: _expand_log(1 + u),
    "expm1": lambda u: _exponentiate(u) - 1,
    "sqrt": sympy.sqrt,
    "abs": sympy.Abs,
    "asinh": sympy.asinh,
    "versin": lambda u: 1 - sympy.cos(u),
    "sign": lambda count: 1 - sympy.KroneckerDelta(count, 0),
    "softplus": _expand_softplus,
    "log1mexp": lambda u: _expand_log(1 - _exponentiate(u)),
    "log1p_ratio": lambda u: _expand_log(1 + u) / u,
    "deviance": lambda u: u - 1 - _expand_log(u),
    "poisson_deviance": lambda u, v: u * (_expand_log(u) - _expand_log(v)) + v - u,
    "stirling": lambda u: _expand_log_factorial(u) - u * _expand_log(u) + u,
    "log_ndtr": lambda u: _expand_log(sympy.erfc(-u / sympy.sqrt(2)) / 2),
    "log_i0e": lambda u: _Log(sympy.besseli(0, u)) - u,
    "log_hurwitz": lambda u, _: _Log(sympy.zeta(u)),
}


def _expand_definitions(formula: Expression) -> Expression:
    if not formula.args:
        return formula
    args = [_expand_definitions(arg) for arg in formula.args]
    return _DEFINITIONS[formula.name](*args) if formula.is_Function else formula.func(*args)


def _is_defined_and_nonzero(value: Expression) -> bool:
    has_zero_base = any(power.base == 0 for power in value.atoms(sympy.Pow))
    return not (has_zero_base or value == 0 or value.has(S.NaN, S.ComplexInfinity))


def _convert_to_density(log_pdf: Expression, x: Expression) -> Expression:
    """exp(`log_pdf`). A zero-inflated mass function becomes P(0)^[x = 0] · P(x)^[x ≠ 0]."""
    if not log_pdf.has(sympy.KroneckerDelta):
        return _exponentiate(log_pdf).replace(_Log, log)
    zero_indicator = sympy.KroneckerDelta(x, 0)
    zero_mass = _convert_to_density(log_pdf.xreplace({zero_indicator: S.One}), x)
    nonzero_mass = _convert_to_density(log_pdf.xreplace({zero_indicator: S.Zero}), x)
    terms = sympy.Add.make_args(sympy.expand_mul(zero_mass, deep=False))
    inflation_terms, base_terms = sympy.sift(terms, lambda term: bool(term.is_rational_function()), binary=True)
    zero_mass = sympy.cancel(sympy.Add(*inflation_terms)) + sympy.factor_terms(sympy.Add(*base_terms))
    return zero_mass**zero_indicator * nonzero_mass ** (1 - zero_indicator)


def _convert_support_end(formula: Expression, default: Expression) -> Expression:
    """An end that is divided by ramp(u) exists only where u is positive, and is `default` elsewhere."""
    ramp = next(iter(formula.atoms(sympy.Function)), None)
    if ramp is None:
        return formula
    u = ramp.args[0]
    return sympy.Piecewise((formula.xreplace({ramp: u}), u > 0), (default, True))


def _convert_domain(domain: Domain) -> Range:
    return Range(_convert_bound(domain.lower), _convert_bound(domain.upper))


def _convert_bound(bound: float) -> Expression:
    """`bound` as an exact number, which may be a multiple of π."""
    return sympy.nsimplify(bound, [sympy.pi]) if math.isfinite(bound) else sympy.sympify(bound)
