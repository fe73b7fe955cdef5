"""Validation of the parameter values that users give by name: `fixed`, `start` and the values of a distribution.

`argument_name` is the name by which an error message refers to the argument that gave the values.
"""

import math
import numbers
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from thetahat.api.arguments import validate_mapping
from thetahat.core.errors import ModelError
from thetahat.core.messages import Argument
from thetahat.estimation.search.boundaries import limiting_models
from thetahat.models.model import Model


def parse_fixed(
    model: Model, fixed: Mapping[str, Any] | None, start_names: Collection[str] = (), allow_boundary: bool = True
) -> tuple[Any, dict[str, float]]:
    """Split the `fixed` argument into the trials (a number, a column or None) and the fixed parameter values.

    Args:
        start_names: Parameters that have a starting value, which frees those that the model fixes by default.
        allow_boundary: Whether the values may lie on a boundary that selects a limiting model, as size = inf does.
    """
    if fixed is None and model.trials_name is None and not model.default_fixed:
        return None, {}
    given_values = {name: value for name, value in model.default_fixed.items() if name not in start_names}
    given_values.update(validate_mapping(fixed, "fixed"))
    trials = given_values.pop(model.trials_name, None) if model.trials_name else None
    if model.trials_name and trials is None:
        raise ModelError(
            f"{model.name} needs its number of {model.trials_name}, as in ",
            Argument("fixed", {model.trials_name: 10}),
            ".",
        )
    fixed_values = _convert_to_floats(model, given_values, "fixed")
    if fixed_values and allow_boundary:
        _require_in_domains(*resolve_limiting_model(model, fixed_values), "fixed")
    else:
        _require_in_domains(model, fixed_values, "fixed")
    return trials, fixed_values


def parse_start(model: Model, start: Mapping[str, Any] | None) -> dict[str, float]:
    """Validate the `start` argument, which may give both parameters and regression coefficients."""
    if start is None:
        return {}
    given_values = dict(validate_mapping(start, "start"))
    coefficient_names = set(model.parameter_map.names).difference(model.response.parameter_map.names)
    given_coefficients = {name: given_values.pop(name) for name in list(given_values) if name in coefficient_names}
    coefficients = _convert_coefficients(given_coefficients, "start")
    # A closed bound is at infinity on the link scale, so a regression uses its default start instead.
    unreachable_bounds = model.response.closed_bounds - model.closed_bounds
    start_values = {
        name: value
        for name, value in _convert_to_floats(model, given_values, "start").items()
        if (name, value) not in unreachable_bounds
    }
    _require_in_domains(model, start_values, "start")
    return start_values | coefficients


def parse_all_parameters(model: Model, params: Mapping[str, Any], argument_name: str) -> tuple[Model, dict[str, float]]:
    """Validate values for every parameter and the trials, and return the model with those values in its order.

    Values on a boundary give the limiting model and its parameters instead.
    """
    trials, values = parse_fixed(model, params)
    if missing_names := [name for name in model.params if name not in values]:
        raise ModelError(f"{argument_name} must give a value for {' and '.join(missing_names)}.")
    if model.trials_name and not (isinstance(trials, numbers.Real) and float(trials) >= 0 and float(trials) % 1 == 0):
        raise ModelError(f"{model.trials_name} must be one whole number, 0 or more.")
    model, values = resolve_limiting_model(model, values)
    return model, {name: float(trials) if name == model.trials_name else values[name] for name in model.names}


def resolve_limiting_model(model: Model, values: dict[str, float]) -> tuple[Model, dict[str, float]]:
    """The limiting model and its parameter values if `values` lie on a boundary, or else the arguments unchanged."""
    if match := limiting_models.find_limiting_model(model, values):
        limit, limit_values = match
        return limit.model, limit_values
    return model, values


def split_coefficients(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split `values` into parameters and regression coefficients, whose names have a dot, as in "scale.age"."""
    params = {name: value for name, value in values.items() if "." not in name}
    coefficients = {name: value for name, value in values.items() if "." in name}
    return params, coefficients


def validate_coefficients(
    coefficient_names: Mapping[str, list[str]], values: Mapping[str, Any], argument_name: str
) -> dict[str, float]:
    """Return `values` as floats. `coefficient_names` lists the coefficients of each parameter that has a formula."""
    valid_names = [name for names in coefficient_names.values() for name in names]
    for name in values:
        if name not in valid_names:
            raise ModelError(f"{argument_name} names {name!r}, but the coefficients are {', '.join(valid_names)}.")
    return _convert_coefficients(values, argument_name)


def _convert_coefficients(values: Mapping[str, Any], argument_name: str) -> dict[str, float]:
    for name, value in values.items():
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise ModelError(f"{argument_name} must give {name} one finite number, not {value!r}.")
    return {name: float(value) for name, value in values.items()}


def require_parameter_names(model: Model, names: Iterable[str], argument_name: str) -> None:
    for name in names:
        if name not in model.params:
            raise ModelError(f"{argument_name} names {name!r}, but the parameters are those of {model!r}.")


def _convert_to_floats(model: Model, values: Mapping[str, Any], argument_name: str) -> dict[str, float]:
    """Check the names and types of `values`, and remove any that the others determine, such as the last weight."""
    for name, value in values.items():
        if not isinstance(value, numbers.Real) or math.isnan(value):
            if name not in model.parameter_map.names:
                require_parameter_names(model, [name], argument_name)
            raise ModelError(f"{argument_name} must give {name} one number, not {value!r}.")
    values = model.remove_dependent_values(values, {})
    require_parameter_names(model, values, argument_name)
    return {name: float(value) for name, value in values.items()}


def _require_in_domains(model: Model, values: Mapping[str, float], argument_name: str) -> None:
    model.require_feasible_values(values, argument_name)
    for name, value in values.items():
        if name in model.integer_names and value % 1:
            raise ModelError(f"{argument_name} gives {name} = {value:g}, but it must be a whole number.")
        if not (model.params[name].contains(value) or (name, value) in model.closed_bounds):
            requirement = _describe_domain(model, name) if math.isfinite(value) else f"a finite {name}"
            raise ModelError(f"{argument_name} gives {name} = {value:g}, but {model.name} needs {requirement}.")


def _describe_domain(model: Model, name: str) -> str:
    """A parameter's domain as it was declared, such as "0 < p <= 1"."""
    lower, upper = model.params[name]
    is_integer = name in model.integer_names
    if is_integer:  # The domain of an integer is the open interval that extends 1 beyond each declared bound.
        lower, upper = lower + 1, upper - 1

    def format_inequality(sign: str, bound: float) -> str:
        is_closed = is_integer or (name, bound) in model.closed_bounds
        return f"{sign}=" if is_closed else sign

    if math.isinf(upper):
        return f"{name} {format_inequality('>', lower)} {lower:g}"
    upper_condition = f"{name} {format_inequality('<', upper)} {upper:g}"
    if math.isinf(lower):
        return upper_condition
    return f"{lower:g} {format_inequality('<', lower)} {upper_condition}"
