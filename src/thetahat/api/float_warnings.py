"""Suppression of NumPy's floating-point warnings. The algorithms rely on overflow and NaN, and check for them."""

import functools
import inspect
from typing import Any, TypeVar, cast

import numpy as np

T = TypeVar("T")


def suppress_float_warnings(target: T) -> T:
    """Decorate a function, or every method and property that a class defines except `__init__`.

    Most constructors only store their arguments, and `Fit`'s is on the hot path. Decorate the others themselves.
    """
    suppress: Any = np.errstate(all="ignore")
    if not isinstance(target, type):
        return cast(T, suppress(target))
    for name, member in list(vars(target).items()):
        if isinstance(member, functools.cached_property):
            member.func = suppress(member.func)
        elif isinstance(member, property):
            setattr(target, name, property(suppress(member.fget)))
        elif inspect.isfunction(member) and name != "__init__":
            setattr(target, name, suppress(member))
    return target
