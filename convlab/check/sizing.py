"""The sizes at which a region is checked: some for free ones, and smaller ones for large ones."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from convlab.core.geometry import span
from convlab.core.graph import Graph
from convlab.core.op import channel_axis, role
from convlab.core.samples import candidate_sizes
from convlab.core.sizes import Size, SymbolicSize, evaluate, unknowns
from convlab.core.tensors import Array, TensorType
from convlab.support.errors import GraphError

_MOST_GUESSES = 400
_SIZE_AGNOSTIC_MOVES = (
    "Identity",
    "ExpandDims",
    "Squeeze",
    "Pad",
    "SpaceToBatchND",
    "BatchToSpaceND",
)


class SizeChoices:
    """Fixed types for a region's inputs, each with the values of the unknowns that give them.

    Channel counts and ranks that nothing declares are guessed from the region's constants.
    """

    def __init__(
        self, types: Mapping[str, TensorType], computed: Sequence[Size], constants: Sequence[Array]
    ) -> None:
        shapes = [held.shape for held in types.values() if held.shape]
        sizes = dict.fromkeys(itertools.chain(*shapes, computed))
        self._types = types
        self._free = [size for size in sizes if isinstance(size, SymbolicSize)]
        self._keys = sorted(set[str]().union(*map(unknowns, self._free)))
        self._batches = set[str]().union(*(unknowns(shape[0]) for shape in shapes))
        self._depths = set[str]().union(*(unknowns(shape[-1]) for shape in shapes)) - self._batches
        self._unranked = any(held.shape is None for held in types.values())
        ends = [shape[-2:] for shape in (*shapes, *(value.shape for value in constants))]
        self._channels = sorted({3, *(n for end in ends for n in end if isinstance(n, int))})

    @property
    def wanted(self) -> int:
        """How many choices are worth checking."""
        return 3 if self._unranked or set(self._keys) - self._batches else 2 if self._keys else 1

    def __iter__(self) -> Iterator[tuple[Mapping[str, TensorType], Mapping[str, int]]]:
        if not (self._keys or self._unranked):
            yield self._types, {}
            return
        seen = set()
        for binding, guess in itertools.islice(self._guesses(), _MOST_GUESSES):
            try:
                fixed = {size: evaluate(size, binding) for size in self._free}
            except ArithmeticError:
                continue
            state = (*fixed.values(), guess if self._unranked else ())
            if state not in seen:
                seen.add(state)
                yield {name: _bound(t, fixed, guess) for name, t in self._types.items()}, binding
            elif len(seen) == 1:
                return  # the model pads such inputs to one size before they get here

    def _guesses(self) -> Iterator[tuple[dict[str, int], tuple[int, ...]]]:
        """Values for the unknowns, and a shape for inputs that have no rank."""
        ranks = (4, 3, 5, 2) if self._unranked else (4,)
        depths = self._channels if self._depths or self._unranked else [1]
        candidates = candidate_sizes(len(self._keys) + 3)
        first = next(candidates)
        neighbours = ([size + more for size in first] for more in range(3))  # for their remainders
        for attempt, sizes in enumerate(itertools.chain(neighbours, candidates)):
            batch = 2 + attempt % 2 if attempt % 8 < 4 else sizes[0]
            for rank, depth in itertools.product(ranks, depths):
                binding = dict(zip(self._keys, sizes))
                binding |= dict.fromkeys(self._batches, batch) | dict.fromkeys(self._depths, depth)
                yield binding, (batch, *sizes[-3:][: rank - 2], depth)


def _bound(
    held: TensorType, fixed: Mapping[SymbolicSize, int], guess: tuple[int, ...]
) -> TensorType:
    if held.shape is None:
        return replace(held, shape=guess)
    return replace(held, shape=tuple(n if isinstance(n, int) else fixed[n] for n in held.shape))


def shrunk(before: Graph, after: Graph) -> tuple[Graph, Graph] | None:
    """Both graphs on fewer spatial cells, if their ops treat every size alike.

    Sizes drop by whole periods of the strides and blocks, so the borders stay as they were.
    """
    period, reach, channels = 1, 1, set()
    for graph in (before, after):
        extent = 1
        for node in graph.nodes:
            if graph.tensor(node.output).constant or node.op == "Placeholder":
                continue
            if role(node) == "conv":
                geometry = graph.conv(node).geometry
                period = math.lcm(period, *geometry.strides)
                extent += max(map(span, geometry.kernel, geometry.dilations)) - 1
            elif node.op.endswith("ND") and (block := graph.known(node.inputs[1])) is not None:
                period = math.lcm(period, *block.tolist())
            elif role(node) in ("move", "other") and node.op not in _SIZE_AGNOSTIC_MOVES:
                return None
            if "data_format" in node.attrs:
                channels.add(channel_axis(node, 0))
        reach = max(reach, extent)
    least, smaller = reach * period + 1, {}
    for name in {*before.inputs, *after.inputs}:
        shape = list((before if name in before else after).type(name).static_shape or ())
        for axis in range(2, len(shape)) if channels == {1} else range(1, len(shape) - 1):
            shape[axis] -= max(shape[axis] - least, 0) // period * period
        smaller[name] = shape
    if len(channels) > 1 or not any(
        tuple(smaller[name]) != before.type(name).shape for name in before.inputs
    ):
        return None
    try:
        small_a, small_b = (
            g.with_shapes({n: smaller[n] for n in g.inputs}) for g in (before, after)
        )
    except GraphError:
        return None
    return small_a, small_b
