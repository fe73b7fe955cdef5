"""A hash-consed expression graph that preserves the algebraic form of a formula.

Like terms and like factors are merged, and nothing else is rewritten. Products are never expanded, so a difference
that was written to avoid cancellation stays a difference.
"""

import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Flag, auto
from fractions import Fraction
from typing import Literal

from thetahat.expressions.builtin_parser import parse_builtin_formula
from thetahat.expressions.parsing.density import Expression

Kind = Literal["number", "leaf", "sum", "product", "scaled", "call"]


class Dependency(Flag):
    """What a node's value varies with. One that is constant for a dataset, such as a statistic, has no dependency."""

    NOTHING = 0
    ROWS = auto()
    PARAMETERS = auto()


@dataclass(frozen=True, eq=False)
class Node:
    """An interned expression: structurally equal nodes are the same object.

    A sum is `number + Σ weights·args`, and a product is `Π args**weights`. A scaled node is `args[0]·args[1]`
    treated as a single factor: a standardised value, whose powers do not overflow in any units.
    """

    kind: Kind
    name: str
    args: tuple["Node", ...]
    weights: tuple[Fraction, ...]
    number: Fraction
    dependencies: Dependency

    def __reduce__(self) -> tuple[Callable[..., "Node"], tuple[object, ...]]:
        return _intern_node, (self.kind, self.name, self.args, self.weights, self.number, self.dependencies)

    @property
    def depends_on_row(self) -> bool:
        return bool(self.dependencies & Dependency.ROWS)

    @property
    def depends_on_parameters(self) -> bool:
        return bool(self.dependencies & Dependency.PARAMETERS)

    @property
    def depends_on_row_and_parameters(self) -> bool:
        """Whether the node depends on both the row and the parameters."""
        return self.depends_on_row and self.depends_on_parameters

    def __add__(self, other: "Node") -> "Node":
        return add([self, other])

    def __sub__(self, other: "Node") -> "Node":
        return add([self, make_number(-1) * other])

    def __mul__(self, other: "Node") -> "Node":
        return multiply([self, other])

    def __truediv__(self, other: "Node") -> "Node":
        return multiply([self, power(other, -1)])


def make_number(value: Fraction | float) -> Node:
    return _intern_node("number", "", (), (), Fraction(value), Dependency.NOTHING)


def make_leaf(name: str, dependencies: Dependency) -> Node:
    return _intern_node("leaf", name, (), (), Fraction(0), dependencies)


def make_column(name: str) -> Node:
    """A leaf whose value in each row is data. Its name never reaches generated code."""
    return make_leaf(name, Dependency.ROWS)


def make_call(name: str, *args: Node) -> Node:
    return _make_compound("call", args, name=name)


def add(terms: Iterable[Node]) -> Node:
    """Return the sum of `terms`, with like terms merged."""
    constant = Fraction(0)
    weights: dict[Node, Fraction] = {}
    for term in terms:
        constant += term.number
        for node, weight in get_summands(term):
            weights[node] = weights.get(node, Fraction(0)) + weight
    nonzero_weights = _sort_nonzero(weights)
    if not nonzero_weights:
        return make_number(constant)
    if not constant and list(nonzero_weights.values()) == [1]:
        return next(iter(nonzero_weights))
    return _make_compound("sum", tuple(nonzero_weights), tuple(nonzero_weights.values()), constant)


def multiply(nodes: Iterable[Node]) -> Node:
    """Return the product of `nodes`, with like factors merged."""
    coefficient = Fraction(1)
    exponents: dict[Node, Fraction] = {}
    for node in nodes:
        node_coefficient, powers = get_factors(node)
        coefficient *= node_coefficient
        for base, exponent in powers:
            exponents[base] = exponents.get(base, Fraction(0)) + exponent
    return _make_product(coefficient, exponents)


def power(node: Node, exponent: int) -> Node:
    coefficient, powers = get_factors(node)
    return _make_product(
        coefficient**exponent, {base: Fraction(base_exponent * exponent) for base, base_exponent in powers}
    )


def get_summands(node: Node) -> list[tuple[Node, Fraction]]:
    """Return the (term, weight) pairs of `node` viewed as a sum, excluding its constant."""
    if node.kind == "sum":
        return list(zip(node.args, node.weights, strict=True))
    return [] if node.kind == "number" else [(node, Fraction(1))]


def get_factors(node: Node) -> tuple[Fraction, list[tuple[Node, int]]]:
    """Return the numeric coefficient and the (base, exponent) pairs of `node` viewed as a product."""
    if node.kind == "number":
        return node.number, []
    if node.kind == "product":
        return Fraction(1), [(base, int(weight)) for base, weight in zip(node.args, node.weights, strict=True)]
    if node.kind == "sum" and len(node.args) == 1 and not node.number:
        return node.weights[0], get_factors(node.args[0])[1]
    return Fraction(1), [(node, 1)]


def rebuild_node(node: Node, args: list[Node]) -> Node:
    """Apply the operation of `node` to `args` in place of its own arguments."""
    match node.kind:
        case "sum":
            terms = (make_number(weight) * arg for weight, arg in zip(node.weights, args, strict=True))
            return add([make_number(node.number), *terms])
        case "product":
            return multiply(power(arg, int(weight)) for weight, arg in zip(node.weights, args, strict=True))
        case "scaled" | "call":
            return _make_compound(node.kind, tuple(args), name=node.name)
    return node


def substitute_nodes(node: Node, replacements: Mapping[Node, Node]) -> Node:
    """Replace each key of `replacements` within `node` by its value."""
    substituted = dict(replacements)
    for subexpression in walk_postorder([node]):
        if subexpression not in substituted:
            substituted[subexpression] = rebuild_node(subexpression, [substituted[arg] for arg in subexpression.args])
    return substituted[node]


def walk_postorder(roots: Iterable[Node]) -> Iterator[Node]:
    """Yield each node reachable from `roots` once, in post-order (arguments first)."""
    visited: set[Node] = set()

    def visit(node: Node) -> Iterator[Node]:
        if node not in visited:
            visited.add(node)
            for arg in node.args:
                yield from visit(arg)
            yield node

    for root in roots:
        yield from visit(root)


@functools.cache
def find_columns(node: Node) -> frozenset[Node]:
    """Return the column leaves that `node` reads."""
    if node.kind == "leaf" and node.dependencies == Dependency.ROWS:
        return frozenset([node])
    return frozenset().union(*map(find_columns, node.args))


@functools.cache
def compute_structural_hash(node: Node) -> str:
    """Return a hash that identifies `node` in any process."""
    arg_hashes = tuple(map(compute_structural_hash, node.args))
    fields = (node.kind, node.name, arg_hashes, node.weights, node.number, node.dependencies.value)
    return hashlib.sha256(repr(fields).encode()).hexdigest()


def build_graph(text: str, names: Mapping[str, Node]) -> Node:
    """Parse a built-in formula into a graph. `names` maps each of its symbols to a node."""
    return convert_from_sympy(parse_builtin_formula(text), names)


def convert_from_sympy(expression: Expression, names: Mapping[str, Node]) -> Node:
    """Convert a SymPy expression to a graph. `names` maps each of its symbols to a node."""
    if expression.is_Symbol:
        return names[expression.name]
    if expression.is_Rational:
        return make_number(Fraction(expression.p, expression.q))
    if expression.is_NumberSymbol:
        return names.get(str(expression)) or make_number(float(expression))  # A parameter may be called pi.
    args = [convert_from_sympy(arg, names) for arg in expression.args]
    if expression.is_Add:
        return add(args)
    if expression.is_Mul:
        return _standardize(multiply(args))
    if not expression.is_Pow:
        return make_call(expression.func.__name__, *args)
    return _build_power(*args)


def _build_power(base: Node, exponent: Node) -> Node:
    """Return base**exponent: a product for integer and half-integer exponents, otherwise exp(exponent*log(base))."""
    if exponent.kind == "number" and exponent.number.denominator <= 2:
        root = base if exponent.number.denominator == 1 else make_call("sqrt", base)
        return power(root, exponent.number.numerator)
    return make_call("exp", exponent * make_call("log", base))


def _standardize(product: Node) -> Node:
    """Rewrite (x - loc)**k / scale**k as z**k, where z is a scaled node."""
    powers = get_factors(product)[1]
    for base, exponent in powers:
        if base.kind == "sum" and base.depends_on_row_and_parameters:
            scales = [
                factor
                for factor, base_exponent in powers
                if base_exponent == -exponent and factor.dependencies == Dependency.PARAMETERS
            ]
            if scales:
                inverse_scale = power(multiply(scales), -1)
                return product * power(
                    _make_compound("scaled", (inverse_scale, base)) / (inverse_scale * base), exponent
                )
    return product


def _make_product(coefficient: Fraction, exponents: Mapping[Node, Fraction]) -> Node:
    """Return `coefficient` times the product of base**exponent, in canonical form."""
    nonzero_exponents = _sort_nonzero(exponents)
    if not nonzero_exponents or not coefficient:
        return make_number(coefficient)
    if list(nonzero_exponents.values()) == [1]:
        monomial = next(iter(nonzero_exponents))
    else:
        monomial = _make_compound("product", tuple(nonzero_exponents), tuple(nonzero_exponents.values()))
    return monomial if coefficient == 1 else _make_compound("sum", (monomial,), (coefficient,))


def _sort_nonzero(weights: Mapping[Node, Fraction]) -> dict[Node, Fraction]:
    """Return the nonzero entries of `weights` in canonical order."""
    return {node: weights[node] for node in sorted(weights, key=_compute_sort_key) if weights[node]}


@functools.cache
def _compute_sort_key(node: Node) -> int:
    """Return a sort key that depends only on structure, so that generated code is the same in every run."""
    name = int.from_bytes(f"{node.kind} {node.name}".encode())
    return hash((name, tuple(map(_compute_sort_key, node.args)), node.weights, node.number))


def _make_compound(
    kind: Kind,
    args: tuple[Node, ...],
    weights: tuple[Fraction, ...] = (),
    constant: Fraction = Fraction(0),
    name: str = "",
) -> Node:
    """Return an interior node, which depends on every input that its arguments depend on."""
    varies = functools.reduce(Dependency.__or__, (arg.dependencies for arg in args))
    return _intern_node(kind, name, args, weights, constant, varies)


_INTERNED_NODES: dict[tuple[object, ...], Node] = {}


def _intern_node(
    kind: Kind, name: str, args: tuple[Node, ...], weights: tuple[Fraction, ...], value: Fraction, varies: Dependency
) -> Node:
    """Return the unique node with these fields, creating it on first use."""
    fields = (kind, name, args, weights, value, varies)
    return _INTERNED_NODES.get(fields) or _INTERNED_NODES.setdefault(fields, Node(*fields))


ZERO = make_number(0)
ONE = make_number(1)
X = make_column("x")  # The observation in a family's formulas.
