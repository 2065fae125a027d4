"""Two models: whether they compute the same, and where they first diverge."""

from collections.abc import Hashable
from functools import partial

from convlab.check import Comparison, TensorDiff, compare
from convlab.core.graph import Graph
from convlab.draw import cards
from convlab.draw.diagram import Diagram
from convlab.draw.markup import Html, join, note, shorten
from convlab.draw.planes import is_channels_first
from convlab.draw.values import ValueDiff
from convlab_widgets.data import data_chooser
from convlab_widgets.panes import diagrams
from convlab_widgets.places import CURRENT, FIRST
from convlab_widgets.registry import view
from convlab_widgets.session import SEED, Session
from convlab_widgets.views.values import value_diff


def _compared(session: Session, a: Graph, b: Graph, _data: Hashable) -> Comparison:
    if session.data == "random":
        return compare(a, b, seed=session[SEED])
    return compare(a, b, session.feeds(a))


def comparison(session: Session) -> Comparison:
    work = session.work
    return session.cached(_compared, session, work.start, work.graph, session.data_key)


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
        value_diff(session, tensors, data_chooser(session)) if tensors else None,
        diagrams(("First", first), ("Second", second), legend=legend),
    )
