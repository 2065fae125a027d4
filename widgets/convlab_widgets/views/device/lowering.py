"""The current graph in three dialects of MLIR."""

from convlab.core.graph import Graph
from convlab.draw import cards
from convlab.draw.diagram import Diagram
from convlab.draw.lowering import composites_diagram, mlir_html, shown_part, with_short_names
from convlab.draw.markup import Html, columns, h, join, note
from convlab.formats.containers.mlir import text_diff, write
from convlab.rewrite import Step
from convlab.support.errors import ConvlabError
from convlab_widgets.controls import row
from convlab_widgets.panes import diagrams
from convlab_widgets.session import Session
from convlab_widgets.settings import Setting
from convlab_widgets.views.device.common import cached_diagram, switch

_COMPOSITES = Setting("composites", False)
_ALL_TYPES = Setting("all types", False)
_LAST_STEP = Setting("lowered step", False)
_DIALECTS = {"tf": "tf", "tfl": "tfl", "stablehlo": "StableHLO"}


def _column(subject: Graph | Step, dialect: str, composites: bool, full: bool) -> Html:
    try:
        if isinstance(subject, Graph):
            return mlir_html(write(subject, dialect, composites, elide=True), brief=not full)
        changed = text_diff(subject.before, subject.after, dialect)
    except ConvlabError as error:
        return h("div.cl-message.cl-warning", str(error))
    changed = with_short_names(changed)
    return cards.code_diff(changed) if changed else note("This dialect spells both graphs alike.")


def lowering(session: Session) -> Html:
    work = session.work
    composites, full = session[_COMPOSITES], session[_ALL_TYPES]
    step = work.step if session[_LAST_STEP] else None
    diagram = cached_diagram(session, Diagram, work.graph)
    part = session.cached(shown_part, diagram)
    if composites:
        diagram = session.cached(composites_diagram, diagram, part)
    texts = (
        (title, session.cached(_column, step or part, dialect, composites, full))
        for dialect, title in _DIALECTS.items()
    )
    partial = part is not work.graph and not step
    return join(
        row(
            switch("Composite functions", composites, _COMPOSITES.set_to(not composites)),
            switch("All types", full, _ALL_TYPES.set_to(not full), disabled=bool(step)),
            work.step and switch("Only the last step", bool(step), _LAST_STEP.set_to(not step)),
            partial and h("span.cl-note", "The texts hold the part that the diagram shows."),
        ),
        h("div.cl-dialects", columns(*texts)),
        diagrams(("Each box is a private function" if composites else "Graph", diagram)),
    )
