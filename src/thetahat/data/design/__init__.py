"""Model formulas, design matrices and linear predictors."""
