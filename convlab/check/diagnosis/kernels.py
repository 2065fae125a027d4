"""Finding the op that a real runtime computes otherwise than convlab does.

Each op is run again on the runtime's own values of its operands, so nothing accumulates, and a
single wrong cell shows.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from convlab.check.diagnosis.outline import varies
from convlab.check.difference import distance, finite, real_values
from convlab.check.trial import Trial
from convlab.core.execute import stream
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import op_of
from convlab.core.tensors import Array
from convlab.runtimes import run
from convlab.support.errors import GraphError

# How far apart two sound kernels may be: shares of the largest value, and quantization steps.
_IN_INTEGERS, _IN_FLOATS, _STEPS = 0.05, 1e-3, 3


def miscomputed(trial: Trial, side: int) -> Iterator[tuple[str, str]]:
    """The name of each node of one graph at which its runtime departs, with a sentence on it."""
    (graph, feeds), runtime, other = (
        trial.sides[side],
        trial.runtimes[side],
        trial.runtimes[1 - side],
    )
    if runtime == "numpy":
        return
    stored = run(graph, feeds, keep_all=True, runtime=runtime)
    right = "convlab does" if other in (runtime, "numpy") else f"{other} and convlab do"
    for node in graph.ancestors(graph.outputs):
        if node.inputs and not node.opaque and varies(graph, node.output) and node.output in stored:
            with suppress(GraphError):  # convlab has no kernel to hold it to
                if by := _departure(graph, node, stored):
                    op = op_of(node).unfused or node.op
                    text = f"{runtime} computes {op} ({node.name!r}) otherwise than {right}, {by}"
                    yield node.name, text


def _departure(graph: Graph, node: Node, stored: Mapping[str, Array]) -> str:
    operands = {name: stored[name] for name in node.inputs if name in stored}
    own, theirs = dict(stream(graph, operands, [node.output]))[node.output], stored[node.output]
    if own.shape != theirs.shape:
        return "in another shape"
    quant = graph.type(node.output).quant
    own, theirs = real_values(own, quant), real_values(theirs, quant)
    coarse = any(
        graph.type(name).quant or graph.type(name).dtype == "float16"
        for name in (*node.inputs, node.output)
    )
    step = max(quant.scales) if quant else 0
    largest = float(np.abs(finite(own)).max(initial=0))
    error = distance(own, theirs)
    wrong = error > max(_STEPS * step, (_IN_INTEGERS if coarse else _IN_FLOATS) * largest)
    if not wrong.any():
        return ""
    most = f"{error.max() / step:.0f} steps" if step else f"{error.max():.3g}"
    return f"by up to {most} in {wrong.sum():,} of {wrong.size:,} cells"
