"""The moments that a typed formula gives at any parameters, including those outside their declared ranges."""

import math
from collections.abc import Callable

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.distributions.distribution import name_parameters
from thetahat.distributions.family_distribution import build_family_distribution
from thetahat.family.declaration import Family

_MIN_NODE_WEIGHT = 1e-100  # At a node with less, the formula may overflow or be 0/0.
_MAX_CHUNK_SIZE = 10**6  # Parameter vectors times nodes, which bounds memory.
_AGREEMENT_TOLERANCE = 1e-8  # Between the two rules, relative to the absolute moments.


def build_formula_moments(family: Family, references: Floats) -> Callable[[Floats, int], Floats] | None:
    """The counterpart of `Model.compute_moments`. None unless `family` is typed and has a fixed support.

    The kernels assume valid parameters, so the formula itself is integrated, even where it is negative. The quadrature
    rules are those of the distributions at the two rows of `references`, and a moment is NaN unless they agree.
    """
    density = family.density
    if density is None or density.support.lower.free_symbols or density.support.upper.free_symbols:
        return None
    import sympy

    symbols = {symbol.name: symbol for symbol, _ in density.params}
    # The rules normalise the formula themselves.
    unnormalized = density.formula.xreplace(dict.fromkeys(density.formula.atoms(sympy.Integral, sympy.Sum), 1))
    formula = sympy.lambdify([density.x, *map(symbols.get, family.params)], unnormalized, ["scipy", "numpy"])
    rules = []
    for theta in references:
        x, weights = build_family_distribution(family, name_parameters(family, theta, math.inf)).build_quadrature_rule()
        rules.append((x[weights > _MIN_NODE_WEIGHT], weights[weights > _MIN_NODE_WEIGHT], theta))

    def integrate(
        theta: Floats, max_order: int, x: Floats, weights: Floats, reference: Floats
    ) -> tuple[Floats, Floats]:
        reference_values = formula(x, *reference) * np.ones(len(x))
        is_valid = np.isfinite(reference_values) & (reference_values > 0)
        x = x[is_valid]
        masses = formula(x, *theta.T[:, :, None]) * weights[is_valid] / reference_values[is_valid]
        masses /= masses.sum(axis=1, keepdims=True)
        mean = masses @ x
        terms = np.array([masses * x, *(masses * (x - mean[:, None]) ** order for order in range(2, max_order + 1))])
        return terms.sum(axis=2), np.abs(terms).sum(axis=2)

    def integrate_twice(theta: Floats, max_order: int) -> Floats:
        with np.errstate(all="ignore"):
            (first, magnitudes), (second, _) = (integrate(theta, max_order, *rule) for rule in rules)
            return np.where(np.abs(first - second) <= _AGREEMENT_TOLERANCE * magnitudes, first, math.nan)

    def compute_moments(theta: Floats, max_order: int) -> Floats:
        chunks = np.array_split(theta, 1 + len(theta) * len(rules[0][0]) // _MAX_CHUNK_SIZE)
        return np.hstack([integrate_twice(chunk, max_order) for chunk in chunks])

    return compute_moments
