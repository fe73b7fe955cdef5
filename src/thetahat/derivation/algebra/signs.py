"""Sign proofs for formulas whose symbols are unconstrained, apart from being positive or real."""

import sympy
from sympy import S

from thetahat.derivation.algebra.statistics import Expression
from thetahat.derivation.algebra.terms import depends_on, is_finite, is_transcendental, mask_subexpressions
from thetahat.expressions.parsing.density import Range

# A sum with more operations is not expanded in search of a proof.
_MAX_OPERATION_COUNT = 250


def parameterize_range(limits: Range) -> Expression:
    """Return an expression in a new positive or real symbol that takes every value inside `limits`."""
    t = sympy.Dummy(positive=True)
    if is_finite(limits.lower) and is_finite(limits.upper):
        return (limits.lower + limits.upper * t) / (1 + t)
    if is_finite(limits.lower):
        return limits.lower + t
    if is_finite(limits.upper):
        return limits.upper - t
    return sympy.Dummy(real=True)


def infer_sign(formula: Expression) -> int | None:
    """Return 1, -1 or 0 if the structure of `formula` proves that sign almost everywhere, and otherwise None."""
    if formula.is_Add and not formula.is_number:
        return _infer_common_sign(formula.args) or _infer_sign_of_sum(formula)
    if formula.is_Mul:
        signs = [infer_sign(factor) for factor in formula.args]
        if 0 in signs:
            return 0
        return None if None in signs else int(sympy.prod(signs))
    if formula.is_Pow:
        # A non-integer power is real only if its base is positive.
        return infer_sign(formula.base) if formula.exp.is_odd else 1
    if isinstance(formula, sympy.log):
        return infer_sign(formula.args[0] - 1)
    if isinstance(formula, sympy.exp | sympy.Abs | sympy.cosh | sympy.erfc | sympy.KroneckerDelta):
        return 1
    if isinstance(formula, sympy.gamma | sympy.factorial | sympy.beta | sympy.besseli):
        return 1 if all(infer_sign(argument) in (0, 1) for argument in formula.args) else None
    if isinstance(formula, sympy.binomial):
        n, k = formula.args
        return 1 if infer_sign(n - k + 1) == infer_sign(k + 1) == 1 else None
    if isinstance(formula, sympy.polygamma) and formula.args[0].is_odd:
        return 1
    if isinstance(formula, sympy.zeta) and len(formula.args) == 1:
        return 1 if infer_sign(formula.args[0] - 1) == 1 else None
    if formula.is_extended_positive:
        return 1
    if formula.is_extended_negative:
        return -1
    return 0 if formula == 0 else None


def _infer_common_sign(terms: tuple[Expression, ...]) -> int | None:
    """Return the nonzero sign that all of `terms` have, or None."""
    first_sign = infer_sign(terms[0])
    if first_sign and all(infer_sign(term) == first_sign for term in terms[1:]):
        return first_sign
    return None


def _infer_sign_of_sum(formula: Expression) -> int | None:
    """Handle terms of mixed sign, by relaxing the sum to a rational function."""
    if sympy.count_ops(formula) > _MAX_OPERATION_COUNT:
        return None
    masked, atoms = mask_subexpressions(formula, is_transcendental)
    if sign := _infer_sign_with_square_root(masked, atoms):
        return sign
    relaxed = masked.xreplace({mask: _relax_atom(atom) for mask, atom in atoms.items()})
    numerator, denominator = sympy.fraction(sympy.together(relaxed))
    numerator = sympy.expand(numerator)
    if numerator == 0:
        return 0
    numerator_sign = _infer_sign_of_polynomial(numerator)
    if not numerator_sign:
        return None
    denominator_sign = infer_sign(denominator)
    return numerator_sign * denominator_sign if denominator_sign else None


def _infer_sign_with_square_root(masked: Expression, atoms: dict[Expression, Expression]) -> int | None:
    """A + B√C has the sign of B where B²C exceeds A², and otherwise the sign of A."""
    roots = [mask for mask, atom in atoms.items() if atom.is_Pow and atom.exp == S.Half and atom.base.has(sympy.Add)]
    if len(roots) != 1 or depends_on(masked.diff(roots[0]), roots):
        return None
    (root,) = roots
    a = masked.subs(root, 0).xreplace(atoms)
    b = masked.diff(root).xreplace(atoms)
    comparison = infer_sign(sympy.expand(b**2 * atoms[root].base - a**2))
    if not comparison:
        return None
    return infer_sign(b if comparison > 0 else a)


def _infer_sign_of_polynomial(polynomial: Expression) -> int | None:
    if sign := _infer_common_sign(sympy.Add.make_args(polynomial)):
        return sign
    factored = sympy.factor(polynomial)
    factors = [factor for factor in sympy.Mul.make_args(factored) if not factor.is_number]
    # An irreducible polynomial would recurse without end.
    if factored.is_Add or (len(factors) == 1 and factors[0].is_Add):
        return None
    return infer_sign(factored)


def _relax_atom(atom: Expression) -> Expression:
    """Return a rational function of a new symbol that takes every value that the transcendental `atom` can."""
    t = sympy.Dummy(positive=True)
    if atom.is_number and atom.is_comparable:
        approximation = sympy.Rational(str(atom.evalf(6)))
        margin = abs(approximation) / 1000  # Far wider than the error of six digits.
        return parameterize_range(Range(approximation - margin, approximation + margin))
    if atom.is_Pow or isinstance(atom, sympy.exp):
        base, exponent = atom.as_base_exp()
        log_sign = (infer_sign(base - 1) or 0) * (infer_sign(exponent) or 0)
        if log_sign == 0:
            return t
        return 1 + t if log_sign > 0 else 1 / (1 + t)
    if isinstance(atom, sympy.sin | sympy.cos | sympy.tanh | sympy.erf | sympy.sign):
        return (t - 1) / (t + 1)
    sign = infer_sign(atom)
    return sign * t if sign else sympy.Dummy(real=True)
