"""Many samples of one model, fitted together."""
