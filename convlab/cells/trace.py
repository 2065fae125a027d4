"""The one walk from some cells back through all that they read."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from convlab.cells.indices import fixed_shape
from convlab.cells.reads import direct_reads, window_lengths
from convlab.core.graph import Graph
from convlab.core.reads import Untraceable, ravel, unravel
from convlab.core.tensors import Array

MOST_READS = 1 << 21  # of one node; deep in a real model a cell reads the whole image
NO_CELLS = np.zeros(0, int)


@dataclass(eq=False)
class Visit:
    """The cells of one tensor that a walk reaches, as sorted flat positions.

    `sources` pairs each operand that they read with the flat positions there, of shape (cells,
    reads), with -1 for padding. A convolution has its input, its filter (term by term alike) and
    its bias. If the walk cannot go on from here, `obstacle` says why.
    """

    tensor: str
    flat: Array
    sources: list[tuple[str, Array]] = field(default_factory=list)
    obstacle: str = ""


def trace(
    graph: Graph,
    starts: Mapping[str, Array],
    ends_at: Callable[[str], bool] = lambda tensor: False,
) -> Iterator[Visit]:
    """Visit each tensor once, after all that read it. It goes through any op that has `reads`.

    An operand that none of the cells happen to read is visited too, with no cells.
    """
    pending = {tensor: [flat] for tensor, flat in starts.items()}
    while pending:
        tensor = max(pending, key=graph.position)
        visit = Visit(tensor, np.unique(np.concatenate(pending.pop(tensor))))
        if graph.node(tensor).op not in ("Placeholder", "Const") and not ends_at(tensor):
            try:
                visit.sources = flat_reads(graph, tensor, visit.flat)
            except Untraceable as error:
                visit.obstacle = str(error)
        for source, positions in visit.sources:
            pending.setdefault(source, []).append(positions[positions >= 0])
        yield visit


def flat_reads(graph: Graph, tensor: str, flat: Array) -> list[tuple[str, Array]]:
    """One step of the walk: the `sources` of these cells."""
    window = window_lengths(graph, graph.node(tensor))
    if (reads := len(flat) * math.prod(window)) > MOST_READS:
        raise Untraceable(f"its {len(flat):,} cells make {reads:,} reads, too many to list")
    sources = []
    for read in direct_reads(graph, tensor, unravel(flat, fixed_shape(graph, tensor))):
        taps = window if read.per_tap else ()
        positions = np.where(read.inside, ravel(read.cells, fixed_shape(graph, read.tensor)), -1)
        spread = np.broadcast_to(positions, (*taps, len(flat)))
        sources.append((read.tensor, spread.reshape(math.prod(taps), len(flat)).T))
    return sources
