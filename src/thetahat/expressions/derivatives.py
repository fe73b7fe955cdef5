"""Symbolic differentiation of expression graphs with respect to the optimiser's internal parameters."""

import math
from collections.abc import Mapping

from thetahat.core.domains import Domain
from thetahat.expressions.functions import FUNCTIONS
from thetahat.expressions.graph import (
    ONE,
    ZERO,
    Dependency,
    Node,
    X,
    add,
    build_graph,
    get_factors,
    get_summands,
    make_call,
    make_leaf,
    make_number,
    substitute_nodes,
)

Direction = Mapping[Node, Node]  # The derivative of each parameter with respect to one internal parameter.


def build_inverse_link_derivative(parameter: Node, domain: Domain) -> Node:
    """Return d(parameter)/d(theta), where theta is the parameter's identity, log or logit link."""
    jacobian = ONE
    if math.isfinite(domain.lower):
        jacobian *= parameter - make_number(domain.lower)
    if math.isfinite(domain.upper):
        jacobian *= make_number(domain.upper) - parameter
    width = domain.upper - domain.lower
    return jacobian / make_number(width) if math.isfinite(width) else jacobian


def build_packed_derivatives(node: Node, directions: list[Direction]) -> list[Node]:
    """Return the packed derivatives: value, gradient, and the lower triangle of the Hessian row by row."""
    operators = [_DirectionalDerivative(direction) for direction in directions]
    gradient = [differentiate(node) for differentiate in operators]
    hessian = [operators[j](gradient[i]) for i in range(len(operators)) for j in range(i + 1)]
    return [node, *gradient, *hessian]


def differentiate_in_x(node: Node) -> Node:
    """Return the derivative of `node` with respect to the observation x."""
    variable = make_leaf("differentiated x", Dependency.PARAMETERS)
    # Only nodes that depend on parameters are differentiated, so x is temporarily replaced by a parameter.
    derivative = _DirectionalDerivative({variable: ONE})(substitute_nodes(node, {X: variable}))
    return substitute_nodes(derivative, {variable: X})


class _DirectionalDerivative:
    """A memoised directional derivative operator."""

    def __init__(self, direction: Direction) -> None:
        self._cache = dict(direction)

    def __call__(self, node: Node) -> Node:
        if node not in self._cache:
            self._cache[node] = self._apply_chain_rule(node) if node.depends_on_parameters else ZERO
        return self._cache[node]

    def _apply_chain_rule(self, node: Node) -> Node:
        match node.kind:
            case "sum":
                return add(make_number(weight) * self(term) for term, weight in get_summands(node))
            case "product":
                # Each term is a multiple of the product, so that the terms of rate/shape cancel exactly.
                return add(make_number(exponent) * node * self(base) / base for base, exponent in get_factors(node)[1])
            case "scaled":
                inverse_scale, value = node.args
                return node * self(inverse_scale) / inverse_scale + inverse_scale * self(value)
            case "call" if node.name == "select":
                true_derivative, false_derivative = map(self, node.args[1:])
                return (
                    true_derivative
                    if true_derivative is false_derivative
                    else make_call("select", node.args[0], true_derivative, false_derivative)
                )
            case "call":
                arg_derivatives = [(index, self(arg)) for index, arg in enumerate(node.args)]
                return add(
                    _build_partial_derivative(node, index) * arg_derivative
                    for index, arg_derivative in arg_derivatives
                    if arg_derivative is not ZERO
                )
        return ZERO


def _build_partial_derivative(node: Node, index: int) -> Node:
    """Return the partial derivative of the function call `node` with respect to argument `index`."""
    formula = FUNCTIONS[node.name].partials[index]
    assert formula is not None, f"{node.name} has no derivative in argument {index + 1}"
    if isinstance(formula, str):
        return build_graph(formula, dict(zip("uvw", node.args, strict=False)))
    placeholders = {name: make_leaf(name, Dependency.PARAMETERS) for name in "uvw"}
    variable = placeholders[formula.argument]
    derivative = _DirectionalDerivative({variable: variable})(build_graph(formula.formula, placeholders))
    return substitute_nodes(derivative, dict(zip(placeholders.values(), node.args, strict=False)))
