"""Trying rules: at one site, at all sites, and until none applies."""

import traceback
from collections.abc import Callable, Iterator, Sequence

from convlab.core.fingerprint import fingerprint
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.rewrite.outcomes import Explanation, Fault, Refusal, Step, Trace
from convlab.rewrite.rule import Rule
from convlab.rewrite.site import Refused, Replacement, Site
from convlab.rewrite.splice import splice
from convlab.support.errors import GraphError

SETTLED = "No rule applies any more."
INTERRUPTED = "Interrupted; the steps so far are kept."

_STEPS_PER_NODE = 10
_QUIET_SWEEPS = 4  # real models settle within these, so only later ones are searched for loops


def attempt(
    rule: Rule, graph: Graph, node: Node, force: bool = False
) -> Step | Refusal | Fault | None:
    """Try a rule at a node. None means that it is not relevant there."""
    site = Site(graph, node, force)
    try:
        replacement = rule.function(site)
        if replacement is None:
            if all(condition.holds for condition in site.conditions):
                return None
            raise Refused
        if not isinstance(replacement, Replacement):
            problem = f"it returned a {type(replacement).__name__}, not site.replace(...) or None"
            return Fault(rule, node.name, tuple(site.conditions), problem)
        looked_at = frozenset(site.graph.looked_at)
        spliced = splice(graph, site, replacement)
    except Refused:
        return Refusal(rule, node.name, tuple(site.conditions))
    except Exception as error:
        if not force and not all(condition.holds for condition in site.conditions):
            return Refusal(rule, node.name, tuple(site.conditions))  # it ran on past a failure
        problem = f"it raised {type(error).__name__}: {error}"
        if isinstance(error, GraphError):
            problem = f"it builds an ill-typed graph: {error}"
        return Fault(rule, node.name, tuple(site.conditions), problem, traceback.format_exc())
    return Step(
        rule, node.name, tuple(site.conditions), replacement.why, graph, *spliced, looked_at
    )


def survey(graph: Graph, rules: Sequence[Rule]) -> Explanation:
    """Try every rule at every site of one graph."""
    outcomes = [attempt(rule, graph, node) for rule in rules for node in rule.sites(graph)]
    refusals = [outcome for outcome in outcomes if isinstance(outcome, Refusal)]
    return Explanation(
        graph,
        tuple(outcome for outcome in outcomes if isinstance(outcome, Step)),
        tuple(sorted(refusals, key=lambda refusal: len(refusal.failed))),
        tuple(outcome for outcome in outcomes if isinstance(outcome, Fault)),
    )


def _sweep(
    graph: Graph, rules: Sequence[Rule], check: bool, accepts: Callable[[Step], bool]
) -> Iterator[Step | Fault]:
    """Apply each rule in turn wherever it fits, in execution order."""
    for rule in rules:
        for name in [node.output for node in rule.sites(graph)]:
            if name not in graph or (rule.at and graph.node(name).op not in rule.at):
                continue
            outcome = attempt(rule, graph, graph.node(name))
            if isinstance(outcome, Step):
                if not accepts(outcome):
                    continue
                if check and rule.kind == "exact" and outcome.check.verdict == "different":
                    problem = (
                        f"it changes the result, so it was not applied. {outcome.check.summary}"
                    )
                    outcome = Fault(rule, outcome.site, outcome.conditions, problem, step=outcome)
                else:
                    graph = outcome.after
            if isinstance(outcome, Step | Fault):
                yield outcome


def rewrite_fully(
    graph: Graph,
    rules: Sequence[Rule],
    check: bool = True,
    progress: Callable[[Step], None] | None = None,
    accepts: Callable[[Step], bool] = lambda step: True,
) -> Trace:
    """Sweep until nothing applies. A loop, a bug in a rule or an interrupt loses no step."""
    steps: list[Step] = []
    faults: dict[tuple[str, str], Fault] = {}
    budget, seen = _STEPS_PER_NODE * len(graph.nodes) + 50, set()

    def finish(reason: str) -> Trace:
        return Trace(graph, tuple(steps), reason, tuple(faults.values()))

    try:
        for sweeps in range(budget + 1):
            done = len(steps)
            for outcome in _sweep(steps[-1].after if steps else graph, rules, check, accepts):
                if isinstance(outcome, Fault):
                    faults[outcome.rule, outcome.site] = outcome
                    continue
                steps.append(outcome)
                if progress:
                    progress(outcome)
                if len(steps) >= budget:
                    return finish(f"Stopped after {budget} steps: {_looping(steps[-20:])}.")
            if len(steps) == done:
                break
            if sweeps >= _QUIET_SWEEPS:
                if (state := fingerprint(steps[-1].after)) in seen:
                    return finish(f"Stopped at a graph seen before: {_looping(steps[done:])}.")
                seen.add(state)
    except KeyboardInterrupt:
        return finish(INTERRUPTED)
    return finish(SETTLED)


def _looping(steps: Sequence[Step]) -> str:
    names = list(dict.fromkeys(step.rule for step in steps))
    if len(names) == 1:
        return f"{names[0]} loops, since it applies to its own result"
    return f"{' and '.join(names)} loop with each other"
