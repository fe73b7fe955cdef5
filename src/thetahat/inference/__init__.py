"""Inference from a fit: covariances, confidence intervals, hypothesis tests, resampling and simulation studies."""
