"""Families of graphs: functions that build one graph from a series of small choices."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from convlab.core.builder import Builder
from convlab.core.graph import Graph
from convlab.core.samples import fix_sizes
from convlab.support.errors import ConvlabError, RuleError

T = TypeVar("T")


class Draw:
    """Where a family gets its choices. Each one shrinks toward the low end, or the first option.

    A choice's `name` is that of its parameter in a sweep.
    """

    def __init__(self, source: Callable[[int, int], int], favoured: Sequence[str] = ()) -> None:
        self._source, self._favoured = source, favoured
        self.history: list[int] = []

    def integer(self, low: int, high: int, name: str = "") -> int:
        """A whole number from `low` to `high`, both included."""
        if high < low:
            raise ConvlabError(f"there is no integer from {low} to {high}")
        self.history.append(self._source(low, high))
        return self.history[-1]

    def integers(self, low: int, high: int, count: int, name: str = "") -> list[int]:
        return [self.integer(low, high, name and f"{name}_{at}") for at in range(count)]

    def choice(self, options: Sequence[T], name: str = "") -> T:
        return options[self.integer(0, len(options) - 1)]

    def op(self, ops: Sequence[str]) -> str:
        """One of these ops; more often than not, one at which the hunted rule is tried."""
        favoured = [op for op in ops if op in self._favoured]
        return self.choice(ops if self.flag() or not favoured else favoured)

    def flag(self, one_in: int = 2, name: str = "") -> bool:
        """True about once in so many draws."""
        return self.integer(1, one_in) == one_in


Build: TypeAlias = Callable[[Builder, Draw], str | Sequence[str] | None]


@dataclass(frozen=True)
class Family:
    """`build` returns the graph's outputs. `ops` are those whose rules it is there to try."""

    name: str
    build: Build
    ops: frozenset[str] = frozenset()

    @property
    def description(self) -> str:
        return self.build.__doc__ or ""

    def graph(self, draw: Draw) -> Graph:
        return self.built(Builder(seed=draw.integer(0, 63), weights="integers"), draw)

    def built(self, builder: Builder, draw: Draw) -> Graph:
        outputs = self.build(builder, draw) or ()
        return builder.build(*([outputs] if isinstance(outputs, str) else outputs))

    def samples(self, count: int, seed: int = 0) -> Iterator[Graph]:
        """Graphs from evenly random choices, without the ill-typed ones among `count` attempts."""
        source = random.Random(seed).randint
        for _ in range(count):
            try:
                graph = self.graph(Draw(source))
                fix_sizes(graph)  # its nodes may ask different things of one free size
            except ConvlabError:
                continue
            yield graph


FamilyChoice: TypeAlias = str | Build | Family
FAMILIES: dict[str, Family] = {}


def family_of(wanted: object) -> Family:
    if isinstance(wanted, Family):
        return wanted
    if callable(wanted):
        return Family(getattr(wanted, "__name__", "own family"), wanted)
    if isinstance(wanted, str) and wanted in FAMILIES:
        return FAMILIES[wanted]
    raise RuleError(
        f"expected a function of (builder, draw) or one of {', '.join(FAMILIES)}; found {wanted!r}"
    )


def family(*ops: str) -> Callable[[Build], Build]:
    """Make the decorated function a ready-made family, for rules at these ops."""

    def register(build: Build) -> Build:
        name = build.__name__.replace("_", "-")
        FAMILIES[name] = Family(name, build, frozenset(ops))
        return build

    return register
