"""Data sets, the training loop, recipes, evaluation and sampling."""
