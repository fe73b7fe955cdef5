"""Maximum likelihood and moment estimators, Fisher information, sufficiency, bias and variance."""
