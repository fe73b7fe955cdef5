"""Limits on the cost of a goodness-of-fit test that the user did not request, and subsampling to meet them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from thetahat.data.dataset import Dataset
from thetahat.inference.resampling.replicates import build_batch
from thetahat.models.model import Model

MAX_TESTED_OBSERVATIONS = 10_000  # Every bootstrap replicate is as large as the tested sample.
MIN_REPLICATES = 99
_SMALL_SAMPLE_SIZE = 1000
_SMALL_SAMPLE_REPLICATES = 999
_LARGE_SAMPLE_REPLICATES = 199


def choose_test_size(model: Model, dataset: Dataset, fixed_values: Mapping[str, float]) -> tuple[int, int]:
    """The maximum number of observations to test, and the number of bootstrap replicates."""
    if not _is_bootstrap_vectorized(model, dataset, fixed_values):
        return _SMALL_SAMPLE_SIZE, MIN_REPLICATES
    reps = _SMALL_SAMPLE_REPLICATES if dataset.n <= _SMALL_SAMPLE_SIZE else _LARGE_SAMPLE_REPLICATES
    return MAX_TESTED_OBSERVATIONS, reps


def draw_subsample(dataset: Dataset, size: int, entropy: int) -> Dataset:
    """`size` observations, drawn without replacement. A row of weight 3 is three observations."""
    indices = np.sort(np.random.default_rng(entropy).choice(int(dataset.n), size, replace=False))
    if dataset.weights is None:
        return dataset.take(indices)
    rows, counts = np.unique(np.searchsorted(dataset.weights.cumsum(), indices, "right"), return_counts=True)
    return replace(dataset.take(rows), weights=counts.astype(np.float64))


def _is_bootstrap_vectorized(model: Model, dataset: Dataset, fixed_values: Mapping[str, float]) -> bool:
    """Whether replicates are drawn and fitted together, including those that end in a limiting model."""
    if isinstance(dataset.response.trials, np.ndarray):
        return False
    one_group = dataset.take(slice(None), np.array([0, dataset.row_count]))
    limiting_models = [limit.model for limit in model.hints.limits if not limit.requires_truncation]
    return build_batch(model, one_group, fixed_values).is_vectorized and all(
        build_batch(limiting_model, one_group, {}).is_vectorized for limiting_model in limiting_models
    )
