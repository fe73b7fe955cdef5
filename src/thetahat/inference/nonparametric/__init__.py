"""Nonparametric estimators of a distribution under censoring and truncation."""
