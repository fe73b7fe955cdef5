"""Intrinsics that emit LLVM instructions directly. They never branch, and add almost no compile time."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import boolean, float64, uint64
from numba.extending import intrinsic

_float_intrinsic: Callable[[Callable[..., Any]], Callable[..., float]] = intrinsic
_integer_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def _build_lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt `emit(builder, *arguments)` to Numba's code generation signature."""
    return lambda context, builder, signature, arguments: emit(builder, *arguments)


@_integer_intrinsic
def to_bits(typing_context: Any, x: Any) -> Any:
    """Reinterpret a float64 as a uint64."""
    return uint64(float64), _build_lowering(lambda builder, x: builder.bitcast(x, ir.IntType(64)))


@_float_intrinsic
def from_bits(typing_context: Any, bits: Any) -> Any:
    """Reinterpret a uint64 as a float64."""
    return float64(uint64), _build_lowering(lambda builder, bits: builder.bitcast(bits, ir.DoubleType()))


@_float_intrinsic
def select(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """A conditional expression without a branch. Both values are evaluated."""
    return float64(boolean, float64, float64), _build_lowering(ir.IRBuilder.select)


@_float_intrinsic
def add_any_order(typing_context: Any, a: Any, b: Any) -> Any:
    """a + b with reassociation allowed, which a running sum needs for its loop to be vectorised."""
    flags = ("reassoc", "contract")
    return float64(float64, float64), _build_lowering(lambda builder, a, b: builder.fadd(a, b, flags=flags))


@_float_intrinsic
def polynomial(typing_context: Any, x: Any, coefficients: Any) -> Any:
    """The sum of coefficients[k] x^k by Estrin's scheme, which has a shorter dependency chain than Horner's."""

    def emit(builder: Any, power: Any, coefficient_tuple: Any) -> Any:
        terms = [builder.extract_value(coefficient_tuple, k) for k in range(len(coefficients))]
        while len(terms) > 1:
            pairs = [builder.fadd(terms[k], builder.fmul(power, terms[k + 1])) for k in range(0, len(terms) - 1, 2)]
            terms = pairs + terms[2 * len(pairs) :]
            power = builder.fmul(power, power)
        return terms[0]

    return float64(float64, coefficients), _build_lowering(emit)
