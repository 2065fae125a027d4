"""Einsum: a sum of products, whose equation names each axis with a letter."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from string import ascii_letters
from typing import NamedTuple

import numpy as np

from convlab.core.builder import Builder, Operand
from convlab.core.op import REQUIRED, Call, UnknownRank
from convlab.core.sizes import Size, product
from convlab.core.tensors import Array, Shape, TensorType, format_shape
from convlab.ops.base import define
from convlab.ops.elementwise import broadcast_shape

_TERM = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"
_EQUATION = re.compile(rf"({_TERM}(?:,{_TERM})*)(?:->({_TERM}))?")


class _Equation(NamedTuple):
    """A letter for every axis, also for the `broadcast` ones that "..." stands for."""

    operands: list[str]
    result: str
    broadcast: str


def _equation(call: Call) -> _Equation:
    text = call["equation"].replace(" ", "")
    found = _EQUATION.fullmatch(text)
    if not found or len(terms := found[1].split(",")) != len(call.inputs):
        raise call.error(
            f"expected an equation such as 'ij,jk->ik' for {len(call.inputs)} operands,"
            f" found {text!r:.80}"
        )
    unnamed = []
    for index, term in enumerate(terms):
        named = len(term.replace("...", ""))
        shape = call.shape(index, rank=None if "..." in term else named)
        if len(shape) < named:
            raise call.error(f"{term!r} names more axes than {format_shape(shape)} has")
        unnamed.append(len(shape) - named)
    broadcast = "".join(letter for letter in ascii_letters if letter not in text)[: max(unnamed)]
    if len(broadcast) < max(unnamed):
        raise call.error(f"expected at most {len(ascii_letters)} different axes")
    operands = [t.replace("...", broadcast[len(broadcast) - n :]) for t, n in zip(terms, unnamed)]
    once = sorted(letter for letter, n in Counter(found[1]).items() if n == 1 and letter.isalpha())
    result = ("..." + "".join(once) if found[2] is None else found[2]).replace("...", broadcast)
    letters = set(result)
    if len(letters) < len(result) or not set(broadcast) <= letters <= set("".join(operands)):
        raise call.error(
            f"expected a result with '...' and other axes of the operands once: {text}"
        )
    return _Equation(operands, result, broadcast)


def _sizes(call: Call, equation: _Equation) -> dict[str, Size]:
    sizes: dict[str, Size] = {}
    stack: Shape = ()
    for index, letters in enumerate(equation.operands):
        axes = [*zip(letters, call.shape(index, rank=len(letters)))]
        unnamed = tuple(size for letter, size in axes if letter in equation.broadcast)
        stack = broadcast_shape(call, stack, unnamed)
        for letter, size in axes:
            if letter in equation.broadcast:
                continue
            if call.differ(earlier := sizes.setdefault(letter, size), size):
                raise call.error(f"expected one size for {letter!r}, found {earlier} and {size}")
            if isinstance(size, int):
                sizes[letter] = size
    return sizes | dict(zip(equation.broadcast, stack))


def _einsum_type(call: Call) -> TensorType:
    for operand in call.inputs:
        if operand.type.dtype != call.type().dtype:
            raise call.error(f"expected one element type, found {call.type()} and {operand.type}")
    equation = _equation(call)
    sizes = _sizes(call, equation)
    return TensorType(call.type().dtype, tuple(sizes[letter] for letter in equation.result))


def _einsum(call: Call) -> Array:
    operands, result, _ = _equation(call)
    arrays = [call.array(index) for index in range(len(operands))]
    y = np.einsum(f"{','.join(operands)}->{result}", *arrays, optimize=True)
    return np.asarray(y, arrays[0].dtype)


def _reach(call: Call, mask: Array) -> dict[int, Array]:
    """An operand of which only a diagonal is read is left out."""
    operands, result, _ = _equation(call)
    found = {}
    for index, letters in enumerate(operands):
        if len(set(letters)) == len(letters):
            kept = "".join(letter for letter in letters if letter in result)
            summed = [axis for axis, letter in enumerate(letters) if letter not in result]
            found[index] = np.expand_dims(np.einsum(f"{result}->{kept}", mask), summed)
    return found


def _multiply_adds(call: Call, _: TensorType) -> Size:
    """Those of the plain loop over all axes."""
    try:
        return product(tuple(_sizes(call, _equation(call)).values())) * (len(call.inputs) - 1)
    except UnknownRank:
        return 0


class _Products:
    """Builds an Einsum from matrix products. Tensors come with a letter for each axis."""

    def __init__(self, b: Builder, name: str) -> None:
        self._b, self._name = b, name

    def op(self, op: str, *operands: Operand) -> str:
        return self._b.op(op, *operands, name=f"{self._name}/{op.lower()}")

    def ordered(self, x: str, letters: str, wanted: str) -> str:
        order = [letters.index(letter) for letter in wanted]
        return x if letters == wanted else self.op("Transpose", x, order)

    def reduced(self, x: str, letters: str, needed: str) -> tuple[str, str]:
        """With the diagonal of each repeated axis, and summed over those that are not needed."""
        while repeated := next((c for c in letters if letters.count(c) > 1), None):
            axes = [axis for axis, letter in enumerate(letters) if letter == repeated]
            others = [axis for axis in range(len(letters)) if axis not in axes]
            x = self.op("Transpose", x, axes + others)
            cells = self.op("Range", 0, self.op("GatherV2", self.op("Shape", x), 0, 0), 1)
            diagonal = self.op("Tile", self.op("ExpandDims", cells, 1), [1, len(axes)])
            x, letters = self.op("GatherNd", x, diagonal), repeated + letters.replace(repeated, "")
        if summed := [axis for axis, letter in enumerate(letters) if letter not in needed]:
            x = self.op("Sum", x, summed)
        return x, "".join(letter for letter in letters if letter in needed)

    def sizes(self, x: str, letters: str, wanted: str) -> list[int | str]:
        axes = [letters.index(letter) for letter in wanted]
        return [
            size
            if isinstance(size := self._b.shape(x)[axis], int)
            else self.op("GatherV2", self.op("Shape", x), axis, 0)
            for axis in axes
        ]

    def reshaped(self, x: str, groups: Sequence[Sequence[int | str]]) -> str:
        """Each axis of the result is as long as the product of a group of sizes."""
        sizes: list[int | str] = []
        for group in groups:
            fixed_part: int = math.prod(n for n in group if isinstance(n, int))
            size: int | str = fixed_part
            for free in (n for n in group if isinstance(n, str)):
                size = free if size == 1 else self.op("Mul", size, free)
            sizes.append(size)
        fixed = all(isinstance(size, int) for size in sizes)
        return self.op("Reshape", x, np.array(sizes, "int32") if fixed else self.op("Pack", *sizes))

    def stacked(self, x: str, letters: str, stack: str, rows: str, columns: str) -> str:
        x, letters = self.ordered(x, letters, stack + rows + columns), stack + rows + columns
        if len(rows) == len(columns) == 1:
            return x
        return self.reshaped(x, [self.sizes(x, letters, axes) for axes in (*stack, rows, columns)])

    def product(self, a: str, ours: str, b: str, theirs: str, needed: str) -> tuple[str, str]:
        stack = "".join(c for c in ours if c in theirs and c in needed)
        inner = "".join(c for c in ours if c in theirs and c not in needed)
        rows = "".join(c for c in ours if c not in theirs)
        columns = "".join(c for c in theirs if c not in ours)
        left = self.stacked(a, ours, stack, rows, inner)
        y = self.op("BatchMatMulV2", left, self.stacked(b, theirs, stack, inner, columns))
        if not len(rows) == len(columns) == 1:
            sizes = self.sizes(y, stack, stack) + self.sizes(a, ours, rows)
            y = self.reshaped(y, [[size] for size in sizes + self.sizes(b, theirs, columns)])
        return y, stack + rows + columns


def _decompose(b: Builder, call: Call) -> str:
    (terms, result, _), build = _equation(call), _Products(b, call.node.name)
    y, letters = build.reduced(call.node.inputs[0], terms[0], result + "".join(terms[1:]))
    for index in range(1, len(terms)):
        needed = result + "".join(terms[index + 1 :])
        factor = build.reduced(call.node.inputs[index], terms[index], letters + needed)
        y, letters = build.product(y, letters, *factor, needed)
    y = build.ordered(y, letters, result)
    return build.op("Identity", y) if y == call.node.inputs[0] else y


define(
    "Einsum",
    _einsum_type,
    _einsum,
    arity=(1, None),
    attrs={"equation": REQUIRED},
    data=slice(None),
    reach=_reach,
    multiply_adds=_multiply_adds,
    decompose=_decompose,
)
