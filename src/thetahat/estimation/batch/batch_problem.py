"""The problems of many samples of one model, held so that the solver can step them together."""

import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.domains import REAL
from thetahat.data.blocks import CensoringType, split_blocks
from thetahat.data.dataset import Dataset
from thetahat.data.response import Response
from thetahat.data.summary_statistics import GroupSummaries
from thetahat.estimation.solver_coordinates import get_coordinates
from thetahat.estimation.strategies import choose_strategy
from thetahat.family.declaration import Modality
from thetahat.family.kernels import Breakpoint
from thetahat.models.model import Model
from thetahat.objectives.family_terms import has_moving_breakpoint
from thetahat.objectives.grouped_terms import GroupedSummedTerm, GroupedTerm
from thetahat.objectives.log_likelihood import LogLikelihood
from thetahat.objectives.packed_derivatives import unpack_derivatives
from thetahat.optimize import solver
from thetahat.optimize.coordinates import LOWER, UPPER
from thetahat.optimize.objective import Objective
from thetahat.optimize.state import CONVERGED, PREDICTED_IMPROVEMENT, STATUS, VALUE

_MAX_RUNS_PER_CALL = 8192  # This bounds the memory of the solver's states.

# Gives a model with the same public parameters for any rows, and internal ones that suit those rows.
SpecifyModel = Callable[[Dataset], Model]


class Runs(NamedTuple):
    """Where the solver ended, with a row for each run."""

    groups: Numbers  # The sample of each run.
    theta: Floats
    se: Floats  # 0 for a parameter that did not move.
    loglik: Floats
    predicted_improvement: Floats
    converged: Numbers

    @classmethod
    def allocate(cls, theta: Floats, groups: Numbers) -> "Runs":
        """Runs that are yet to start from a copy of `theta`."""
        count = len(theta)
        logliks = np.full(count, -np.inf)
        return cls(groups, np.array(theta), np.zeros(theta.shape), logliks, np.zeros(count), np.zeros(count, bool))

    def take(self, rows: Numbers) -> "Runs":
        """Select rows by their indices or a mask. A full mask copies nothing."""
        return self if rows.dtype == bool and rows.all() else Runs(*(field[rows] for field in self))

    def put(self, rows: Any, runs: "Runs") -> None:
        """Overwrite the results in `rows` with those of `runs`, which are on the same samples."""
        for field, values in zip(self[1:], runs[1:], strict=True):
            field[rows] = values


class Batch:
    """The groups of `dataset` are the samples. `specify_model` gives the model of one that is fitted alone."""

    def __init__(
        self, model: Model, dataset: Dataset, fixed: Mapping[str, float], specify_model: SpecifyModel | None = None
    ) -> None:
        assert dataset.group_offsets is not None
        self.specify_model = specify_model or (lambda _: model)
        self.model, self.dataset, self.fixed = model, dataset, fixed
        self.group_offsets = dataset.group_offsets
        self.group_count = len(dataset.group_offsets) - 1
        self.free_names = tuple(name for name in model.params if name not in fixed)
        self.blocks = split_blocks(dataset, model.support)
        self.is_complete = len(self.blocks) == 1 and self.blocks[0].censoring_type is CensoringType.EXACT
        self.is_truncated = bool(self.blocks) and self.blocks[-1].is_truncation
        self.structure = model.structure
        self.nonsmooth_names = [name for name in self.structure.nonsmooth_names if name in self.free_names]
        # The parameters that move an end of the support where the density is singular, each with that end's role.
        self.threshold_roles = {
            end.name: end.role
            for end in self.structure.breakpoints
            if end.name in self.free_names
            and end.name not in self.nonsmooth_names
            and end.role != "kink"
            and model.hints.initial_values is not None  # Otherwise nothing keeps the start away from the data.
        }
        # In Python 3.11 a cached property has one lock for all instances, which would keep other threads waiting.
        self._summary: GroupSummaries | None = None
        self._objective: LogLikelihood | None = None

    @property
    def is_vectorized(self) -> bool:
        """Whether the samples can share the solver's steps. If not, each is fitted alone."""
        model = self.model
        if not (self.blocks and model.can_batch(self.group_count, self.dataset.row_count)):
            return False
        if model.support_constraints or set(model.integer_names) & set(self.free_names):
            return False
        if breakpoints := [entry for entry in self.structure.breakpoints if entry.name in self.free_names]:
            if not self._are_order_statistics(breakpoints):
                return False
        elif not self.is_complete and any(map(has_moving_breakpoint, model.components)):
            return False
        return (choose_strategy(model).searches_by_scans(model) and not self.nonsmooth_names) or self.is_unimodal

    def _are_order_statistics(self, breakpoints: list[Breakpoint]) -> bool:
        """Whether each parameter is the position of its one breakpoint, which the data's extremes or median bound."""
        are_positions = all(entry.value is None for entry in breakpoints)
        has_one_each = len(breakpoints) == len(self.nonsmooth_names or self.threshold_roles)
        has_kink = any(entry.role == "kink" for entry in breakpoints)
        is_median = self.model.hints.modality is Modality.UNIMODAL and self.dataset.weights is None
        return are_positions and has_one_each and self.is_complete and (is_median or not has_kink)

    @property
    def lowest_truncation_bounds(self) -> Floats | float:
        """Of each sample, or one number for all."""
        bounds = self.dataset.response.truncation_lower
        return np.minimum.reduceat(bounds, self.group_offsets[:-1]) if isinstance(bounds, np.ndarray) else bounds

    @property
    def objective(self) -> LogLikelihood:
        self._objective = self._objective or self.model.build_loglik(self.blocks, self.dataset.group_sizes)
        return self._objective

    @property
    def summary(self) -> Any:
        self._summary = self._summary or GroupSummaries(self.dataset)
        return self._summary

    @property
    def is_unimodal(self) -> bool:
        if not self.free_names:
            return True
        term = self._find_solvable_term()
        if term and term.kernels.has_closed_forms([*self.fixed, *self.nonsmooth_names], self.free_names):
            return True
        return self.model.is_unimodal(self.is_complete, self.is_truncated, self.fixed)

    def select_groups(self, groups: Numbers) -> "Batch":
        """The batch of these samples, whose indices are increasing."""
        if len(groups) == self.group_count:
            return self
        return Batch(self.model, self.dataset.select_groups(groups), self.fixed, self.specify_model)

    def get_index(self, name: str) -> int:
        return list(self.model.params).index(name)

    def get_extremes(self, role: str) -> Floats:
        """The least value of each complete sample for the role "lower", and the greatest for "upper"."""
        term = self.objective.terms[0]
        assert isinstance(term, GroupedTerm)
        return term.get_extremes()[role == "upper"]

    def maximize(
        self,
        theta: Floats,
        group_indices: Numbers,
        fixed_names: Collection[str] = (),
        wrap_objective: Callable[[Objective], Objective] = lambda objective: objective,
        max_iterations: int = 0,
    ) -> Runs:
        """Maximise from each row of `theta`, on the sample that `group_indices` gives it."""
        names = tuple(name for name in self.free_names if name not in fixed_names and name not in self.nonsmooth_names)
        indices = [self.get_index(name) for name in names]
        runs = Runs.allocate(theta, group_indices)
        for first in range(0, len(theta), _MAX_RUNS_PER_CALL):
            rows = slice(first, first + _MAX_RUNS_PER_CALL)
            objective = wrap_objective(self.objective.select_groups(group_indices[rows]))
            if not names:
                loglik = objective.compute_derivatives(runs.theta[rows])[:, 0]
                runs.loglik[rows] = np.where(np.isnan(loglik), -np.inf, loglik)
                runs.converged[rows] = np.isfinite(loglik)
                continue
            coordinates = self._build_coordinates(names, group_indices[rows])
            results = solver.maximize_batch(objective, runs.theta[rows], coordinates, max_iterations)
            runs.loglik[rows] = results[:, VALUE]
            runs.predicted_improvement[rows] = results[:, PREDICTED_IMPROVEMENT]
            runs.converged[rows] = results[:, STATUS] == CONVERGED
            runs.se[rows, indices] = results[:, PREDICTED_IMPROVEMENT + 1 :]
        return runs

    def perturb_parameter(
        self, theta: Floats, groups: Numbers, name: str, steps: Floats, unit: float | None = None
    ) -> Floats:
        """The values of one parameter after a step in each row, as in `perturbation.perturb_parameter`."""
        values, domain = theta[:, self.get_index(name)], self.model.params[name]
        if role := self.threshold_roles.get(name):
            extremes = self.get_extremes(role)[groups]
            return np.asarray(extremes + (values - extremes) * np.exp(steps if role == "upper" else -steps))
        if domain != REAL:
            return np.asarray(domain.inverse_link(domain.link(values) + steps))
        units = unit or (self.summary.robust_scale[groups] if name in self.structure.data_unit_names else 1.0)
        return np.asarray(values + units * np.sinh(steps))

    def compute_hessians(self, theta: Floats, groups: Numbers) -> Floats:
        """In the links of all the parameters, for each row of `theta` on its sample."""
        return unpack_derivatives(self.objective.select_groups(groups).compute_derivatives(theta), theta.shape[1])[1]

    def convert_to_public(self, theta: Floats, se: Floats, groups: Numbers) -> tuple[Floats, Floats]:
        """The public estimates and standard errors, from the internal ones at the maxima of these `groups`."""
        if not self.model.is_reparameterized:
            return theta, se
        free = [self.get_index(name) for name in self.free_names]
        hessians = self.compute_hessians(theta, groups)
        covariances = np.linalg.inv(-hessians[:, free][:, :, free])
        slopes = [
            domain.inverse_link_derivative(x) for domain, x in zip(self.model.params.values(), theta.T, strict=True)
        ]
        jacobians = (self.model.parameter_map.matrix * np.transpose(slopes)[:, None])[:, :, free]
        units = np.abs(jacobians).max(axis=2, initial=sys.float_info.min, keepdims=True)  # Squares may overflow.
        variances = np.vecdot((jacobians / units) @ covariances, jacobians / units)
        return self.model.parameter_map.apply(theta), np.sqrt(variances) * units[:, :, 0]

    def _build_coordinates(self, names: tuple[str, ...], group_indices: Numbers) -> Floats:
        """Shared by all runs, unless each sample's data bound a threshold."""
        coordinates = get_coordinates(self.model, names)
        for name in self.threshold_roles.keys() & names:
            role = self.threshold_roles[name]
            coordinates = np.tile(coordinates, (len(group_indices), 1, 1))
            coordinates[:, names.index(name), LOWER if role == "upper" else UPPER] = self.get_extremes(role)[
                group_indices
            ]
        return coordinates

    def compute_initial_points(self, start: Floats | None) -> Floats:
        """A row for each sample: closed forms and order statistics, and otherwise `start` or the hints' guess."""
        theta, term = np.ones((self.group_count, len(self.model.params))), self._find_solvable_term()
        is_solved = term and term.kernels.has_closed_forms(self.fixed, self.free_names)
        if start is not None:
            theta[:] = start
        elif self.model.response.hints.initial_values and not is_solved:
            theta = self._apply_initial_values(self.summary)
        self._write_fixed_values(theta)
        for entry in self.structure.breakpoints:
            if entry.name in self.nonsmooth_names:
                estimates = self._compute_medians() if entry.role == "kink" else self.get_extremes(entry.role)
                theta[:, self.get_index(entry.name)] = estimates
        if term:
            is_smooth = [name in self.free_names and name not in self.nonsmooth_names for name in self.model.params]
            term.apply_closed_forms(theta, np.array(is_smooth, float))
        return theta

    def compute_wide_points(self) -> Floats:
        """The hints' guess from each sample's minimum, median and maximum alone, at which no log-density overflows."""
        values = np.column_stack([self.summary.min, self.summary.median, self.summary.max]).ravel()
        response = Response(values, values, trials=float(np.mean(self.summary.trials)))
        dataset = Dataset(response, group_offsets=np.arange(0, len(values) + 1, 3))
        theta = self._apply_initial_values(GroupSummaries(dataset))
        self._write_fixed_values(theta)
        return theta

    def _apply_initial_values(self, summary: Any) -> Floats:
        response = self.model.response
        assert response.hints.initial_values is not None
        response_theta = np.empty((self.group_count, len(response.params)))
        with np.errstate(all="ignore"):
            for index, values in enumerate(response.hints.initial_values(summary)):
                response_theta[:, index] = values
            return self.model.compute_constant_parameters(response_theta)

    def _write_fixed_values(self, theta: Floats) -> None:
        for name, value in self.fixed.items():
            theta[:, self.get_index(name)] = value

    def _find_solvable_term(self) -> GroupedSummedTerm | None:
        term = self.objective.terms[0]
        if self.is_complete and isinstance(term, GroupedSummedTerm) and term.kernels.closed_form_dependencies:
            return term
        return None

    def _compute_medians(self) -> Floats:
        (_, x), firsts, stops = self.sort_values(), self.group_offsets[:-1], self.group_offsets[1:]
        return np.asarray(x[(firsts + stops - 1) // 2] / 2 + x[(firsts + stops) // 2] / 2)

    def sort_values(self) -> tuple[Numbers, Floats]:
        """The sample of each row, and the rows' values or midpoints, sorted within each sample."""
        row_groups = np.arange(self.group_count).repeat(np.diff(self.group_offsets))
        values = self.dataset.response.compute_midpoints(slice(None))
        return row_groups, values[np.lexsort((values, row_groups))]
