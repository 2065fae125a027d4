"""The paddings and crops that make a pair compute a SAME, VALID or causal convolution."""

from collections.abc import Sequence

from convlab.core.builder import chain_paddings
from convlab_widgets.chain_editor.layers import Layer


def _inside(layers: Sequence[Layer], rank: int) -> tuple[list[int], list[list[int]]]:
    """For each axis of a pair: the cells that its convolutions consume, and what its Pads add."""
    consumed, padded = [0] * rank, [[0, 0] for _ in range(rank)]
    axes: list[int | None] = list(range(rank))  # None stands for an axis that ExpandDims added
    for layer in layers:
        if layer.kind == "batch_to_space":
            break
        if layer.kind == "expand_dims":
            axes.insert(layer["axis"] - 1, None)
        elif layer.kind == "squeeze":
            del axes[layer["axis"] - 1 : layer["axis"]]
        layer = layer.fitted(len(axes))
        for at, axis in enumerate(axes):
            if axis is None:
                continue
            if layer.kind == "pad":
                padded[axis] = [old + new for old, new in zip(padded[axis], layer.pairs[at])]
            elif layer.kind in ("conv", "depthwise") and layer["padding"] == "VALID":
                consumed[axis] += max(layer["kernel"][at] - 1, 0) * max(layer["dilation"][at], 0)
    return consumed, padded


def fitted_pair(
    opening: Layer, sizes: Sequence[int], later: Sequence[Layer]
) -> tuple[Layer, Layer]:
    """A SpaceToBatchND with its paddings filled in, and the BatchToSpaceND that matches it."""
    consumed, padded = _inside(later, len(sizes))
    block = opening["block"]
    paddings, crops = chain_paddings(sizes, [n + 1 for n in consumed], block, opening["mode"])
    if opening.unlocked:
        # What the mode would crop says nothing of an axis that is padded otherwise.
        axes = zip(crops, opening.pairs, paddings)
        crops = tuple(crop if typed == usual else (0, 0) for crop, typed, usual in axes)
    else:
        opening = opening.but(**_ends(paddings))
    removed = [[c + b * p for c, p in zip(*ends)] for b, *ends in zip(block, crops, padded)]
    return opening, Layer("batch_to_space", {"block": block, **_ends(removed)})


def _ends(pairs: Sequence[Sequence[int]]) -> dict[str, tuple[int, ...]]:
    return {"front": tuple(pair[0] for pair in pairs), "back": tuple(pair[1] for pair in pairs)}
