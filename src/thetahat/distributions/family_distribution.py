"""Choose the class of a family's distribution."""

from collections.abc import Mapping

from thetahat.distributions.compiled_distribution import CompiledDistribution
from thetahat.distributions.typed_distribution import TypedDistribution
from thetahat.family.declaration import Family


def build_family_distribution(family: Family, params: Mapping[str, float]) -> CompiledDistribution:
    """`params` includes the number of trials, if the family has one."""
    return CompiledDistribution(family, params) if family.scipy_factory else TypedDistribution(family, params)
