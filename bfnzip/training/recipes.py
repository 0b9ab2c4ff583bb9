"""The recipe of every shipped model."""

from bfnzip.training import bfn_recipes, image_recipes, mix_recipe, sequence_recipes
from bfnzip.training.recipe import Recipe

RECIPES: dict[str, Recipe] = {
    recipe.name: recipe
    for recipe in (
        mix_recipe.MIX,
        mix_recipe.MIX_FAST,
        image_recipes.IMAGE_FAST,
        image_recipes.IMAGE_FLOW,
        image_recipes.IMAGE_BEST,
        image_recipes.CIFAR10_FLOW,
        sequence_recipes.TEXT8_FLOW,
        sequence_recipes.TEXT8_BIPARTITE,
        bfn_recipes.TEXT8_BFN,
        bfn_recipes.MNIST_BFN,
    )
}
