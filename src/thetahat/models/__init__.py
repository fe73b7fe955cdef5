"""Models: what is fitted. Each kind implements `model.Model`, which is all that higher layers use."""
