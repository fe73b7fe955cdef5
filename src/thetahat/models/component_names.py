"""The names that a model gives to the parameters of its components."""

from collections.abc import Iterator

from thetahat.family.declaration import Family
from thetahat.models.model import Model


def list_component_names(model: Model) -> Iterator[tuple[Family, dict[str, str]]]:
    """Each component, with the names in `model.params` of those of its parameters that are the same for all rows."""
    for number, family in enumerate(model.components, 1):
        suffix = f"_{number}" if model.is_mixture else ""
        yield family, {name: name + suffix for name in family.params if name + suffix in model.params}
