"""`moments`: estimation by the method of moments."""

import functools
import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from thetahat.api.distribution import Distribution
from thetahat.api.family import resolve_model
from thetahat.api.float_warnings import suppress_float_warnings
from thetahat.api.parameter_values import parse_fixed
from thetahat.api.printing import PrintableResult
from thetahat.core.arrays import Floats
from thetahat.core.errors import DataError, ModelError
from thetahat.data.dataset import Dataset
from thetahat.data.validation import ResponseSpec
from thetahat.distributions.distribution import BaseDistribution
from thetahat.estimation.problem import Problem
from thetahat.inference.moments import method_of_moments
from thetahat.models.model import Model
from thetahat.presentation import table_builders


@suppress_float_warnings
def moments(
    family: Any,
    x: Any,
    *,
    data: Any = None,
    weights: Any = None,
    fixed: Mapping[str, Any] | None = None,
    missing: Literal["raise", "drop"] = "raise",
) -> "MomentFit":
    """Estimate by the method of moments: match the lowest sample moments, computed with divisor n.

    The arguments are those of `fit`. The data must not be censored.

    Raises:
        ModelError: The required moments of the family do not exist.
        DataError: No member of the family has the sample's moments.
    """
    model = resolve_model(family)
    if not model.is_identifiable:
        raise ModelError(f"The moment equations of {model.description} have no unique solution. Use fit.")
    trials, fixed_values = parse_fixed(model, fixed)
    dataset = ResponseSpec(x, weights=weights, trials=trials, missing=missing).read_dataset(data)
    if dataset.count_censoring_types() or isinstance(dataset.response.trials, np.ndarray):
        raise DataError("The method of moments needs complete data from one distribution. Use fit.")
    distribution, cov = method_of_moments.estimate_by_moments(Problem(model, dataset, fixed_values))
    free_names = [name for name in model.params if name not in fixed_values]
    return MomentFit(model, distribution, free_names, cov, dataset)


@suppress_float_warnings
class MomentFit(PrintableResult):
    """Method-of-moments estimates.

    Attributes:
        params: Every parameter, fixed ones included.
        se: Delta-method standard errors of the free parameters, or NaN if the sample moments have infinite variance.
        cov: The covariance matrix of the free parameters.
    """

    def __init__(
        self, model: Model, distribution: BaseDistribution, free_names: list[str], cov: Floats, dataset: Dataset
    ) -> None:
        self._model = model
        self.family = model.name
        self.params = dict(distribution.params)
        self.se = dict(zip(free_names, np.sqrt(cov.diagonal()).tolist(), strict=True))
        self.cov = cov
        self.n = int(dataset.n)
        self.notes = dataset.notes
        if any(map(math.isnan, self.se.values())):
            self.notes.append("There are no standard errors: the sample moments have infinite variance.")
        support_lower, support_upper = distribution.support_bounds
        if support_lower > dataset.response.lower.min() or support_upper < dataset.response.lower.max():
            self.notes.append("Some of the data lie outside the support of this distribution.")

    @functools.cached_property
    def dist(self) -> Distribution:
        """The fitted distribution."""
        return Distribution(self._model, self.params)

    def _build_printed_table(self) -> table_builders.Table:
        return table_builders.build_moments_table(self.family, self.n, self.params, self.se, self.notes)
