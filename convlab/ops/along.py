"""Ops that work along some axes: how they follow a relabelling, and which cells they sum up."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from convlab.core.axes import Axes, Immovable, Settings
from convlab.core.op import Call, Relabel, Summary, channel_axis
from convlab.core.reads import Place, Read
from convlab.core.tensors import Array

AxesOf: TypeAlias = Callable[[Call], Sequence[int]]


def setting(call: Call, index: int) -> Array:
    value = call.inputs[index].value
    if value is None or value.dtype == object:
        raise Immovable(f"{call.node.inputs[index]} depends on an input")
    return value


def anywhere(call: Call, axes: Axes) -> Settings:
    """The op treats every cell alike."""
    return Settings()


def for_each_axis(neutrals: Mapping[int, Any]) -> Relabel:
    """These operands have an entry for each axis. A new axis gets the neutral one."""
    return lambda call, axes: Settings(
        {at: axes.forward(setting(call, at).tolist(), neutral) for at, neutral in neutrals.items()}
    )


def axes_in(index: int) -> Relabel:
    """This operand names the axes along which the op works."""

    def relabel(call: Call, axes: Axes) -> Settings:
        named = setting(call, index)
        places = sorted(map(axes.place, named.ravel().tolist()))
        return Settings({index % len(call.inputs): np.reshape(places, named.shape)})

    return relabel


def by_axis_attribute(call: Call, axes: Axes) -> Settings:
    return Settings(attrs={"axis": axes.place(call["axis"])})


def on_last_axis(call: Call, axes: Axes) -> Settings:
    if axes.place(-1) != len(axes.origins) - 1:
        raise Immovable("it works along the last axis, which would not stay the last")
    return Settings()


def by_data_format(call: Call, axes: Axes) -> Settings:
    """The attribute `data_format` says where the channels are."""
    old, rank = call["data_format"], len(axes.origins)
    place = axes.place(channel_axis(call.node, axes.rank))
    if rank < 2 or place not in (1, rank - 1):
        raise Immovable(f"its channels would be on axis {place} of {rank}")
    letters = old[1:].replace("C", "")
    new = f"N{letters}C" if place == rank - 1 else f"NC{letters}"
    return Settings(attrs={"data_format": new})


def on_images(call: Call, axes: Axes) -> Settings:
    """Likewise, for an op that needs its rank, and the batch in front."""
    if len(axes.origins) != axes.rank or axes.origins[0] != 0:
        raise Immovable(f"it needs {axes.rank} axes, of which the batch is the first")
    return by_data_format(call, axes)


def _summary(axes_of: AxesOf, *placing: str) -> Summary:
    def reads(call: Call, at: Place) -> list[Read]:
        taps, rank = dict(zip(axes_of(call), at.taps)), len(call.shape())
        dropped = len(at.cells) < rank
        others = (cell for axis, cell in enumerate(at.cells) if dropped or axis not in taps)
        cells = tuple(taps[axis] if axis in taps else next(others) for axis in range(rank))
        return [Read(0, cells, per_tap=True)]

    return Summary(lambda call: tuple(call.shape()[a] for a in axes_of(call)), reads, placing)


def reducing(axes_of: AxesOf) -> dict[str, Any]:
    """The facts of an op in which a cell sums up all of the operand's along these axes."""

    def reach(call: Call, mask: Array) -> dict[int, Array]:
        kept = mask.ndim == len(call.shape())
        return {0: mask if kept else np.expand_dims(mask, tuple(axes_of(call)))}

    return {"summary": _summary(axes_of, "keep_dims"), "reach": reach}


def normalizing(
    axes_of: AxesOf, own_reads: Callable[[Call, Place], Sequence[Read]], *placing: str
) -> dict[str, Any]:
    """The facts of an op in which a cell has its `own_reads`, and statistics along these axes."""
    window, statistics, _ = _summary(axes_of)
    return {
        "summary": Summary(window, lambda c, at: [*statistics(c, at), *own_reads(c, at)], placing),
        "reach": lambda call, mask: {0: np.asarray(mask.any(tuple(axes_of(call)), keepdims=True))},
    }
