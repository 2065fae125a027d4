"""Which tensors of two graphs correspond, whatever their names.

The results of layers are paired by their values. Those that are left, as behind a fault, are
paired by their place among the others. Each has few candidates, so the work is linear.
"""

import bisect
import itertools
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from convlab.check.diagnosis.outline import Outline, has_weights
from convlab.check.diagnosis.probes import Order, Probe, Sizes, probes, sizes
from convlab.check.trial import Pair, Trial
from convlab.core.tensors import Array

EQUAL = 1e-5  # a distance that float rounding explains
ALIKE = 0.15
_ELSEWHERE = 4  # how much closer a tensor at another depth must be, to be preferred
_NEIGHBOURS = 12  # the candidates on either side of a depth, or after a paired result


@dataclass(frozen=True)
class Twins:
    """A tensor of each graph. With its axes in `order`, the second has the first's layout."""

    a: str
    b: str
    order: Order = field(compare=False)
    distance: float = field(compare=False)

    @property
    def names(self) -> Pair:
        return self.a, self.b

    def as_first(self, value: Array, shape: tuple[int, ...]) -> Array:
        """A value of the second tensor in the first's shape, if it fits."""
        turned = value.transpose(self.order) if self.order else value
        return turned.reshape(shape) if sizes(turned.shape) == sizes(shape) else turned

    def as_second(self, value: Array, shape: tuple[int, ...]) -> Array:
        order = self.order or tuple(range(len(shape)))
        return value.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))


class Alignment:
    """The twins of one trial. `outputs` are the pairs of outputs that are known to correspond."""

    def __init__(self, trial: Trial, outputs: Sequence[Pair] = ()) -> None:
        if not outputs and len(trial.a.outputs) == len(trial.b.outputs) == 1:
            outputs = [(trial.a.outputs[0], trial.b.outputs[0])]
        self.a = Outline(trial.a, [ours for ours, _ in outputs] or trial.a.outputs)
        self.b = Outline(trial.b, [theirs for _, theirs in outputs] or trial.b.outputs)
        self._probes_a = {name: probes(x)[0] for name, x in trial.stream(0, list(self.a.layer))}
        wanted = {probe.sizes for probe in self._probes_a.values()}
        self._probes_b = {
            name: probes(x, wanted) for name, x in trial.stream(1, list(self.b.layer))
        }
        self.inputs = self._given(zip(trial.feeds_a, trial.feeds_b))
        self.outputs = self._given(outputs)
        self._forms_a, self._forms_b = (
            {result: self._plainest_first(side, result) for result in outline.results}
            for side, outline in enumerate((self.a, self.b))
        )
        self.partners: dict[str, str] = {}  # for results of the second graph, those of the first
        self._pair_by_value()
        self._pair_by_place()

    def _given(self, pairs: Iterable[Pair]) -> list[Twins]:
        return [self.twins(a, b) for a, b in pairs if a in self.a.layer and b in self.b.layer]

    def probe(self, side: int, name: str) -> Probe:
        return self._probes_b[name][0] if side else self._probes_a[name]

    def twins(self, a: str, b: str) -> Twins:
        """Two tensors in the layout that their channels suggest, unless only another is alike."""
        ours, axis = self._probes_a[a], self.a.channel_axis[a]
        expected = 0 if axis == self.b.channel_axis[b] else axis

        def misfit(theirs: Probe) -> tuple[bool, float, bool]:
            distance, unexpected = ours.distance(theirs), theirs.channels_to != expected
            return ours.sizes != theirs.sizes, min(distance * (1 + unexpected), ALIKE), unexpected

        best = min(self._probes_b[b], key=misfit)
        return Twins(a, b, best.order, ours.distance(best))

    def _plainest_first(self, side: int, result: str) -> list[str]:
        """A result's forms. The plainest is out of the batch of a chain, and not yet padded."""
        shapes = {n: self.probe(side, n).shape for n in (self.a, self.b)[side].forms(result)}
        return sorted(shapes, key=lambda name: (math.prod(shapes[name]), shapes[name][:1]))

    def best_forms(self, a: str, b: str) -> Twins:
        """The plainest forms of two results, unless others are far closer."""
        best = self.twins(self._forms_a[a][0], self._forms_b[b][0])
        for ours, theirs in itertools.product(self._forms_a[a], self._forms_b[b]):
            if best.distance > EQUAL:
                other = self.twins(ours, theirs)
                if other.distance < min(best.distance / _ELSEWHERE, ALIKE):
                    best = other
        return best

    def _pair_by_value(self) -> None:
        """Results with like values, the closest first."""
        ranked = []
        ends_alike = bool(self.outputs) and all(twins.distance < ALIKE for twins in self.outputs)
        for theirs, ours in self._similar_places():
            mine, other = self.a.layer[ours], self.b.layer[theirs]
            # A residual sum resembles its larger term, and only the place tells them apart.
            places = {(layer.depth, has_weights(layer.head)) for layer in (mine, other)}
            distance = self.twins(self._forms_a[ours][0], self._forms_b[theirs][0]).distance
            misfit = max(distance, EQUAL) * (_ELSEWHERE if len(places) > 1 else 1)
            if (
                ends_alike
                and distance > EQUAL
                and self.a.is_output(ours) != self.b.is_output(theirs)
            ):
                continue
            if misfit < ALIKE and self._probes_a[ours].norm:
                ranked.append(((misfit, ours != theirs, distance), theirs, ours))
        taken = set()
        for _, theirs, ours in sorted(ranked, key=lambda entry: entry[0]):
            if theirs not in self.partners and ours not in taken:
                self.partners[theirs] = ours
                taken.add(ours)

    def _similar_places(self) -> Iterator[Pair]:
        """Each result of the second graph, with those of its sizes that lie about as deep."""
        depths_a, depths_b = _relative_depths(self.a), _relative_depths(self.b)
        by_sizes: dict[Sizes, list[str]] = defaultdict(list)
        for ours in sorted(depths_a, key=depths_a.__getitem__):
            by_sizes[self._probes_a[self._forms_a[ours][0]].sizes].append(ours)
        for theirs, depth in depths_b.items():
            for layout in {probe.sizes for probe in self._probes_b[self._forms_b[theirs][0]]}:
                at = bisect.bisect_left(by_sizes[layout], depth, key=depths_a.__getitem__)
                for ours in by_sizes[layout][max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS]:
                    yield theirs, ours

    def _pair_by_place(self) -> None:
        """Results that follow paired ones by as many layers with weights."""
        following: dict[str, list[str]] = defaultdict(list)
        for result in self.a.results:
            for source in _sources(self.a, result):
                following[source].append(result)
        taken, inputs = set(self.partners.values()), {t.b: t.a for t in self.inputs}
        behind: dict[str, dict[str, int]] = {}  # the nearest twins upstream, and their own depths
        for theirs in self.b.results:
            layer = self.b.layer[theirs]
            anchors = {a: depth for name in layer.sources for a, depth in behind[name].items()}
            if layer.head.output in inputs:
                anchors = {inputs[layer.head.output]: 0}
            if theirs not in self.partners:
                free = _free_results(following, anchors, taken)
                if ours := self._in_place(theirs, anchors, free):
                    self.partners[theirs] = ours
                    taken.add(ours)
            ours = self.partners.get(theirs)
            behind[theirs] = {ours: layer.depth} if ours else anchors

    def _in_place(self, theirs: str, anchors: dict[str, int], free: Iterable[str]) -> str | None:
        layer = self.b.layer[theirs]
        offset = max((self.a.layer[a].depth for a in anchors), default=0)
        depth = layer.depth - max(anchors.values(), default=0) + offset

        def misfit(ours: str) -> tuple[bool, bool, bool, float]:
            other_sources = set(_sources(self.a, ours)) != set(anchors)
            other_kind = has_weights(self.a.layer[ours].head) != has_weights(layer.head)
            return other_kind, other_sources, ours != theirs, self.best_forms(ours, theirs).distance

        candidates = [
            ours
            for ours in free
            if self.a.layer[ours].depth == depth
            and bool(self.a.layer[ours].sources) == bool(layer.sources)
            and self._same_batch(self.best_forms(ours, theirs))
        ]
        return min(candidates, key=misfit, default=None)

    def _same_batch(self, twins: Twins) -> bool:
        """A result that never leaves the batch of a chain has no twin in a graph without that."""
        ours, theirs = self.probe(0, twins.a), self.probe(1, twins.b)
        return ours.sizes == theirs.sizes or ours.shape[:1] == theirs.shape[:1]


def _relative_depths(outline: Outline) -> dict[str, float]:
    deepest = max((layer.depth for layer in outline.layer.values()), default=0)
    return {result: outline.layer[result].depth / (deepest or 1) for result in outline.results}


def _sources(outline: Outline, result: str) -> tuple[str, ...]:
    """The results that a result's layer reads, or the input whose tail it is in."""
    layer = outline.layer[result]
    return layer.sources or (layer.head.output,)


def _free_results(
    following: dict[str, list[str]], starts: Iterable[str], taken: set[str]
) -> list[str]:
    """The first few results after `starts` that no paired result lies in front of."""
    found: list[str] = []
    queue = deque(starts)
    while queue and len(found) < _NEIGHBOURS:
        for result in following[queue.popleft()]:
            if result not in taken and result not in found:
                found.append(result)
                queue.append(result)
    return found
