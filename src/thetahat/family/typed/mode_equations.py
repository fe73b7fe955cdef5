"""Functions of x whose roots locate the modes of a typed density.

Sampling a density misses a narrow mode. A function that changes sign at the mode does so however narrow the mode is,
so bisection finds it. Two kinds are used: the derivative of the log of each additive term, and each subexpression such
as x - m.
"""

import itertools
import math

import sympy

from thetahat.core.errors import ModelError
from thetahat.expressions.parsing.density import Density, Expression
from thetahat.family.typed.stabilization import Rewriter, format_expression

MAX_TERMS = 256
_PERIODIC_FUNCTIONS = (sympy.sin, sympy.cos)


def list_log_terms(density: Density, rewriter: Rewriter) -> tuple[str, ...]:
    """The log-magnitudes, up to constants, of the density, of its expanded terms and of the terms of nested sums."""
    x = density.x

    def expand_terms(node: Expression) -> list[Expression]:
        if not node.has(x) or _is_trigonometric_polynomial(node, x):
            return [sympy.S.Zero]
        if node.is_Add and not node.is_polynomial(x):
            return list(dict.fromkeys(term for arg in node.args for term in expand_terms(arg)))
        if node.is_Mul:
            factor_terms = [expand_terms(arg) for arg in node.args]
            if math.prod(map(len, factor_terms)) > MAX_TERMS:
                raise ModelError(f"The density expands to more than {MAX_TERMS} terms, too many to integrate reliably.")
            return [sympy.Add(*combination) for combination in itertools.product(*factor_terms)]
        if node.is_Pow and node.base.has(x) and not node.exp.has(x) and not node.exp.is_negative:
            return [rewriter.rewrite(node.exp) * term for term in expand_terms(node.base)]
        return [rewriter.rewrite_log_magnitude(node)]

    formula = density.formula
    nested_sums = [node for node in _list_subexpressions(formula, x) if node.is_Add and not node.is_polynomial(x)]
    log_terms = [term for node in (formula, *nested_sums) for term in expand_terms(node) if term != 0]
    if len(expand_terms(formula)) > 1 and not formula.has(*_PERIODIC_FUNCTIONS):
        log_terms.append(rewriter.rewrite_log_magnitude(formula))
    return tuple(dict.fromkeys(map(format_expression, log_terms)))


def list_root_functions(density: Density, rewriter: Rewriter) -> tuple[str, ...]:
    """The subexpressions at whose roots the density may have a mode, a kink, a jump or a pole."""
    functions = []
    for node in _list_subexpressions(density.formula, density.x):
        if isinstance(node, sympy.Abs | sympy.sign):
            functions.append(node.args[0])
        elif node.is_Add and not rewriter.has_terms_of_one_sign(node):
            functions.append(node)
    formulas = (format_expression(rewriter.rewrite(node)) for node in functions if not node.has(*_PERIODIC_FUNCTIONS))
    return tuple(dict.fromkeys(formulas))


def _list_subexpressions(formula: Expression, x: Expression) -> list[Expression]:
    return [node for node in dict.fromkeys(sympy.postorder_traversal(formula)) if node.has(x)]


def _is_trigonometric_polynomial(node: Expression, x: Expression) -> bool:
    """Such a factor has no narrow mode, so adaptive quadrature resolves it without a breakpoint in each period."""
    masked = node.xreplace(
        {function: sympy.Dummy() for function in node.atoms(*_PERIODIC_FUNCTIONS) if function.has(x)}
    )
    return not masked.has(x) and bool(masked.is_polynomial(*masked.atoms(sympy.Dummy)))
