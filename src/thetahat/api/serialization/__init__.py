"""Serialisation of fits and models, as JSON and as pickles. The reader of stored format 1 is in this package."""
