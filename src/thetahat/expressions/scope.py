"""The parameters and columns of an expression, and its derivatives in those parameters."""

from collections.abc import Collection, Iterable, Mapping

from thetahat.core.domains import Domain
from thetahat.expressions import closed_forms, links
from thetahat.expressions.derivatives import Direction, build_inverse_link_derivative, build_packed_derivatives
from thetahat.expressions.graph import (
    ONE,
    Dependency,
    Node,
    build_graph,
    make_column,
    make_leaf,
    substitute_nodes,
    walk_postorder,
)
from thetahat.expressions.log_sums import expand_log_sums
from thetahat.expressions.sufficient_statistics import RowSumCollector


class Scope:
    """Named leaves. A kernel takes the parameters in the order of `domains`, and its inputs in that of `column_names`.

    Derivatives are packed, and are taken in the link of each parameter's domain.
    """

    def __init__(self, domains: Mapping[str, Domain], column_names: Iterable[str]) -> None:
        self.domains = dict(domains)
        # Leaves are numbered, so that the order of terms in generated code does not depend on these names.
        self.parameters = {name: make_leaf(f"p{index}", Dependency.PARAMETERS) for index, name in enumerate(domains)}
        self.columns = {name: make_column(name) for name in column_names}
        self._leaves = {**self.columns, **self.parameters}

    def parse_formula(self, formula: str, bindings: Mapping[str, Node] | None = None) -> Node:
        """Parse a trusted formula. `bindings` gives further names, and takes precedence over those of the scope.

        To compose a family with expressions, parse its `log_pdf` with `x` and each of its parameters bound.
        """
        return expand_log_sums(build_graph(formula, {**self._leaves, **(bindings or {})}))

    def list_dependencies(self, node: Node) -> list[str]:
        """The names of the parameters that `node` depends on."""
        subexpressions = set(walk_postorder([node]))
        return [name for name, parameter in self.parameters.items() if parameter in subexpressions]

    def build_derivatives(self, node: Node) -> list[Node]:
        """The packed derivatives of `node` at one row."""
        return build_packed_derivatives(node, self._build_directions())

    def build_predictor_derivatives(self, node: Node, varying_names: Collection[str]) -> tuple[list[Node], list[Node]]:
        """The packed derivatives at one row, and the leaves for the links of `varying_names`, which vary by row."""
        predictors = {
            name: make_leaf(f"link of {parameter.name}", Dependency.PARAMETERS | Dependency.ROWS)
            for name, parameter in self.parameters.items()
            if name in varying_names
        }
        inverse_links = {
            self.parameters[name]: links.build_inverse_link(predictor, self.domains[name])
            for name, predictor in predictors.items()
        }
        directions = [
            {predictors[name]: ONE} if name in varying_names else direction
            for name, direction in zip(self.parameters, self._build_directions(), strict=True)
        ]
        node = links.simplify_inverse_links(substitute_nodes(node, inverse_links))
        return build_packed_derivatives(node, directions), list(predictors.values())

    def find_closed_forms(self, summed_derivatives: list[Node], totals: RowSumCollector) -> dict[str, Node]:
        """Each closed-form estimate, in terms of the sufficient statistics and the other parameters."""
        solutions = {}
        for score, (name, parameter) in zip(summed_derivatives[1:], self.parameters.items(), strict=False):
            if set(totals.parameter_dependent_sums.values()).isdisjoint(walk_postorder([score])):
                solution = closed_forms.solve_score_equation(score, parameter, self.domains[name])
                if solution is not None:
                    solutions[name] = solution
        # Fewest dependencies first, so that a mean is solved before the variance around it.
        return dict(sorted(solutions.items(), key=lambda item: len(self.list_dependencies(item[1]))))

    def _build_directions(self) -> list[Direction]:
        """The direction of differentiation for each parameter."""
        return [
            {node: build_inverse_link_derivative(node, self.domains[name])} for name, node in self.parameters.items()
        ]
