"""Simulation and refitting of replicates in blocks, which bounds memory and lets Ctrl-C interrupt the work."""

import functools
import numbers
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, cast

import numpy as np

from thetahat.compiler import threads
from thetahat.core.arrays import Floats
from thetahat.core.errors import ModelError
from thetahat.core.numerics import wrap_angles
from thetahat.core.progress import ProgressBar
from thetahat.data.dataset import Dataset
from thetahat.estimation.batch.batch_problem import Batch
from thetahat.models.model import Model

T = TypeVar("T")

_MAX_REPLICATES = 10**10

# Each block has its own random stream, so changing these changes seeded results.
_MAX_BLOCK_ROWS = 100_000
_MAX_VECTORIZED_BLOCK_SIZE = 5000
_MAX_SEQUENTIAL_BLOCK_SIZE = 20


def convert_seed(seed: Any) -> int:
    """The entropy for a user's `seed`, from which every random stream is derived."""
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**63))
    if not isinstance(seed, numbers.Integral) or int(seed) < 0:
        raise ModelError(f"seed must be a whole number from 0, a NumPy Generator or None, not {seed!r}.")
    return int(seed)


def validate_count(value: Any, label: str, minimum: int = 1, maximum: int = _MAX_REPLICATES) -> int:
    """`value` as an integer. `label` names the argument in the error."""
    if not isinstance(value, numbers.Real) or not minimum <= cast(float, value) <= maximum or float(value) % 1:
        raise ModelError(f"{label} must be a whole number from {minimum} to {maximum:,}, not {value!r}.")
    return int(float(value))


def map_blocks(
    simulate_block: Callable[[int, np.random.Generator], T],
    reps: int,
    rows_per_replicate: int,
    is_vectorized: bool,
    seed_key: tuple[int, ...],
    progress: ProgressBar,
    is_thread_safe: bool = True,
) -> Iterator[T]:
    """Yield `simulate_block(replicate_count, rng)` for each block of the `reps` replicates, in order.

    Each block's generator is seeded by `seed_key` and its index, so results do not depend on the number of threads.
    `is_vectorized` says whether a block's replicates are fitted together.
    """
    max_block_size = _MAX_VECTORIZED_BLOCK_SIZE if is_vectorized else _MAX_SEQUENTIAL_BLOCK_SIZE
    block_size = max(1, min(_MAX_BLOCK_ROWS // rows_per_replicate, max_block_size))
    block_count = -(-reps // block_size)
    is_parallel = is_vectorized and is_thread_safe and rows_per_replicate <= _MAX_BLOCK_ROWS
    thread_count = threads.count_threads() if is_parallel else 1

    def simulate_range(offset: int, start: int, stop: int) -> list[T]:
        return [
            simulate_block(min(block_size, reps - index * block_size), np.random.default_rng([*seed_key, index]))
            for index in range(offset + start, offset + stop)
        ]

    for offset in range(0, block_count, thread_count):
        concurrent_count = min(thread_count, block_count - offset)
        for results in threads.parallel_map_ranges(functools.partial(simulate_range, offset), concurrent_count):
            yield from results
        progress.advance(min(thread_count * block_size, reps - offset * block_size))


def build_batch(model: Model, samples: Dataset, fixed_values: Mapping[str, float]) -> Batch:
    """The batch problem of concatenated `samples`, without their rows of weight 0."""
    if samples.weights is not None:
        indices = np.flatnonzero(samples.weights)
        samples = samples.take(indices, np.searchsorted(indices, np.asarray(samples.group_offsets)))
    return Batch(model, samples, fixed_values)


def unwrap_angles(model: Model, theta: Floats, center: Floats) -> Floats:
    """The rows of `theta` with each angle within π of that in `center`, so that they can be averaged."""
    if not model.support.is_circular:
        return theta
    is_angle = [name in model.angle_names for name in model.params]
    with np.errstate(invalid="ignore"):
        return np.where(is_angle, center + wrap_angles(theta - center), theta)
