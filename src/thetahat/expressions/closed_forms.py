"""Closed-form solutions of score equations, by polynomial algebra that always terminates."""

import sympy

from thetahat.core.domains import Domain
from thetahat.expressions.graph import (
    ZERO,
    Node,
    convert_from_sympy,
    get_factors,
    get_summands,
    make_call,
    make_number,
    walk_postorder,
)
from thetahat.expressions.parsing.density import Expression


def _find_dependent_nodes(root: Node, parameter: Node) -> set[Node]:
    """Return `parameter` and every node under `root` that contains it."""
    dependent_nodes = {parameter}
    for node in walk_postorder([root]):
        if dependent_nodes.intersection(node.args):
            dependent_nodes.add(node)
    return dependent_nodes


def solve_score_equation(score: Node, parameter: Node, domain: Domain) -> Node | None:
    """Solve score = 0 for `parameter`. Return None unless the equation is linear in it or in its square."""
    dependent_nodes = _find_dependent_nodes(score, parameter)
    if any(node.kind == "call" for node in dependent_nodes if node is not parameter):
        return None

    # Each subexpression without the parameter becomes one symbol, which preserves its centred form.
    symbols: dict[Node, Expression] = {}

    def convert_to_sympy(node: Node) -> Expression:
        if node is parameter or node not in dependent_nodes:
            return symbols.setdefault(node, sympy.Symbol(f"s{len(symbols)}"))
        if node.kind == "sum":
            return sympy.Add(node.number, *(weight * convert_to_sympy(term) for term, weight in get_summands(node)))
        return sympy.Mul(*(convert_to_sympy(base) ** exponent for base, exponent in get_factors(node)[1]))

    unknown = convert_to_sympy(parameter)
    numerator = sympy.numer(sympy.together(convert_to_sympy(score)))
    # A factor in the parameter alone has its root on the boundary of the domain.
    equations = [factor for factor, _ in sympy.factor_list(numerator)[1] if {unknown} < factor.free_symbols]
    if len(equations) != 1:
        return None
    nodes_by_symbol = {symbol.name: node for node, symbol in symbols.items()}
    match [convert_from_sympy(term, nodes_by_symbol) for term in sympy.Poly(equations[0], unknown).all_coeffs()]:
        case [linear, constant]:
            return make_number(-1) * constant / linear
        case [quadratic, linear, constant] if linear is ZERO and domain.lower == 0:
            return make_call("sqrt", make_number(-1) * constant / quadratic)
    return None
