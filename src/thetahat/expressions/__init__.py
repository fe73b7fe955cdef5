"""Expression graphs of formulas: parsing, differentiation, sufficient statistics and closed-form estimators."""
