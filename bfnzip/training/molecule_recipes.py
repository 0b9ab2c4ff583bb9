"""The recipes of the molecule models."""

from bfnzip.training.recipe import Recipe

RECIPES: list[Recipe] = []
