"""Bayesian Flow Networks (Graves et al. 2023), and bits-back coding with them."""
