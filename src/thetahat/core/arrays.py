"""Array type aliases, and conversion to the array type that compiled functions accept."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Numbers = NDArray[Any]  # Any real dtype, possibly non-contiguous.


def as_readonly_floats(values: Numbers) -> Floats:
    """A contiguous read-only float64 view or copy. With one array type, each function compiles once."""
    view = np.ascontiguousarray(values, np.float64).view()
    view.setflags(write=False)
    return view
