"""Labels that differ only because their scores tie."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from convlab.check.difference import TensorDiff, Tolerance, distance
from convlab.check.trial import Trial
from convlab.core.graph import Graph
from convlab.core.op import op_of, role
from convlab.support.text import count


def _scores(graph: Graph, name: str) -> tuple[str, str] | None:
    """The ArgMax or ArgMin that an output comes from, and what that op chooses among."""
    node = graph.node(name)
    while role(node) == "move" or node.op == "Cast":
        node = graph.node(node.inputs[op_of(node).first_data])
    return (node.op, node.inputs[0]) if node.op in ("ArgMax", "ArgMin") else None


def excuse_ties(
    trial: Trial, tensors: Sequence[TensorDiff], tolerance: Tolerance | None
) -> tuple[list[TensorDiff], list[str]]:
    """Let labels differ where the scores behind them are within tolerance of a tie."""
    excused, notes = [], []
    for labels in tensors:
        ours, theirs = _scores(trial.a, labels.name_a), _scores(trial.b, labels.name_b)
        if ours and theirs and ours[0] == theirs[0] and labels.same_shape and not labels.identical:
            (scores,) = trial.judge(trial.measure([(ours[1], theirs[1])]), tolerance)
            tied = scores.agrees and _tied(labels, scores)
            labels = replace(labels, allowed=np.where(tied, labels.error, 0))
            if labels.agrees:
                flips = count(int(np.count_nonzero(labels.error)), "label")
                notes.append(f"{flips} of {labels.title} fell on the other side of a tie.")
        excused.append(labels)
    return excused, notes


def _tied(labels: TensorDiff, scores: TensorDiff) -> bool:
    """Whether the two labels of each cell have scores that the errors there can swap."""
    for axis, classes in enumerate(scores.a.shape):
        shape = (*scores.a.shape[:axis], 1, *scores.a.shape[axis + 1 :])
        if (
            labels.a.size * classes != scores.a.size
            or max(labels.a.max(), labels.b.max()) >= classes
        ):
            continue
        picks = [side.reshape(shape).astype("int64") for side in (labels.a, labels.b)]
        first, second = (np.take_along_axis(scores.a, pick, axis) for pick in picks)
        if (distance(first, second) <= 2 * scores.error.max(axis, keepdims=True)).all():
            return True
    return False
