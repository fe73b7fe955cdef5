"""Separation of a sum over rows into sufficient statistics and sums that depend on the parameters."""

import functools
import itertools
from collections.abc import Callable

from thetahat.expressions.functions import FUNCTIONS
from thetahat.expressions.graph import (
    ONE,
    ZERO,
    Dependency,
    Node,
    X,
    add,
    build_graph,
    find_columns,
    get_factors,
    get_summands,
    make_leaf,
    make_number,
    multiply,
    power,
    rebuild_node,
    substitute_nodes,
    walk_postorder,
)

# The centering constants of a column. Statistics are centred on them, because raw power sums cancel.
_CENTERING_NAMES = _MINIMUM, _MEAN, _MAXIMUM = "lowest", "mean", "highest"

SeparatedTerms = list[tuple[Node, Node]]  # Σ coefficient·summand, where only the summand varies by row.


class RowSumCollector:
    """Rewrites sums over rows, and collects what has to be summed for them."""

    def __init__(self) -> None:
        self.statistics: dict[Node, Node] = {}  # Summed once. Each maps to the leaf that stands for its sum.
        self.parameter_dependent_sums: dict[Node, Node] = {}  # Summed for each value of the parameters.

    def sum_packed_derivatives(self, derivatives: list[Node]) -> list[Node]:
        """Return the sum of each of `derivatives` over rows, in terms of leaves that stand for the collected sums."""
        # The terms of a residual such as y - a - b·x cancel far less in each row than in their separate sums. So one
        # that the value needs in each row is hidden from the separation of the derivatives.
        summands = [summand for _, summand in _separate_terms(derivatives[0]) if summand.depends_on_parameters]
        residuals = filter(_is_residual, walk_postorder(summands))
        placeholders = {node: make_leaf(f"residual{index}", node.dependencies) for index, node in enumerate(residuals)}
        originals = {placeholder: node for node, placeholder in placeholders.items()}
        return [
            add(
                coefficient * self._register_sum(substitute_nodes(summand, originals))
                for coefficient, summand in _separate_terms(substitute_nodes(node, placeholders))
            )
            for node in derivatives
        ]

    def _register_sum(self, summand: Node) -> Node:
        """Return the leaf that stands for the sum of `summand` over rows, registering it if it is new."""
        if summand.depends_on_parameters:
            return self.parameter_dependent_sums.setdefault(
                summand, make_leaf(f"running{len(self.parameter_dependent_sums)}", Dependency.PARAMETERS)
            )
        return self.statistics.setdefault(summand, make_leaf(f"statistic{len(self.statistics)}", Dependency.NOTHING))


def list_centering_constants(column: Node) -> list[Node]:
    """Return the leaves for the minimum, the mean and the maximum of `column`."""
    return [_make_centering_constant(name, column) for name in _CENTERING_NAMES]


@functools.cache
def apply_separation_identities(node: Node) -> Node:
    """Move the data and the parameters into separate calls, wherever a function's identities allow."""
    node = rebuild_node(node, [apply_separation_identities(arg) for arg in node.args])
    if node.name == "separable_log_power":
        return multiply(node.args)
    if node.kind != "call" or len(find_columns(node)) != 1:
        return node
    function = FUNCTIONS[node.name]
    argument = node.args[0]
    if function.product_identity:
        data, row_independent = _partition_product(argument, lambda factor: factor.depends_on_row)
        if not data.depends_on_parameters:
            # Divided by its largest value, the data factor cannot overflow or dominate the identity's other terms.
            scale = build_graph("larger(u, v)", {"u": _evaluate_at(data, _MINIMUM), "v": _evaluate_at(data, _MAXIMUM)})
            return build_graph(function.product_identity, {"u": data / scale, "v": row_independent * scale})
    if function.sum_identity and argument.depends_on_row_and_parameters:
        data, row_independent = _partition_sum(argument)
        if not data.depends_on_parameters:
            # An observed value, since the mean of angles may lie far from them all.
            origin = _evaluate_at(data, _MAXIMUM)
            return build_graph(function.sum_identity, {"u": data - origin, "v": row_independent + origin})
    return node


@functools.cache
def _separate_terms(node: Node, origin: str | None = _MEAN) -> SeparatedTerms:
    """Decompose `node` into (coefficient, summand) pairs. `origin` names a centering constant, if any is used."""
    if not node.depends_on_row:
        return [(node, ONE)]
    if node.kind == "scaled":
        inverse_scale, value = node.args
        return [(inverse_scale * coefficient, summand) for coefficient, summand in _separate_terms(value, origin)]
    coefficient, summand = _partition_product(node, lambda factor: not factor.depends_on_row)
    if coefficient is not ONE:
        return [
            (coefficient * inner_coefficient, summand_factor)
            for inner_coefficient, summand_factor in _separate_terms(summand, origin)
        ]
    if node.kind == "sum" and node.depends_on_row_and_parameters:
        return _separate_sum(node, origin)
    if node.kind == "product" and node.depends_on_row_and_parameters:
        return _expand_product(node) or [(ONE, node)]
    return [(ONE, node)]


def _separate_sum(node: Node, origin: str | None) -> SeparatedTerms:
    """Decompose a sum that depends on both rows and parameters, centring its data terms at `origin`."""
    data, row_independent = _partition_sum(node)
    if origin and not data.depends_on_parameters and len(find_columns(data)) == 1:
        center = _evaluate_at(data, origin)
        return [*_separate_terms(data - center), (row_independent + center, ONE)]
    terms = (make_number(weight) * term for term, weight in get_summands(data))
    return [(row_independent, ONE), *itertools.chain.from_iterable(map(_separate_terms, terms))]


def _expand_product(product: Node) -> SeparatedTerms | None:
    """Expand `product` as a polynomial. Return None if a summand would still depend on the parameters."""
    pairs = [(ONE, ONE)]
    _, powers = get_factors(product)
    origin = _choose_origin(product)
    # Without an origin, the terms of an expanded square would cancel.
    if not origin and sum(exponent for base, exponent in powers if base.depends_on_row_and_parameters) > 1:
        return None
    for base, exponent in powers:
        if not base.depends_on_row_and_parameters:
            pairs = [(coefficient, summand * power(base, exponent)) for coefficient, summand in pairs]
            continue
        base_pairs = _separate_terms(base, origin)
        if exponent < 0 or any(summand.depends_on_parameters for _, summand in base_pairs):
            return None
        for _ in range(exponent):
            pairs = [
                (coefficient * base_coefficient, summand * base_summand)
                for coefficient, summand in pairs
                for base_coefficient, base_summand in base_pairs
            ]
    return [(coefficient, summand) for coefficient, summand in pairs if coefficient is not ZERO]


def _choose_origin(product: Node) -> str | None:
    """Return the centering constant for the expansion of `product`. None of one column suits a product of several."""
    if len(find_columns(product)) != 1:
        return None
    # Under weights such as 1/x, only an origin among the heaviest rows keeps the sums from cancelling.
    data_degree = sum(exponent for base, exponent in get_factors(product)[1] if base.dependencies == Dependency.ROWS)
    if not data_degree:
        return _MEAN
    return _MINIMUM if data_degree < 0 else _MAXIMUM


def _is_residual(node: Node) -> bool:
    """Whether `node` is a sum over several columns, with a term that depends on both a column and a parameter."""
    is_sum = node.kind == "sum" and len(node.args) > 1
    return is_sum and len(find_columns(node)) > 1 and any(arg.depends_on_row_and_parameters for arg in node.args)


def _partition_product(node: Node, predicate: Callable[[Node], bool]) -> tuple[Node, Node]:
    """Return the product of the factors that satisfy `predicate`, and the product of the others."""
    coefficient, powers = get_factors(node)
    all_factors = [make_number(coefficient), *(power(base, exponent) for base, exponent in powers)]
    return multiply(filter(predicate, all_factors)), multiply(itertools.filterfalse(predicate, all_factors))


def _partition_sum(node: Node) -> tuple[Node, Node]:
    """Return the sum of the terms that vary by row, and the sum of the others."""
    terms = [make_number(node.number), *(make_number(weight) * term for term, weight in get_summands(node))]
    return add(term for term in terms if term.depends_on_row), add(term for term in terms if not term.depends_on_row)


def _evaluate_at(data: Node, centering_name: str) -> Node:
    """Evaluate a function of one column at a centering constant of that column."""
    (column,) = find_columns(data)
    return substitute_nodes(data, {column: _make_centering_constant(centering_name, column)})


def _make_centering_constant(name: str, column: Node) -> Node:
    return make_leaf(name if column is X else f"{name} of {column.name}", Dependency.NOTHING)
