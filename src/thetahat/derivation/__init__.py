"""Step-by-step derivations of estimators and of their properties."""
