"""Relabelling axes: putting them in another order, and adding or dropping some of size 1."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from convlab.core.tensors import Shape

T = TypeVar("T")


class Immovable(Exception):
    """An op cannot work on relabelled operands. The message says why."""


@dataclass(frozen=True)
class Axes:
    """A Transpose, ExpandDims or Squeeze, or several of them in a row."""

    rank: int  # of the input
    origins: tuple[int | None, ...]  # for each output axis its input axis, or None if it is new

    @staticmethod
    def ordered(order: Sequence[int]) -> Axes:
        return Axes(len(order), tuple(order))

    @staticmethod
    def between(old: Shape, new: Shape, keep: Collection[int] = ()) -> Axes | None:
        """A Reshape, if only axes of size 1 come and go. Those in `keep` go last."""
        olds, news = ([axis for axis, n in enumerate(shape) if n != 1] for shape in (old, new))
        if [old[axis] for axis in olds] != [new[axis] for axis in news]:
            return None
        origins = dict(zip(news, olds))
        for ours, theirs in zip(_gaps(olds, len(old)), _gaps(news, len(new))):
            count = min(len(ours), len(theirs))
            kept = _likeliest(theirs, count, len(new), ()), _likeliest(ours, count, len(old), keep)
            origins.update(zip(*kept))
        return Axes(len(old), tuple(map(origins.get, range(len(new)))))

    def forward(self, values: Sequence[T], neutral: T) -> list[T]:
        """Turn a value for each input axis into one for each output axis."""
        return [neutral if origin is None else values[origin] for origin in self.origins]

    def backward(self, values: Sequence[T], neutral: T) -> list[T]:
        by_origin = dict(zip(self.origins, values))
        return [by_origin.get(axis, neutral) for axis in range(self.rank)]

    def applied(self, shape: Shape) -> Shape:
        if long := [axis for axis in self.dropped if shape[axis] != 1]:
            raise Immovable(f"axis {long[0]} would be dropped, and has size {shape[long[0]]}")
        return tuple(self.forward(shape, 1))

    def then(self, later: Axes) -> Axes:
        return Axes(self.rank, tuple(later.forward(self.origins, None)))

    @property
    def inverse(self) -> Axes:
        return Axes(len(self.origins), tuple(self.backward(range(len(self.origins)), None)))

    @property
    def kept(self) -> list[int]:
        """The input axes that stay, in their new order."""
        return [origin for origin in self.origins if origin is not None]

    @property
    def dropped(self) -> list[int]:
        return [axis for axis in range(self.rank) if axis not in self.origins]

    @property
    def added(self) -> list[int]:
        return [axis for axis, origin in enumerate(self.origins) if origin is None]

    def place(self, axis: int) -> int:
        """Where an input axis goes."""
        if axis % self.rank not in self.origins:
            raise Immovable(f"it works along axis {axis}, which would be dropped")
        return self.origins.index(axis % self.rank)

    def without(self, gone: Collection[int]) -> Axes:
        """What is left of it for a result that has lost these input axes, and the added ones."""
        left = [axis for axis in range(self.rank) if axis not in gone]
        return Axes(len(left), tuple(left.index(axis) for axis in self.kept if axis in left))

    def __str__(self) -> str:
        return f"[{', '.join('new' if axis is None else str(axis) for axis in self.origins)}]"


def _gaps(axes: Sequence[int], rank: int) -> list[range]:
    return [range(start + 1, end) for start, end in zip([-1, *axes], [*axes, rank])]


def _likeliest(units: range, count: int, rank: int, keep: Collection[int]) -> list[int]:
    """The unit axes that a Reshape passes on. The outer ones are the batch and the channels."""
    going = sorted(units, key=lambda axis: (axis in keep, axis == 0, axis == rank - 1))
    return sorted(going[len(going) - count :])


class Settings(NamedTuple):
    """What changes in a node if its data is relabelled. `operands` are constants, by position."""

    operands: Mapping[int, Any] = {}
    attrs: Mapping[str, Any] = {}
    result: Axes | None = None  # how the result is relabelled, if not as the data is
