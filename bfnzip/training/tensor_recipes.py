"""The recipes of the tensor models."""

from bfnzip.training.recipe import Recipe

RECIPES: list[Recipe] = []
