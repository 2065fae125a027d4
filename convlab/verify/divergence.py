"""Finding the first tensor at which two graphs part."""

from collections.abc import Sequence

from convlab.graph import Graph
from convlab.ops import role
from convlab.verify.alignment import aligned, stage
from convlab.verify.causes import causes, computing
from convlab.verify.comparison import Divergence
from convlab.verify.difference import TensorDiff, Tolerance
from convlab.verify.judge import Pair, Trial


def find_divergence(
    trial: Trial, wrong: Sequence[TensorDiff], tolerance: Tolerance | None
) -> Divergence:
    """The earliest pair of tensors behind the `wrong` outputs that differs, and why it does."""
    a, b = trial.a, trial.b
    outputs = [_names(tensor) for tensor in wrong]
    pairs = _behind(trial, outputs, [pair.tensor for pair in aligned(trial, outputs)])
    judged = trial.judge(pairs, tolerance)
    agreed = [tensor for tensor in judged if tensor.agrees]
    # What has agreement downstream on both sides was no true pair, or made no difference.
    telling = [
        _names(tensor) for tensor in agreed if tensor.a.min(initial=0) < tensor.a.max(initial=0)
    ]
    settled = _behind(trial, telling, judged)
    suspects = [
        tensor
        for tensor in judged
        if not tensor.agrees and tensor not in settled and _same_point(trial, tensor)
    ]
    first = (*suspects, *wrong)[0]
    anchors = [t for t in _behind(trial, [_names(first)], agreed) if t.name_a != first.name_a]
    anchors = [tensor for tensor in anchors if tensor.name_b != first.name_b]
    stops = [{_names(tensor)[side] for tensor in anchors} for side in (0, 1)]
    parts = [g.cut(sorted(stop), [name]) for g, stop, name in zip((a, b), stops, _names(first))]
    read = [
        {name for node in part.ancestors(part.outputs) for name in node.outputs} for part in parts
    ]
    last = [t for t in anchors if t.name_a in read[0] or t.name_b in read[1]]
    nodes_a, nodes_b = (tuple(node.name for node in computing(part)) for part in parts)
    why = causes(trial, parts[0], parts[1], last)
    return Divergence(first, tuple(map(_names, last)), nodes_a, nodes_b, tuple(why))


def _names(tensor: TensorDiff) -> Pair:
    return tensor.name_a, tensor.name_b


def _behind(trial: Trial, ends: Sequence[Pair], tensors: Sequence[TensorDiff]) -> list[TensorDiff]:
    """The tensors that, in both graphs, are among `ends` or lead to them."""
    ours, theirs = (
        {name for node in graph.ancestors(end[side] for end in ends) for name in node.outputs}
        for side, graph in enumerate((trial.a, trial.b))
    )
    return [tensor for tensor in tensors if tensor.name_a in ours and tensor.name_b in theirs]


def _same_point(trial: Trial, tensor: TensorDiff) -> bool:
    """Whether neither tensor merely lacks a scale, bias or activation that the other has fused."""
    ours, theirs = _to_come(trial.a, tensor.name_a), _to_come(trial.b, tensor.name_b)
    same_stage = stage(trial.a, tensor.name_a) == stage(trial.b, tensor.name_b)
    return ours == theirs and (same_stage or not ours)


def _to_come(graph: Graph, name: str) -> list[str]:
    """The arithmetic with constants, and the activations, that follow a tensor in a row."""
    ops = []
    while len(readers := graph.consumers(name)) == 1 and name not in graph.outputs:
        node = readers[0]
        varying = [
            n for n in node.inputs if not graph.tensor(n).constant and graph.known(n) is None
        ]
        if role(node) not in ("move", "elementwise", "channelwise") or len(varying) > 1:
            break
        if stage(graph, node.output) != stage(graph, name):
            ops.append(stage(graph, node.output))
        name = node.output
    return ops
