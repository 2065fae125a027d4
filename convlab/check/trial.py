"""Running two graphs on one sample, and holding the errors to what rounding explains."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from convlab.check.difference import TensorDiff, Tolerance, distance, finite, real_values
from convlab.check.rounding import (
    ONE_ROUNDING,
    Activations,
    Grids,
    Simulation,
    activation,
    is_coarse,
    sees_stored,
)
from convlab.core.execute import run, stream
from convlab.core.graph import Graph
from convlab.core.tensors import Array
from convlab.support.errors import GraphError

Pair = tuple[str, str]

_MOST_DRAWS = 12
_HOPELESS = 100  # no further draw widens a tolerance by this factor


class OneSideFails(Exception):
    """One graph runs on a sample, and the other does not."""


@dataclass(frozen=True)
class Trial:
    """Two graphs, each with the same sample in its own names and types."""

    a: Graph
    b: Graph
    feeds_a: Mapping[str, Array]
    feeds_b: Mapping[str, Array]
    grids: Grids = "redrawn"
    activations: Activations = "kept"
    runtimes: tuple[str, str] = ("numpy", "numpy")

    @property
    def sides(self) -> tuple[tuple[Graph, Mapping[str, Array]], ...]:
        return (self.a, self.feeds_a), (self.b, self.feeds_b)

    @property
    def can_leak(self) -> bool:
        """Whether both have the same activations, so that leaky ones keep equal graphs equal."""
        ours, theirs = (
            sorted(filter(None, map(activation, graph.ancestors(graph.outputs))))
            for graph in (self.a, self.b)
        )
        in_integers = any(sees_stored(g, node) for g in (self.a, self.b) for node in g.nodes)
        return ours == theirs and not in_integers

    def values(self, side: int, names: Sequence[str]) -> list[Array]:
        """Real values of one graph's tensors."""
        graph, feeds = self.sides[side]
        if self.activations != "kept":
            return Simulation(activations=self.activations).run(graph, feeds, names)
        stored = run(graph, feeds, outputs=names)
        return [real_values(stored[name], graph.type(name).quant) for name in names]

    def stream(self, side: int, names: Sequence[str]) -> Iterator[tuple[str, Array]]:
        """The real values of these tensors in execution order, holding on to none."""
        (graph, feeds), wanted = self.sides[side], set(names)
        for name, stored in stream(graph, feeds, names):
            if name in wanted:
                yield name, real_values(stored, graph.type(name).quant)

    def measure(self, pairs: Sequence[Pair]) -> list[TensorDiff]:
        """The tensors of both graphs, with no tolerance yet."""
        results, failures = [], list[str]()
        for side, which in enumerate(("first", "second")):
            try:
                results.append(self.values(side, [pair[side] for pair in pairs]))
            except GraphError as error:
                if failures:
                    raise
                failures.append(f"only the {which} graph fails to run: {error}")
        if failures:
            raise OneSideFails(failures[0])
        return [self.diff(pair, a, b) for pair, a, b in zip(pairs, *results)]

    def diff(self, pair: Pair, a: Array, b: Array) -> TensorDiff:
        steps = [
            step
            for graph, name in zip((self.a, self.b), pair)
            if self.grids != "kept"
            and a.shape == b.shape
            and (step := _step(graph, name, a.ndim)) is not None
        ]
        return TensorDiff(*pair, a, b, step=functools.reduce(np.maximum, steps) if steps else None)

    def judge(self, diffs: Sequence[TensorDiff], tolerance: Tolerance | None) -> list[TensorDiff]:
        """The same tensors with their tolerances: the one given, or what rounding explains."""
        if tolerance:
            return [
                replace(d, allowed=tolerance.allowed(d.a, 0 if d.step is None else d.step))
                for d in diffs
            ]
        judged = list(diffs)
        open_ = [at for at, diff in enumerate(diffs) if diff.same_shape and not diff.identical]
        moves = {at: [np.zeros(()), np.zeros(())] for at in open_}
        order = (1, 0) if is_coarse(self.b) else (0, 1)
        for draw in range(2 * _MOST_DRAWS):
            if not open_:
                break
            side = order[draw % 2]
            for at, moved in zip(open_, self.moves(side, [diffs[at] for at in open_], draw)):
                moves[at][side] = np.maximum(moves[at][side], moved, dtype=moved.dtype)
                judged[at] = replace(diffs[at], allowed=allowance(diffs[at], sum(moves[at])))
            open_ = [
                at for at in open_ if not judged[at].agrees and (draw < 3 or _in_reach(judged[at]))
            ]
        return judged

    def moves(self, side: int, diffs: Sequence[TensorDiff], draw: int) -> list[Array]:
        """How far one graph's tensors move when its rounding is drawn anew."""
        graph, feeds = self.sides[side]
        simulation = Simulation(np.random.default_rng(draw), self.grids, self.activations)
        redrawn = simulation.run(graph, feeds, [(d.name_a, d.name_b)[side] for d in diffs])
        actual = [(d.a, d.b)[side] for d in diffs]
        return [finite(distance(x, y.reshape(x.shape))) for x, y in zip(actual, redrawn)]


def _step(graph: Graph, name: str, rank: int) -> Array | None:
    """The quantization step of a tensor, or of the one that it was dequantized from."""
    while graph.node(name).op in ("Dequantize", "Identity"):
        name = graph.node(name).inputs[0]
    quant = graph.type(name).quant
    if quant is None:
        return None
    scales = quant.parameters(len(graph.type(name).shape or ()))[0]
    return scales if scales.ndim == rank else np.asarray(scales.max())


def allowance(diff: TensorDiff, moved: Array | float) -> Array:
    """An element's own movement, that typical of its row, column and channel, and last bits."""
    moved = np.broadcast_to(moved, diff.a.shape)
    floats = [x.dtype for x in (diff.a, diff.b) if x.dtype.kind == "f"]
    if len(floats) < 2:
        return moved
    last_bits = ONE_ROUNDING * max(float(np.finfo(dtype).eps) for dtype in floats)
    least = max(float(np.finfo(dtype).tiny) for dtype in floats) if diff.step is None else diff.step
    return np.asarray(moved + _typical(moved) + last_bits * np.abs(finite(diff.a)) + least)


def _typical(moved: Array) -> Array:
    """The product of the means along each axis, which keeps a quiet channel's tolerance small."""
    mean = float(moved.mean(dtype="float64")) if moved.size else 0.0
    typical: Array | float = mean
    for axis in range(moved.ndim if mean else 0):
        others = tuple(other for other in range(moved.ndim) if other != axis)
        typical = typical * (moved.mean(others, keepdims=True) / mean)
    return np.asarray(np.minimum(typical, moved.max(initial=0)))


def _in_reach(diff: TensorDiff) -> bool:
    """Whether more draws might explain the errors."""
    bound = _HOPELESS * np.max(diff.allowed)
    return diff.a.dtype.kind != "f" or bool(np.mean(diff.error > bound) < 1e-3)
