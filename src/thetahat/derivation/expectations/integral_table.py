"""A table of integrals over t > 0: the normalising constants of the gamma, beta, normal and inverse Gaussian."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import sympy
from sympy import S

from thetahat.derivation.algebra.region import Region
from thetahat.derivation.algebra.statistics import Expression
from thetahat.derivation.algebra.terms import depends_on

T = sympy.Dummy("t", positive=True)  # The variable of integration.

_MAX_EXPANDED_POWER = 12


class NoClosedFormError(Exception):
    """An expectation has no formula."""


class UnsupportedFormError(NoClosedFormError):
    """No implemented method applies to the expression."""


class DivergenceError(NoClosedFormError):
    """The expectation is not finite."""


class Kernel(NamedTuple):
    """The function t^p (1 + t)^q exp(-c t - d/t - g log² t) log(t)^log_power log(1 + t)^log1p_power."""

    p: Expression = S.Zero
    q: Expression = S.Zero
    c: Expression = S.Zero
    d: Expression = S.Zero
    g: Expression = S.Zero
    log_power: Expression = S.Zero
    log1p_power: Expression = S.Zero


class ClosedForm(NamedTuple):
    """A formula that is valid where each expression in `conditions` is positive."""

    formula: Expression
    conditions: frozenset[Expression] = frozenset()


# A linear combination of kernels, as a map from each to its coefficient.
KernelSum = dict[Kernel, Expression]

_CONSTANT_KERNEL = Kernel()
# For each field, the function that it multiplies in the log of a kernel, and the sign of that term.
_LOG_KERNEL_TERMS = {
    "p": (Kernel(log_power=S.One), 1),
    "q": (Kernel(log1p_power=S.One), 1),
    "c": (Kernel(p=S.One), -1),
    "d": (Kernel(p=-S.One), -1),
    "g": (Kernel(log_power=S(2)), -1),
}


def convert_to_kernels(formula: Expression, region: Region) -> KernelSum:
    """Write a formula in T as a linear combination of kernels, or raise UnsupportedFormError."""
    if not depends_on(formula, [T]):
        return {_CONSTANT_KERNEL: formula}
    if formula == T:
        return {Kernel(p=S.One): S.One}
    if formula.is_Add:
        kernels = _merge_kernels(item for term in formula.args for item in convert_to_kernels(term, region).items())
        return _factor_kernels(kernels) if any(kernel.q != 0 for kernel in kernels) else kernels
    if formula.is_Mul:
        return reduce(multiply_kernels, (convert_to_kernels(factor, region) for factor in formula.args))
    if isinstance(formula, sympy.exp):
        return _exponentiate_kernels(convert_to_kernels(formula.exp, region))
    if isinstance(formula, sympy.log):
        return _convert_log(formula.args[0], region)
    if formula.is_Pow:
        return _convert_power(formula.base, formula.exp, region)
    if isinstance(formula, sympy.Abs | sympy.sign):
        kernels = convert_to_kernels(formula.args[0], region)
        signs = {region.prove_sign(coefficient) for coefficient in kernels.values()}
        # Only an odd power of log(t) makes a kernel change sign.
        if signs in ({1}, {-1}) and not any(kernel.log_power % 2 for kernel in kernels):
            sign = {_CONSTANT_KERNEL: S(signs.pop())}
            return multiply_kernels(sign, kernels) if isinstance(formula, sympy.Abs) else sign
    raise UnsupportedFormError


def multiply_kernels(left: KernelSum, right: KernelSum) -> KernelSum:
    products = []
    for left_kernel, left_coefficient in left.items():
        for right_kernel, right_coefficient in right.items():
            kernel = Kernel(*(a + b for a, b in zip(left_kernel, right_kernel, strict=True)))
            products.append((kernel, left_coefficient * right_coefficient))
    return _merge_kernels(products)


def extract_single_kernel(kernels: KernelSum) -> tuple[Kernel, Expression]:
    """Return the one kernel that the sum equals and its coefficient, or raise UnsupportedFormError."""
    kernels = _factor_kernels(kernels)
    if len(kernels) != 1:
        raise UnsupportedFormError
    return next(iter(kernels.items()))


def _merge_kernels(items: Iterable[tuple[Kernel, Expression]]) -> KernelSum:
    """Add the coefficients of equal kernels, and drop the kernels that cancel."""
    grouped: dict[Kernel, list[Expression]] = {}
    for kernel, coefficient in items:
        grouped.setdefault(kernel, []).append(coefficient)
    merged = {
        kernel: sympy.factor(sympy.Add(*coefficients)) if len(coefficients) > 1 else coefficients[0]
        for kernel, coefficients in grouped.items()
    }
    return {kernel: coefficient for kernel, coefficient in merged.items() if coefficient != 0}


def _factor_kernels(kernels: KernelSum) -> KernelSum:
    """Rewrite a sum that equals one kernel, such as 1 - t/(1 + t), as that kernel. Return any other unchanged."""
    if len(kernels) < 2:
        return kernels
    first = next(iter(kernels))
    offsets = [(kernel.p - first.p, kernel.q - first.q) for kernel in kernels]
    differ_only_in_p_and_q = all(kernel._replace(p=first.p, q=first.q) == first for kernel in kernels)
    if not differ_only_in_p_and_q or not all(i.is_Integer and j.is_Integer for i, j in offsets):
        return kernels
    ratio = sum(weight * T**i * (1 + T) ** j for (i, j), weight in zip(offsets, kernels.values(), strict=True))
    coefficient, dependent = sympy.factor(ratio).as_independent(T, as_Add=False)
    powers = {base: power for base, power in dependent.as_powers_dict().items() if base != 1}
    if not powers.keys() <= {T, 1 + T}:
        return kernels
    return {first._replace(p=first.p + powers.get(T, 0), q=first.q + powers.get(1 + T, 0)): coefficient}


def _convert_power(base: Expression, exponent: Expression, region: Region) -> KernelSum:
    if depends_on(exponent, [T]):
        return _exponentiate_kernels(multiply_kernels(convert_to_kernels(exponent, region), _convert_log(base, region)))
    base_kernels = convert_to_kernels(base, region)
    if exponent.is_Integer and 0 < exponent <= _MAX_EXPANDED_POWER:
        return reduce(multiply_kernels, [base_kernels] * int(exponent))
    kernel, coefficient = extract_single_kernel(base_kernels)
    return {Kernel(*(sympy.expand(field * exponent) for field in kernel)): coefficient**exponent}


def _exponentiate_kernels(exponent: KernelSum) -> KernelSum:
    unmatched = dict(exponent)
    coefficient = sympy.exp(unmatched.pop(_CONSTANT_KERNEL, 0))
    fields = {
        name: sympy.expand(sign * unmatched.pop(term, S.Zero)) for name, (term, sign) in _LOG_KERNEL_TERMS.items()
    }
    if unmatched:
        raise UnsupportedFormError
    return {Kernel(**fields): coefficient}


def _convert_log(argument: Expression, region: Region) -> KernelSum:
    kernel, coefficient = extract_single_kernel(convert_to_kernels(argument, region))
    if kernel.log_power != 0 or kernel.log1p_power != 0:
        raise UnsupportedFormError
    terms = [(term, sign * getattr(kernel, name)) for name, (term, sign) in _LOG_KERNEL_TERMS.items()]
    return _merge_kernels([(_CONSTANT_KERNEL, sympy.expand_log(sympy.log(coefficient))), *terms])


def integrate_kernels(kernels: KernelSum, region: Region) -> ClosedForm:
    """Integrate over t > 0. The result has those conditions for convergence that `region` does not imply."""
    integrals = [_look_up_integral(kernel) for kernel in kernels]
    divergent_count = sum(
        any(region.prove_sign(condition) in (0, -1) for condition in integral.conditions) for integral in integrals
    )
    if divergent_count == 1:
        raise DivergenceError
    if divergent_count > 1:
        raise UnsupportedFormError  # The divergent terms might cancel.
    conditions = frozenset(
        condition for integral in integrals for condition in integral.conditions if region.prove_sign(condition) != 1
    )
    terms = (coefficient * integral.formula for coefficient, integral in zip(kernels.values(), integrals, strict=True))
    return ClosedForm(sympy.Add(*terms), conditions)


def _look_up_integral(kernel: Kernel) -> ClosedForm:
    p, q = sympy.Dummy(real=True), sympy.Dummy(real=True)
    c, d, g = (sympy.factor(field) for field in (kernel.c, kernel.d, kernel.g))
    if not all(power.is_Integer and power >= 0 for power in (kernel.log_power, kernel.log1p_power)):
        raise UnsupportedFormError
    if c == d == g == 0:  # Beta prime.
        formula = sympy.gamma(p + 1) * sympy.gamma(-p - q - 1) / sympy.gamma(-q)
        conditions = [kernel.p + 1, -kernel.p - kernel.q - 1]
    elif kernel.q != 0 or kernel.log1p_power != 0:
        raise UnsupportedFormError
    elif d == g == 0:  # Gamma.
        formula = sympy.gamma(p + 1) * c ** (-p - 1)
        conditions = [kernel.p + 1, c]
    elif c == g == 0:  # Inverse gamma.
        formula = sympy.gamma(-p - 1) * d ** (p + 1)
        conditions = [-kernel.p - 1, d]
    elif c == d == 0:  # Lognormal.
        formula = sympy.sqrt(sympy.pi / g) * sympy.exp((p + 1) ** 2 / (4 * g))
        conditions = [g]
    elif g == 0 and kernel.log_power == 0 and (kernel.p + S.Half).is_Integer:  # Generalised inverse Gaussian.
        bessel = _expand_half_integer_bessel_k(abs(kernel.p + 1) - S.Half, 2 * sympy.sqrt(c * d))
        formula = 2 * (d / c) ** ((p + 1) / 2) * bessel
        conditions = [c, d]
    else:
        raise UnsupportedFormError
    # Differentiating in p multiplies the integrand by log(t), and in q by log(1 + t).
    for _ in range(kernel.log_power):
        formula = formula.diff(p)
    for _ in range(kernel.log1p_power):
        formula = formula.diff(q)
    return ClosedForm(formula.xreplace({p: kernel.p, q: kernel.q}), frozenset(conditions))


def _expand_half_integer_bessel_k(degree: Expression, z: Expression) -> Expression:
    """Return the modified Bessel function K of order `degree` + 1/2, in elementary functions."""
    terms = (sympy.binomial(degree, k) * sympy.rf(degree + 1, k) / (2 * z) ** k for k in range(degree + 1))
    return sympy.sqrt(sympy.pi / (2 * z)) * sympy.exp(-z) * sympy.Add(*terms)
