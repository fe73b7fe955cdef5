"""A compiled distribution with no SciPy equivalent, such as a typed density. Draws and moments come from quantiles."""

import functools
import math
from typing import Any

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.errors import ModelError
from thetahat.distributions import probabilities
from thetahat.distributions.compiled_distribution import CompiledDistribution
from thetahat.distributions.quadrature_rules import MAX_QUANTILE, QuadratureRule

_INTERPOLATION_LOG_ODDS = 2 * np.sinh(np.linspace(-3.8, 3.8, 4001))
_INTERPOLATION_TOLERANCE = 1e-5  # In log-odds.

_PANEL_NODES, _PANEL_WEIGHTS = np.polynomial.legendre.leggauss(16)
_MAX_ENUMERATED_COUNTS = 2**15  # In one panel.
_NEGLIGIBLE_MASS = 1e-17
# The width of an end of the support, relative to the narrowest breakpoint and to the end itself. Next to a pole away
# from zero, the rounding of x would make a shorter panel inaccurate.
_END_WIDTH_PER_BREAKPOINT_WIDTH = 2.0**-24
_MIN_RELATIVE_END_WIDTH = 2.0**-6
_MIN_WIDTH_PER_EXTENT = 1e-100
_HALVINGS_BELOW_WIDTH = 16  # The shortest panel at a breakpoint is its width, halved this many times.
_MAX_LOG2_DISTANCE = 500
_LOG_UNDERFLOW = -745
# These limits keep each panel's sum positive and finite, where a node rounds to a zero or a pole of the density.
_RELATIVE_LOG_WEIGHT_LIMITS = (-700, 50)


class TypedDistribution(CompiledDistribution):
    @functools.cached_property
    def may_be_multimodal(self) -> bool:
        """If so, the quantile function may be too steep between modes to interpolate or integrate.

        A unimodal term has up to two breakpoints: its mode in x, and its mode in the log or logit of x. The
        density has no minimum between those.
        """
        family = self.parameterization
        if not family.user_definition:
            return False
        if len(family.log_terms) > 1 or len(points := self._breakpoints.points) > 2:
            return True
        return len(points) == 2 and self.log_density(points.mean(keepdims=True))[0] < self.log_density(points).min()

    def log_tail(self, x: Floats, upper: bool) -> Floats:
        log_tails = super().log_tail(x, upper)
        family = self.parameterization
        if not family.log_sf and (np.isnan(log_tails) & ~np.isnan(x)).any():
            raise ModelError(f"The CDF of {family.name} could not be computed reliably at these parameters.")
        return log_tails

    def quantile(self, levels: Floats) -> Floats:
        x = super().quantile(levels)
        self.log_tail(x[:1], upper=False)  # Raises if the CDF that was inverted is unreliable.
        return x

    # Inverse transform sampling

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        log_odds = rng.logistic(size=size)
        if self.parameterization.support.is_discrete:
            return self._look_up_quantiles(log_odds)
        return self._clip_to_open_support(self._interpolate_quantiles(log_odds))

    def _look_up_quantiles(self, log_odds: Floats) -> Floats:
        """Quantiles from a table of the likely counts, and by inversion beyond it."""
        counts = np.append(self._likely_counts[0] - 1, self._likely_counts)
        indices = np.searchsorted(self._compute_log_odds(counts), log_odds)
        x = counts[indices.clip(max=len(counts) - 1)]
        is_beyond_table = (indices == 0) | (indices == len(counts))
        x[is_beyond_table] = self.quantile_at_log_odds(log_odds[is_beyond_table])
        return np.asarray(x)

    def _interpolate_quantiles(self, log_odds: Floats) -> Floats:
        x: Floats = self._quantile_interpolant(log_odds)
        if self.may_be_multimodal:
            is_inexact = self._inexact_interval_mask[np.searchsorted(_INTERPOLATION_LOG_ODDS, log_odds)]
            x[is_inexact] = self.quantile_at_log_odds(log_odds[is_inexact])
        return x

    def _compute_log_odds(self, x: Floats) -> Floats:
        return self.log_tail(x, upper=False) - self.log_tail(x, upper=True)

    @functools.cached_property
    def _quantile_interpolant(self) -> Any:
        from scipy.interpolate import PchipInterpolator

        quantiles = np.maximum.accumulate(self.quantile_at_log_odds(_INTERPOLATION_LOG_ODDS))
        return PchipInterpolator(_INTERPOLATION_LOG_ODDS, quantiles.clip(-MAX_QUANTILE, MAX_QUANTILE))

    @functools.cached_property
    def _inexact_interval_mask(self) -> Numbers:
        """The intervals of the interpolant whose midpoints the CDF does not confirm, and the two beyond its range."""
        midpoints = (_INTERPOLATION_LOG_ODDS[1:] + _INTERPOLATION_LOG_ODDS[:-1]) / 2
        errors = np.abs(self._compute_log_odds(self._quantile_interpolant(midpoints)) - midpoints)
        return np.concatenate([[True], ~(errors < _INTERPOLATION_TOLERANCE), [True]])

    # Expectations

    def mean(self) -> float:
        median = self.quantile_at_log_odds(np.zeros(1)).item()
        return median + self.compute_moment(1, median)

    def var(self) -> float:
        mean = self.mean()
        return self.compute_moment(2, mean) if math.isfinite(mean) else abs(mean)

    def build_quadrature_rule(self, lower: float = -math.inf, upper: float = math.inf) -> QuadratureRule:
        """With several modes: Gauss-Legendre panels in x, each scaled to its probability."""
        edges = self._list_panel_edges(lower, upper) if self.may_be_multimodal else np.empty(0)
        if len(edges) < 2:
            return super().build_quadrature_rule(lower, upper)
        bounds = np.append(lower, edges), np.append(edges, upper)
        trials = np.full(len(edges) + 1, math.inf)
        derivatives = probabilities.compute_interval_derivatives(self.parameterization, self._theta, bounds, trials)
        lower_tail_mass, *panel_masses, upper_tail_mass = np.exp(derivatives[:, 0])
        rules = [self._build_panel_rule(edges, np.array(panel_masses))]
        if lower_tail_mass > _NEGLIGIBLE_MASS:
            rules.insert(0, self._build_quantile_rule(lower, edges[0]))
        if upper_tail_mass > _NEGLIGIBLE_MASS:
            rules.append(self._build_quantile_rule(edges[-1], upper))
        x, weights = np.hstack(rules)
        return QuadratureRule(self._clip_to_open_support(x[weights > 0]), weights[weights > 0])

    @functools.cached_property
    def _breakpoints(self) -> probabilities.Breakpoints:
        return probabilities.find_breakpoints(self.parameterization, self._theta)

    def _list_panel_edges(self, lower: float, upper: float) -> Floats:
        """Edges at doubling distances from each breakpoint and finite end, and in the tails until underflow."""
        points, widths, tail_start = self._breakpoints
        support_lower, support_upper = self.support_bounds
        ends = [end for end in self.support_bounds if math.isfinite(end)]
        min_end_width = _END_WIDTH_PER_BREAKPOINT_WIDTH * widths.min() if ends else 0.0
        end_widths = [max(min_end_width, _MIN_RELATIVE_END_WIDTH * abs(end)) for end in ends]
        extent = max(tail_start, float(np.ptp([*points, *ends])))

        edge_arrays = [points, np.array(ends)]
        for origin, width in zip([*points, *ends], [*widths, *end_widths], strict=True):
            min_log2_distance = np.log2(max(width, _MIN_WIDTH_PER_EXTENT * extent)) - _HALVINGS_BELOW_WIDTH
            distances = 2.0 ** np.arange(min_log2_distance, np.log2(extent) + 1)
            edge_arrays += [origin - distances, origin + distances]
        distances = 2.0 ** np.arange(np.log2(extent) + 1, _MAX_LOG2_DISTANCE)
        for tail_edges in (points[0] - distances, points[-1] + distances):
            has_mass = self.log_density(np.floor(tail_edges)) + np.log(distances) > _LOG_UNDERFLOW
            edge_arrays.append(tail_edges[: 1 + np.cumprod(has_mass).sum()])

        edges = np.concatenate(edge_arrays)
        if self.parameterization.support.is_discrete:  # A panel excludes its lower edge.
            edges = np.append(edges, edges.min() - 1)
            return np.unique(np.floor(edges.clip(max(lower, support_lower - 1), min(upper, support_upper))))
        return np.unique(edges.clip(max(lower, support_lower), min(upper, support_upper)))

    def _build_panel_rule(self, edges: Floats, masses: Floats) -> QuadratureRule:
        """Points between consecutive `edges`, with weights that sum to `masses`. Short ranges of counts are listed."""
        has_mass = masses > 0
        starts = edges[:-1][has_mass]
        lengths = np.diff(edges)[has_mass]
        masses = masses[has_mass]
        x = (starts[:, None] + lengths[:, None] * (1 + _PANEL_NODES) / 2).ravel()
        weights = np.outer(lengths, _PANEL_WEIGHTS).ravel()
        panel_indices = np.arange(len(starts)).repeat(len(_PANEL_NODES))
        if self.parameterization.support.is_discrete:
            sizes = np.where(lengths <= _MAX_ENUMERATED_COUNTS, lengths, 0).astype(np.int64)
            is_in_long_panel = sizes[panel_indices] == 0
            enumerated_counts = [start + np.arange(1, size + 1) for start, size in zip(starts, sizes, strict=True)]
            x = np.concatenate([np.ceil(x[is_in_long_panel]), *enumerated_counts])
            weights = np.append(weights[is_in_long_panel], np.ones(sizes.sum()))
            panel_indices = np.append(panel_indices[is_in_long_panel], np.arange(len(starts)).repeat(sizes))
        relative_log_weights = self.log_density(x) + np.log(weights) - np.log(masses)[panel_indices]
        weights = np.exp(relative_log_weights.clip(*_RELATIVE_LOG_WEIGHT_LIMITS))
        weights = weights / np.bincount(panel_indices, weights)[panel_indices] * masses[panel_indices]
        order = np.argsort(x, kind="stable")
        return QuadratureRule(x[order], weights[order])
