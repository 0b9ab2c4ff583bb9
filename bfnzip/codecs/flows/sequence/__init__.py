"""Discrete flows over sequences (Tran et al. 2019), and exact-likelihood range coding with them."""
