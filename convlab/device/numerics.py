"""How far each layer of a quantized graph is from the float graph, in quantization steps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from convlab.check.diagnosis.grids import grid_of
from convlab.check.diagnosis.noise import Measured, measure
from convlab.check.diagnosis.stretches import stretches
from convlab.check.judge import Question
from convlab.check.models import at_test_sizes, on_data
from convlab.check.pairing import Mismatch, input_pairings
from convlab.check.sampling import ORDINARY
from convlab.check.trial import Trial
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import role
from convlab.core.tensors import Array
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
    """`unmatched` are layers with no float twin; their error counts towards the next layer's."""

    graph: Graph
    layers: tuple[Layer, ...]
    tolerance: float
    unmatched: tuple[str, ...]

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
    inputs: Mapping[str, npt.ArrayLike] | None = None,
    tolerance: float = 5,
) -> Numerics:
    """Measure each quantized layer against its float twin, which is found even if names differ.

    `tolerance` is in steps of each layer's result. Without `inputs`, seeded random ones are used.
    """
    graph = optimize(quantized_graph, "fake-quant-to-pair", check=False).graph
    nodes = [node for node in graph.ancestors(graph.outputs) if _is_layer(graph, node)]
    if not nodes:
        raise ConvlabError("expected the quantized graph second, but it computes in floats only")
    trial = _trial(float_graph, graph, inputs)
    ending = {
        stretch: rounding[-1]
        for stretch in stretches(trial)
        if (rounding := [node for node in stretch.nodes[1] if _is_layer(graph, node)])
    }
    layers = tuple(_measured(graph, ending[m.stretch], m) for m in measure(trial, list(ending), 1))
    if not layers:
        raise ConvlabError("no layer of the quantized graph matches a tensor of the float graph")
    matched = {layer.name for layer in layers}
    return Numerics(graph, layers, tolerance, tuple(n.name for n in nodes if n.name not in matched))


def _is_layer(graph: Graph, node: Node) -> bool:
    """Whether the node rounds. One whose range is meant for the clamp after it is part of that."""
    result = graph.tensor(node.output)
    if not result.type.quant or result.constant or role(node) in ("move", "source"):
        return False
    readers = graph.consumers(node.output)
    clamped = len(readers) == 1 and readers[0].op in CLAMPS and node.output not in graph.outputs
    return not (clamped and graph.type(readers[0].output).quant == result.type.quant)


def _trial(a: Graph, b: Graph, inputs: Mapping[str, npt.ArrayLike] | None) -> Trial:
    try:
        question = Question(input_pairings(a, b)[0], (), lossy=True)
        if inputs is not None:
            return on_data(a, b, question, inputs)[0][0]
        return question.made_up(at_test_sizes(a, b, question.inputs)[0][0], ORDINARY, 0)
    except Mismatch as error:
        raise ConvlabError(f"the graphs cannot be given the same inputs: {error}") from None


def _measured(graph: Graph, node: Node, values: Measured) -> Layer:
    grid = grid_of(graph, values.stretch.end.b)
    assert grid

    def errors(reference: Array) -> Errors:
        steps = np.nan_to_num((values.actual - reference) / grid.step, nan=np.inf)
        return Errors(float(steps.mean()), float(steps.std()), float(np.abs(steps).max()))

    saturated = float(np.mean(np.abs(values.alone - grid.clipped(values.alone)) > grid.step))
    levels = round(float(np.ptp(values.actual / grid.step))) + 1
    figures = errors(values.alone), errors(values.reference), saturated, levels
    return Layer(node.name, node.op, values.stretch.end.a, *figures)
