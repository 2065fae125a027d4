"""Going through every graph of a family, as an odometer goes through every number."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from convlab.core.builder import Builder
from convlab.core.graph import Graph
from convlab.hunting.choices import Draw, Family
from convlab.support.errors import ConvlabError

T = TypeVar("T")
Ranges: TypeAlias = Mapping[str, Sequence[Any]]  # options in place of a parameter's own


class Path(Draw):
    """Takes the options at the places in `start`, and then the first, or else random ones."""

    def __init__(
        self, ranges: Ranges, start: Sequence[int] = (), rng: random.Random | None = None
    ) -> None:
        super().__init__(rng.randint if rng else min)
        self._ranges, self._start = ranges, start
        self.parameters: dict[str, Any] = {}
        self.widths: list[int] = []  # how many options each choice had
        self.problem: ConvlabError | None = None

    def choice(self, options: Sequence[T], name: str = "") -> T:
        depth = len(self.history)
        options = self._ranges.get(name or f"choice_{depth + 1}", options)
        if not isinstance(options, range):  # an option is repeated only to draw it more often
            options = list({repr(option): option for option in options}.values())
        if not options:
            raise ConvlabError("there is nothing to choose from")
        at = self._start[depth] if depth < len(self._start) else self._source(0, len(options) - 1)
        self.history.append(at)
        self.widths.append(len(options))
        if not name or name in self.parameters:
            name = f"{name or 'choice'}_{depth + 1}"
        self.parameters[name] = options[at]
        return options[at]

    def integer(self, low: int, high: int, name: str = "") -> int:
        return self.choice(range(low, high + 1), name)

    def flag(self, one_in: int = 2, name: str = "") -> bool:
        return self.choice([False, True][one_in == 1 :], name)

    def op(self, ops: Sequence[str]) -> str:
        return self.choice(ops, "op")

    def graph(self, family: Family) -> Graph | None:
        """None if these choices make an ill-typed graph, and `problem` then says why."""
        try:
            return family.built(Builder(weights="integers"), self)
        except ConvlabError as error:
            self.problem = error
            return None

    @property
    def share(self) -> float:
        """About how many of all paths come before this one."""
        share = 0.0
        for at, width in zip(reversed(self.history), reversed(self.widths)):
            share = (at + share) / width
        return share


def every_graph(family: Family, ranges: Ranges) -> Iterator[tuple[Path, Graph | None]]:
    start: list[int] = []
    while True:
        path = Path(ranges, start)
        yield path, path.graph(family)
        start = list(path.history)
        while start and start[-1] + 1 >= path.widths[len(start) - 1]:
            start.pop()
        if not start:
            return
        start[-1] += 1


def probe(family: Family, ranges: Ranges, times: int) -> tuple[float, list[str]]:
    """From random paths: Knuth's estimate of how many there are, and the parameters met."""
    rng = random.Random(0)
    paths = [Path(ranges, rng=rng) for _ in range(times)]
    for path in paths:
        path.graph(family)
    names = dict.fromkeys(name for path in paths for name in path.parameters)
    return sum(math.prod(path.widths) for path in paths) / times, list(names)
