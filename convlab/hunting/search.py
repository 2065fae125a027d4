"""The search for a counterexample, and its shrinking. Hypothesis does both."""

import contextlib
import random
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from convlab.core.graph import Graph
from convlab.hunting.choices import FAMILIES, Draw, Family, FamilyChoice, family_of
from convlab.hunting.finding import Finding, finding_of, legible
from convlab.hunting.layers import stacks_for
from convlab.hunting.result import Hunt
from convlab.rewrite import Rule, find_rule, survey
from convlab.support.errors import ConvlabError, RuleError
from convlab.support.progress import Report, progress_line

_FIRST_LOOK = 40  # graphs from each family, to see in which of them the rule is relevant
_MOST_SHRINKS = 600


class _SmallEnough(BaseException):
    """Ends the shrinking. Hypothesis would take an ordinary exception for another failure."""


def _find(condition: Callable[[random.Random], bool], examples: int, seed: int) -> None:
    """Offer choices until the condition holds, then ever simpler ones for which it may."""
    import hypothesis
    from hypothesis import configuration, errors, strategies

    # Flat choices: given nested ones, Hypothesis would spend most examples on near copies.
    sources = strategies.randoms(use_true_random=False)
    settings = hypothesis.settings(
        max_examples=examples,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        verbosity=hypothesis.Verbosity.quiet,
        database=None,
        deadline=None,
    )
    # Hypothesis keeps caches in the working directory unless it is given another home.
    with tempfile.TemporaryDirectory() as home:
        configuration.set_hypothesis_home_dir(home)
        try:
            with contextlib.suppress(errors.NoSuchExample, _SmallEnough):
                hypothesis.find(sources, condition, settings=settings, random=random.Random(seed))
        finally:
            configuration.set_hypothesis_home_dir(None)


class _Search:
    """One rule's record on every graph so far."""

    def __init__(self, rule: Rule, seed: int, shrink: bool, report: Report) -> None:
        self.rule, self.seed, self.shrink, self.report = rule, seed, shrink, report
        self.judged: dict[tuple[Family, tuple[int, ...]], Finding | None] = {}
        self.fired = self.refused = self.inconclusive = 0
        self.interest: Counter[Family] = Counter()
        self.refusals: Counter[str] = Counter()
        self.ill_typed: ConvlabError | None = None

    def _judge(self, family: Family, graph: Graph) -> Finding | None:
        outcomes = survey(graph, [self.rule])
        findings = [finding_of(graph, step) for step in outcomes.steps]
        findings += [finding_of(graph, fault) for fault in outcomes.faults]
        self.interest[family] += 3 if findings else bool(outcomes.refusals)
        if outcomes.steps:
            self.fired += 1
            self.inconclusive += any(s.check.verdict == "inconclusive" for s in outcomes.steps)
        elif outcomes.refusals:
            self.refused += 1
            self.refusals.update(list({c.demand: 0 for r in outcomes.refusals for c in r.failed}))
        return min(filter(None, findings), key=_preference, default=None)

    def _finding(self, family: Family, draw: Draw) -> Finding | None:
        try:
            graph = family.graph(draw)
            key = family, tuple(draw.history)
            if key not in self.judged:
                self.judged[key] = self._judge(family, graph)
        except ConvlabError as error:  # these choices make no graph that runs
            self.ill_typed = error
            return None
        return self.judged[key]

    def run(
        self, family: Family, examples: int, kinds: Collection[str], near: Sequence[int] = ()
    ) -> bool:
        """Shrink the first finding of one of these kinds; return whether the hunt can end."""
        shrinks = offered = 0

        def wanted(source: random.Random) -> bool:
            nonlocal shrinks, offered
            finding = self._finding(family, Draw(_near(near, source), self.rule.at))
            found = finding is not None and finding.kind in kinds
            shrinks += found or shrinks > 0
            if shrinks > (_MOST_SHRINKS if self.shrink else 0):
                raise _SmallEnough
            offered += 1
            doing = "shrinking a fault in" if shrinks else "hunting in"
            share = shrinks / _MOST_SHRINKS if shrinks else offered / examples
            self.report(f"{doing} {family.name}: {len(self.judged)} graphs so far", share)
            return found

        _find(wanted, examples, self.seed)
        return shrinks > 0 and not (self.shrink and self._only_quantized(kinds))

    def _only_quantized(self, kinds: Collection[str]) -> bool:
        """Stored integers are hard to follow by hand, so a case in floats is worth looking for."""
        return all(_is_quantized(f) for f in self.judged.values() if f and f.kind in kinds)

    def through(self, families: list[Family], examples: int) -> None:
        """Look at each family briefly, then share the examples out by where the rule applied."""
        kinds = ["values"] if self.shrink else ["values", "type"]
        brief = min(_FIRST_LOOK, -(-examples // len(families)))
        if families[1:] and any(self.run(family, brief, kinds) for family in families):
            return
        if any(self.judged.values()):
            examples = -(-examples // 3)  # there is a fault already, only not a silent one
        interest = self.interest + Counter(families if self.fired < _FIRST_LOOK else ())
        for family, weight in interest.most_common():
            if self.run(family, -(-examples * weight // interest.total()), kinds):
                return
        kinds_found = {finding.kind for finding in self.judged.values() if finding}
        if self.shrink and kinds_found and "values" not in kinds_found:
            family, _ = self._smallest(["type", "error"])
            self.run(family, 3 * examples, ["type", "error"])
            # Where a fault changes a shape, slightly other sizes often hide it.
            family, choices = self._smallest(["type", "error"])
            self.run(family, examples, ["values"], near=choices)

    def _smallest(self, kinds: Collection[str]) -> tuple[Family, tuple[int, ...]]:
        found = {f: case for case, f in self.judged.items() if f and f.kind in kinds}
        return found[min(found, key=_preference)]


def _near(choices: Sequence[int], source: random.Random) -> Callable[[int, int], int]:
    """A source that repeats most of these choices, and draws the others anew."""
    remaining = iter(choices)

    def choose(low: int, high: int) -> int:
        old = next(remaining, None)
        if old is not None and low <= old <= high and source.randint(0, 4) < 4:
            return old
        return source.randint(low, high)

    return choose


def _is_quantized(finding: Finding) -> bool:
    return any(finding.graph.type(name).quant for name in finding.graph.inputs)


def _preference(finding: Finding) -> tuple[int, bool, int]:
    """A wrong value that nothing else gives away is the more telling counterexample."""
    return ("values", "type", "error").index(finding.kind), _is_quantized(finding), finding.size


def _families(rule: Rule, wanted: FamilyChoice | Iterable[FamilyChoice] | None) -> list[Family]:
    if wanted is None:
        fitting = [each for each in FAMILIES.values() if not rule.at or each.ops & set(rule.at)]
        return [stacks_for(rule), *fitting]  # the smallest graphs first
    if isinstance(wanted, list | tuple) and wanted:
        return [family for entry in wanted for family in _families(rule, entry)]
    return [family_of(wanted)]


def hunt(
    rule: str | Rule,
    family: FamilyChoice | Iterable[FamilyChoice] | None = None,
    *,
    examples: int = 600,
    seed: int = 0,
    shrink: bool = True,
) -> Hunt:
    """Search for a graph on which a rule changes the result or fails, and shrink it.

    `family` is a name, a function of a `Builder` and a `Draw` that returns the outputs, or a list
    of those; by default, every ready-made family with the rule's ops. They share the `examples`.
    Without `shrink`, the search ends at the first changed result. An interrupt ends it with what
    it has found so far.
    """
    if examples < 1:
        raise RuleError(f"expected 1 or more examples, found {examples}")
    interrupted = False
    with progress_line() as report:
        search = _Search(find_rule(rule), seed, shrink, report)
        try:
            search.through(_families(search.rule, family), examples)
        except KeyboardInterrupt:
            if not search.judged:
                raise
            interrupted = True
    if not search.judged:
        raise RuleError(f"the family gave no graph that runs; the last: {search.ill_typed}")
    smallest = min(filter(None, search.judged.values()), key=_preference, default=None)
    return Hunt(
        search.rule,
        tuple(dict.fromkeys(family.name for family, _ in search.judged)),
        len(search.judged),
        search.fired,
        search.refused,
        dict(search.refusals.most_common()),
        smallest and legible(smallest),
        interrupted,
        search.inconclusive,
    )
