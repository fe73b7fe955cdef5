"""Numerical instances of a model at a few typical parameter values, on which derived formulas are checked."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.numeric import evaluate_array, evaluate_scalar
from thetahat.derivation.algebra.quadrature import QuadratureRule, build_quadrature_rule
from thetahat.derivation.algebra.statistics import Expression
from thetahat.derivation.expectations.breakpoints import find_breakpoints

_SAMPLE_SIZES = (9, 25, 41)  # One for each test point.
# Parameter values, for a half-line, a finite interval and the real line.
_DISTANCES_FROM_BOUND = (1.7, 2.6, 3.3, 0.8, 1.3)
_INTERVAL_FRACTIONS = (0.35, 0.6, 0.25, 0.8, 0.45)
_UNBOUNDED_VALUES = (0.6, -0.3, 0.25, -0.15, 0.4)
_INTEGER_DISTANCE_SCALE = 4

_MAX_DISCRETE_WIDTH = 4000
_MIN_NODE_MASS = 1e-200
_TOTAL_MASS_TOLERANCE = 1e-8
_SAMPLED_QUANTILE_RANGE = (0.002, 0.998)


class TestPoint(NamedTuple):
    """Parameter values, with a quadrature rule for the distribution and a sample drawn from it."""

    params: dict[Expression, float]  # Includes the sample sizes.
    nodes: Floats
    masses: Floats
    params_and_sample: dict[Expression, Any]

    def compute_expectation(self, term: Expression, x: Expression) -> float:
        """Return NaN unless the nodes at which `term` is finite carry all the mass."""
        values = np.broadcast_to(evaluate_array(term, {**self.params, x: self.nodes}), self.nodes.shape)
        finite_mask = np.isfinite(values)
        if abs(self.masses[finite_mask].sum() - 1) < _TOTAL_MASS_TOLERANCE:
            return float(values[finite_mask] @ self.masses[finite_mask])
        return np.nan


@lru_cache(maxsize=16)
def build_test_points(model: SymbolicModel) -> tuple[TestPoint, ...]:
    """Omit any point at which the density cannot be evaluated."""
    test_points = []
    for point_index, sample_size in enumerate(_SAMPLE_SIZES):
        sizes = dict.fromkeys((model.n, *model.extra_sample_sizes), float(sample_size))
        params = _choose_param_values(model, point_index) | sizes
        nodes, weights = _build_support_rule(model, params)
        with np.errstate(all="ignore"):
            masses = weights * np.exp(evaluate_array(model.log_density, {**params, model.x: nodes}))
        valid_mask = np.isfinite(masses) & (masses > _MIN_NODE_MASS)
        nodes, masses = nodes[valid_mask], masses[valid_mask]
        if len(nodes):
            # Inverse transform sampling.
            cdf = np.cumsum(masses) / masses.sum()
            uniforms = np.random.default_rng(point_index).uniform(*_SAMPLED_QUANTILE_RANGE, sample_size)
            sample = nodes[np.searchsorted(cdf, uniforms)] if model.is_discrete else np.interp(uniforms, cdf, nodes)
            test_points.append(TestPoint(params, nodes, masses, {**params, model.x: sample}))
    return tuple(test_points)


def _choose_param_values(model: SymbolicModel, point_index: int) -> dict[Expression, float]:
    params: dict[Expression, float] = {}
    for param_index, (param, limits) in enumerate(model.density.params):
        lower, upper = (evaluate_scalar(end, params) for end in (limits.lower, limits.upper))
        table_index = (point_index + 2 * param_index) % len(_DISTANCES_FROM_BOUND)
        distance = _DISTANCES_FROM_BOUND[table_index]
        if limits.is_integer:
            distance *= _INTEGER_DISTANCE_SCALE
        if np.isfinite(lower) and np.isfinite(upper):
            value = lower + _INTERVAL_FRACTIONS[table_index] * (upper - lower)
        elif np.isfinite(lower):
            value = lower + distance
        elif np.isfinite(upper):
            value = upper - distance
        else:
            value = _UNBOUNDED_VALUES[table_index]
        params[param] = float(round(value)) if limits.is_integer else value
    return params


def _build_support_rule(model: SymbolicModel, params: dict[Expression, float]) -> QuadratureRule:
    lower, upper = (evaluate_scalar(end, params) for end in (model.support.lower, model.support.upper))
    if model.is_discrete:
        first_node = lower if np.isfinite(lower) else min(upper - _MAX_DISCRETE_WIDTH, -_MAX_DISCRETE_WIDTH / 2)
        nodes = np.arange(first_node, min(upper, first_node + _MAX_DISCRETE_WIDTH) + 1)
        return QuadratureRule(nodes, np.ones_like(nodes))
    breakpoints = [evaluate_scalar(point, params) for point in find_breakpoints(model, model.density.formula)]
    return build_quadrature_rule(lower, upper, breakpoints)
