"""The catalogue of built-in families: every `Family` with a public name in the modules of `FAMILIES_BY_KIND`."""

import difflib
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from thetahat.core.errors import ModelError
from thetahat.family.catalogue import bounded, counts, extremes, positive, real_line, skewed, threshold
from thetahat.family.declaration import Family, Parameterization

_MAX_SUGGESTIONS = 3


def _collect_families(*modules: ModuleType) -> list[Family]:
    attributes = (item for module in modules for item in vars(module).items())
    return [value for name, value in attributes if isinstance(value, Family) and not name.startswith("_")]


FAMILIES_BY_KIND = {
    "Real line": _collect_families(real_line, skewed),
    "Extremes": _collect_families(extremes),
    "Positive": _collect_families(positive),
    "Threshold": _collect_families(threshold),
    "Bounded, circular": _collect_families(bounded),
    "Counts": _collect_families(counts),
}
CATALOGUE = {family.name: family for families in FAMILIES_BY_KIND.values() for family in families}
FAMILIES_WITH_LIMITS = CATALOGUE | {
    limit.model.name: limit.model for family in CATALOGUE.values() for limit in family.hints.limits
}


def freeze_scipy_distribution(parameterization: Parameterization, params: Iterable[float]) -> Any:
    """The frozen SciPy distribution at these parameters, with the number of trials first."""
    from thetahat.family.catalogue import scipy_adapters

    assert parameterization.scipy_factory is not None
    return parameterization.scipy_factory(scipy_adapters, *params)


def has_closed_moments(frozen: Any) -> bool:
    """Whether SciPy has formulas for the moments. If not, it integrates for each set of parameters, which is slow."""
    return any(not getattr(frozen.dist, name).__qualname__.startswith("rv_generic.") for name in ("_stats", "_munp"))


def find_family(name: str) -> Family:
    """The built-in family called `name`, in any letter case. The error for an unknown name suggests similar ones."""
    normalized_name = name.strip().lower()
    if normalized_name in CATALOGUE:
        return CATALOGUE[normalized_name]
    suggestions = difflib.get_close_matches(normalized_name, CATALOGUE)
    if normalized_name and not suggestions:
        suggestions = [candidate for candidate in CATALOGUE if normalized_name in candidate]
    if suggestions:
        hint = f"Did you mean {' or '.join(map(repr, suggestions[:_MAX_SUGGESTIONS]))}?"
    else:
        hint = f"Choose from {', '.join(CATALOGUE)}."
    raise ModelError(f"There is no family {name!r}. {hint}")
