"""Formatting of results as text, HTML and plots. It computes no statistics."""
