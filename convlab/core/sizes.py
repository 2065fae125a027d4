"""Sizes that may be free: polynomials over the unknown dimensions of a graph's inputs.

Every size is kept in one normal form, so `==` proves that two sizes agree for all inputs, and a
size that does not depend on the inputs comes out as a plain int. That is how paddings computed at
run time are shown to exceed their crops by a constant.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import TypeAlias

# A small file can square a size forty times. Beyond these limits, a size is one more unknown.
_MOST_DEGREE, _MOST_TERMS, _MOST_DEPTH = 16, 1024, 64


@dataclass(frozen=True)
class Atom:
    """An unknown, or a "floor" or "max" of `operands`. The key alone identifies it."""

    key: str
    label: str = field(default="?", compare=False)
    function: str = field(default="", compare=False)
    operands: tuple[Size, ...] = field(default=(), compare=False)

    def __hash__(self) -> int:
        return hash(self.key)

    def __lt__(self, other: Atom) -> bool:
        return self.key < other.key

    @cached_property
    def depth(self) -> int:
        inner = (atom for size in self.operands for atoms, _ in terms(size) for atom in atoms)
        return 1 + max((atom.depth for atom in inner), default=0)

    @cached_property
    def degree(self) -> int:
        return max(map(_degree, self.operands), default=1)

    def at(self, known: dict[str, int]) -> int:
        """The value. It is added to `known`, since nested functions share their operands."""
        if self.function and self.key not in known:
            a, b = (_evaluate(operand, known) for operand in self.operands)
            known[self.key] = a // b if self.function == "floor" else max(a, b)
        return known[self.key]


_Factor: TypeAlias = int | Fraction  # nearly all are ints, which are many times as fast
_Term: TypeAlias = tuple[tuple[Atom, ...], _Factor]


@dataclass(frozen=True)
class SymbolicSize:
    """A size that depends on the input. Supports +, -, *, // and % with ints and other sizes."""

    terms: tuple[_Term, ...]

    @cached_property
    def atoms(self) -> frozenset[Atom]:
        own = {atom for atoms, _ in self.terms for atom in atoms}
        inner = [size for atom in own for size in atom.operands]
        return frozenset(own | atoms_in(*inner) if inner else own)

    def __add__(self, other: Size) -> Size:
        if isinstance(other, int):  # the usual case; the constant term stands first
            if not other:
                return self
            atoms, constant = self.terms[0]
            constant, rest = (other, self.terms) if atoms else (constant + other, self.terms[1:])
            return SymbolicSize((((), constant), *rest) if constant else rest)
        return collect([*self.terms, *terms(other)])

    def __mul__(self, other: Size) -> Size:
        if isinstance(other, int) and other:  # the usual case, which keeps the terms' order
            if other == 1:
                return self
            return SymbolicSize(tuple([(atoms, factor * other) for atoms, factor in self.terms]))
        if isinstance(other, SymbolicSize) and (
            _degree(self) + _degree(other) > _MOST_DEGREE
            or len(self.terms) * len(other.terms) > _MOST_TERMS
        ):
            return unknown(_digest("product", self, other))
        return collect(
            (tuple(sorted(atoms + others)), a * b)
            for atoms, a in self.terms
            for others, b in terms(other)
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, divisor: Size) -> Size:
        if isinstance(divisor, SymbolicSize) or divisor <= 0:
            return _function("floor", self, divisor)
        scale = math.lcm(*(factor.denominator for _, factor in self.terms))
        divisor *= scale
        split = [(atoms, *divmod(int(factor * scale), divisor)) for atoms, factor in self.terms]
        whole = collect((atoms, quotient) for atoms, quotient, _ in split)
        common = math.gcd(divisor, *(rest for atoms, _, rest in split if atoms))
        remainder = collect((atoms, rest // common) for atoms, _, rest in split)
        if isinstance(remainder, int):
            return whole
        return whole + _function("floor", remainder, divisor // common)

    def __rfloordiv__(self, dividend: int) -> Size:
        return _function("floor", dividend, self)

    def __mod__(self, divisor: Size) -> Size:
        return self - divisor * (self // divisor)

    def __rmod__(self, dividend: int) -> Size:
        return dividend - self * (dividend // self)

    def __repr__(self) -> str:
        """A short formula such as 4N or T+3, and ? where that would need a floor."""
        if any(atom.label == "?" for atoms, _ in self.terms for atom in atoms):
            return "?"
        scale = math.lcm(*(factor.denominator for _, factor in self.terms))
        text = ""
        for atoms, factor in sorted(self.terms, key=lambda term: not term[0]):
            count = abs(factor * scale)
            text += "+" if factor > 0 else "−"
            text += f"{'' if atoms and count == 1 else count}{''.join(a.label for a in atoms)}"
        text = text.removeprefix("+")
        text = f"({text})" if len(self.terms) > 1 else text
        return text if scale == 1 else f"{text}/{scale}"


Size: TypeAlias = int | SymbolicSize


def terms(size: Size) -> tuple[_Term, ...]:
    return size.terms if isinstance(size, SymbolicSize) else (((), int(size)),)


def collect(listed: Iterable[_Term]) -> Size:
    sums: dict[tuple[Atom, ...], _Factor] = {}
    for atoms, factor in listed:
        sums[atoms] = sums.get(atoms, 0) + factor
    kept = sorted([term for term in sums.items() if term[1]])
    return SymbolicSize(tuple(kept)) if kept and kept[-1][0] else int(sums.get((), 0))


def single(atom: Atom) -> SymbolicSize:
    return SymbolicSize((((atom,), 1),))


def _degree(size: Size) -> int:
    return max(sum(atom.degree for atom in atoms) for atoms, _ in terms(size))


def _digest(name: str, a: Size, b: Size) -> str:
    """A key for a function of two sizes, which is short however deeply the functions nest."""
    spelled = [[([x.key for x in atoms], str(c)) for atoms, c in terms(s)] for s in (a, b)]
    return hashlib.blake2b(repr((name, spelled)).encode(), digest_size=16).hexdigest()


def _function(name: str, a: Size, b: Size) -> SymbolicSize:
    atom = Atom(_digest(name, a, b), function=name, operands=(a, b))
    return single(atom) if atom.depth <= _MOST_DEPTH else unknown(atom.key)


def unknown(key: str, label: str = "?") -> SymbolicSize:
    """The free size identified by `key`, printed as `label`."""
    return single(Atom(key, label))


def larger(a: Size, b: Size) -> Size:
    gap = a - b
    if isinstance(gap, int):
        return a if gap >= 0 else b
    return b + _function("max", gap, 0)


def divide_exactly(size: Size, divisor: int) -> Size:
    """Divide where the op demands divisibility, so that multiplying again restores the size."""
    if isinstance(size, int):
        return size // divisor
    return collect((atoms, Fraction(factor, divisor)) for atoms, factor in size.terms)


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


def atoms_in(*sizes: Size) -> set[Atom]:
    """The unknowns, floors and maxima in these sizes, however deeply they nest."""
    return set().union(*[size.atoms for size in sizes if isinstance(size, SymbolicSize)])


def unknowns(*sizes: Size) -> set[str]:
    """The keys of the unknowns that these sizes depend on."""
    return {atom.key for atom in atoms_in(*sizes) if not atom.function}


def evaluate(size: Size, binding: Mapping[str, int]) -> int:
    """The size for given unknowns. ArithmeticError if they break a demand of divisibility."""
    return _evaluate(size, dict(binding))


def _evaluate(size: Size, known: dict[str, int]) -> int:
    total = sum(c * math.prod(a.at(known) for a in atoms) for atoms, c in terms(size))
    if total.denominator != 1:
        raise ArithmeticError(f"{size} is {total}, not a whole number")
    return int(total)
