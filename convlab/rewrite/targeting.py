"""Choosing the steps that bring a graph nearer to running on a target."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from convlab.core.graph import Graph
from convlab.ops.space_to_batch import PAIR_OPS
from convlab.rewrite.driver import attempt
from convlab.rewrite.outcomes import Refusal, Step
from convlab.rewrite.rule import Rule, find_rule
from convlab.targets.target import Obstacle, Target, obstacles_at

# Rules that cost something, and so are applied only at an obstacle. The cheaper ones come first.
_REMEDIES = (
    *("widen-weights", "to-nhwc", "split-groups"),
    *("transposed-as-depth-to-space", "transposed-as-convolution"),
    *("equalize-dilations", "expand-dilation", "fill-dilation"),
    "view-as-reshape",
)


@dataclass(frozen=True)
class Targeting:
    """`asked` are the rules that apply wherever they make nothing worse."""

    target: Target
    asked: Sequence[Rule]

    @property
    def rules(self) -> list[Rule]:
        return list(dict.fromkeys([*self.asked, *map(find_rule, _REMEDIES)]))

    def accepts(self, step: Step) -> bool:
        old, new = self._change(step)
        if any(step.rule in obstacle.remedies for obstacle in old):
            # Another rule may see to what this one brings, but nothing replaces a plain op.
            return not self._dead_ends(step)
        if step.definition not in self.asked:
            return False
        in_pair = any(step.after.node(obstacle.node).op in PAIR_OPS for obstacle in new)
        in_pair |= any(step.before.node(obstacle.node).op in PAIR_OPS for obstacle in old)
        return in_pair or _kinds(new) <= _kinds(old)

    def _change(self, step: Step) -> tuple[list[Obstacle], list[Obstacle]]:
        return self._among(step.before, step.removed), self._among(step.after, step.added)

    def _among(self, graph: Graph, names: Iterable[str]) -> list[Obstacle]:
        nodes = map(graph.node, names)
        return [found for node in nodes for found in obstacles_at(self.target, graph, node)]

    def _dead_ends(self, step: Step) -> list[str]:
        """What a remedy would bring that the target lacks, and that no further remedy helps."""
        old, new = self._change(step)
        if step.rule not in _REMEDIES:
            return []  # a chain is worth recovering in any case
        before = {obstacle.lacking for obstacle in old}
        stuck = (found for found in new if not set(found.remedies) & set(_REMEDIES))
        return list(dict.fromkeys(one.lacking for one in stuck if one.lacking not in before))

    def left(self, graph: Graph) -> tuple[Obstacle, ...]:
        """The graph's obstacles, each with the reason why no rule took it away."""
        return tuple(
            obstacle._replace(why_left=" ".join(self._excuses(graph, obstacle)))
            for obstacle in self.target.obstacles(graph)
        )

    def _excuses(self, graph: Graph, obstacle: Obstacle) -> Iterable[str]:
        for rule in map(find_rule, obstacle.remedies if obstacle.node in graph else ()):
            node = graph.node(obstacle.node)
            outcome = attempt(rule, graph, node) if node.op in rule.at else None
            if isinstance(outcome, Refusal):
                failed = "; ".join(str(one).removeprefix("✗ ") for one in outcome.failed)
                yield f"{rule.name} demands that {failed}."
            elif isinstance(outcome, Step) and (needed := self._dead_ends(outcome)):
                yield f"{rule.name} would need {' and '.join(needed)}."


def _kinds(obstacles: Iterable[Obstacle]) -> set[object]:
    """Obstacles are of one kind if the same rules help, or else if they say the same."""
    return {obstacle.remedies or obstacle.lacking for obstacle in obstacles}
