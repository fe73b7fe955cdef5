"""The declaration of a family: its parameters, support, formulas and hints for fitting."""

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, Generic, Literal, NamedTuple, TypeVar, cast

import numpy as np

from thetahat.core.domains import REAL, REAL_LINE, Domain, Support
from thetahat.family.features import Oscillation, Peak


class SummaryStatistics(NamedTuple):
    """Approximate statistics of a sample, for initial values. Each is a number, or an array with one per group."""

    mean: Any
    sd: Any
    log_mean: Any  # The logs are of the positive values.
    log_sd: Any
    median: Any
    robust_scale: Any  # Half the interquartile range, or the sd where that is zero.
    mean_direction: Any  # The circular mean.
    min: Any
    max: Any
    trials: Any  # The mean number of trials, if the family has trials.


class Modality(Enum):
    """When a local maximum is certain to be the global one. Truncated data always get a multistart search."""

    UNIMODAL = auto()
    UNIMODAL_IF_COMPLETE = auto()  # With no censoring and no fixed parameter.
    MULTIMODAL = auto()


class Irregularity(NamedTuple):
    """A region of the parameter space in which the regularity conditions for standard errors fail."""

    applies: Callable[[Mapping[str, Any]], Any]  # Whether the given parameters are in the region.
    names: tuple[str, ...]  # The parameters whose standard errors are affected.
    reason: str


ModelT = TypeVar("ModelT", bound="Parameterization")
OtherT = TypeVar("OtherT", bound="Parameterization")


@dataclass(frozen=True, eq=False)
class Limit(Generic[ModelT]):
    """A model that a family tends to on a boundary of its parameter space."""

    model: ModelT
    # Maps t and the model's parameters to the family's parameters that are not retained. t = inf is the boundary.
    path: Callable[..., Mapping[str, float]]
    # The family's parameters that the model retains, with their names in the model.
    retained_names: Mapping[str, str] = field(default_factory=dict)
    # A limit that exists only where every row is left-truncated.
    requires_truncation: bool = False
    # The model's parameter that equals the lowest truncation point, if one does.
    truncation_parameter: str | None = None

    def with_model(self, model: OtherT) -> "Limit[OtherT]":
        return Limit(model, self.path, self.retained_names, self.requires_truncation, self.truncation_parameter)

    def compute_path_point(self, t: float, limit_params: Mapping[str, Any]) -> dict[str, Any]:
        """The family's parameters at `t` on the path to the model with `limit_params`. t = inf gives their limits."""
        model_params = {name: np.float64(limit_params[name]) for name in self.model.params}
        with np.errstate(all="ignore"):
            path_params = self.path(np.float64(t), **model_params)
        params = {name: limit_params[limit_name] for name, limit_name in self.retained_names.items()}
        for name, value in path_params.items():
            params[name] = value if isinstance(value, np.ndarray) else float(value)
        return params

    def find_bounds(self, domains: Mapping[str, Domain]) -> dict[str, float]:
        """The family's parameters that tend to a bound of their `domains`, with those bounds."""
        boundary = self.compute_path_point(math.inf, dict.fromkeys(self.model.params, 0.5))
        return {name: bound for name, bound in boundary.items() if bound in domains[name]}


@dataclass(frozen=True, kw_only=True)
class FitHints(Generic[ModelT]):
    """Optional knowledge of a likelihood's shape, which makes a fit quicker or its diagnosis more exact."""

    # If None, initial values are found by a search over many candidates.
    initial_values: Callable[[SummaryStatistics], Sequence[float]] | None = None
    modality: Modality = Modality.MULTIMODAL
    # The modality when one parameter alone has a linear predictor. It is unimodal if the log-likelihood is concave in
    # that link, or if the link is the location of a log-concave location-scale family.
    regression_modality: Mapping[str, Modality] = field(default_factory=dict)
    # The grid on which to profile each parameter in search of other maxima. None means a grid of data values.
    profile_grids: Mapping[str, Sequence[float] | None] = field(default_factory=dict)
    oscillations: tuple[Oscillation, ...] = ()
    peaks: tuple[Peak, ...] = ()
    limits: tuple[Limit[ModelT], ...] = ()
    irregularity: Irregularity | None = None
    # For a shape, the value below which the density has a pole at a moving end, so that the likelihood is unbounded.
    unbounded_below: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, kw_only=True)
class Parameterization:
    """Named parameters and a support, which families and models both declare."""

    name: str
    description: str
    params: Mapping[str, Domain]
    integer_names: tuple[str, ...] = ()  # Parameters that are integers.
    closed_bounds: frozenset[tuple[str, float]] = frozenset()  # Bounds of domains that a parameter may equal.
    # Two positive parameters that grow together. Differentiating along that ridge avoids cancellation.
    ridge: tuple[str, str] | None = None
    # The largest possible count, which the user gives for all rows or for each: the binomial's trials.
    trials_name: str | None = None

    support: Support = REAL_LINE
    # Formulas for ends of the support that depend on the parameters.
    lower_end: str | None = None
    upper_end: str | None = None
    # The distances of x from the ends that have a positive density, if any has several parameters.
    support_constraints: tuple[str, ...] = ()
    # Advice for the error raised when the data contain zeros that are outside the support.
    zero_advice: str = ""

    # Maps `scipy.stats` and the parameters to the equivalent frozen SciPy distribution.
    scipy_factory: Callable[..., Any] | None = None
    extreme_value_type: Literal["maxima", "excesses"] | None = None  # Of an extreme value distribution.

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(self.names)})"

    @property
    def names(self) -> tuple[str, ...]:
        """All parameters in their public order, with the number of trials first."""
        return (self.trials_name, *self.params) if self.trials_name else tuple(self.params)

    @property
    def angle_names(self) -> list[str]:
        """The real parameters of a circular distribution."""
        return [name for name, domain in self.params.items() if self.support.is_circular and domain == REAL]

    def list_continuous_indices(self, names: Collection[str]) -> list[int]:
        """The indices of the parameters in `names` that are not integers."""
        return [index for index, name in enumerate(self.params) if name in names and name not in self.integer_names]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Family(Parameterization):
    """A parametric family. Formulas are text in x and the parameters, with the functions of `expressions.functions`."""

    log_pdf: str
    # log P(X > x) and log P(X <= x). Without them the density is integrated or summed.
    log_sf: str | None = None
    log_cdf: str | None = None
    is_normalized: bool = True  # If not, `log_pdf` lacks its normalising constant, which is found by integration.
    # The location and scale of the density, to guide quadrature. If None, its modes are searched for.
    quadrature_location_scale: tuple[str, str] | None = ("0", "1")
    # Formulas whose stationary points, and formulas whose roots, are breakpoints for quadrature.
    # See `typed.mode_equations`.
    log_terms: tuple[str, ...] = ()
    root_functions: tuple[str, ...] = ()
    hints: FitHints["Family"] = field(default_factory=FitHints)
    # Of a typed family: the arguments of `thetahat.Family`, and the `expressions.density.Density` parsed from them.
    user_definition: Mapping[str, Any] | None = None
    density: Any = None

    @property
    def compilation_key(self) -> tuple[object, ...]:
        """Everything that compiled code depends on."""
        return (
            self.log_pdf,
            self.log_sf,
            self.log_cdf,
            self.lower_end,
            self.upper_end,
            self.quadrature_location_scale,
            self.log_terms,
            self.root_functions,
            tuple(self.params.items()),
            self.support,
            self.trials_name,
            self.ridge,
            self.support_constraints,
        )


ParameterizationT = TypeVar("ParameterizationT", bound=Parameterization)


def remove_ridge(parameterization: ParameterizationT) -> ParameterizationT:
    """The equivalent without a ridge, whose derivatives are in each parameter's link, as the chain rule requires."""
    return (
        cast(ParameterizationT, _copy_without_ridge(parameterization)) if parameterization.ridge else parameterization
    )


@functools.cache
def _copy_without_ridge(parameterization: Parameterization) -> Parameterization:
    return replace(parameterization, ridge=None)
