"""Lesson 7: questions to ask of any model."""

from typing import Any

import convlab as cl
from convlab.core.graph import Graph
from convlab.course.exercises.table import Answer, Case, Rng, between, exercise

_PADDINGS: tuple[Any, ...] = ("SAME", "SAME", "VALID", "causal", [(1, 0)])


def _model(rng: Rng) -> Case:
    """One or two dilated layers, some with odd padding, some with a free batch."""
    b = cl.Builder(weights="integers")
    y = b.input((None if rng.random() < 0.3 else 1, 14, 1))
    for _ in range(between(rng, 1, 2)):
        rate, padding = between(rng, 2, 3), _PADDINGS[rng.integers(len(_PADDINGS))]
        sizes: Any = b.shape(y)[1:2]
        paddings, crops = cl.chain_paddings(sizes, 3, rate, padding)
        y = b.batch_to_space(b.conv(b.space_to_batch(y, rate, paddings)), rate, crops)
        y = b.relu(y)
    return {"graph": b.build(y)}


@exercise(
    _model,
    "`cl.cost(graph).nodes` maps each node's name to its counts, and `graph.node(name).op` says"
    " what the node is. A chain has two ends.",
)
def shuffled_bytes(graph: Graph) -> int:
    ends = ("SpaceToBatchND", "BatchToSpaceND")
    counts = cl.cost(graph).nodes
    return sum(counts[name].bytes_moved for name in counts if graph.node(name).op in ends)


@exercise(
    _model,
    "Each record of `cl.converter_report(graph)` has a field `converter`. A chain that the"
    " converter keeps is slow, but not wrong.",
)
def safe_to_convert(graph: Graph) -> bool:
    reports = cl.converter_report(graph)
    return all(report.converter in ("recovers", "keeps") for report in reports)


def _remaining(answer: Answer, case: Case) -> dict[str, Any]:
    graph = answer(case["graph"])
    if not isinstance(graph, Graph):
        raise cl.ConvlabError(f"expected a Graph, found a {type(graph).__name__}")
    ops = [node.op for node in graph.nodes if node.op not in ("Placeholder", "Const")]
    output = cl.run(graph)[graph.outputs[0]]
    return {"the ops afterwards": " → ".join(ops), "the output": output[0].ravel()}


@exercise(
    _model,
    "`cl.optimize` takes `rules=[...]` and returns a trace, of which you want the graph."
    " The table of steps above has the rules' names.",
    _remaining,
)
def recover_only(graph: Graph) -> Graph:
    return cl.optimize(graph, rules=["recover-dilation"]).graph
