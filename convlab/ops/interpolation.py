"""Resizing any axes, as ONNX does. TensorFlow's two ops for images are in resize.py.

The result's sizes are the second operand, or else the input's times `scales`, rounded down.
`coordinates` says where the cells of the result lie in the input.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from convlab.core.builder import Builder, Operand
from convlab.core.node import Node
from convlab.core.op import Call
from convlab.core.sizes import Size
from convlab.core.tensors import Array, Tensor, TensorType, format_shape
from convlab.ops.base import define
from convlab.ops.resize import nearest_cells, reach_along

COORDINATES = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"),
    *("align_corners", "asymmetric"),
)
ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
}
_REACH = {"linear": 1, "cubic": 2}  # in cells, to either side
_CHOICES = {"coordinates": COORDINATES, "rounding": ROUNDINGS, "mode": _REACH}

# The settings of TensorFlow's ops that place cells in these ways, and that round in these ways.
IMAGE_GRIDS = {
    "asymmetric": ({"align_corners": False, "half_pixel_centers": False}, "floor"),
    "align_corners": ({"align_corners": True, "half_pixel_centers": False}, "round_prefer_ceil"),
    "half_pixel": ({"align_corners": False, "half_pixel_centers": True}, "round_prefer_ceil"),
}
_EXACT_DENOMINATOR = 64  # float32 multiplies any likely size by such a fraction without rounding


def resize_settings(node: Node) -> dict[str, str]:
    """How any of the four ops resizes, in the same words. Empty for every other op."""
    if node.opaque:
        return {}
    if node.op in ("Resize", "ResizeNearest"):
        keys = (key for key in _CHOICES if key in node.attrs)
        return {"mode": "nearest"} | {key: node.attrs[key] for key in keys}
    if node.op not in ("ResizeBilinear", "ResizeNearestNeighbor"):
        return {}
    for coordinates, (grid, rounding) in IMAGE_GRIDS.items():
        if all(node.attrs[key] == value for key, value in grid.items()):
            if node.op == "ResizeBilinear":
                return {"mode": "linear", "coordinates": coordinates}
            return {"mode": "nearest", "coordinates": coordinates, "rounding": rounding}
    return {}


def _scaled(call: Call, size: Size, scale: float, axis: int) -> Size:
    if not 0 < scale < np.inf:
        raise call.error(f"expected scales above 0, found {list(call['scales'])}")
    if isinstance(size, int):
        return int(np.float32(size) * np.float32(scale))
    ratio = Fraction(scale)
    exact = ratio.denominator <= _EXACT_DENOMINATOR
    return size * ratio.numerator // ratio.denominator if exact else call.fresh(axis)


def _resized_type(call: Call) -> TensorType:
    for key, choices in _CHOICES.items():
        if key in call.node.attrs and call[key] not in choices:
            raise call.error(f"expected one of {list(choices)} for {key}, found {call[key]!r}")
    if bool(call["scales"]) == (len(call.inputs) == 2):
        raise call.error("expected either sizes or scales")
    if not call["scales"]:
        sizes = call.sizes(1)
        call.shape(rank=len(sizes))
        return call.like(sizes)
    pairs = enumerate(zip(call.shape(rank=len(call["scales"])), call["scales"]))
    return call.like([_scaled(call, size, scale, axis) for axis, (size, scale) in pairs])


def _lengths(call: Call, axis: int) -> tuple[int, int, np.float32]:
    """An axis' size before and after, and the scale by which its cells are placed."""
    old, new = call.shape()[axis], (_resized_type(call).shape or ())[axis]
    assert isinstance(old, int) and isinstance(new, int)
    scale = call["scales"][axis] if call["scales"] else np.float32(new) / np.float32(old)
    return old, new, np.float32(scale)


def _positions(call: Call, axis: int) -> Array:
    """In float32, since that decides on which side of a tie a position falls."""
    (old, new, scale), how = _lengths(call, axis), call["coordinates"]
    cells, half = np.arange(new, dtype="float32"), np.float32(0.5)
    if how == "asymmetric":
        return cells / scale
    if new == 1 and how in ("align_corners", "pytorch_half_pixel"):
        return cells
    if how == "align_corners":
        return cells * np.float32(old - 1) / np.float32(new - 1)
    lost = 1 - new / (scale * old) if how == "half_pixel_symmetric" else 0
    return np.asarray(np.float32(old * lost / 2) + (cells + half) / scale - half)


def resized_axes(call: Call) -> list[int]:
    new = _resized_type(call).shape or ()
    scales = call["scales"] or [1] * len(new)
    pairs = enumerate(zip(call.shape(), new))
    return [axis for axis, (before, after) in pairs if before != after or scales[axis] != 1]


def picked_cells(call: Call, axis: int) -> Array:
    """The input cell that each cell of a ResizeNearest copies, along one axis."""
    cells = ROUNDINGS[call["rounding"]](_positions(call, axis).astype("float64"))
    return np.asarray(cells.clip(0, _lengths(call, axis)[0] - 1), "int32")


def _weight(call: Call, distance: Array) -> Array:
    if call["mode"] == "linear":
        return np.asarray(np.maximum(1 - distance, 0))
    a = call["cubic_coefficient"]
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.asarray(np.select([distance <= 1, distance < 2], [near, far]))


def _taps(call: Call, axis: int) -> list[tuple[Array, Array]]:
    """Input cells with their weights, which broadcast along the axis. The result is their sum."""
    old, _, scale = _lengths(call, axis)
    stretch = max(1 / float(scale), 1) if call["antialias"] else 1
    reach, at = int(np.ceil(_REACH[call["mode"]] * stretch)), _positions(call, axis)
    cells = np.floor(at).astype("int32") + np.arange(1 - reach, 1 + reach, dtype="int32")[:, None]
    weights = _weight(call, np.abs(cells - at.astype("float64")) / stretch)
    if call["exclude_outside"]:
        weights *= (cells >= 0) & (cells < old)
    weights /= weights.sum(0)
    column = (len(at), *[1] * (len(call.shape()) - 1 - axis))
    rows = weights.astype(call.type().dtype).reshape(-1, *column)
    return list(zip(cells.clip(0, old - 1), rows))


def _interpolated_type(call: Call) -> TensorType:
    if not call.type().is_float:
        raise call.error(f"expected floats, found {call.type()}")
    return _resized_type(call)


def _interpolate(call: Call) -> Array:
    x = call.array()
    for axis in resized_axes(call):
        x = np.asarray(sum(x.take(cells, axis) * weights for cells, weights in _taps(call, axis)))
    return x


def _interpolated_reach(call: Call, mask: Array) -> dict[int, Array]:
    for axis in resized_axes(call):
        taps = (np.where(weights.ravel(), cells, -1) for cells, weights in _taps(call, axis))
        mask = reach_along(mask, axis, _lengths(call, axis)[0], taps)
    return {0: mask}


def _nearest(call: Call) -> Array:
    x = call.array()
    for axis in resized_axes(call):
        x = x.take(picked_cells(call, axis), axis)
    return x


def _image_grid(call: Call, axes: list[int]) -> dict[str, bool] | None:
    """The settings with which TensorFlow's op computes the same, if there are any."""
    old, new = call.shape(), _resized_type(call).shape or ()
    sizes = [(old[axis], new[axis]) for axis in axes]
    nearest, how = call.node.op == "ResizeNearest", call["coordinates"]
    if nearest and all(isinstance(size, int) for pair in sizes for size in pair):
        for grid, _ in IMAGE_GRIDS.values():
            theirs = (nearest_cells(*_lengths(call, axis)[:2], **grid) for axis in axes)
            if all(map(np.array_equal, theirs, (picked_cells(call, axis) for axis in axes))):
                return grid
        return None
    ratios = [Fraction(call["scales"][axis]) for axis in axes if call["scales"]]
    rounded = any(b * r.denominator != a * r.numerator for (a, b), r in zip(sizes, ratios))
    if rounded and how != "align_corners":  # the others place cells by the scale, not by the sizes
        return None
    if how == "pytorch_half_pixel":  # which differs only where an axis shrinks to one cell
        grows = ratios and min(ratios) >= 1
        if not grows and not all(isinstance(b, int) and b > 1 for a, b in sizes if a != 1):
            return None
    grid, rounding = IMAGE_GRIDS.get(how, IMAGE_GRIDS["half_pixel"])
    if nearest:
        return grid if call["rounding"] == rounding else None
    return grid if call["mode"] == "linear" and not call["antialias"] else None


def _times(b: Builder, sizes: str, scales: list[float], name: str) -> str:
    """What `_scaled` gives, at run time. Inference can follow it only if it is in integers."""
    numerators, denominators = zip(*(scale.as_integer_ratio() for scale in scales))
    if max(denominators) > _EXACT_DENOMINATOR:
        sizes = b.op("Cast", sizes, DstT="float32", name=name)
        sizes = b.mul(sizes, np.array(scales, "float32"), name)
        return b.op("Cast", sizes, DstT="int32", name=name)
    sizes = b.mul(sizes, np.array(numerators, "int32"), name)
    if max(denominators) == 1:
        return sizes
    return b.op("FloorDiv", sizes, np.array(denominators, "int32"), name=name)


def _as_image(b: Builder, call: Call, axes: list[int], grid: dict[str, bool]) -> str:
    """TensorFlow's op on two of four axes, or on one of three."""
    x, name, rank = call.node.inputs[0], call.node.name, len(call.shape())
    size: Operand
    wanted = [(_resized_type(call).shape or ())[axis] for axis in axes]
    if all(isinstance(length, int) for length in wanted):
        size = np.array(wanted, "int32")
    elif call["scales"]:
        size = b.op("GatherV2", b.op("Shape", x, name=f"{name}/shape"), axes, 0, name=f"{name}/old")
        size = _times(b, size, [call["scales"][axis] for axis in axes], f"{name}/size")
    else:
        size = b.op("GatherV2", call.node.inputs[1], axes, 0, name=f"{name}/size")
        size = b.op("Cast", size, DstT="int32", name=f"{name}/size")
    first, last = (axis for axis in range(rank) if axis not in axes)
    order = [first, *axes, last]
    moved = order != sorted(order)
    x = b.transpose(x, order, f"{name}/channels_last") if moved else x
    if rank == 3:
        x = b.expand_dims(x, 1, f"{name}/image")
        size = b.op("ConcatV2", [1], size, 0, name=f"{name}/size")
    op = "ResizeBilinear" if call.node.op == "Resize" else "ResizeNearestNeighbor"
    y = b.op(op, x, size, name=f"{name}/resized", **grid)  # type: ignore[arg-type]
    y = b.squeeze(y, 1, f"{name}/series") if rank == 3 else y
    return b.transpose(y, np.argsort(order).tolist(), f"{name}/channels_first") if moved else y


def _decompose(b: Builder, call: Call) -> str:
    """As an image if TensorFlow places the cells alike, and else by gathering each axis' taps."""
    (x, *_), name, rank = call.node.inputs, call.node.name, len(call.shape())
    axes = resized_axes(call)
    if not axes:
        return b.op("Identity", x, name=name)
    image = rank in (3, 4) and (call.type().dtype == "float32" or call.node.op != "Resize")
    for spatial in (range(2, rank), range(1, rank - 1)) if image else ():
        if set(axes) <= set(spatial) and (grid := _image_grid(call, axes)):
            return _as_image(b, call, list(spatial), grid)
    shapes = call.shape(), _resized_type(call).shape or ()
    if not all(isinstance(shape[axis], int) for shape in shapes for axis in axes):
        raise call.error(
            "this format has no op that resizes in this way, and spelling it out needs fixed"
            f" sizes; found {format_shape(shapes[0])}"
        )
    for axis in axes:
        if call.node.op == "ResizeNearest":
            x = b.op("GatherV2", x, picked_cells(call, axis), axis, name=f"{name}/cells")
            continue
        terms = [
            b.mul(b.op("GatherV2", x, cells, axis, name=f"{name}/cells"), weights, f"{name}/tap")
            for cells, weights in _taps(call, axis)
        ]
        x = b.op("AddN", *terms, name=f"{name}/sum")
    return x


def nearest_call(old: tuple[int, ...], new: tuple[int, ...], **attrs: Any) -> Call:
    """A ResizeNearest between two shapes, to ask which cells it would pick."""
    node = Node("", "ResizeNearest", ("", ""), {"scales": (), **attrs})
    return Call(node, [Tensor(TensorType("float32", old)), Tensor.of(np.array(new))])


_SHARED: dict[str, Any] = {"arity": (1, 2), "operands": ("input", "sizes"), "decompose": _decompose}
_PLACING = {"scales": (), "coordinates": "half_pixel"}
define(
    "Resize",
    _interpolated_type,
    _interpolate,
    attrs=_PLACING
    | {"mode": "linear", "cubic_coefficient": -0.75, "exclude_outside": False, "antialias": False},
    reach=_interpolated_reach,
    interpolates=resized_axes,
    **_SHARED,
)
define(
    "ResizeNearest",
    _resized_type,
    _nearest,
    attrs=_PLACING | {"rounding": "round_prefer_floor"},
    role="move",
    **_SHARED,
)
