"""What is marked on the map, and going from one mark or match to the next."""

from collections.abc import Sequence

from convlab.check.rounding import quantizes
from convlab.device import cost
from convlab.draw.model_map import marks
from convlab.draw.model_map.marks import Marks
from convlab.rewrite import survey
from convlab.support.errors import ConvlabError
from convlab_widgets.places import CURRENT, MARKED, Side, go_to, sides
from convlab_widgets.problems import problem
from convlab_widgets.registry import action
from convlab_widgets.search import MATCHES, SOUGHT, matches
from convlab_widgets.session import Session
from convlab_widgets.views.device.numerics import numerics_report
from convlab_widgets.views.difference import comparison
from convlab_widgets.work import Work


def choices(session: Session) -> list[str]:
    """What can be marked now. The first is marked until the user chooses."""
    work = session.work
    one_is_quantized = session.cached(quantizes, work.start) != session.cached(
        quantizes, work.graph
    )
    possible = {
        "first divergence": work.other,
        "chains": True,
        "changed layers": work.step,
        "refusals": True,
        "multiply-adds": True,
        "bytes moved": True,
        "quantization error": one_is_quantized,
        MATCHES: session[SOUGHT],
        "nothing": True,
    }
    return [name for name, offered in possible.items() if offered]


def chosen(session: Session) -> str:
    """Unless the user has chosen, a finished run shows what it changed."""
    if not session[MARKED] and session.work.step and session.work.trace.stopped:
        return "changed layers"
    return session.chosen(MARKED, choices(session))


def _changes(work: Work) -> Marks:
    return marks.change_marks(work.trace)


def marks_of(session: Session, side: Side) -> Marks:
    """If they cannot be had, the summary says why, and the menu stays to choose others."""
    try:
        return _marks(session, side)
    except ConvlabError as error:
        return Marks(f"No marks: {problem(error)}")


def _marks(session: Session, side: Side) -> Marks:
    work = session.work
    graph = side.graph(work)
    match chosen(session):
        case "first divergence":
            return marks.divergence_marks(comparison(session), graph, second=side is CURRENT)
        case "changed layers":
            return session.cached(_changes, work)
        case "chains":
            return session.cached(marks.chain_marks, graph)
        case "refusals":
            return marks.refusal_marks(session.cached(survey, graph, session.offered_rules))
        case "multiply-adds" | "bytes moved" as measure:
            return marks.cost_marks(session.cached(cost, graph), measure)
        case "quantization error" if quantizes(graph):
            return marks.error_marks(numerics_report(session))
        case name if name == MATCHES:
            return session.cached(matches, graph, session[SOUGHT])
    return Marks()


def stops(session: Session, side: Side, marked: Marks) -> Sequence[int]:
    """The places of the marks in order, or of the amounts from the largest down."""
    places = side.map(session).flow.places
    if marked.amounts:
        ranked = sorted(marked.amounts, key=lambda name: -marked.amounts[name])
        return [places[name] for name in ranked if name in places]
    return sorted(places[name] for name in marked.notes if name in places)


@action
def next_mark(session: Session, step: int, diagram_in_view: bool) -> None:
    """On every side that has marks. `step` is 1 or -1, and the last mark leads to the first."""
    for side in sides(session.work).values():
        marked, here = marks_of(session, side), side.here(session)
        if places := stops(session, side, marked)[::step]:
            by_place = here is not None and not marked.amounts
            ahead = [at for at in places if by_place and (at - (here or 0)) * step > 0]
            target = ahead[0] if ahead else side.following(session, places)
            go_to(session, side.name, target, diagram_in_view)
