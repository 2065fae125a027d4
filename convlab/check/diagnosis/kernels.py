"""Finding the op that a real runtime computes otherwise than convlab does."""

from collections.abc import Sequence
from dataclasses import replace

from convlab.check.diagnosis.outline import data_inputs
from convlab.check.diagnosis.stretches import Stretch
from convlab.check.diagnosis.wrong import MARGIN
from convlab.check.trial import Trial
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import op_of

_IN_INTEGERS, _IN_FLOATS = 0.02, 1e-5  # how far apart two sound kernels may be


def usual_gap(graph: Graph, name: str) -> float:
    """How unlike a tensor may be when two kernels only round it in their own ways."""
    return _IN_INTEGERS if graph.type(name).quant else _IN_FLOATS


def miscomputed(trial: Trial, stretch: Stretch) -> str:
    """If a runtime departs from convlab's own kernels within a stretch, a sentence on where."""
    for side in (1, 0):
        (graph, feeds), runtime = trial.sides[side], trial.runtimes[side]
        if runtime != "numpy":
            both = replace(
                trial, a=graph, b=graph, feeds_a=feeds, feeds_b=feeds, runtimes=("numpy", runtime)
            )
            if node := _first_to_depart(both, stretch.nodes[side]):
                other = trial.runtimes[1 - side]
                right = "convlab does" if other in (runtime, "numpy") else f"{other} and convlab do"
                op = op_of(node).unfused or node.op
                return f"{runtime} computes {op} ({node.name!r}) otherwise than {right}"
    return ""


def _first_to_depart(both: Trial, nodes: Sequence[Node]) -> Node | None:
    graph = both.a
    names = {name for node in nodes for name in (node.output, *data_inputs(graph, node))}
    gaps = {diff.name_a: diff.gap for diff in both.measure([(name, name) for name in names])}
    for node in nodes:
        before = max(
            usual_gap(graph, node.output), *map(gaps.__getitem__, data_inputs(graph, node))
        )
        if gaps[node.output] > MARGIN * before:
            return node
    return None
