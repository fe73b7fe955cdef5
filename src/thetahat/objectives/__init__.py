"""Objectives: log-likelihoods of observation blocks, with their gradients and Hessians."""
