"""The judge's verdict on a quantized graph, with each layer's error in quantization steps."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from convlab.check import Comparison, Thresholds, compare
from convlab.check.data import Data
from convlab.check.diagnosis.steps import Steps
from convlab.check.pairing import match
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import role
from convlab.ops.activations import CLAMPS
from convlab.rewrite.optimizer import optimize
from convlab.support.display import Displayed
from convlab.support.errors import ConvlabError
from convlab.support.text import count, table

_FEW_LEVELS = 8


class Errors(NamedTuple):
    """Of dequantized less float values, in steps. Rounding alone gives 0, 0.29 and 0.5."""

    mean: float
    deviation: float
    largest: float


class Layer(NamedTuple):
    """A node of the quantized graph, and the tensor of the float graph that it stands for.

    For `alone` the float layer is given the quantized layer's inputs; for `accumulated`, its own.
    `saturated` is the share of results for which the float value lies beyond the stored range,
    and `levels` is how much of that range the results span.
    """

    name: str
    op: str
    twin: str
    alone: Errors
    accumulated: Errors
    saturated: float
    levels: int

    @property
    def label(self) -> str:
        """The converter joins the names of all that it fused; the first is enough."""
        return self.name.split(";")[0]


@dataclass(frozen=True, eq=False, repr=False)
class Numerics(Displayed):
    """`comparison` has the verdict, the layer at fault, and all figures in decibels.

    `unmatched` are layers with no float twin; their error counts towards the next layer's.
    """

    graph: Graph
    layers: tuple[Layer, ...]
    tolerance: float
    unmatched: tuple[str, ...]
    comparison: Comparison

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance < np.inf:
            raise ConvlabError(f"expected a tolerance of 0 or more steps, found {self.tolerance}")

    @property
    def worst(self) -> Layer:
        """The layer that adds the largest error of its own."""
        return max(self.layers, key=lambda layer: layer.alone.largest)

    @property
    def failed(self) -> tuple[Layer, ...]:
        return tuple(layer for layer in self.layers if layer.alone.largest > self.tolerance)

    @property
    def summary(self) -> str:
        """The verdict, then the errors in steps."""
        return f"{self.comparison.summary} {self.in_steps}"

    @property
    def in_steps(self) -> str:
        """The layers that stand out by their errors in steps."""
        worst, last, layers = self.worst, self.layers[-1], count(len(self.layers), "layer")
        clipped = f", and {100 * worst.saturated:.3g}% of its values do not fit its range"
        sentences = [
            f"The worst layer is {worst.label!r} ({worst.op}): alone it is off by up to"
            f" {worst.alone.largest:.2f} steps{clipped if worst.saturated else ''}.",
            f"Over the tolerance of {self.tolerance:g} steps: {len(self.failed) or 'none'} of"
            f" {layers}{f'; the first is {self.failed[0].label!r}' if self.failed[1:] else ''}.",
            f"At the last layer the errors have added up to {last.accumulated.largest:.2f} steps.",
        ]
        if coarse := [layer for layer in self.layers[:-1] if layer.levels < _FEW_LEVELS]:
            sentences.append(
                f"{coarse[0].label!r} spans only {count(coarse[0].levels, 'level')}; if its scale"
                " is too large, errors in its steps look smaller than they are."
            )
        if self.unmatched:
            sentences.append(f"Without a float twin: {count(len(self.unmatched), 'more layer')}.")
        return " ".join(sentences)

    def rows(self) -> list[tuple[str, ...]]:
        """The headings and a row for each layer."""
        return [
            ("layer", "op", "alone: mean", "std", "largest", "accumulated: mean", "std", "largest"),
            *(
                (row.label, row.op, *(f"{x:z.2f}" for x in (*row.alone, *row.accumulated)))
                for row in self.layers
            ),
        ]

    def __repr__(self) -> str:
        return f"{table(self.rows(), names=2)}\n{self.summary}"


def numeric_verify(
    float_graph: Graph,
    quantized_graph: Graph,
    inputs: Data | None = None,
    tolerance: float = 5,
    *,
    thresholds: Thresholds | None = None,
) -> Numerics:
    """Compare a quantized graph with its float one, and give each layer's error in steps too.

    `inputs` and `thresholds` are those of `compare`, which gives the verdict. `tolerance` is in
    steps of each layer's result, and only marks layers.
    """
    graph = optimize(quantized_graph, "fake-quant-to-pair", check=False).graph
    nodes = [node for node in graph.ancestors(graph.outputs) if _is_layer(graph, node)]
    if not nodes:
        raise ConvlabError(
            "expected the quantized graph second, but it computes in floats only;"
            " `compare` measures one in which only the weights are rounded"
        )
    both = _with_as_many_outputs(float_graph, graph)
    comparison = compare(*both, inputs, samples=1, thresholds=thresholds or Thresholds())
    rounding = set(nodes)
    layers = tuple(
        _layer(own[-1], error.names[0], error.steps)
        for error in (comparison.accuracy.layers if comparison.accuracy else ())
        if error.steps and (own := [node for node in error.stretch.nodes[1] if node in rounding])
    )
    if not layers:
        raise ConvlabError(
            f"expected two graphs with the same inputs and like layers. {comparison.summary}"
        )
    matched = {layer.name for layer in layers}
    unmatched = tuple(node.name for node in nodes if node.name not in matched)
    return Numerics(graph, layers, tolerance, unmatched, comparison)


def _with_as_many_outputs(a: Graph, b: Graph) -> tuple[Graph, Graph]:
    """A float model often has outputs that its deployed form lacks."""
    if len(set(a.outputs)) == len(set(b.outputs)):
        return a, b
    found = match(a, a.outputs, b, b.outputs)
    ours, theirs = zip(*found.pairs, *zip(found.left_a, found.left_b))
    return Graph(a.nodes, ours, a.inputs, a.metadata), Graph(b.nodes, theirs, b.inputs, b.metadata)


def _is_layer(graph: Graph, node: Node) -> bool:
    """Whether the node rounds. One whose range is meant for the clamp after it is part of that."""
    result = graph.tensor(node.output)
    if not result.type.quant or result.constant or role(node) in ("move", "source"):
        return False
    readers = graph.consumers(node.output)
    clamped = len(readers) == 1 and readers[0].op in CLAMPS and node.output not in graph.outputs
    return not (clamped and graph.type(readers[0].output).quant == result.type.quant)


def _layer(node: Node, twin: str, steps: Steps) -> Layer:
    alone, accumulated = (
        Errors(errors.mean, errors.deviation, errors.largest)
        for errors in (steps.alone, steps.accumulated)
    )
    saturated, levels = steps.saturated / steps.alone.cells, round(steps.high - steps.low) + 1
    return Layer(node.name, node.op, twin, alone, accumulated, saturated, levels)
