"""The search over parameters that take only integer values."""
