"""Finding, for each quantized layer, the float tensor that it stands for.

Values that have passed a faulty layer resemble nothing in the float graph. So each twin that is
found takes on its layer's values, and the later candidates are computed from those.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from convlab.check.diagnosis.alignment import depths, stage
from convlab.check.trial import Trial
from convlab.core.execute import Values, run, stream
from convlab.core.graph import Graph
from convlab.core.tensors import Array, Quantization

_MATCH = 1  # a mean error in steps that rounding explains
_DRIFTED_MATCH = 3  # the same after the rounding of all earlier layers


@dataclass(frozen=True, eq=False)
class Result:
    """What a quantized layer stored."""

    layer: str
    stored: Array
    quant: Quantization

    @cached_property
    def real(self) -> Array:
        return self.quant.dequantize(self.stored)

    @property
    def step(self) -> Array:
        return self.quant.parameters(self.stored.ndim)[0]

    def in_steps(self, reference: Array) -> Array:
        with np.errstate(all="ignore"):
            steps = (self.real - reference.reshape(self.stored.shape)) / self.step
        return np.asarray(np.where(np.isnan(steps), np.inf, steps), "float64")

    def clipped(self, reference: Array) -> Array:
        scales, zero_points = self.quant.parameters(self.stored.ndim)
        low, high = (((end - zero_points) * scales).astype("float32") for end in self.quant.range)
        return np.clip(reference.reshape(self.stored.shape), low, high)

    def distance(self, reference: Array) -> float:
        return float(np.abs(self.in_steps(reference)).mean())

    def rank(self, candidate: Array, same_stage: bool) -> tuple[bool, float, float]:
        """Values that match come first, saturation aside; failing those, the same last op."""
        miss = self.distance(self.clipped(candidate))
        return miss > _MATCH and not same_stage, max(miss, _MATCH), self.distance(candidate)


@dataclass(frozen=True, eq=False)
class Twin(Result):
    """With the float tensor: computed from the layer's own inputs, and by the float graph."""

    name: str
    alone: Array
    accumulated: Array


def find_twins(trial: Trial, layers: Sequence[str]) -> Iterator[Twin]:
    """`layers` are tensors of the second graph, in execution order."""
    floats, graph = trial.a, trial.b
    accumulated, places = _by_place(floats, trial.feeds_a)
    stored, depth = run(graph, trial.feeds_b, outputs=layers), depths(graph)
    results = [
        (_place(depth[name], stored[name]), Result(name, stored[name], quant))
        for name in layers
        if (quant := graph.type(name).quant) and stored[name].size
    ]
    known = dict(trial.feeds_a)
    for index, (place, result) in enumerate(results):
        rounds_again = graph.node(result.layer).op == "Quantize"
        names = [name for name in places.get(place, ()) if rounds_again or name not in known]
        if not names:
            continue
        alone = dict(stream(floats, known, names))
        own_stage = stage(graph, result.layer)
        ranks = {name: result.rank(alone[name], stage(floats, name) == own_stage) for name in names}
        name = min(ranks, key=ranks.__getitem__)
        miss = ranks[name][1]
        later = (other for at, other in results[index + 1 :] if at == place)
        if miss > _MATCH and any(r.distance(accumulated[name]) < _DRIFTED_MATCH for r in later):
            continue  # the float graph has fused this layer with that one
        known[name] = result.real.reshape(alone[name].shape)
        values = alone[name].reshape(result.stored.shape), accumulated[name]
        yield Twin(result.layer, result.stored, result.quant, name, *values)


_Place = tuple[int, ...]


def _place(depth: int, value: Array) -> _Place:
    """Twins follow equally many layers, and have the same shape but for axes of size 1."""
    return depth, *(size for size in value.shape if size != 1)


def _by_place(graph: Graph, feeds: Mapping[str, Array]) -> tuple[Values, dict[_Place, list[str]]]:
    values, places = run(graph, feeds, keep_all=True), dict[_Place, list[str]]()
    for name, depth in depths(graph).items():
        if graph.type(name).is_float:
            places.setdefault(_place(depth, values[name]), []).append(name)
    return values, places
