"""Samples simulated from a fit and observed as the data were: the parametric bootstrap."""
