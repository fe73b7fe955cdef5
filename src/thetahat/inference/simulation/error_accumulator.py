"""Streaming summaries of an estimator's errors in a simulation study."""

import math
from dataclasses import dataclass, field

import numpy as np

from thetahat.core.arrays import Floats

_MAX_STORED_ESTIMATES = 10**6  # Bounds memory. The summary uses all estimates.


@dataclass
class ErrorAccumulator:
    """The power sums of the errors of one estimator of one target, and the coverage of its confidence intervals."""

    true_value: float
    power_sums: Floats = field(default_factory=lambda: np.zeros(5))  # Of (error - shift), for the powers 0 to 4.
    shift: float = math.nan  # The first block's mean error, which avoids cancellation in the central moments.
    failure_count: int = 0
    covered_count: int = 0
    interval_count: int = 0
    stored_estimates: list[Floats] = field(default_factory=list)

    def add_estimates(self, estimates: Floats, covered: Floats | None) -> None:
        """A non-finite estimate is a failure. `covered` is 1 or 0 for each estimate, or NaN if it has no interval."""
        capacity = _MAX_STORED_ESTIMATES - int(self.power_sums[0]) - self.failure_count
        if capacity > 0:
            self.stored_estimates.append(estimates[:capacity])
        errors = estimates[np.isfinite(estimates)] - self.true_value
        self.failure_count += len(estimates) - len(errors)
        if len(errors):
            if math.isnan(self.shift):
                self.shift = float(errors.mean())
            shifted = errors - self.shift
            with np.errstate(all="ignore"):
                squares = shifted * shifted
                self.power_sums += np.array(
                    [len(shifted), shifted.sum(), squares.sum(), squares @ shifted, squares @ squares]
                )
        if covered is not None:
            self.covered_count += int(np.nansum(covered))
            self.interval_count += int((~np.isnan(covered)).sum())

    def compute_summary(self) -> dict[str, float]:
        """The mean, bias, variance, mean squared error and coverage, with Monte Carlo standard errors."""
        count = self.power_sums[0]
        with np.errstate(all="ignore"):
            _, m1, m2, m3, m4 = self.power_sums / count
            bias = self.shift + m1
            central2 = np.maximum(m2 - m1**2, 0)
            central3 = m3 - 3 * m1 * m2 + 2 * m1**3
            central4 = m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
            variance = central2 * count / (count - 1)
            squared_deviation_variance = central4 - central2**2
            squared_error_variance = squared_deviation_variance + 4 * bias * central3 + 4 * bias**2 * central2
            coverage = np.float64(self.covered_count) / self.interval_count
            summary = {
                "mean": self.true_value + bias,
                "bias": bias,
                "bias_se": np.sqrt(variance / count),
                "variance": variance,
                "variance_se": np.sqrt(np.maximum(squared_deviation_variance, 0) / count),
                "mse": central2 + bias**2,
                "mse_se": np.sqrt(np.maximum(squared_error_variance, 0) / count),
                "coverage": coverage,
                "coverage_se": np.sqrt(coverage * (1 - coverage) / self.interval_count),
            }
        return {name: float(value) for name, value in summary.items()}
