"""The nearest valid values for a chain that is broken."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from convlab_widgets.chain_editor.building import first_invalid
from convlab_widgets.chain_editor.chain import Chain
from convlab_widgets.chain_editor.layers import KINDS, Field

_MOST_OFFERED = 3
_MOST_TRIED = 150  # for each field


class Fix(NamedTuple):
    """Setting the field `name` of the layer at `place` to `value` mends the broken layer."""

    place: int
    name: str
    value: Any


def _nearby(field: Field, present: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Other values, nearest first: small moves on all axes, any on one, or one value for all."""
    start = tuple(min(max(value, field.least), field.most) for value in present)
    allowed = range(field.least, field.most + 1)
    found = set(itertools.product(*(range(value - 2, value + 3) for value in start)))
    for value in allowed:
        found.add((value,) * len(start))
        found.add(tuple(min(old, value) for old in start))
        found.update((*start[:axis], value, *start[axis + 1 :]) for axis in range(len(start)))
    valid = [values for values in found - {present} if all(v in allowed for v in values)]
    valid.sort(key=lambda values: (sum(abs(a - b) for a, b in zip(values, present)), values))
    return valid[:_MOST_TRIED]


def _mending(chain: Chain, place: int, field: Field, broken: int) -> Iterator[Fix]:
    present = chain.built.stages[place].layer[field.name]
    for values in _nearby(field, present if field.per_axis else (present,)):
        value = values if field.per_axis else values[0]
        still = first_invalid(chain.changed(place, field.name, value).layers)
        if still is None or still > broken:
            yield Fix(place, field.name, value)


def fixes(chain: Chain, edited: tuple[int, str] | None = None) -> list[Fix]:
    """The nearest valid value of the field `edited` last, and of the broken layer's own fields."""
    broken = chain.built.broken
    if broken is None:
        return []
    own = [(broken, field.name) for field in reversed(KINDS[chain.layers[broken].kind].fields)]
    found: list[Fix] = []
    for place, name in dict.fromkeys([edited, *own] if edited else own):
        layer = chain.layers[place]
        field = KINDS[layer.kind].field(name)
        if not field.choices and (layer.unlocked or not field.follows):
            found += itertools.islice(_mending(chain, place, field, broken), 1)
    return found[:_MOST_OFFERED]
