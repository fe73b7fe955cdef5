"""The posterior probability that each row came from each component of a mixture."""

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.data.blocks import ObservationBlock
from thetahat.distributions.responsibilities import normalize_log_probabilities
from thetahat.models.model import Model


def compute_responsibilities(
    model: Model, theta: Floats, block: ObservationBlock, use_equal_weights: bool = False
) -> Floats:
    """A matrix of components by rows of `block`. A column is 0 where every component's likelihood is 0."""
    with np.errstate(all="ignore"):
        log_joint = model.compute_component_logliks(theta, block)
        if use_equal_weights:
            log_joint = log_joint - np.atleast_2d(model.compute_log_weights(theta, block.covariates)).T
    return normalize_log_probabilities(log_joint)
