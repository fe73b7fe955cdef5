"""The parameters of a Python log-likelihood, from the `start`, `fixed` and `params` arguments of `maximize`."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from thetahat.api.arguments import validate_mapping
from thetahat.core.domains import REAL, Domain
from thetahat.core.errors import ModelError
from thetahat.models.user_function import Shape, list_element_names

_MAX_FREE_PARAMETERS = 100  # The cost of a finite-difference Hessian is quadratic in their number.
_ELEMENT_PATTERN = re.compile(r"(\w+)\[\s*(\d+(?:\s*,\s*\d+)*)\s*\]")


class FunctionParameters(NamedTuple):
    """All but `shapes` name the elements of an array separately, as "b[0]" and "b[1]"."""

    shapes: dict[str, Shape]  # Of each argument of the function.
    start: dict[str, Any]
    fixed: dict[str, Any]
    domains: dict[str, Domain]  # For every parameter, declared or not.
    integer_names: tuple[str, ...]
    closed_bounds: frozenset[tuple[str, float]]  # The (name, bound) pairs that a continuous parameter may attain.


def parse_function_parameters(start: Any, fixed: Any, params: Any) -> FunctionParameters:
    start, fixed = validate_mapping(start, "start"), validate_mapping(fixed, "fixed")
    shapes = {name: _read_shape(value, name, "start") for name, value in start.items()}
    if sum(map(math.prod, shapes.values())) > _MAX_FREE_PARAMETERS:
        raise ModelError(
            f"maximize takes finite differences in every pair of parameters, and allows {_MAX_FREE_PARAMETERS}."
        )
    start_values = _expand_arrays(start, shapes, "start")
    for name, value in fixed.items():
        if name not in shapes and name not in start_values:
            _require_known_element(name, shapes, "fixed")
            shapes[name] = _read_shape(value, name, "fixed")
    names = [element for name, shape in shapes.items() for element in list_element_names(name, shape)]
    if len(set(names)) < len(names):
        raise ModelError("start and fixed must not give an array and, as another argument, one of its elements.")
    return FunctionParameters(
        shapes, start_values, _expand_arrays(fixed, shapes, "fixed"), *_parse_ranges(params, shapes, names)
    )


def _read_shape(value: Any, name: str, argument_name: str) -> Shape:
    try:
        shape: Shape = np.shape(value)
    except ValueError:
        raise ModelError(f"{argument_name} must give {name} a number or a rectangular array.") from None
    if 0 in shape:
        raise ModelError(f"{argument_name} gives {name} an empty array.")
    return shape


def _expand_arrays(values: Mapping[str, Any], shapes: Mapping[str, Shape], argument_name: str) -> dict[str, Any]:
    """A value for each element. One number applies to every element of an array."""
    expanded: dict[str, Any] = {}
    for name, value in values.items():
        shape = shapes.get(name, ())
        if (given_shape := _read_shape(value, name, argument_name)) not in (shape, ()):
            raise ModelError(f"{argument_name} gives {name} the shape {given_shape}, but start gives it {shape}.")
        elements = np.broadcast_to(np.asarray(value, object), shape).ravel().tolist()
        expanded |= zip(list_element_names(name, shape), elements, strict=True)
    return expanded


def _require_known_element(name: str, shapes: Mapping[str, Shape], argument_name: str) -> None:
    """Raise if `name` has a subscript that is not among those of an array in `shapes`."""
    if (match := _ELEMENT_PATTERN.fullmatch(name)) and match[1] in shapes:
        first, *others = list_element_names(match[1], shapes[match[1]])
        if name not in (first, *others):
            elements = f"{first} to {others[-1]}" if others else f"only {first}"
            raise ModelError(f"{argument_name} names {name}, but start declares {elements}.")


def _parse_ranges(
    params: Any, shapes: Mapping[str, Shape], names: list[str]
) -> tuple[dict[str, Domain], tuple[str, ...], frozenset[tuple[str, float]]]:
    """The domains, the integer parameters and the closed bounds. An element's own range replaces its array's."""
    from thetahat.expressions.parsing import user_parser  # These load SymPy.
    from thetahat.family.typed import translation

    entries = [params] if isinstance(params, str) else params
    element_entries = []
    if isinstance(entries, Sequence):
        element_entries = [entry for entry in entries if isinstance(entry, str) and _ELEMENT_PATTERN.search(entry)]
        entries = [entry for entry in entries if entry not in element_entries]
    declarations = [
        (symbol.name, symbol, interval) for symbol, interval in user_parser.parse_parameters(entries).items()
    ]
    for entry in element_entries:
        element, *others = ["".join(match[0].split()) for match in _ELEMENT_PATTERN.finditer(entry)]
        _require_known_element(element, shapes, "params")
        if set(others) - {element}:
            raise _build_constraint_error(element)
        ((symbol, interval),) = user_parser.parse_parameters(_ELEMENT_PATTERN.sub(r"\1", entry)).items()
        declarations.append((element, symbol, interval))

    ranges: dict[str, tuple[Any, Any]] = {}
    for name, symbol, interval in declarations:
        if name not in shapes and name not in names:
            raise ModelError(f"start must give a value for {name}.")
        if interval.lower.free_symbols or interval.upper.free_symbols:
            raise _build_constraint_error(name)
        ranges |= dict.fromkeys(list_element_names(name, shapes.get(name, ())), (symbol, interval))
    closed_bounds = frozenset(
        (name, float(bound))
        for name, (_, interval) in ranges.items()
        for bound, is_closed in ((interval.lower, interval.lower_closed), (interval.upper, interval.upper_closed))
        if is_closed and not interval.is_integer
    )
    domains = {name: translation.convert_to_domain(*ranges[name]) if name in ranges else REAL for name in names}
    return domains, tuple(name for name, (_, interval) in ranges.items() if interval.is_integer), closed_bounds


def _build_constraint_error(name: str) -> ModelError:
    return ModelError(f"The range of {name} must be numbers. Return -inf where a constraint fails.")
