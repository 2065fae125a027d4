"""The block ops as pads, reshapes and transposes, for a dialect that has only those."""

import math
from collections.abc import Callable

import numpy as np

from convlab.core.node import Node
from convlab.formats.draft import Draft


def _regrouped(draft: Draft, x: str, split: list[int], order: list[int], merged: list[int]) -> str:
    return draft.op("Reshape", draft.transposed(draft.op("Reshape", x, split), order), merged)


def _block_and_amounts(draft: Draft, node: Node) -> tuple[list[int], list[list[int]]]:
    """The block, and the paddings or crops with a pair for every axis."""
    call = draft.call(node)
    block, pairs = call.ints(1), call.array(2).tolist()
    return block, [[0, 0], *pairs, *[[0, 0]] * (draft.rank(node.inputs[0]) - len(block) - 1)]


def _space_to_batch(draft: Draft, node: Node) -> list[str]:
    (block, paddings), x = _block_and_amounts(draft, node), node.inputs[0]
    x = draft.pad(x, paddings) if np.any(paddings) else x
    (batch, *sizes), count = draft.static_shape(x), len(block)
    coarse, rest = [size // n for size, n in zip(sizes, block)], sizes[count:]
    split = [batch, *(n for pair in zip(coarse, block) for n in pair), *rest]
    phases, cells = range(2, 2 * count + 1, 2), range(1, 2 * count, 2)
    order = [*phases, 0, *cells, *range(2 * count + 1, len(split))]
    return [_regrouped(draft, x, split, order, [batch * math.prod(block), *coarse, *rest])]


def _batch_to_space(draft: Draft, node: Node) -> list[str]:
    (block, crops), x = _block_and_amounts(draft, node), node.inputs[0]
    (stacked, *sizes), count = draft.static_shape(x), len(block)
    split = [*block, stacked // math.prod(block), *sizes]
    woven = [axis for phase in range(count) for axis in (count + 1 + phase, phase)]
    order = [count, *woven, *range(2 * count + 1, len(split))]
    fine = [size * n for size, n in zip(sizes, block)]
    whole = _regrouped(draft, x, split, order, [split[count], *fine, *sizes[count:]])
    return [draft.crop(whole, crops) if np.any(crops) else whole]


def _depth(draft: Draft, node: Node) -> list[str]:
    (n, h, w, c), size = draft.static_shape(node.inputs[0]), node.attrs["block_size"]
    if node.op == "SpaceToDepth":
        split = [n, h // size, size, w // size, size, c]
    else:
        split = [n, h, w, size, size, c // size**2]
    merged = draft.result_types(node)[0].static_shape or ()
    return [_regrouped(draft, node.inputs[0], split, [0, 1, 3, 2, 4, 5], [*merged])]


def is_decomposable(draft: Draft, node: Node) -> bool:
    """Whether the node is a block op all of whose sizes are fixed."""
    if node.op not in BLOCK_OPS or draft.type(node.inputs[0]).static_shape is None:
        return False
    return all(draft.known(sizes) is not None for sizes in node.inputs[1:])


BLOCK_OPS: dict[str, Callable[[Draft, Node], list[str]]] = {
    "SpaceToBatchND": _space_to_batch,
    "BatchToSpaceND": _batch_to_space,
    "SpaceToDepth": _depth,
    "DepthToSpace": _depth,
}
