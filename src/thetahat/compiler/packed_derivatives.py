"""Arithmetic on the packed derivatives of log-probabilities: a value, its gradient and its Hessian's lower triangle."""

import math

from thetahat.compiler.jit import compile_helper
from thetahat.core.arrays import Floats

_MIN_LOG_RATIO = -740.0  # The exponential of anything smaller is at or near underflow.


@compile_helper
def fill(values: Floats, value: float) -> None:
    for index in range(len(values)):
        values[index] = value


@compile_helper
def set_constant(derivatives: Floats, value: float) -> None:
    """Set `derivatives` to those of the constant `value`."""
    fill(derivatives, 0.0)
    derivatives[0] = value


@compile_helper
def copy_derivatives(destination: Floats, source: Floats) -> None:
    for index in range(len(destination)):
        destination[index] = source[index]


@compile_helper
def accumulate_log_sum(total: Floats, term: Floats, sign: float, parameter_count: int) -> None:
    """Set `total` to the packed derivatives of log(exp(total) + sign·exp(term)). `term` is overwritten."""
    if sign > 0.0 and term[0] > total[0]:
        for index in range(len(total)):
            total[index], term[index] = term[index], total[index]
    log_ratio = term[0] - total[0]
    if term[0] == -math.inf or log_ratio < _MIN_LOG_RATIO:
        return
    # The ratio of the sum to exp(total), and the signed fraction of the sum that the term contributes.
    sum_ratio = 1.0 + math.exp(log_ratio) if sign > 0.0 else -math.expm1(log_ratio)
    term_weight = sign * math.exp(log_ratio) / sum_ratio
    total[0] += math.log(sum_ratio)
    index = parameter_count
    for i in range(1, parameter_count + 1):
        term[i] -= total[i]
        total[i] += term_weight * term[i]
        for j in range(1, i + 1):
            index += 1
            total[index] += term_weight * (term[index] - total[index]) + (term_weight * term[i]) * (term[j] / sum_ratio)
