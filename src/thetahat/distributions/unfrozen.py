"""The moments of SciPy's distributions without freezing them, which builds docstrings and takes a millisecond."""

import functools
from typing import Any


class BoundDistribution:
    """The moments of a frozen distribution, by calls to the shared instance `dist`."""

    def __init__(self, dist: Any, *arguments: Any, **keywords: Any) -> None:
        self.dist = dist
        self._arguments, self._keywords = arguments, keywords

    def stats(self, moments: str) -> Any:
        return self.dist.stats(*self._arguments, **self._keywords, moments=moments)


class _MirroredDistribution:
    """The moments of -X."""

    def __init__(self, base: BoundDistribution) -> None:
        self._base, self.dist = base, base.dist

    def stats(self, moments: str) -> Any:
        return [(-1 if moment in "ms" else 1) * self._base.stats(moment) for moment in moments]


class _Namespace:
    """The argument of a family's `scipy_factory` with which it returns a `BoundDistribution`."""

    build_mirrored = _MirroredDistribution

    def __getattr__(self, name: str) -> Any:
        from thetahat.family.catalogue import scipy_adapters  # Loads scipy.stats.

        member = getattr(scipy_adapters, name)
        return functools.partial(BoundDistribution, member) if hasattr(member, "freeze") else member


UNFROZEN_STATS = _Namespace()
