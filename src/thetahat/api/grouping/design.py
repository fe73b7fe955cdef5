"""What the groups of a table have in common, and how each gets the model that `fit` would give it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.data.dataset import Dataset
from thetahat.estimation.batch.batch_problem import SpecifyModel
from thetahat.models.model import Model

if TYPE_CHECKING:
    from thetahat.data.design.formulas import Formulas

CovariateTable = dict[str, Any]  # The columns that the formulas name, for all rows of the input.


class GroupDesign:
    """Without covariates, every group has the same model. `CommonDesign` adds them.

    Attributes:
        response: The model of one row, given its covariates.
        fixed_values: Its fixed parameters.
        parameter_names: The public parameters of all groups together.
        fixed_names: Those of them that are fixed.
    """

    formulas: "Formulas | None" = None

    def __init__(self, response: Model, fixed_values: Mapping[str, float]) -> None:
        self.response = response
        self.fixed_values = fixed_values
        self.parameter_names = list(response.parameter_map.names)
        self.fixed_names = set(fixed_values)

    def read_rows(self, dataset: Dataset, data: Any) -> tuple[Dataset, CovariateTable]:
        """The dataset, such that its subsets can find their rows in the table, and the table."""
        return dataset, {}

    def classify_groups(self, rows: Dataset, table: CovariateTable) -> Numbers:
        """A label for each group. Groups with the same label have the same parameters."""
        assert rows.group_offsets is not None
        return np.zeros(len(rows.group_offsets) - 1, int)

    def attach_covariates(self, rows: Dataset, table: CovariateTable) -> SpecifyModel:
        """Give groups with one label their design matrix, and mark the rows in which it is undefined."""
        return lambda _: self.response

    def match_parameters(self, model: Model, rows: Dataset, table: CovariateTable) -> dict[str, str]:
        """Map each public parameter of the `model` of these `rows` to its equal in `parameter_names`, if any."""
        return {name: name for name in model.parameter_map.names}

    def build_prediction_covariates(self, model: Model) -> Floats | None:
        """The row of the design matrix at which quantiles are reported. DataError if `model` is undefined there."""
        return None
