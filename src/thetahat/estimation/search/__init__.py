"""The search for the highest maximum, and the selection among maxima and boundaries."""
