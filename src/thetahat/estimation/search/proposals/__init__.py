"""Runs from the starts that a model's structure, or the residuals of its best fit, suggest."""
