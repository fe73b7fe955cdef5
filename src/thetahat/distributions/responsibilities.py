"""Bayes' rule over the components of a mixture."""

import numpy as np

from thetahat.core.arrays import Floats


def normalize_log_probabilities(log_probabilities: Floats) -> Floats:
    """Probabilities that sum to 1 along the first axis (softmax). They are 0 where the greatest log is not finite."""
    with np.errstate(all="ignore"):
        ratios = np.exp(log_probabilities - log_probabilities.max(axis=0))
        return np.asarray(np.nan_to_num(ratios / ratios.sum(axis=0), copy=False))
