"""FakeQuant: rounding floats to the grid of a quantized type. Every step is in float32."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from convlab.core.op import Call
from convlab.core.tensors import Array, TensorType
from convlab.ops.along import anywhere, on_last_axis
from convlab.ops.base import define
from convlab.ops.elementwise import other_operands

# The range is in attributes, in operands, or in operands with an entry for each channel.
FAKE_QUANT_OPS = _ARGS, _VARS, _PER_CHANNEL = (
    "FakeQuantWithMinMaxArgs",
    "FakeQuantWithMinMaxVars",
    "FakeQuantWithMinMaxVarsPerChannel",
)


class Grid(NamedTuple):
    """real = scale · (level − zero point), for unsigned levels from `lowest` to `highest`.

    The arrays are scalars, or have an entry for each channel.
    """

    scale: Array
    inverse_scale: Array  # divided anew, so not always 1 / scale
    zero_point: Array
    lowest: int
    highest: int

    @property
    def range(self) -> tuple[Array, Array]:
        """The real values of the first and the last level."""
        steps = self.zero_point.astype("float32")
        return (self.lowest - steps) * self.scale, (self.highest - steps) * self.scale

    def steps(self, divides: bool = False) -> list[tuple[str, Array]]:
        """Binary ops with their second operands, after which Floor gives the level from zero."""
        (first, last), empty = self.range, self.scale == 0
        inverse = np.where(empty, 0, self.inverse_scale)
        levels = ("RealDiv", np.where(empty, 1, self.scale)) if divides else ("Mul", inverse)
        zero = np.floor(-first * inverse + 0.5)
        steps = [("Minimum", last), ("Maximum", first), ("Sub", first), levels, ("Sub", zero)]
        return [(op, np.asarray(by, "float32")) for op, by in [*steps, ("AddV2", np.array(0.5))]]


def nudge(
    low: npt.ArrayLike, high: npt.ArrayLike, num_bits: int = 8, narrow_range: bool = False
) -> Grid:
    """The grid for a range, shifted so that 0 lies on it. An empty range has scale 0."""
    low, high = np.asarray(low, "float32"), np.asarray(high, "float32")
    lowest, highest = int(narrow_range), 2**num_bits - 1
    with np.errstate(all="ignore"):
        scale, inverse = (high - low) / (highest - lowest), (highest - lowest) / (high - low)
        wanted = np.clip(np.nan_to_num(lowest - low / scale), lowest, highest)
    zero_point = np.floor(wanted.astype("float64") + 0.5).astype("int64")
    return Grid(np.asarray(scale), np.asarray(inverse), np.asarray(zero_point), lowest, highest)


def _fake_quant_type(call: Call) -> TensorType:
    if not 2 <= call["num_bits"] <= 16:
        raise call.error(f"expected num_bits from 2 to 16, found {call['num_bits']}")
    if len(call.inputs) == 1 and not call["min"] < call["max"]:
        raise call.error(f"expected min below max, found {call['min']} and {call['max']}")
    per_channel = call.node.op == _PER_CHANNEL
    for index in range(1, len(call.inputs)):
        bound = call.shape(index, rank=int(per_channel))
        if per_channel and call.differ(bound[0], channels := call.shape()[-1]):
            raise call.error(f"expected ranges for {channels} channels, found {bound[0]}")
    return call.type()


def _fake_quant(call: Call) -> Array:
    given = len(call.inputs) == 1
    low, high = (call["min"], call["max"]) if given else (call.array(1), call.array(2))
    grid = nudge(low, high, call["num_bits"], call["narrow_range"])
    first, last = grid.range
    zero = np.floor(-first * grid.inverse_scale + 0.5)
    above = np.clip(call.array(), first, last) - first
    # Of TensorFlow's three kernels only this one divides, which decides some ties otherwise.
    levels = above / grid.scale if call.node.op == _VARS else above * grid.inverse_scale
    steps = levels - zero
    return np.where((low == 0) & (high == 0), np.float32(0), np.floor(steps + 0.5) * grid.scale)


for _name in FAKE_QUANT_OPS:
    _given = _name == _ARGS
    define(
        _name,
        _fake_quant_type,
        _fake_quant,
        arity=(1, 1) if _given else (3, 3),
        attrs={"num_bits": 8, "narrow_range": False}
        | ({"min": -6.0, "max": 6.0} if _given else {}),
        role="channelwise",
        relabel=on_last_axis if _name == _PER_CHANNEL else anywhere,
        thresholds=(lambda call: [call["min"], call["max"]]) if _given else other_operands,
        converts=True,
    )
