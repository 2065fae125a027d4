"""From floats to int8 on the timeline, and into one int8 convolution."""

from functools import partial

from convlab.check.data import by_name
from convlab.check.rounding import quantizes
from convlab.core.conv import CONV_OPS
from convlab.core.graph import Graph
from convlab.device.quantizing import float_nodes, left_in_floats, quantize
from convlab.draw import cards
from convlab.draw.diagram import Diagram
from convlab.draw.markup import Html, breakable, h, join, note, shorten
from convlab.rewrite import Step
from convlab.rewrite.optimizer import apply
from convlab.support.text import number
from convlab_widgets.controls import button, call, row, select, text_form
from convlab_widgets.job import Job
from convlab_widgets.panes import before_and_after, diagrams
from convlab_widgets.registry import action
from convlab_widgets.session import VIEW, Session
from convlab_widgets.timeline import jump, poll
from convlab_widgets.views.cells import CELL, LAST_STEP, SUBJECT
from convlab_widgets.views.device.common import cached_diagram, data_source
from convlab_widgets.views.keep import objections_message, save

_OPEN = "open-int8-conv"
_LISTED = 7  # steps around the current one; each lossy one costs a check


@action
def to_int8(session: Session, stepwise: bool = False) -> None:
    """`stepwise` takes the first step only, and leaves the others ahead on the timeline."""
    # Ramps and small integers would not give ranges that suit any real data.
    data = session.data_set
    run = partial(quantize, samples=None if data is None else by_name(data, session.work.graph))
    session.move(session.work)
    session.job = Job(session.work.graph, run, stepwise)
    poll(session)


@action
def open_conv(session: Session, name: str) -> None:
    if name:
        session.move(session.work.then([apply(session.work.graph, _OPEN, name)]))


@action
def follow_in_integers(session: Session) -> None:
    session[VIEW], session[SUBJECT], session[CELL] = "cells", LAST_STEP, None


def _int8_convs(graph: Graph) -> list[str]:
    return [node.name for node in graph.nodes if node.op in CONV_OPS and node.quant]


def _error(step: Step) -> Html:
    """A lossy step's verdict, with its largest error in quantization steps."""
    errors = [tensor.max_steps for tensor in step.check.tensors if tensor.max_steps is not None]
    size = f" off by {number(max(errors), 2)} q" if errors else f" {step.check.verdict}"
    return h("span.cl-site", cards.verdict_sign(step.check), size)


def _steps(session: Session) -> Html:
    steps, cursor = session.work.steps, session.work.cursor
    first = max(min(cursor - 1 - _LISTED // 2, len(steps) - _LISTED), 0)
    entries = (
        button(
            (
                h("b", h("span.cl-note", f"{at} "), step.rule),
                cards.rule_tags(step.definition),
                bool(step.definition.at) and h("span.cl-site", breakable(shorten(step.site, 28))),
                step.definition.kind == "lossy" and at <= cursor and _error(step),
            ),
            call(jump, at),
            "cl-offer" + ".cl-ahead" * (at > cursor),
            aria_pressed=str(at == cursor).lower(),
        )
        for at, step in enumerate(steps[first : first + _LISTED], first + 1)
    )
    lossy = any(step.definition.kind == "lossy" for step in steps[first:cursor])
    key = lossy and note("q is one quantization step of the result.")
    return h("div.cl-scroll", h("h5", f"Step {cursor} of {len(steps)}"), entries, key)


def _to_int8(session: Session) -> Html:
    busy = session.job is not None
    ways = row(
        h("span.cl-note", "To int8"),
        button("Step by step", call(to_int8, True), disabled=busy),
        button("All at once", call(to_int8), disabled=busy),
    )
    return h("div.cl-row.cl-apart", ways, data_source(session, "Calibrates"))


def _opening(session: Session) -> Html:
    work = session.work
    names = {name: shorten(name, 60) for name in _int8_convs(work.graph)}
    label = "Open an int8 convolution"
    followable = work.step is not None and work.step.rule in ("int8-conv", _OPEN)
    return row(
        bool(names) and select(label, {"": f"{label}…"} | names, "", call(open_conv)),
        followable and button("Follow a cell in integers", call(follow_in_integers)),
    )


def _saving(session: Session) -> Html:
    work = session.work
    opened = [at for at, step in enumerate(work.trace.steps) if step.rule == _OPEN]
    if opened:
        why = "LiteRT has no operators for an opened convolution"
        return button("Close it to save", call(jump, opened[0]), title=why)
    name = f"{work.stem}_int8.tflite"
    return text_form("The int8 model", "Save", call(save), name)


def quantizing(session: Session) -> Html:
    work = session.work
    left, quantized = session.cached(left_in_floats, work.graph), quantizes(work.graph)
    unfinished = not quantized or bool(session.cached(float_nodes, work.graph))
    if work.step:
        card, picture = cards.step_card(work.step), before_and_after(session, work.step)
    else:
        plan = (
            "Chains are recovered and constants folded in floats. Calibration then gives each"
            " tensor a range, and each layer becomes one int8 op. Steps that change values are"
            " marked lossy and judged in quantization steps."
        )
        card = join(unfinished and cards.card(note(plan)))
        picture = diagrams(("Graph", cached_diagram(session, Diagram, work.graph)))
    return join(
        unfinished and _to_int8(session),
        quantized and h("div.cl-row.cl-apart", _opening(session), _saving(session)),
        objections_message(session),
        card,
        h("div.cl-split", _steps(session), picture) if work.steps else picture,
        quantized and note(left),
    )
