"""Parameters expressed through their inverse links, to keep precision for probabilities near 1 and rates near 0."""

import functools
import math

from thetahat.core.domains import Domain
from thetahat.expressions.graph import (
    ONE,
    Node,
    add,
    get_factors,
    make_call,
    make_number,
    multiply,
    power,
    rebuild_node,
)


def build_inverse_link(theta: Node, domain: Domain) -> Node:
    """Return the parameter as a function of `theta`, its value on the link scale."""
    lower, upper = domain
    if math.isinf(lower):
        return theta if math.isinf(upper) else make_number(upper) - make_call("exp", make_number(-1) * theta)
    if math.isinf(upper):
        return make_number(lower) + make_call("exp", theta)
    return make_number(lower) + make_number(upper - lower) * make_call("sigmoid", theta)


@functools.cache
def simplify_inverse_links(node: Node) -> Node:
    """Cancel logs against inverse links, and rewrite 1 - sigmoid(u) as sigmoid(-u)."""
    node = rebuild_node(node, [simplify_inverse_links(arg) for arg in node.args])
    if node.kind == "sum" and node.weights == (-node.number,) and node.args[0].name == "sigmoid":
        return make_number(node.number) * make_call("sigmoid", make_number(-1) * node.args[0].args[0])
    if node.name == "log1p":
        negated_argument = make_number(-1) * node.args[0]
        if negated_argument.name == "sigmoid":
            return make_number(-1) * make_call("softplus", negated_argument.args[0])
    if node.name != "log":
        return node
    coefficient, powers = get_factors(node.args[0])
    logs = {base: _build_log_of_inverse_link(base) for base, _ in powers if base.name in ("exp", "sigmoid")}
    remaining_product = multiply(
        [make_number(coefficient), *(power(base, exponent) for base, exponent in powers if base not in logs)]
    )
    log_terms = [make_number(exponent) * logs[base] for base, exponent in powers if base in logs]
    return add(log_terms if remaining_product is ONE else [*log_terms, make_call("log", remaining_product)])


def _build_log_of_inverse_link(inverse_link: Node) -> Node:
    """Return the log of a call of exp or sigmoid."""
    theta = inverse_link.args[0]
    return theta if inverse_link.name == "exp" else make_number(-1) * make_call("softplus", make_number(-1) * theta)
