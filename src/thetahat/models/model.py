"""The interface of a model: its parameters, its likelihood and its distribution."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import REAL, Domain
from thetahat.core.errors import ModelError
from thetahat.core.messages import Argument
from thetahat.data.blocks import CensoringType, ObservationBlock
from thetahat.data.dataset import Dataset
from thetahat.data.design.predictors import Predictor
from thetahat.distributions.distribution import BaseDistribution, name_parameters
from thetahat.distributions.moments import compute_distribution_moments
from thetahat.family.declaration import Family, FitHints, Limit, Modality, Parameterization
from thetahat.family.kernels import Structure
from thetahat.models.parameter_map import ParameterMap
from thetahat.objectives import family_terms
from thetahat.objectives.log_likelihood import LogLikelihood
from thetahat.objectives.row_terms import RowTerms
from thetahat.objectives.term import Term
from thetahat.optimize.objective import Objective


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Model(Parameterization, ABC):
    """A parametric model of one response. It holds no data.

    `params` are the internal parameters, which the solver moves; `parameter_map` gives those that users read.
    `theta` is always an array of internal parameters, in that order along its last axis.

    The defaults describe a model with one component and no covariates.
    """

    hints: FitHints["Model"] = field(default_factory=FitHints)
    # Fixed unless the user gives them a starting value.
    default_fixed: Mapping[str, float] = field(default_factory=dict)

    # Composition

    @property
    def family(self) -> Family | None:
        """The family whose parameters are exactly this model's, if there is one."""
        return None

    @property
    def components(self) -> tuple[Family, ...]:
        """The families whose formulas define the likelihood. There are none if it is a Python function."""
        return ()

    @property
    def weight_names(self) -> list[str]:
        """The names of all the weights of a mixture. The last is implied by the others."""
        return []

    @property
    def response(self) -> "Model":
        """The model of one row, given its covariates."""
        return self

    @property
    def predictors(self) -> Mapping[str, Predictor]:
        """The linear predictor of each parameter of `response` that depends on covariates."""
        return {}

    @property
    def formulas(self) -> Any:
        """The `Formulas` that turn a table into covariates, if there are predictors."""
        return None

    @property
    def covariate_names(self) -> list[str]:
        """The columns of a table on which the distribution of a row depends."""
        return []

    @property
    def is_identifiable(self) -> bool:
        """Whether different parameters always give different distributions."""
        return True

    @property
    def structure(self) -> Structure:
        """The roles of the parameters. Without formulas, any real parameter may be in the units of the data."""
        return Structure.from_locations(self.params, [name for name, domain in self.params.items() if domain == REAL])

    @property
    def has_local_features(self) -> bool:
        """Whether a few rows anywhere in the data may decide the maximum, so that a subsample must resolve them."""
        return False

    @property
    def position_scale(self) -> Domain:
        """The domain whose link measures distances between rows."""
        return REAL

    @property
    def translation_names(self) -> list[str]:
        """The parameters that shift the rows along `position_scale`, so that their magnitudes imply no step size."""
        return self.structure.location_names

    @functools.cached_property
    def is_mixture(self) -> bool:
        """Whether there are several components, whose labels a fit must keep apart."""
        return len(self.components) > 1

    @property
    def has_distribution(self) -> bool:
        """Whether the model defines a distribution, and not only a log-likelihood."""
        return True

    @property
    def is_typed(self) -> bool:
        """Whether `family` is a user's formula, for which no starting values or modality are declared."""
        return False

    @functools.cached_property
    def is_user_defined(self) -> bool:
        """Whether any part of the likelihood is not from the catalogue, so that a fit needs extra checks."""
        return not self.components or any(component.user_definition for component in self.components)

    @property
    def may_have_constraints(self) -> bool:
        """Whether a parameter's range may depend on others. A log-likelihood function says so by returning -inf."""
        ranges = [entry for family in self.components if family.density for _, entry in family.density.params]
        return not self.has_distribution or any(entry.lower.free_symbols | entry.upper.free_symbols for entry in ranges)

    def is_unimodal(self, is_complete: bool, is_truncated: bool, fixed_names: Collection[str]) -> bool:
        """Whether the hints guarantee that a local maximum is global. Complete data have only exact rows."""
        if self.hints.modality is Modality.UNIMODAL:
            return not is_truncated
        if len(fixed_names) == len(self.params):
            return True
        return self.hints.modality is Modality.UNIMODAL_IF_COMPLETE and is_complete and not fixed_names

    def has_unknown_asymptotics(self, params: Mapping[str, float]) -> bool:
        """Whether an estimate with no standard error may converge at a rate that `structure` does not explain."""
        irregularity = self.hints.irregularity
        return not self.components or bool(irregularity and irregularity.applies(params))

    # Parameters

    @property
    def parameter_map(self) -> ParameterMap:
        return ParameterMap.build_identity(self.params)

    @property
    def is_reparameterized(self) -> bool:
        """Whether the internal parameters differ from the public ones."""
        return False

    def to_public_parameters(self, theta: Floats) -> dict[str, float]:
        return dict(zip(self.parameter_map.names, self.parameter_map.apply(theta).tolist(), strict=True))

    def remove_dependent_values(self, values: Mapping[str, Any], fixed_values: Mapping[str, float]) -> dict[str, Any]:
        """Check any public parameter that the others and `fixed_values` determine, and restate `values` without it."""
        return dict(values)

    def require_feasible_values(self, values: Mapping[str, float], label: str) -> None:
        """Raise if `values` break a constraint between parameters. `label` names the argument that gave them."""
        if values.get(self.lower_end or "", -math.inf) >= values.get(self.upper_end or "", math.inf):
            raise ModelError(f"{label} must have {self.lower_end} below {self.upper_end}.")

    def require_smooth(self, fixed_values: Mapping[str, float]) -> None:
        """Raise if a free parameter in which the likelihood is not differentiable cannot be estimated."""
        return

    def order_components(self, theta: Floats, trials: float) -> list[int]:
        """The indices of `components` in the order in which a fit numbers those of one family."""
        return list(range(len(self.components)))

    def permute_components(self, theta: Floats, order: Sequence[int]) -> Floats | None:
        """The parameters of the same distribution in which component i is the component `order[i]` of `theta`.

        None if the families, the formulas or the fixed coefficients of those components are not exchangeable.
        """
        return theta

    def compute_log_weights(self, theta: Floats, covariates: Floats | None) -> Floats:
        """The log-weight of each component, along the last axis. The arguments broadcast along their leading axes."""
        return np.zeros(1)

    def compute_response_parameters(self, theta: Floats, covariates: Floats | None) -> Floats:
        """The parameters of `response`. Leading axes broadcast, and None stands for the mean covariates."""
        return theta

    def compute_constant_parameters(self, response_theta: Floats) -> Floats:
        """For each row of `response_theta`, the parameters that give it at the mean covariates, with no slopes."""
        return response_theta

    def compute_links(self, response_theta: Floats) -> Floats:
        """For each parameter of `response`, along the last axis, the link that its formula predicts."""
        links = [domain.link(response_theta[..., i]) for i, domain in enumerate(self.response.params.values())]
        return np.stack(links, axis=-1)

    def compute_link_jacobian(self, covariates: Floats) -> Floats | None:
        """The derivatives of the domain links of the parameters of `response` in those of `theta`, at one row.

        None if they depend on `theta`.
        """
        return np.eye(len(self.params))

    def list_component_parameters(self, theta: Floats, covariates: Floats | None) -> Iterator[tuple[Family, Floats]]:
        """Each component with its parameters, at the rows of `covariates` where those are most extreme."""
        return iter(())

    def list_boundary_limits(self) -> Iterator[tuple[Limit[Family], dict[str, float]]]:
        """The components' limiting models, each with the bounds to which it sends some of `params`."""
        return iter(())

    # Covariates

    def read_covariates(self, table: Any, rows: Dataset) -> tuple[Mapping[str, Any], Floats]:
        """The columns of `table` that are in `covariate_names`, and their design matrix.

        `table` is None if there are no such names and none was given. `rows` has its length, and reports invalid rows.
        """
        if table is not None:
            raise ModelError(Argument("at"), " gives the values of covariates, and this fit has no formulas.")
        return {}, np.empty((rows.row_count, 0))

    def name_design_columns(self, covariates: Floats) -> dict[str, Floats]:
        """The columns of a design matrix, by the names of their terms."""
        return {}

    def build_link_design(self, name: str, ones: Floats, covariates: Floats) -> tuple[Floats, Floats]:
        """The columns and the offset that span the links of the parameter `name` of `response`, over the rows.

        Both are linear in the arguments, which may therefore be given in any basis. `ones` is a column.
        """
        return ones, np.zeros(len(ones))

    # Likelihood

    def prepare_blocks(self, blocks: list[ObservationBlock]) -> list[ObservationBlock]:
        """Equivalent blocks, on which the likelihood costs less."""
        return blocks

    def build_objective(self, blocks: list[ObservationBlock], n: Any, free_names: Sequence[str]) -> Objective:
        """The log-likelihood of observation blocks with total weight `n`, differentiable in `free_names`."""
        return self.build_loglik(blocks, n)

    def require_compiled(self, purpose: str) -> None:
        """Raise unless the likelihood has compiled terms. `purpose` begins the error message, and ends in "need"."""
        return

    def estimate_profiling_cost(self, dataset: Dataset, free_count: int) -> float:
        """The cost of a profile interval for every free parameter, in rows times operations. 0 if it is never large."""
        return 0.0

    def build_loglik(self, blocks: list[ObservationBlock], n: Any) -> LogLikelihood:
        """The compiled log-likelihood, as a sum of terms."""
        terms: list[Term] = []
        normalizers: list[Term] = []
        truncation_terms: list[Term] = []
        for block in blocks:
            (truncation_terms if block.is_truncation else terms).append(self.build_term(block))
            if block.censoring_type is CensoringType.EXACT and not block.is_truncation:
                normalizers += self.build_normalizers(block)
        return LogLikelihood(terms + normalizers, truncation_terms, n)

    def can_batch(self, group_count: int, row_count: int) -> bool:
        """Whether `build_term` takes a block of this many groups and rows, and is quicker than a term for each."""
        return False

    def build_term(self, block: ObservationBlock) -> Term:
        """The term that one observation block adds to the log-likelihood."""
        raise ModelError(f"{self.description} has no compiled likelihood.")

    def build_normalizers(self, block: ObservationBlock) -> list[Term]:
        """The terms for any normalising constant that the term of an exact block omits."""
        return []

    def build_row_terms(self, block: ObservationBlock, varying_names: tuple[str, ...]) -> RowTerms:
        """Each row's log-likelihood and derivatives, where the parameters in `varying_names` differ by row."""
        raise ModelError(f"Formulas need a built-in or typed family, which {self.name} is not.")

    def compute_component_logliks(self, theta: Floats, block: ObservationBlock) -> Floats:
        """A matrix of components by rows of `block`: the log-weight plus the component's log-likelihood of the row."""
        response_theta = self.compute_response_parameters(theta, block.covariates)
        logliks = [
            family_terms.compute_row_logliks(family, component_theta, block)
            for family, component_theta in self.response.list_component_parameters(response_theta, None)
        ]
        log_weights = np.atleast_2d(self.compute_log_weights(theta, block.covariates))
        return np.asarray(log_weights.T + np.reshape(logliks, (-1, len(block.values))))

    # Distribution. Each result has a row for each row of `theta`, to which `x` and `trials` broadcast.

    @abstractmethod
    def build_distribution(self, params: Mapping[str, float]) -> BaseDistribution:
        """The distribution at the internal parameters and the number of trials, given by name."""

    def compute_support_bounds(self, theta: Floats) -> tuple[float, float]:
        """The lower and the upper end of the support, for one row of parameters."""
        return self.support.lower, self.support.upper

    def compute_log_densities(self, theta: Floats, x: Floats, trials: Any) -> Floats:
        rows = self._pair_distributions(theta, x, trials)
        return np.array([distribution.log_density(row) for distribution, row in rows])

    def compute_log_tails(self, theta: Floats, x: Floats, trials: Any, upper: bool, covariates: Any = None) -> Floats:
        """log P(X > x) if `upper`, or else log P(X <= x). `covariates` has a row for each entry of the result."""
        rows = self._pair_distributions(theta, x, trials)
        return np.array([distribution.log_tail(row, upper) for distribution, row in rows])

    def compute_quantiles(self, theta: Floats, log_tails: Floats, trials: Any, upper: bool, hint: float) -> Floats:
        """The inverse of `compute_log_tails`. `hint` is a nearby quantile, or NaN."""
        rows = self._pair_distributions(theta, log_tails, trials)
        return np.array([distribution.invert_log_tail(row, upper) for distribution, row in rows])

    def compute_moments(self, theta: Floats, trials: Any, max_order: int) -> Floats:
        """The mean, then the central moments up to `max_order`, with a column for each row of `theta`."""
        rows = zip(theta, np.broadcast_to(trials, len(theta)), strict=True)
        distributions = [self.build_distribution(name_parameters(self, row, row_trials)) for row, row_trials in rows]
        return compute_distribution_moments(distributions, max_order)

    def _pair_distributions(self, theta: Floats, values: Floats, trials: Any) -> Iterator[tuple[BaseDistribution, Any]]:
        """The distribution at each row of `theta`, with its row of `values`."""
        distributions = [self.build_distribution(name_parameters(self, row, trials)) for row in theta]
        return zip(distributions, np.broadcast_to(values, (len(theta), values.shape[-1])), strict=True)

    # Description

    def format_predictors(self) -> list[str]:
        """A line such as "log(scale) ~ age" for each formula."""
        return []

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The model's entry in a stored fit, from which it can be built again."""


LimitingModel = Limit[Model]
