"""The values of a tensor before and after, and their difference."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial

from convlab.check import TensorDiff
from convlab.check.difference import real_values as dequantized
from convlab.core.execute import run
from convlab.core.graph import Graph
from convlab.draw import cards
from convlab.draw.markup import Html, h, join, note, shorten
from convlab.draw.planes import is_channels_first
from convlab.draw.values import ValueDiff
from convlab.rewrite import Step
from convlab.support.errors import GraphError
from convlab_widgets.controls import (
    axis_selectors,
    button,
    call,
    labelled,
    remember,
    row,
    section,
    select,
)
from convlab_widgets.data import data_chooser, real_values
from convlab_widgets.registry import action, one_model, view
from convlab_widgets.session import Session
from convlab_widgets.subjects import changed_pairs, region

_MOST_TENSORS = 30


@action
def show_plane(session: Session, chosen: dict[str, int]) -> None:
    session.ui |= chosen


def value_diff(
    session: Session, tensors: Mapping[str, Callable[[], ValueDiff]], *more: Html
) -> Html:
    """A menu of tensors, selectors for the axes that are not drawn, and the pictures."""
    name = session.ui.get("tensor", "")
    name = name if name in tensors else next(iter(tensors))
    diff = tensors[name]()
    sizes = {label: diff.plane.shape[axis] for label, axis in diff.plane.selectors.items()}
    chosen, selectors = axis_selectors(session, sizes, diff.worst_choice)
    worst = button("Worst element", call(show_plane, diff.worst_choice), disabled=not diff.worst)
    menu = labelled("tensor", select("tensor", list(tensors), name, call(remember, "tensor")))
    return join(row(menu, selectors, worst, more), diff.html(chosen))


def _in_model(session: Session, before: Graph, after: Graph, old: str, new: str) -> ValueDiff:
    arrays = real_values(session, before, old), real_values(session, after, new)
    return ValueDiff(TensorDiff(old, new, *arrays), is_channels_first(before, old))


def _in_region(session: Session, step: Step, _data: Hashable) -> ValueDiff:
    before, after, ((old, new),) = region(step)
    feeds = session.made_up(after) | session.made_up(before)
    a, b = (
        dequantized(run(g, {n: feeds[n] for n in g.inputs})[name], g.type(name).quant)
        for g, name in ((before, old), (after, new))
    )
    return ValueDiff(TensorDiff(old, new, a, b), is_channels_first(before, old))


@view("Values", 40, one_model)
def values(session: Session) -> Html:
    work, step = session.work, session.work.step
    if step is None:
        return note("Take a step, and its values before and after appear here.")
    tensors: dict[str, Callable[[], ValueDiff]] = {}
    for old, new in changed_pairs(step)[:_MOST_TENSORS]:
        across = step.before, step.after, old, new
        tensors[f"{shorten(old, 60)}, across this step"] = partial(_in_model, session, *across)
    for name in work.start.outputs:
        since = work.start, work.graph, name, name
        tensors[f"{shorten(name, 60)}, since the start"] = partial(_in_model, session, *since)
    try:
        shown = value_diff(session, tensors, data_chooser(session))
    except GraphError as error:
        alone = {
            "the step's result": partial(
                session.cached, _in_region, session, step, session.data_key
            )
        }
        why = note(
            f"The model does not run this far, so the step runs alone on made-up data: {error}"
        )
        shown = join(why, value_diff(session, alone))
    return join(
        shown,
        h("p", cards.verdict(step.check)),
        section(session, "Shapes", lambda: cards.shape_diff(step), opened=True),
    )
