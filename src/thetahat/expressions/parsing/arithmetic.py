"""The operators and functions available in user formulas, with resource limits.

SymPy evaluates eagerly, in exact arithmetic and with no bound on the work. So the operands of each operation are
validated before it runs, and its result afterwards.
"""

import functools
import math
import operator
from decimal import Decimal
from fractions import Fraction

import sympy

from thetahat.core.errors import ModelError
from thetahat.expressions.parsing.density import Expression
from thetahat.expressions.parsing.grammar import Operation

MAX_DIGITS = 300  # Of a numerator or denominator. Any constant lies between 1e-300 and 1e300, or is zero.
MAX_POWER = 100  # Of a constant exponent, on anything but a plain number.
MAX_DEGREE = 50  # Of a sum, as a polynomial. SymPy looks for its roots to learn its sign.
MAX_CONSTANT_NODES = 30  # Of an expression with no variable. Each level can double the evaluation time.
MAX_ROOT_DEGREE = 1000  # Of the denominator of a number's exponent: three decimals.
MAX_ARGUMENT = 1000  # Of a constant in gamma, factorial and related functions.
MAX_IRRATIONAL_ARGUMENT = 10  # The same, when one of several constants is irrational and SymPy expands a product.
_MAX_INTERMEDIATE_DIGITS = 10_000  # Of an intermediate result within SymPy.

_TOO_MANY_DIGITS_MESSAGE = f"This makes a number of more than {MAX_DIGITS} digits."
_NONFINITE_VALUES = (sympy.oo, -sympy.oo, sympy.zoo, sympy.nan)
_COMPLEX_PARTS = (sympy.re, sympy.im, sympy.arg, sympy.atan2, sympy.conjugate)


def parse_number(text: str) -> Expression:
    """Parse a decimal literal into an exact rational."""
    digits, _, exponent = text.lower().partition("e")
    if len(digits) > MAX_DIGITS + 1 or abs(float(exponent or 0)) > 2 * MAX_DIGITS:
        raise ModelError(_TOO_MANY_DIGITS_MESSAGE)
    return validate_expression(sympy.Rational(*Fraction(Decimal(text)).as_integer_ratio()))


def validate_expression(value: Expression) -> Expression:
    """Return `value`, or raise ModelError if it is not finite and real or exceeds a limit."""
    _check_expression(value)
    return value


@functools.lru_cache(maxsize=4096)
def _check_expression(value: Expression) -> None:
    for subexpression in value.args:
        _check_expression(subexpression)
    if value in _NONFINITE_VALUES:
        raise ModelError("This is infinite or undefined.")
    if isinstance(value, _COMPLEX_PARTS):
        raise ModelError("This may not be a real number. Declare the ranges that make it one.")
    if value.is_Rational:
        if max(abs(value.p), value.q) > 10**MAX_DIGITS:
            raise ModelError(_TOO_MANY_DIGITS_MESSAGE)
    elif getattr(value, "is_number", False):
        _check_constant(value)
    if value.is_Pow:
        _check_power(*value.args)
    if value.is_Add and _compute_degree(value) > MAX_DEGREE:
        raise ModelError(f"A sum can have degree at most {MAX_DEGREE}.")


def _check_constant(value: Expression) -> None:
    if sum(1 for _ in sympy.preorder_traversal(value)) > MAX_CONSTANT_NODES:
        raise ModelError(f"A constant can have at most {MAX_CONSTANT_NODES} parts. Give it as a decimal.")
    numeric_value = value.evalf()
    if not numeric_value.is_Number or not numeric_value.is_finite:
        raise ModelError("This is not a real number.")
    if numeric_value and not 10.0**-MAX_DIGITS <= abs(numeric_value) <= 10.0**MAX_DIGITS:
        raise ModelError(f"This makes a number outside 1e-{MAX_DIGITS} to 1e{MAX_DIGITS} in size.")


def _compute_degree(value: Expression) -> float:
    """Return the total degree of `value`, counting each non-polynomial subexpression as a variable."""
    if value.is_Add or value.is_Mul:
        degrees = [_compute_degree(subexpression) for subexpression in value.args]
        return max(degrees) if value.is_Add else sum(degrees)
    if value.is_Pow and value.exp.is_Rational:
        return abs(float(value.exp)) * _compute_degree(value.base)
    return 0 if value.is_number else 1


def _count_digits_per_power(value: Expression) -> float:
    """Return the number of digits that each further power of `value` adds to the rationals in it."""
    return sum(math.log10(max(abs(subexpression.p), subexpression.q)) for subexpression in value.atoms(sympy.Rational))


def _check_power(base: Expression, exponent: Expression) -> None:
    """Raise ModelError if evaluating base**exponent would exceed a limit."""
    for factor in sympy.Mul.make_args(base):
        factor_base, factor_exponent = (factor, 1) if factor.is_Rational else factor.as_base_exp()
        total_exponent = factor_exponent * exponent
        if factor_base is sympy.E:
            _check_logs(total_exponent)
        elif factor_exponent != 1:
            _check_power(factor_base, total_exponent)
        elif total_exponent.is_Rational and abs(total_exponent) > MAX_POWER and not factor_base.is_Rational:
            raise ModelError(f"A constant power can be at most {MAX_POWER}.")
        elif factor_base.is_Rational and abs(factor_base) != 1:
            constant = total_exponent.as_coeff_Add()[0]
            if abs(constant) * _count_digits_per_power(factor_base) > _MAX_INTERMEDIATE_DIGITS:
                raise ModelError(_TOO_MANY_DIGITS_MESSAGE)
            if total_exponent.is_Rational and total_exponent.q > MAX_ROOT_DEGREE:
                raise ModelError("The power of a number can have at most three decimals.")


def _check_logs(exponent: Expression, multiplier: Expression = sympy.S.One) -> None:
    """Check the powers implied by `exponent`: within an exponential, SymPy rewrites c*log(b) as b^c."""
    if isinstance(exponent, sympy.log):
        _check_power(exponent.args[0], multiplier)
    elif exponent.is_Mul:
        multiplier *= exponent.as_coeff_Mul()[0]
    elif not exponent.is_Add:
        multiplier = sympy.S.One
    for subexpression in exponent.args:
        _check_logs(subexpression, multiplier)


def _build_power(base: Expression, exponent: Expression) -> Expression:
    _check_power(base, exponent)
    coefficient, remaining_factor = base.as_coeff_Mul()
    if coefficient > 0 and exponent.is_Rational and exponent.q > 2:
        # Prime by prime, or 1200^0.653 would become the 1000th root of a number of 700 digits.
        primes = sympy.factorrat(coefficient, limit=2**15)
        return sympy.Mul(
            *(prime ** (multiplicity * exponent) for prime, multiplicity in primes.items()), remaining_factor**exponent
        )
    return base**exponent


def _build_exp(u: Expression) -> Expression:
    return _build_power(sympy.E, u)


def _build_abs(u: Expression) -> Expression:
    # Where u might be complex, SymPy would split it into real and imaginary parts.
    return sympy.Abs(u, evaluate=bool(u.is_extended_real))


def _build_tan(u: Expression) -> Expression:
    """Return tan(u), without the cot that SymPy may introduce."""
    return sympy.tan(u).replace(sympy.cot, lambda angle: 1 / sympy.tan(angle))


def _build_besseli(order: Expression, u: Expression) -> Expression:
    if order != 0:
        raise ModelError("besseli is available for order 0 only.")
    return sympy.besseli(0, u)


def _limit_constant_arguments(function: Operation) -> Operation:
    """Limit the constant arguments of a function whose evaluation time in SymPy grows with their size."""

    def call_with_limit(*arguments: Expression) -> Expression:
        constants = [argument for argument in arguments if argument.is_number]
        if function is sympy.binomial and not arguments[1].is_number:
            constants = []
        has_irrational = len(constants) > 1 and not all(constant.is_Rational for constant in constants)
        limit = MAX_IRRATIONAL_ARGUMENT if has_irrational else MAX_ARGUMENT
        if any(abs(constant.evalf()) > limit for constant in constants):
            raise ModelError(f"A constant in {function.__name__} can be at most {limit} here.")
        return function(*arguments)

    return call_with_limit


def guard_operation(function: Operation, name: str, argument_count: int | None = None) -> Operation:
    """Wrap `function` to check its argument count and result, and to raise only ModelError."""

    def call_guarded(*arguments: Expression) -> Expression:
        if argument_count not in (None, len(arguments)):
            noun = "argument" if argument_count == 1 else "arguments"
            raise ModelError(f"{name} takes {argument_count} {noun}, not {len(arguments)}.")
        try:
            return validate_expression(function(*arguments))
        except ModelError:
            raise
        except Exception as error:  # SymPy fails in many ways: atan(tan(1e200)) is an AttributeError.
            raise ModelError(f"{name} cannot be evaluated here.") from error

    return call_guarded


# Space-separated synonyms, mapped to the argument count and the implementation.
_FUNCTION_TABLE: dict[str, tuple[int, Operation]] = {
    "exp": (1, _build_exp),
    "log ln": (1, sympy.log),
    "log10": (1, lambda u: sympy.log(u) / sympy.log(10)),
    "log2": (1, lambda u: sympy.log(u) / sympy.log(2)),
    "log1p": (1, lambda u: sympy.log(1 + u)),
    "expm1": (1, lambda u: _build_exp(u) - 1),
    "sqrt": (1, lambda u: _build_power(u, sympy.S.Half)),
    "abs Abs": (1, _build_abs),
    "sign": (1, sympy.sign),
    "sin": (1, sympy.sin),
    "cos": (1, sympy.cos),
    "tan": (1, _build_tan),
    "sinh": (1, sympy.sinh),
    "cosh": (1, sympy.cosh),
    "tanh": (1, sympy.tanh),
    "sech": (1, sympy.sech),
    "atan arctan": (1, sympy.atan),
    "asinh": (1, sympy.asinh),
    "gamma Gamma Γ": (1, _limit_constant_arguments(sympy.gamma)),
    "loggamma lgamma": (1, _limit_constant_arguments(sympy.loggamma)),
    "beta Beta B": (2, _limit_constant_arguments(sympy.beta)),
    "factorial": (1, _limit_constant_arguments(sympy.factorial)),
    "binomial choose C": (2, _limit_constant_arguments(sympy.binomial)),
    "erf": (1, sympy.erf),
    "erfc": (1, sympy.erfc),
    "Phi Φ": (1, lambda u: sympy.erfc(-u / sympy.sqrt(2)) / 2),
    "zeta ζ": (1, _limit_constant_arguments(sympy.zeta)),
    "besseli": (2, _build_besseli),
    "I0": (1, lambda u: sympy.besseli(0, u)),
}
STANDARD_FUNCTIONS = {
    name: guard_operation(function, name, argument_count)
    for names, (argument_count, function) in _FUNCTION_TABLE.items()
    for name in names.split()
}
BINARY_FUNCTION_NAMES = {
    name for names, (argument_count, _) in _FUNCTION_TABLE.items() if argument_count == 2 for name in names.split()
}
SYNONYMS = {name: names.split() for names in _FUNCTION_TABLE for name in names.split()}
OPERATIONS: dict[str, Operation] = {
    "+": guard_operation(operator.add, "The sum"),
    "-": guard_operation(operator.sub, "The difference"),
    "*": guard_operation(operator.mul, "The product"),
    "/": guard_operation(operator.truediv, "The quotient"),
    "^": guard_operation(_build_power, "The power"),
    "negate": operator.neg,
    "!": STANDARD_FUNCTIONS["factorial"],
    "|": STANDARD_FUNCTIONS["abs"],
}
