"""Likelihood ratio and goodness-of-fit tests, and the candidates for a ranking."""
