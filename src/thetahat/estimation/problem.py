"""What is to be maximised: a model, a dataset and the fixed values. A problem is immutable."""

import math
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.numerics import find_distinct_values
from thetahat.data import support_checks
from thetahat.data.blocks import CensoringType, ObservationBlock, split_blocks
from thetahat.data.dataset import Dataset
from thetahat.data.summary_statistics import LazySummary
from thetahat.distributions import probabilities
from thetahat.estimation.data_bounds import Bounds, compute_data_bounds
from thetahat.estimation.run import Run
from thetahat.estimation.solver_coordinates import get_coordinates
from thetahat.family.declaration import SummaryStatistics
from thetahat.family.kernels import Structure
from thetahat.models.model import Model
from thetahat.optimize import solver
from thetahat.optimize.coordinates import LOWER, MIN_UNIT, UPPER
from thetahat.optimize.objective import Objective

_MAX_FLOAT = sys.float_info.max
_ROW_CACHE_KEYS = ("distinct_values", "located_blocks", "sorted_block")  # They depend on the rows alone.


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Problem:
    """The `with_` methods return a variant that shares the prepared data."""

    model: Model
    dataset: Dataset
    fixed: Mapping[str, float]
    free_names: tuple[str, ...]
    structure: Structure
    objective: Objective
    data_bounds: Bounds  # Of the free parameters that move an end of the support.

    blocks: list[ObservationBlock]
    exact_block: ObservationBlock | None
    is_complete: bool  # Whether no row is censored or truncated.
    summary: LazySummary
    stride: float  # In a subsample, the number of rows that each drawn row represents. Otherwise 1.

    # Inputs of a search.
    initial_points: Floats | None  # Rows of starting values, in place of those that the model's hints give.
    reference_theta: Floats | None  # In a refit, the parameters whose component labels it keeps.
    pruning_threshold: float  # A run that cannot reach this log-likelihood is stopped.

    cache: dict[str, Any]  # Values that are derived from the fields when first needed.

    def __init__(
        self, model: Model, dataset: Dataset, fixed: Mapping[str, float], parent: "Problem | None" = None
    ) -> None:
        """`parent` is a problem on the same dataset, of whose model this one is a limit."""
        shared = parent if parent and parent.can_share_blocks(model) else None
        if fixed or not shared:
            support_checks.require_in_support(dataset, model.response, fixed)
        blocks = shared.blocks if shared else model.prepare_blocks(split_blocks(dataset, model.support))
        exact_block = blocks[0] if blocks and blocks[0].censoring_type is CensoringType.EXACT else None
        free_names = tuple(name for name in model.params if name not in fixed) if fixed else tuple(model.params)
        structure = model.structure
        objective = dataset.build_objective(model, blocks, free_names)
        has_data_bounds = structure.breakpoints and not model.support_constraints
        vars(self).update(
            model=model,
            dataset=dataset,
            fixed=fixed,
            free_names=free_names,
            structure=structure,
            objective=objective,
            data_bounds=compute_data_bounds(model, blocks, fixed) if has_data_bounds else {},
            blocks=blocks,
            exact_block=exact_block,
            is_complete=exact_block is not None and len(blocks) == 1,
            summary=shared.summary if shared else LazySummary(blocks, model.support.is_circular),
            stride=shared.stride if shared else 1.0,
            initial_points=None,
            reference_theta=None,
            pruning_threshold=parent.pruning_threshold if parent else -math.inf,
            cache={},
        )

    def with_fixed(self, name: str, value: float) -> "Problem":
        return self._replace(
            fixed={**self.fixed, name: value},
            free_names=tuple(other for other in self.free_names if other != name),
            data_bounds={other: bounds for other, bounds in self.data_bounds.items() if other != name},
            cache={key: value for key, value in self.cache.items() if key in _ROW_CACHE_KEYS},
        )

    def with_objective(self, objective: Objective) -> "Problem":
        return self._replace(objective=objective)

    def with_initial_points(self, theta: Floats) -> "Problem":
        return self._replace(initial_points=theta)

    def with_reference(self, theta: Floats) -> "Problem":
        return self._replace(reference_theta=theta)

    def with_pruning_threshold(self, loglik: float) -> "Problem":
        """The threshold never falls."""
        return self._replace(pruning_threshold=max(self.pruning_threshold, loglik))

    def with_subsample(self, blocks: list[ObservationBlock], stride: float, dataset: Dataset) -> "Problem":
        """On weighted `blocks` that approximate this problem's, with one row for every `stride` of them."""
        return self._replace(
            dataset=dataset,
            blocks=blocks,
            exact_block=blocks[0] if self.exact_block else None,
            objective=self.model.build_objective(blocks, self.dataset.n or 1.0, self.free_names),
            stride=self.stride * stride,
            pruning_threshold=-math.inf,
            cache={key: value for key, value in self.cache.items() if key not in _ROW_CACHE_KEYS},
        )

    def _replace(self, **changes: Any) -> "Problem":
        problem = object.__new__(Problem)
        vars(problem).update(vars(self), cache=dict(self.cache))
        vars(problem).update(changes)
        return problem

    @property
    def summary_statistics(self) -> SummaryStatistics:
        return self.summary.summary

    @property
    def is_truncated(self) -> bool:
        return bool(self.blocks) and self.blocks[-1].is_truncation

    @property
    def has_single_value(self) -> bool:
        """Whether there are exact rows, all equal."""
        return self.exact_block is not None and self.exact_block.extent.min == self.exact_block.extent.max

    @property
    def is_unimodal(self) -> bool:
        """Whether the model's hints guarantee that a local maximum is global."""
        return self.model.is_unimodal(self.is_complete, self.is_truncated, self.fixed)

    @property
    def distinct_values(self) -> Floats:
        """Every finite value and bound in the data, in order."""
        if "distinct_values" not in self.cache:
            self.cache["distinct_values"] = find_distinct_values(np.concatenate([[], *list_values(self.blocks)]))
        return np.asarray(self.cache["distinct_values"])

    def can_share_blocks(self, model: Model) -> bool:
        return (model.support, model.trials_name) == (self.model.support, self.model.trials_name)

    def get_index(self, name: str) -> int:
        return list(self.model.params).index(name)

    def get_bounds(self, name: str) -> tuple[float, float]:
        """A parameter's domain, narrowed to the values at which the support holds the data."""
        return self.data_bounds.get(name, self.model.params[name])

    def list_data_bounds(self, name: str) -> list[float]:
        """Those of a parameter's two bounds that the data set."""
        return [bound for bound in self.get_bounds(name) if bound not in self.model.params[name]]

    def find_breakpoints(
        self, name: str, data_values: list[Floats] | None = None, within: tuple[float, float] | None = None
    ) -> Floats:
        """The sorted values of a parameter at which it meets a data value, so that the likelihood may have a kink.

        By default these are all the data's values, and the result lies within the parameter's bounds.
        """
        lower, upper = within or self.get_bounds(name)
        lower, upper = max(lower, -_MAX_FLOAT), min(upper, _MAX_FLOAT)
        roles = [role for role in self.structure.breakpoints if role.name == name]
        breakpoints = [np.empty(0)]
        for x in list_values(self.blocks) if data_values is None else data_values:
            for values in [probabilities.compute_breakpoint_values(role, x) for role in roles] or [x]:
                breakpoints.append(values[(lower <= values) & (values <= upper)])
        return find_distinct_values(np.concatenate(breakpoints))

    def maximize(
        self,
        theta: Floats,
        fixed_names: Collection[str] = (),
        bounds: Bounds | None = None,
        max_iterations: int = 0,
        warm_start: bool = False,
        min_units: Floats | None = None,
    ) -> list[Run]:
        """Run Newton's method from each row of `theta`.

        Args:
            fixed_names: Free parameters that keep their value in each row.
            bounds: Bounds in place of those of `get_bounds`.
            max_iterations: 0 is the objective's default.
            warm_start: Whether a row may start from the maximum of the row before it.
            min_units: For each parameter that moves, the least unit of its coordinate if it is unbounded.
        """
        free_names = self.free_names
        if fixed_names:
            free_names = tuple(name for name in free_names if name not in fixed_names)
        coordinates = get_coordinates(self.model, free_names)
        if narrowed_bounds := {**self.data_bounds, **bounds} if bounds else self.data_bounds:
            coordinates = coordinates.copy()
            for position, name in enumerate(free_names):
                if name in narrowed_bounds:
                    coordinates[position, LOWER], coordinates[position, UPPER] = narrowed_bounds[name]
        if min_units is not None:
            coordinates = coordinates.copy()
            coordinates[:, MIN_UNIT] = min_units
        threshold = -math.inf if fixed_names else self.pruning_threshold  # A profile needs its low points too.
        theta = theta.copy()
        objective = self.objective.prepare_runs(map(self.get_index, free_names))
        states = solver.maximize(objective, theta, coordinates, max_iterations, threshold, warm_start)
        return [Run(free_names, theta[row], states[row]) for row in range(len(theta))]


def list_values(blocks: list[ObservationBlock]) -> list[Floats]:
    """The arrays of values and of upper bounds in these blocks."""
    arrays = (array for block in blocks for array in (block.values, block.upper))
    return [np.asarray(array, np.float64) for array in arrays if array is not None]
