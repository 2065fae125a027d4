"""Which opt-in rules would help a graph. Each is tried, so what it gains and costs is measured."""

import contextlib
from collections.abc import Sequence

import numpy as np

from convlab.core.execute import run
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.samples import sample_inputs
from convlab.formats.files import as_written
from convlab.formats.source_file import source_file
from convlab.relabel.nodes import RELABELLING_OPS
from convlab.rewrite.driver import SETTLED, attempt, rewrite_fully
from convlab.rewrite.outcomes import Step, Suggestion
from convlab.rewrite.rule import DEFAULT_RULES, RULES, TAKEN_BACK_BY, Rule
from convlab.runtimes.operators import count_operators
from convlab.support.errors import ConvlabError
from convlab.support.paths import StrPath
from convlab.support.text import count
from convlab.targets import Target


def suggestions(
    graph: Graph, chosen: Sequence[Rule], path: StrPath | None = None, target: Target | None = None
) -> tuple[Suggestion, ...]:
    """For a graph on which the `chosen` rules have settled.

    A gain must last in a file like `path`, or by default like the one that the graph came from.
    It must not cost an obstacle on the `target`.
    """
    if path is None and (source := source_file(graph)):
        path = f"model{source.suffix}"
    found = []
    for rule in RULES.values():
        opt_in = rule.built_in and rule.name not in DEFAULT_RULES and rule not in chosen
        if opt_in and rule.at and rule.kind != "unsound" and _may_help(rule, graph):
            others = [r for r in chosen if r.name not in TAKEN_BACK_BY.get(rule.name, ())]
            trial = rewrite_fully(graph, [*others, rule], check=False)
            if trial.stopped == SETTLED and _measures(trial.graph) < _measures(graph):
                if target and len(target.obstacles(trial.graph)) > len(target.obstacles(graph)):
                    continue
                with contextlib.suppress(ConvlabError):  # the format cannot hold the result
                    found.append(_weighed(rule, graph, trial.graph, path))
    return tuple(suggestion for suggestion in found if suggestion.gain)


def _working(graph: Graph, nodes: Sequence[Node]) -> list[str]:
    return [n.op for n in nodes if n.op != "Placeholder" and not graph.tensor(n.output).constant]


def _measures(graph: Graph) -> tuple[int, int]:
    ops = _working(graph, graph.nodes)
    return len(ops), ops.count("Transpose")


def _may_help(rule: Rule, graph: Graph) -> bool:
    """Whether its first step adds no work, apart from Transposes that others might cancel."""
    tried = (attempt(rule, graph, node) for node in rule.sites(graph))
    step = next((outcome for outcome in tried if isinstance(outcome, Step)), None)
    if step is None:
        return False
    old, new = (
        _working(side, list(map(side.node, names)))
        for side, names in ((step.before, step.removed), (step.after, step.added))
    )
    free = RELABELLING_OPS if _measures(graph)[1] else ()
    return sum(op not in free for op in new) <= len(old)


def _weighed(rule: Rule, before: Graph, after: Graph, path: StrPath | None) -> Suggestion:
    ops = _measures(before)[0], _measures(after)[0]
    if path:
        before, after = as_written(before, path), as_written(after, path)
        ops = count_operators(before), count_operators(after)
    rows = [
        ("ops", *ops),
        ("Transposes", _measures(before)[1], _measures(after)[1]),
        ("bytes of constants", _stored_bytes(before), _stored_bytes(after)),
    ]
    gain = [f"{what} {old:,} → {new:,}" for what, old, new in rows[:2] if new < old]
    cost = [f"{what} {old:,} → {new:,}" for what, old, new in rows if new > 1.1 * old]
    formats = [{n.attrs.get("data_format") for n in graph.nodes} for graph in (before, after)]
    cost += [f"the runtime needs {name} kernels" for name in formats[1] - formats[0] if name]
    cost += [_error(before, after)] if rule.kind == "lossy" else []
    return Suggestion(rule.name, ", ".join(gain), "; ".join(cost) or "nothing, as it is exact")


def _stored_bytes(graph: Graph) -> int:
    return sum(graph.type(n.output).least_bytes for n in graph.nodes if n.op == "Const")


def _error(before: Graph, after: Graph) -> str:
    """One sample shows roughly how much is at stake. Only real data can say if that matters."""
    try:
        feeds = sample_inputs(before)
        old, new = (
            run(graph, dict(zip(graph.inputs, feeds.values())))[graph.outputs[0]].astype("float64")
            for graph in (before, after)
        )
    except ConvlabError:
        return "the results change"
    error = np.abs(new - old).max(initial=0)
    if not error:
        return "the results can change, though the first output did not on one random input"
    size = f"{error:.2g}"
    if before.type(before.outputs[0]).quant:
        size = count(int(error), "step")
    return f"the results can change; on one random input the first output moves by up to {size}"
