"""Generates the source of kernels from expression graphs. It needs SymPy, so it is imported only on a cache miss."""

from collections.abc import Collection, Iterable, Mapping

from thetahat.compiler.abi import LANES, STRIDE
from thetahat.compiler.codegen import FunctionBuilder, indent_lines
from thetahat.compiler.kernel_sets import KernelSource, RowSource, SumSource
from thetahat.expressions.functions import FUNCTIONS
from thetahat.expressions.graph import Node, walk_postorder
from thetahat.expressions.scope import Scope
from thetahat.expressions.sufficient_statistics import RowSumCollector, list_centering_constants


def generate_sum_source(scope: Scope, row_derivatives: list[Node], solves_scores: bool) -> SumSource:
    """The kernels for the weighted sum of packed derivatives over the rows. `solves_scores` seeks closed forms."""
    totals = RowSumCollector()
    derivatives = totals.sum_packed_derivatives(row_derivatives)
    inputs = list(scope.columns.values())
    columns = _select_columns(totals.parameter_dependent_sums)
    column_code = _map_columns(columns)
    centered_count = _count_centered_inputs(
        inputs, [*derivatives, *totals.statistics, *totals.parameter_dependent_sums]
    )
    constants = [constant for column in inputs[:centered_count] for constant in list_centering_constants(column)]
    constants += totals.statistics.values()
    constant_code = {node: f"constants[{index}]" for index, node in enumerate(constants)}
    invariant_code = constant_code | map_parameters(scope)

    reads_input = columns == inputs[:1]
    prepare = _build_column_writer(scope, {} if reads_input else column_code, constant_code)
    for index, node in enumerate(totals.statistics):
        prepare.store_code(f"out[{index}]", prepare.accumulate(node))

    step = FunctionBuilder(invariant_code | column_code)
    step.close_loop({total: step.accumulate(node) for node, total in totals.parameter_dependent_sums.items()})
    for index, node in enumerate(derivatives):
        step.store(f"out[{index}]", node)

    closed_forms = scope.find_closed_forms(derivatives, totals) if solves_scores else {}
    has_row_calls = any(node.kind == "call" and node.depends_on_row for node in walk_postorder(totals.statistics))
    return SumSource(
        prepare=prepare.build_lines(),
        step=step.build_lines(),
        solve=_generate_solver(scope, closed_forms, invariant_code),
        closed_form_dependencies={name: scope.list_dependencies(node) for name, node in closed_forms.items()},
        centered_count=centered_count,
        statistic_count=len(totals.statistics),
        column_count=len(columns),
        reads_input=reads_input,
        is_memory_bound=(reads_input or not columns) and not has_row_calls,
        is_scalar_loop=any(
            node.kind == "call" and node.depends_on_row_and_parameters and FUNCTIONS[node.name].is_scalar_only
            for node in walk_postorder(totals.parameter_dependent_sums)
        ),
    )


def generate_row_source(scope: Scope, node: Node, varying_names: Collection[str]) -> RowSource:
    """The kernels for the packed derivatives of `node` at each row, where `varying_names` vary by row."""
    derivatives, predictors = scope.build_predictor_derivatives(node, varying_names)
    column_code = _map_columns(_select_columns(derivatives))
    predictor_code = {leaf: f"constants[{index * STRIDE} + i]" for index, leaf in enumerate(predictors)}
    step = FunctionBuilder(map_parameters(scope) | column_code | predictor_code)
    return RowSource(
        prepare=_build_column_writer(scope, column_code, {}).build_lines(),
        step=_store_row_outputs(step, derivatives, STRIDE),
        column_count=len(column_code),
    )


def generate_pointwise_source(scope: Scope, outputs: list[Node]) -> KernelSource:
    """The kernel that writes each of `outputs` at up to `LANES` rows, reading the inputs directly."""
    return _store_row_outputs(FunctionBuilder(map_parameters(scope), scope.columns.values()), outputs, LANES)


def map_parameters(scope: Scope) -> dict[Node, str]:
    """The code that reads each parameter."""
    return {node: f"theta[{index}]" for index, node in enumerate(scope.parameters.values())}


def _count_centered_inputs(inputs: list[Node], roots: list[Node]) -> int:
    """The number of leading inputs that include the first, and all whose centering constants occur in `roots`."""
    nodes = set(walk_postorder(roots))
    indices = [index for index, column in enumerate(inputs) if nodes.intersection(list_centering_constants(column))]
    return 1 + max(indices, default=0)


def _generate_solver(scope: Scope, closed_forms: Mapping[str, Node], code: Mapping[Node, str]) -> KernelSource:
    """The kernel that sets each free parameter to its closed form. Its `weights` argument is the free mask."""
    lines = []
    for name, closed_form in closed_forms.items():
        index = list(scope.parameters).index(name)
        assignment = FunctionBuilder(code)
        assignment.store(f"theta[{index}]", closed_form)
        lines += [f"if weights[{index}] > 0.0:", *indent_lines(assignment.build_lines())]
    return lines


def _store_row_outputs(builder: FunctionBuilder, outputs: list[Node], stride: int) -> KernelSource:
    """The kernel that writes each of `outputs` at each row. Successive outputs are `stride` elements apart."""
    for index, node in enumerate(outputs):
        builder.store(f"out[{index * stride} + i]", node, in_loop=True)
    return builder.build_lines()


def _build_column_writer(scope: Scope, targets: Mapping[Node, str], constant_code: dict[Node, str]) -> FunctionBuilder:
    """A function that fills the precomputed columns from the inputs."""
    builder = FunctionBuilder(constant_code, scope.columns.values())
    for node, target in targets.items():
        builder.store(target, node, in_loop=True)
    return builder


def _map_columns(columns: list[Node]) -> dict[Node, str]:
    return {node: f"columns[{index} * stride + i]" for index, node in enumerate(columns)}


def _select_columns(roots: Iterable[Node]) -> list[Node]:
    """The nodes to precompute for each row: the data, and calls on the data alone. Arithmetic is recomputed."""
    is_column: dict[Node, bool] = {}

    def visit(node: Node) -> None:
        if node.depends_on_row and node not in is_column:
            is_column[node] = not node.depends_on_parameters and node.kind in ("leaf", "call")
            if not is_column[node]:
                for arg in node.args:
                    visit(arg)

    for root in roots:
        visit(root)
    return [node for node in is_column if is_column[node]]
