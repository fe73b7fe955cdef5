"""Riemann's zeta function with its derivatives, which SymPy can neither substitute into nor evaluate."""

import mpmath  # type: ignore[import-untyped]
import sympy

from thetahat.derivation.algebra.statistics import Expression

_GUARD_BITS = 10


class Zeta(sympy.Function):  # type: ignore[misc]
    """Zeta(order, s) is the derivative of ζ of that order, at s > 1."""

    nargs = 2

    def fdiff(self, argindex: int = 2) -> Expression:
        return Zeta(self.args[0] + 1, self.args[1])

    def _eval_evalf(self, prec: int) -> Expression:
        order, s = self.args
        if not s.is_number:
            return None
        with mpmath.workprec(prec + _GUARD_BITS):
            return sympy.Float(mpmath.zeta(s._to_mpmath(prec + _GUARD_BITS), 1, int(order)), precision=prec)

    def _eval_is_real(self) -> bool:
        return True

    def _eval_is_positive(self) -> bool:
        """The function is the sum over k of (-log k)^order / k^s."""
        return bool(self.args[0].is_even)
