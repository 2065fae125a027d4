"""Running two graphs on one sample, and holding the errors to what rounding explains."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from convlab.check.difference import TensorDiff, Tolerance, distance, finite, real_values
from convlab.check.rounding import (
    ONE_ROUNDING,
    Grids,
    Simulation,
    is_coarse,
)
from convlab.core.execute import stream
from convlab.core.graph import Graph
from convlab.core.tensors import Array
from convlab.runtimes import RuntimeFailure, run
from convlab.support.errors import GraphError, NoKernel

Pair: TypeAlias = tuple[str, str]
Runtimes: TypeAlias = tuple[str, str]
Feeds: TypeAlias = Mapping[str, Array]

_MOST_DRAWS = 12
_HOPELESS = 100  # no further draw widens a tolerance by this factor


class OneSideFails(Exception):
    """One graph runs on a sample, and the other does not."""


@dataclass(frozen=True)
class Trial:
    """Two graphs, each with the same sample in its own names and types, and a runtime for each."""

    a: Graph
    b: Graph
    feeds_a: Feeds
    feeds_b: Feeds
    grids: Grids = "redrawn"
    runtimes: Runtimes = ("numpy", "numpy")

    @property
    def sides(self) -> tuple[tuple[Graph, Feeds], ...]:
        return (self.a, self.feeds_a), (self.b, self.feeds_b)

    def stream(self, side: int, names: Sequence[str]) -> Iterator[tuple[str, Array]]:
        """Real values of one graph's tensors, in execution order and without holding on to them."""
        (graph, feeds), wanted = self.sides[side], set(names)
        if self.runtimes[side] == "numpy":
            found = stream(graph, feeds, names)
        else:
            in_order = sorted(wanted, key=graph.position)
            found = iter(run(graph, feeds, outputs=in_order, runtime=self.runtimes[side]).items())
        for name, stored in found:
            if name in wanted:
                yield name, real_values(stored, graph.type(name).quant)

    def values(self, side: int, names: Sequence[str]) -> list[Array]:
        found = dict(self.stream(side, names))
        return [found[name] for name in names]

    def measure(self, pairs: Sequence[Pair]) -> list[TensorDiff]:
        """The tensors of both graphs, with no tolerance yet."""
        results, failures = [], list[str]()
        for side, which in enumerate(("first", "second")):
            try:
                results.append(self.values(side, [pair[side] for pair in pairs]))
            except (GraphError, RuntimeFailure) as error:
                if failures or isinstance(error, NoKernel):
                    raise
                failures.append(f"only the {which} graph fails to run: {error}")
        if failures:
            raise OneSideFails(failures[0])
        return [self.diff(pair, a, b) for pair, a, b in zip(pairs, *results)]

    def diff(self, pair: Pair, a: Array, b: Array) -> TensorDiff:
        steps = [
            step
            for graph, name in zip((self.a, self.b), pair)
            if a.shape == b.shape and (step := _step(graph, name, a.ndim)) is not None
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
        order = (1, 0) if open_ and is_coarse(self.b) else (0, 1)
        # Measured from a real runtime's values, its fault would pass for a movement.
        own = diffs
        if open_ and set(self.runtimes) != {"numpy"}:
            in_numpy = replace(self, runtimes=("numpy", "numpy"))
            own = in_numpy.measure([(diff.name_a, diff.name_b) for diff in diffs])
        for draw in range(2 * _MOST_DRAWS):
            if not open_:
                break
            side = order[draw % 2]
            for at, moved in zip(open_, self.moves(side, [own[at] for at in open_], draw)):
                moves[at][side] = np.maximum(moves[at][side], moved, dtype=moved.dtype)
                judged[at] = replace(
                    diffs[at], allowed=_allowance(diffs[at], sum(moves[at]), self.grids)
                )
            open_ = [
                at for at in open_ if not judged[at].agrees and (draw < 3 or _in_reach(judged[at]))
            ]
        return judged

    def moves(self, side: int, diffs: Sequence[TensorDiff], draw: int) -> list[Array]:
        """How far one graph's tensors move when its rounding is drawn anew."""
        graph, feeds = self.sides[side]
        real = self.runtimes[side] != "numpy"
        simulation = Simulation(np.random.default_rng(draw), self.grids, fitted_curves=real)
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


def _allowance(diff: TensorDiff, moved: Array | float, grids: Grids) -> Array:
    """An element's own movement, that typical of its row, column and channel, and last bits."""
    moved = np.broadcast_to(moved, diff.a.shape)
    floats = [x.dtype for x in (diff.a, diff.b) if x.dtype.kind == "f"]
    if len(floats) < 2:
        return moved
    last_bits = ONE_ROUNDING * max(float(np.finfo(dtype).eps) for dtype in floats)
    tiny = max(float(np.finfo(dtype).tiny) for dtype in floats)
    least = tiny if diff.step is None or grids == "kept" else diff.step
    return np.asarray(moved + _typical(moved) + last_bits * np.abs(finite(diff.a)) + least)


def _typical(moved: Array) -> Array:
    """The product of the means along each axis, which keeps a quiet channel's tolerance small."""
    mean = float(moved.mean(dtype="float64")) if moved.size else 0.0
    typical: Array | float = mean
    for axis in range(moved.ndim if mean else 0):
        if moved.shape[axis] > 1:
            others = tuple(other for other in range(moved.ndim) if other != axis)
            typical = typical * (moved.mean(others, keepdims=True) / mean)
    return np.asarray(np.minimum(typical, moved.max(initial=0)))


def _in_reach(diff: TensorDiff) -> bool:
    """Whether more draws might explain the errors."""
    bound = _HOPELESS * np.max(diff.allowed)
    return diff.a.dtype.kind != "f" or bool(np.mean(diff.error > bound) < 1e-3)
