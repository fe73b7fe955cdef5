"""The parametric bootstrap: refits of replicates that are drawn from the fit and observed as the data were."""

import math
from collections.abc import Callable, Mapping
from statistics import NormalDist

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import DataError, ModelError
from thetahat.core.progress import ProgressBar
from thetahat.data.dataset import Dataset
from thetahat.estimation.batch.batch_fit import fit_batch
from thetahat.estimation.solution import Solution, Solutions
from thetahat.inference.quantities.delta_method import DeltaMethod
from thetahat.inference.resampling import replicates
from thetahat.inference.resampling.observation_design import ObservationDesign

_MAX_FAILURE_FRACTION = 0.1  # With more replicates that have no maximum, the rest are not representative.
_LARGE_LINK = 1e300  # Replaces non-finite replicates, so that percentiles can be interpolated.


class Bootstrap:
    """The parametric bootstrap of `solution`, which was fitted to `dataset` with `fixed_values`."""

    def __init__(self, solution: Solution, dataset: Dataset, fixed_values: Mapping[str, float]) -> None:
        self.solution = solution
        self.design = ObservationDesign(dataset, solution.model.support.is_discrete)
        self.distribution = solution.build_distribution(dataset.response.max_trials)
        self._fixed_values = fixed_values

    def compute_statistics(self, statistic: Callable[[Dataset, Solutions], Floats], reps: int, entropy: int) -> Floats:
        """A row of statistics for each replicate. `statistic` receives a block of replicates and their refits."""
        model, design = self.solution.model, self.design
        # A boundary fit is a poor starting point, so the model's own initial values are preferred to it.
        start = self.solution.theta if self.solution.status == "ok" or model.hints.initial_values is None else None

        def simulate_block(count: int, rng: np.random.Generator) -> Floats:
            samples = design.draw_replicates(self.distribution, count, rng)
            return statistic(samples, fit_batch(replicates.build_batch(model, samples, self._fixed_values), start))

        example = design.draw_replicates(self.distribution, 1, np.random.default_rng(0))
        is_vectorized = replicates.build_batch(model, example, self._fixed_values).is_vectorized
        with ProgressBar("Bootstrap", reps) as progress:
            blocks = replicates.map_blocks(
                simulate_block, reps, design.rows_per_replicate, is_vectorized, (entropy,), progress
            )
            return np.concatenate(list(blocks))

    def compute_estimates(self, reps: int, entropy: int) -> Floats:
        """A row of parameters for each replicate that has a maximum."""
        if self.solution.status == "boundary":
            raise ModelError("The bootstrap is not valid for a fit on a boundary. Use the profile likelihood interval.")
        theta = self.compute_statistics(lambda _, refits: refits.theta, reps, entropy)
        theta = np.asarray(theta[~np.isnan(theta).any(axis=1)])
        if len(theta) < (1 - _MAX_FAILURE_FRACTION) * reps:
            raise DataError(
                f"{reps - len(theta):,} of {reps:,} bootstrap samples have no maximum, so the rest would mislead. "
                "Use the profile likelihood interval."
            )
        return replicates.unwrap_angles(self.solution.model, theta, self.solution.theta)


def compute_bootstrap_interval(delta: DeltaMethod, theta: Floats, level: float) -> tuple[float, float]:
    """The bias-corrected percentile interval, from a row of `theta` for each replicate.

    A target without a standard error gets the basic (reflected) interval, because the replicates of an estimated end
    of the support all lie on one side of it.
    """
    target = delta.target
    estimate_link = target.compute_link(delta.theta[None]).item()
    if not math.isfinite(estimate_link):
        raise ModelError(
            f"{target.label} is at an end of its range, where the bootstrap fails. Use the profile likelihood interval."
        )
    links = np.nan_to_num(target.compute_link(theta), nan=_LARGE_LINK, posinf=_LARGE_LINK, neginf=-_LARGE_LINK)
    probabilities = [(1 - level) / 2, (1 + level) / 2]
    if math.isnan(delta.se):
        limits = 2 * estimate_link - np.quantile(links, probabilities[::-1], method="weibull")
    else:
        normal = NormalDist()
        # Ties count as half, and the fraction stays strictly between 0 and 1.
        fraction_below = ((links < estimate_link).sum() + (links <= estimate_link).sum() + 1) / (2 * len(links) + 2)
        median_bias = normal.inv_cdf(fraction_below)
        corrected = [normal.cdf(2 * median_bias + normal.inv_cdf(probability)) for probability in probabilities]
        limits = np.quantile(links, corrected, method="weibull")
    lower, upper = target.domain.inverse_link(limits)
    if target.is_integer:
        return float(np.ceil(lower)), float(np.ceil(upper))
    return float(lower), float(upper)


def correct_bias(solution: Solution, theta: Floats) -> dict[str, float]:
    """The estimates minus their bootstrap bias. It is subtracted on the link scale, so that they stay in range."""
    params = dict(solution.params)
    for (name, domain), mean in zip(solution.model.params.items(), theta.mean(axis=0).tolist(), strict=True):
        if name in solution.se:
            params[name] = float(domain.inverse_link(2 * domain.link(params[name]) - domain.link(mean)))
    return params
