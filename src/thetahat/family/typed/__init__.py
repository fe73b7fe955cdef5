"""Translation of a density that a user typed into a family."""
