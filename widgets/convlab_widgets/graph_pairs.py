"""Pairs of graphs whose values can be set side by side."""

from collections.abc import Mapping
from typing import NamedTuple

from convlab.check.region import Region, Side
from convlab.core.execute import run
from convlab.core.graph import Graph
from convlab.core.tensors import Array
from convlab.rewrite import Step
from convlab.support.errors import ConvlabError


class GraphPair(NamedTuple):
    """Two graphs over the same inputs, and the tensors of each that should be equal."""

    before: Graph
    after: Graph
    pairs: tuple[tuple[str, str], ...]

    @staticmethod
    def whole(before: Graph, after: Graph) -> "GraphPair":
        return GraphPair(before, after, tuple(zip(before.outputs, after.outputs)))

    def run(self, feeds: Mapping[str, Array], pair: tuple[str, str]) -> list[dict[str, Array]]:
        """For each graph, all the values on the way to its tensor of the pair."""
        return [
            run(
                graph, {name: feeds[name] for name in graph.inputs}, outputs=[tensor], keep_all=True
            )
            for graph, tensor in zip((self.before, self.after), pair)
        ]


def changed_pairs(step: Step) -> tuple[tuple[str, str], ...]:
    """The tensors that a step replaced, constants last."""
    pairs = [(old, new) for old, new in step.replaced.items() if new in step.after]
    return tuple(sorted(pairs, key=lambda pair: step.before.tensor(pair[0]).constant))


def region(step: Step) -> GraphPair:
    """Just what a step changed, so that neither opaque ops nor the model's size are in the way."""
    if pairs := changed_pairs(step)[:1]:
        (old, new), *_ = pairs
        sides = (
            Side(step.before, set(step.removed), [old]),
            Side(step.after, set(step.added), [new]),
        )
        for before, after, _ in Region(*sides).sizing().instances:
            if isinstance(after, Graph):
                return GraphPair(before, after, pairs)
    raise ConvlabError(f"{step.title} leaves no tensor whose cells can be set side by side")
