"""The recipe of every shipped model."""

from bfnzip.training import bfn_recipes
from bfnzip.training.recipe import Recipe

RECIPES: dict[str, Recipe] = {
    recipe.name: recipe
    for recipe in (
        bfn_recipes.TEXT8_BFN,
        bfn_recipes.MNIST_BFN,
    )
}
