"""The coordinates in which the solver moves a model's free parameters."""

import functools

from thetahat.core.arrays import Floats
from thetahat.models.model import Model
from thetahat.optimize.coordinates import Coordinate, pack_coordinates


def get_coordinates(model: Model, free_names: tuple[str, ...]) -> Floats:
    """The packed coordinates. Only a family's are cached, since the cache would keep other models' data alive."""
    return (_get_cached_coordinates if model.family else _build_coordinates)(model, free_names)


def _build_coordinates(model: Model, free_names: tuple[str, ...]) -> Floats:
    names = list(model.params)
    leader, follower = model.ridge or (None, "")
    translation_names = model.translation_names
    coordinates = []
    for name in free_names:
        domain = model.params[name]
        coordinate = Coordinate(names.index(name), *domain, *domain, name not in translation_names)
        if name == leader and follower in free_names:
            coordinate = coordinate._replace(ridge_follower=free_names.index(follower))
        elif name == leader:
            coordinate = coordinate._replace(fixed_ridge_follower=names.index(follower))
        coordinates.append(coordinate)
    return pack_coordinates(coordinates)


_get_cached_coordinates = functools.cache(_build_coordinates)
