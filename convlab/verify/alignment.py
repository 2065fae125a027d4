"""Which tensors of two graphs correspond, by their values and their places."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from convlab.graph import Graph
from convlab.ops import role
from convlab.tensors import Array
from convlab.verify.difference import TensorDiff, finite
from convlab.verify.judge import Pair, Trial

_PROBED_CELLS = 4096
_LEAST_CELLS = 8  # any two shorter tensors may correlate by chance
_ALIKE = 0.9
_PASSING = ("Quantize", "Dequantize", "Cast")


@dataclass(frozen=True, eq=False)
class Aligned:
    """Two corresponding tensors, with their values and the correlation of those.

    Their shapes are the same, apart from axes of size 1; the values have the first one's.
    """

    tensor: TensorDiff
    similarity: float

    @property
    def a(self) -> str:
        return self.tensor.name_a

    @property
    def b(self) -> str:
        return self.tensor.name_b


@dataclass(frozen=True, eq=False)
class _Profile:
    name: str
    value: Array
    depth: int  # how many convolutions and matrix products lead here
    stage: str
    probe: Array

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(size for size in self.value.shape if size != 1)


def stage(graph: Graph, name: str) -> str:
    """The last arithmetic that went into a tensor, alike for fused and unfused graphs."""
    node = graph.node(name)
    while node.op in _PASSING or node.op.startswith("FakeQuant") or role(node) == "move":
        node = graph.node(node.inputs[0])
    last: str = (node.op, *node.attrs.get("fused_ops", ()))[-1]
    return "AddV2" if last in ("BiasAdd", "FusedBatchNormV3") else last


def depths(graph: Graph) -> dict[str, int]:
    """For each tensor that depends on the data, how many layers with weights lead to it."""
    layers: dict[str, int] = {}  # a bit for each layer upstream
    for number, node in enumerate(graph.ancestors(graph.outputs)):
        if not graph.tensor(node.output).constant and graph.known(node.output) is None:
            bits = int(role(node) == "conv" or "MatMul" in node.op) << number
            for name in node.inputs:
                bits |= layers.get(name, 0)
            layers |= dict.fromkeys(node.outputs, bits)
    return {name: bits.bit_count() for name, bits in layers.items()}


def _profiles(trial: Trial, side: int) -> list[_Profile]:
    graph = trial.sides[side][0]
    layers = depths(graph)
    return [
        _Profile(name, value, layers[name], stage(graph, name), _probe(value))
        for name, value in zip(layers, trial.values(side, list(layers)))
    ]


def _probe(value: Array) -> Array:
    """The same cells of any tensor of this size."""
    if value.size <= _PROBED_CELLS:
        return finite(value).astype("float64").ravel()
    cells = np.random.default_rng(0).integers(value.size, size=_PROBED_CELLS)
    return finite(value.flat[cells]).astype("float64")


def _likeness(ours: _Profile, theirs: _Profile) -> tuple[float, float]:
    """The correlation of two tensors' values, and their relative distance."""
    x, y = ours.probe, theirs.probe
    gap = float(np.linalg.norm(x - y) / (np.linalg.norm(x) + np.linalg.norm(y) or 1))
    if x.size < _LEAST_CELLS:
        return 1 - gap, gap
    x, y = x - x.mean(), y - y.mean()
    spread = np.linalg.norm(x) * np.linalg.norm(y)
    return float(x @ y / spread) if spread else 0.0, gap


def aligned(trial: Trial, outputs: Sequence[Pair]) -> list[Aligned]:
    """For each tensor of the second graph, its counterpart in the first, if it has one."""
    by_sizes: dict[tuple[int, ...], list[_Profile]] = {}
    for profile in _profiles(trial, 0):
        by_sizes.setdefault(profile.sizes, []).append(profile)
    theirs, fixed = _profiles(trial, 1), {b: a for a, b in outputs}
    found: dict[str, _Profile] = {}
    for profile in theirs:
        scored = [(_likeness(ours, profile), ours) for ours in by_sizes.get(profile.sizes, ())]
        if profile.name in fixed:
            scored = [entry for entry in scored if entry[1].name == fixed[profile.name]]
        else:
            # A residual sum resembles its larger term, and only the place tells them apart.
            scored = [
                ((alike, gap), ours)
                for (alike, gap), ours in scored
                if alike > _ALIKE and (gap < 1e-4 or ours.depth == profile.depth)
            ]
        if scored:
            best = min(scored, key=lambda entry: _rank(entry[0][1], entry[1], profile))
            found[profile.name] = best[1]
    taken = {ours.name for ours in found.values()}
    for profile in (profile for profile in theirs if profile.name not in found):
        placed = [
            ours
            for ours in by_sizes.get(profile.sizes, ())
            if (ours.depth, ours.stage) == (profile.depth, profile.stage)
            and ours.name not in taken
            and profile.name not in fixed
        ]
        if placed:
            found[profile.name] = max(
                reversed(placed), key=lambda x: (x.name == profile.name, _likeness(x, profile)[0])
            )
    return [
        Aligned(
            trial.diff((ours.name, other.name), ours.value, other.value.reshape(ours.value.shape)),
            _likeness(ours, other)[0],
        )
        for other in theirs
        if (ours := found.get(other.name))
    ]


def _rank(gap: float, ours: _Profile, theirs: _Profile) -> tuple[float, bool, bool, bool]:
    """The nearest values come first. Of equal ones, that of the same stage, shape and name."""
    return (
        round(gap, 5),
        ours.stage != theirs.stage,
        ours.value.shape != theirs.value.shape,
        ours.name != theirs.name,
    )
