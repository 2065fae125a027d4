"""All cells of a tensor at once, at all sizes: each index is a variable with a range."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from convlab.cells.inequalities import contradictory
from convlab.core.sizes import (
    Atom,
    Size,
    atoms_in,
    collect,
    product,
    single,
    terms,
    unknown,
    unknowns,
)
from convlab.core.tensors import Array

_MOST_CELLS = 1 << 22  # that are gone through one by one


@dataclass(frozen=True)
class Domain:
    """The values that indices and free sizes can take. Facts and guards are all 0 or more.

    `facts` hold for the free sizes, and `guards` for the indices. `lengths` has the range of each
    index variable, and `lookups` those that stand for an entry of a table. Narrower domains share
    both.
    """

    facts: frozenset[Size] = frozenset()
    guards: tuple[Size, ...] = ()
    lengths: dict[str, Size] = field(default_factory=dict)
    lookups: dict[str, tuple[Array, Sequence[Size]]] = field(default_factory=dict)
    _floors: dict[Atom, Size] = field(default_factory=dict, init=False)  # under these guards only

    def index(self, length: Size) -> Size:
        """A new variable that runs from 0 to below `length`."""
        if length == 1:
            return 0
        key = f"#{len(self.lengths)}"
        self.lengths[key] = length
        return unknown(key)

    def lookup(self, table: Array, cells: Sequence[Size]) -> Size:
        """The entry of a table of integers at these cells."""
        key = f"@{len(self.lookups)}"
        self.lookups[key] = table, cells
        return unknown(key)

    def where(self, guards: Iterable[Size]) -> Domain:
        joined = tuple(dict.fromkeys([*self.guards, *guards]))
        return self if joined == self.guards else replace(self, guards=joined)

    def is_empty(self) -> bool:
        """Whether no cell passes all guards."""
        return any(
            replace(self, guards=self.guards[:at]).implies(-guard - 1)
            for at, guard in reversed(list(enumerate(self.guards)))
        )

    def lies_within(self, regions: Sequence[Sequence[Size]]) -> bool:
        """Whether each cell passes all guards of one of these regions."""
        if not regions:
            return self.is_empty()
        rest = self
        for guard in regions[0]:
            if not rest.implies(guard) and not rest.where([-guard - 1]).lies_within(regions[1:]):
                return False
            rest = rest.where([guard])
        return True

    def implies(self, claim: Size) -> bool:
        """Whether `claim` is 0 or more all over the domain."""
        if isinstance(claim, int):
            return claim >= 0
        if claim in self.guards or claim in self.facts:
            return True
        if contradictory([-claim - 1, *self._bearing_on(claim)]):
            return True
        listed = self.listed([claim])
        return listed is not None and bool((listed[0] >= 0).all())

    def equal(self, a: Size, b: Size) -> bool:
        return a == b or (self.implies(a - b) and self.implies(b - a))

    def _bearing_on(self, claim: Size) -> list[Size]:
        """The guards that share indices with the claim, with their ranges and facts."""
        indices = unknowns(claim) & {*self.lengths, *self.lookups}
        known = [guard for guard in self.guards if unknowns(guard) & indices]
        for key in sorted((indices | unknowns(*known)) & self.lengths.keys()):
            known += [unknown(key), self.lengths[key] - 1 - unknown(key)]
        present = atoms_in(claim, *known)
        return known + [fact for fact in self.facts if atoms_in(fact) <= present]

    def simplified(self, size: Size) -> Size:
        """The size without floors that the ranges decide, as in (row · W + column) // W."""
        if not any(map(self._is_open, atoms_in(size))):
            return size
        return collect(
            (others, factor * times)
            for factors, factor in terms(size)
            for others, times in (
                terms(product(map(self._resolved, factors)))
                if any(map(self._is_open, factors))
                else [(factors, 1)]
            )
        )

    def _is_open(self, atom: Atom) -> bool:
        return atom.function == "floor" and not self.lengths.keys().isdisjoint(
            unknowns(*atom.operands)
        )

    def _resolved(self, atom: Atom) -> Size:
        if not self._is_open(atom):
            return single(atom)
        if atom not in self._floors:
            self._floors[atom] = self._floor(self.simplified(atom.operands[0]), atom.operands[1])
        return self._floors[atom]

    def _floor(self, dividend: Size, divisor: Size) -> Size:
        quotient = _whole_multiples(dividend, divisor)
        rest = dividend - quotient * divisor
        if self.implies(rest) and self.implies(divisor - 1 - rest):
            return quotient
        return dividend // divisor

    def listed(self, sizes: Sequence[Size]) -> list[Array] | None:
        """The values of these sizes cell by cell, or None if the cells are free or too many."""
        keys = sorted(self._variables(sizes))
        lengths = [n for key in keys if isinstance(n := self.lengths.get(key), int)]
        if len(lengths) < len(keys) or math.prod(lengths) > _MOST_CELLS:
            return None
        mesh = dict(zip(keys, np.indices(lengths, sparse=True)))

        def value_of(key: str) -> Array:
            if key in mesh:
                return mesh[key]
            table, cells = self.lookups[key]
            at = (np.clip(values(cell), 0, n - 1) for cell, n in zip(cells, table.shape))
            return np.asarray(table[tuple(at)])

        values, passing = on_arrays(value_of), np.ones(lengths, bool)
        for guard in self.guards:
            if self._variables([guard]) <= mesh.keys():
                passing &= values(guard) >= 0
        return [np.broadcast_to(values(size), lengths)[passing] for size in sizes]

    def _variables(self, sizes: Iterable[Size]) -> set[str]:
        keys = unknowns(*sizes)
        tables = keys & self.lookups.keys()
        return (keys - tables).union(*(self._variables(self.lookups[key][1]) for key in tables))


def on_arrays(value_of: Callable[[str], Array]) -> Callable[[Size], Any]:
    """A function that works sizes out for arrays of the unknowns' values, rounding down."""

    @cache
    def of_atom(atom: Atom) -> Any:
        if not atom.function:
            return value_of(atom.key)
        a, b = map(of_size, atom.operands)
        return np.maximum(a, b) if atom.function == "max" else a // np.where(b, b, 1)

    def of_size(size: Size) -> Any:
        scale = math.lcm(*(factor.denominator for _, factor in terms(size)))
        parts = (int(n * scale) * math.prod(map(of_atom, atoms)) for atoms, n in terms(size))
        return sum(parts) // scale

    return of_size


def _whole_multiples(dividend: Size, divisor: Size) -> Size:
    """The terms of the dividend that the divisor's leading term goes into, divided by that."""
    leading, scale = max(terms(divisor), key=lambda term: len(term[0]))
    quotient: Size = 0
    for factors, factor in terms(dividend):
        times = Fraction(factor, scale)
        if times.denominator == 1 and not Counter(leading) - Counter(factors):
            left = (Counter(factors) - Counter(leading)).elements()
            quotient += int(times) * product(map(single, left))
    return quotient
