"""From layers to a graph, as far as they are valid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from convlab.core.builder import Builder
from convlab.core.graph import Graph
from convlab.core.samples import DataKind
from convlab.core.sizes import Size
from convlab.core.tensors import Shape, format_shape
from convlab.support.errors import ConvlabError, GraphError
from convlab_widgets.chain_editor.layers import KINDS, Layer
from convlab_widgets.chain_editor.paddings import fitted_pair

_MOST_CELLS = 2**22


@dataclass(frozen=True)
class Stage:
    """A layer with a value for each of its `rank` axes, and its result if it was reached."""

    layer: Layer
    rank: int
    tensor: str | None = None
    shape: Shape | None = None
    constant: str | None = None  # the node that holds the layer's weights


@dataclass(frozen=True)
class Built:
    """`graph` ends before the layer at index `broken`, and is None if that is the input."""

    stages: tuple[Stage, ...]
    graph: Graph | None
    broken: int | None = None
    problem: str = ""


def _check_ranges(layer: Layer) -> None:
    for field in KINDS[layer.kind].fields:
        if field.choices or (field.follows and not layer.unlocked):
            continue
        for value in layer[field.name] if field.per_axis else [layer[field.name]]:
            if not field.least <= value <= field.most:
                raise ConvlabError(
                    f"expected {field.label} from {field.least} to {field.most}, found {value}"
                )


def _check_block(block: tuple[int, ...], opening: tuple[int, ...], batch: Size) -> None:
    """Name the cause, where the op itself could only say that the batch does not divide."""
    if block != opening and isinstance(batch, int) and batch % math.prod(block):
        raise ConvlabError(
            f"expected the block of its SpaceToBatchND, {format_shape(opening)},"
            f" found {format_shape(block)}"
        )


def first_invalid(layers: Sequence[Layer]) -> int | None:
    return _stages(layers, Builder(weights="impulse"))[1]


def _stages(layers: Sequence[Layer], builder: Builder) -> tuple[list[Stage], int | None, str]:
    """Add the layers to a builder; return the stages, the first invalid one and its problem."""
    stages: list[Stage] = []
    closings: list[Layer] = []
    x, rank, broken, problem = "", int(layers[0]["rank"][0]), None, ""
    for index, given in enumerate(layers):
        layer = given.fitted(rank)
        matching = None
        if layer.kind == "batch_to_space" and closings:
            matching = closings.pop().fitted(rank)
            layer = layer if layer.unlocked else matching
        stage = Stage(layer, rank)
        if broken is None:
            try:
                _check_ranges(layer)
                if matching:
                    _check_block(layer["block"], matching["block"], builder.shape(x)[0])
                if layer.kind == "space_to_batch":
                    sizes = [size for size in builder.shape(x)[1:-1] if isinstance(size, int)]
                    layer, closing = fitted_pair(layer, sizes, layers[index + 1 :])
                    closings.append(closing)
                    stage = Stage(layer, rank)
                stage = _added(builder, x, replace(layer, weights=given.weights), rank)
                x = stage.tensor or x
            except ConvlabError as error:
                broken = index
                problem = error.problem if isinstance(error, GraphError) else str(error)
        stages.append(stage)
        rank = max(rank + (layer.kind == "expand_dims") - (layer.kind == "squeeze"), 1)
    return stages, broken, problem


def _added(builder: Builder, x: str, layer: Layer, rank: int) -> Stage:
    """Add a layer. It keeps its weights if they fit, and else takes those that the builder drew."""
    start = len(builder.added)
    y = KINDS[layer.kind].add(builder, x, layer)
    _check_result(builder.shape(y))
    stage = Stage(layer, rank, y, builder.shape(y))
    for node in builder.added[start:]:
        if node.op == "Const" and builder.type(node.output).is_float:
            if layer.weights is None or layer.weights.shape != node.attrs["value"].shape:
                layer = replace(layer, weights=node.attrs["value"])
            return replace(stage, layer=layer, constant=node.name)
    return stage


def _check_result(shape: Shape) -> None:
    if len(shape) < 3:
        raise ConvlabError("expected a spatial axis to remain between batch and channels")
    if (cells := math.prod(size for size in shape if isinstance(size, int))) > _MOST_CELLS:
        raise ConvlabError(f"its {cells:,} cells are over the builder's limit of {_MOST_CELLS:,}")
    if 0 in shape:
        raise ConvlabError(f"no cell is left on axis {shape.index(0)}")


def build(layers: Sequence[Layer], weights: DataKind = "integers") -> Built:
    builder = Builder(seed=1, weights=weights)
    stages, broken, problem = _stages(layers, builder)
    reached = [stage.tensor for stage in stages if stage.tensor]
    if not reached:
        return Built(tuple(stages), None, broken, problem)
    held = {stage.constant: {"value": stage.layer.weights} for stage in stages}
    nodes = [replace(node, attrs=held.get(node.name, node.attrs)) for node in builder.added]
    output = "y" if broken is None and len(reached) > 1 else reached[-1]  # y, as in the gallery
    graph = Graph([node.renamed({reached[-1]: output}) for node in nodes], [output])
    return Built(tuple(stages), graph.cut(), broken, problem)
