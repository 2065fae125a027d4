"""From layers to a graph, as far as they are valid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from convlab.core.builder import Builder
from convlab.core.graph import Graph
from convlab.core.samples import DataKind
from convlab.core.tensors import Array, Shape
from convlab.recipe.following import follow
from convlab.recipe.layers import KINDS, Layer
from convlab.support.errors import ConvlabError, GraphError

_MOST_CELLS = 2**22


@dataclass(frozen=True)
class Stage:
    """A layer with a value for each of its `rank` axes, and its result if it was reached."""

    layer: Layer
    rank: int
    tensor: str | None = None
    shape: Shape | None = None


@dataclass(frozen=True)
class Cooked:
    """`graph` ends before the layer at index `broken`, and is None if that is the input."""

    stages: tuple[Stage, ...]
    graph: Graph | None
    broken: int | None = None
    problem: str = ""


class _Keeper(Builder):
    """Gives a layer the weights that it `held` if they fit, and else holds new ones."""

    held: Array | None = None

    def weights(self, shape: Sequence[int], dtype: str = "float32", name: str = "weights") -> str:
        if self.held is not None and self.held.shape == tuple(shape):
            self._draws += 1  # or a later layer would draw the very same numbers
            return self.constant(self.held, name)
        drawn = super().weights(shape, dtype, name)
        self.held = self._nodes[-1].attrs["value"]
        return drawn


def _check_ranges(layer: Layer) -> None:
    for field in KINDS[layer.kind].fields:
        if field.choices or (field.follows and not layer.unlocked):
            continue
        for value in layer[field.name] if field.per_axis else [layer[field.name]]:
            if not field.least <= value <= field.most:
                raise ConvlabError(
                    f"expected {field.label} from {field.least} to {field.most}, found {value}"
                )


def first_invalid(layers: Sequence[Layer]) -> int | None:
    return _stages(layers, _Keeper(weights="impulse"))[1]


def _stages(layers: Sequence[Layer], builder: _Keeper) -> tuple[list[Stage], int | None, str]:
    """Add the layers to a builder; return the stages, the first invalid one and its problem."""
    stages: list[Stage] = []
    closings: list[Layer] = []
    x, rank, broken, problem = "", int(layers[0]["rank"][0]), None, ""
    for index, given in enumerate(layers):
        layer = given.fitted(rank)
        if layer.kind == "batch_to_space" and closings:
            matching = closings.pop().fitted(rank)
            layer = layer if layer.unlocked else matching
        stage = Stage(layer, rank)
        if broken is None:
            try:
                _check_ranges(layer)
                if layer.kind == "space_to_batch":
                    sizes = [size for size in builder.shape(x)[1:-1] if isinstance(size, int)]
                    layer, closing = follow(layer, sizes, layers[index + 1 :])
                    closings.append(closing)
                    stage = Stage(layer, rank)
                builder.held = given.weights
                x = KINDS[layer.kind].add(builder, x, layer)
                _check_result(builder.shape(x))
                stage = Stage(replace(layer, weights=builder.held), rank, x, builder.shape(x))
            except ConvlabError as error:
                broken = index
                problem = error.problem if isinstance(error, GraphError) else str(error)
        stages.append(stage)
        rank = max(rank + (layer.kind == "expand_dims") - (layer.kind == "squeeze"), 1)
    return stages, broken, problem


def _check_result(shape: Shape) -> None:
    if len(shape) < 3:
        raise ConvlabError("expected a spatial axis to remain between batch and channels")
    if (cells := math.prod(size for size in shape if isinstance(size, int))) > _MOST_CELLS:
        raise ConvlabError(f"its {cells:,} cells are over the builder's limit of {_MOST_CELLS:,}")
    if 0 in shape:
        raise ConvlabError(f"no cell is left on axis {shape.index(0)}")


def cook(layers: Sequence[Layer], weights: DataKind = "integers") -> Cooked:
    builder = _Keeper(seed=1, weights=weights)
    stages, broken, problem = _stages(layers, builder)
    reached = [stage.tensor for stage in stages if stage.tensor]
    graph = builder.build(reached[-1]).cut() if reached else None
    if graph and broken is None and len(reached) > 1:  # as in the gallery, the output is y
        graph = Graph([node.renamed({reached[-1]: "y"}) for node in graph.nodes], ["y"])
    return Cooked(tuple(stages), graph, broken, problem)
