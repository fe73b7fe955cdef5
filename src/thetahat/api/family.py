"""The `family` argument: a name, a typed density, a mixture or a SciPy distribution."""

import numbers
from collections.abc import Sequence
from typing import Any

from thetahat.api.distribution import Distribution
from thetahat.api.float_warnings import suppress_float_warnings
from thetahat.api.parameter_values import parse_all_parameters
from thetahat.api.serialization.model_definitions import build_typed_model
from thetahat.core.errors import ModelError
from thetahat.estimation.diagnosis import user_model_checks
from thetahat.family import catalogue
from thetahat.models.family_model import build_family_model
from thetahat.models.mixture_model import build_mixture_model
from thetahat.models.model import Model
from thetahat.models.scipy_model import build_scipy_model

MAX_COMPONENTS = 20


@suppress_float_warnings
class Family:
    """A user-defined family, given by its density. It can be used wherever a built-in family can.

    Args:
        density: The density or mass function of x, as text or a SymPy expression.
        support: The support, as in "0 < x < 1". By default the real line.
        params: One entry for each parameter, as in "mu", "sigma > 0" or "integer k >= 1".
        discrete: Whether x takes only integer values.
        normalize: Whether to divide the formula by its integral, which must otherwise be 1.
        name: The name in printed results.

    Raises:
        ModelError: The text cannot be parsed, or is not a density.
    """

    @suppress_float_warnings
    def __init__(
        self,
        density: Any,
        support: str | None = None,
        params: str | Sequence[str] = (),
        *,
        discrete: bool = False,
        normalize: bool = False,
        name: str = "custom",
    ) -> None:
        self._model = build_typed_model(density, support, params, discrete=discrete, normalize=normalize, name=name)

    def __repr__(self) -> str:
        definition = dict(self._model.describe()["typed"])
        density = definition.pop("density")
        options = [f"{name}={value!r}" for name, value in definition.items() if value and value != "custom"]
        return f"Family({', '.join([repr(density), *options])})"

    @property
    def name(self) -> str:
        return self._model.name

    @property
    def params(self) -> tuple[str, ...]:
        """The names of the parameters."""
        return self._model.names


class Mixture:
    """A finite mixture family. Created by `mixture`."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def __repr__(self) -> str:
        return f"{self._model.name}({', '.join(self.params)})"

    @property
    def params(self) -> tuple[str, ...]:
        """The names of the parameters, including every mixing weight."""
        return self._model.parameter_map.names


def mixture(family: Any, k: int | None = None) -> Mixture:
    """A finite mixture of k components of one family, or of one component from each family in a list.

    Its parameters are the mixing weight `weight_1`, the first component's parameters with the suffix `_1`, `weight_2`,
    and so on. Different families keep the order listed. Components with the same family and fixed values are numbered
    in order of their medians.
    """
    is_family_list = isinstance(family, list | tuple)
    if is_family_list == (k is not None) or isinstance(k, str):
        raise ModelError("Give a family and a number of components, as in mixture('normal', 2), or a list of families.")
    component_count = len(family) if k is None else k
    if not isinstance(component_count, numbers.Integral) or not 1 <= component_count <= MAX_COMPONENTS:
        raise ModelError(f"A mixture has from 1 to {MAX_COMPONENTS} components, not {component_count!r}.")
    models = [resolve_model(component) for component in family] if k is None else [resolve_model(family)] * k
    components = [model.family for model in models if model.family]
    if len(components) < component_count:
        raise ModelError("A mixture's components must be built-in or typed families.")
    if len({(model.support.is_discrete, model.support.is_circular) for model in models}) > 1:
        raise ModelError("A mixture's components must be all for counts, all for angles, or all for other numbers.")
    return Mixture(build_mixture_model(*components) if component_count > 1 else models[0])


def distribution(family: Any, /, **params: float) -> Distribution:
    """A family at given parameter values, as in `distribution("weibull", shape=2, scale=100)`."""
    model, values = parse_all_parameters(resolve_model(family), params, "The call")
    user_model_checks.require_densities(model, values)
    return Distribution(model, values)


def resolve_model(family: Any) -> Model:
    """The `Model` that a public `family` argument denotes."""
    if isinstance(family, str) and "+" in family:
        raise ModelError(f"There is no family {family[:60]!r}. For a sum of families, give mixture() a list of them.")
    if isinstance(family, str):
        return build_family_model(catalogue.find_family(family))
    if isinstance(family, Family | Mixture):
        return family._model
    if any(base.__module__.startswith("scipy.stats") for base in type(family).__mro__):
        return build_scipy_model(family)
    raise ModelError(
        "The family comes first, as in fit('weibull', x): a name, a Family, a mixture or a scipy.stats distribution. "
        f"Got a {type(family).__name__}."
    )
