"""Families of distributions: their declarations, the catalogue, typed densities and compiled kernels."""
