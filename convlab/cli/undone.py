"""Which steps a file shows nothing of, since its format made the writer take them apart again."""

from collections.abc import Sequence

from convlab.core.conv import Conv
from convlab.core.graph import Graph
from convlab.core.op import role
from convlab.relabel.nodes import RELABELLING_OPS
from convlab.rewrite import Step, Trace


def undone_steps(trace: Trace, written: Graph) -> dict[Step, str]:
    """The steps that fused an op into a convolution beside which it stands again, with that op."""
    ours, theirs = ([n for n in g.nodes if role(n) == "conv"] for g in (trace.graph, written))
    if len(ours) != len(theirs):  # they are paired by their order, since not every name is kept
        return {}
    apart = {
        node.name: _fused(trace.graph.conv(node)) - _fused(written.conv(twin))
        for node, twin in zip(ours, theirs)
    }
    undone = {}
    for at, step in enumerate(trace.steps):
        if (op := _fused_by(step)) and op in apart.get(_final_name(trace.steps[at:]), ()):
            undone[step] = op
    return undone


def _fused(conv: Conv) -> set[str]:
    pads = conv.geometry.padding != "VALID"
    return {op for op in (pads and "Pad", conv.bias and "BiasAdd", conv.activation) if op}


def _fused_by(step: Step) -> str | None:
    """The op that the step has taken into a convolution, if that is all it did."""
    old, new = (
        [
            n
            for n in map(graph.node, names)
            if not graph.tensor(n.output).constant and n.op not in RELABELLING_OPS
        ]
        for graph, names in ((step.before, step.removed), (step.after, step.added))
    )
    convs = [node for node in (*old, *new) if role(node) == "conv"]
    if (len(old), len(new), len(convs)) != (2, 1, 2) or role(new[0]) != "conv":
        return None
    gained = _fused(step.after.conv(new[0])) - _fused(step.before.conv(convs[0]))
    same_filter = step.after.conv(new[0]).filter not in step.added
    return gained.pop() if len(gained) == 1 and same_filter else None


def _final_name(steps: Sequence[Step]) -> str:
    """That of the convolution which the first step adds, after all the steps."""
    name = ""
    for step in steps:
        if not name or name in step.removed:
            convs = [added for added in step.added if role(step.after.node(added)) == "conv"]
            if len(convs) != 1:
                return ""
            (name,) = convs
    return name
