"""The values of a tensor before and after, and their difference."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial

from convlab.check import TensorDiff
from convlab.check.difference import real_values as dequantized
from convlab.core.graph import Graph
from convlab.draw import cards
from convlab.draw.markup import Html, h, join, note, shorten
from convlab.draw.planes import is_channels_first
from convlab.draw.values import ValueDiff
from convlab.rewrite import Step
from convlab.support.errors import GraphError
from convlab_widgets.controls import (
    PLANE,
    axis_selectors,
    button,
    labelled,
    row,
    section,
    select,
)
from convlab_widgets.data import data_chooser, real_values
from convlab_widgets.graph_pairs import changed_pairs, region
from convlab_widgets.registry import one_model, view
from convlab_widgets.session import Session
from convlab_widgets.settings import Lasts, Setting
from convlab_widgets.verdicts import tally

_TENSOR = Setting("tensor", "", Lasts.STEP)
_MOST_TENSORS = 30


def value_diff(
    session: Session, tensors: Mapping[str, Callable[[], ValueDiff]], *more: Html
) -> Html:
    """A menu of tensors, selectors for the axes that are not drawn, and the pictures."""
    name = session.chosen(_TENSOR, tensors)
    diff = tensors[name]()
    sizes = {label: diff.plane.shape[axis] for label, axis in diff.plane.selectors.items()}
    chosen, selectors = axis_selectors(session, sizes, diff.worst_choice)
    worst = button("Worst element", PLANE.set_to(diff.worst_choice), disabled=not diff.worst)
    menu = labelled("tensor", select("tensor", list(tensors), name, _TENSOR.set_by_field))
    return join(row(menu, selectors, worst, more), diff.html(chosen))


def _in_model(session: Session, before: Graph, after: Graph, old: str, new: str) -> ValueDiff:
    arrays = real_values(session, before, old), real_values(session, after, new)
    return ValueDiff(TensorDiff(old, new, *arrays), is_channels_first(before, old))


def _in_region(session: Session, step: Step, _data: Hashable) -> ValueDiff:
    sides = region(step)
    before, after, ((old, new),) = sides
    values = sides.run(session.sample_feeds(after) | session.sample_feeds(before), (old, new))
    a = dequantized(values[0][old], before.type(old).quant)
    b = dequantized(values[1][new], after.type(new).quant)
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
    across_step = set(tensors)
    for name in work.start.outputs:
        since = work.start, work.graph, name, name
        tensors[f"{shorten(name, 60)}, since the start"] = partial(_in_model, session, *since)
    verdict = join(h("h5", "The check of this step"), cards.verdict(step.check))
    try:
        shown = value_diff(session, tensors, data_chooser(session))
        if session.chosen(_TENSOR, tensors) not in across_step:
            checks = h("p", tally(work.trace.steps))
            verdict = join(h("h5", "The checks of all steps since the start"), checks)
    except GraphError as error:
        alone = partial(session.cached, _in_region, session, step, session.data_key)
        why = note(
            f"The model does not run this far, so the step runs alone on made-up data: {error}"
        )
        shown = join(why, value_diff(session, {"the step's result": alone}))
    return join(
        shown,
        verdict,
        section(session, "Shapes", lambda: cards.shape_diff(step), opened=True),
    )
