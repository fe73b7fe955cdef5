"""The sum of an expensive log tail probability over many rows, by piecewise Chebyshev interpolation.

On a panel of nearby rows, a log tail is a polynomial to within rounding. A polynomial's sum over those rows is a
weighted sum of its values at the Chebyshev nodes, with weights that depend only on the data. Each evaluation checks the
last Chebyshev coefficients, and sums row by row over any panel where they are not negligible.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.polynomial import chebyshev

from thetahat.compiler.abi import cast_readonly
from thetahat.compiler.jit import compile_entry_point, compile_helper
from thetahat.compiler.special import add_any_order
from thetahat.core.arrays import Floats, Numbers, as_readonly_floats
from thetahat.distributions import probabilities
from thetahat.family.declaration import Family
from thetahat.objectives.term import Term

MIN_ROWS_FOR_PANELS = 600
_MIN_PANEL_COUNT = 5  # An interpolated panel has less than this reciprocal fraction of the rows.
_NODE_COUNT = 16
_NODES = chebyshev.chebpts2(_NODE_COUNT)
_VALUES_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _NODE_COUNT - 1))
_COEFFICIENT_TOLERANCE = 1e-11  # For the last two coefficients, relative to 1 + |log tail|.
_BATCH_SIZE = 512  # The rows that are processed at once.


class InterpolatedTailTerm(Term):
    """The weighted sum of log P(X > x) if `upper`, or else of log P(X <= x).

    `x` is distinct, and sorted so that each tail contains the previous one.
    """

    def __init__(self, family: Family, x: Floats, weights: Floats, upper: bool) -> None:
        self.row_count = len(x)
        self._family = family
        self._upper = upper
        self._row_arrays = as_readonly_floats(x), as_readonly_floats(weights)
        self._panel_offsets = np.array([*_list_panel_starts(x, 0, len(x)), len(x)])
        nodes, node_weights = _build_panel_rules(*self._row_arrays, self._panel_offsets)
        self._node_arrays = as_readonly_floats(nodes), as_readonly_floats(node_weights)

    def accumulate_derivatives(self, theta: Floats, active_mask: Numbers, out: Floats) -> None:
        kernel_addresses = probabilities.get_kernel_addresses(self._family)
        arrays = (self._panel_offsets, *self._row_arrays, *self._node_arrays)
        _accumulate_panels(kernel_addresses, theta, active_mask, self._upper, *arrays, out[0])


def _list_panel_starts(x: Floats, start: int, stop: int) -> Iterator[int]:
    """Bisect the rows into panels. They narrow towards the ends of the data, beyond which there may be a pole."""
    first_value, last_value = x.item(start), x.item(stop - 1)
    distance_to_end = min(abs(first_value - x.item(0)), abs(last_value - x.item(-1)))
    is_narrow = abs(last_value - first_value) < distance_to_end
    row_count = stop - start
    if row_count <= _NODE_COUNT or (is_narrow and _MIN_PANEL_COUNT * row_count < len(x)):
        yield start
    else:
        middle = (start + stop) // 2
        yield from _list_panel_starts(x, start, middle)
        yield from _list_panel_starts(x, middle, stop)


@compile_entry_point
def _build_panel_rules(x: Floats, weights: Floats, panel_offsets: Numbers) -> tuple[Floats, Floats]:
    """A row of nodes and a row of weights for each panel. A panel with few rows uses those rows as its nodes."""
    panel_count = len(panel_offsets) - 1
    nodes = np.empty((panel_count, _NODE_COUNT))
    node_weights = np.zeros((panel_count, _NODE_COUNT))
    scratch = np.empty((3, _BATCH_SIZE))
    for panel in range(panel_count):
        start, stop = panel_offsets[panel], panel_offsets[panel + 1]
        if stop - start <= _NODE_COUNT:
            for node in range(_NODE_COUNT):
                nodes[panel, node] = x[min(start + node, stop - 1)]
                node_weights[panel, node] = weights[start + node] if start + node < stop else 0.0
            continue
        origin = x[start]
        half_width = 0.5 * (x[stop - 1] - origin)
        for node in range(_NODE_COUNT - 1):
            nodes[panel, node] = origin + half_width * (1.0 + _NODES[node])
        nodes[panel, _NODE_COUNT - 1] = x[stop - 1]
        for batch_start in range(start, stop, _BATCH_SIZE):
            batch = x[batch_start : min(batch_start + _BATCH_SIZE, stop)]
            _accumulate_node_weights(batch, weights[batch_start:], origin, half_width, scratch, node_weights[panel])
    return nodes, node_weights


@compile_helper
def _accumulate_node_weights(
    x: Floats, weights: Floats, origin: float, half_width: float, scratch: Floats, node_weights: Floats
) -> None:
    """Add the weights that give a polynomial's weighted sum over `x`, from the Chebyshev moments of `x`."""
    # `previous` and `current` are weights·T(t) for consecutive Chebyshev polynomials T, where t is x on [-1, 1].
    t, previous, current = scratch[0], scratch[1], scratch[2]
    for row in range(len(x)):
        t[row] = (x[row] - origin) / half_width - 1.0
        previous[row] = weights[row] * t[row]
        current[row] = weights[row]
    for degree in range(_NODE_COUNT):
        moment = 0.0
        for row in range(len(x)):
            moment = add_any_order(moment, current[row])
            previous[row], current[row] = current[row], 2.0 * t[row] * current[row] - previous[row]
        for node in range(_NODE_COUNT):
            node_weights[node] += moment * _VALUES_TO_COEFFICIENTS[degree, node]


@compile_entry_point
def _accumulate_panels(
    kernel_addresses: Numbers,
    theta: Floats,
    active_mask: Numbers,
    upper: bool,
    panel_offsets: Numbers,
    x: Floats,
    weights: Floats,
    nodes: Floats,
    node_weights: Floats,
    out: Floats,
) -> None:
    node_derivatives = np.empty((nodes.size, out.shape[1]))
    row_derivatives = np.empty((_BATCH_SIZE, out.shape[1]))
    for problem in range(len(theta)):
        if not active_mask[problem]:
            continue
        all_nodes = cast_readonly(nodes.reshape(-1))
        probabilities.write_tail_derivatives(kernel_addresses, theta[problem], all_nodes, upper, node_derivatives)
        for panel in range(len(nodes)):
            start, stop = panel_offsets[panel], panel_offsets[panel + 1]
            panel_derivatives = node_derivatives[panel * _NODE_COUNT :]
            if stop - start <= _NODE_COUNT or _is_interpolant_accurate(panel_derivatives):
                panel_weights = node_weights[panel, : min(stop - start, _NODE_COUNT)]
                _accumulate_weighted_sum(panel_derivatives, panel_weights, out[problem])
                continue
            for batch_start in range(start, stop, _BATCH_SIZE):
                rows = slice(batch_start, min(batch_start + _BATCH_SIZE, stop))
                probabilities.write_tail_derivatives(kernel_addresses, theta[problem], x[rows], upper, row_derivatives)
                _accumulate_weighted_sum(row_derivatives, weights[rows], out[problem])


@compile_helper
def _is_interpolant_accurate(derivatives: Floats) -> bool:
    """Whether the last even and the last odd Chebyshev coefficient of the values at the nodes are negligible."""
    even = odd = 0.0
    for node in range(_NODE_COUNT):
        even += _VALUES_TO_COEFFICIENTS[_NODE_COUNT - 2, node] * derivatives[node, 0]
        odd += _VALUES_TO_COEFFICIENTS[_NODE_COUNT - 1, node] * derivatives[node, 0]
    return bool(abs(even) + abs(odd) < _COEFFICIENT_TOLERANCE * (1.0 - derivatives[0, 0]) < math.inf)


@compile_helper
def _accumulate_weighted_sum(derivatives: Floats, weights: Floats, out: Floats) -> None:
    for index in range(len(out)):
        total = 0.0
        for row in range(len(weights)):
            total += weights[row] * derivatives[row, index]
        out[index] += total
