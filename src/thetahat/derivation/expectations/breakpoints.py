"""The values of x at which to split an integral over the support."""

from collections.abc import Iterator

import sympy
from sympy import S

from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.solving import solve_by_inversion
from thetahat.derivation.algebra.statistics import Expression
from thetahat.derivation.algebra.terms import depends_on


def find_nonsmooth_points(model: SymbolicModel, formula: Expression) -> Iterator[Expression]:
    """Yield the values of x at which an absolute value, a sign, a condition, a Max or a Min switches branch."""
    switching_functions = [node.args[0] for node in formula.atoms(sympy.Abs, sympy.sign)]
    switching_functions += [node.lhs - node.rhs for node in formula.atoms(sympy.core.relational.Relational)]
    switching_functions += [node.args[0] - node.args[1] for node in formula.atoms(sympy.Max, sympy.Min)]
    for function in sympy.ordered(switching_functions):
        if depends_on(function, [model.x]):
            yield from solve_by_inversion(function, model.x, S.Zero, model.region)


def find_breakpoints(model: SymbolicModel, formula: Expression) -> list[Expression]:
    """Return the nonsmooth points, and the zeros of even powers such as (x - μ)²."""
    bases = [power.base for power in sympy.ordered(formula.atoms(sympy.Pow)) if power.exp.is_even]
    zeros = (zero for base in bases for zero in solve_by_inversion(base, model.x, S.Zero, model.region))
    return list(dict.fromkeys([*find_nonsmooth_points(model, formula), *zeros]))
