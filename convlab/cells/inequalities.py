"""Showing that inequalities between sizes have no solution in whole numbers.

This is Fourier–Motzkin elimination. Each product, floor and max counts as one more variable, tied
to the others by its definition. Every row that it derives follows from the given ones, so a
contradiction is always a true one. It may miss some, and then nothing is proved.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TypeAlias

from convlab.core.sizes import Atom, Size, atoms_in, single, terms

# Σ factor · variable + constant ≥ 0. A row's factors are its key, and the constant its value.
_Factors: TypeAlias = tuple[tuple[int, int], ...]
_Rows: TypeAlias = dict[_Factors, int]

_MOST_ROWS = 400
_MOST_CASES = 4  # each max doubles the work


class _Contradiction(Exception):
    pass


def contradictory(facts: Sequence[Size]) -> bool:
    """Whether these sizes cannot all be 0 or more."""
    return _contradictory(tuple(facts))


@lru_cache(maxsize=1024)  # the chains of one model ask the same questions
def _contradictory(facts: tuple[Size, ...]) -> bool:
    functions = sorted(atom for atom in atoms_in(*facts) if atom.function)
    defined = [*facts, *(fact for atom in functions for fact in _definition(atom))]
    maxima = [atom for atom in functions if atom.function == "max"]
    return _in_every_case(defined, maxima[:_MOST_CASES])


def _definition(atom: Atom) -> list[Size]:
    value, (a, b) = single(atom), atom.operands
    if atom.function == "max":
        return [value - a, value - b]
    return [a - b * value, b * value + b - 1 - a] if isinstance(b, int) and b > 0 else []


def _in_every_case(facts: Sequence[Size], maxima: Sequence[Atom]) -> bool:
    """A max is also no more than one of its operands, so try each."""
    if _eliminates(facts):
        return True
    return bool(maxima) and all(
        _in_every_case([*facts, operand - single(maxima[0])], maxima[1:])
        for operand in maxima[0].operands
    )


def _eliminates(facts: Iterable[Size]) -> bool:
    rows: _Rows = {}
    variables: dict[tuple[Atom, ...], int] = {(): 0}
    try:
        for fact in facts:
            scale = math.lcm(*(factor.denominator for _, factor in terms(fact)))
            row = {
                variables.setdefault(product, len(variables)): int(factor * scale)
                for product, factor in terms(fact)
            }
            constant = row.pop(0, 0)
            _add(rows, row, constant)
        while 0 < len(rows) < _MOST_ROWS:
            rows = _without(rows, _easiest(rows))
    except _Contradiction:
        return True
    return False


def _add(rows: _Rows, row: Mapping[int, int], constant: int) -> None:
    common = math.gcd(*row.values())
    if not common:
        if constant < 0:
            raise _Contradiction
        return
    # The variables are whole, so the constant rounds down: 2x − 1 ≥ 0 means x − 1 ≥ 0.
    factors = tuple(sorted((at, factor // common) for at, factor in row.items() if factor))
    rows[factors] = min(constant // common, rows.get(factors, constant // common))


def _easiest(rows: _Rows) -> int:
    """The variable to take out next. With factors of 1 that loses nothing of whole numbers."""
    signs = Counter((at, factor > 0) for factors in rows for at, factor in factors)
    scaled = {(at, factor > 0) for factors in rows for at, factor in factors if abs(factor) > 1}
    return min(
        {at for at, _ in signs},
        key=lambda at: (
            (at, True) in scaled and (at, False) in scaled,
            signs[at, True] * signs[at, False],
            at,
        ),
    )


def _without(rows: _Rows, variable: int) -> _Rows:
    """Each lower bound of the variable must lie below each upper one."""
    kept: _Rows = {}
    lower: list[tuple[dict[int, int], int]] = []
    upper: list[tuple[dict[int, int], int]] = []
    for factors, constant in rows.items():
        row = dict(factors)
        if variable in row:
            (lower if row[variable] > 0 else upper).append((row, constant))
        else:
            kept[factors] = constant
    for low, low_constant in lower:
        for high, high_constant in upper:
            m, n = -high[variable], low[variable]
            row = {at: m * low.get(at, 0) + n * high.get(at, 0) for at in low | high}
            _add(kept, row, m * low_constant + n * high_constant)
    return kept
