"""The stateful transforms of formulas: center, scale, poly and bs.

Each computes its state from the fitted rows, and applies that same state to new rows. A state consists of lists of
floats, because a stored fit contains it.
"""

import ast
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import DataError, ModelError

_SPLINE_DEGREE = 3


class StatefulTransform(NamedTuple):
    compute_state: Callable[..., Any]  # (x, weights, *options) -> state
    apply: Callable[..., Floats]  # (x, state) -> one column, or a matrix
    option_name: str = ""  # Of the integer argument that sets the number of columns, if there is one.
    option_range: range = range(0)


def parse_options(name: str, call: ast.Call, text: str) -> list[int]:
    """Return the arguments after x in a `call` of the transform `name`. `text` is the factor, for error messages."""
    transform = STATEFUL_TRANSFORMS[name]
    option_name, option_range = transform.option_name, transform.option_range
    keyword_values = [keyword.value if keyword.arg == option_name else None for keyword in call.keywords]
    match [*call.args[1:], *keyword_values]:
        case [] if not option_name:
            return []
        case [ast.Constant(value=int(option))] if option in option_range:
            return [option]
    if not option_name:
        raise ModelError(f"Write {text} as {name}(x).")
    raise ModelError(
        f"Write {text} as {name}(x, {option_name}), with a {option_name} from {option_range[0]} to {option_range[-1]}."
    )


def _compute_center_state(x: Floats, weights: Floats) -> list[float]:
    return [float(np.average(x, weights=weights)), 1.0]


def _compute_scale_state(x: Floats, weights: Floats) -> list[float]:
    mean = float(np.average(x, weights=weights))
    sd = math.sqrt(weights @ (x - mean) ** 2 / max(weights.sum() - 1, 1))
    return [mean, sd or 1.0]


def _standardize(x: Floats, state: list[float]) -> Floats:
    center, scale = state
    return (x - center) / scale


def _compute_polynomial_recurrence(x: Floats, weights: Floats, degree: int) -> list[list[float]]:
    """Return [a, b, c] for each orthonormal polynomial p[k] = ((x - a) p[k-1] - b p[k-2]) / c (Stieltjes procedure).

    The first entry is for the constant p[0] = 1 / c.
    """
    if len(np.unique(x)) <= degree:
        raise DataError(f"A polynomial of degree {degree} needs more than {degree} distinct values.")
    norm = math.sqrt(weights.sum())
    recurrence = [[0.0, 0.0, norm]]
    previous = np.zeros(len(x))
    current = np.full(len(x), 1 / norm)
    for order in range(degree):
        a = float(weights @ (x * current**2))
        b = norm if order else 0.0
        unnormalized = (x - a) * current - b * previous
        norm = math.sqrt(weights @ unnormalized**2)
        recurrence.append([a, b, norm])
        previous, current = current, unnormalized / norm
    return recurrence


def _evaluate_polynomials(x: Floats, recurrence: list[list[float]]) -> Floats:
    """Return a column for each degree from 1."""
    columns = [np.zeros(len(x)), np.full(len(x), 1 / recurrence[0][2])]
    for a, b, c in recurrence[1:]:
        columns.append(((x - a) * columns[-1] - b * columns[-2]) / c)
    return np.column_stack(columns[2:])


def _compute_knots(x: Floats, weights: Floats, df: int) -> list[float]:
    """Return the boundary knots, and between them the quantiles that `np.quantile` gives for the repeated rows."""
    order = np.argsort(x)
    sorted_x = x[order]
    cumulative_weights = weights[order].cumsum()

    def find_order_statistics(ranks: Floats) -> Floats:
        return np.asarray(sorted_x[np.searchsorted(cumulative_weights, ranks, "right").clip(max=len(x) - 1)])

    ranks = np.linspace(0, weights.sum() - 1, df - 1)
    below = find_order_statistics(ranks // 1)
    above = find_order_statistics(ranks // 1 + 1)
    quantiles = below + (ranks % 1) * (above - below)
    knots = [x.min(), *quantiles[1:-1], x.max()]
    if len(set(knots)) < len(knots):
        raise DataError(f"A spline with df = {df} needs more distinct values.")
    return [float(knot) for knot in knots]


def _evaluate_splines(x: Floats, knots: list[float]) -> Floats:
    """Return the cubic B-spline basis without its first function, which the intercept makes redundant."""
    from scipy.interpolate import BSpline

    if not ((knots[0] <= x) & (x <= knots[-1])).all():
        raise DataError(
            f"A spline is defined only between the values that it was fitted to, {knots[0]:g} and {knots[-1]:g}."
        )
    basis = BSpline.design_matrix(x, np.pad(knots, _SPLINE_DEGREE, "edge"), _SPLINE_DEGREE)
    return np.asarray(basis.toarray()[:, 1:])


STATEFUL_TRANSFORMS = {
    "center": StatefulTransform(_compute_center_state, _standardize),
    "scale": StatefulTransform(_compute_scale_state, _standardize),
    "poly": StatefulTransform(_compute_polynomial_recurrence, _evaluate_polynomials, "degree", range(1, 21)),
    "bs": StatefulTransform(_compute_knots, _evaluate_splines, "df", range(3, 101)),
}
