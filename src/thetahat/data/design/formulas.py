"""Build design matrices from model formulas.

formulaic parses the terms and codes the factors. It would run any Python in a factor, so it sees only their values.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import FactorValues, Formula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term

from thetahat.core.arrays import Floats
from thetahat.core.errors import DataError, Error, ModelError
from thetahat.core.messages import Argument, Snippet
from thetahat.data.columns import get_column
from thetahat.data.dataset import Dataset
from thetahat.data.design.factors import CONSTANTS, FactorExpression
from thetahat.data.design.formula_parser import parse_terms
from thetahat.data.labels import Labels, merge_level_orders, read_covariate
from thetahat.data.partitions import is_dask_collection
from thetahat.data.response import Response

_MAX_COEFFICIENTS = 500  # Of one formula.
_MAX_LEVELS_PER_PARTITION = 2 * _MAX_COEFFICIENTS  # More are rejected anyway, so a partition need not send them all.
_SHADOWED_KEY = "`shadowed` constants"  # The other keys of the state are factors, and no factor has this text.

CovariateTable = dict[str, Any]  # Floats or Labels, by column name.
_EvaluateFactor = Callable[[FactorExpression], Any]


class FactorLevels(NamedTuple):
    """The levels of a categorical factor in one partition."""

    observed: list[Any]
    declared: list[Any]  # In the column's order, including those that no row has.


class Formulas:
    """The formulas of a model, by parameter name. `texts` and `state` suffice to restore them.

    `state` holds the levels of categorical factors and the states of transforms. New formulas have none, and a column
    of `data` shadows the constant of the same name. The state records that, so that restored formulas keep their
    meaning whatever columns later tables have.
    """

    def __init__(self, texts: Mapping[str, str], state: dict[str, Any] | None = None, data: Any = None) -> None:
        is_new = state is None
        self.texts = dict(texts)
        self.state = {} if state is None else state
        if is_new and (shadowed_constants := _find_shadowed_constants(texts.values(), data)):
            self.state[_SHADOWED_KEY] = shadowed_constants
        self._formulas = {name: _ParameterFormula(name, text, self.state, is_new) for name, text in texts.items()}
        self.factors = [factor for formula in self._formulas.values() for factor in formula.factors]
        self.columns = list(dict.fromkeys(column for factor in self.factors for column in factor.columns))

    def __reduce__(self) -> tuple[Any, ...]:
        return Formulas, (self.texts, self.state)

    def has_offset(self, parameter: str) -> bool:
        return any(factor.is_offset for factor in self._formulas[parameter].factors)

    def read_covariates(self, data: Any) -> tuple[CovariateTable, Any]:
        """Return the columns that the formulas name, and a mask of rows with a missing value (False if no columns)."""
        used_as_values = {
            column for factor in self.factors if not factor.is_categorical_column for column in factor.columns
        }
        table = {
            name: read_covariate(get_column(data, name), f"Column {name!r}", is_categorical=name not in used_as_values)
            for name in self.columns
        }
        if not table:
            return table, False
        missing_masks = [
            column.codes < 0 if isinstance(column, Labels) else np.isnan(column) for column in table.values()
        ]
        if len({len(mask) for mask in missing_masks}) > 1:
            raise DataError(f"The columns {', '.join(self.columns)} differ in length.")
        return table, np.logical_or.reduce(missing_masks)

    def find_levels(self, table: CovariateTable, dataset: Dataset) -> dict[str, FactorLevels]:
        """Return the levels of each categorical factor in the rows of `dataset`, by the factor's text."""
        levels_by_factor = {}
        for text, labels in self.evaluate_categorical_factors(table, dataset).items():
            observed = labels.find_observed_levels()
            declared = labels.levels if len(observed) <= _MAX_LEVELS_PER_PARTITION else []
            levels_by_factor[text] = FactorLevels(observed[:_MAX_LEVELS_PER_PARTITION], declared)
        return levels_by_factor

    def evaluate_categorical_factors(self, table: CovariateTable, dataset: Dataset) -> dict[str, Labels]:
        """Return the values of each in the rows of `dataset`, with the levels of `table`, by the factor's text."""
        table = _select_dataset_rows(table, dataset)
        factors = [factor for factor in self.factors if factor.may_be_categorical]
        values = {factor.text: factor.evaluate_without_recoding(table, None) for factor in factors}
        return {text: value for text, value in values.items() if isinstance(value, Labels)}

    def record_levels(self, levels_by_partition: Sequence[Mapping[str, FactorLevels]]) -> None:
        """Set the state from the results of `find_levels` on several partitions, as if they were one table."""
        for factor in self.factors:
            factor_levels = [partition[factor.text] for partition in levels_by_partition if factor.text in partition]
            if factor_levels:
                observed = {level for levels in factor_levels for level in levels.observed}
                merged = merge_level_orders([levels.declared for levels in factor_levels], observed)
                factor.record_levels(Labels.from_values(pd.Categorical(merged, merged), factor.text))

    def list_coefficient_names(self) -> dict[str, list[str]]:
        """Return those of `build_design_matrix`, from the recorded levels alone."""
        placeholder = Dataset(Response(np.zeros(1), np.zeros(1)))
        return {
            parameter: formula.build_design_matrix(FactorExpression.build_placeholder, {}, placeholder)[1]
            for parameter, formula in self._formulas.items()
        }

    def build_design_matrix(
        self, table: CovariateTable, dataset: Dataset, is_fitted: bool = True
    ) -> tuple[Floats, dict[str, list[str]]]:
        """Return all design matrices side by side for the rows of `dataset`, and each parameter's coefficient names.

        A formula's offset is its last column, and has no name.
        """
        table = _select_dataset_rows(table, dataset)

        def evaluate(factor: FactorExpression) -> Any:
            return factor.evaluate(table, dataset.weights, is_fitted)

        matrices = []
        coefficient_names = {}
        for parameter, formula in self._formulas.items():
            matrix, coefficient_names[parameter] = formula.build_design_matrix(evaluate, table, dataset)
            matrices.append(matrix)
        covariates = matrices[0] if len(matrices) == 1 else np.hstack(matrices)
        return covariates, coefficient_names


class _ParameterFormula:
    """The formula of one parameter."""

    def __init__(self, parameter: str, text: str, state: dict[str, Any], is_new: bool) -> None:
        self._parameter = parameter
        self._terms: list[Term] = []
        self._offset_texts: list[str] = []
        self._factors_by_text: dict[str, FactorExpression] = {}
        try:
            for term in parse_terms(text, reject_ignored=is_new):
                self._add_term(term, state)
        except Error as error:
            raise ModelError(f"In the formula for {parameter}: {error}") from None
        except (FormulaicError, SyntaxError, ValueError, RecursionError, MemoryError) as error:
            cause = str(error).partition("\n")[0] or "It is too deeply nested."
            raise ModelError(f"The formula for {parameter} cannot be read. {cause}") from None
        self.factors = list(self._factors_by_text.values())
        if not self.factors and not self._terms:
            raise ModelError(f"The formula for {parameter} is empty. Use ", Argument("fixed"), " to fix a parameter.")

    def _add_term(self, term: Term, state: dict[str, Any]) -> None:
        factors = [factor for factor in term.factors if factor.eval_method.value != "literal"]
        if len(factors) < len(term.factors) and str(term) != "1":
            raise ModelError(f"The term {term} has a number in it. Write arithmetic within I(), as in I(2*x).")
        for factor in factors:
            is_column = factor.eval_method.value == "lookup"
            self._factors_by_text[factor.expr] = FactorExpression(
                factor.expr, is_column, state, state.get(_SHADOWED_KEY, ())
            )
        if not factors:  # The intercept.
            self._terms.append(Term(term.factors))
        elif not any(self._factors_by_text[factor.expr].is_offset for factor in factors):
            # As a lookup, a factor is a key into the values that are computed here, and formulaic does not run it.
            self._terms.append(Term([Factor(factor.expr, eval_method="lookup") for factor in factors]))
        elif len(factors) > 1:
            raise ModelError(f"In {term}, offset() must be a term of its own.")
        else:
            self._offset_texts.append(factors[0].expr)

    def build_design_matrix(
        self, evaluate: _EvaluateFactor, table: CovariateTable, dataset: Dataset
    ) -> tuple[Floats, list[str]]:
        """Return the matrix, with the sum of any offsets as its last column, and the coefficient names."""
        values, column_counts = self._evaluate_factors(evaluate, table, dataset)
        self._check_expanded_size(values, column_counts)
        row_count = dataset.row_count
        model_matrix: Any = Formula(self._terms).get_model_matrix(
            pd.DataFrame(index=range(row_count)), values, output="numpy", na_action="ignore"
        )
        names = [f"{self._parameter}.{name}" for name in model_matrix.model_spec.column_names]
        self._check_coefficient_count(len(names))
        if duplicate_names := [name for name in names if names.count(name) > 1]:
            raise ModelError(f"Two coefficients would be called {duplicate_names[0]}. Rename the column.")
        matrix = np.asarray(model_matrix, np.float64).reshape(row_count, len(names))
        if self._offset_texts:
            matrix = np.column_stack([matrix, sum(values[text] for text in self._offset_texts)])
        return matrix, names

    def _evaluate_factors(
        self, evaluate: _EvaluateFactor, table: CovariateTable, dataset: Dataset
    ) -> tuple[dict[str, Any], dict[str, int]]:
        """Return each factor's values in a form that formulaic accepts, and its number of columns, both by its text."""
        values: dict[str, Any] = {}
        column_counts = {"1": 1}
        for factor in self.factors:
            value = evaluate(factor)
            if isinstance(value, Labels):
                values[factor.text] = pd.Series(pd.Categorical.from_codes(value.codes, pd.Index(value.levels, object)))
                column_counts[factor.text] = len(value.levels) - 1
                continue
            if not np.isfinite(value).all():
                _reject_nonfinite_rows(factor, value, table, dataset)
            column_counts[factor.text] = value.size // len(value)
            if value.ndim > 1:
                value = FactorValues(value, column_names=tuple(str(index + 1) for index in range(value.shape[1])))
            values[factor.text] = value
            # Checked in the loop, before many matrix-valued factors exhaust the memory.
            self._check_coefficient_count(sum(count for count in column_counts.values() if count > 1))
        return values, column_counts

    def _check_expanded_size(self, values: Mapping[str, Any], column_counts: Mapping[str, int]) -> None:
        """Reject too many coefficients before formulaic allocates the matrix."""
        self._check_coefficient_count(
            sum(math.prod(column_counts[factor.expr] for factor in term.factors) for term in self._terms)
        )
        for term in self._terms:  # A categorical interaction also spans any lower-order terms that the formula omits.
            term_values = [values[factor.expr] for factor in term.factors if factor.expr in values]
            level_counts = [len(value.cat.categories) for value in term_values if isinstance(value, pd.Series)]
            self._check_coefficient_count(math.prod(level_counts))

    def _check_coefficient_count(self, count: int) -> None:
        if count > _MAX_COEFFICIENTS:
            raise ModelError(
                f"The formula for {self._parameter} has {count:,} coefficients, and the limit is "
                f"{_MAX_COEFFICIENTS}. Is a numeric column stored as text? To fit each of many groups separately,"
                " use ",
                Snippet("fit_groups"),
                ".",
            )


def _find_shadowed_constants(texts: Collection[str], data: Any) -> list[str]:
    """Return the constants in `texts` whose names are columns of `data`."""
    text = " ".join(map(str, texts))
    return [name for name in CONSTANTS if name in text and _has_column(data, name)]


def _has_column(data: Any, name: str) -> bool:
    if is_dask_collection(data):
        return name in getattr(data, "columns", ())
    try:
        get_column(data, name)
    except DataError:
        return False
    return True


def _reject_nonfinite_rows(factor: FactorExpression, value: Floats, table: CovariateTable, dataset: Dataset) -> None:
    def format_row(row: int) -> str:
        numeric_names = [name for name in factor.columns if not isinstance(table[name], Labels)]
        return " and ".join(f"{name} = {table[name][row]:g}" for name in numeric_names) or "no such number"

    is_finite = np.isfinite(value).reshape(len(value), -1).all(axis=1)
    dataset.reject_invalid_rows(~is_finite, f"{factor.text} is infinite or undefined", format_row=format_row)


def _select_dataset_rows(table: CovariateTable, dataset: Dataset) -> CovariateTable:
    """Remove from `table` the rows that validation removed from `dataset`."""
    rows = dataset.input_rows.indices
    if rows is None:
        return table
    return {
        name: Labels(column.codes[rows], column.levels) if isinstance(column, Labels) else column[rows]
        for name, column in table.items()
    }
