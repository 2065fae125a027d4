"""Which layer of the quantized graph is how far from the float graph."""

from collections.abc import Hashable
from dataclasses import replace

from convlab.check import Thresholds
from convlab.check.rounding import quantizes
from convlab.core.graph import Graph
from convlab.device import Numerics, numeric_verify
from convlab.draw import cards
from convlab.draw.accuracy import accuracy_report
from convlab.draw.device import numerics_card, numerics_diagram, numerics_plot, numerics_table
from convlab.draw.markup import Html, h, join, note
from convlab.support.errors import ConvlabError
from convlab_widgets.controls import button, call, labelled, row
from convlab_widgets.panes import diagrams
from convlab_widgets.registry import action
from convlab_widgets.session import Session
from convlab_widgets.settings import Setting
from convlab_widgets.views.device.common import (
    cached_diagram,
    data_source,
    float_graph,
    has_own_data,
)
from convlab_widgets.views.device.quantizing import to_int8
from convlab_widgets.views.thresholds import THRESHOLDS, threshold_fields

_TOLERANCE = Setting[float | None]("tolerance", None)


def _measured(session: Session, floats: Graph, quantized: Graph, *_settings: Hashable) -> Numerics:
    return numeric_verify(floats, quantized, session.data_set, thresholds=session[THRESHOLDS])


def _with_tolerance(report: Numerics, tolerance: float) -> Numerics:
    return replace(report, tolerance=tolerance)


def _graphs(session: Session) -> tuple[Graph, Graph]:
    """The float graph and the quantized one, in whichever order two models were given."""
    first, second = float_graph(session.work), session.work.graph
    return (first, second) if quantizes(second) else (second, first)


def numerics_report(session: Session) -> Numerics:
    settings = has_own_data(session), session[THRESHOLDS]
    return session.cached(_measured, session, *_graphs(session), *settings)


@action
def set_tolerance(session: Session, typed: str) -> None:
    try:
        tolerance = float(typed)
    except ValueError:
        raise ConvlabError(f"expected a number of steps, found {typed!r}") from None
    session[_TOLERANCE] = _with_tolerance(numerics_report(session), tolerance).tolerance


def numerics(session: Session) -> Html:
    floats, quantized = _graphs(session)
    if floats is quantized or not quantizes(quantized):
        both = h("code", "explore(float_model, int8_model)")
        return join(
            note(
                "This needs a float graph and its quantized form: quantize one, or open ", both, "."
            ),
            not (session.work.other or quantizes(quantized))
            and h("p", button("Quantize all at once", call(to_int8))),
        )
    report = numerics_report(session)
    if (tolerance := session[_TOLERANCE]) is not None:
        report = session.cached(_with_tolerance, report, tolerance)
    field = h(
        "input.cl-amount",
        type="number",
        value=f"{report.tolerance:g}",
        min=0,
        step="any",
        aria_label="tolerance",
        data_change=call(set_tolerance),
    )
    side = "after" if quantized is session.work.graph else "start"
    coloured = (
        "Each layer, coloured by its error alone",
        cached_diagram(session, numerics_diagram, report),
    )
    return join(
        h(
            "div.cl-row.cl-apart",
            threshold_fields(session[THRESHOLDS] or Thresholds()),
            data_source(session, "Measured"),
        ),
        cards.card(cards.verdict(report.comparison)),
        accuracy_report(report.comparison),
        h("h5", "Largest error of each layer, in its quantization steps"),
        row(labelled("tolerance", field, h("span", "quantization steps"))),
        numerics_card(report),
        numerics_plot(report),
        h("div.cl-scroll.cl-layers", numerics_table(report)),
        diagrams(coloured, sides=[side]),
    )
