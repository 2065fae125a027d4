"""Which tensors of two graphs correspond, by their values and their places."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from convlab.check.difference import TensorDiff, finite
from convlab.check.trial import Pair, Trial
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import role
from convlab.core.tensors import Array

_PROBED_CELLS = 4096
_LEAST_CELLS = 8  # any two shorter tensors may correlate by chance
_ALIKE = 0.9
_EQUAL = 1e-5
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
    layers: int  # a bit for each convolution and matrix product that leads here
    stage: str
    probe: Array

    @property
    def depth(self) -> int:
        return self.layers.bit_count()

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(size for size in self.value.shape if size != 1)


def _passes_on(node: Node) -> bool:
    return node.op in _PASSING or node.op.startswith("FakeQuant") or role(node) == "move"


def stage(graph: Graph, name: str) -> str:
    """The last arithmetic that went into a tensor, alike for fused and unfused graphs."""
    node = graph.node(name)
    while _passes_on(node):
        node = graph.node(node.inputs[0])
    last: str = (node.op, *node.attrs.get("fused_ops", ()))[-1]
    return "AddV2" if last in ("BiasAdd", "FusedBatchNormV3") else last


def depths(graph: Graph) -> dict[str, int]:
    """For each tensor that depends on the data, how many layers with weights lead to it."""
    return {name: bits.bit_count() for name, bits in _layers(graph).items()}


def _layers(graph: Graph) -> dict[str, int]:
    layers: dict[str, int] = {}
    for number, node in enumerate(graph.ancestors(graph.outputs)):
        if not graph.tensor(node.output).constant and graph.known(node.output) is None:
            bits = int(role(node) == "conv" or "MatMul" in node.op) << number
            for name in node.inputs:
                bits |= layers.get(name, 0)
            layers |= dict.fromkeys(node.outputs, bits)
    return layers


def _still_to_come(graph: Graph, name: str) -> list[str]:
    """The arithmetic with constants, and the activations, that follow a tensor in a row."""
    ops = []
    while len(readers := graph.consumers(name)) == 1 and name not in graph.outputs:
        node = readers[0]
        varying = [
            n for n in node.inputs if not graph.tensor(n).constant and graph.known(n) is None
        ]
        if role(node) not in ("move", "elementwise", "channelwise") or len(varying) > 1:
            break
        if not _passes_on(node):
            ops.append(stage(graph, node.output))
        name = node.output
    return ops


def _profiles(trial: Trial, side: int) -> list[_Profile]:
    graph = trial.sides[side][0]
    layers = _layers(graph)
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
    candidates: dict[tuple[int, ...], list[_Profile]] = defaultdict(list)
    for profile in _profiles(trial, 0):
        candidates[profile.sizes].append(profile)
    profiles, given = _profiles(trial, 1), {theirs: ours for ours, theirs in outputs}
    found = {
        theirs: _by_value(trial, candidates[theirs.sizes], theirs, given.get(theirs.name))
        for theirs in profiles
    }
    # Values tell parallel branches apart, so one that they have paired is no candidate for another.
    partners = {ours.layers: theirs.layers for theirs, ours in found.items() if ours}
    for theirs in profiles:
        if found[theirs] is None and theirs.name not in given:
            free = [
                ours
                for ours in candidates[theirs.sizes]
                if partners.get(ours.layers, theirs.layers) == theirs.layers
            ]
            found[theirs] = _by_place(trial, free, theirs)
    return [
        Aligned(
            trial.diff(
                (ours.name, theirs.name), ours.value, theirs.value.reshape(ours.value.shape)
            ),
            _likeness(ours, theirs)[0],
        )
        for theirs, ours in found.items()
        if ours
    ]


def _by_value(
    trial: Trial, candidates: Sequence[_Profile], theirs: _Profile, name: str | None
) -> _Profile | None:
    if name is not None:
        return next((ours for ours in candidates if ours.name == name), None)
    ranks = {}
    for ours in candidates:
        correlation, gap = _likeness(ours, theirs)
        # A residual sum resembles its larger term, and only the depth tells them apart.
        if correlation > _ALIKE and (gap < _EQUAL or ours.depth == theirs.depth):
            elsewhere = gap >= _EQUAL and not _same_place(trial, ours, theirs)
            unlike = ours.stage != theirs.stage, ours.value.shape != theirs.value.shape
            ranks[ours] = (elsewhere, max(gap, _EQUAL), *unlike, ours.name != theirs.name)
    return min(ranks, key=ranks.__getitem__, default=None)


def _by_place(trial: Trial, candidates: Sequence[_Profile], theirs: _Profile) -> _Profile | None:
    ranks = {
        ours: (ours.name == theirs.name, ours.stage == theirs.stage, _likeness(ours, theirs)[0])
        for ours in reversed(candidates)
        if _same_place(trial, ours, theirs)
    }
    return max(ranks, key=ranks.__getitem__, default=None)


def _same_place(trial: Trial, ours: _Profile, theirs: _Profile) -> bool:
    return ours.depth == theirs.depth and same_point(trial, ours.name, theirs.name)


def same_point(trial: Trial, name_a: str, name_b: str) -> bool:
    """Whether neither tensor merely lacks a scale, bias or activation that the other has fused."""
    ours, theirs = _still_to_come(trial.a, name_a), _still_to_come(trial.b, name_b)
    if not (ours or theirs):
        return True
    # A quantized tensor's range may already clip as the activation to come will.
    real = not (trial.a.type(name_a).quant or trial.b.type(name_b).quant)
    return real and ours == theirs and stage(trial.a, name_a) == stage(trial.b, name_b)
