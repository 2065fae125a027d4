"""Two graphs cut at their twins into stretches that should compute the same, mostly one layer."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from convlab.check.diagnosis.alignment import ALIKE, EQUAL, Alignment, Twins
from convlab.check.diagnosis.grids import grid_made_by, is_rounding, real_constant
from convlab.check.diagnosis.outline import (
    Outline,
    copies,
    data_inputs,
    data_readers,
    is_pointwise,
    sole_reader,
    varies,
)
from convlab.check.difference import finite
from convlab.check.trial import Pair, Trial
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.tensors import Array
from convlab.ops.activations import CLAMPS

_FAR_CLOSER = 8
_AVERAGING = 16  # so many times fewer cells hide a fault rather than make up for it
_SAME_CONSTANT = 0.01  # of the largest entry, which is more than 8 bits lose


@dataclass(frozen=True, eq=False)
class Stretch:
    """The nodes of each graph between twins. That of an input has none, and no `starts`.

    It has `inner` stretches if it passes over twins that seemed to be none.
    """

    end: Twins
    starts: tuple[Twins, ...]
    nodes: tuple[tuple[Node, ...], tuple[Node, ...]]
    channel_axis: int  # of the end, in the first graph's layout
    is_output: bool  # or an output is a copy of it
    inner: tuple["Stretch", ...] = ()


def at_its_sizes(trial: Trial) -> Trial:
    """The trial with no free sizes, so that all that its graphs compute from shapes is constant."""
    a, b = (
        graph
        if all(graph.type(name).static_shape is not None for name in feeds)
        else graph.with_shapes({name: x.shape for name, x in feeds.items()})
        for graph, feeds in trial.sides
    )
    return replace(trial, a=a, b=b)


def paired_stretches(trial: Trial, outputs: Sequence[Pair] = ()) -> list[Stretch]:
    """In the second graph's execution order."""
    return cut(Alignment(at_its_sizes(trial), outputs))


def cut(alignment: Alignment) -> list[Stretch]:
    results = {alignment.best_forms(a, b): (a, b) for b, a in alignment.partners.items()}
    given = [*alignment.inputs, *(alignment.outputs or _outputs(alignment))]
    finest = _between(alignment, [*given, *results])
    spurious = _made_up_for(alignment, finest)
    kept = [twins for twins in results if twins not in spurious]
    rounded = [twins for end in kept for twins in _roundings(alignment, *results[end], end)]
    by_end = {stretch.end.b: stretch for stretch in finest}
    found = []
    for stretch in _between(alignment, [*given, *kept, *rounded]):
        inner = tuple(by_end[node.output] for node in stretch.nodes[1] if node.output in by_end)
        found.append(replace(stretch, inner=inner) if len(inner) > 1 else stretch)
    return found


def _outputs(alignment: Alignment) -> Iterator[Twins]:
    """Outputs that are forms of paired results."""
    a, b = alignment.a, alignment.b
    for theirs in filter(b.layer.__contains__, b.graph.outputs):
        partner = alignment.partners.get(b.original[theirs])
        ours = [name for name in a.graph.outputs if partner and a.original.get(name) == partner]
        if ours:
            yield min((alignment.twins(name, theirs) for name in ours), key=lambda t: t.distance)


def _between(alignment: Alignment, cuts: Sequence[Twins]) -> list[Stretch]:
    a, b = alignment.a, alignment.b
    ordered = sorted(
        set(cuts), key=lambda t: (b.graph.position(t.b), a.graph.position(t.a), t.names)
    )
    named: list[dict[str, list[Twins]]] = [defaultdict(list), defaultdict(list)]
    for twins in ordered:
        named[0][twins.a].append(twins)
        named[1][twins.b].append(twins)
    found = []
    for end in ordered:
        ours, stops_a = _upstream(a.graph, end.a, named[0])
        theirs, stops_b = _upstream(b.graph, end.b, named[1])
        # A tensor that only one graph rounds or copies again is in several twins.
        if any(twins.a == end.a for name in stops_b for twins in named[1][name]):
            ours, stops_a = (), [end.a]
        elif any(twins.b == end.b for name in stops_a for twins in named[0][name]):
            theirs, stops_b = (), [end.b]
        starts = [
            next(
                (t for t in named[side][name] if t.names[1 - side] in others), named[side][name][0]
            )
            for side, (stops, others) in enumerate([(stops_a, stops_b), (stops_b, stops_a)])
            for name in stops
        ]
        is_output = a.is_output(end.a) or b.is_output(end.b)
        axis = a.channel_axis[end.a]
        found.append(Stretch(end, tuple(dict.fromkeys(starts)), (ours, theirs), axis, is_output))
    return found


def _upstream(
    graph: Graph, end: str, cuts: Mapping[str, object]
) -> tuple[tuple[Node, ...], list[str]]:
    """The nodes that compute `end` from the nearest cuts, and those cuts."""
    nodes, stops, pending = dict[str, Node](), dict[str, None](), [end]
    while pending:
        node = graph.node(pending.pop())
        if node.name not in nodes and node.op != "Placeholder":
            nodes[node.name] = node
            for name in data_inputs(graph, node):
                if name in cuts:
                    stops[name] = None
                else:
                    pending.append(name)
    return tuple(sorted(nodes.values(), key=lambda n: graph.position(n.output))), list(stops)


def _made_up_for(alignment: Alignment, found: Sequence[Stretch]) -> set[Twins]:
    """Twins that differ although all after them agree, as when a factor moved to a later layer."""

    def cells(twins: Twins) -> int:
        return min(math.prod(alignment.probe(*named).shape) for named in enumerate(twins.names))

    def makes_up(reader: Stretch, twins: Twins) -> bool:
        if not alignment.probe(0, reader.end.a).norm:
            return False
        if reader.end.distance < min(EQUAL, twins.distance / _FAR_CLOSER**2):
            return True
        hides = len(reader.starts) > 1 or _AVERAGING * cells(reader.end) <= cells(twins)
        return not hides and twins.distance > max(ALIKE, _FAR_CLOSER * reader.end.distance)

    readers: dict[Twins, dict[Stretch, None]] = defaultdict(dict)
    spurious = set()
    for stretch in reversed(found):
        later = readers[stretch.end]
        if stretch.end.distance > EQUAL and later and all(makes_up(r, stretch.end) for r in later):
            spurious.add(stretch.end)
        else:
            later = {stretch: None}
        for start in stretch.starts:
            readers[start] |= later
    return spurious


def _roundings(alignment: Alignment, a: str, b: str, end: Twins) -> Iterator[Twins]:
    """Further twins around two results, so that each rounding ends a stretch of its own."""
    outlines = alignment.a, alignment.b
    for side, outline in enumerate(outlines):
        for node in data_readers(outline.graph, end.names[side]):
            if is_rounding(node) and node.output in outline.layer:
                yield alignment.twins(*((end.a, node.output) if side else (node.output, end.b)))
    names = a, b
    while earlier := _before_same_op(outlines, names):
        names = earlier
        twins = alignment.twins(*names)
        if twins.distance < 1 and any(_rounds(o.graph, name) for o, name in zip(outlines, names)):
            yield twins


def _before_same_op(outlines: Sequence[Outline], names: Pair) -> Pair | None:
    """If both tails end with the same op and constants, the tensors that it is applied to."""
    nodes, operands, constants = [], [], []
    for outline, name in zip(outlines, names):
        graph, node = outline.graph, outline.graph.node(name)
        while is_rounding(node) or copies(graph, node):
            node = graph.node(data_inputs(graph, node)[0])
        data = data_inputs(graph, node)
        if not is_pointwise(node) or len(data) != 1:
            return None
        nodes.append(node)
        operands.append(outline.original[data[0]])
        constants.append([real_constant(graph, n) for n in node.inputs if not varies(graph, n)])
    if nodes[0].op != nodes[1].op or not all(map(_about_equal, *constants)):
        return None
    return operands[0], operands[1]


def _about_equal(ours: Array, theirs: Array) -> bool:
    if ours.size != theirs.size:
        return False
    allowed = _SAME_CONSTANT * float(np.abs(finite(ours)).max(initial=0))
    return np.allclose(ours.ravel(), theirs.ravel(), rtol=0, atol=allowed)


def _rounds(graph: Graph, name: str) -> bool:
    """Whether a tensor is rounded, and not only to the range of the clamp that follows it."""
    reader = sole_reader(graph, name)
    if reader and reader.op in CLAMPS and graph.type(reader.output).quant == graph.type(name).quant:
        return False
    return grid_made_by(graph, graph.node(name)) is not None


class Feed:
    """One graph's tensors as they are computed, each held until taken as often as it is named."""

    def __init__(self, trial: Trial, side: int, names: Iterable[str]) -> None:
        self._uses = Counter(names)
        self._stream = iter(trial.stream(side, list(self._uses)))
        self._held: dict[str, Array] = {}

    def take(self, name: str) -> Array:
        while name not in self._held:
            computed, value = next(self._stream)
            self._held[computed] = value
        self._uses[name] -= 1
        return self._held[name] if self._uses[name] else self._held.pop(name)


def with_starts(
    trial: Trial, found: Sequence[Stretch], side: int = 1
) -> Iterator[tuple[Stretch, dict[Twins, Array]]]:
    """Each stretch with the values that it starts from in one graph."""
    feed = Feed(trial, side, (start.names[side] for s in found for start in s.starts))
    for stretch in found:
        yield stretch, {start: feed.take(start.names[side]) for start in stretch.starts}
