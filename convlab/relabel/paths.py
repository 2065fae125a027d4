"""A path of Reshapes, ExpandDims, Squeezes and Transposes, and the shortest one that does the same.

In row-major order a cell's position is a number whose digits are its indices. A Reshape only groups
the digits anew, and a Transpose puts them in another order. If the groups of one Transpose can be
cut from those of the last, the whole path is one order of digits, and takes one Transpose at most.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from convlab.core.axes import Axes, Immovable
from convlab.core.builder import Builder
from convlab.core.sizes import Size, product
from convlab.core.tensors import Shape, format_shape
from convlab.ops.reshaping import regrouped_axes

MOST_AXES = 4  # that every runtime's kernels take


class Move(NamedTuple):
    op: str
    setting: tuple[int, ...]  # an order, a shape, or the axes that are added or dropped
    shape: Shape  # of the result

    @property
    def reorders(self) -> bool:
        """Whether cells change their places in memory, which takes time."""
        order = [axis for axis, size in zip(self.setting, self.shape) if size != 1]
        return self.op == "Transpose" and order != sorted(order)

    def add(self, b: Builder, x: str, name: str | None = None) -> str:
        if self.op == "Squeeze":
            return b.op(self.op, x, name=name, squeeze_dims=self.setting)
        setting = self.setting[0] if self.op == "ExpandDims" else self.setting
        return b.op(self.op, x, np.array(setting, "int32"), name=name)


Path: TypeAlias = tuple[Move, ...]


@dataclass(frozen=True)
class Regrouping(Axes):
    """A Reshape that splits or joins axes. Those count as dropped, and what they become as new."""

    old: Shape
    new: Shape

    @staticmethod
    def of(old: Shape, new: Shape) -> "Regrouping":
        runs = regrouped_axes(old, new)
        origins = {news[0]: olds[0] for olds, news in runs if len(olds) == len(news) == 1}
        return Regrouping(len(old), tuple(map(origins.get, range(len(new)))), old, new)

    @property
    def inverse(self) -> "Regrouping":
        return Regrouping(len(self.new), super().inverse.origins, self.new, self.old)

    def applied(self, shape: Shape) -> Shape:
        """A tensor must have all cells of the regrouped axes, or be broadcast along them."""
        if any(shape[axis] != self.old[axis] for axis in self.dropped):
            return super().applied(shape)
        new = tuple(n if at is None else shape[at] for at, n in zip(self.origins, self.new))
        if constant_shape(new) is None or constant_shape(shape) is None:
            raise Immovable(f"no constant shapes lead to {format_shape(new)} and back")
        return new

    def __str__(self) -> str:
        return f"those of {format_shape(self.new)}"


def literal(shape: Shape, axes: Axes) -> Path:
    """The relabelling as a Squeeze, a Transpose and ExpandDims, which fit any sizes."""
    if isinstance(axes, Regrouping):
        return reshaping(shape, axes.applied(shape)) or ()
    path: Path = ()
    if axes.dropped:
        path += (Move("Squeeze", tuple(axes.dropped), tuple(shape[a] for a in sorted(axes.kept))),)
    sizes = [shape[axis] for axis in axes.kept]
    if axes.kept != sorted(axes.kept):
        path += (Move("Transpose", tuple(map(sorted(axes.kept).index, axes.kept)), tuple(sizes)),)
    for axis in axes.added:
        sizes.insert(axis, 1)
        path += (Move("ExpandDims", (axis,), tuple(sizes)),)
    return path


def constant_shape(shape: Shape) -> tuple[int, ...] | None:
    """What a Reshape can be given for this shape. A −1 stands for one free size only."""
    sizes = tuple(size if isinstance(size, int) else -1 for size in shape)
    return sizes if sizes.count(-1) <= (0 not in sizes) else None


@lru_cache(maxsize=4096)
def reshaping(old: Shape, new: Shape) -> Path | None:
    """The fewest ops that give cells a new shape, or None if that takes shape arithmetic."""
    axes, sizes = Axes.between(old, new), constant_shape(new)
    path = literal(old, axes) if axes else None
    if sizes is not None and (path is None or len(path) > 1):
        return (Move("Reshape", sizes, new),)
    return path


@lru_cache(maxsize=4096)
def shortest(shape: Shape, path: Path) -> Path:
    """The shortest path found that does to a tensor of this shape what `path` does."""
    if not path:
        return path
    most = max([MOST_AXES, *(len(move.shape) for move in path if move.op == "Transpose")])
    found = [
        short
        for short in _spellings(shape, path)
        if all(move.op != "Transpose" or len(move.shape) <= most for move in short)
    ]
    return min([*found, path], key=len)


def end_orders(shape: Shape, path: Path) -> tuple[Axes | None, Axes | None]:
    """For each end of the path, the Transpose after which it is a Reshape away from the other."""
    if not path or (digits := _digits(shape, path)) is None:
        return None, None
    (sizes, order), end = digits, path[-1].shape
    back = [order.index(digit) for digit in range(len(order))]
    return _on_axes(shape, sizes, order, end), _on_axes(end, [sizes[d] for d in order], back, shape)


def _spellings(shape: Shape, path: Path) -> Iterator[Path]:
    end = path[-1].shape
    if (digits := _digits(shape, path)) is None:
        return
    (sizes, order), (first_order, undone) = digits, end_orders(shape, path)
    if len(sizes) < 2 and (plain := reshaping(shape, end)) is not None:
        yield plain
    transposes = [(shape, first_order)]
    if undone:
        transposes.append((undone.applied(end), undone.inverse))
    transposes.append((tuple(sizes), Axes.ordered(order)))
    for start, axes in transposes:
        if axes:
            first, last = reshaping(shape, start), reshaping(tuple(axes.forward(start, 1)), end)
            if first is not None and last is not None:
                yield first + literal(start, axes) + last


def _digits(shape: Shape, path: Path) -> tuple[list[Size], list[int]] | None:
    """The ranges of the fewest digits that the path keeps whole, and their order at its end."""
    digits: list[tuple[tuple[int, ...], Size]] = []  # each with a key for its place at the start
    for before, move in zip([shape, *(move.shape for move in path)], path):
        if not move.reorders:
            continue
        digits = digits or [((axis,), size) for axis, size in enumerate(before) if size != 1]
        groups = []
        for size in before:
            groups.append(group := list[tuple[tuple[int, ...], Size]]())
            while (held := product(n for _, n in group)) != size:
                if not digits:
                    return None
                key, n = digits.pop(0)
                if part := _missing_factor(held, size, n):
                    digits.insert(0, ((*key, 1), n // part))
                    key, n = (*key, 0), part
                group.append((key, n))
        digits = [digit for axis in move.setting for digit in groups[axis]]
    # Neighbours that stay neighbours are one digit.
    places = sorted(key for key, _ in digits)
    runs: list[tuple[int, Size]] = []
    for at, (key, size) in enumerate(digits):
        if at and places.index(key) == places.index(digits[at - 1][0]) + 1:
            runs[-1] = runs[-1][0], runs[-1][1] * size
        else:
            runs.append((places.index(key), size))
    start = sorted(runs, key=lambda run: run[0])
    return [size for _, size in start] or [product(shape)], list(map(start.index, runs)) or [0]


def _missing_factor(held: Size, wanted: Size, digit: Size) -> int | None:
    """What an axis still lacks, if a digit is a larger multiple of that and so has to be split."""
    if isinstance(held, int) and isinstance(wanted, int) and isinstance(digit, int):
        part, rest = divmod(wanted, held)
        if not rest and digit > part and digit % part == 0:
            return part
    return None


def _on_axes(shape: Shape, sizes: Sequence[Size], order: Sequence[int], like: Shape) -> Axes | None:
    """This order of digits as one of the shape's own axes. Unit axes go where `like` has them."""
    long = [axis for axis, size in enumerate(shape) if size != 1]
    groups: list[list[int]] = []
    for size in sizes:
        groups.append([])
        while product(shape[axis] for axis in groups[-1]) != size:
            if not long:
                return None
            groups[-1].append(long.pop(0))
    moved = iter([axis for digit in order for axis in groups[digit]])
    units = iter([axis for axis, size in enumerate(shape) if size == 1])
    pattern = like if (len(like), like.count(1)) == (len(shape), shape.count(1)) else shape
    return Axes.ordered([next(units if size == 1 else moved) for size in pattern])
