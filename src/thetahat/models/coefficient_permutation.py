"""Renumber the components of a mixture of regressions.

After a permutation, each link is a sum of old links with signs. The permutation preserves the model only if each
formula can represent that sum for all values of the free coefficients.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.data.design.predictors import Predictor
from thetahat.distributions.mixture_parameters import list_parameter_slices
from thetahat.models.model import Model


class Coefficients(NamedTuple):
    """A linear predictor by the names of its columns, so that those of different parameters can be compared."""

    values: Mapping[str, float]
    free_columns: set[str]


def list_link_sources(mixture: Model, order: Sequence[int]) -> dict[str, dict[str, int]]:
    """For each parameter, the old parameters whose links sum to its new link, with their signs."""
    names = list(mixture.params)
    slices = list_parameter_slices(mixture.components)
    sources: dict[str, dict[str, int]] = {}
    for new_index, old_index in enumerate(order):
        for name, old_name in zip(names[slices[new_index]], names[slices[old_index]], strict=True):
            sources[name] = {old_name: 1}
    # Multinomial logits are relative to the last component, whose own is 0 and is not a parameter.
    weight_names = mixture.weight_names
    for name, old_index in zip(weight_names[:-1], order, strict=False):
        signs = {weight_names[old_index]: 1, weight_names[order[-1]]: -1}
        sources[name] = {old_name: sign for old_name, sign in signs.items() if old_name in mixture.params}
    return sources


def compute_coefficients(predictor: Predictor, formula: str, theta: Floats) -> Coefficients:
    """The coefficients that the internal parameters `theta` of one predictor stand for."""
    columns = _list_column_names(predictor, formula)
    values = dict(zip(columns, (predictor.basis @ theta + predictor.shift).tolist(), strict=True))
    return Coefficients(values, {columns[index] for index in _list_free_indices(predictor)})


def sum_coefficients(signed_terms: Sequence[tuple[int, Coefficients]]) -> Coefficients:
    values: defaultdict[str, float] = defaultdict(float)
    free_columns: set[str] = set()
    for sign, coefficients in signed_terms:
        free_columns |= coefficients.free_columns
        for column, value in coefficients.values.items():
            values[column] += sign * value
    return Coefficients(values, free_columns)


def solve_internal_parameters(predictor: Predictor, formula: str, coefficients: Coefficients) -> Floats | None:
    """The inverse of `compute_coefficients`. None if `predictor` lacks a column, or fixes a coefficient differently."""
    columns = _list_column_names(predictor, formula)
    free_indices = _list_free_indices(predictor)
    free_columns = [columns[index] for index in free_indices]
    if not coefficients.free_columns.issubset(free_columns):
        return None
    fixed_values = dict(zip(columns, predictor.shift.tolist(), strict=True))
    for column in {*columns, *coefficients.values}.difference(free_columns):
        if not math.isclose(coefficients.values.get(column, 0.0), fixed_values.get(column, 0.0)):
            return None
    free_values = np.array([coefficients.values.get(column, 0.0) for column in free_columns])
    return np.asarray(np.linalg.solve(predictor.basis[free_indices], free_values), np.float64)


def _list_column_names(predictor: Predictor, formula: str) -> list[str]:
    """The names without their parameter's prefix. An offset has no name, so it is identified by its formula."""
    names = [name.partition(".")[2] for name in predictor.names]
    has_offset = len(predictor.shift) > len(names)
    return [*names, f"offset in {formula}"] if has_offset else names


def _list_free_indices(predictor: Predictor) -> list[int]:
    return [predictor.names.index(name) for name in predictor.internal_names]
