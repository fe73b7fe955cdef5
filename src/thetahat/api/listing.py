"""`families`: the list of built-in families. This module does not load Numba."""

from thetahat.family.catalogue import FAMILIES_BY_KIND
from thetahat.family.declaration import Family
from thetahat.inference.records import FamilyInfo
from thetahat.presentation import text_tables


class Catalogue(dict[str, FamilyInfo]):
    """The parameters, kind, support and description of each family, by name. Prints as a table."""

    def __repr__(self) -> str:
        return text_tables.render_catalogue(self.values())

    def _repr_html_(self) -> str:
        from thetahat.presentation import html_tables  # Loads Jinja.

        return html_tables.render_catalogue(self.values())


def families() -> Catalogue:
    """The built-in families, which `fit` accepts by name."""
    return Catalogue(
        (family.name, FamilyInfo(family.name, family.names, kind, _describe_support(family), family.description))
        for kind, families_of_kind in FAMILIES_BY_KIND.items()
        for family in families_of_kind
    )


def _describe_support(family: Family) -> str:
    support = family.support
    if support.is_discrete:
        return _describe_discrete_support(family)
    if family.lower_end in family.params and family.upper_end in family.params:
        return f"{family.lower_end} <= x <= {family.upper_end}"
    if family.lower_end in family.params:
        return f"x from {family.lower_end}"
    is_real_line = support.describe() == "x"
    if family.lower_end or family.upper_end:
        return "set by shape" if is_real_line else f"{support.describe()}, set by shape"
    if support.is_circular:
        return "-π <= x <= π"
    return "any x" if is_real_line else support.describe()


def _describe_discrete_support(family: Family) -> str:
    lower, upper = family.support.lower, family.support.upper
    first_values = f"{lower:g}, {lower + 1:g}, ..."
    if family.trials_name:
        return f"{first_values}, {family.trials_name}"
    return first_values if upper > 1 else "0, 1"
