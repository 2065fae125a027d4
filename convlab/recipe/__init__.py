"""The editable chain behind the workbench's builder: plain data, its graph, and how to mend it."""

from convlab.recipe.chain import Recipe
from convlab.recipe.cooking import Cooked, Stage, cook
from convlab.recipe.layers import KINDS, Field, Layer
from convlab.recipe.reading import read_recipe
from convlab.recipe.remedies import Remedy, remedies

__all__ = [
    "KINDS",
    "Cooked",
    "Field",
    "Layer",
    "Recipe",
    "Remedy",
    "Stage",
    "cook",
    "read_recipe",
    "remedies",
]
