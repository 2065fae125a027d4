"""Rewriting graphs by rule name: optimize, explain and apply."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeAlias

from convlab.core.graph import Graph
from convlab.rewrite.advice import suggestions
from convlab.rewrite.driver import attempt, rewrite_fully, survey
from convlab.rewrite.outcomes import Explanation, Refusal, Step, Trace
from convlab.rewrite.rule import DEFAULT_RULES, RULES, TAKEN_BACK_BY, Rule, find_rule
from convlab.rewrite.targeting import Targeting
from convlab.support.errors import RuleError
from convlab.targets import Target, find_target

RuleChoice: TypeAlias = str | Rule | Iterable[str | Rule]


def list_rules() -> list[Rule]:
    """Every rule: the default ones in their order, the other built-in ones, then the user's."""
    others = [rule for name, rule in RULES.items() if name not in DEFAULT_RULES]
    return [*map(find_rule, DEFAULT_RULES), *sorted(others, key=lambda rule: not rule.built_in)]


def chosen_rules(rules: RuleChoice) -> list[Rule]:
    """Beside other rules, "default" leaves out those that would take their steps back."""
    listed = [rules] if isinstance(rules, str | Rule) else list(rules)
    asked = [find_rule(entry).name for entry in listed if entry != "default"]
    opposed = {name for own in asked for name in TAKEN_BACK_BY.get(own, ())}
    defaults = [name for name in DEFAULT_RULES if name not in opposed]
    names = (name for entry in listed for name in (defaults if entry == "default" else [entry]))
    return [find_rule(name) for name in names]


def optimize(
    graph: Graph,
    rules: RuleChoice | None = None,
    *,
    check: bool = True,
    progress: Callable[[Step], None] | None = None,
    target: Target | str | None = None,
) -> Trace:
    """Apply rules until none fits. None, or the name "default", means the value-preserving ones.

    With `check`, a step of an exact rule that changes the values is left out and listed in
    `trace.faults`. `progress` is called with each step.

    `target` is a `Target`, or "micro", "xnnpack" or "tensorflow". It adds rules where they remove
    something that it cannot run, and holds back those that would bring such a thing.
    """
    chosen = chosen_rules("default" if rules is None else rules)
    if target is None:
        return rewrite_fully(graph, chosen, check, progress)
    aim = Targeting(find_target(target), chosen)
    trace = rewrite_fully(graph, aim.rules, check, progress, aim.accepts)
    return replace(trace, target=aim.target, obstacles=aim.left(trace.graph))


def explain(graph: Graph, rules: RuleChoice | None = None) -> Explanation:
    """What applies where, and why each near miss is refused.

    By default that is asked of the default rules and your own, and `suggestions` names the opt-in
    rules that would help.
    """
    if rules is not None:
        return survey(graph, chosen_rules(rules))
    defaults, own = chosen_rules("default"), (rule for rule in RULES.values() if not rule.built_in)
    found = survey(graph, [*defaults, *own])
    settled = rewrite_fully(graph, defaults, check=False).graph if found.steps else graph
    return replace(found, suggestions=suggestions(settled, defaults))


def apply(graph: Graph, rule: str | Rule, site: str | None = None, *, force: bool = False) -> Step:
    """Apply one rule at the node named `site`, or at the first where it fits.

    `force` applies it in spite of failed conditions, to show what they protect.
    """
    chosen = find_rule(rule)
    nodes = chosen.sites(graph)
    if site is not None and chosen.at:
        nodes = [graph.node(site)]
        if nodes[0].op not in chosen.at:
            ops = " or ".join(chosen.at)
            raise RuleError(f"{chosen.name} applies at {ops}, but {site!r} is a {nodes[0].op}")
    misses = []
    for node in nodes:
        outcome = attempt(chosen, graph, node, force)
        if isinstance(outcome, Step):
            return outcome
        if outcome is not None:
            misses.append(outcome)
    if not misses:
        raise RuleError(
            f"{chosen.name} is not relevant {f'at {site!r}' if site else 'to this graph'}"
        )
    if force:
        reason = misses[0] if isinstance(misses[0], Refusal) else misses[0].problem
        raise RuleError(f"{misses[0].title} cannot be applied even by force: {reason}")
    raise RuleError("\n".join(map(repr, misses[:5])))
