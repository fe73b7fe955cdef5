"""Differences in log-likelihood at which the search and the selection of a solution change their decisions."""

LOGLIK_TOLERANCE = 1e-7  # Log-likelihoods closer than this are equal.
# A run must exceed a maximum by this much to count as higher, since a run that stops early is less precise.
IMPROVEMENT_TOLERANCE = 100 * LOGLIK_TOLERANCE
BOUNDARY_LOGLIK_TOLERANCE = 5e-4  # Close to a boundary, rounding blurs the log-likelihood by this much.
RELATIVE_ROUNDING = 1e-13  # The rounding error of a large log-likelihood, as a fraction of it.
CERTAIN_LOGLIK = -1e-12  # Above this, discrete data have probability 1.
RELEVANT_DROP = 20.0  # A maximum that is further below the highest affects no confidence interval.
NOTABLE_DROP = 2.0  # A maximum within this of the highest is inside a 95% interval, and is named in a note.
