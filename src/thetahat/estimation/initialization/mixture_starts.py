"""Starting values for a mixture: each component's own guess for a range of the data's quantiles."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.errors import DataError
from thetahat.data.dataset import Dataset
from thetahat.data.response import Response
from thetahat.data.summary_statistics import GroupSummaries
from thetahat.distributions.mixture_parameters import split_mixture_parameters
from thetahat.estimation.initialization import subsampling
from thetahat.estimation.initialization.initial_points import compute_initial_point
from thetahat.estimation.initialization.misfit_windows import QUANTILE_LEVELS
from thetahat.estimation.problem import Problem
from thetahat.family.declaration import remove_ridge
from thetahat.models.family_model import build_family_model
from thetahat.models.model import Model

_MAX_STARTS = 400
_STARTS_PER_SQUARED_COMPONENT = 12
_MIN_ROWS_PER_RANGE = 3
_MIN_RANDOM_WIDTH = 0.04
_MAX_INITIAL_FIT_ITERATIONS = 6


def propose_mixture_starts(problem: Problem, start: Mapping[str, float], rng: np.random.Generator) -> Floats:
    """Rows of parameters. The user's `start` goes into the first."""
    model = problem.model
    positions, weights, _ = sort_rows(subsampling.subsample_problem(problem) or problem)
    values = model.position_scale.inverse_link(positions)
    lefts, widths = _draw_quantile_ranges(problem, positions, weights, rng)
    levels = lefts + widths * QUANTILE_LEVELS[:, None, None]
    x = values[np.searchsorted(weights.cumsum() / weights.sum(), levels).clip(max=len(values) - 1)]
    columns = []
    for index in range(len(model.components)):
        if index < len(model.components) - 1:
            columns.append(widths[:, index] / widths.sum(axis=1))
        columns += list(guess_component_parameters(problem, index, x[:, :, index], values).T)
    points = apply_values(model, np.column_stack(columns), problem.fixed)
    if not start:
        return points
    return np.vstack([apply_values(model, points[:1], {**start, **problem.fixed}), points])


def guess_component_parameters(problem: Problem, index: int, x: Floats, all_values: Floats) -> Floats:
    """A row of parameters of component `index` for each column of `x`. The columns and `all_values` are sorted."""
    if not problem.model.support.is_discrete:
        x = _add_neighbor_to_ties(x, all_values)
    component = build_family_model(remove_ridge(problem.model.components[index]))
    return compute_initial_values_by_column(component, x, problem.summary_statistics.trials)


def sort_rows(problem: Problem) -> tuple[Floats, Floats, Numbers]:
    """The positions of the observed rows in increasing order, their weights, and the permutation that sorts them."""
    blocks = [block for block in problem.blocks if not block.is_truncation]
    positions = np.concatenate([subsampling.compute_positions(problem.model, block) for block in blocks])
    order = positions.argsort(kind="stable")
    return positions[order], np.concatenate([block.row_weights for block in blocks])[order], order


def _draw_quantile_ranges(
    problem: Problem, positions: Floats, weights: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """For each start and component, the lowest quantile level of its range of the data, and the range's width."""
    components = problem.model.components
    component_count = len(components)
    half_count = min(_STARTS_PER_SQUARED_COMPONENT * component_count**2, _MAX_STARTS) // 2
    levels = (weights.cumsum() - weights / 2) / weights.sum()

    # Half the starts partition the data: into equal weights, into equal ranges, at the widest gaps, and at random.
    cuts = rng.beta(0.7, 0.7, (half_count, component_count - 1))
    cuts[0] = np.arange(1, component_count) / component_count
    cuts[1] = np.interp(np.linspace(positions[0], positions[-1], component_count + 1)[1:-1], positions, levels)
    widest_gaps = np.argsort(-np.diff(positions))[: component_count - 1]
    cuts[2, : len(widest_gaps)] = (levels[widest_gaps] + levels[widest_gaps + 1]) / 2
    partitions = np.column_stack([np.zeros(half_count), np.sort(cuts), np.ones(half_count)])

    # In the others, the ranges overlap or are nested, and the first is wide.
    random_widths = np.exp(rng.uniform(math.log(_MIN_RANDOM_WIDTH), 0, (half_count, component_count)))
    random_widths[:, 0] = np.maximum(random_widths[:, 0], rng.uniform(0.5, 1.3, half_count).clip(max=1))
    random_lefts = (rng.uniform(-0.1, 1.1, random_widths.shape) - random_widths / 2).clip(0, 1 - random_widths)

    lefts = np.vstack([partitions[:, :-1], random_lefts])
    min_width = min(_MIN_ROWS_PER_RANGE / weights.sum(), 1 / component_count)
    widths = np.vstack([np.diff(partitions), random_widths]).clip(min=min_width)
    if len({family.compilation_key for family in components}) > 1 or problem.fixed:  # Then their order matters.
        order = rng.permuted(np.tile(np.arange(component_count), (len(widths), 1)), axis=1)
        return np.take_along_axis(lefts, order, 1), np.take_along_axis(widths, order, 1)
    return lefts, widths


def _add_neighbor_to_ties(x: Floats, values: Floats) -> Floats:
    """Where a column of `x` repeats one of the sorted `values`, include the next one, or after the last the previous.

    A family's starting width for a single value would depend on the origin and the scale of the data.
    """
    x = x.copy()
    x[-1] = np.where(x[0] == x[-1], values[np.searchsorted(values, x[0], "right").clip(max=len(values) - 1)], x[-1])
    x[0] = np.where(x[0] == x[-1], values[(np.searchsorted(values, x[0]) - 1).clip(min=0)], x[0])
    return x


def compute_initial_values_by_column(model: Model, x: Floats, trials: Any) -> Floats:
    """A row of parameters for the values in each column of `x`."""
    if model.hints.initial_values is None:
        return np.array([_fit_with_iteration_limit(model, np.array(column)) for column in x.T])
    row_count, column_count = x.shape
    values = x.T.ravel()
    group_offsets = np.arange(column_count + 1) * row_count
    summaries: Any = GroupSummaries(Dataset(Response(values, values, trials=trials), group_offsets=group_offsets))
    with np.errstate(all="ignore"):
        return np.column_stack(
            [np.broadcast_to(guess, column_count) for guess in model.hints.initial_values(summaries)]
        )


def _fit_with_iteration_limit(model: Model, values: Floats) -> Floats:
    try:
        problem = Problem(model, Dataset(Response(values, values)), {})
    except DataError:
        return np.full(len(model.params), math.nan)
    return problem.maximize(compute_initial_point(problem), max_iterations=_MAX_INITIAL_FIT_ITERATIONS)[0].theta


def apply_values(model: Model, theta: Floats, values: Mapping[str, float]) -> Floats:
    """Write `values` into each row of `theta`, and rescale the other weights so that all sum to 1."""
    weight_names = [f"weight_{number}" for number in range(1, len(model.components) + 1)]
    is_given = np.array([name in values for name in weight_names])
    other_weights = split_mixture_parameters(model.components, theta)[0] * ~is_given
    remainder = 1 - sum(values.get(name, 0) for name in weight_names)
    other_weights *= remainder / other_weights.sum(axis=1, keepdims=True)
    columns = dict(zip(model.params, theta.T, strict=True)) | dict(zip(weight_names, other_weights.T, strict=True))
    return np.column_stack([np.broadcast_to(values.get(name, columns[name]), len(theta)) for name in model.params])
