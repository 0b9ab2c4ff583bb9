"""Discrete flows (Tran et al. 2019), and range coding at their exact likelihood."""
