"""The results of fits, as plain records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.errors import ModelError
from thetahat.distributions.distribution import BaseDistribution
from thetahat.models.model import Model

# What a fit established: that no point is higher, that a search met its stopping rule, or only a local maximum.
Optimality = Literal["global", "multistart", "local"]


@dataclass(eq=False, slots=True)
class Solution:
    """The result of one fit, in the model's internal parameters."""

    model: Model
    params: dict[str, float]  # Fixed ones too.
    se: dict[str, float]  # Of the free ones.
    # Between the free parameters that have a standard error, in their order: an array, or lists.
    correlations: Any
    loglik: float
    status: Literal["ok", "boundary"] = "ok"
    notes: tuple[str, ...] = ()
    # On a boundary: the fit of the limiting model if it is a distribution, and finite parameters close to the boundary.
    limit_solution: "Solution | None" = None
    interior_approximation: Mapping[str, float] | None = None
    secondary_maxima: Sequence[tuple[Floats, float]] = ()  # The parameters and log-likelihoods of lower maxima.
    optimality: Optimality = "local"

    @property
    def theta(self) -> Floats:
        """Parameters at which the model can be evaluated: the estimates, or those near them."""
        return np.array([(self.interior_approximation or self.params)[name] for name in self.model.params], np.float64)

    def build_distribution(self, trials: float) -> BaseDistribution:
        """The fitted distribution. On a boundary it is that of the limiting model."""
        fitted = self.limit_solution or self
        if fitted.status == "boundary":
            raise ModelError(f"There is no fitted {self.model.name} distribution. {self.notes[0]}")
        return fitted.model.build_distribution({fitted.model.trials_name or "": trials} | fitted.params)

    def to_public(self) -> "Solution":
        """The estimates, standard errors and correlations of the parameters that users read."""
        if not self.model.is_reparameterized:
            return self
        names, matrix, _ = self.model.parameter_map
        errors = np.array([self.se.get(name, 0.0) for name in self.model.params])
        is_free = (matrix[:, errors != 0] != 0).any(axis=1)
        has_error = is_free & ~matrix[:, np.isnan(errors)].any(axis=1)
        scaled = (matrix * np.nan_to_num(errors))[has_error][:, errors > 0]
        units = np.abs(scaled).max(axis=1, initial=0, keepdims=True)  # Squares of errors may overflow.
        covariance = (scaled / units) @ self.correlation_matrix @ (scaled / units).T
        scaled_errors = np.sqrt(covariance.diagonal())
        public_errors = np.full(len(names), np.nan)
        public_errors[has_error] = scaled_errors * units.ravel()
        return replace(
            self,
            params=self.model.to_public_parameters(np.array(list(self.params.values()))),
            se={name: error for name, error, free in zip(names, public_errors.tolist(), is_free, strict=True) if free},
            correlations=covariance / np.outer(scaled_errors, scaled_errors),
        )

    @property
    def correlation_matrix(self) -> Floats:
        size = len(self.correlations)
        return np.reshape(np.asarray(self.correlations, np.float64), (size, size))

    @property
    def cov(self) -> Floats:
        """Of the free parameters."""
        se = np.array(list(self.se.values()))
        indices = np.flatnonzero(~np.isnan(se))
        correlations = np.full((len(se), len(se)), np.nan)
        correlations[np.ix_(indices, indices)] = self.correlation_matrix
        with np.errstate(over="ignore", under="ignore"):
            return np.asarray((correlations + correlations.T) / 2 * np.outer(se, se))


OK, BOUNDARY, NO_MAXIMUM, INVALID, FAILED, UNRESOLVED = range(6)
STATUSES = ("ok", "boundary", "no_maximum", "invalid", "failed")


@dataclass(eq=False, slots=True)
class Solutions:
    """The results of many fits. Each array has a row for each."""

    model: Model
    params: Floats  # The public parameters, as are those of `se`.
    theta: Floats  # The internal parameters: at the estimates, or near them on a boundary.
    se: Floats  # 0 for a fixed parameter.
    loglik: Floats
    status: Numbers
    limits: list[tuple[Numbers, Model, Floats]]  # Rows on a boundary, their limiting model, and its parameters.

    @classmethod
    def build_unresolved(cls, count: int, model: Model) -> "Solutions":
        params, se = np.full((2, count, len(model.parameter_map.names)), np.nan)
        theta = np.full((count, len(model.params)), np.nan)
        return cls(model, params, theta, se, np.full(count, np.nan), np.full(count, UNRESOLVED, np.int8), [])

    def list_fitted_models(self) -> list[tuple[Numbers, Model, Floats]]:
        """The fitted distributions, in the form of `limits`."""
        rows = np.flatnonzero(self.status == OK)
        return [entry for entry in [(rows, self.model, self.theta[rows]), *self.limits] if len(entry[0])]

    def set_rows(self, rows: Any, params: Any, theta: Any, se: Any, loglik: Any, status: Any) -> None:
        self.params[rows], self.theta[rows], self.se[rows] = params, theta, se
        self.loglik[rows], self.status[rows] = loglik, status

    def insert(self, rows: Numbers, other: "Solutions") -> None:
        self.set_rows(rows, other.params, other.theta, other.se, other.loglik, other.status)
        self.limits += [(rows[other_rows], model, theta) for other_rows, model, theta in other.limits]

    def insert_solution(self, row: int, solution: Solution) -> None:
        public = solution.to_public()
        se = [public.se.get(name, 0.0) for name in public.params]
        status = OK if solution.status == "ok" else BOUNDARY
        self.set_rows(row, list(public.params.values()), solution.theta, se, solution.loglik, status)
        if (limit := solution.limit_solution) and limit.status == "ok":
            self.limits.append((np.array([row]), limit.model, limit.theta[None]))
