"""The data that the graphs run on."""

from collections.abc import Hashable

from convlab.check.difference import real_values as dequantized
from convlab.core.execute import checked_feeds, run
from convlab.core.graph import Graph
from convlab.core.tensors import Array
from convlab.draw.markup import Html, h
from convlab.formats.arrays import load_inputs
from convlab_widgets.controls import (
    call,
    labelled,
    row,
    select,
    spinner,
    text_form,
    typed_path,
)
from convlab_widgets.registry import action
from convlab_widgets.session import DATA, OWN_DATA, SEED, Session

KIND_NAMES = {"integers": "small integers", "random": "seeded random", "ramp": "a ramp"}
_KINDS = KIND_NAMES | {"impulse": "an impulse", OWN_DATA: OWN_DATA}


def _computed(session: Session, graph: Graph, tensor: str, _data: Hashable) -> Array:
    stored = run(graph, session.feeds(graph), outputs=[tensor])[tensor]
    return dequantized(stored, graph.type(tensor).quant)


def real_values(session: Session, graph: Graph, tensor: str) -> Array:
    """A tensor's value on the chosen data, dequantized."""
    return session.cached(_computed, session, graph, tensor, session.data_key)


@action
def open_inputs(session: Session, typed: str) -> None:
    graph = session.work.start
    session.use_inputs(checked_feeds(graph, load_inputs(typed_path(typed), graph.inputs)))


def array_form() -> Html:
    return text_form("Array file", "Use", call(open_inputs), hint="Path of a .npy or .npz file")


def data_chooser(session: Session) -> Html:
    seed = spinner("seed", session[SEED], SEED.set_by_field, min=0)
    return row(
        labelled("data", select("data", _KINDS, session.data, DATA.set_by_field)),
        session.data in ("integers", "random") and labelled("seed", seed),
        session.data == OWN_DATA and array_form(),
        session.data == OWN_DATA
        and session.inputs is None
        and h("span.cl-note", "Random data stands in until you give one."),
    )
