"""A model's nodes in nested groups: by name scope, and by structure where names give too few."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from convlab.core.graph import Graph
from convlab.draw.model_map.flow import Flow, name_path
from convlab.draw.model_map.parts import Part
from convlab.draw.model_map.structure import structured

_SMALLEST_SCOPE = 3
_MOST_STRAYS = 2
_DEEPEST_SCOPE = 32


class Row(NamedTuple):
    """A part as the outline lists it. `path` has the labels of the groups down to it."""

    part: Part
    path: tuple[str, ...]
    unfolded: bool

    @property
    def key(self) -> str:
        """It tells a group from all others, and mostly outlasts a rewrite."""
        return "/".join(self.path)


@dataclass(frozen=True, eq=False)
class ModelMap:
    flow: Flow
    parts: Sequence[Part]

    @staticmethod
    def of(graph: Graph) -> "ModelMap":
        flow = Flow.of(graph)
        paths = [name_path(node) for node in flow.nodes]
        return ModelMap(flow, _numbered(_scoped(flow, paths, range(len(paths)), 0)))

    def rows(self, unfolded: Mapping[str, bool] | None = None) -> list[Row]:
        """What is in view. `unfolded` has the user's choices by key; else large groups unfold."""
        chosen, large = unfolded or {}, max(len(self.flow.nodes) // 4, 12)

        def listed(parts: Sequence[Part], above: tuple[str, ...]) -> Iterator[Row]:
            for part in parts:
                row = Row(part, (*above, part.label), False)
                if part.parts and chosen.get(row.key, part.size > large):
                    yield row._replace(unfolded=True)
                    yield from listed(part.parts, row.path)
                else:
                    yield row

        return list(listed(self.parts, ()))

    def groups(self, holding: int | None = None) -> list[Row]:
        """All groups, or those that hold a place, the outermost first."""

        def listed(parts: Sequence[Part], above: tuple[str, ...]) -> Iterator[Row]:
            for part in parts:
                if part.parts and (holding is None or holding in part.places):
                    yield Row(part, (*above, part.label), True)
                    yield from listed(part.parts, (*above, part.label))

        return list(listed(self.parts, ()))


def _scoped(flow: Flow, paths: Sequence[list[str]], places: range, depth: int) -> Sequence[Part]:
    """The parts of a stretch in which the first `depth` scopes are the same."""
    parts: list[Part] = []
    for scope, run in _scope_runs(paths, places, depth):
        if not scope or len(run) < _SMALLEST_SCOPE or depth == _DEEPEST_SCOPE:
            parts += (Part("/".join(paths[at][depth:] or paths[at][-1:]), at, at + 1) for at in run)
            continue
        inner = _scoped(flow, paths, run, depth + 1)
        if len(inner) == 1:  # a group that holds only a group is one with it
            scope += "" if inner[0].inferred else f"/{inner[0].label}"
            inner = inner[0].parts
        parts.append(Part(scope, run.start, run.stop, tuple(inner)))
    return structured(flow, parts)


def _scope_runs(paths: Sequence[list[str]], places: range, depth: int) -> list[tuple[str, range]]:
    """Stretches with one scope at this depth. A node or two of other names do not break one."""
    runs: list[tuple[str, range]] = []
    for scope, members in groupby(places, lambda at: "".join(paths[at][depth : depth + 1])):
        run = list(members)
        start = run[0]
        if len(runs) > 1 and runs[-2][0] == scope and len(runs[-1][1]) <= _MOST_STRAYS:
            start = runs[-2][1].start
            del runs[-2:]
        runs.append((scope, range(start, run[-1] + 1)))
    return runs


def _numbered(parts: Sequence[Part]) -> list[Part]:
    """Groups of one label side by side get numbers."""
    totals = Counter(part.label for part in parts if part.parts)
    seen: Counter[str] = Counter()
    numbered = []
    for part in parts:
        if part.parts:
            label = part.label
            seen[label] += 1
            if totals[label] > 1:
                label += f" {seen[label]}" if label.isalpha() else f" ({seen[label]})"
            part = part._replace(label=label, parts=tuple(_numbered(part.parts)))
        numbered.append(part)
    return numbered
