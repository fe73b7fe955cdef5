"""Maximisation where the likelihood is not differentiable."""
