"""The model in which every row follows one of SciPy's distributions."""

import contextlib
import functools
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import POSITIVE, REAL, Domain, Support
from thetahat.core.errors import ModelError
from thetahat.data.blocks import CensoringType, ObservationBlock
from thetahat.distributions.moments import compute_scipy_moments
from thetahat.distributions.scipy_distribution import ScipyDistribution
from thetahat.models.model import Model
from thetahat.objectives.finite_difference import FiniteDifferenceObjective
from thetahat.optimize.objective import Objective

# The overhead of a call to SciPy equals the cost of some thousands of rows, so each call evaluates many points.
_ROWS_PER_CALL = 20_000
_MIN_NONZERO_BOUND = 1e-300


def find_scipy_model(name: str) -> "ScipyModel":
    from scipy import stats

    distribution = getattr(stats, name, None)
    if not isinstance(distribution, stats.rv_continuous | stats.rv_discrete):
        raise ModelError(f"scipy.stats has no distribution called {name!r}.")
    return build_scipy_model(distribution)


@functools.lru_cache(maxsize=256)
def build_scipy_model(distribution: Any) -> "ScipyModel":
    from scipy import stats

    if not isinstance(distribution, stats.rv_continuous | stats.rv_discrete):
        raise ModelError("Give the SciPy distribution itself, as in scipy.stats.gamma, and fix parameters with fixed=.")
    is_discrete = isinstance(distribution, stats.rv_discrete)
    params, integer_names = _read_shape_parameters(distribution)
    params["loc"] = REAL
    if is_discrete:
        integer_names.append("loc")
    else:
        params["scale"] = POSITIVE
    default_fixed = {}
    # Here `loc` is a threshold, which is seldom intended, and which makes many likelihoods unbounded.
    if is_discrete or math.isfinite(distribution.a) or math.isfinite(distribution.b):
        default_fixed["loc"] = 0.0
    if distribution is stats.vonmises:  # It is periodic, so no other scale gives a density.
        default_fixed["scale"] = 1.0
    return ScipyModel(
        name=distribution.name,
        description=f"SciPy's {distribution.name} distribution",
        params=params,
        support=Support(is_closed=is_discrete, is_discrete=is_discrete),
        integer_names=tuple(integer_names),
        default_fixed=default_fixed,
        scipy_factory=lambda _, *theta: distribution(*theta),
        distribution=distribution,
    )


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ScipyModel(Model):
    distribution: Any

    @property
    def is_builtin(self) -> bool:
        """Whether `scipy.stats` has this very distribution under `name`, which a user's own may have too."""
        from scipy import stats

        builtin = getattr(stats, self.name, None)
        return type(self.distribution) is type(builtin) and all(
            getattr(self.distribution, key, None) == getattr(builtin, key, None) for key in ("a", "b", "inc", "shapes")
        )

    def build_objective(self, blocks: list[ObservationBlock], n: Any, free_names: Sequence[str]) -> Objective:
        points_per_call, row_count = 1, sum(len(block.values) for block in blocks)
        if type(self.distribution).__module__.startswith("scipy.stats."):  # A user's subclass may not broadcast.
            points_per_call += _ROWS_PER_CALL // (1 + row_count)
        loglik = functools.partial(_compute_loglik, self.distribution, blocks)
        free_indices = self.list_continuous_indices(free_names)
        return FiniteDifferenceObjective(
            loglik, list(self.params.values()), free_indices, n, points_per_call, row_count
        )

    def require_compiled(self, purpose: str) -> None:
        raise ModelError(f"{purpose} a built-in or typed family, which {self.name} is not.")

    def build_distribution(self, params: Mapping[str, float]) -> ScipyDistribution:
        return ScipyDistribution(self, params)

    def compute_moments(self, theta: Floats, trials: Any, max_order: int) -> Floats:
        with np.errstate(all="ignore"):
            return compute_scipy_moments(self.distribution(*theta.T), max_order, len(theta))

    def describe(self) -> dict[str, Any]:
        return {"scipy": self.name} if self.is_builtin else {"function": list(self.params), "domains": self.params}


def _read_shape_parameters(distribution: Any) -> tuple[dict[str, Domain], list[str]]:
    """The domain of each shape parameter, and the names of those that are integers."""
    domains = dict.fromkeys((distribution.shapes or "").replace(",", " ").split(), REAL)
    # SciPy keeps the domains private. Without them, it returns NaN at invalid parameters.
    shapes = distribution._shape_info() if hasattr(distribution, "_shape_info") else []
    bounds = {shape.name: [_round_bound(bound) for bound in shape.domain] for shape in shapes}
    integer_names = [
        shape.name for shape in shapes if shape.integrality and not _accepts_fractions(distribution, shape.name, bounds)
    ]
    for name, (lower, upper) in bounds.items():
        # A domain is open, whereas an integer may equal its bounds.
        domains[name] = Domain(lower - 1, upper + 1) if name in integer_names else Domain(lower, upper)
    return domains, integer_names


def _round_bound(bound: float) -> float:
    """SciPy gives an open bound as the adjacent floating-point number."""
    return float(f"{bound:.12g}") if abs(bound) > _MIN_NONZERO_BOUND else 0.0


def _accepts_fractions(distribution: Any, name: str, bounds: Mapping[str, list[float]]) -> bool:
    """SciPy declares the negative binomial's n an integer, and yet accepts any positive number."""
    shape_values = {shape_name: 0.5 if upper == 1 else 2 for shape_name, (_, upper) in bounds.items()}
    shape_values[name] = 2.5
    with warnings.catch_warnings(action="error"), contextlib.suppress(Warning):
        return not np.isnan(distribution.cdf(1, *shape_values.values()))
    return False


def _compute_loglik(distribution: Any, blocks: list[ObservationBlock], *theta: Any) -> Any:
    """The parameters are numbers, or columns with a row for each point."""
    loglik = 0.0
    for block in blocks:
        row_logliks = _compute_row_logliks(distribution, block, theta)
        block_loglik = row_logliks.sum(axis=-1) if block.weights is None else row_logliks @ block.weights
        loglik += -block_loglik if block.is_truncation else block_loglik
    return loglik


def _compute_row_logliks(distribution: Any, block: ObservationBlock, theta: Sequence[Any]) -> Any:
    if block.censoring_type is CensoringType.EXACT:
        log_pdf = distribution.logpmf if hasattr(distribution, "logpmf") else distribution.logpdf
        return log_pdf(block.values, *theta)
    if block.censoring_type is CensoringType.RIGHT_CENSORED:
        return distribution.logsf(block.values, *theta)
    if block.censoring_type is CensoringType.LEFT_CENSORED:
        return distribution.logcdf(block.values, *theta)
    # The probability of an interval is a difference of the tails on the side where they are smaller.
    log_cdf = [distribution.logcdf(bound, *theta) for bound in block.bounds]
    log_sf = [distribution.logsf(bound, *theta) for bound in block.bounds]
    larger, smaller = np.where(log_cdf[0] < log_sf[0], log_cdf[::-1], log_sf)
    return larger + np.log(-np.expm1(smaller - larger))
