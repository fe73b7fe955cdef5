"""Expands `log_sum(c1, l1, c2, l2, ...)`, the log of Σ c·exp(l), into operations that have derivatives.

A term that is zero has l = -inf, and the derivatives of l may be infinite or NaN there. Every such term is masked with
`select`, so it contributes to neither the value nor the derivatives. The expansion is done on the graph, where repeated
subexpressions are shared: as text it would grow exponentially with the nesting.
"""

import functools
from collections.abc import Callable
from typing import TypeVar

from thetahat.expressions.graph import ONE, ZERO, Node, add, make_call, make_number, rebuild_node

T = TypeVar("T")

_LOG_ZERO = make_number(-1e308)  # Only -inf is below this in practice.
_LOG_UNDERFLOW = make_number(-750)  # The exponential of anything below this underflows to 0.


@functools.cache
def expand_log_sums(node: Node) -> Node:
    """Replace every call of `log_sum` in `node`."""
    args = [expand_log_sums(arg) for arg in node.args]
    if node.name != "log_sum":
        return node if args == list(node.args) else rebuild_node(node, args)
    terms = list(zip(args[::2], args[1::2], strict=True))
    added = [log for coefficient, log in terms if coefficient is ONE]
    subtracted = [log for coefficient, log in terms if coefficient is make_number(-1)]
    if not added or len(added) + len(subtracted) < len(terms):
        return _build_scaled_sum(terms)
    # With coefficients of ±1, softplus and log1mexp keep the relative precision of 1 + exp(l) and 1 - exp(l).
    total = _reduce_pairwise(_add_logs, added)
    if not subtracted:
        return total
    subtrahend = _reduce_pairwise(_add_logs, subtracted)
    return total + _mask_zero_term(subtrahend, subtrahend - total, make_call("log1mexp", subtrahend - total))


def _add_logs(first: Node, second: Node) -> Node:
    """log(exp(first) + exp(second))."""
    difference = second - first
    larger = make_call("select", difference, second, first)
    smaller = make_call("select", difference, first, second)
    log_ratio = make_call("select", difference, first - second, difference)
    return larger + _mask_zero_term(smaller, log_ratio, make_call("softplus", log_ratio))


def _build_scaled_sum(terms: list[tuple[Node, Node]]) -> Node:
    """Factor out exp(l) of the largest term. The coefficients may change sign, and are differentiable at zero."""

    def select_larger(first: tuple[Node, Node], second: tuple[Node, Node]) -> tuple[Node, Node]:
        is_larger = make_call("is_less", first[0], second[0])
        return make_call("select", is_larger, second[0], first[0]), make_call("select", is_larger, second[1], first[1])

    magnitudes = [(log + make_call("log_abs", coefficient), log) for coefficient, log in terms]
    _, log_scale = _reduce_pairwise(select_larger, magnitudes)
    scaled_terms = []
    for coefficient, log in terms:
        log_ratio = make_call("log_ratio", log, log_scale)
        scaled_terms.append(_mask_zero_term(log, log_ratio, coefficient * make_call("exp", log_ratio)))
    return log_scale + make_call("log", add(scaled_terms))


def _mask_zero_term(log_term: Node, log_ratio: Node, contribution: Node) -> Node:
    """`contribution`, or 0 where the term is zero or its ratio to the largest term underflows."""
    is_zero = make_call("is_less", log_term, _LOG_ZERO) + make_call("is_less", log_ratio, _LOG_UNDERFLOW)
    return make_call("select", is_zero, ZERO, contribution)


def _reduce_pairwise(combine: Callable[[T, T], T], items: list[T]) -> T:
    """A balanced reduction, which keeps the graph shallow."""
    middle = len(items) // 2
    if not middle:
        return items[0]
    return combine(_reduce_pairwise(combine, items[:middle]), _reduce_pairwise(combine, items[middle:]))
