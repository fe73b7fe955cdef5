"""Profile likelihood confidence intervals."""
