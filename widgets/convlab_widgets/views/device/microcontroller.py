"""The memory and the kernels that a microcontroller needs, at the start and now."""

from convlab.core.graph import Graph
from convlab.device.cost import assumed_sizes
from convlab.device.footprint import Footprint, needs
from convlab.draw.markup import Html, h, join, note
from convlab.draw.static import body
from convlab.runtimes import RuntimeUnavailable
from convlab.targets import MICRO
from convlab.targets.target import obstacle_lines
from convlab_widgets.controls import row
from convlab_widgets.session import Session
from convlab_widgets.views.device.placement import rewrite_button


def _verdict(graph: Graph) -> Html:
    heading, *kinds = obstacle_lines(MICRO, MICRO.obstacles(graph))
    return join(note(heading), bool(kinds) and h("ul.cl-note", (h("li", kind) for kind in kinds)))


def microcontroller(session: Session) -> Html:
    work = session.work
    try:
        before, after = (session.cached(needs, graph) for graph in (work.start, work.graph))
        report = body(Footprint(before, after, assumed_sizes(work.graph)))
    except RuntimeUnavailable as error:  # one of the two is no .tflite
        report = note(f"There is no file to measure: {error}")
    return join(
        row(not work.other and rewrite_button(MICRO.name)),
        session.cached(_verdict, work.graph),
        report,
    )
