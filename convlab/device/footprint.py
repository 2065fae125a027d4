"""What a model asks of a microcontroller: memory for its tensors, and kernels in the firmware."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from convlab.core.graph import Graph
from convlab.core.tensors import NUMERIC_DTYPES
from convlab.device.cost import assumed_sizes
from convlab.device.nominal import nominal_shapes
from convlab.formats.containers.flatbuffer.carried import Operator
from convlab.formats.containers.flatbuffer.encoding import listed, text, unpack
from convlab.formats.containers.flatbuffer.tensors import DTYPES
from convlab.formats.files import decode
from convlab.runtimes import RuntimeFailure, RuntimeUnavailable
from convlab.runtimes.arena import arena_bytes
from convlab.runtimes.models import model_for
from convlab.runtimes.runtime import RUNTIMES
from convlab.support.display import Displayed
from convlab.support.errors import GraphError
from convlab.support.text import count, table


class Live(NamedTuple):
    """The tensors that exist while one operator runs: its own, and those that later ones need."""

    operator: str
    tensor: str  # its result
    bytes: int


class Needs(NamedTuple):
    """Of one .tflite file. If there is no `arena`, `no_arena` says why."""

    live: tuple[Live, ...]
    kernels: frozenset[str]
    arena: int | None
    no_arena: str = ""
    misstated: int = 0  # tensors that are larger than the file says

    @property
    def peak(self) -> int:
        return max((step.bytes for step in self.live), default=0)


@dataclass(frozen=True, eq=False, repr=False)
class Footprint(Displayed):
    """A model `before` and `after` its repair. Weights are left out, since they stay in flash."""

    before: Needs
    after: Needs
    note: str = ""

    @property
    def to_register(self) -> list[str]:
        return sorted(self.after.kernels - self.before.kernels)

    @property
    def to_drop(self) -> list[str]:
        return sorted(self.before.kernels - self.after.kernels)

    def rows(self) -> list[tuple[str, ...]]:
        sides = self.before, self.after
        arenas = ("none" if side.arena is None else f"{side.arena:,}" for side in sides)
        return [
            ("", "before", "after"),
            ("operators", *(f"{len(side.live):,}" for side in sides)),
            ("peak of live tensors, bytes", *(f"{side.peak:,}" for side in sides)),
            ("arena in TFLite Micro, bytes", *arenas),
        ]

    @property
    def sentences(self) -> list[str]:
        old, new = self.before.no_arena, self.after.no_arena
        reasons = [old] if old == new else [old and f"Before: {old}", new and f"After: {new}"]
        reasons += [
            f"{title}: the file states {count(side.misstated, 'tensor')} too small. TFLite Micro"
            " goes by what is stated, and then fails or computes wrong values."
            for title, side in (("Before", self.before), ("After", self.after))
            if side.misstated
        ]
        changes = [
            f"{verb} {', '.join(kernels)}"
            for verb, kernels in (
                ("must now register", self.to_register),
                ("may drop", self.to_drop),
            )
            if kernels
        ]
        firmware = f"The firmware {'; it '.join(changes) or 'needs the same operators as before'}."
        return [sentence for sentence in (firmware, *reasons, self.note) if sentence]

    def __repr__(self) -> str:
        return "\n".join([table(self.rows(), names=1), *self.sentences])


def footprint(before: Graph, after: Graph) -> Footprint:
    """The memory and the operators that a microcontroller needs for each graph, as a .tflite."""
    return Footprint(needs(before), needs(after), assumed_sizes(after))


def needs(graph: Graph) -> Needs:
    """Of the graph's own file if it is unchanged, or else of the one that it would be saved as."""
    shapes = nominal_shapes(graph)
    # A file states a free batch as 1. Only other free sizes have to be fixed for it.
    fits = all(shapes[x][1:] == (graph.type(x).shape or ())[1:] for x in graph.inputs)
    runtime = replace(RUNTIMES["micro"], resizes=fits)
    data = model_for(graph, runtime, shapes, graph.outputs).data
    model = unpack(data)
    used = (op for subgraph in model.subgraphs for op in subgraph.operators or ())
    stated, sizes = _tensor_bytes(model, data)
    misstated = sum(size > stated[index] for index, size in enumerate(sizes))
    found = _live(model, sizes), frozenset(_name(model, op) for op in used)
    try:
        return Needs(*found, arena_bytes(data), misstated=misstated)
    except (RuntimeFailure, RuntimeUnavailable) as error:
        return Needs(*found, None, f"{str(error).rstrip('.')}.", misstated)


def _name(model: Any, op: Any) -> str:
    return Operator.of(model.operatorCodes[op.opcodeIndex], op).label


def _tensor_bytes(model: Any, data: bytes) -> tuple[list[int], list[int]]:
    """As the file states them, and as they are. A converter states every free size as 1."""
    tensors, graph = model.subgraphs[0].tensors or (), decode(data, "model.tflite")
    stated = [_item_bytes(tensor) * math.prod(listed(tensor.shape)) for tensor in tensors]
    origin, sizes = graph.metadata["tflite"], list(stated)
    with suppress(GraphError):  # its own sizes need not fit a file
        fixed = graph.with_shapes({x: listed(origin.tensor(x).shape) for x in graph.inputs})
        for name, index in origin.indices.items():
            if name in fixed and (held := fixed.type(name)).static_shape is not None:
                sizes[index] = _item_bytes(tensors[index]) * math.prod(held.static_shape)
    return stated, sizes


def _live(model: Any, sizes: Sequence[int]) -> tuple[Live, ...]:
    """A tensor lives from the operator that writes it to the last that reads it."""
    subgraph = model.subgraphs[0]
    operators = subgraph.operators or ()
    first = dict.fromkeys(listed(subgraph.inputs), 0)
    last = dict(first)
    for at, op in enumerate(operators):
        first |= dict.fromkeys(listed(op.outputs), at)
        last |= dict.fromkeys([*listed(op.inputs), *listed(op.outputs)], at)
    last |= dict.fromkeys(listed(subgraph.outputs), len(operators))
    totals = np.zeros(len(operators), int)
    for index, start in first.items():
        totals[start : last[index] + 1] += sizes[index]
    results = (listed(op.outputs)[:1] for op in operators)
    return tuple(
        Live(_name(model, op), "".join(text(subgraph.tensors[i].name) for i in made), int(total))
        for op, made, total in zip(operators, results, totals)
    )


def _item_bytes(tensor: Any) -> int:
    """Strings and resources are not in the arena with the tensors."""
    dtype = DTYPES.get(tensor.type)
    return np.dtype(dtype).itemsize if dtype in NUMERIC_DTYPES else 0
