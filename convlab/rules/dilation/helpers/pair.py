"""The two ends of a pair: their blocks, paddings and crops."""

from collections.abc import Sequence

import numpy as np

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.tensors import format_shape
from convlab.ops.padding import amounts
from convlab.rewrite import Site
from convlab.rules.helpers.margins import NONE, Margins, with_margins


def block_of(site: Site, end: Node, rank: int) -> list[int]:
    """The block of a SpaceToBatchND or BatchToSpaceND, with 1 for the axes that it leaves alone."""
    block = site.value(end.inputs[1])
    if block is None:
        raise site.refuse(
            "the block shape is a constant", f"{end.name} reads it from an input", end
        )
    return [1, *block.ravel().tolist(), *[1] * (rank - 1 - block.size)]


def format_block(block: Sequence[int]) -> str:
    return format_shape(list(block[1:-1] if block[-1] == 1 and len(block) > 2 else block[1:]))


def require_same_block(site: Site, block: Sequence[int], entry: Node, exit_: Node) -> None:
    """`block` is that of `entry`, carried to the axes of the tensor that reaches `exit_`."""
    leaving = block_of(site, exit_, len(block))
    if requantizing := [end.name for end in (entry, exit_) if end.quant]:
        site.require(False, "the pair keeps the quantization", f"{requantizing[0]} changes it")
    found = f"{format_block(block)} going in, {format_block(leaving)} coming out"
    site.require(list(block) == leaving, "the two block shapes are equal", found, entry, exit_)


def block_margins(graph: Graph, end: Node, rank: int) -> Margins:
    """The paddings of a SpaceToBatchND or the crops of a BatchToSpaceND, for every axis."""
    pairs = amounts(graph.call(end), 2)
    return Margins([NONE, *pairs, *[NONE] * (rank - 1 - len(pairs))])


def run_time_margins(site: Site, end: Node) -> str:
    """`block_margins` as a tensor, for amounts that the graph computes."""
    given = end.inputs[2]
    rows = len(site.shape(end.output)) - 1 - len(site.graph.call(end).ints(1))
    batch, rest = (np.zeros((count, 2), site.type(given).dtype) for count in (1, rows))
    return site.op("ConcatV2", batch, given, *([rest] if rows else []), 0, name="amounts")


def padded_input(site: Site, entry: Node) -> str:
    """Add the padding that a SpaceToBatchND does, as a Pad of its own."""
    paddings = block_margins(site.graph, entry, len(site.shape(entry.output)))
    if paddings.is_fixed:
        return with_margins(site, entry.inputs[0], paddings)
    return site.op("Pad", entry.inputs[0], run_time_margins(site, entry))
