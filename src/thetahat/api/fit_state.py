"""The state behind a `Fit`, which the functions that implement its methods share."""

import functools
import math
from collections.abc import Mapping
from typing import Any

from thetahat.api.call_context import CallContext
from thetahat.core.arrays import Floats
from thetahat.core.errors import ModelError
from thetahat.core.messages import Argument
from thetahat.data.dataset import Dataset
from thetahat.data.stored_dataset import StoredDataset
from thetahat.distributions.distribution import BaseDistribution
from thetahat.estimation.problem import Problem
from thetahat.estimation.solution import Solution
from thetahat.inference.records import Estimate
from thetahat.models.model import Model


class FitState:
    """A solution, the inputs that produced it, and the values that are derived from them."""

    # The cache of `summary.get_parameter_intervals`.
    parameter_intervals: tuple[dict[str, Estimate], list[str]] | None = None

    def __init__(
        self, solution: Solution, dataset: Dataset, fixed_values: Mapping[str, float], context: CallContext
    ) -> None:
        self.solution = solution
        self.dataset = dataset
        self.fixed_values = fixed_values
        self.context = context

    @property
    def model(self) -> Model:
        return self.solution.model

    @functools.cached_property
    def public_solution(self) -> Solution:
        """The solution in the public parameters. For a regression or a mixture these are not the internal ones."""
        return self.solution.to_public()

    @property
    def params(self) -> dict[str, float]:
        """The public parameters, preceded by the trials if those are the same in every row."""
        trials_name, trials = self.solution.model.trials_name, self.dataset.response.trials
        if trials_name and isinstance(trials, float):
            return {trials_name: trials, **self.public_solution.params}
        return dict(self.public_solution.params)

    @property
    def notes(self) -> list[str]:
        return [*self.solution.notes, *self.dataset.notes]

    @property
    def has_sandwich_covariance(self) -> bool:
        return self.context.covariance == "sandwich"

    @property
    def is_stored(self) -> bool:
        """Whether the fit was loaded from JSON, and so has no data."""
        return isinstance(self.dataset, StoredDataset)

    # Information criteria

    @property
    def n(self) -> int:
        return round(self.dataset.n)

    @property
    def free_count(self) -> int:
        """The number of free parameters. A mixture's last weight has a standard error, but is not free."""
        return len(self.solution.se)

    @property
    def aic(self) -> float:
        return 2 * self.free_count - 2 * self.solution.loglik

    @property
    def aicc(self) -> float:
        k, n = self.free_count, self.n
        return self.aic + 2 * k * (k + 1) / (n - k - 1) if n > k + 1 else math.inf

    @property
    def bic(self) -> float:
        return self.free_count * math.log(self.n or math.nan) - 2 * self.solution.loglik

    # The data

    @property
    def has_covariates(self) -> bool:
        """Whether the data have a design matrix. A stored fit has none, and only the names of its covariates."""
        return self.dataset.covariates is not None or bool(self.model.covariate_names)

    def require_data(self, purpose: str) -> Dataset:
        """Return the dataset, in memory or partitioned. `purpose` begins the error message if there is none."""
        self.dataset.require_data(purpose)
        self.dataset = self.dataset.copy_if_borrowed()
        return self.dataset

    def require_rows(self, purpose: str) -> Dataset:
        """Return the dataset, which must have its rows in memory. `purpose` begins the error message otherwise."""
        self.dataset.require_rows(purpose)
        return self.require_data(purpose)

    @functools.cached_property
    def problem(self) -> Problem:
        """The optimisation problem, for profile likelihoods."""
        return Problem(self.model, self.require_data("A profile interval"), self.fixed_values)

    # The fitted distribution

    @functools.cached_property
    def distribution(self) -> BaseDistribution:
        """The distribution that all rows share."""
        return self.build_distribution_at(None, self.dataset.response.trials)

    def build_distribution_at(self, covariates: Floats | None, trials: Any) -> BaseDistribution:
        """The distribution of the response at one row of covariates."""
        trials = require_scalar_trials(self.model, trials)
        return self.solution.build_distribution(trials).condition_on(covariates, trials)


def require_scalar_trials(model: Model, trials: Any) -> float:
    """Return the number of trials of a single distribution, or infinity if the model has none.

    `trials` is an array if the rows differ in them, and NaN if `at=` should have given them. Both raise.
    """
    if not model.has_distribution:
        raise ModelError("A log-likelihood function has parameters, but no distribution.")
    if isinstance(trials, float) and not math.isnan(trials):
        return float(trials)
    if not model.trials_name:
        return math.inf
    if isinstance(trials, float):
        raise ModelError(
            f"The {model.trials_name} differ from row to row, so give {model.trials_name} in ", Argument("at"), "."
        )
    raise ModelError(f"The {model.trials_name} differ from row to row, so there is no single fitted distribution.")
