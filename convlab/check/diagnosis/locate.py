"""Finding the first tensor at which two graphs part."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from convlab.cells.windows import windows
from convlab.check.diagnosis.alignment import aligned, same_point
from convlab.check.diagnosis.causes import causes, computing
from convlab.check.diagnosis.divergence import Divergence
from convlab.check.difference import TensorDiff, Tolerance, finite
from convlab.check.trial import Pair, Trial
from convlab.core.graph import Graph

_SHARP = 0.25  # a tolerance below this share of a tensor's spread would show a fault
_LEAST_CELLS = 16


def find_divergence(
    trial: Trial, outputs: Sequence[TensorDiff], tolerance: Tolerance | None
) -> Divergence | None:
    """The earliest pair of tensors behind these outputs that differs, and why it does.

    If the outputs agree, only a tensor that no later one makes up for counts.
    """
    a, b, ends = trial.a, trial.b, list(map(_names, outputs))
    pairs = _behind(trial, ends, [pair.tensor for pair in aligned(trial, ends)])
    judged = trial.judge(pairs, tolerance)
    agreed = [tensor for tensor in judged if tensor.agrees]
    # What has sharp agreement downstream on both sides was no true pair, or made no difference.
    settled = _behind(trial, [_names(tensor) for tensor in agreed if _is_sharp(tensor)], judged)
    suspects = [
        tensor
        for tensor in judged
        if not tensor.agrees and tensor not in settled and same_point(trial, *_names(tensor))
    ]
    if all(tensor.agrees for tensor in outputs) and all(_equalized(t, outputs) for t in suspects):
        return None
    first = next(iter([*suspects, *(tensor for tensor in outputs if not tensor.agrees)]), None)
    if first is None:
        return None
    anchors = [
        tensor
        for tensor in _behind(trial, [_names(first)], agreed)
        if tensor.name_a != first.name_a and tensor.name_b != first.name_b
    ]
    # From before its SpaceToBatchND, a chain reads as one dilated convolution.
    outside = [t for t in anchors if not (_rearranged(a, t.name_a) or _rearranged(b, t.name_b))]
    parts = _parts(trial, outside, first)
    if any(windows(part) is None for part in parts):
        parts = _parts(trial, anchors, first)
    last = [t for t in anchors if t.name_a in parts[0].inputs or t.name_b in parts[1].inputs]
    nodes_a, nodes_b = (tuple(node.name for node in computing(part)) for part in parts)
    why = causes(trial, parts[0], parts[1], last)
    return Divergence(first, tuple(map(_names, last)), nodes_a, nodes_b, tuple(why))


def _equalized(tensor: TensorDiff, outputs: Sequence[TensorDiff]) -> bool:
    """Whether a tensor differs only by a factor for each channel, which a later layer takes out.

    Cross-layer equalization does that to a model before it is quantized.
    """
    ours, theirs = finite(tensor.a), finite(tensor.b)
    if not tensor.same_shape or ours.ndim < 2 or ours[..., 0].size < _LEAST_CELLS:
        return False
    cells = tuple(range(ours.ndim - 1))
    overlap = (ours * theirs).sum(cells)
    factors = np.where(overlap > 0, overlap / np.maximum((ours * ours).sum(cells), 1e-30), 1)
    rescaled = replace(tensor, a=ours * factors, allowed=tensor.allowed * np.maximum(factors, 1))
    return rescaled.agrees and all(2 * output.gap < tensor.gap for output in outputs)


def _rearranged(graph: Graph, name: str) -> bool:
    return graph.node(name).op in ("SpaceToBatchND", "ExpandDims", "Reshape")


def _parts(trial: Trial, starts: Sequence[TensorDiff], end: TensorDiff) -> list[Graph]:
    """Each graph from the nearest of `starts` to `end`."""
    parts = []
    for side, graph in enumerate((trial.a, trial.b)):
        stop, output = {_names(tensor)[side] for tensor in starts}, _names(end)[side]
        read = {name for node in graph.ancestors([output], stop) for name in node.inputs}
        parts.append(graph.cut(sorted(stop & read), [output]))
    return parts


def _is_sharp(tensor: TensorDiff) -> bool:
    """Whether a fault further in would show here. In a pooled tensor it would average out."""
    if math.prod(tensor.a.shape[:-1]) < _LEAST_CELLS:
        return False
    spread = finite(tensor.a).reshape(-1, tensor.a.shape[-1]).std(0).mean()
    return bool(np.mean(tensor.allowed) < _SHARP * spread)


def _names(tensor: TensorDiff) -> Pair:
    return tensor.name_a, tensor.name_b


def _behind(trial: Trial, ends: Sequence[Pair], tensors: Sequence[TensorDiff]) -> list[TensorDiff]:
    """The tensors that, in both graphs, are among `ends` or lead to them."""
    ours, theirs = (
        {name for node in graph.ancestors(end[side] for end in ends) for name in node.outputs}
        for side, graph in enumerate((trial.a, trial.b))
    )
    return [tensor for tensor in tensors if tensor.name_a in ours and tensor.name_b in theirs]
