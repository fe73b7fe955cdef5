"""The kernel ABI. Compiled code calls a generated kernel by address, so that callers are compiled only once.

Every kernel takes (theta, constants, inputs, weights, columns, stride, n, out). `inputs` points to any number of
pointers, one for each column of the data. `columns` is a matrix with rows `stride` apart, which holds the values that
were prepared from those. A kernel ignores the arguments that it does not need, and callers pass any array for those,
or `()` for `inputs`. Packed derivatives are a value, its gradient, and the lower triangle of its Hessian by rows.
"""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic
_POINTER = types.CPointer(types.float64)
SIGNATURE = types.void(
    _POINTER, _POINTER, types.CPointer(_POINTER), _POINTER, _POINTER, types.intp, types.intp, _POINTER
)

# The maximum row count, and the output stride, of a per-row kernel. A constant stride lets stores be vectorised.
LANES = 32
# The same for a kernel whose parameters vary by row. A power of two would cause CPU cache conflicts.
STRIDE = 4096 + 8


def count_packed_derivatives(parameter_count: int) -> int:
    """The combined length of a value, its gradient and its Hessian's lower triangle."""
    return (parameter_count + 1) * (parameter_count + 2) // 2


@_intrinsic
def call_kernel(_context: Any, address: Any, arguments: Any) -> Any:
    """Call the kernel at `address` with a tuple of `arguments`, in which `inputs` is a tuple of arrays or pointers."""
    if len(arguments) != len(SIGNATURE.args):
        return None

    def generate_code(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        argument_values = cgutils.unpack_tuple(builder, values[1])
        return _emit_call(context, builder, values[0], zip(arguments, argument_values, strict=True))

    return types.void(address, arguments), generate_code


@_intrinsic
def call_pointwise(_context: Any, address: Any, theta: Any, inputs: Any, n: Any, out: Any) -> Any:
    """Call a kernel that reads only `theta` and its `inputs`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, point, pointers, count, result = zip(signature.args, values, strict=True)
        return _emit_call(context, builder, values[0], (point, point, pointers, point, point, count, count, result))

    return types.void(address, theta, inputs, types.intp, out), generate_code


@_intrinsic
def offset_inputs(_context: Any, arrays: Any, row: Any) -> Any:
    """The pointer to entry `row` of each of a tuple of contiguous `arrays`."""
    pointers_type = types.UniTuple(_POINTER, len(arrays))

    def generate_code(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        pointers = [builder.gep(pointer, [values[1]]) for pointer in _lower_items(context, builder, arrays, values[0])]
        return context.make_tuple(builder, pointers_type, pointers)

    return pointers_type(arrays, types.intp), generate_code


def _emit_call(context: Any, builder: Any, address: Any, arguments: Iterable[tuple[Any, Any]]) -> Any:
    """`arguments` are pairs of a Numba type and an LLVM value."""
    values = [_lower_argument(context, builder, *argument) for argument in arguments]
    function_type = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    builder.call(builder.inttoptr(address, function_type.as_pointer()), values)
    return context.get_dummy_value()


def _lower_argument(context: Any, builder: Any, value_type: Any, value: Any) -> Any:
    """An array is passed as a pointer to its data, and a tuple as a pointer to its items on the stack."""
    if isinstance(value_type, types.Array):
        return context.make_array(value_type)(context, builder, value).data
    if not isinstance(value_type, types.BaseTuple):
        return value
    pointers = _lower_items(context, builder, value_type, value)
    table = cgutils.alloca_once(builder, context.get_value_type(_POINTER), size=max(1, len(pointers)))
    for index, pointer in enumerate(pointers):
        builder.store(pointer, cgutils.gep(builder, table, index))
    return table


def _lower_items(context: Any, builder: Any, tuple_type: Any, value: Any) -> list[Any]:
    items = zip(tuple_type, cgutils.unpack_tuple(builder, value, len(tuple_type)), strict=True)
    return [_lower_argument(context, builder, *item) for item in items]


@_intrinsic
def cast_readonly(_context: Any, array: Any) -> Any:
    """Cast `array` to the read-only type of data arrays, so that a function which takes both compiles once."""
    readonly_type = array.copy(readonly=True)

    def generate_code(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        context.nrt.incref(builder, array, values[0])
        return values[0]

    return readonly_type(array), generate_code
