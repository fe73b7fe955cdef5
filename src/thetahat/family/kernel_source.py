"""Generates the Python source of a family's kernels. It needs SymPy, so it is imported only on a cache miss."""

from thetahat.compiler import kernel_source
from thetahat.compiler.codegen import FunctionBuilder
from thetahat.compiler.kernel_sets import KernelSource, RowSource, SumSource
from thetahat.expressions.graph import Node, X
from thetahat.family.declaration import Family
from thetahat.family.family_graph import FamilyGraph
from thetahat.family.source_records import BreakpointSource, RootFunctionSource, StructureSource


def generate_sum_source(family: Family, formula: str) -> SumSource:
    """The kernels for the weighted sum of `formula` over the rows, with its derivatives."""
    graph = FamilyGraph(family)
    source = kernel_source.generate_sum_source(
        graph, graph.build_summand_derivatives(formula), solves_scores=formula == family.log_pdf
    )
    assert source.centered_count == 1, "An observation block has no centering constants for its trials."
    return source


def generate_pointwise_source(family: Family, formula: str) -> KernelSource:
    """The kernel for the packed derivatives of `formula` at each row."""
    graph = FamilyGraph(family)
    return kernel_source.generate_pointwise_source(graph, graph.build_derivatives(graph.parse_formula(formula)))


def generate_row_source(family: Family, formula: str, varying_names: tuple[str, ...]) -> RowSource:
    """The kernels for the packed derivatives at each row, where `varying_names` have linear predictors."""
    graph = FamilyGraph(family)
    return kernel_source.generate_row_source(graph, graph.parse_formula(formula), varying_names)


def generate_root_function_source(family: Family) -> RootFunctionSource:
    """The kernel that evaluates, at each row, every function whose roots are breakpoints for quadrature."""
    graph = FamilyGraph(family)
    functions = graph.build_root_functions()
    return RootFunctionSource(kernel_source.generate_pointwise_source(graph, functions), len(functions))


def generate_structure_source(family: Family) -> StructureSource:
    """The roles of the parameters, and the kernel for the support's ends and the quadrature location and scale."""
    graph = FamilyGraph(family)
    geometry = FunctionBuilder(kernel_source.map_parameters(graph))
    for index, value in enumerate(graph.build_geometry()):
        if isinstance(value, Node):
            geometry.store(f"out[{index}]", value)
        else:
            geometry.store_code(f"out[{index}]", repr(value))
    return StructureSource(
        geometry=geometry.build_lines(),
        breakpoints=[
            BreakpointSource(name, role, _generate_function_of_x(graph, value), is_nonsmooth)
            for name, role, value, is_nonsmooth in graph.find_breakpoints()
        ],
        location_names=graph.list_location_names(),
        support_end_names=[
            graph.list_dependencies(graph.parse_formula(end)) if end else []
            for end in (family.lower_end, family.upper_end)
        ],
        has_kink=graph.has_kink(),
        has_moving_kink=graph.has_moving_kink(),
    )


def _generate_function_of_x(graph: FamilyGraph, node: Node) -> KernelSource | None:
    """The kernel that evaluates `node` at each row, or None if it is x itself."""
    return None if node is X else kernel_source.generate_pointwise_source(graph, [node])
