"""An order-preserving map between floats and integers, whose minimum and maximum can be vectorised."""

from thetahat.compiler.jit import compile_inlined

MAGNITUDE_MASK = 0x7FFFFFFFFFFFFFFF  # The bits of a float other than its sign.


@compile_inlined
def convert_ordered_bits(bits: int) -> int:
    """Convert a float's bits to a signed integer that sorts as the float does. The map is its own inverse."""
    return bits ^ (bits >> 63 & MAGNITUDE_MASK)
