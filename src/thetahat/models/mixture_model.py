"""A finite mixture of families. Its internal parameters omit the last weight, which the others determine."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import PROBABILITY, REAL, Domain, Support
from thetahat.core.errors import ModelError
from thetahat.core.messages import Argument
from thetahat.core.text import join_words
from thetahat.data.blocks import CensoringType, ObservationBlock
from thetahat.data.dataset import Dataset
from thetahat.distributions import mixture_distribution, tails
from thetahat.distributions.mixture_parameters import (
    list_component_slices,
    pack_mixture_parameters,
    split_mixture_parameters,
)
from thetahat.family import kernels
from thetahat.family.declaration import Family, Limit
from thetahat.models.family_model import build_family_model
from thetahat.models.model import Model
from thetahat.models.parameter_map import ParameterMap
from thetahat.objectives import family_terms
from thetahat.objectives.mixture_row_terms import MixtureRowTerms
from thetahat.objectives.mixture_term import MixtureTerm
from thetahat.objectives.row_terms import RowTerms
from thetahat.objectives.term import Term

_WEIGHT_SUM_TOLERANCE = 1e-9
# Components are ordered by their medians, and ties by ever higher quantiles.
_ORDERING_LOG_TAILS = np.log([0.5, 0.1, 1e-3, 1e-9])


@functools.cache
def build_mixture_model(*components: Family) -> "MixtureModel":
    params: dict[str, Domain] = {}
    for number, component in enumerate(components, 1):
        if number < len(components):
            params[f"weight_{number}"] = PROBABILITY
        params |= {f"{name}_{number}": domain for name, domain in component.params.items()}
    supports = [component.support for component in components]
    names = [component.name for component in components]
    name = f"mixture of {len(names)} {names[0]}" if len(set(names)) == 1 else f"mixture of {' and '.join(names)}"
    return MixtureModel(
        name=name,
        description=f"a {name}",
        params=params,
        support=Support(
            min(support.lower for support in supports),
            max(support.upper for support in supports),
            all(support.is_closed for support in supports),
            supports[0].is_discrete,
            supports[0].is_circular,
        ),
        trials_name=next((component.trials_name for component in components if component.trials_name), None),
        _components=components,
    )


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class MixtureModel(Model):
    _components: tuple[Family, ...]

    @property
    def components(self) -> tuple[Family, ...]:
        return self._components

    @property
    def has_local_features(self) -> bool:
        return True

    @property
    def position_scale(self) -> Domain:
        """Components may differ by orders of magnitude, so this is the log or the logit of an open support.

        A search is then the same as that of the equivalent mixture on the transformed data. A closed support may have
        rows on its ends, where the link is infinite.
        """
        support = self.support
        return REAL if support.is_closed or support.is_discrete else Domain(support.lower, support.upper)

    @property
    def translation_names(self) -> list[str]:
        """With the real parameters of components whose support is fixed and bounded, such as a lognormal's mu."""
        return self.structure.location_names + [
            f"{name}_{number}"
            for number, family in enumerate(self.components, 1)
            if math.isfinite(family.support.lower)
            and not (family.lower_end or family.upper_end or family.support.is_circular)
            for name, domain in family.params.items()
            if domain == REAL
        ]

    @property
    def weight_names(self) -> list[str]:
        return [f"weight_{number}" for number in range(1, len(self.components) + 1)]

    @property
    def is_identifiable(self) -> bool:
        return False  # Components can be exchanged or be equal, and one without weight can be anything.

    @property
    def structure(self) -> kernels.Structure:
        locations = [
            f"{name}_{number}"
            for number, component in enumerate(self.components, 1)
            for name in kernels.get_structure(component).location_names
        ]
        return kernels.Structure.from_locations(self.params, locations)

    @functools.cached_property
    def parameter_map(self) -> ParameterMap:
        *weight_indices, last_index = (indices.start for indices in list_component_slices(self.components))
        names = list(self.params)
        names.insert(last_index, self.weight_names[-1])
        identity = np.eye(len(self.params))
        matrix = np.insert(identity, last_index, -identity[weight_indices].sum(axis=0), axis=0)
        return ParameterMap(tuple(names), matrix, np.eye(len(names))[last_index])

    @property
    def is_reparameterized(self) -> bool:
        return True

    def estimate_profiling_cost(self, dataset: Dataset, free_count: int) -> float:
        return math.inf  # Each point of a profile may need a search.

    def remove_dependent_values(self, values: Mapping[str, Any], fixed_values: Mapping[str, float]) -> dict[str, Any]:
        """Check the last weight against the others, or use it to compute the only one that is missing."""
        *leading_names, last_name = self.weight_names
        if last_name not in values:
            return dict(values)
        given_values = {**fixed_values, **values}
        try:
            remainder = 1 - sum(np.asarray(given_values.get(name, 0), np.float64) for name in self.weight_names)
        except (TypeError, ValueError) as error:
            raise ModelError(f"Each weight must be one number, or arrays that broadcast together: {error}") from None
        missing_names = [name for name in leading_names if name not in given_values]
        if len(missing_names) > 1:
            raise ModelError(f"The last weight is 1 minus the others. Give {missing_names[0]} in place of {last_name}.")
        if not missing_names and not np.all(np.abs(remainder) <= _WEIGHT_SUM_TOLERANCE):
            total = 1 - np.ravel(remainder)[np.argmax(np.abs(remainder))]
            raise ModelError(
                f"The weights must add up to 1, not {total:.12g}. Omit {last_name} to have it computed from the others."
            )
        independent_values = {name: value for name, value in values.items() if name != last_name}
        return independent_values | dict.fromkeys(missing_names, remainder)

    def require_feasible_values(self, values: Mapping[str, float], label: str) -> None:
        weights = [values[name] for name in self.weight_names if name in values]
        if sum(weights) >= 1 or min(weights, default=1) <= 0:
            raise ModelError("The weights must be positive, and add up to 1.")

    def require_smooth(self, fixed_values: Mapping[str, float]) -> None:
        nonsmooth_names = [
            f"{name}_{number}"
            for number, component in enumerate(self.components, 1)
            for name in component.params
            if component.support_constraints
            or name in component.integer_names
            or name in kernels.get_structure(component).nonsmooth_names
        ]
        if free_names := [name for name in nonsmooth_names if name not in fixed_values]:
            raise ModelError(
                f"The likelihood is not smooth in {join_words(free_names)}, which a mixture needs. Give values with ",
                Argument("fixed"),
                ", or choose another family.",
            )

    def order_components(self, theta: Floats, trials: float) -> list[int]:
        """The indices of the components in order of their medians, or for angles of their mean directions."""
        keys = []
        for component, component_theta in self.list_component_parameters(theta, None):
            if self.support.is_circular:
                keys.append([math.remainder(component_theta[0], math.tau)])
            else:
                quantiles = tails.compute_quantiles(
                    component, component_theta[None], _ORDERING_LOG_TAILS, trials or math.inf, upper=True, hint=math.nan
                )
                keys.append(quantiles[0].tolist())
        return sorted(range(len(keys)), key=keys.__getitem__)

    def permute_components(self, theta: Floats, order: Sequence[int]) -> Floats | None:
        keys = [component.compilation_key for component in self.components]
        if [keys[index] for index in order] != keys:
            return None
        weights, component_thetas = split_mixture_parameters(self.components, theta)
        return pack_mixture_parameters(weights[list(order)], [component_thetas[index] for index in order])

    def compute_log_weights(self, theta: Floats, covariates: Floats | None) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(split_mixture_parameters(self.components, theta)[0])

    def list_component_parameters(self, theta: Floats, covariates: Floats | None) -> Iterator[tuple[Family, Floats]]:
        return zip(self.components, split_mixture_parameters(self.components, theta)[1], strict=True)

    def list_boundary_limits(self) -> Iterator[tuple[Limit[Family], dict[str, float]]]:
        for number, component in enumerate(self.components, 1):
            for limit, bounds in build_family_model(component).list_boundary_limits():
                yield limit, {f"{name}_{number}": bound for name, bound in bounds.items()}

    def prepare_blocks(self, blocks: list[ObservationBlock]) -> list[ObservationBlock]:
        return [block.compress_duplicates() for block in blocks]  # Rows are costly, and rounded ones often repeat.

    def build_term(self, block: ObservationBlock) -> Term:
        for component in self.components:
            family_terms.require_differentiable_probabilities(component, block)
        lower, upper = (block.values, None) if block.censoring_type is CensoringType.EXACT else block.bounds
        return MixtureTerm(self.components, lower, upper, family_terms.get_signed_weights(block), block.trials)

    def build_row_terms(self, block: ObservationBlock, varying_names: tuple[str, ...]) -> RowTerms:
        return MixtureRowTerms(self.components, block, np.array([name in varying_names for name in self.params]))

    def build_distribution(self, params: Mapping[str, float]) -> mixture_distribution.MixtureDistribution:
        return mixture_distribution.MixtureDistribution(self, self.components, params)

    def compute_log_densities(self, theta: Floats, x: Floats, trials: Any) -> Floats:
        return mixture_distribution.compute_log_densities(self.components, theta, x, trials)

    def compute_log_tails(self, theta: Floats, x: Floats, trials: Any, upper: bool, covariates: Any = None) -> Floats:
        return mixture_distribution.compute_log_tails(self.components, theta, x, trials, upper)

    def compute_quantiles(self, theta: Floats, log_tails: Floats, trials: Any, upper: bool, hint: float) -> Floats:
        return mixture_distribution.compute_quantiles(self.components, theta, log_tails, trials, upper, hint)

    def compute_moments(self, theta: Floats, trials: Any, max_order: int) -> Floats:
        if max_order > 1:
            return super().compute_moments(theta, trials, max_order)
        weights, component_thetas = split_mixture_parameters(self.components, theta)
        means = [
            build_family_model(component).compute_moments(component_theta, trials, 1)
            for component, component_theta in zip(self.components, component_thetas, strict=True)
        ]
        return np.asarray(np.sum(means * weights.T[:, None], axis=0))

    def describe(self) -> dict[str, Any]:
        return {"mixture": [build_family_model(component).describe() for component in self.components]}
