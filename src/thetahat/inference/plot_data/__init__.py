"""The curves, bands and grids that plots and reports show."""
