"""Convert between packed derivatives (a value, its gradient and its Hessian's lower triangle) and separate arrays."""

import functools

import numpy as np

from thetahat.core.arrays import Floats

get_lower_triangle = functools.cache(np.tril_indices)


def unpack_derivatives(derivatives: Floats, parameter_count: int) -> tuple[Floats, Floats]:
    """The gradient and the symmetric Hessian in each row of `derivatives`."""
    rows, columns = get_lower_triangle(parameter_count)
    hessian = np.empty((len(derivatives), parameter_count, parameter_count))
    hessian[:, rows, columns] = hessian[:, columns, rows] = derivatives[:, 1 + parameter_count :]
    return derivatives[:, 1 : 1 + parameter_count], hessian


def pack_derivatives(values: Floats, gradient: Floats, hessian: Floats) -> Floats:
    """A row of packed derivatives for each entry of `values`."""
    rows, columns = get_lower_triangle(gradient.shape[1])
    return np.column_stack([values, gradient, hessian[:, rows, columns]])
