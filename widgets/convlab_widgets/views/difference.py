"""Two models: whether they compute the same, and where they first diverge."""

from collections.abc import Hashable
from functools import partial

from convlab.check import Comparison, TensorDiff, compare
from convlab.core.graph import Graph
from convlab.draw import cards
from convlab.draw.accuracy import accuracy_report
from convlab.draw.diagram import Diagram
from convlab.draw.markup import Html, join, note, shorten
from convlab.draw.planes import is_channels_first
from convlab.draw.values import ValueDiff
from convlab_widgets.controls import row
from convlab_widgets.data import data_chooser
from convlab_widgets.panes import diagrams
from convlab_widgets.places import CURRENT, FIRST
from convlab_widgets.registry import view
from convlab_widgets.session import OWN_DATA, SEED, Session
from convlab_widgets.views.thresholds import THRESHOLDS, threshold_fields
from convlab_widgets.views.values import value_diff


def _compared(session: Session, a: Graph, b: Graph, *_settings: Hashable) -> Comparison:
    data = session.data_set
    if data is None and session.data not in ("random", OWN_DATA):
        data = session.feeds(a)
    return compare(a, b, data, seed=session[SEED], thresholds=session[THRESHOLDS])


def comparison(session: Session) -> Comparison:
    settings = session.data, session[SEED], session[THRESHOLDS]
    return session.cached(_compared, session, session.work.start, session.work.graph, *settings)


def _diff(graph: Graph, tensor: TensorDiff) -> ValueDiff:
    first = tensor.name_a in graph and is_channels_first(graph, tensor.name_a)
    return ValueDiff(tensor, first, ("First", "Second"))


@view("Difference", 0, lambda work: work.other is not None)
def difference(session: Session) -> Html:
    work, result = session.work, comparison(session)
    divergence = result.divergence
    labelled = [("first to diverge", divergence.tensor)] if divergence else []
    labelled += [("output", tensor) for tensor in result.tensors]
    tensors = {
        f"{role}: {shorten(tensor.name_a, 60)}": partial(_diff, work.start, tensor)
        for role, tensor in labelled
    }
    culprits = (divergence.nodes_a, divergence.nodes_b) if divergence else ((), ())
    first = Diagram(work.start, dict.fromkeys(culprits[0], "wrong"), FIRST.focus(session))
    second = Diagram(work.graph, dict.fromkeys(culprits[1], "wrong"), CURRENT.focus(session))
    legend = divergence and note("× marks the nodes between the last agreement and the divergence.")
    return join(
        cards.card(cards.verdict(result)),
        data_chooser(session, whole_set=True),
        result.accuracy and row(threshold_fields(result.accuracy.thresholds)),
        accuracy_report(result),
        value_diff(session, tensors) if tensors else None,
        diagrams(("First", first), ("Second", second), legend=legend),
    )
