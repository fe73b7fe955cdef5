"""Numba compilation and its cache, the kernel ABI, special functions and quadrature. Independent of any family."""
