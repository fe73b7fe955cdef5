"""Monte Carlo experiments: estimators applied to many samples from a known distribution."""

import contextlib
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import REAL
from thetahat.core.errors import Error, ModelError
from thetahat.core.progress import ProgressBar
from thetahat.estimation.batch.batch_fit import fit_batch
from thetahat.inference.moments.moment_estimator import MomentEstimator
from thetahat.inference.quantities import public_targets
from thetahat.inference.quantities.targets import Target
from thetahat.inference.resampling import observation_design, replicates
from thetahat.inference.simulation import coverage
from thetahat.inference.simulation.error_accumulator import ErrorAccumulator
from thetahat.inference.simulation.simulation_model import SimulationModel

Estimator = str | Callable[..., Any]  # "mle", "moments", or a user's function of one sample.

_MAX_EXAMPLE_SIZE = 50  # Of the sample that shows whether fits are vectorised.


class _TargetEstimates(NamedTuple):
    """One estimator's results for one target, with an entry for each sample."""

    estimates: Floats
    covered: Floats | None = None  # Whether each confidence interval contains the true value. Only for the MLE.


@dataclass(eq=False)
class Experiment:
    """A simulation study. `level` is that of the confidence intervals whose coverage it measures."""

    truth: SimulationModel
    targets: Sequence[Target]
    estimators: Mapping[str, Estimator]
    level: float

    def simulate_errors(
        self, n: int, reps: int, entropy: int, progress: ProgressBar
    ) -> dict[tuple[str, str], ErrorAccumulator]:
        """The errors over `reps` samples of size `n`, by estimator name and target label."""
        truth = self.truth
        accumulators = {
            (name, target.label): ErrorAccumulator(truth.compute_true_value(target))
            for name in self.estimators
            for target in self.targets
        }

        def simulate_block(count: int, rng: np.random.Generator) -> list[_TargetEstimates]:
            x = truth.distribution.draw(count * n, rng).reshape(count, n)
            return [result for estimator in self.estimators.values() for result in self._apply_estimator(estimator, x)]

        example = truth.distribution.draw(min(n, _MAX_EXAMPLE_SIZE), np.random.default_rng(0))
        is_vectorized = truth.build_batch(example[None]).is_vectorized
        is_thread_safe = not any(map(callable, self.estimators.values()))  # A user's function may not be.
        blocks = replicates.map_blocks(simulate_block, reps, n, is_vectorized, (entropy, n), progress, is_thread_safe)
        for results in blocks:
            for accumulator, result in zip(accumulators.values(), results, strict=True):
                accumulator.add_estimates(result.estimates, result.covered)
        return accumulators

    def compute_cramer_rao_bounds(self) -> dict[str, float]:
        return {target.label: self.truth.compute_cramer_rao_bound(target) for target in self.targets}

    def _apply_estimator(self, estimator: Estimator, x: Floats) -> list[_TargetEstimates]:
        """The results for each target. `x` has an uncensored sample in each row."""
        if callable(estimator):
            return self._estimate_by_function(estimator, x)
        if estimator == "moments":
            return self._estimate_by_moments(x)
        return self._estimate_by_maximum_likelihood(x)

    def _estimate_by_maximum_likelihood(self, x: Floats) -> list[_TargetEstimates]:
        truth, model = self.truth, self.truth.model
        batch = truth.build_batch(x)
        solutions = fit_batch(batch, truth.theta if truth.is_interior else None)
        public_names = model.parameter_map.names  # Those of a mixture include its last weight.
        theta = solutions.params[:, [public_names.index(name) for name in model.params]]
        theta = replicates.unwrap_angles(model, theta, truth.theta)
        return [
            _TargetEstimates(
                self._evaluate_target(target, theta, solutions.theta),
                coverage.compute_coverage(truth, batch, solutions, target, self.level),
            )
            for target in self.targets
        ]

    def _estimate_by_moments(self, x: Floats) -> list[_TargetEstimates]:
        """Estimates outside a parameter's domain are retained, because dropping them would bias the MSE."""
        theta = self._moment_estimator.estimate_unconstrained(x)
        return [_TargetEstimates(self._evaluate_target(target, theta, theta)) for target in self._unconstrained_targets]

    def _estimate_by_function(self, estimator: Callable[..., Any], x: Floats) -> list[_TargetEstimates]:
        """A sample on which `estimator` raises an arithmetic error, or one of thetahat's, has the estimate NaN."""
        labels = [target.label for target in self.targets]
        has_censoring = len(self.truth.cells) > 0
        lower, upper = observation_design.censor_to_cells(x, self.truth.cells)
        observed = np.where(np.isinf(lower), upper, lower)
        estimates = np.full((len(x), len(labels)), math.nan)
        for row in range(len(x)):
            with contextlib.suppress(Error, ArithmeticError), np.errstate(all="ignore"):
                if has_censoring:
                    result = estimator(observed[row], lower[row] == upper[row])
                else:
                    result = estimator(observed[row])
                if isinstance(result, Mapping):
                    result = [result[label] for label in labels]
                if np.size(result) != len(labels):
                    raise TypeError(f"An estimator must return {', '.join(labels)}. To choose one, give target=.")
                estimates[row] = result
        return [_TargetEstimates(column) for column in estimates.T]

    def _evaluate_target(self, target: Target, theta: Floats, interior_theta: Floats) -> Floats:
        if target.parameter_name:
            return theta[:, list(self.truth.model.params).index(target.parameter_name)]
        values = target.compute_values(theta)
        # On a boundary a formula may be inf/inf and yet have a limit, which a nearby interior point gives.
        return np.where(np.isnan(values), target.compute_values(interior_theta), values)

    @functools.cached_property
    def _unconstrained_targets(self) -> list[Target]:
        """The targets without the simplifications and links that assume each parameter to be within its domain."""
        model = replace(self.truth.model, params=dict.fromkeys(self.truth.model.params, REAL))
        return [public_targets.build_public_target(model, target.label, self.truth.trials) for target in self.targets]

    @functools.cached_property
    def _moment_estimator(self) -> MomentEstimator:
        truth = self.truth
        if len(truth.cells):
            raise ModelError("The method of moments needs complete data, so it cannot be used with censoring.")
        # Newton's method cannot start at a bound of a free parameter, where its link is infinite.
        start = [
            value if domain.contains(value) or name in truth.fixed_values else domain.inverse_link(0.0)
            for (name, domain), value in zip(truth.model.params.items(), truth.assumed_theta, strict=True)
        ]
        return MomentEstimator(
            truth.model, truth.trials or math.inf, truth.fixed_values, np.array([start]), truth.robust_scale
        )
