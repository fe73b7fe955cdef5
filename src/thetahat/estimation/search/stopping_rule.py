"""When a multistart search has seen enough: the Bayesian rule of Boender and Rinnooy Kan (1987).

After N starts have found w basins of attraction, the basins not yet seen are expected to attract a fraction
w(w + 1)/(N(N - 1)) of further starts. Only maxima that compete with the highest are counted in w, since a likelihood
may have any number of lower ones.
"""

import math

CONTENTION_MARGIN = 3.0  # A maximum competes with the highest if its log-likelihood is within this margin.
_MAX_UNSEEN_FRACTION = 0.04  # Eight starts that all reach one maximum meet this.


def count_required_starts(basin_count: int) -> int:
    """The least number of starts at which the expected unseen fraction is acceptable."""
    return math.ceil(0.5 + math.sqrt(0.25 + basin_count * (basin_count + 1) / _MAX_UNSEEN_FRACTION))
