"""A family's formulas as expression graphs, and what is derived from them: derivatives, closed forms, breakpoints."""

import math
from typing import NamedTuple

from thetahat.expressions import closed_forms
from thetahat.expressions.derivatives import (
    Direction,
    differentiate_in_x,
)
from thetahat.expressions.graph import (
    ONE,
    ZERO,
    Node,
    X,
    get_factors,
    make_call,
    make_number,
    substitute_nodes,
    walk_postorder,
)
from thetahat.expressions.scope import Scope
from thetahat.expressions.sufficient_statistics import apply_separation_identities
from thetahat.family.declaration import Family


class SymbolicBreakpoint(NamedTuple):
    """An end of the support, or a kink of the density, whose position depends on the one parameter `name`."""

    name: str
    role: str  # "lower", "upper" or "kink".
    value: Node  # The parameter value that puts the breakpoint at x.
    is_nonsmooth: bool  # Whether the estimate may lie at the breakpoint.


class FamilyGraph(Scope):
    """The scope of the formulas of `family`, whose columns are x and any trials."""

    def __init__(self, family: Family) -> None:
        super().__init__(family.params, ["x", family.trials_name] if family.trials_name else ["x"])
        self.family = family

    def build_summand_derivatives(self, formula: str) -> list[Node]:
        """The packed derivatives of `formula` at one row, in the form that is summed over the rows."""
        family = self.family
        node = self.parse_formula(formula)
        if formula in (family.log_sf, family.log_cdf) and (family.lower_end or family.upper_end):
            return self._extend_tail(self.build_derivatives(node), is_upper=formula == family.log_sf)
        return self.build_derivatives(apply_separation_identities(node))

    def find_breakpoints(self) -> list[SymbolicBreakpoint]:
        """The kinks and the ends of the support that depend on exactly one parameter and can be solved for it."""
        distances = [
            ("kink", node.args[0]) for node in self._find_calls("abs") if node.args[0].depends_on_row_and_parameters
        ]
        distances += self._build_end_distances().items()
        breakpoints = []
        for role, distance in distances:
            names = self.list_dependencies(distance)
            if len(names) != 1:
                continue
            (name,) = names
            parameter = self.parameters[name]
            if value := closed_forms.solve_score_equation(distance, parameter, self.family.params[name]):
                breakpoints.append(SymbolicBreakpoint(name, role, value, not self._is_singular(parameter, value)))
        return breakpoints

    def has_kink(self) -> bool:
        """Whether the log-density takes an absolute value."""
        return bool(self._find_calls("abs"))

    def has_moving_kink(self) -> bool:
        """Whether the log-density or its gradient jumps at a value of x that depends on the parameters."""
        if any(node.args[0].depends_on_row_and_parameters for node in self._find_calls("abs")):
            return True
        signs = [node for node in self._find_calls("sign") if node.args[0].depends_on_row_and_parameters]
        return any(map(self._has_jump, signs))

    def list_location_names(self) -> list[str]:
        """The parameters that are subtracted from x, and so have its units."""
        nodes = set(walk_postorder([self.parse_formula(self.family.log_pdf)]))
        return [name for name, parameter in self.parameters.items() if {X - parameter, parameter - X} & nodes]

    def build_geometry(self) -> list[Node | float]:
        """The two ends of the support, and the location and scale for quadrature."""
        family = self.family
        lower = self.parse_formula(family.lower_end) if family.lower_end else family.support.lower
        upper = self.parse_formula(family.upper_end) if family.upper_end else family.support.upper
        return [lower, upper, *map(self.parse_formula, family.quadrature_location_scale or ("0", "1"))]

    def build_root_functions(self) -> list[Node]:
        """Functions of x whose roots are the breakpoints for quadrature.

        A term's mode is taken in the log or logit of x if the support has a finite end. A term that is monotone in x
        then has one too, at the scale of its mass.
        """
        log_jacobian_derivative = ZERO
        for end, side in zip(self.build_geometry(), (-1, 1), strict=False):
            if isinstance(end, Node) or math.isfinite(end):
                position = end if isinstance(end, Node) else make_number(end)
                offset = side if self.family.support.is_discrete else 0
                log_jacobian_derivative += ONE / (X - position - make_number(offset))
        mode_equations = [
            differentiate_in_x(self.parse_formula(term)) + log_jacobian_derivative for term in self.family.log_terms
        ]
        functions = [*map(self.parse_formula, self.family.root_functions), *mode_equations]
        return [node for node in dict.fromkeys(functions) if node.depends_on_row]

    def _extend_tail(self, tail_derivatives: list[Node], is_upper: bool) -> list[Node]:
        """Extend a log tail probability outside the support: it is 0 beyond one end, and -inf beyond the other."""
        distances = self._build_end_distances()
        certain_end_distance = distances.get("lower" if is_upper else "upper")
        impossible_end_distance = distances.get("upper" if is_upper else "lower")
        if certain_end_distance:
            tail_derivatives = [make_call("where", certain_end_distance, node) for node in tail_derivatives]
        value, *derivatives = tail_derivatives
        if impossible_end_distance:
            value = make_call("where", impossible_end_distance, value) + make_call("log_step", impossible_end_distance)
        return [value, *derivatives]

    def _build_end_distances(self) -> dict[str, Node]:
        """The distance of x from each parameter-dependent end of the support. It is positive inside the support."""
        distances = {}
        if self.family.lower_end:
            distances["lower"] = X - self.parse_formula(self.family.lower_end)
        if self.family.upper_end:
            distances["upper"] = self.parse_formula(self.family.upper_end) - X
        return distances

    def _is_singular(self, parameter: Node, value: Node) -> bool:
        """Whether the log-density takes the log of zero where `parameter` equals `value`."""

        def is_zero(node: Node) -> bool:
            if node.kind == "scaled" or (node.kind == "call" and node.name in ("abs", "sqrt")):
                return is_zero(node.args[-1])
            _, powers = get_factors(node)
            if powers != [(node, 1)]:
                return any(is_zero(base) for base, exponent in powers if exponent > 0)
            return node.depends_on_row_and_parameters and substitute_nodes(node, {parameter: value}) is ZERO

        log_arguments = [node.args[0] for node in self._find_calls("log")]
        log_arguments += [ONE + node.args[0] for node in self._find_calls("log1p")]
        return any(map(is_zero, log_arguments))

    def _has_jump(self, sign: Node) -> bool:
        """Whether the log-density and its gradient may differ between the two sides of the call `sign`."""
        derivatives = self.build_derivatives(self.parse_formula(self.family.log_pdf))[: 1 + len(self.parameters)]
        try:
            left, right = (
                [substitute_nodes(node, {sign: make_number(side), sign.args[0]: ZERO}) for node in derivatives]
                for side in (-1, 1)
            )
        except ZeroDivisionError:  # A pole.
            return True
        return left != right

    def _find_calls(self, function_name: str) -> list[Node]:
        """The calls of a function in the log-density."""
        nodes = walk_postorder([self.parse_formula(self.family.log_pdf)])
        return [node for node in nodes if node.kind == "call" and node.name == function_name]

    def _build_directions(self) -> list[Direction]:
        """The direction of differentiation for each parameter. That of a ridge's first parameter moves both."""
        directions = dict(zip(self.parameters, super()._build_directions(), strict=True))
        if self.family.ridge:
            first, second = self.family.ridge
            directions[first] = {**directions[first], **directions[second]}
        return list(directions.values())
