"""Validation of the arguments that several public functions share, other than parameter values."""

import numbers
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from thetahat.core.errors import ModelError

Seed = int | np.random.Generator | None


def validate_mapping(values: Any, argument_name: str) -> Mapping[str, Any]:
    """Return `values`, which must be a mapping with string keys. None gives an empty mapping."""
    if values is not None and not (isinstance(values, Mapping) and all(isinstance(name, str) for name in values)):
        raise ModelError(f"{argument_name} must be a dict from parameter names to values.")
    return values or {}


def validate_level(level: Any) -> float:
    """Return the confidence level as a float."""
    if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
        raise ModelError(f"level must lie between 0 and 1, as 0.95 does; got {level!r}.")
    return float(level)


def require_known_options(options: Mapping[str, Any], valid_names: Collection[str], subject: str) -> None:
    """Raise TypeError for a keyword that is not in `valid_names`. `subject` names what the keywords were given to."""
    if unknown_names := options.keys() - valid_names:
        raise TypeError(f"{subject} has no option {min(unknown_names)!r}. Valid options: {', '.join(valid_names)}.")


def convert_to_list(argument: Any) -> list[Any]:
    """The items of an argument that is either one item or an iterable of items. A string is one item."""
    if isinstance(argument, Iterable) and not isinstance(argument, str):
        return list(argument)
    return [argument]


def make_unique_label(label: str, existing_labels: Collection[str]) -> str:
    """Append primes to `label` until it differs from all `existing_labels`."""
    while label in existing_labels:
        label += "'"
    return label


def validate_flag(value: Any, name: str) -> bool:
    if value not in (True, False):
        raise ModelError(f"{name} must be True or False, not {value!r}.")
    return bool(value)
