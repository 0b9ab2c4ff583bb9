"""The recipe of every shipped model."""

from bfnzip.training import (
    bfn_recipes,
    geobfn_recipes,
    image_bfn_recipes,
    image_recipes,
    mix_recipe,
    molecule_recipes,
    sequence_recipes,
    tensor_recipes,
)
from bfnzip.training.recipe import Recipe

RECIPES: dict[str, Recipe] = {
    recipe.name: recipe
    for module in (
        mix_recipe,
        image_recipes,
        sequence_recipes,
        tensor_recipes,
        molecule_recipes,
        bfn_recipes,
        image_bfn_recipes,
        geobfn_recipes,
    )
    for recipe in module.RECIPES
}
