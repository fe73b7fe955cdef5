"""Symbolic samples and models, sign proofs, simplification, solving and numerical evaluation."""
