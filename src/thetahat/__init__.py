"""Maximum likelihood estimation: fast, verified and explained.

Start with `fit`, which is defined in `thetahat.api.fitting`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from thetahat import datasets
from thetahat.api.listing import families
from thetahat.core.errors import ConvergenceError, DataError, Error, ModelError, NoMaximumError

if TYPE_CHECKING:
    from thetahat.api.derivation import Derivation, derive
    from thetahat.api.distribution import Distribution
    from thetahat.api.family import Family, Mixture, distribution, mixture
    from thetahat.api.fitting import censored, fit, from_json, likelihood, lrtest
    from thetahat.api.groups import fit_groups
    from thetahat.api.maximization import maximize
    from thetahat.api.moments import MomentFit, moments
    from thetahat.api.quantities import Estimate
    from thetahat.api.ranking import Ranking, compare
    from thetahat.api.results import Fit, Likelihood
    from thetahat.api.simulation import Study, simulate

__version__ = "0.1.0"
__all__ = [
    "ConvergenceError",
    "DataError",
    "Derivation",
    "Distribution",
    "Error",
    "Estimate",
    "Family",
    "Fit",
    "Likelihood",
    "Mixture",
    "ModelError",
    "MomentFit",
    "NoMaximumError",
    "Ranking",
    "Study",
    "censored",
    "compare",
    "datasets",
    "derive",
    "distribution",
    "families",
    "fit",
    "fit_groups",
    "from_json",
    "likelihood",
    "lrtest",
    "maximize",
    "mixture",
    "moments",
    "simulate",
]

# The modules of `thetahat.api` load Numba. They are imported on first use, so that `thetahat --help` starts quickly.
_NAMES_BY_MODULE = {
    "derivation": ("Derivation", "derive"),
    "distribution": ("Distribution",),
    "family": ("Family", "Mixture", "distribution", "mixture"),
    "fitting": ("censored", "fit", "from_json", "likelihood", "lrtest"),
    "groups": ("fit_groups",),
    "maximization": ("maximize",),
    "moments": ("MomentFit", "moments"),
    "quantities": ("Estimate",),
    "ranking": ("Ranking", "compare"),
    "results": ("Fit", "Likelihood"),
    "simulation": ("Study", "simulate"),
}
_MODULE_BY_NAME = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'thetahat' has no attribute {name!r}")
    module = importlib.import_module(f"thetahat.api.{_MODULE_BY_NAME[name]}")
    globals()[name] = getattr(module, name)  # Later lookups bypass this function.
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
