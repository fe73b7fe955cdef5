"""The limiting models on the boundaries of the parameter space, and their comparison with interior maxima."""
