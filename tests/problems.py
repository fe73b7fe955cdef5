"""Random fitting problems over every family, with a log-likelihood computed by SciPy alone.

The benchmarks use this module too, against any checkout, so it uses only the public API.
"""

import functools
import math
import warnings
import zlib
from dataclasses import dataclass, field

import numpy as np
from scipy import stats

import thetahat as th

FAMILIES = th.families()
_OTHER_REAL_PARAMETERS = {("skew_normal", "shape"), ("gev", "shape"), ("genpareto", "shape"), ("johnson_su", "a")}
DESIGNS = ("complete", "right", "heavy right", "left", "binned", "mixed", "truncated", "late entry")
_DESIGN_PROBABILITIES = (0.3, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1)
_MIN_ROWS, _MAX_ROWS = 5, 10_000
_QUANTILE_SAMPLE_SIZE = 200


def draw_parameters(family, rng, wild=True):
    """Random parameters by name.

    With `wild`, shapes span two or three decades, scales range from 1e-9 to 1e12 and locations may be far from 0.
    Otherwise all values are moderate. Seeded problems depend on the order of every draw here, whatever `family` is.
    """

    def draw_log_uniform(low, high):
        return _draw_log_uniform(rng, low, high)

    def draw_shape(low, high):
        return draw_log_uniform(low, high) if wild else draw_log_uniform(max(low, 1.5), max(min(high, 5), 1.6))

    def draw_probability():
        return rng.uniform(0.02, 0.98) if wild else rng.uniform(0.2, 0.7)

    scale = draw_log_uniform(1e-9, 1e12) if wild and rng.random() < 0.3 else draw_log_uniform(0.3, 30)
    loc = scale * rng.normal() * (draw_log_uniform(1, 1e6) if wild else 1)
    tail_index = rng.uniform(-0.6, 1.2) if wild else rng.uniform(-0.2, 0.3)
    trials = int(draw_log_uniform(3, 200))
    gamma_shape = draw_shape(0.1, 300)
    offset = 0 if wild else 1
    values_by_family = {
        "normal": (loc, scale),
        "logistic": (loc, scale),
        "laplace": (loc, scale),
        "cauchy": (loc, scale),
        "gumbel": (loc, scale),
        "student_t": (draw_shape(0.5, 60), loc, scale),
        "skew_normal": (loc, scale, rng.choice([-1, 1]) * draw_shape(0.3, 15)),
        "johnson_su": (rng.normal(), draw_shape(0.4, 4) if wild else 1.0, loc, scale),
        "gev": (loc, scale, tail_index),
        "genpareto": (scale, tail_index),
        "frechet": (draw_shape(0.3, 30), scale),
        "exponential": (1 / scale,),
        "pareto": (draw_shape(0.3, 30), scale),
        "gamma": (gamma_shape, 1 / scale),
        "weibull": (draw_shape(0.2, 50), scale),
        "lognormal": (math.log(scale), 1 / draw_shape(0.2, 50)),
        "loglogistic": (draw_shape(0.3, 30), scale),
        "rayleigh": (scale,),
        "half_normal": (scale,),
        "inverse_gaussian": (scale, scale * draw_shape(0.05, 100)),
        "inverse_gamma": (draw_shape(0.3, 100), scale),
        "lomax": (draw_shape(0.3, 20), scale),
        "burr": (draw_shape(0.5, 10), draw_shape(0.3, 8), scale),
        "gompertz": (1 / scale, 1 / scale / draw_shape(0.2, 1000)),
        "nakagami": (draw_shape(0.3, 50), scale**2),
        "rice": (scale * draw_shape(0.2, 30), scale),
        "birnbaum_saunders": (1 / draw_shape(0.3, 20), scale),
        "weibull3": (draw_shape(0.7, 10) + offset, scale, loc),
        "gamma3": (draw_shape(0.7, 40) + offset, 1 / scale, loc),
        "lognormal3": (math.log(scale), 1 / draw_shape(0.5, 8), loc),
        "uniform": (loc, loc + scale),
        "beta": (draw_shape(0.3, 200), draw_shape(0.4, 200)),
        "kumaraswamy": (draw_shape(0.3, 20), draw_shape(0.4, 50)),
        "von_mises": (rng.uniform(-math.pi, math.pi), draw_shape(0.1, 300)),
        "bernoulli": (draw_probability(),),
        "binomial": (trials, draw_probability()),
        "poisson": (draw_shape(0.1, 1e4),),
        "geometric": (draw_probability(),),
        "geometric_failures": (draw_probability(),),
        "logseries": (draw_probability(),),
        "negative_binomial": (draw_shape(0.3, 300), draw_shape(0.2, 50)),
        "beta_binomial": (trials, draw_shape(0.3, 30), draw_shape(0.3, 30)),
        "zero_inflated_poisson": (draw_shape(0.5, 50), draw_probability() * 0.8),
        "zero_inflated_negative_binomial": (
            draw_shape(1, 50) + 3 * offset,
            draw_shape(0.5, 20),
            draw_probability() * 0.8,
        ),
        "zipf": (1 + draw_shape(0.6, 4),),
    }
    if family in values_by_family:
        values = values_by_family[family]
    else:
        values = [
            draw_probability() if upper == 1 else draw_shape(0.5, 20) for _, upper in get_domains(family).values()
        ]
    return dict(zip(FAMILIES[family].params, values, strict=True))


def _draw_log_uniform(rng, low, high):
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def get_domains(family):
    """The lower and upper bound of each estimated parameter."""

    def get_domain(name):
        if name in ("mu", "loc", "lower", "upper") or (family, name) in _OTHER_REAL_PARAMETERS:
            return -math.inf, math.inf
        return {"p": (0, 1), "zero": (0, 1), "exponent": (1, math.inf)}.get(name, (0, math.inf))

    return {name: get_domain(name) for name in FAMILIES[family].params if name != "trials"}


def reference(family, params):
    """The frozen SciPy distribution of `family` at `params`."""
    if family == "von_mises":  # Its `to_scipy()` is computed by thetahat, and so is not independent.
        return stats.vonmises(params["kappa"], params["mu"])
    return th.distribution(family, **params).to_scipy()


@dataclass
class Problem:
    """A sample and the parameters that generated it.

    `lower` and `upper` are each row's censoring bounds, and are equal for an exact value. `window` holds the truncation
    bounds, as numbers or as arrays. `design` is one of `DESIGNS`.
    """

    family: str
    design: str
    truth: dict
    lower: np.ndarray
    upper: np.ndarray
    window: tuple | None = None
    fixed: dict = field(default_factory=dict)

    def fit(self):
        is_complete = (self.lower == self.upper).all()
        x = self.lower if is_complete else th.censored(self.lower, self.upper)
        return th.fit(self.family, x, truncate=self.window, fixed=self.fixed or None)

    def likelihood(self):
        return th.likelihood(self.family, th.censored(self.lower, self.upper), truncate=self.window, fixed=self.fixed)

    def loglik(self, params):
        """The log-likelihood computed by SciPy, or minus infinity if it is not finite."""
        (values, value_counts), (intervals, interval_counts), (bounds, bound_counts) = self._frequency_tables
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            try:
                distribution = reference(self.family, params)
            except th.ModelError:  # A parameter is outside its domain.
                return -math.inf
            log_density = distribution.logpmf if _is_discrete(distribution) else distribution.logpdf
            total = value_counts @ log_density(values)
            total += interval_counts @ _compute_log_probabilities(self.family, distribution, intervals)
            if self.window:
                total -= bound_counts @ _compute_log_probabilities(self.family, distribution, bounds)
        return float(total) if np.isfinite(total) else -math.inf

    @functools.cached_property
    def _frequency_tables(self):
        """The distinct exact values, censoring intervals and truncation bounds, each with their counts."""
        is_exact = self.lower == self.upper
        truncation_bounds = self.window or (-math.inf, math.inf)
        truncation_lower, truncation_upper = (np.broadcast_to(bound, len(is_exact)) for bound in truncation_bounds)
        interval_lower = np.maximum(self.lower, truncation_lower)[~is_exact]
        interval_upper = np.minimum(self.upper, truncation_upper)[~is_exact]
        return (
            np.unique(self.lower[is_exact], return_counts=True),
            _count_distinct_intervals(interval_lower, interval_upper),
            _count_distinct_intervals(truncation_lower, truncation_upper),
        )


def _count_distinct_intervals(lower, upper):
    return np.unique(np.column_stack([lower, upper]), axis=0, return_counts=True)


def _is_discrete(distribution):
    return isinstance(distribution.dist, stats.rv_discrete)


def _compute_log_probabilities(family, distribution, intervals):
    """log P(lower < X <= upper) for each row of `intervals`."""
    if not len(intervals):
        return np.empty(0)
    is_circular = family == "von_mises"
    lower, upper = np.clip(intervals, -math.pi, math.pi).T if is_circular else intervals.T
    cdf_at_lower = distribution.cdf(lower)
    probabilities = distribution.cdf(upper) - cdf_at_lower
    # The survival function avoids cancellation in the upper tail. SciPy's von Mises CDF is not bounded by 1.
    in_upper_tail = cdf_at_lower > 0.5
    if in_upper_tail.any() and not is_circular:
        probabilities[in_upper_tail] = distribution.sf(lower[in_upper_tail]) - distribution.sf(upper[in_upper_tail])
    return np.log(probabilities)


def compute_seed(family, index):
    """The seed of a family's problem number `index`. It does not depend on which other families exist."""
    return zlib.crc32(family.encode()) << 32 | index


def draw_problem(seed, family, design=None, n=None, wild=True):
    """A `Problem` of at most `n` rows. `design` and `n` default to random. `draw_parameters` explains `wild`."""
    rng = np.random.default_rng(seed)
    design = design or str(rng.choice(DESIGNS, p=_DESIGN_PROBABILITIES))
    n = n or round(_draw_log_uniform(rng, _MIN_ROWS, _MAX_ROWS))
    truth = draw_parameters(family, rng, wild)
    sampler = _Sampler(family, truth, rng)
    x = sampler.draw_values(n)
    truncation_bounds = None
    if design in ("truncated", "late entry"):
        x, truncation_bounds = _draw_truncated_sample(sampler, design, n)
        if x is None:
            return draw_problem(seed + 2**64, family, design, n, wild)
    lower, upper = _draw_censoring_bounds(sampler, design, x, truncation_bounds, wild)
    fixed_values = {"trials": truth["trials"]} if "trials" in truth else {}
    return Problem(family, design, truth, lower, upper, truncation_bounds, fixed_values)


class _Sampler:
    """Draws values from one distribution, and censoring or truncation bounds from its empirical quantiles."""

    def __init__(self, family, params, rng):
        self.rng = rng
        self._family = family
        self._distribution = reference(family, params)
        self._quantiles = np.sort(self.draw_values(_QUANTILE_SAMPLE_SIZE))

    def draw_values(self, size):
        values = np.asarray(self._distribution.rvs(size=size, random_state=self.rng), float)
        if self._family == "von_mises":
            return (values + math.pi) % math.tau - math.pi
        lower, upper = self._distribution.support()
        if _is_discrete(self._distribution) or lower != 0:
            return values
        # A draw can round to an open end of the support.
        return np.clip(values, 1e-300, 1 - 2e-16 if upper == 1 else math.inf)

    def draw_quantiles(self, min_probability, max_probability, size=None):
        probabilities = np.asarray(self.rng.uniform(min_probability, max_probability, size))
        return self._quantiles[(probabilities * _QUANTILE_SAMPLE_SIZE).astype(int)]


def _draw_truncated_sample(sampler, design, n):
    """At most `n` values by rejection sampling, and their truncation bounds. Both are None if too few are accepted."""
    x = sampler.draw_values(6 * n)
    if design == "late entry":
        lower = sampler.draw_quantiles(0, 0.6, len(x))
        upper = np.full(len(x), math.inf)
    else:
        candidate_bounds = [
            (sampler.draw_quantiles(0.05, 0.7), math.inf),
            (-math.inf, sampler.draw_quantiles(0.4, 0.95)),
            (sampler.draw_quantiles(0.05, 0.3), sampler.draw_quantiles(0.7, 0.95)),
        ]
        lower, upper = (np.full(len(x), bound) for bound in candidate_bounds[sampler.rng.integers(3)])
    accepted_indices = np.flatnonzero((lower < x) & (x <= upper))[:n]
    if len(accepted_indices) < _MIN_ROWS:
        return None, None
    if design == "late entry":
        return x[accepted_indices], (lower[accepted_indices], upper[accepted_indices])
    return x[accepted_indices], (lower[0], upper[0])


def _draw_censoring_bounds(sampler, design, x, truncation_bounds, wild):
    """The lower and upper bound of each value of `x` after the censoring that `design` specifies."""
    rng = sampler.rng
    lower, upper = x.copy(), x.copy()

    def censor_right(limits):
        is_censored = x > limits
        lower[is_censored] = np.broadcast_to(limits, len(x))[is_censored]
        upper[is_censored] = math.inf

    def censor_left(limits):
        is_censored = x <= limits
        lower[is_censored] = -math.inf
        upper[is_censored] = np.broadcast_to(limits, len(x))[is_censored]

    def censor_to_bins(row_indices):
        inner_edges = np.unique(sampler.draw_quantiles(0.02, 0.98, rng.integers(4, 20)))
        bin_edges = np.concatenate([[-math.inf], inner_edges, [math.inf]])
        bin_indices = np.searchsorted(bin_edges, x[row_indices])
        lower[row_indices] = bin_edges[bin_indices - 1]
        upper[row_indices] = bin_edges[bin_indices]

    if design == "right":
        censor_right(sampler.draw_quantiles(0.1, 1, len(x)))
    elif design == "heavy right":
        censor_right(sampler.draw_quantiles(0.01, 0.2) if wild else sampler.draw_quantiles(0.4, 0.5))
    elif design == "left":
        detection_limits = sampler.draw_quantiles(0.05, 0.7, 3)
        censor_left(detection_limits[rng.integers(3, size=len(x))])
    elif design == "binned":
        censor_to_bins(np.arange(len(x)))
    elif design == "mixed":
        censor_right(sampler.draw_quantiles(0.6, 1, len(x)))
        censor_left(sampler.draw_quantiles(0, 0.3))
        censor_to_bins(np.flatnonzero(rng.random(len(x)) < 0.3))
    elif design == "late entry":
        censor_right(np.maximum(sampler.draw_quantiles(0.7, 1, len(x)), truncation_bounds[0]))
    return lower, upper
