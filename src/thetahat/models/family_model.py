"""The model in which every row follows one family with the same parameters."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.data.blocks import ObservationBlock
from thetahat.distributions import moments, probabilities, tails
from thetahat.distributions.distribution import BaseDistribution
from thetahat.distributions.family_distribution import build_family_distribution
from thetahat.distributions.unfrozen import UNFROZEN_STATS
from thetahat.family import catalogue, kernels
from thetahat.family.declaration import Family, FitHints, Limit, Parameterization
from thetahat.models.model import Model
from thetahat.objectives import family_terms
from thetahat.objectives.probability_terms import NormalizerTerm
from thetahat.objectives.row_terms import RowTerms
from thetahat.objectives.term import Term


@functools.cache
def build_family_model(family: Family) -> "FamilyModel":
    """The same family always gives the same object, so models can be compared by identity."""
    limits = tuple(limit.with_model(build_family_model(limit.model)) for limit in family.hints.limits)
    hints: FitHints[Any] = family.hints
    declared_fields = {field.name: getattr(family, field.name) for field in fields(Parameterization)}
    return FamilyModel(_family=family, hints=replace(hints, limits=limits), **declared_fields)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class FamilyModel(Model):
    _family: Family

    @property
    def family(self) -> Family:
        return self._family

    @property
    def components(self) -> tuple[Family, ...]:
        return (self._family,)

    @property
    def structure(self) -> kernels.Structure:
        return kernels.get_structure(self._family)

    @property
    def is_typed(self) -> bool:
        return self._family.user_definition is not None

    @property
    def is_user_defined(self) -> bool:
        return self.is_typed

    def list_component_parameters(self, theta: Floats, covariates: Floats | None) -> Iterator[tuple[Family, Floats]]:
        yield self._family, theta

    def list_boundary_limits(self) -> Iterator[tuple[Limit[Family], dict[str, float]]]:
        for limit in self._family.hints.limits:
            bounds = limit.find_bounds(self.params)
            if bounds and not limit.requires_truncation:
                yield limit, bounds

    def can_batch(self, group_count: int, row_count: int) -> bool:
        return self._family.is_normalized

    def build_term(self, block: ObservationBlock) -> Term:
        return family_terms.build_summed_term(self._family, block)

    def build_normalizers(self, block: ObservationBlock) -> list[Term]:
        return [] if self._family.is_normalized else [NormalizerTerm(self._family, block.n)]

    def build_row_terms(self, block: ObservationBlock, varying_names: tuple[str, ...]) -> RowTerms:
        return family_terms.build_row_terms(self._family, block, varying_names)

    def build_distribution(self, params: Mapping[str, float]) -> BaseDistribution:
        return build_family_distribution(self._family, params)

    def compute_support_bounds(self, theta: Floats) -> tuple[float, float]:
        return probabilities.compute_support_bounds(self._family, theta)

    def compute_log_densities(self, theta: Floats, x: Floats, trials: Any) -> Floats:
        return probabilities.compute_log_densities(self._family, theta, x, trials)

    def compute_log_tails(self, theta: Floats, x: Floats, trials: Any, upper: bool, covariates: Any = None) -> Floats:
        return tails.compute_log_tails(self._family, theta, x, trials, upper)

    def compute_quantiles(self, theta: Floats, log_tails: Floats, trials: Any, upper: bool, hint: float) -> Floats:
        return tails.compute_quantiles(self._family, theta, log_tails, trials, upper, hint)

    def compute_moments(self, theta: Floats, trials: Any, max_order: int) -> Floats:
        with np.errstate(all="ignore"):
            if self.scipy_factory:
                bound = self.scipy_factory(UNFROZEN_STATS, *([trials, *theta.T] if self.trials_name else theta.T))
                if catalogue.has_closed_moments(bound):
                    return moments.compute_scipy_moments(bound, max_order, len(theta))
            if self.support.is_discrete:
                return super().compute_moments(theta, trials, max_order)
            return moments.compute_moments_from_quantiles(self._family, theta, max_order)

    def describe(self) -> dict[str, Any]:
        if self._family.user_definition:
            return {"typed": dict(self._family.user_definition)}
        return {"catalogue": self.name}
