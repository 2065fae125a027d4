"""Resizing images, one axis after the other. Positions are float32, as in TensorFlow."""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast

import numpy as np

from convlab.core.op import Call, UnknownRank
from convlab.core.tensors import Array, TensorType, format_shape
from convlab.ops.base import define


def _resized_type(call: Call) -> TensorType:
    batch, _, _, channels = call.shape(rank=4)
    try:
        size = call.sizes(1)
    except UnknownRank:
        size = [call.fresh(1), call.fresh(2)]
    if len(size) != 2 or any(isinstance(length, int) and length < 1 for length in size):
        raise call.error(f"expected a height and a width of 1 or more, found {format_shape(size)}")
    if call["align_corners"] and call["half_pixel_centers"]:
        raise call.error("expected align_corners or half_pixel_centers, found both")
    return call.like([batch, *size, channels])


def _bilinear_type(call: Call) -> TensorType:
    result = _resized_type(call)
    return result if result.quant else replace(result, dtype="float32")


def _positions(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Array:
    corner = align_corners and new > 1
    scale = np.float32(old - corner) / np.float32(new - corner)
    offset = np.float32(0.5 * half_pixel_centers)
    return np.asarray((np.arange(new, dtype="float32") + offset) * scale)


def positions(call: Call, axis: int) -> Array:
    """Where the cells of the result lie along an axis of the input."""
    return _positions(cast("int", call.shape()[axis]), call.ints(1)[axis - 1], **call.node.attrs)


def nearest_cells(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Array:
    at = _positions(old, new, align_corners, half_pixel_centers).astype("float64")
    return np.asarray(np.minimum(at + 0.5 * align_corners, old - 1), "int32")


def _bilinear(call: Call) -> Array:
    x = call.array().astype("float32", copy=False)
    for axis in (2, 1):
        at = positions(call, axis) - np.float32(0.5 * call["half_pixel_centers"])
        near, far = (
            x.take(side(at).astype(int), axis, mode="clip") for side in (np.floor, np.ceil)
        )
        far -= near
        far *= (at - np.floor(at)).reshape(-1, *[1] * (3 - axis))
        x = np.add(near, far, out=far)
    return x


def reach_along(mask: Array, axis: int, length: int, taps: Iterable[Array]) -> Array:
    """The cells that the masked ones read. A tap has, for each, a place on the axis or -1."""
    rows = np.moveaxis(mask, axis, 0)
    read = np.zeros((length, *rows.shape[1:]), bool)
    for sources in taps:
        for source, row in zip(sources, rows):
            if source >= 0:
                read[source] |= row
    return np.moveaxis(read, 0, axis)


def _bilinear_reach(call: Call, mask: Array) -> dict[int, Array]:
    for axis in (2, 1):
        at = positions(call, axis) - np.float32(0.5 * call["half_pixel_centers"])
        length = cast("int", call.shape()[axis])
        sides = (side(at).astype(int).clip(0, length - 1) for side in (np.floor, np.ceil))
        mask = reach_along(mask, axis, length, sides)
    return {0: mask}


def _nearest(call: Call) -> Array:
    x = call.array()
    for axis in (2, 1):
        x = x.take(nearest_cells(x.shape[axis], call.ints(1)[axis - 1], **call.node.attrs), axis)
    return x


_GRID = {"align_corners": False, "half_pixel_centers": False}
define(
    "ResizeBilinear",
    _bilinear_type,
    _bilinear,
    arity=(2, 2),
    attrs=_GRID,
    reach=_bilinear_reach,
    interpolates=lambda call: (1, 2),
    int8_result="kept",
)
define("ResizeNearestNeighbor", _resized_type, _nearest, arity=(2, 2), attrs=_GRID, role="move")
