"""How convlab's objects look in a notebook or on a page, with no kernel and no script."""

from collections.abc import Sequence
from functools import singledispatch
from importlib.resources import files
from typing import Any

import numpy as np

from convlab.cells import Cell, Stage, Taps
from convlab.check import Comparison
from convlab.core.execute import run
from convlab.core.graph import Graph
from convlab.core.tensors import Array, Tensor
from convlab.draw import cards
from convlab.draw.accuracy import accuracy_report
from convlab.draw.diagram import Diagram, step_diagrams
from convlab.draw.follow import KEY, picture
from convlab.draw.markup import Html, columns, h, join, note, table
from convlab.draw.sums import sums
from convlab.draw.sweep_map import sweep_map
from convlab.draw.trail import Trail
from convlab.draw.values import ValueDiff
from convlab.hunting.finding import Finding
from convlab.hunting.result import Hunt
from convlab.hunting.sweeping import Sweep
from convlab.rewrite import Explanation, Fault, Refusal, Step, Trace
from convlab.rewrite.outcomes import groups, rule_counts
from convlab.rules.tflite_converter.report import ChainReport
from convlab.support.text import count
from convlab.targets.target import obstacle_lines

STYLE = (files("convlab.draw") / "style.css").read_text("utf-8")
_MOST_CARDS = _MOST_CELLS = _MOST_STAGES = 12
_MOST_VALUES = 100
_PAGE_STYLE = """
body { max-width: 960px; margin: 24px auto; padding: 0 16px; background: var(--jp-layout-color0) }
@media (prefers-color-scheme: dark) {
  :root { --jp-layout-color0: #111; --jp-ui-font-color0: #eee }
}
"""


@singledispatch
def body(subject: object) -> Html:
    """An object's HTML without the styles. Register further types here."""
    return subject if isinstance(subject, Html) else h("pre", repr(subject))


def to_html(subject: object) -> Html:
    return join(h("style", Html(STYLE)), h("div.cl", body(subject)))


def to_page(subject: object) -> Html:
    """A whole HTML file. A trace has every step in full."""
    content = body(subject)
    if isinstance(subject, Trace):
        steps = (join(h("h2", f"Step {n}"), body(step)) for n, step in enumerate(subject.steps, 1))
        content = join(h("h1", count(len(subject.steps), "rewrite step")), content, steps)
    head = Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width">')
    head = join(head, h("title", "convlab"), h("style", Html(STYLE + _PAGE_STYLE)))
    page = h("html", h("head", head), h("body", h("div.cl", content)), lang="en")
    return join(Html("<!doctype html>"), page)


@body.register
def _diagram(diagram: Diagram) -> Html:
    shown, total = len(diagram.shown), len(diagram.boxes)
    extent = shown < total and note(f"{shown} of {total:,} nodes; explore(graph) reaches them all.")
    return join(h("div.cl-sheet", diagram.svg), extent)


@body.register
def _graph(graph: Graph) -> Html:
    return body(Diagram(graph))


@body.register
def _step(step: Step) -> Html:
    return join(cards.step_card(step), _before_and_after(step))


def _before_and_after(step: Step) -> Html:
    pictures = columns(*zip(("Before", "After"), map(body, step_diagrams(step))))
    return join(cards.LEGEND, pictures, cards.shape_diff(step))


body.register(Refusal, cards.refusal_card)
body.register(Fault, cards.fault_card)
body.register(ChainReport, cards.chain_card)


def _step_row(steps: Sequence[Step], at: range) -> tuple[Any, ...]:
    step, badges = steps[0], dict.fromkeys(cards.verdict_badge(step.check) for step in steps)
    if len(steps) == 1:
        return at.stop, h("b", step.rule), h("code", step.site), step.why, join(badges.keys())
    return (
        f"{at.start + 1}–{at.stop}",
        "housekeeping",
        "",
        rule_counts(steps),
        join(badges.keys()),
    )


@body.register
def _trace(trace: Trace) -> Html:
    left = obstacle_lines(trace.target, trace.obstacles) if trace.target else []
    verdict = bool(left) and cards.card(*(h("p", line) for line in left))
    if not (trace.steps or trace.faults):
        return join(body(trace.start), bool(trace.stopped) and note(trace.stopped), verdict)
    steps, rest = cards.capped(groups(trace.steps))
    rows = (_step_row(trace.steps[at.start : at.stop], at) for at in steps)
    return join(
        map(body, trace.faults[:_MOST_CARDS]),
        bool(steps) and table(("", "rule", "at", "why", "verdict"), rows, "cl-steps"),
        rest,
        note(trace.stopped),
        verdict,
        columns(("Start", body(trace.start)), ("End", body(trace.graph))),
    )


@body.register
def _explanation(explanation: Explanation) -> Html:
    steps, more_steps = cards.capped(explanation.steps)
    refusals, more_refusals = cards.capped(explanation.refusals, _MOST_CARDS)
    rows = ((h("b", step.rule), h("code", step.site), step.why) for step in steps)
    helpful = [(h("b", one.rule), one.gain, one.cost) for one in explanation.suggestions]
    return join(
        map(body, explanation.faults[:_MOST_CARDS]),
        h("h5", "Rewrites that apply"),
        table(("rule", "at", "why"), rows, "cl-steps") if steps else note("None."),
        more_steps,
        bool(helpful) and h("h5", "Opt-in rules that would help"),
        bool(helpful) and table(("rule", "gain", "cost"), helpful, "cl-steps"),
        bool(refusals) and h("h5", "Near misses"),
        map(body, refusals),
        more_refusals,
    )


@body.register
def _taps(taps: Taps) -> Html:
    def cells(stage: Stage) -> str:
        listed = " ".join(str(list(cell)).replace(" ", "") for cell in stage.cells[:_MOST_CELLS])
        return listed + " …" * (len(stage.flat) > _MOST_CELLS)

    rows = (
        (h("code", name), stage.op, len(stage.flat), len(stage.padding), cells(stage))
        for name, stage in taps.stages.items()
    )
    shown, rest = cards.capped(list(rows))
    listing = join(table(("tensor", "op", "cells", "padding", "which"), shown), rest)
    if sum(not stage.constant for stage in taps.stages.values()) > _MOST_STAGES:
        return join(sums(taps), listing, note("With a nearer `stop`, the stages are drawn."))
    drawn = picture(("", Trail(taps.graph, taps.cell, taps.values, taps.stop)))
    return join(drawn, KEY, sums(taps), h("details", h("summary", "The cells"), listing))


@body.register
def _hunt(hunt: Hunt) -> Html:
    tone = {"no fault found": "good", "never applied": "unsure"}.get(hunt.verdict, "bad")
    card = cards.card(cards.badge(tone, hunt.verdict), " ", hunt.summary)
    if hunt.finding is None:
        refusals = [(times, demand) for demand, times in hunt.refusals.items()]
        return join(card, bool(refusals) and table(("refused", "by the condition"), refusals))
    if hunt.step is None:
        return join(card, body(hunt.finding.graph), h("pre", hunt.finding.traceback))
    # The step's own check has other samples, so its figures are left out.
    step, finding = hunt.step, hunt.finding
    rewrite = cards.card(cards.heading(step), h("p", step.why))
    return join(
        card, _values(finding), _wrong_cell(step, finding), rewrite, _before_and_after(step)
    )


@body.register
def _sweep(found: Sweep) -> Html:
    return sweep_map(found)


def _values(finding: Finding) -> Html:
    def spelled(array: Array) -> str:
        numbers: Any = {"float_kind": lambda value: f"{value:z.7g}"}
        return np.array2string(
            array.squeeze(), 200, separator=", ", formatter=numbers, threshold=_MOST_VALUES
        )

    rows = (
        (
            h("code", name),
            str(Tensor.of(x, finding.graph.type(name).quant).type),
            h("code", spelled(x)),
        )
        for name, x in finding.values.items()
    )
    return table(("given", "type", "values"), rows)


def _wrong_cell(step: Step, finding: Finding) -> Html | None:
    if finding.tensor is None or finding.cell is None:
        return None
    cell = Cell(finding.tensor, finding.cell)
    trails = [
        (title, Trail(graph, cell, run(graph, finding.inputs, keep_all=True)))
        for title, graph in (("Before", step.before), ("After", step.after))
    ]
    return join(picture(*trails), KEY, columns(*((t, sums(trail.taps)) for t, trail in trails)))


@body.register
def _comparison(comparison: Comparison) -> Html:
    shown = comparison.divergence.tensor if comparison.divergence else comparison.worst
    card = join(cards.card(cards.verdict(comparison)), accuracy_report(comparison))
    if shown is None:
        return card
    first = bool(comparison.divergence and comparison.divergence.channels_first)
    return join(card, h("h5", shown.title), ValueDiff(shown, first, ("First", "Second")).html())
