"""Compression of partitioned rows into a weighted dataset with nearly the same log-likelihood under any smooth family.

Equal rows are merged. A long run of sorted values is cut into strata, each of which is replaced by the two-point
Gauss quadrature of its own rows. That preserves the sum over the stratum of every cubic polynomial.
"""

import math

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.data.dataset import Dataset

_MAX_TABLE_ROWS = 20_000  # Of intervals and counts, which can be merged but not interpolated.
# The width of a stratum, in the logit of the cumulative weight, is this divided by n^(1/4). The error in each row's
# log-likelihood grows as the fourth power of the width, so the total error does not depend on n.
_STRATUM_WIDTH = 0.2


def can_compress(dataset: Dataset) -> bool:
    """Whether the rows are partitioned, and their distributions differ at most in the lower truncation bound."""
    if dataset.is_in_memory or dataset.covariates is not None:
        return False
    return not dataset.response._replace(truncation_lower=-math.inf).has_row_conditions


def compress_partitions(dataset: Dataset, is_discrete: bool) -> Dataset | None:
    """Take one pass over the partitions. None if their intervals or counts cannot be tabulated."""
    results = dataset.map_partitions(_compress_partition, is_discrete)
    tables = [table for table in results if table is not None]
    if len(tables) < len(results):
        return None
    lower, upper, weights, *entries = np.hstack(tables)
    if (table := _compress_rows(lower, upper, weights, entries, is_discrete)) is None:
        return None
    lower, upper, weights, *entries = table
    response = dataset.response.with_bounds(lower, lower if np.array_equal(lower, upper) else upper).with_extent()
    if entries:
        response = response._replace(truncation_lower=entries[0])
    return Dataset(response, weights, has_sampling_weights=dataset.has_sampling_weights, input_rows=dataset.input_rows)


def _compress_partition(dataset: Dataset, is_discrete: bool) -> Floats | None:
    lower, upper = np.asarray(dataset.response.lower, np.float64), np.asarray(dataset.response.upper, np.float64)
    bounds = dataset.response.truncation_lower
    entries = [np.asarray(bounds, np.float64)] if isinstance(bounds, np.ndarray) else []
    return _compress_rows(lower, upper, dataset.weights, entries, is_discrete)


def _compress_rows(
    lower: Floats, upper: Floats, weights: Floats | None, entries: list[Floats], is_discrete: bool
) -> Floats | None:
    """A matrix whose rows are the lower bounds, the upper bounds, the weights and the `entries`.

    `entries` holds the array of lower truncation bounds if they differ by row, and is otherwise empty.
    """
    is_exact, has_lower, has_upper = lower == upper, np.isfinite(lower), np.isfinite(upper)
    is_tabulated = (~is_exact & (has_lower == has_upper)) | is_discrete
    if entries and (is_tabulated | ~has_lower).any():
        return None
    # Complex numbers sort by their real and then their imaginary part, many times faster than rows of a matrix do.
    pairs = np.column_stack([lower[is_tabulated], upper[is_tabulated]]).view(np.complex128).ravel()
    pairs, pair_weights = _merge_duplicates(pairs, None if weights is None else weights[is_tabulated])
    if len(pairs) > _MAX_TABLE_ROWS:
        return None
    tables = [np.array([pairs.real, pairs.imag, pair_weights])] if len(pairs) else []
    for mask, values, open_end in ((is_exact, lower, None), (~has_upper, lower, 1), (~has_lower, upper, 0)):
        if (rows := mask & ~is_tabulated).any():
            row_weights = None if weights is None else weights[rows]
            rules = [compute_gauss_nodes(column[rows], row_weights) for column in (values, *entries)]
            (nodes, *entry_nodes), node_weights = _pair_by_rank(rules)
            tables.append(np.array([nodes, nodes, node_weights, *entry_nodes]))
            if open_end is not None:
                tables[-1][open_end] = math.inf if open_end else -math.inf
    return np.hstack(tables)


def _pair_by_rank(rules: list[tuple[Floats, Floats]]) -> tuple[list[Floats], Floats]:
    """Weighted rows whose columns have the nodes and weights of these quadrature rules, which have the same total.

    The terms of the values and of the truncation bounds are separate sums, so any pairing gives the same likelihood.
    This one keeps each bound below its value.
    """
    if len(rules) == 1:
        return [rules[0][0]], rules[0][1]
    orders = [np.argsort(nodes) for nodes, _ in rules]
    totals = [weights[order].cumsum() for (_, weights), order in zip(rules, orders, strict=True)]
    fractions = [total / total[-1] for total in totals]
    cuts = np.unique(np.concatenate(fractions))
    columns = [
        nodes[order][np.searchsorted(fraction, cuts)]
        for (nodes, _), order, fraction in zip(rules, orders, fractions, strict=True)
    ]
    return columns, np.diff(cuts, prepend=0) * totals[0][-1]


def _merge_duplicates(values: Numbers, weights: Floats | None) -> tuple[Numbers, Numbers]:
    """The distinct values in order, and the total weight of each."""
    if weights is None:  # Sorting the values is faster than computing their permutation.
        distinct, counts = np.unique(values, return_counts=True)
        return distinct, counts.astype(np.float64)
    distinct, indices = np.unique(values, return_inverse=True)
    return distinct, np.bincount(indices, weights, len(distinct))


def compute_gauss_nodes(values: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Nodes and weights. Strata shrink towards both ends, so the extreme values, which bound a threshold, are kept."""
    values, weights = _merge_duplicates(values, weights)
    weight_below = weights.cumsum() - weights / 2
    weight_above = weights[::-1].cumsum()[::-1] - weights / 2
    width = _STRATUM_WIDTH / max(weights.sum(), len(values)) ** 0.25
    strata = np.floor(np.log(weight_below / weight_above) / width)
    starts = np.flatnonzero(np.diff(strata, prepend=-math.inf))
    row_counts = np.diff(starts, append=len(values))

    # The central moments of each stratum, in units of its range so that no power overflows.
    first_values, last_values = values[starts], values[starts + row_counts - 1]
    ranges = np.where(row_counts > 1, last_values - first_values, 1.0)
    positions = (values - first_values.repeat(row_counts)) / ranges.repeat(row_counts)
    totals = np.add.reduceat(weights, starts)
    means = np.add.reduceat(weights * positions, starts) / totals
    deviations = positions - means.repeat(row_counts)
    squares = weights * deviations**2
    is_replaced = row_counts > 2
    variances, third_moments = np.add.reduceat([squares, squares * deviations], starts, axis=1) / totals
    first_values, last_values, ranges, totals, means, variances, third_moments = (
        array[is_replaced] for array in (first_values, last_values, ranges, totals, means, variances, third_moments)
    )

    # The nodes are the roots of the stratum's orthogonal quadratic, d² - (third_moment / variance) d - variance.
    centers = third_moments / variances / 2
    radii = np.sqrt(centers**2 + variances)
    signs = np.array([[-1.0], [1.0]])
    nodes = (first_values + ranges * (means + centers + signs * radii)).clip(first_values, last_values)
    node_weights = totals * (1 - signs * centers / radii) / 2
    is_kept = ~is_replaced.repeat(row_counts)
    return np.append(values[is_kept], nodes), np.append(weights[is_kept], node_weights)
