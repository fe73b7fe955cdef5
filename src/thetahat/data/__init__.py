"""Validated data: values, censoring, truncation and weights."""
