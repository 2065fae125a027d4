"""Whether the rewritten graph would train as the old one does."""

from dataclasses import replace
from functools import partial

from convlab.check import TensorDiff
from convlab.check.gradients import compare_gradients
from convlab.core.graph import Graph
from convlab.draw import cards
from convlab.draw.markup import Html, join, note, shorten
from convlab.draw.planes import filter_as_image, is_channels_first
from convlab.draw.values import ValueDiff
from convlab_widgets.controls import labelled, select
from convlab_widgets.session import Session
from convlab_widgets.settings import Setting
from convlab_widgets.views.device.common import float_graph
from convlab_widgets.views.values import value_diff

_SPAN = Setting("span", "")


def _spans(session: Session) -> dict[str, tuple[Graph, Graph]]:
    work = session.work
    if work.other:
        return {"the two models": (work.start, work.other)}
    floats = float_graph(work)
    if work.step and floats is work.graph:
        return {"all steps": (work.start, floats), "the last step": (work.step.before, floats)}
    return {} if floats is work.start else {"the steps in floats": (work.start, floats)}


def _label(graph: Graph, gradient: TensorDiff) -> str:
    name = gradient.name_a.removeprefix("d/")
    return f"{'input' if name in graph.inputs else 'weight'} {shorten(name, 200)}"


def _diff(graph: Graph, gradient: TensorDiff) -> ValueDiff:
    name = gradient.name_a.removeprefix("d/")
    if name in graph.inputs:
        return ValueDiff(gradient, is_channels_first(graph, name))
    a, b = (filter_as_image(side) if side.ndim > 2 else side for side in (gradient.a, gradient.b))
    return ValueDiff(replace(gradient, a=a, b=b, allowed=0.0))


def gradients(session: Session) -> Html:
    spans = _spans(session)
    if not spans:
        return note("Take a step in floats, and the gradients before and after it appear here.")
    span = session.chosen(_SPAN, spans)
    before, after = spans[span]
    result = session.cached(compare_gradients, before, after)
    tensors = {_label(before, tensor): partial(_diff, before, tensor) for tensor in result.tensors}
    menu = select("across", list(spans), span, _SPAN.set_by_field)
    across = join(len(spans) > 1 and labelled("across", menu))
    lossy = after is not session.work.graph
    return join(
        cards.card(
            cards.verdict(result),
            lossy
            and note("Rounding has no useful gradient, so this ends before the first lossy step."),
        ),
        value_diff(session, tensors, across) if tensors else across,
    )
