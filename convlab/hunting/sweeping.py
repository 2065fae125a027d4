"""Trying a rule on every graph of a family."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from convlab.core.builder import Builder
from convlab.core.graph import Graph
from convlab.hunting.cases import (
    OUTCOMES,
    WRONG,
    Case,
    View,
    gravest,
    label,
    labels,
    telling_view,
    where,
)
from convlab.hunting.choices import Draw, Family, FamilyChoice, family_of
from convlab.hunting.enumeration import Path, Ranges, every_graph, probe
from convlab.hunting.finding import finding_of, legible
from convlab.hunting.result import Hunt
from convlab.rewrite import Explanation, Fault, Rule, Step, find_rule, survey
from convlab.support.display import Displayed
from convlab.support.errors import ConvlabError, RuleError
from convlab.support.progress import progress_line
from convlab.support.text import count

_MOST_CHOICES = 200_000  # combinations, the ill-typed ones included
_PROBES = 100
_USUAL_CHAIN = {"kernel": "3", "block": "2", "stride": "1", "crop_front": "0", "crop_back": "0"}
_KINDS = dict(zip(("values", "type", "error"), WRONG))


def one_axis_chains(b: Builder, draw: Draw) -> str:
    """A convolution in a pair, along the width of an image that is one cell high."""
    paddings = draw.integer(0, 6, "pad_front"), draw.integer(0, 6, "pad_back")
    crops = draw.integer(0, 2, "crop_front"), draw.integer(0, 2, "crop_back")
    kernel, block = draw.integer(1, 3, "kernel"), draw.integer(2, 3, "block")
    stride, length = draw.integer(1, 2, "stride"), draw.integer(4, 8, "length")
    if not all(isinstance(n, int) for n in (*paddings, *crops, kernel, block, stride, length)):
        raise ConvlabError("expected whole numbers")
    if block < 1 or (length + sum(paddings)) % block:
        raise ConvlabError("the block does not divide the padded length")
    y = b.space_to_batch(b.input((1, 1, length, 1)), (1, block), [(0, 0), paddings])
    y = b.conv(y, kernel=(1, kernel), stride=(1, stride))
    y = b.batch_to_space(y, (1, block), [(0, 0), crops], "y")
    if 0 in b.shape(y):
        raise ConvlabError("the crops leave nothing")
    return y


def _outcome(graph: Graph, outcome: Step | Fault) -> str:
    if isinstance(outcome, Step):
        shapes = [[g.type(y).static_shape for g in (graph, outcome.after)] for y in graph.outputs]
        if any(None not in pair and pair[0] != pair[1] for pair in shapes):
            return "wrong shape"  # any input is a witness, so none need be run
        if outcome.check.verdict != "different":
            return "right" if outcome.check.agrees else "inconclusive"
    finding = finding_of(graph, outcome)
    assert finding
    return _KINDS[finding.kind]


def _worst(outcomes: Explanation) -> tuple[str, Step | Fault | None]:
    tried: list[Step | Fault] = [*outcomes.steps, *outcomes.faults]
    judged = [(_outcome(outcomes.graph, outcome), outcome) for outcome in tried]
    return min(judged, key=lambda pair: OUTCOMES.index(pair[0]), default=("refused", None))


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Displayed):
    """`tried` graphs, each of them `right`, `refused`, `wrong` or `inconclusive`."""

    definition: Rule
    family: Family
    ranges: Ranges
    cases: Sequence[Case]
    interrupted: bool = False
    chosen_view: View | None = None

    @property
    def rule(self) -> str:
        return self.definition.name

    @property
    def tried(self) -> int:
        return len(self.cases)

    @property
    def right(self) -> int:
        return self._count("right")

    @property
    def refused(self) -> int:
        """Graphs that the rule left alone: a condition failed, or it did not match."""
        return self._count("refused")

    @property
    def wrong(self) -> int:
        """Graphs whose values or shape it changed, or on which it raised."""
        return self._count(*WRONG)

    @property
    def inconclusive(self) -> int:
        return self._count("inconclusive")

    def _count(self, *outcomes: str) -> int:
        return sum(case.outcome in outcomes for case in self.cases)

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        return labels(self.cases)

    @cached_property
    def view(self) -> View:
        varied = [name for name, values in self.labels.items() if values[1:]]
        usual = _USUAL_CHAIN if self.family.build is one_axis_chains else {}
        return self.chosen_view or telling_view(self.cases, varied, usual)

    @property
    def summary(self) -> str:
        counts = f"right on {self.right:,}, refuses {self.refused:,} and is wrong on {self.wrong:,}"
        parts = [f"Of {count(self.tried, 'graph')} ({self.family.name}), {self.rule} is {counts}."]
        if silent := self._count("wrong values"):
            parts.append(f"On {silent:,} of those the shape stays, so only the values show it.")
        if self.inconclusive:
            parts.append(f"On {self.inconclusive:,} the check was inconclusive.")
        if self.refused == self.tried:
            parts.append("It never applied; give it a family in which its pattern occurs.")
        return " ".join(parts + ["The sweep was interrupted."] * self.interrupted)

    def map(self, rows: str, columns: str, /, **fixed: Any) -> "Sweep":
        """The same sweep, shown over these two parameters with others held at one value."""
        if rows == columns or {rows, columns} & fixed.keys():
            raise ConvlabError("expected two different parameters, neither of them held fixed")
        _require_known([rows, columns], list(self.labels))
        self._matching(fixed)
        held = {name: label(value) for name, value in fixed.items()}
        return replace(self, chosen_view=View(rows, columns, held))

    def case(self, **parameters: Any) -> Hunt | Step | Explanation:
        """The worst case with these parameters: a counterexample, a step, or why there is none."""
        path = Path(self.ranges, gravest(self._matching(parameters)).choices)
        graph = path.graph(self.family)
        assert graph
        outcomes = survey(graph, [self.definition])
        _, worst = _worst(outcomes)
        if worst and (finding := finding_of(graph, worst)):
            fired = int(bool(outcomes.steps))
            return Hunt(self.definition, (self.family.name,), 1, fired, 0, {}, legible(finding))
        return worst if isinstance(worst, Step) else outcomes

    def _matching(self, parameters: Mapping[str, Any]) -> list[Case]:
        _require_known(list(parameters), list(self.labels))
        held = {name: label(value) for name, value in parameters.items()}
        if found := where(self.cases, held):
            return found
        raise ConvlabError(f"no graph has {', '.join(f'{k} = {v}' for k, v in held.items())}")

    def __repr__(self) -> str:
        return self.summary


def _require_known(names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise RuleError(f"expected a parameter among {', '.join(known)}; found {name!r}")


def _options(given: Any) -> Sequence[Any]:
    given = given.tolist() if isinstance(given, np.ndarray | np.generic) else given
    if isinstance(given, range):
        return given
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def sweep(rule: str | Rule, family: FamilyChoice | None = None, **ranges: Any) -> Sweep:
    """Try a rule on every graph of a family; by default, on one-axis chains.

    `family` is a function of a `Builder` and a `Draw`, as for `hunt`. A keyword gives a parameter
    another value, or a list or range of values. An interrupt ends it with the graphs so far.
    """
    definition = find_rule(rule)
    graphs = Family("one-axis chains", one_axis_chains) if family is None else family_of(family)
    options = {name: _options(given) for name, given in ranges.items()}
    if empty := [name for name, values in options.items() if not values]:
        raise RuleError(f"expected at least one value for {empty[0]}")
    estimate, names = probe(graphs, options, _PROBES)
    _require_known(list(options), names)
    if estimate > _MOST_CHOICES:
        raise RuleError(
            f"{graphs.name} has about {estimate:.1g} graphs, and a sweep takes {_MOST_CHOICES:,};"
            " narrow it, or let `hunt` sample it"
        )
    cases: list[Case] = []
    problem, wrong, interrupted = None, 0, False
    try:
        with progress_line() as report:
            for path, graph in every_graph(graphs, options):
                if graph is None:
                    problem = path.problem
                    continue
                outcome, _ = _worst(survey(graph, [definition]))
                cases.append(Case(path.parameters, outcome, path.history))
                wrong += outcome in WRONG
                report(f"sweeping: {len(cases):,} graphs so far, {wrong:,} wrong", path.share)
    except KeyboardInterrupt:
        if not cases:
            raise
        interrupted = True
    if not cases:
        raise RuleError(f"the family gave no graph that is well typed; the last: {problem}")
    return Sweep(definition, graphs, options, tuple(cases), interrupted)
