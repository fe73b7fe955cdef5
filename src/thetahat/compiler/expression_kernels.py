"""The kernels of any expression in parameters and named columns, cached by the structure of its graph."""

import functools
from typing import NamedTuple

from thetahat.compiler import kernel_source
from thetahat.compiler.kernel_sets import RowKernels, RowSource, SumKernels, SumSource, load_source
from thetahat.core.domains import Domain
from thetahat.expressions.graph import Node, compute_structural_hash, find_columns
from thetahat.expressions.scope import Scope
from thetahat.expressions.sufficient_statistics import apply_separation_identities


class RowExpression(NamedTuple):
    """One row's log-likelihood. Equal expressions share their kernels."""

    node: Node
    domains: tuple[tuple[str, Domain], ...]  # Of every parameter in theta, including those that `node` lacks.
    column_names: tuple[str, ...]  # The inputs of its kernels. The first gives the row count.

    @classmethod
    def from_scope(cls, scope: Scope, node: Node) -> "RowExpression":
        """Keep the scope's first column, and any others that `node` reads."""
        first_name, *other_names = scope.columns
        used_names = [name for name in other_names if scope.columns[name] in find_columns(node)]
        return cls(node, tuple(scope.domains.items()), (first_name, *used_names))

    def build_scope(self) -> Scope:
        return Scope(dict(self.domains), self.column_names)

    @property
    def compilation_key(self) -> tuple[object, ...]:
        return compute_structural_hash(self.node), self.domains, self.column_names


@functools.cache
def get_sum_kernels(expression: RowExpression) -> SumKernels:
    def generate_source() -> SumSource:
        scope = expression.build_scope()
        derivatives = scope.build_derivatives(apply_separation_identities(expression.node))
        return kernel_source.generate_sum_source(scope, derivatives, solves_scores=True)

    source = load_source(generate_source, __file__, "sum", expression.compilation_key)
    return SumKernels(source, (get_sum_kernels, (expression,)))


@functools.cache
def get_row_kernels(expression: RowExpression, varying_names: tuple[str, ...]) -> RowKernels:
    def generate_source() -> RowSource:
        return kernel_source.generate_row_source(expression.build_scope(), expression.node, varying_names)

    source = load_source(generate_source, __file__, "rows", expression.compilation_key, varying_names)
    return RowKernels(source, (get_row_kernels, (expression, varying_names)))
