"""Steps, refusals, faults and verdicts as HTML."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from convlab.check import Comparison
from convlab.core.graph import Graph
from convlab.core.tensors import TensorType, format_shape
from convlab.draw.markup import Html, breakable, h, join, note, sentence, table
from convlab.rewrite import Condition, Fault, Refusal, Rule, Step
from convlab.rules.tflite_converter.report import ChainReport

_TONES = {"identical": "good", "close": "good", "different": "bad", "inconclusive": "unsure"}
_SIGNS = {"good": "✓", "bad": "✗", "unsure": "?"}
_PREDICTIONS = {
    "recovers": ("good", "recovers it"),
    "keeps": ("unsure", "keeps the chain"),
    "fails": ("bad", "fails"),
    "miscompiles": ("bad", "gets it wrong"),
}
_MOST_ROWS = 40

LEGEND = h(
    "span.cl-legend",
    h("span.removed", "− removed"),
    h("span.added", "+ added"),
    h("span.changed", "~ changed"),
)


def badge(tone: str, words: str) -> Html:
    """`tone` is good, bad or unsure."""
    return h(f"span.cl-badge.cl-{tone}", f"{_SIGNS[tone]} {words}")


def card(*children: Any) -> Html:
    return h("div.cl-card.cl-step", *children)


def verdict_sign(comparison: Comparison) -> Html:
    tone = _TONES[comparison.verdict]
    return h(f"span.cl-{tone}", _SIGNS[tone], title=comparison.verdict)


def verdict_badge(comparison: Comparison) -> Html:
    evidence = f", {comparison.evidence}" if comparison.agrees else ""
    return badge(_TONES[comparison.verdict], comparison.verdict + evidence)


def verdict(comparison: Comparison) -> Html:
    reasons = " ".join([sentence(comparison.finding), *comparison.figures, *comparison.notes])
    if comparison.divergence:  # the cause is the news, so it comes first
        cause = comparison.divergence.summary
        return join(h("p", verdict_badge(comparison), " ", cause), note(reasons))
    quiet = "span.cl-note" if comparison.agrees else "span"
    return h("p", verdict_badge(comparison), " ", h(quiet, reasons))


def rule_tags(rule: Rule) -> Html:
    tags = (not rule.built_in and "yours", rule.kind != "exact" and rule.kind)
    return join(h(f"span.cl-tag.cl-{tag}", tag) for tag in tags if tag)


def pointing_at(nodes: Iterable[str]) -> str:
    """The value of a data-nodes attribute, by which the workbench lights nodes up."""
    return json.dumps(list(nodes))


def heading(outcome: Step | Refusal | Fault, *further: Any) -> Html:
    site = bool(outcome.definition.at) and h("span.cl-site", " at ", h("code", outcome.site))
    return h("h4", h("span", outcome.rule, rule_tags(outcome.definition), site), *further)


def chain_card(report: ChainReport, *further: Any) -> Html:
    """What the TFLite converter does with a chain."""
    site = h("span", h("code", report.site))
    return h(
        "div.cl-card",
        h("h4", site, badge(*_PREDICTIONS[report.converter]), *further),
        h("p", report.converter_sentence),
        h("details", h("summary", "Its conditions"), checklist(report.converter_conditions)),
        note(report.sentence),
        data_nodes=pointing_at([report.site]),
    )


def checklist(conditions: Sequence[Condition]) -> Html:
    items = (
        h(
            "li",
            h("span.cl-good", "✓") if condition.holds else h("span.cl-bad", "✗"),
            h(
                "span",
                h("span" if condition.holds else "b", condition.demand),
                bool(condition.found) and h("span.cl-found", f": {condition.found}"),
            ),
            data_nodes=pointing_at(condition.nodes),
        )
        for condition in dict.fromkeys(conditions)
    )
    return h("ul.cl-checklist", items) if conditions else note("This rule has no conditions.")


def step_card(step: Step, *controls: Any) -> Html:
    """The identity, the same with this graph's numbers, and the verdict."""
    identity = step.definition.identity.partition("\n")[0]
    return card(
        heading(step, *controls),
        bool(identity) and h("p.cl-identity", identity),
        h("p", step.why),
        step.forced and join(h("p", "Applied in spite of:"), checklist(step.failed)),
        verdict(step.check),
    )


def refusal_card(refusal: Refusal, *controls: Any) -> Html:
    return h("div.cl-card.cl-refusal", heading(refusal, *controls), checklist(refusal.conditions))


def fault_card(fault: Fault, *controls: Any) -> Html:
    trace = h("details", h("summary", "Traceback"), h("pre", fault.traceback))
    return h(
        "div.cl-card.cl-fault",
        heading(fault, *controls),
        h("p", badge("bad", "bug in the rule"), " ", sentence(fault.problem)),
        bool(fault.traceback) and trace,
    )


def capped(rows: Sequence[Any], most: int = _MOST_ROWS) -> tuple[Sequence[Any], Html]:
    """The first rows, and a note on the others."""
    return rows[:most], note(f"… and {len(rows) - most:,} more.") if rows[most:] else Html()


def _typed(held: TensorType) -> Html:
    quant = held.quant and h("div.cl-note", str(held.quant))
    return h("div.cl-type", f"{held.dtype} {format_shape(held.shape)}", quant)


def shape_diff(step: Step) -> Html:
    """Every tensor that the step removed, added or replaced, with its type on either side."""

    def tensors(graph: Graph, nodes: Sequence[str]) -> list[str]:
        return [name for node in nodes for name in graph.node(node).outputs]

    old, new = tensors(step.before, step.removed), tensors(step.after, step.added)
    heirs = {name: step.replaced.get(name, name) for name in (*old, *step.replaced)}
    heirs = {name: heir for name, heir in heirs.items() if heir in step.after}
    rows: list[tuple[Any, ...]] = []
    for name in sorted(dict.fromkeys([*old, *heirs]), key=lambda n: step.before.tensor(n).constant):
        was = _typed(step.before.type(name))
        if name in heirs:
            now = _typed(step.after.type(heirs[name]))
            label = name if heirs[name] == name else f"{name} → {heirs[name]}"
            rows.append(("=" if now == was else "~", label, was, now))
        else:
            rows.append(("−", name, was, "removed"))
    fresh = (name for name in new if name not in heirs.values())
    rows += [("+", name, "added", _typed(step.after.type(name))) for name in fresh]
    shown, rest = capped(
        [(sign, h("code", breakable(name)), *types) for sign, name, *types in rows]
    )
    return join(table(("", "tensor", "before", "after"), shown), rest)


def code_diff(lines: str) -> Html:
    kinds = {"+": "added", "-": "removed"}
    return h(
        "pre.cl-diff", (h(f"span.{kinds.get(line[:1], '')}", line) for line in lines.splitlines())
    )
