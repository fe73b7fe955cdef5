"""Printers of formulas in Unicode and LaTeX, in textbook notation."""
