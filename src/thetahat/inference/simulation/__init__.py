"""Simulation studies of estimators."""
