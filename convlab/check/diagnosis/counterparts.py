"""All corresponding tensors of two graphs, with their values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from convlab.check.diagnosis.alignment import ALIKE, EQUAL, Alignment, Twins
from convlab.check.diagnosis.stretches import at_its_sizes, cut
from convlab.check.difference import TensorDiff, finite
from convlab.check.trial import Pair, Trial


@dataclass(frozen=True, eq=False)
class Aligned:
    """Two corresponding tensors, with their values and the correlation of those.

    Their shapes differ at most by layout and axes of size 1; the values have the first one's.
    """

    tensor: TensorDiff
    similarity: float

    @property
    def a(self) -> str:
        return self.tensor.name_a

    @property
    def b(self) -> str:
        return self.tensor.name_b


def aligned(trial: Trial, outputs: Sequence[Pair]) -> list[Aligned]:
    """For each tensor of the second graph, its counterpart in the first, if it has one."""
    alignment = Alignment(at_its_sizes(trial), outputs)
    found: dict[str, Twins] = {}
    for stretch in cut(alignment):
        ours, theirs = (
            [name for node in nodes for name in node.outputs if name in outline.layer]
            for nodes, outline in zip(stretch.nodes, (alignment.a, alignment.b))
        )
        # Inside a stretch, only values tell.
        within = min(max(2 * stretch.end.distance, EQUAL), ALIKE)
        for name in theirs if ours else ():
            closest = min((alignment.twins(a, name) for a in ours), key=lambda t: t.distance)
            if closest.distance < within:
                found.setdefault(name, closest)
        found[stretch.end.b] = stretch.end
    ordered = [found[name] for name in alignment.b.layer if name in found]
    values = (trial.values(side, [twins.names[side] for twins in ordered]) for side in (0, 1))
    tensors = (trial.diff(t.names, a, t.as_first(b, a.shape)) for t, a, b in zip(ordered, *values))
    return [Aligned(tensor, _correlation(tensor)) for tensor in tensors if tensor.same_shape]


def _correlation(tensor: TensorDiff) -> float:
    x, y = (finite(side).astype("float64").ravel() for side in (tensor.a, tensor.b))
    x, y = (side - side.mean() if side.size else side for side in (x, y))
    spread = np.linalg.norm(x) * np.linalg.norm(y)
    return float(x @ y / spread) if spread else 1 - tensor.gap
