"""The calls of a user's log-likelihood and gradient, whose keyword arguments are numbers or arrays."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import ConvergenceError, ModelError
from thetahat.core.progress import ProgressBar

Shape = tuple[int, ...]  # Of an argument. A number has the shape ().


def list_element_names(name: str, shape: Shape) -> list[str]:
    """The parameters that an argument holds: `name` itself, or "b[0]", "b[1]", ..., or "b[0,0]", "b[0,1]", ..."""
    return [f"{name}[{','.join(map(str, index))}]" for index in np.ndindex(shape)] if shape else [name]


class _EvaluationLimitError(Exception):
    """It is no `ValueError`, which a search would take for an infeasible point."""


class UserFunction:
    """`shapes` lists the arguments of `loglik` and `gradient`, whose elements form `theta` in that order."""

    def __init__(
        self, loglik: Callable[..., Any], gradient: Callable[..., Any] | None, shapes: Mapping[str, Shape]
    ) -> None:
        self._loglik = loglik
        self._gradient = gradient
        self._shapes = shapes
        self.names = [element for name, shape in shapes.items() for element in list_element_names(name, shape)]
        stops = np.cumsum([math.prod(shape) for shape in shapes.values()], dtype=int).tolist()
        self._slices = dict(zip(shapes, map(slice, [0, *stops], stops), strict=False))
        self.evaluation_count = 0  # Of `loglik`, in all fits and confidence intervals so far.
        self._int_arguments: Collection[str] = ()
        self._monitor: _Monitor | None = None

    @property
    def has_gradient(self) -> bool:
        return self._gradient is not None

    @property
    def best_theta(self) -> Floats:
        """Within `monitor_evaluations`, the point with the highest log-likelihood so far."""
        assert self._monitor is not None
        return self._monitor.best_theta

    def pass_as_int(self, integer_names: Collection[str]) -> None:
        """From now on, an argument whose elements are all in `integer_names` has an integer type."""
        self._int_arguments = {name for name, span in self._slices.items() if set(self.names[span]) <= {*integer_names}}

    def compute_terms(self, theta: Floats) -> Floats:
        """The log-likelihood or its terms, as the function returns them."""
        self.evaluation_count += 1
        if self._monitor:
            self._monitor.count_evaluation()
        terms = np.asarray(self._loglik(**self._build_arguments(theta)), np.float64)
        if self._monitor:
            self._monitor.record_value(theta, terms.sum())
        return terms

    def compute_loglik(self, *theta: float) -> float:
        return float(self.compute_terms(np.array(theta)).sum())

    def compute_gradient(self, theta: Floats) -> Floats:
        """The derivative in each parameter, or NaN where the function gives none.

        The function returns a dict by argument, or the derivatives in the order of the arguments.
        """
        assert self._gradient is not None
        result = self._gradient(**self._build_arguments(theta))
        gradient = np.full(len(theta), math.nan)
        if isinstance(result, Mapping):
            for name, derivatives in result.items():
                if self._shapes.get(name) != np.shape(derivatives):
                    raise ModelError(
                        f"gradient returned {name!r} with the shape {np.shape(derivatives)}, but loglik has no such "
                        f"argument. Their shapes are {dict(self._shapes)}."
                    )
                gradient[self._slices[name]] = np.ravel(derivatives)
            return gradient
        parts = result if isinstance(result, list | tuple) else [result]
        derivatives = np.concatenate([[], *map(np.ravel, parts)])
        if len(derivatives) > len(theta):
            raise ModelError(f"gradient returned {len(derivatives):,} derivatives for {len(theta)} parameters.")
        gradient[: len(derivatives)] = derivatives
        return gradient

    @contextmanager
    def monitor_evaluations(self, max_evaluations: int | None) -> Iterator[None]:
        """Within the block, show progress, and raise `ConvergenceError` in place of a call past `max_evaluations`."""
        with ProgressBar("Evaluations of loglik", max_evaluations) as progress:
            monitor = self._monitor = _Monitor(max_evaluations, progress)
            try:
                yield
            except _EvaluationLimitError:
                values = zip(self.names, monitor.best_theta.tolist(), strict=False)
                raise ConvergenceError(
                    f"maximize did not finish within max_evaluations = {max_evaluations:,}. The best point was "
                    f"{', '.join(f'{name} = {value:.8g}' for name, value in values)}, with log-likelihood "
                    f"{monitor.best_loglik:.10g}. To continue, give it as start=. With search=False or gradient=, "
                    "fewer evaluations are needed."
                ) from None
            finally:
                self._monitor = None

    def _build_arguments(self, theta: Floats) -> dict[str, Any]:
        # NumPy rounds a Python float to the type of float32 data, but promotes those data to match a `np.float64`.
        arguments = {
            # An array is a copy, since the function may write to it.
            name: theta[span].reshape(shape).copy() if shape else theta[span.start]
            for (name, span), shape in zip(self._slices.items(), self._shapes.values(), strict=True)
        }
        for name in self._int_arguments:
            arguments[name] = arguments[name].astype(int) if self._shapes[name] else int(arguments[name])
        return arguments


class _Monitor:
    """Counts the evaluations of one maximisation, and keeps the best of them."""

    def __init__(self, max_evaluations: int | None, progress: ProgressBar) -> None:
        self._remaining_count = max_evaluations or math.inf
        self._progress = progress
        self.best_theta, self.best_loglik = np.empty(0), -math.inf

    def count_evaluation(self) -> None:
        if self._remaining_count <= 0:
            raise _EvaluationLimitError
        self._remaining_count -= 1
        self._progress.advance(1)

    def record_value(self, theta: Floats, loglik: float) -> None:
        if self.best_loglik < loglik < math.inf:
            self.best_theta, self.best_loglik = theta, loglik
