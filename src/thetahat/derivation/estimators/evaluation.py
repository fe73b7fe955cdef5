"""Evaluation of derived estimators on a user's data, with validation of the inputs and the results."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import DataError, ModelError, NoMaximumError
from thetahat.data.dataset import Dataset
from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.numeric import Point, evaluate_scalar
from thetahat.derivation.algebra.statistics import Expression
from thetahat.derivation.algebra.terms import find_statistics
from thetahat.expressions.parsing.density import Range

_UNDERFLOW_THRESHOLD = 1e-290
_SUPPORT_RTOL = 1e-12  # Rounding can put an estimated end of the support just inside an extreme observation.


def validate_param_values(ranges: Mapping[Expression, Range], values: Any, argument_name: str) -> dict[str, float]:
    """Check that `values` is None, or maps the names of parameters in `ranges` to numbers inside their ranges."""
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        raise ModelError(f"{argument_name} must be a dict from parameter names to values.")
    symbols = {param.name: param for param in ranges}
    for name, value in values.items():
        if name not in symbols:
            valid_names = ", ".join(symbols) or "nothing"
            raise ModelError(f"{argument_name} names {name!r}, but it can name only {valid_names}.")
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise ModelError(f"{argument_name} must give {name} one finite number, not {value!r}.")
    point = {symbols[name]: float(value) for name, value in values.items()}
    for param, value in point.items():
        if _is_out_of_range(np.array(value), ranges[param], point):
            raise ModelError(f"{argument_name} gives {param} = {value:g}, which is outside its range.")
    return {param.name: value for param, value in point.items()}


def evaluate_estimators(
    model: SymbolicModel, formulas: Mapping[str, Expression], sample: Dataset, known: Any, is_mle: bool
) -> dict[str, float]:
    """Evaluate `formulas`, by parameter name. Maximum likelihood estimates must also be feasible."""
    known_values = _resolve_known_values(model, formulas.values(), known)
    x = np.asarray(sample.response.lower, np.float64)
    # The sign of x may be fixed even where an end of the support is unknown.
    wrong_sign_mask = ((x <= 0) & bool(model.x.is_positive)) | ((x >= 0) & bool(model.x.is_negative))
    sample.reject_invalid_rows(
        _is_out_of_range(x, model.support, known_values) | wrong_sign_mask, "The data are outside the support"
    )
    point = known_values | {model.x: x, model.n: len(x)}
    for statistic in {statistic for formula in formulas.values() for statistic in find_statistics(formula)}:
        magnitude = abs(evaluate_scalar(statistic, point))
        has_underflowed = magnitude < _UNDERFLOW_THRESHOLD and statistic.term.is_positive and np.ptp(x) > 0
        if math.isinf(magnitude) or has_underflowed:
            raise DataError("On these data the formulas leave the range of floating-point numbers. Use fit.")
    estimates = {name: evaluate_scalar(formula, point) for name, formula in formulas.items()}
    if any(map(math.isnan, estimates.values())):
        error_type = NoMaximumError if is_mle else DataError
        raise error_type("The formulas have no real value on this sample.")
    if is_mle:
        params = known_values | {param: estimates[param.name] for param in model.unknowns}
        _check_estimates_in_range(model, params)
        _check_data_in_support(model, params, x)
    return estimates


def _resolve_known_values(model: SymbolicModel, formulas: Iterable[Expression], known: Any) -> dict[Expression, Any]:
    """Validate `known`, which must include every known parameter that `formulas` use, and key it by symbol."""
    ranges = {param: limits for param, limits in model.ranges.items() if param not in model.unknowns}
    values = validate_param_values(ranges, known, "known")
    used_symbols = {symbol for formula in formulas for symbol in formula.free_symbols}
    for param in ranges:
        if param in used_symbols and param.name not in values:
            raise ModelError(f"The formulas need {param}. Give it as in known={{'{param}': 2}}.")
    return {param: values[param.name] for param in ranges if param.name in values}


def _check_estimates_in_range(model: SymbolicModel, params: Point) -> None:
    for param in model.unknowns:
        limits = model.ranges[param]
        if model.is_discrete:
            # A discrete model has a limit on the boundary, as the Poisson has at rate 0. A density does not.
            if math.isinf(params[param]):
                continue
            feasible_range = Range(limits.lower, limits.upper, lower_closed=True, upper_closed=True)
        else:
            feasible_range = Range(limits.lower, limits.upper, limits.lower_closed, limits.upper_closed)
        if _is_out_of_range(np.array(params[param]), feasible_range, params):
            raise NoMaximumError(
                f"On this sample the formula gives {param} = {params[param]:g}, which is outside its range. "
                "Use fit, which also examines the boundaries."
            )


def _check_data_in_support(model: SymbolicModel, params: Point, x: Floats) -> None:
    if not model.support_unknowns:
        return
    lower = _evaluate_bound(model.support.lower, params)
    upper = _evaluate_bound(model.support.upper, params)
    tolerance = _SUPPORT_RTOL * np.abs(x).max()
    if x.min() < lower - tolerance or x.max() > upper + tolerance:
        raise DataError("No values of the parameters put all these data in the support.")


def _evaluate_bound(bound: Expression, point: Point) -> float:
    """Return NaN, which excludes no value in a comparison, if `bound` depends on a symbol that `point` lacks."""
    return evaluate_scalar(bound, point) if bound.free_symbols <= point.keys() else np.nan


def _is_out_of_range(values: Any, limits: Range, point: Point) -> Any:
    """Return a mask of the `values` that are outside `limits`, or are not integers where they must be."""
    lower = _evaluate_bound(limits.lower, point)
    upper = _evaluate_bound(limits.upper, point)
    below_mask = values < lower if limits.lower_closed else values <= lower
    above_mask = values > upper if limits.upper_closed else values >= upper
    fractional_mask = (values != np.floor(values)) & limits.is_integer
    return below_mask | above_mask | fractional_mask
