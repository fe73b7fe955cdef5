"""Order-independent checksums of rows, which can be computed for each partition and added."""

from collections.abc import Sequence

import numba
import numpy as np

from thetahat.compiler.jit import compile_entry_point, compile_helper
from thetahat.compiler.special.instructions import to_bits
from thetahat.core.arrays import Floats, Numbers, as_readonly_floats
from thetahat.data.array_scans import as_kernel_weights

CHECKSUM_MODULUS = 2**64
_WEIGHT_MODULUS = float(2**53 - 111)  # Odd, so that a huge weight, which is a multiple of 2^k, loses no bits of a hash.


def compute_multiset_checksum(columns: Sequence[Numbers | float], weights: Floats | None = None) -> int:
    """Return the sum of a 64-bit hash of each row, times its integer weight, modulo CHECKSUM_MODULUS.

    The first column is an array, and the others may be scalars. A row of weight 3 is equivalent to three equal rows.
    """
    return int(_sum_row_hashes(tuple(map(as_readonly_floats, map(np.atleast_1d, columns))), as_kernel_weights(weights)))


@compile_entry_point
def _sum_row_hashes(columns: tuple[Floats, ...], weights: Floats) -> int:
    checksum = numba.uint64(0)
    for row in range(len(columns[0])):
        row_hash = numba.uint64(1)
        for column in columns:
            value = column[row if len(column) > 1 else 0]
            bits = to_bits(value) if value != 0.0 else numba.uint64(0)  # -0.0 equals 0.0.
            row_hash = _mix_bits(row_hash + bits)
        count = weights[row] % _WEIGHT_MODULUS if len(weights) else 1.0
        checksum += row_hash * numba.uint64(count)
    return checksum  # type: ignore[no-any-return]


@compile_helper
def _mix_bits(bits: int) -> int:
    """The SplitMix64 finalizer: a bijection of uint64 in which every input bit affects every output bit."""
    bits = (bits ^ (bits >> numba.uint64(30))) * numba.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> numba.uint64(27))) * numba.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> numba.uint64(31))  # type: ignore[no-any-return]
