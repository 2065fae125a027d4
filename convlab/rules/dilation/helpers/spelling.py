"""Telling whether a run of Reshapes and Transposes deals a tensor into phases.

A cell's position in memory is a number whose digits are its indices. A Reshape groups the digits
anew, and a Transpose puts the groups in another order. With block b, index i is the two digits
(i // b, i % b). SpaceToBatchND moves each i % b in front of the batch, and keeps the rest in order.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from convlab.core.axes import Axes
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.sizes import Size, evaluate, product, unknowns
from convlab.core.tensors import Shape

_BLOCK_OPS = {  # whether each has the channels first, and whether it makes them more
    "DepthToSpace": (False, False),
    "PixelShuffle": (True, False),
    "PixelUnshuffle": (True, True),
    "SpaceToDepth": (False, True),
}
SPELLING_OPS = ("Reshape", "Transpose", "ExpandDims", "Squeeze", *_BLOCK_OPS)
_LARGE = 720720**2  # a free size that most numbers divide, and beside which paddings vanish


class Move(NamedTuple):
    """A Transpose, or without an `order` a Reshape."""

    before: Shape
    order: tuple[int, ...] | None
    after: Shape


class Dealing(NamedTuple):
    """A tensor is relabelled by `axes`, and then dealt into phases with a block for each axis."""

    axes: Axes
    block: tuple[int, ...]


Digit = tuple[int, bool, Size]  # of which inner axis, whether it is the phase, and its range


def moves_of(graph: Graph, node: Node) -> list[Move] | None:
    if node.op not in SPELLING_OPS or node.opaque or node.quant:
        return None
    held, new = graph.type(node.inputs[0]), graph.type(node.output).shape
    if not held.shape or not new or 0 in new or (held.quant and held.quant.axis is not None):
        return None
    if node.op == "Transpose":
        order = graph.call(node).ints(1)
        return [Move(held.shape, tuple(axis % len(order) for axis in order), new)]
    if node.op not in _BLOCK_OPS:
        return [Move(held.shape, None, new)]
    (first, deepens), b = _BLOCK_OPS[node.op], node.attrs["block_size"]
    wide, deep = (held.shape, new) if deepens else (new, held.shape)
    if first:
        split = (*wide[:2], deep[2], b, deep[3], b)
        order = [0, 1, 3, 5, 2, 4] if node.attrs["channel_major"] else [0, 3, 5, 1, 2, 4]
    else:
        split, order = (wide[0], deep[1], b, deep[2], b, wide[3]), [0, 1, 3, 2, 4, 5]
    moved = tuple(split[axis] for axis in order)
    moves = [Move(wide, None, split), Move(split, (*order,), moved), Move(moved, None, deep)]
    return moves if deepens else undone(moves)


def undone(moves: Sequence[Move]) -> list[Move]:
    return [
        Move(after, order and tuple(np.argsort(order).tolist()), before)
        for before, order, after in reversed(moves)
    ]


def dealings(moves: Sequence[Move]) -> Iterator[Dealing]:
    """The ways to read these moves as a SpaceToBatchND. Axes of size 1 can make them several."""
    outer, inner = moves[0].before, moves[-1].after
    if not 2 <= len(inner) <= 5 or inner[0] == 1 or not any(move.order for move in moves):
        return
    long = [axis for axis, size in enumerate(outer) if size != 1]
    sources = [
        [(None, 1)] * (size == 1) + [(a, b) for a in long if (b := _block(outer[a], size))]
        for size in inner[1:]
    ]
    for choice in itertools.product(*sources):
        origins, block = [axis for axis, _ in choice], (1, *(b for _, b in choice))
        used = [axis for axis in origins if axis is not None]
        left: list[int | None] = [axis for axis in long if axis not in used]
        batch, *others = left or [None]
        # Any batch could be read as the phases of an axis with one cell in each.
        spread = any(b > 1 and size != 1 for b, size in zip(block, inner))
        if spread and not others and len(set(used)) == len(used):
            units = (axis for axis in range(len(outer)) if axis not in long)
            origins = [next(units, None) if axis is None else axis for axis in (batch, *origins)]
            dealing = Dealing(Axes(len(outer), tuple(origins)), block)
            if _deals(moves, dealing):
                yield dealing


def _block(whole: Size, phase: Size) -> int | None:
    """Moves keep the number of cells, so a size that was divided with rounding was not rounded."""
    large = dict.fromkeys(unknowns(whole, phase), _LARGE)
    try:
        block = round(evaluate(whole, large) / evaluate(phase, large))
    except ArithmeticError:
        return None
    rounds = block and not isinstance(whole, int) and whole // block == phase
    return block if phase * block == whole or rounds else None


def _deals(moves: Sequence[Move], dealing: Dealing) -> bool:
    sizes = (dealing.axes.forward(moves[0].before, 1)[0], *moves[-1].after[1:])
    coarse: list[Digit] = [(axis, False, size) for axis, size in enumerate(sizes)]
    phases: list[Digit] = [(axis, True, b) for axis, b in enumerate(dealing.block)]
    pairs = [[digit for digit in pair if digit[2] != 1] for pair in zip(coarse, phases)]
    groups: list[list[Digit]] | None = dealing.axes.backward(pairs, [])
    for before, order, after in moves:
        if groups is None:
            return False
        groups = [groups[a] for a in order] if order else _regrouped(groups, before, after)
    wanted = [digit for digit in (*phases, *coarse) if digit[2] != 1]
    return groups is not None and [digit for group in groups for digit in group] == wanted


def _regrouped(groups: list[list[Digit]], before: Shape, after: Shape) -> list[list[Digit]] | None:
    """None if an axis of the new shape would cut through a digit."""
    digits, result = [digit for group in groups for digit in group], []
    for size in after:
        taken: list[Digit] = []
        while product(n for *_, n in taken) != size and (taken, size) not in zip(groups, before):
            if not digits:
                return None
            taken.append(digits.pop(0))
        result.append(taken)
    return None if digits else result
