"""Functions of the parameters, and their standard errors by the delta method."""
