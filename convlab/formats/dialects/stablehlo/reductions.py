"""StableHLO's reduce and reduce_window, which say in a region how they combine two elements.

The container gives that region as `body`: an expression for each result, such as add(0,1), in
which a number is one of the region's arguments.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce as folded

import numpy as np

from convlab.core.geometry import Geometry, as_image, span
from convlab.formats.dialects.foreign import ForeignOp
from convlab.formats.dialects.stablehlo.broadcasts import broadcast_source, scalar_value
from convlab.formats.dialects.stablehlo.table import BINARY, LOGIC, REDUCTIONS, neutral_element
from convlab.formats.draft import Draft, Unsupported
from convlab.ops.pooling import add_pool, cells_in_windows, pool_geometry
from convlab.ops.reductions import reduced_axes
from convlab.support.errors import FormatError

_REDUCING = {name: kind for kind, name in REDUCTIONS.items()}
_PAIRWISE = {name: kind for kind, name in (BINARY | LOGIC).items()}
_MOST_TAPS = 256  # of a window that no pool has, and which is taken apart into slices


def _position_body(better: str) -> tuple[str, str]:
    """JAX's region for the best value and its index. A NaN is best, and a tie goes to the first."""
    wins = f"or({better}(0,2),NE(0,0))"
    return f"select({wins},0,2)", f"select(or({wins},and(EQ(0,2),LT(1,3))),1,3)"


_POSITIONS = {_position_body("GT"): ("Max", "ArgMax"), _position_body("LT"): ("Min", "ArgMin")}


def _combiner(draft: Draft, op: ForeignOp) -> str:
    """The op that the region applies to its two arguments."""
    body = op.get("body", default=())
    name = next((n for n in _REDUCING if body in ((f"{n}(0,1)",), (f"{n}(1,0)",))), None)
    if name is None or len(op.inputs) != 2:
        raise Unsupported(f"its region is not one of {', '.join(_REDUCING)}")
    _require_neutral(draft, name, *op.inputs)
    return name


def _require_neutral(draft: Draft, name: str, x: str, start: str) -> None:
    """The specification lets a runtime put the initial value in any number of times."""
    held = draft.type(x)
    if held.quant or (name in LOGIC.values()) != (held.dtype == "bool"):
        raise Unsupported(f"convlab has no reduction by {name} of {held}")
    if scalar_value(draft, start) != (neutral := neutral_element(name, held.dtype)):
        raise Unsupported(f"its initial value is not the constant {neutral}")


def reduce(draft: Draft, op: ForeignOp) -> Sequence[str]:
    axes = op.ints("dimensions")
    if op.get("body", default=()) in _POSITIONS and len(axes) == 1:
        return _position(draft, op, *axes)
    return [draft.op(_REDUCING[_combiner(draft, op)], op.inputs[0], np.array(axes, "int32"))]


def _position(draft: Draft, op: ForeignOp, axis: int) -> list[str]:
    (x, indices, start, first), (best, position) = op.operands(4), _POSITIONS[op.get("body")]
    _require_neutral(draft, REDUCTIONS[best], x, start)
    shape, numbers = draft.static_shape(x), draft.known(broadcast_source(draft, indices))
    along = np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - 1 - axis))
    if numbers is None or not np.array_equal(numbers, along) or scalar_value(draft, first) != 0:
        raise Unsupported("its second operand does not number the cells from 0")
    return [draft.op(best, x, axis), draft.op(position, x, axis, output_type=op.types[1].dtype)]


def reduce_window(draft: Draft, op: ForeignOp) -> str:
    name, (x, start) = _combiner(draft, op), op.inputs
    rank, kernel = draft.rank(x), op.ints("window_dimensions")
    strides, dilations, spread = (
        op.ints(key, default=(1,) * rank)
        for key in ("window_strides", "window_dilations", "base_dilations")
    )
    pads = np.array(op.ints("padding", default=(0, 0) * rank), "int32").reshape(rank, 2)
    if any(len(v) != rank or min(v, default=1) < 1 for v in (kernel, strides, dilations, spread)):
        raise FormatError(f"expected {rank} window sizes, strides and dilations of 1 or more")
    if max(spread, default=1) > 1 or (pads < 0).any():
        raise Unsupported("it has base_dilations or negative padding")
    untouched = [k == s == 1 and not pair.any() for k, s, pair in zip(kernel, strides, pads)]
    is_pool = name == "maximum" or (name == "add" and draft.type(x).is_float)
    if is_pool and 3 <= rank <= 5 and max(dilations) == 1 and untouched[0]:
        for first, axes in ((False, slice(1, -1)), (True, slice(2, None))):
            if untouched[1 if first else -1]:
                pairs = tuple((front, back) for front, back in pads[axes].tolist())
                sizes, steps = tuple(kernel[axes]), tuple(strides[axes])
                window = Geometry(sizes, steps, (1,) * len(sizes), pairs, first)
                return _pool(draft, name, x, start, window)
    if sum(kernel) > _MOST_TAPS:
        raise Unsupported(f"its window of {kernel} is no pool's, and too long to take apart")
    x = draft.op("PadV2", x, pads, start) if pads.any() else x
    for axis in range(rank):
        if not kernel[axis] == strides[axis] == 1:
            taps = _taps(draft, x, axis, kernel[axis], strides[axis], dilations[axis])
            x = folded(lambda a, b: draft.op(_PAIRWISE[name], a, b), taps)
    return x


def _taps(draft: Draft, x: str, axis: int, kernel: int, stride: int, dilation: int) -> list[str]:
    """For each place in a window along one axis, the slice that has that cell of every window."""
    shape, taps = draft.static_shape(x), []
    for tap in range(kernel):
        bounds = np.array([[0] * len(shape), shape, [1] * len(shape)], "int32")
        end = max(shape[axis] - span(kernel - tap, dilation) + 1, 0)
        bounds[:, axis] = tap * dilation, end, stride
        taps.append(draft.op("StridedSlice", x, *bounds))
    return taps


def _pool(draft: Draft, name: str, x: str, start: str, window: Geometry) -> str:
    """A sum is a mean over the padded input, times the window's size."""
    if len(window.kernel) == 1:
        axis, flat = window.axes[0], as_image(window)
        return draft.squeeze(_pool(draft, name, draft.expand_dims(x, axis), start, flat), axis)
    pairs = tuple(window.pads(draft.shape(x)))
    padding = window.name_padding(pairs, draft.shape(x))
    if padding != "VALID" and (name, padding) != ("maximum", "SAME"):
        amounts, padding = np.array(window.all_axes(pairs, (0, 0)), "int32"), "VALID"
        x = draft.op("Pad", x, amounts) if name == "add" else draft.op("PadV2", x, amounts, start)
    kind = "AvgPool" if name == "add" else "MaxPool"
    y = add_pool(draft, kind, x, replace(window, padding=padding))
    return draft.mul(y, math.prod(window.kernel)) if name == "add" else y


def mean(draft: Draft, total: str, divisor: str) -> str | None:
    """A Mean or an average pool, if a sum is divided by the number of its terms."""
    node, number = draft.producers[total], scalar_value(draft, divisor)
    if node.op == "Sum" and not node.opaque:
        sizes = draft.shape(node.inputs[0])
        count = math.prod(sizes[axis] for axis in reduced_axes(draft.call(node)))
        return draft.op("Mean", *node.inputs, **node.attrs) if number == count else None
    pool = draft.producers[node.inputs[0]] if node.op == "Mul" else node
    if node.op != "Mul" or pool.op not in ("AvgPool", "AvgPool3D"):
        return None
    window = pool_geometry(draft.call(pool))
    if scalar_value(draft, node.inputs[1]) != math.prod(window.kernel):
        return None
    if number == math.prod(window.kernel):
        return pool.output
    pad, counts = draft.producers[pool.inputs[0]], draft.known(broadcast_source(draft, divisor))
    shape = draft.type(pad.inputs[0]).static_shape if pad.op == "Pad" else None
    if shape is None or counts is None or window.padding != "VALID":
        return None
    same = replace(window, padding="SAME")
    amounts = same.all_axes(same.pads(shape), (0, 0))
    if (given := draft.known(pad.inputs[1])) is None or not np.array_equal(given, amounts):
        return None
    without_padding = np.array_equal(counts, cells_in_windows(shape, same))
    attrs = {**pool.attrs, "padding": "SAME"}
    return draft.op(pool.op, pad.inputs[0], **attrs) if without_padding else None
