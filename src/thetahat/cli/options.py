"""Groups of options that several commands share, and parsers of option values."""

import unicodedata
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter

import thetahat as th
from thetahat.core.errors import ModelError

DEFAULT_LEVEL = 0.95  # Also the confidence level of the intervals in `Fit.table()`.

Repeated = Annotated[list[str] | None, Parameter(negative=(), json_list=False)]
Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
Text = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


@Parameter(name="*", group="Your own density")
@dataclass(kw_only=True)
class DensityOptions:
    """
    Attributes:
        density: In place of a family's name, a formula in x.
        support: Where the formula holds, as in "0<x<1". By default the real line.
        param: A parameter and its range, as in "theta>0". Give one for each.
        discrete: x takes only integers.
        normalize: Divide the formula by its integral.
    """

    density: Text = None
    support: Text = None
    param: Annotated[list[str] | None, Parameter(negative=(), json_list=False, allow_leading_hyphen=True)] = None
    discrete: Flag = False
    normalize: Flag = False

    def build_family(self, name: str | None) -> Any:
        """Return the named family, or the one that --density defines."""
        if (name is None) == (self.density is None):
            raise ModelError("Give either the name of a family, or --density. `thetahat families` lists the names.")
        if name is None:
            return th.Family(
                self.density, self.support, self.param or (), discrete=self.discrete, normalize=self.normalize
            )
        if self != DensityOptions():
            raise ModelError("--support, --param, --discrete and --normalize go with --density.")
        return parse_family_name(name)


def parse_family_name(name: str) -> Any:
    """Return the name of a family unchanged, or the mixture for a name such as exponential+normal."""
    return th.mixture(name.split("+")) if "+" in name else name


def count_components(name: str | None, components: int | None) -> int:
    """The number of components that a family's name, such as exponential+normal, or --components gives."""
    named_count = len((name or "").split("+"))
    if named_count > 1 and components is not None:
        raise ModelError("A name with + already gives the components. Leave out --components.")
    return components or named_count


def is_discrete_family(family: Any) -> bool:
    from thetahat.api.family import resolve_model

    return resolve_model(family).support.is_discrete


def parse_assignments(pairs: list[str] | None) -> dict[str, str]:
    """Parse `name=value` options into a dict of text values."""
    values = {}
    for pair in pairs or ():
        name, equals_sign, value = (part.strip() for part in unicodedata.normalize("NFC", pair).partition("="))
        if not (name and equals_sign and value):
            raise ModelError(f"Write {pair!r} as a name and its value, as in shape=2.")
        if name in values:
            raise ModelError(f"{name} is given twice.")
        values[name] = value
    return values


def parse_numbers(pairs: list[str] | None) -> dict[str, float]:
    return {name: parse_number(text, name) for name, text in parse_assignments(pairs).items()}


def parse_number(text: str, name: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ModelError(f"{name} must be a number, not {text!r}.") from None
