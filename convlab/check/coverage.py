"""Whether samples could have shown a fault: what they reached inside the graphs, and what not.

A side of a threshold that no sample reaches is a gap, and so is a channel that stays where its
activation is flat. A gap is excused if the other graph has its twin, with the same figures on
the same samples: the two then clamp the same values alike.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from convlab.cells.unfusing import unfused
from convlab.check.difference import distance, finite
from convlab.check.rounding import is_coarse
from convlab.check.trial import Trial
from convlab.core.execute import run_node
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import Call, channel_axis, op_of, role
from convlab.core.tensors import Array, Tensor
from convlab.support.text import count

_LOOKUPS = ("GatherV2", "GatherNd")
_GUARD = 1e-6  # a threshold this near to a bound only keeps a divisor from being zero
_FLAT = 1e-3  # a slope below this passes nothing on
_FEW_LIVE = 0.05  # of a tensor's cells; a fault at the others would not show
_MOST_PROBED = 1024  # cells of a channel
_SAME_FIGURES, _SAME_COARSE_FIGURES = 1e-4, 2e-2  # relative
_MOST_FIGURES = 0.8  # inside a chain, a clamp also sees cells that are then cropped


class Gap(NamedTuple):
    """What no sample reached. Twins are of one `kind`. `figures` has a row for each sample."""

    text: str
    kind: object
    figures: Array


@dataclass
class _Watch:
    """What one node with thresholds has seen. Each list has an entry for each sample."""

    node: Node
    sides: list[tuple[str, bool]]  # below and above each threshold, and whether values can be there
    margins: list[list[float]] = field(default_factory=list)  # by which each side was missed
    ties: list[float] = field(default_factory=list)  # by which a comparison missed equality
    operands: list[Array] = field(default_factory=list)  # least, greatest and mean, by channel
    live: list[Array] = field(default_factory=list)  # the share of cells not flat, by channel

    def gaps(self, by_channel: bool) -> Iterator[Gap]:
        where = f"{self.node.op} {self.node.name!r}"
        for at, ((side, possible), margins) in enumerate(zip(self.sides, np.array(self.margins).T)):
            if possible and not (margins < 0).any():
                yield Gap(f"a value {side} in {where}", at % 2, margins[:, None])
        if self.ties and min(self.ties) > 0:
            yield Gap(f"a tie in {where}", self.node.op, np.array(self.ties)[:, None])
        if self.live and by_channel:
            live, operands = np.array(self.live), np.array(self.operands)
            for channel in np.flatnonzero(~live.any(0) | (live.mean(1).max() < _FEW_LIVE)):
                text = f"values that pass {where} on channel {channel}"
                yield Gap(text, "channel", operands[..., channel])


class Coverage:
    """With `by_channel`, channels that stay flat are gaps too."""

    def __init__(self, by_channel: bool) -> None:
        self._by_channel, self._closeness, self._complete = by_channel, _SAME_FIGURES, False
        self._watches: tuple[dict[object, _Watch], ...] = {}, {}
        self._rows: tuple[dict[str, tuple[Array, Array]], ...] = {}, {}  # a table, and those read

    def observe(self, trial: Trial) -> None:
        """Running both graphs again is dear, so that is left once nothing is missing."""
        if self._complete:
            return
        watched = [_watched(graph) for graph, _ in trial.sides]
        trial = replace(trial, a=watched[0][0], b=watched[1][0], runtimes=("numpy", "numpy"))
        for side, (graph, nodes, _) in enumerate(watched):
            for node, values in _with_values(trial, side, nodes) if nodes else ():
                if node.op in _LOOKUPS:
                    self._note_rows(side, node, values)
                else:
                    self._note_thresholds(side, graph, node, values)
        if any(coarse for _, _, coarse in watched):
            self._closeness = _SAME_COARSE_FIGURES
        self._complete = not (self._gaps(0) or self._gaps(1))

    def _note_rows(self, side: int, node: Node, values: Sequence[Array]) -> None:
        table, ids = values[:2]
        if node.op == "GatherNd":
            sizes, rows = table.shape[: ids.shape[-1]], tuple(np.moveaxis(ids, -1, 0))
        else:
            sizes, rows = (table.shape[values[2].item()],), (ids,)
        _, read = self._rows[side].setdefault(node.name, (table, np.zeros(sizes, bool)))
        read[rows] = True

    @np.errstate(all="ignore")
    def _note_thresholds(
        self, side: int, graph: Graph, node: Node, values: Sequence[Array]
    ) -> None:
        x, *others, result = values
        if not result.size:
            return
        call = Call(node, [Tensor.of(operand) for operand in values[:-1]])
        thresholds, axis = op_of(node).thresholds(call), _channel_axis(graph, node)

        def by_channel(y: Array) -> Array:
            y = np.moveaxis(np.atleast_1d(np.broadcast_to(y, result.shape)), axis, -1)
            return y.reshape(-1, y.shape[-1])

        cells = by_channel(x)
        if (key := (node.name, cells.shape[1])) not in self._watches[side]:
            sides = [one for at in thresholds for one in _sides(graph, call, at)]
            self._watches[side][key] = _Watch(node, sides)
        watch = self._watches[side][key]
        ends = np.array([np.fmin.reduce(cells), np.fmax.reduce(cells)])
        offsets = [
            np.subtract(x if np.ndim(at) else ends, at, dtype="float32") for at in thresholds
        ]
        watch.margins.append(
            [float(m) for d in offsets for m in (np.fmin.reduce(d, None), -np.fmax.reduce(d, None))]
        )
        if result.dtype == bool:
            watch.ties.append(float(np.abs(np.subtract(x, thresholds[0], dtype="float32")).min()))
        elif self._by_channel and graph.type(node.output).is_float and x.dtype.kind == "f":
            if len(cells) > _MOST_PROBED and not others:
                # Leaving cells out can only add gaps. The ends keep a rarely live channel in.
                probed = np.concatenate([cells[:: len(cells) // _MOST_PROBED | 1], ends])
                watch.live.append(_passing(node, probed, others).mean(0))
            else:
                watch.live.append(by_channel(_passing(node, x, others)).mean(0))
            watch.operands.append(np.array([*ends, cells.mean(0, "float64")]))

    def _gaps(self, side: int) -> list[Gap]:
        gaps = [gap for one in self._watches[side].values() for gap in one.gaps(self._by_channel)]
        for name, (table, read) in self._rows[side].items():
            if not read.all() and not any(
                np.array_equal(table, t) for t, _ in self._rows[1 - side].values()
            ):
                text = f"{count(int((~read).sum()), 'row')} of the table in {name!r}"
                gaps.append(Gap(text, object(), np.zeros((1, 1))))
        return gaps

    def unreached(self) -> tuple[list[str], bool]:
        """The gaps that could hide a fault, and whether further samples are worth trying."""
        gaps = self._gaps(0), self._gaps(1)
        texts = []
        for side, which in enumerate(("first", "second")):
            twins = defaultdict(list)
            for gap in gaps[1 - side]:
                twins[gap.kind, gap.figures.shape].append(gap.figures)
            stacked = {key: np.array(figures) for key, figures in twins.items()}
            texts += [
                f"{gap.text} of the {which}"
                for gap in gaps[side]
                if not self._is_among(gap.figures, stacked.get((gap.kind, gap.figures.shape)))
            ]
        # A later op can hide what a threshold does, which matters if only one graph has it.
        ours, theirs = (Counter(s for w in ws.values() for s in w.sides) for ws in self._watches)
        return texts, bool(texts) or ours != theirs or any(g.kind != "channel" for g in gaps[0])

    def _is_among(self, figures: Array, others: Array | None) -> bool:
        if others is None:
            return False
        allowed = self._closeness * np.maximum(np.abs(finite(figures)).max(1, keepdims=True), 1)
        same = distance(others, np.broadcast_to(figures, others.shape)) <= allowed
        return bool((same.mean((1, 2)) >= _MOST_FIGURES).any())


def _passing(node: Node, x: Array, others: Sequence[Array]) -> Array:
    """Where the node's result follows a small change of its first operand."""
    nudge = np.abs(x) / 256 + x.dtype.type(1 / 64)
    (still,), (moved,) = (
        run_node(node, [Tensor.of(np.asarray(y)) for y in (at, *others)]) for at in (x, x + nudge)
    )
    return np.asarray(np.abs(moved - still) > _FLAT * nudge)


@lru_cache(maxsize=8)
def _watched(graph: Graph) -> tuple[Graph, list[Node], bool]:
    """The graph with its activations spelled out, the nodes to watch, and if it is coarse."""
    fused = [node for node in graph.nodes if role(node) == "conv" and graph.conv(node).activation]
    graph, _ = unfused(graph, fused)
    nodes = [
        node
        for node in graph.ancestors(graph.outputs)
        if not (graph.tensor(node.output).constant or graph.known(node.output) is not None)
        and _has_cases(graph, node)
    ]
    return graph, nodes, is_coarse(graph)


def _has_cases(graph: Graph, node: Node) -> bool:
    if node.op in _LOOKUPS and not node.opaque:
        table, ids = map(graph.tensor, node.inputs[:2])
        return table.constant and ids.value is None
    blank = [Tensor(held.type, np.zeros(())) for held in graph.call(node).inputs]
    return bool(len(op_of(node).thresholds(Call(node, blank))))


def _with_values(
    trial: Trial, side: int, nodes: Sequence[Node]
) -> Iterator[tuple[Node, list[Array]]]:
    """Each node with its operands and its result, holding no tensor for longer than it must."""
    by_result = {node.output: node for node in nodes}
    last_use = {name: node for node in nodes for name in (*node.inputs, node.output)}
    held: dict[str, Array] = {}
    for name, value in trial.stream(side, list(last_use)):
        held[name] = value
        if node := by_result.get(name):
            yield node, [held[n] for n in (*node.inputs, name)]
            for used in {*node.inputs, name}:
                if last_use[used] is node:
                    del held[used]


def _channel_axis(graph: Graph, node: Node) -> int:
    while role(node) == "elementwise":
        node = graph.node(node.inputs[0])
    first = not node.opaque and channel_axis(node, 0) == 1
    return 1 if first else -1


def _sides(graph: Graph, call: Call, threshold: float | Array) -> list[tuple[str, bool]]:
    """Below and above a threshold, each with whether the operand can be there and give a number."""
    node, least, most = call.node, np.min(threshold), np.max(threshold)
    low, high = _bounds(graph, node.inputs[0])
    fixed = all(graph.tensor(name).constant for name in node.inputs[1:])
    possible = np.array([low < most - _GUARD, high > least + _GUARD]) | (not fixed)
    if len(node.inputs) == 1 and call.type().is_float and not node.quant:
        probes = np.array([least - 1, most + 1], call.type().dtype)
        possible &= ~np.isnan(run_node(node, [Tensor.of(probes)])[0])
    label = f"{least:g}" if fixed and least == most else "the bound"
    return [(f"below {label}", possible[0]), (f"above {label}", possible[1])]


def _bounds(graph: Graph, name: str) -> tuple[float, float]:
    """What no value of a tensor lies outside, as far as its own op and its type tell."""
    node, held = graph.node(name), graph.type(name)
    low, high = op_of(node).bounds
    if node.op in ("Dequantize", "Cast", "MaxPool") or (
        role(node) == "move" and node.op != "PadV2"
    ):
        sources = [_bounds(graph, operand) for operand in node.inputs[op_of(node).data]]
        low, high = min(0, *(end[0] for end in sources)), max(0, *(end[1] for end in sources))
    elif (node.op in ("Sum", "Mean") and _bounds(graph, node.inputs[0])[0] >= 0) or (
        node.op == "Mul" and len(set(node.inputs)) == 1 and held.is_float
    ):
        low = 0
    elif node.op == "Mul" and any(graph.tensor(operand).constant for operand in node.inputs):
        low = 0 if all(_bounds(graph, operand)[0] >= 0 for operand in node.inputs) else low
    elif node.op == "Const" and not node.quant and held.is_float:
        low = float(node.attrs["value"].min(initial=math.inf))
    if held.quant:
        ends = [
            (end - np.array(held.quant.zero_points)) * held.quant.scales for end in held.quant.range
        ]
        return max(low, ends[0].min()), min(high, ends[1].max())
    return (0, math.inf) if held.dtype.startswith("uint") else (low, high)
