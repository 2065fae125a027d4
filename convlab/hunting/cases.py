"""How a rule fared on each graph of a sweep, and slices through those records."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

# The gravest first: it stands for a graph with several sites, and a place with several graphs.
WRONG = ("wrong values", "wrong shape", "broken")
OUTCOMES = (*WRONG, "inconclusive", "right", "refused")


class Case(NamedTuple):
    parameters: Mapping[str, Any]
    outcome: str
    choices: Sequence[int]  # by which its graph is built again

    def label(self, parameter: str) -> str:
        """A parameter's value as text, or "" if this graph does not have it."""
        return label(self.parameters[parameter]) if parameter in self.parameters else ""


class View(NamedTuple):
    """The parameters along a map's two axes, and the labels at which others are held."""

    rows: str
    columns: str
    fixed: Mapping[str, str]


def label(value: object) -> str:
    return str(getattr(value, "__name__", value))


def labels(cases: Sequence[Case]) -> dict[str, list[str]]:
    """The values of each parameter: numbers in their order, and others as they were met."""
    met: dict[str, dict[str, Any]] = defaultdict(dict)
    for case in cases:
        for name, value in case.parameters.items():
            met[name][label(value)] = value
    return {
        name: sorted(values, key=lambda k: v if isinstance(v := values[k], int | float) else 0)
        + [""] * any(name not in case.parameters for case in cases)
        for name, values in met.items()
    }


def where(cases: Iterable[Case], fixed: Mapping[str, str]) -> list[Case]:
    for name, value in fixed.items():
        cases = [case for case in cases if case.label(name) == value]
    return list(cases)


def grouped(cases: Iterable[Case], *parameters: str) -> dict[tuple[str, ...], list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        groups[tuple(map(case.label, parameters))].append(case)
    return dict(groups)


def tally(cases: Iterable[Case]) -> dict[str, int]:
    counts = Counter(case.outcome for case in cases)
    return {outcome: counts[outcome] for outcome in OUTCOMES if counts[outcome]}


def gravest(cases: Iterable[Case]) -> Case:
    return min(cases, key=lambda case: OUTCOMES.index(case.outcome))


def telling_view(
    cases: Sequence[Case], parameters: Sequence[str], usual: Mapping[str, str]
) -> View:
    """The first two parameters, with others held where the map then tells most about the outcome.

    Mixed places blur the border between right and wrong. The `usual` values are tried first. No
    slice drops a place or the worst kind of fault.
    """
    rows, columns, *others = [*parameters, *[""] * (2 - len(parameters))]
    fixed: dict[str, str] = {}

    def extent(some: Sequence[Case]) -> tuple[int, str]:
        return len(grouped(some, rows, columns)), gravest(some).outcome

    def information(some: Sequence[Case]) -> float:
        places = grouped(some, rows, columns).values()
        return _entropy(some) - sum(len(place) * _entropy(place) for place in places) / len(some)

    whole = extent(cases)
    for name, value in usual.items() if whole[1] in WRONG else ():
        if name in others and (some := where(cases, {name: value})) and extent(some) == whole:
            fixed[name], cases = value, some
    while True:
        slices = [
            (information(some), name, value, some)
            for name in others
            if name not in fixed
            for (value,), some in grouped(cases, name).items()
            if len(some) < len(cases) and extent(some) == whole
        ]
        best = max(slices, key=lambda one: one[0], default=None)
        if not best or best[0] <= information(cases) + 1e-9:
            return View(rows, columns, fixed)
        _, name, fixed[name], cases = best


def _entropy(cases: Sequence[Case]) -> float:
    return -sum(n / len(cases) * math.log(n / len(cases)) for n in tally(cases).values())
