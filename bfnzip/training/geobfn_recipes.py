"""The recipes of the geobfn models."""

from bfnzip.training.recipe import Recipe

RECIPES: list[Recipe] = []
