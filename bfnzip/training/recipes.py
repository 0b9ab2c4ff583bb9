"""The recipe of every shipped model."""

from bfnzip.training import bfn_recipes, mix_recipe
from bfnzip.training.recipe import Recipe

RECIPES: dict[str, Recipe] = {
    recipe.name: recipe
    for recipe in (
        mix_recipe.MIX,
        mix_recipe.MIX_FAST,
        bfn_recipes.TEXT8_BFN,
        bfn_recipes.MNIST_BFN,
    )
}
