"""Matplotlib drawing of plot data."""
