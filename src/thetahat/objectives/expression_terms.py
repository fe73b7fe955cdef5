"""The terms of any expression in parameters and named columns."""

from collections.abc import Mapping

from thetahat.compiler import expression_kernels
from thetahat.compiler.expression_kernels import RowExpression
from thetahat.core.arrays import Floats, Numbers
from thetahat.data import array_scans
from thetahat.data.blocks import compute_centering_constants
from thetahat.objectives.row_terms import KernelRowTerms
from thetahat.objectives.summed_terms import SummedTerm


def build_summed_term(expression: RowExpression, columns: Mapping[str, Numbers], weights: Floats | None) -> SummedTerm:
    """The weighted sum of `expression` over the rows of `columns`, of which there must be at least one."""
    sum_kernels = expression_kernels.get_sum_kernels(expression)
    inputs = _select_inputs(expression, columns)
    if weights is not None and len(weights) != len(inputs[0]):
        raise ValueError(f"There are {len(weights)} weights for {len(inputs[0])} rows.")
    centering_constants = [
        constant
        for values in inputs[: sum_kernels.centered_count]
        for constant in compute_centering_constants(values, weights, array_scans.compute_extent(values))
    ]
    return SummedTerm(sum_kernels, inputs, centering_constants, weights)


def build_row_terms(
    expression: RowExpression, columns: Mapping[str, Numbers], varying_names: tuple[str, ...] = ()
) -> KernelRowTerms:
    """`expression` at each row of `columns`, where the parameters in `varying_names` differ by row."""
    row_kernels = expression_kernels.get_row_kernels(expression, varying_names)
    return KernelRowTerms(row_kernels, _select_inputs(expression, columns))


def _select_inputs(expression: RowExpression, columns: Mapping[str, Numbers]) -> tuple[Numbers, ...]:
    """Kernels do not check bounds, so the lengths are checked here."""
    shapes = {name: columns[name].shape for name in expression.column_names}
    if len(set(shapes.values())) > 1:
        raise ValueError(f"The columns differ in shape: {shapes}.")
    return tuple(columns[name] for name in expression.column_names)
