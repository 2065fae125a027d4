"""What trying a rule gives, and what trying many gives. All of it is plain, immutable data."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from convlab.check import Comparison, check_step
from convlab.core.graph import Graph
from convlab.rewrite.rule import HOUSEKEEPING, Rule
from convlab.rewrite.site import Condition
from convlab.support.display import Displayed
from convlab.targets.target import Obstacle, Target, obstacle_lines


@dataclass(frozen=True, eq=False, repr=False)
class Outcome(Displayed):
    definition: Rule
    site: str  # the name of the node at which the rule was tried
    conditions: tuple[Condition, ...]

    @property
    def rule(self) -> str:
        return self.definition.name

    @property
    def failed(self) -> tuple[Condition, ...]:
        return tuple(condition for condition in self.conditions if not condition.holds)

    @property
    def title(self) -> str:
        return f"{self.rule} at {self.site}" if self.definition.at else self.rule


@dataclass(frozen=True, eq=False, repr=False)
class Step(Outcome):
    """One rule applied at one site. `removed` names nodes of `before`, `added` those of `after`.

    A name in both is a changed node. `replaced` pairs old tensors with new ones of equal value.
    """

    why: str
    before: Graph
    after: Graph
    replaced: Mapping[str, str]
    removed: tuple[str, ...]
    added: tuple[str, ...]
    _looked_at: frozenset[str] = frozenset()  # tensors whose nodes the rule asked for

    @property
    def forced(self) -> bool:
        return bool(self.failed)

    @property
    def housekeeping(self) -> bool:
        """Whether it only clears up. Reports and the timeline group such steps."""
        return self.rule in HOUSEKEEPING and not self.forced

    @cached_property
    def node_map(self) -> dict[str, str | None]:
        """For each old node, the new one that stands for it, or None if it is gone."""
        gone = set(self.removed) - set(self.added)
        kept = {node.name: None if node.name in gone else node.name for node in self.before.nodes}
        return kept | {
            self.before.node(old).name: self.after.node(new).name
            for old, new in self.replaced.items()
            if new in self.after
        }

    @cached_property
    def check(self) -> Comparison:
        """Whether the region that the step changed still computes the same."""
        return check_step(
            *(self.before, self.after, self.replaced, self.removed, self.added),
            looked_at=self._looked_at,
            lossy=self.definition.kind == "lossy",
            samples=self.definition.samples,
        )

    def __repr__(self) -> str:
        return f"{self.title}{' (forced)' if self.forced else ''}: {self.why}"


@dataclass(frozen=True, eq=False, repr=False)
class Refusal(Outcome):
    """A near miss: the rule is relevant at the site, but some conditions fail."""

    def __repr__(self) -> str:
        return "\n  ".join([f"{self.title} is refused:", *map(str, self.failed)])


@dataclass(frozen=True, eq=False, repr=False)
class Fault(Outcome):
    """A bug in a rule: it raised, built an ill-typed graph, or changed the values."""

    problem: str
    traceback: str = ""
    step: Step | None = None  # the wrong step, if there is one to look at

    def __repr__(self) -> str:
        return f"{self.title} has a bug: {self.problem}"


def groups(steps: Sequence[Step]) -> list[range]:
    """The positions of the steps: each on its own, but housekeeping in a row together."""
    runs = itertools.groupby(range(len(steps)), lambda at: -1 if steps[at].housekeeping else at)
    return [range(run[0], run[-1] + 1) for run in (list(found) for _, found in runs)]


def rule_counts(steps: Sequence[Step]) -> str:
    return ", ".join(f"{n} {rule}" for rule, n in Counter(step.rule for step in steps).items())


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Displayed):
    """The steps that lead from `start` to `graph`, and why there are no more.

    With a `target`, `obstacles` are what it still cannot run.
    """

    start: Graph
    steps: tuple[Step, ...] = ()
    stopped: str = ""
    faults: tuple[Fault, ...] = field(default=())
    target: Target | None = None
    obstacles: tuple[Obstacle, ...] = ()

    @property
    def graph(self) -> Graph:
        return self.steps[-1].after if self.steps else self.start

    def __repr__(self) -> str:
        lines = []
        for run in groups(self.steps):
            first, *others = steps = self.steps[run.start : run.stop]
            grouped = f"{run.start + 1}–{run.stop}. Housekeeping: {rule_counts(steps)}."
            lines.append(grouped if others else f"{run.stop}. {first}")
        left = obstacle_lines(self.target, self.obstacles) if self.target else []
        return "\n".join([*lines, *map(repr, self.faults), self.stopped, *left]).strip()


@dataclass(frozen=True)
class Suggestion:
    """An opt-in rule that would help, once the default ones have settled."""

    rule: str
    gain: str
    cost: str

    def __str__(self) -> str:
        return f"{self.rule} would help, if you ask for it. Gain: {self.gain}. Cost: {self.cost}."


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Displayed):
    """What applies where in a graph, and the near misses, nearest first."""

    graph: Graph
    steps: tuple[Step, ...]
    refusals: tuple[Refusal, ...]
    faults: tuple[Fault, ...]
    suggestions: tuple[Suggestion, ...] = ()

    def __repr__(self) -> str:
        outcomes = (*self.steps, *self.refusals, *self.faults, *self.suggestions)
        return "\n".join(map(str, outcomes)) or "No rule is relevant to this graph."
