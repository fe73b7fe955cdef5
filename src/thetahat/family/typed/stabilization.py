"""Rewrites a typed formula in the functions of `expressions.functions`, avoiding overflow and cancellation."""

import sympy

from thetahat.core.errors import ModelError
from thetahat.expressions.parsing.density import Expression
from thetahat.family.typed.evaluation_points import Point, evaluate_at

_ROOT_TWO = sympy.sqrt(2)
_LOG_ZERO = -(10**308)  # Only -inf is below this in practice.
# `clip_log` turns log(0) into -1e100. A multiple of that is above this threshold, and its square is below it.
_SUPERLINEAR_LOG_ZERO = -(10**150)
_TRANSCENDENTAL_FUNCTIONS = (
    sympy.exp,
    sympy.gamma,
    sympy.factorial,
    sympy.binomial,
    sympy.beta,
    sympy.erfc,
    sympy.besseli,
)


def build_call(name: str, *arguments: Expression) -> Expression:
    """An unevaluated call of a function in `expressions.functions`."""
    return sympy.Function(name)(*arguments)


def format_expression(expression: Expression) -> str:
    return str(sympy.sstr(expression))


def combine_gamma_ratios(logarithm: Expression, x: Expression) -> Expression:
    """Rewrite each log Γ(u + v) - log Γ(u) in `logarithm` as one expression, since the two cancel at large u."""
    weights = logarithm.as_coefficients_dict()
    log_gammas = [term for term in weights if term.func.__name__ == "loggamma"]
    numerators = [term for term in log_gammas if weights[term] == 1]
    denominators = [term for term in log_gammas if weights[term] == -1]
    for numerator in numerators:
        for denominator in denominators:
            u = denominator.args[0]
            v = numerator.args[0] - u
            if v.is_number or (u.has(x) and not v.has(x)):
                correction = build_call("stirling", u + v) - build_call("stirling", u) - v
                log_ratio = correction + (u - 1) * build_call("log1p", v / u) + v * build_call("log", u + v)
                logarithm += log_ratio - numerator + denominator
                denominators.remove(denominator)
                break
    return logarithm


class Rewriter:
    """Rewrites expressions and their logs in numerically stable forms.

    The sign of a subexpression is inferred from its values at `points`. If it has the other sign elsewhere, the result
    there is NaN, and never a wrong number.
    """

    def __init__(self, points: list[Point], in_sum: bool = False, has_closed_end: bool = False) -> None:
        """`in_sum` is for the terms of a sum, whose logs must be -inf and not NaN wherever they are zero.

        `has_closed_end` means that x may equal an end of a continuous support, where a term may be indeterminate.
        """
        self._has_closed_end = has_closed_end
        self._points = points
        self._in_sum = in_sum
        self._term_rewriter: Rewriter = self if in_sum else Rewriter(points, in_sum=True, has_closed_end=has_closed_end)

    def rewrite_log(self, node: Expression) -> Expression:
        """The log of an expression that is positive."""
        node = _rewrite_normal_tail(node)
        if node.is_number:
            return self.rewrite(sympy.log(node))
        if node.is_Mul:
            signs = {factor: self._infer_sign(factor) for factor in node.args}
            log_magnitude_sum = sympy.Add(
                *(self._rewrite_log_of_factor(factor) for factor, sign in signs.items() if sign)
            )
            # The factors whose sign varies, times the signs of the other factors.
            signed_product = sympy.Mul(*(sign if sign else factor for factor, sign in signs.items()))
            if signed_product == 1:
                return log_magnitude_sum
            return log_magnitude_sum + self._rewrite_log_of_signed_product(signed_product)
        if node.is_Pow:
            return self._rewrite_log_of_factor(node)
        if node.is_Add:
            return self._rewrite_log_of_sum(node)
        logarithm = self._rewrite_log_of_call(node)
        return build_call("log", self.rewrite(node)) if logarithm is None else logarithm

    def rewrite_log_magnitude(self, node: Expression) -> Expression:
        """The log of the absolute value of an expression of any sign."""
        coefficient, logarithm = self._term_rewriter._split_term(node)
        return logarithm if coefficient.is_number else logarithm + build_call("log_abs", coefficient)

    def has_terms_of_one_sign(self, node: Expression) -> bool:
        """Whether a sum has no root, as far as its assumptions or the signs of its transcendental terms show."""
        if node.is_positive or node.is_negative:
            return True
        return not _is_algebraic(node) and {self._infer_sign(term) for term in node.args} in ({1}, {-1})

    def rewrite(self, node: Expression) -> Expression:
        """The expression itself, with exact numbers and with symbols that have no assumptions."""
        if node.is_Symbol:
            return sympy.Symbol(node.name)
        if node.is_number:
            return node if node.is_Rational else sympy.Rational(repr(float(node)))
        if node.is_Add:
            return self._rewrite_sum(_rewrite_normal_tail(node))
        if node.is_Pow and not (node.exp.is_Rational and node.exp.q <= 2):
            return build_call("exp", self._rewrite_log_of_power(node.base, node.exp, is_exponentiated=True))
        if node.is_Mul or node.is_Pow:
            return node.func(*map(self.rewrite, node.args))
        if isinstance(node, sympy.log):
            return self._rewrite_log_of_base(node.args[0])
        if isinstance(node, sympy.loggamma):
            return build_call("loggamma", self.rewrite(node.args[0]))
        if not isinstance(node, sympy.exp) and (logarithm := self._rewrite_log_of_call(node)) is not None:
            return build_call("exp", logarithm)
        return self._rewrite_elementary_call(node)

    def _rewrite_elementary_call(self, node: Expression) -> Expression:
        name = type(node).__name__
        u = self.rewrite(node.args[0])
        match name:
            case "exp" | "Abs" | "sign" | "sin" | "atan" | "asinh":
                return build_call(name.lower(), u)
            case "cos":
                return 1 - build_call("versin", u)
            case "tan" | "cot":
                return (build_call("sin", u) / (1 - build_call("versin", u))) ** (1 if name == "tan" else -1)
            case "sinh":
                return (build_call("expm1", u) - build_call("expm1", -u)) / 2
            case "tanh":
                return build_call("sigmoid", 2 * u) - build_call("sigmoid", -2 * u)
            case "erf":
                return self.rewrite(1 - sympy.erfc(node.args[0], evaluate=False))
        raise ModelError(f"A density cannot use {name}.")

    def _rewrite_log_of_call(self, node: Expression) -> Expression | None:
        """The log of a special function, or None if `node` is no call with a stable form for its log."""

        def rewrite_log_gamma(u: Expression) -> Expression:
            if u.is_number:
                return self.rewrite(sympy.loggamma(u))
            # 1/Γ is zero at every integer below 1. Long sums are integrated, so it must be zero between them too.
            has_poles = self._in_sum and u.is_integer and not u.is_positive
            return build_call("loggamma", build_call("ramp", self.rewrite(u)) if has_poles else self.rewrite(u))

        if not node.args:
            return None
        u, v = node.args[0], node.args[-1]
        match type(node).__name__:
            case "exp":
                return self.rewrite(u)
            case "gamma":
                return rewrite_log_gamma(u)
            case "factorial":
                return rewrite_log_gamma(u + 1)
            case "binomial":
                return rewrite_log_gamma(u + 1) - rewrite_log_gamma(v + 1) - rewrite_log_gamma(u - v + 1)
            case "beta":
                return rewrite_log_gamma(u) + rewrite_log_gamma(v) - rewrite_log_gamma(u + v)
            case "erfc":
                return self.rewrite(sympy.log(2)) + build_call("log_ndtr", self.rewrite(-_ROOT_TWO * u))
            case "cosh" | "sech" as name:
                log_cosh = self.rewrite(u) + build_call("softplus", self.rewrite(-2 * u)) - self.rewrite(sympy.log(2))
                return log_cosh if name == "cosh" else -log_cosh
            case "zeta":
                return build_call("log_hurwitz", self.rewrite(u), 1)
            case "besseli":
                magnitude = self.rewrite(v if self._infer_sign(v) > 0 else sympy.sqrt(v**2))
                return build_call("log_i0e", magnitude) + magnitude
        return None

    def _rewrite_log_of_factor(self, node: Expression) -> Expression:
        """The log of the absolute value of a power, or of a factor whose sign is constant."""
        base, exponent = node.as_base_exp() if node.is_Pow else (node, sympy.S.One)
        # With a variable exponent, a negative base may alternate in sign between the points.
        sign = self._infer_sign(base)
        if sign > 0 or (sign and exponent.is_number):
            return self._rewrite_log_of_power(base if sign > 0 else -base, exponent)
        if exponent.is_even:
            return self.rewrite(exponent / 2) * build_call("log", self.rewrite(base) ** 2)
        return self._rewrite_log_of_power(base, exponent)

    def _rewrite_log_of_power(
        self, base: Expression, exponent: Expression, is_exponentiated: bool = False
    ) -> Expression:
        """exponent·log(base), with 0^0 = 1. `is_exponentiated` means that the caller takes its exponential."""
        if base.is_zero:
            return build_call("log_zero_power", self.rewrite(exponent))
        if base.is_negative:
            raise ModelError(f"A density cannot raise the negative base {base} to the power {exponent}.")
        log_base = self._rewrite_log_of_base(base)
        if exponent.is_number or base.is_number:
            return self.rewrite(exponent) * log_base
        if is_exponentiated:
            return self.rewrite(exponent) * build_call("clip_log", log_base)
        if base.is_positive or exponent.is_nonzero:
            return self.rewrite(exponent) * log_base
        is_separable = not self._in_sum and len(base.free_symbols | exponent.free_symbols) > 1
        return build_call("separable_log_power" if is_separable else "log_power", self.rewrite(exponent), log_base)

    def _rewrite_log_of_base(self, node: Expression) -> Expression:
        """A log that does not split a ratio such as x/scale, since the difference of its logs would cancel."""
        if node.is_Mul and not node.is_number and _is_algebraic(node):
            return build_call("log", self.rewrite(node))
        return self.rewrite_log(node)

    def _rewrite_log_of_signed_product(self, node: Expression) -> Expression:
        """The log of a product whose factors change sign together, as in (exp(-a x) - exp(-b x))/(b - a)."""
        factors = sympy.Mul.make_args(node)
        sum_factor = next((factor for factor in factors if factor.is_Add and not _is_algebraic(factor)), None)
        if sum_factor is None:
            return build_call("log", self.rewrite(node))
        multiplier = self.rewrite(sympy.Mul(*(factor for factor in factors if factor is not sum_factor)))
        terms = map(self._split_summand, sum_factor.args)
        return build_call("log_sum", *(part for coefficient, log in terms for part in (multiplier * coefficient, log)))

    def _rewrite_log_of_sum(self, node: Expression) -> Expression:
        constant, variable_part = node.as_coeff_Add()
        if _is_algebraic(node):
            if constant == 1:
                return build_call("log1p", self.rewrite(variable_part))
            return build_call("log", self.rewrite(node))
        return build_call("log_sum", *(part for term in node.args for part in self._split_summand(term)))

    def _split_summand(self, term: Expression) -> tuple[Expression, Expression]:
        """Like `_split_term`, with l = -inf where the term is 0·∞ at an end of the support and its limit is 0."""
        coefficient, logarithm = self._term_rewriter._split_term(term)
        return coefficient, _resolve_zero_limit(logarithm) if self._has_closed_end else logarithm

    def _split_term(self, term: Expression) -> tuple[Expression, Expression]:
        """c and l such that the term is c·exp(l). c holds the sign, and the factors that may pass through zero."""
        coefficient = sympy.S.One
        log_factors = []
        for factor in sympy.Mul.make_args(term):
            base, exponent = factor.as_base_exp() if factor.is_Pow else (factor, sympy.S.One)
            is_polynomial = exponent.is_Integer and exponent > 0 and _is_algebraic(base) and not base.has(sympy.erf)
            sign = self._infer_sign(factor)
            if not sign or (is_polynomial and not (base.is_nonnegative or base.is_nonpositive)):
                coefficient *= self.rewrite(factor)
            else:
                coefficient *= sign
                log_factors.append(self.rewrite_log(sign * factor))
        logarithm = sympy.Add(*log_factors)
        unclipped = logarithm.replace(sympy.Function("ramp"), lambda argument: argument)
        with_ratios = combine_gamma_ratios(unclipped, sympy.Symbol("x"))
        if with_ratios != unclipped:
            logarithm = build_call("select", build_call("is_less", logarithm, _LOG_ZERO), logarithm, with_ratios)
        return coefficient, logarithm

    def _rewrite_sum(self, node: Expression) -> Expression:
        """A sum, with c·exp(u) - c as c·expm1(u)."""
        constant, variable_part = node.as_coeff_Add()
        weight, function = variable_part.as_coeff_Mul()
        if isinstance(function, sympy.exp) and weight == -constant:
            return weight * build_call("expm1", self.rewrite(function.args[0]))
        return sympy.Add(*map(self.rewrite, node.args)) if node.is_Add else self.rewrite(node)

    def _infer_sign(self, node: Expression) -> int:
        """The sign of `node` at the test points: 1 or -1, or 0 if it varies."""
        if node.is_nonnegative or isinstance(node, sympy.exp):
            return 1
        values = [evaluate_at(node, point) for point in self._points]
        if all(value >= 0 for value in values):
            return 1
        return -1 if all(value <= 0 for value in values) else 0


def _resolve_zero_limit(logarithm: Expression) -> Expression:
    """Make `logarithm` -inf where it is inf - inf and the negative part dominates, as in -log(x) - log(x)² at x = 0.

    With each log clipped to a finite value, whatever diverges faster than a log determines the result.
    """
    x = sympy.Symbol("x")
    calls = logarithm.atoms(sympy.Function)
    logs = [call for call in calls if call.func.__name__ in ("log", "log1p") and call.has(x)]
    has_faster_divergence = any(
        power.base.has(*logs) or (power.base.has(x) and power.exp.is_negative) for power in logarithm.atoms(sympy.Pow)
    )
    if not (logs and has_faster_divergence):
        return logarithm
    clipped = logarithm.xreplace({node: build_call("clip_log", node) for node in logs})
    is_zero = build_call("is_less", clipped, _SUPERLINEAR_LOG_ZERO)
    return build_call("select", is_zero, build_call("log_zero_power", 1), logarithm)


def _is_algebraic(node: Expression) -> bool:
    """Whether `node` has no exponential growth, and so can be evaluated without logs."""
    return not node.has(*_TRANSCENDENTAL_FUNCTIONS) and all(power.exp.is_number for power in node.atoms(sympy.Pow))


def _rewrite_normal_tail(node: Expression) -> Expression:
    """Rewrite 2 - erfc(u) and 1 ± erf(u), SymPy's forms of a normal tail, as one erfc that does not cancel."""
    constant, variable_part = node.as_coeff_Add()
    weight, function = variable_part.as_coeff_Mul()
    if isinstance(function, sympy.erfc) and constant == -2 * weight:
        tail = sympy.erfc(-function.args[0], evaluate=False)
    elif isinstance(function, sympy.erf) and abs(weight) == abs(constant):
        tail = sympy.erfc(-function.args[0] * weight / constant, evaluate=False)
        weight = -constant
    else:
        return node
    return tail if weight == -1 else sympy.Mul(-weight, tail, evaluate=False)
