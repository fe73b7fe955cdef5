"""The implementation of `fit_groups`: fitting the groups of a table, with or without formulas, in memory or on Dask."""
