"""Exact expectations, sampling distributions and limits in probability."""
