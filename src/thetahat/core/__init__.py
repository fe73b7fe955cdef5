"""Errors, parameter domains and plain records. No SymPy, no Numba."""
