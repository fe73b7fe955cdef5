"""A model whose parameters depend on covariates. Its internal parameters are coefficients of orthogonal columns."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import REAL, Domain
from thetahat.core.errors import ModelError
from thetahat.core.text import join_words
from thetahat.data.blocks import ObservationBlock
from thetahat.data.dataset import Dataset
from thetahat.data.design.predictors import Predictor
from thetahat.distributions.mixture_parameters import MIN_WEIGHT, convert_logits_to_log_weights, list_weight_indices
from thetahat.family.declaration import Family, FitHints, Irregularity, Limit, Modality
from thetahat.family.kernels import Structure
from thetahat.models import coefficient_permutation, weight_formulas
from thetahat.models.conditional_distribution import ConditionalDistribution
from thetahat.models.model import Model
from thetahat.models.parameter_map import ParameterMap
from thetahat.objectives import family_terms
from thetahat.objectives.grouped_regression_term import GroupedRegressionTerm
from thetahat.objectives.regression_term import RegressionTerm
from thetahat.objectives.term import Term

PREDICTOR_ARRAYS = ("basis", "shift", "mean")
# Large regressions are quicker alone, by matrix products, and a few do not repay the compilation of another kernel.
_MAX_MEAN_BATCHED_ROWS, _MAX_BATCHED_COEFFICIENTS, _MIN_BATCHED_GROUPS = 4000, 30, 8
_PROFILING_COST_PER_ROW = 130  # Of the row's own derivatives, in entries of the Hessian.


def build_regression_model(response: Model, predictors: Mapping[str, Predictor], formulas: Any) -> "RegressionModel":
    """`formulas` are the `Formulas` whose columns the `predictors` index.

    For a mixture they must have passed through `weight_formulas.complete_weight_formulas`.
    """
    required_names = weight_formulas.complete_weight_formulas(response, dict.fromkeys(predictors, ""))
    if missing_names := [name for name in required_names if name not in predictors]:
        raise ModelError(f"A formula on one weight requires a formula on {join_words(missing_names)} too.")

    def list_internal_names(name: str) -> tuple[str, ...]:
        return predictors[name].internal_names if name in predictors else (name,)

    def is_irregular_at_mean(params: Mapping[str, Any]) -> Any:
        assert response.hints.irregularity is not None
        response_theta = model.compute_response_parameters(np.array([params[name] for name in model.params]), None)
        return response.hints.irregularity.applies(dict(zip(response.params, response_theta, strict=True)))

    if irregularity := response.hints.irregularity:
        names = tuple(internal for name in irregularity.names for internal in list_internal_names(name))
        irregularity = Irregularity(is_irregular_at_mean, names, irregularity.reason)
    modalities = [response.hints.regression_modality.get(name, Modality.MULTIMODAL) for name in predictors]
    model = RegressionModel(
        name=response.name,
        description=response.description,
        params={
            internal: REAL if name in predictors else domain
            for name, domain in response.params.items()
            for internal in list_internal_names(name)
        },
        support=response.support,
        trials_name=response.trials_name,
        integer_names=response.integer_names,
        hints=FitHints(
            modality=modalities[0] if len(modalities) == 1 else Modality.MULTIMODAL,
            profile_grids={
                name: values for name, values in response.hints.profile_grids.items() if name not in predictors
            },
            irregularity=irregularity,
        ),
        _response=response,
        _predictors=predictors,
        _formulas=formulas,
    )
    return model


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class RegressionModel(Model):
    _response: Model
    _predictors: Mapping[str, Predictor]
    _formulas: Any

    @property
    def components(self) -> tuple[Family, ...]:
        return self._response.components

    @property
    def has_local_features(self) -> bool:
        return self._response.has_local_features

    @property
    def position_scale(self) -> Domain:
        return self._response.position_scale

    @property
    def translation_names(self) -> list[str]:
        return [name for name in self._response.translation_names if name in self.params]

    @property
    def weight_names(self) -> list[str]:
        return self._response.weight_names

    @functools.cached_property
    def has_weight_formulas(self) -> bool:
        return any(name in self._predictors for name in self.weight_names)

    @property
    def response(self) -> Model:
        return self._response

    @property
    def predictors(self) -> Mapping[str, Predictor]:
        return self._predictors

    @property
    def formulas(self) -> Any:
        return self._formulas

    @property
    def covariate_names(self) -> list[str]:
        return list(self._formulas.columns)

    @property
    def is_identifiable(self) -> bool:
        return self._response.is_identifiable

    @property
    def angle_names(self) -> list[str]:
        return [name for name in self._response.angle_names if name not in self._predictors]

    @property
    def structure(self) -> Structure:
        structure = self._response.structure
        breakpoints = [point for point in structure.breakpoints if point.name in self.params]
        return replace(structure, breakpoints=breakpoints)

    @functools.cached_property
    def parameter_slices(self) -> list[slice]:
        """For each parameter of the response, the indices of the internal parameters that determine it."""
        sizes = [
            len(self._predictors[name].internal_names) if name in self._predictors else 1
            for name in self._response.params
        ]
        return [slice(stop - size, stop) for size, stop in zip(sizes, itertools.accumulate(sizes), strict=True)]

    @functools.cached_property
    def parameter_map(self) -> ParameterMap:
        """The public parameters of the response, with its coefficients in place of each that has a formula.

        One that is implied by parameters with formulas, such as the last weight, varies by row and so is omitted.
        """
        identity = np.eye(len(self.params))
        slices = dict(zip(self._response.params, self.parameter_slices, strict=True))
        is_varying = np.array([name in self._predictors for name in slices])
        constant_indices = [indices.start for name, indices in slices.items() if name not in self._predictors]
        names: list[str] = []
        matrix_rows, shifts = [], []
        for name, response_row, response_shift in zip(*self._response.parameter_map, strict=True):
            if predictor := self._predictors.get(name):
                coefficient_count = len(predictor.names)  # An offset has a column but no coefficient.
                names += predictor.names
                matrix_rows.append(predictor.basis[:coefficient_count] @ identity[slices[name]])
                shifts.append(predictor.shift[:coefficient_count])
            elif not response_row[is_varying].any():
                names.append(name)
                matrix_rows.append(response_row[~is_varying] @ identity[constant_indices])
                shifts.append(np.array([response_shift]))
        return ParameterMap(tuple(names), np.vstack(matrix_rows), np.concatenate(shifts))

    @property
    def is_reparameterized(self) -> bool:
        return True

    def estimate_profiling_cost(self, dataset: Dataset, free_count: int) -> float:
        # There are k profiles, and each pass accumulates a k by k Hessian.
        cost_per_row = free_count * (free_count**2 + _PROFILING_COST_PER_ROW)
        return dataset.row_count * cost_per_row + self.response.estimate_profiling_cost(dataset, free_count)

    def remove_dependent_values(self, values: Mapping[str, Any], fixed_values: Mapping[str, float]) -> dict[str, Any]:
        if self.has_weight_formulas:
            return dict(values)
        return self._response.remove_dependent_values(values, fixed_values)

    def require_feasible_values(self, values: Mapping[str, float], label: str) -> None:
        self._response.require_feasible_values(values, label)

    def require_smooth(self, fixed_values: Mapping[str, float]) -> None:
        self._response.require_smooth(fixed_values)

    def order_components(self, theta: Floats, trials: float) -> list[int]:
        """The order at the mean covariates."""
        return self._response.order_components(self.compute_response_parameters(theta, None), trials)

    def permute_components(self, theta: Floats, order: Sequence[int]) -> Floats | None:
        if list(order) == sorted(order):
            return theta
        response_theta = self._response.permute_components(self.compute_response_parameters(theta, None), order)
        if response_theta is None:
            return None
        link_sources = coefficient_permutation.list_link_sources(self._response, order)
        slices = dict(zip(self._response.params, self.parameter_slices, strict=True))
        formula_texts = self._formulas.texts
        coefficients = {
            name: coefficient_permutation.compute_coefficients(predictor, formula_texts[name], theta[slices[name]])
            for name, predictor in self._predictors.items()
        }
        permuted_theta = np.empty(len(theta))
        for name, response_value in zip(self._response.params, response_theta, strict=True):
            predictor = self._predictors.get(name)
            if any((source in self._predictors) != (name in self._predictors) for source in link_sources[name]):
                return None
            if predictor is None:
                permuted_theta[slices[name]] = response_value
                continue
            signed_terms = [(sign, coefficients[source]) for source, sign in link_sources[name].items()]
            total = coefficient_permutation.sum_coefficients(signed_terms)
            internal_values = coefficient_permutation.solve_internal_parameters(predictor, formula_texts[name], total)
            if internal_values is None:
                return None
            permuted_theta[slices[name]] = internal_values
        return permuted_theta

    def compute_log_weights(self, theta: Floats, covariates: Floats | None) -> Floats:
        if not self.has_weight_formulas:
            return self._response.compute_log_weights(self.compute_response_parameters(theta, None), None)
        logits = [self._compute_linear_predictor(name, theta, covariates) for name in self.weight_names[:-1]]
        return np.moveaxis(convert_logits_to_log_weights(np.array(logits)), 0, -1)

    def compute_response_parameters(self, theta: Floats, covariates: Floats | None) -> Floats:
        columns = [
            domain.inverse_link(self._compute_linear_predictor(name, theta, covariates))
            if name in self._predictors
            else theta[..., indices.start]
            for (name, domain), indices in zip(self._response.params.items(), self.parameter_slices, strict=True)
        ]
        response_theta = np.stack(np.broadcast_arrays(*columns), axis=-1)
        if self.has_weight_formulas:  # Their link is the multinomial logit, and not that of their domain.
            weights = np.exp(self.compute_log_weights(theta, covariates)[..., :-1])
            response_theta[..., list_weight_indices(self.components)] = np.maximum(weights, MIN_WEIGHT)
        return response_theta

    def _compute_linear_predictor(self, name: str, theta: Floats, covariates: Floats | None) -> Any:
        predictor = self._predictors[name]
        indices = self.parameter_slices[list(self._response.params).index(name)]
        x = predictor.mean if covariates is None else covariates[..., predictor.columns]
        with np.errstate(all="ignore"):
            return np.vecdot(x @ predictor.basis, theta[..., indices]) + x @ predictor.shift

    def compute_constant_parameters(self, response_theta: Floats) -> Floats:
        columns = []
        for name, values, links in zip(
            self._response.params, response_theta.T, self.compute_links(response_theta).T, strict=True
        ):
            if predictor := self._predictors.get(name):
                # The columns are orthogonal, so the coefficients of a constant are proportional to their means.
                direction = np.linalg.pinv((predictor.mean @ predictor.basis)[None])
                columns += list(direction * (links - predictor.mean @ predictor.shift))
            else:
                columns.append(values)
        return np.reshape(columns, (len(self.params), len(response_theta))).T.copy()

    def compute_links(self, response_theta: Floats) -> Floats:
        links = super().compute_links(response_theta)
        if self.has_weight_formulas:
            log_weights = self._response.compute_log_weights(response_theta, None)
            links[..., list_weight_indices(self.components)] = log_weights[..., :-1] - log_weights[..., -1:]
        return links

    def compute_link_jacobian(self, covariates: Floats) -> Floats | None:
        if self.has_weight_formulas and len(self.components) > 2:  # A logit is nonlinear in the multinomial logits.
            return None
        jacobian = np.zeros((len(self._response.params), len(self.params)))
        for row, name, indices in zip(jacobian, self._response.params, self.parameter_slices, strict=True):
            predictor = self._predictors.get(name)
            row[indices] = covariates[predictor.columns] @ predictor.basis if predictor else 1
        return jacobian

    def list_component_parameters(self, theta: Floats, covariates: Floats | None) -> Iterator[tuple[Family, Floats]]:
        response_theta = np.atleast_2d(self.compute_response_parameters(theta, covariates))
        for row in {*response_theta.argmin(axis=0), *response_theta.argmax(axis=0)}:
            yield from self._response.list_component_parameters(response_theta[row], None)

    def list_boundary_limits(self) -> Iterator[tuple[Limit[Family], dict[str, float]]]:
        for limit, bounds in self._response.list_boundary_limits():
            if bounds.keys() <= self.params.keys():
                yield limit, bounds

    def read_covariates(self, table: Any, rows: Dataset) -> tuple[Mapping[str, Any], Floats]:
        columns, missing_mask = self._formulas.read_covariates({} if table is None else table)
        rows.reject_invalid_rows(missing_mask, "Values in at= are missing", format_row=lambda row: "NaN or null")
        return columns, self._formulas.build_design_matrix(columns, rows)[0]

    def name_design_columns(self, covariates: Floats) -> dict[str, Floats]:
        return {
            name.partition(".")[2]: covariates[:, predictor.columns.start + index]
            for predictor in self._predictors.values()
            for index, name in enumerate(predictor.names)
        }

    def build_link_design(self, name: str, ones: Floats, covariates: Floats) -> tuple[Floats, Floats]:
        if not (predictor := self._predictors.get(name)):
            return super().build_link_design(name, ones, covariates)
        columns = covariates[:, predictor.columns]
        return columns @ predictor.basis, columns @ predictor.shift

    def can_batch(self, group_count: int, row_count: int) -> bool:
        is_small = (
            row_count <= _MAX_MEAN_BATCHED_ROWS * group_count and 0 < len(self.params) <= _MAX_BATCHED_COEFFICIENTS
        )
        return is_small and group_count >= _MIN_BATCHED_GROUPS and self._response.can_batch(group_count, row_count)

    def build_term(self, block: ObservationBlock) -> Term:
        assert block.covariates is not None
        predictors = [self._predictors.get(name) for name in self._response.params]
        if block.group_offsets is not None:
            build_rows = functools.partial(self._response.build_row_terms, varying_names=tuple(self._response.params))
            return GroupedRegressionTerm(
                build_rows, list(self.params.values()), self.parameter_slices, predictors, block
            )
        varying_names = tuple(name for name in self._response.params if name in self._predictors)
        return RegressionTerm(
            self._response.build_row_terms(block, varying_names),
            self.parameter_slices,
            predictors,
            block.covariates,
            family_terms.get_signed_weights(block) if block.is_truncation else block.weights,
        )

    def build_distribution(self, params: Mapping[str, float]) -> ConditionalDistribution:
        return ConditionalDistribution(self, params)

    def compute_log_tails(self, theta: Floats, x: Floats, trials: Any, upper: bool, covariates: Any = None) -> Floats:
        covariates = covariates.reshape(len(theta), -1, covariates.shape[1])
        response_theta = self.compute_response_parameters(theta[:, None], covariates)
        x, trials = (np.broadcast_to(values, response_theta.shape[:2]).reshape(-1, 1) for values in (x, trials))
        log_tails = self._response.compute_log_tails(response_theta.reshape(len(x), -1), x, trials, upper)
        return log_tails.reshape(len(theta), -1)

    def format_predictors(self) -> list[str]:
        formula_texts = self._formulas.texts
        return [f"{weight_formulas.format_link(self._response, name)} ~ {text}" for name, text in formula_texts.items()]

    def describe(self) -> dict[str, Any]:
        predictors = {
            name: {
                "columns": [predictor.columns.start, predictor.columns.stop],
                "names": predictor.names,
                "free": predictor.internal_names,
                **{key: getattr(predictor, key).tolist() for key in PREDICTOR_ARRAYS},
            }
            for name, predictor in self._predictors.items()
        }
        return {
            "regression": self._response.describe(),
            "predictors": predictors,
            "formulas": self._formulas.texts,
            "learnt": self._formulas.state,
        }
