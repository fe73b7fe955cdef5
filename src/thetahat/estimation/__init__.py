"""From a model and a dataset to a verified maximum, a boundary, or an error that says why. Start at `pipeline`."""
