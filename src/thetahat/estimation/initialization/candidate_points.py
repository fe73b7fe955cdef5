"""Starting values for a model that suggests none: the best of many combinations of the data's own scales."""

import functools
import math
from collections.abc import Mapping

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.numerics import find_distinct_values
from thetahat.estimation.initialization.subsampling import subsample_problem
from thetahat.estimation.problem import Problem

_MAX_GRID_SIZE = 256  # A larger grid of combinations is sampled at random.
_RETAINED_COUNT = 6
_COORDINATE_SWEEPS = 2


def search_candidate_points(problem: Problem, start: Mapping[str, float]) -> Floats:
    """A few rows of parameters that keep the values in `start`, in order of decreasing likelihood."""
    given = {**start, **problem.fixed}
    axes = [
        np.array([given[name]]) if name in given else list_candidate_values(problem, name)
        for name in problem.model.params
    ]
    objective = (subsample_problem(problem) or problem).objective
    grid_size = math.prod(map(len, axes))
    if grid_size > _MAX_GRID_SIZE:
        indices = _draw_grid_indices(tuple(map(len, axes)))
        theta = np.column_stack([values[chosen] for values, chosen in zip(axes, indices, strict=True)])
    elif axes:
        theta = np.stack(np.meshgrid(*axes), axis=-1).reshape(grid_size, -1)
    else:
        theta = np.empty((1, 0))
    theta = theta[np.argsort(-objective.compute_values(theta), kind="stable")[:_RETAINED_COUNT]]
    if grid_size > _MAX_GRID_SIZE:  # Sampling leaves gaps, so improve the best point by coordinate ascent.
        for _ in range(_COORDINATE_SWEEPS):
            for index, values in enumerate(axes):
                line = theta[:1].repeat(len(values), axis=0)
                line[:, index] = values
                theta[0] = line[objective.compute_values(line).argmax()]
    return np.asarray(theta)


@functools.lru_cache(maxsize=64)
def _draw_grid_indices(axis_sizes: tuple[int, ...]) -> list[Numbers]:
    rng = np.random.default_rng(0)
    return [rng.choice(size, _MAX_GRID_SIZE * (len(axis_sizes) - 1)) for size in axis_sizes]


def list_candidate_values(problem: Problem, name: str) -> Floats:
    """Values that would suit a parameter in each role that its bounds allow: location, scale, rate, shape."""
    lower, upper = problem.get_bounds(name)
    summary = problem.summary_statistics
    with np.errstate(all="ignore"):
        scale = np.float64(summary.robust_scale)
        magnitude = np.float64(abs(summary.mean) or summary.sd)
        if math.isfinite(upper - lower):
            values = lower + (upper - lower) * np.array([0.5, 0.2, 0.8, 0.02, 0.98])
        elif math.isinf(lower) and math.isinf(upper):
            locations = [summary.median, summary.mean, summary.log_mean, summary.min - scale, summary.max + scale]
            values = np.array([*locations, 0.1, 1, -1, scale, -scale, 1 / scale, -1 / scale])
        else:
            gamma_shape, gamma_rate = (magnitude / summary.sd) ** 2, magnitude / summary.sd / summary.sd
            scales = np.array([3, scale, scale**2, magnitude, gamma_shape, summary.log_sd, gamma_rate])
            beyond_data = [2 * (summary.max - summary.min), 2 * magnitude + 9 * summary.sd]
            distances = np.array([1, *scales, *(1 / scales), *beyond_data])
            values = lower + distances if math.isinf(upper) else upper - distances
    if name in problem.model.integer_names:
        values = np.round(values)
    interior = values[(lower < values) & (values < upper)]
    return find_distinct_values(interior) if len(interior) else np.array([lower / 2 + upper / 2])
