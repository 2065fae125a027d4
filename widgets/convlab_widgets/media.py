"""Choices that let any picture or recording be looked at at once, and saying what they were."""

from collections.abc import Mapping
from pathlib import Path

from convlab.check.data import input_grid
from convlab.core.graph import Graph
from convlab.core.tensors import Array, format_shape
from convlab.support.text import count

_LONGEST_SIDE, _LONGEST_SIGNAL = 512, 65_536


def likely_scale(graph: Graph) -> str:
    """What black and white become: the ends of an integer input's range, or else 0 and 1."""
    for name in graph.inputs:
        if grid := input_grid(graph, name):
            ends = ((end - grid.zero_points[0]) * grid.scales[0] for end in grid.range)
            return "..".join(f"{end:.6g}" for end in ends)
        if not graph.type(name).is_float:
            return "-128..127" if graph.type(name).dtype == "int8" else "0..255"
    return "0..1"


def modest_shapes(graph: Graph, data: Mapping[str, Array]) -> dict[str, list[int]]:
    """Smaller free sizes than those of a photo or a long recording, whose run takes gigabytes."""
    ((name, value),) = data.items()
    declared = graph.type(name).shape or ()
    free = [axis for axis in range(1, value.ndim) if not isinstance(declared[axis], int)]
    longest = max((value.shape[axis] for axis in free), default=0)
    most = _LONGEST_SIDE if len(free) > 1 else _LONGEST_SIGNAL
    if longest <= most:
        return {}
    shrunk = {axis: max(round(value.shape[axis] * most / longest), 1) for axis in free}
    return {name: [shrunk.get(axis, size) for axis, size in enumerate(value.shape)]}


def how_it_was_read(path: Path, data: Mapping[str, Array], scale: str | None) -> str:
    (value,) = data.values()
    shape = format_shape(value.shape[1:])
    if scale is None:
        return f"{path.name} is read as {count(len(value), 'sample')} of {shape}."
    return (
        f"{path.name} is read as {shape}, with black and white as {scale}."
        " If the model expects otherwise, choose an image scale."
    )
