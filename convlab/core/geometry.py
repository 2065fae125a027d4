"""How a window slides: the one geometry of every convolution and pooling op."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from convlab.core.sizes import Size, larger

Pairs: TypeAlias = tuple[tuple[int, int], ...]
Padding: TypeAlias = Literal["SAME", "VALID"] | Pairs


def span(kernel: int, dilation: int) -> int:
    return (kernel - 1) * dilation + 1


def same_padding(size: Size, kernel: int, stride: int = 1, dilation: int = 1) -> tuple[Size, Size]:
    """TensorFlow's SAME amounts: an odd leftover goes at the back."""
    outputs = (size + stride - 1) // stride
    total = larger((outputs - 1) * stride + span(kernel, dilation) - size, 0)
    return total // 2, total - total // 2


@dataclass(frozen=True)
class Geometry:
    """Each field has an entry for each spatial axis. Negative padding drops input cells."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: Padding = "VALID"
    channels_first: bool = False

    @staticmethod
    def from_attrs(attrs: Mapping[str, Any], kernel: Sequence[int]) -> Geometry:
        """Read TensorFlow's attributes, which also have entries for batch and channels."""
        rank, first = len(kernel) + 2, attrs["data_format"].startswith("NC")

        def spatial(name: str, values: Sequence[Any], neutral: Any) -> tuple[Any, ...]:
            others = (*values[:2],) if first else (*values[:1], *values[-1:])
            if len(values) != rank or others != (neutral, neutral):
                raise ValueError(
                    f"expected {rank} {name} with {neutral} for batch and channels,"
                    f" found {list(values)}"
                )
            return tuple(values[2:] if first else values[1:-1])

        strides = spatial("strides", attrs["strides"], 1)
        dilations = spatial("dilations", attrs.get("dilations", (1,) * rank), 1)
        if min(*kernel, *strides, *dilations) < 1:
            raise ValueError(
                f"expected sizes of 1 or more, found kernel {list(kernel)},"
                f" strides {list(strides)} and dilations {list(dilations)}"
            )
        padding = attrs["padding"]
        if padding == "EXPLICIT":
            flat = attrs["explicit_paddings"]
            padding = spatial(
                "padding pairs", list(zip(flat[::2], flat[1::2], strict=True)), (0, 0)
            )
        elif padding not in ("SAME", "VALID"):
            raise ValueError(f"expected SAME, VALID or EXPLICIT padding, found {padding!r}")
        return Geometry(tuple(kernel), strides, dilations, padding, first)

    def to_attrs(self) -> dict[str, Any]:
        letters = "DHW"[-len(self.kernel) :]
        named = isinstance(self.padding, str)
        return {
            "strides": self.all_axes(self.strides, 1),
            "dilations": self.all_axes(self.dilations, 1),
            "padding": self.padding if named else "EXPLICIT",
            "explicit_paddings": () if named else sum(self.all_axes(self.padding, (0, 0)), ()),
            "data_format": f"NC{letters}" if self.channels_first else f"N{letters}C",
        }

    @property
    def axes(self) -> range:
        """Where the spatial axes are in the input and the output."""
        first = 2 if self.channels_first else 1
        return range(first, first + len(self.kernel))

    @property
    def spans(self) -> tuple[int, ...]:
        """How many cells a window covers on each spatial axis."""
        return tuple(map(span, self.kernel, self.dilations))

    @property
    def channel_axis(self) -> int:
        return 1 if self.channels_first else len(self.kernel) + 1

    def all_axes(self, spatial: Sequence[Any], neutral: Any) -> tuple[Any, ...]:
        """Per-axis values with `neutral` added for batch and channels."""
        return (neutral, neutral, *spatial) if self.channels_first else (neutral, *spatial, neutral)

    def same_pads(self, shape: Sequence[Size]) -> list[tuple[Size, Size]]:
        sizes = [shape[axis] for axis in self.axes]
        return list(map(same_padding, sizes, self.kernel, self.strides, self.dilations))

    def pads(self, shape: Sequence[Size]) -> list[tuple[Any, Any]]:
        """(front, back) for each spatial axis of an input of this whole shape.

        The amounts are ints, except for strided SAME padding of a free size.
        """
        if self.padding == "SAME":
            return self.same_pads(shape)
        return [(0, 0)] * len(self.kernel) if self.padding == "VALID" else list(self.padding)

    def output_sizes(self, shape: Sequence[Size]) -> list[Size]:
        sizes = [shape[axis] for axis in self.axes]
        if self.padding == "SAME":
            return [(size + stride - 1) // stride for size, stride in zip(sizes, self.strides)]
        return [
            (size + front + back - reach) // stride + 1
            for size, (front, back), reach, stride in zip(
                sizes, self.pads(shape), self.spans, self.strides
            )
        ]

    def name_padding(self, pairs: Sequence[tuple[int, int]], shape: Sequence[Size]) -> Padding:
        """VALID or SAME if these amounts are just that for an input of this shape."""
        if not any(front or back for front, back in pairs):
            return "VALID"
        return "SAME" if list(pairs) == self.same_pads(shape) else tuple(pairs)


def as_image(series: Geometry) -> Geometry:
    """A 1-D window as a 2-D one that is one cell high."""
    padding = series.padding if isinstance(series.padding, str) else ((0, 0), *series.padding)
    kernel, strides, dilations = (1, *series.kernel), (1, *series.strides), (1, *series.dilations)
    return Geometry(kernel, strides, dilations, padding, series.channels_first)
