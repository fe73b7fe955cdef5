"""The layout of theta in a mixture: each component's weight and then its parameters, without the last weight."""

from collections.abc import Sequence

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.family.declaration import Family

# A weight stays positive where it underflows, or where a finite difference makes the others sum to 1 or more.
MIN_WEIGHT = 1e-300


def list_component_slices(components: Sequence[Family]) -> list[slice]:
    """The indices of each component's weight and parameters."""
    sizes = [len(component.params) + 1 for component in components]
    sizes[-1] -= 1
    stops = np.cumsum(sizes).tolist()
    return [slice(stop - size, stop) for size, stop in zip(sizes, stops, strict=True)]


def list_weight_indices(components: Sequence[Family]) -> list[int]:
    """The index of each weight but the last."""
    return [indices.start for indices in list_component_slices(components)[:-1]]


def list_parameter_slices(components: Sequence[Family]) -> list[slice]:
    """The indices of each component's parameters, without its weight."""
    return [
        slice(indices.stop - len(component.params), indices.stop)
        for component, indices in zip(components, list_component_slices(components), strict=True)
    ]


def convert_logits_to_log_weights(logits: Floats) -> Floats:
    """The logs of all the weights from log(weight / last weight) for the others, along the first axis (log-softmax)."""
    logits = np.concatenate([logits, np.zeros((1, *logits.shape[1:]))])
    with np.errstate(all="ignore"):
        shifted_logits = logits - logits.max(axis=0)
        return np.asarray(shifted_logits - np.log(np.exp(shifted_logits).sum(axis=0)))


def split_mixture_parameters(components: Sequence[Family], theta: Floats) -> tuple[Floats, list[Floats]]:
    """All the weights, and each component's parameters, along the last axis."""
    *leading_blocks, last_block = (theta[..., indices] for indices in list_component_slices(components))
    leading_weights = [block[..., 0] for block in leading_blocks]
    last_weight = np.maximum(1 - sum(leading_weights), MIN_WEIGHT)
    weights = np.stack([*leading_weights, last_weight], axis=-1)
    return weights, [*(block[..., 1:] for block in leading_blocks), last_block]


def pack_mixture_parameters(weights: Floats, component_thetas: list[Floats]) -> Floats:
    """The inverse of `split_mixture_parameters`, for one row."""
    blocks = [np.append(weight, theta) for weight, theta in zip(weights, component_thetas, strict=True)]
    return np.concatenate([*blocks[:-1], component_thetas[-1]])
