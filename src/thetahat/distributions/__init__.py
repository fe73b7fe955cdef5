"""Probabilities, quantiles, moments and random draws at given parameters."""
