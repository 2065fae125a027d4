"""Finding nodes by op or name, in one model or in both of two."""

from convlab.core.graph import Graph
from convlab.draw.markup import Html, h
from convlab.draw.model_map.marks import Marks, match_marks
from convlab.support.errors import ConvlabError
from convlab_widgets.controls import call
from convlab_widgets.places import MARKED, has_map, model_map, sides
from convlab_widgets.registry import action
from convlab_widgets.session import NODE, NodeChoice, Session
from convlab_widgets.settings import Setting

SOUGHT = Setting("sought", "")  # the words of the last search
MATCHES = "search hits"


def matches(graph: Graph, words: str) -> Marks:
    return match_marks(graph, model_map(graph).flow.nodes, words)


@action
def find(session: Session, words: str) -> None:
    """Mark the nodes with these words, and go to the first of them; asked again, to the next."""
    work, words = session.work, words.strip()
    again = words == session[SOUGHT]
    hits = {side: matches(side.graph(work), words).notes for side in sides(work).values()}
    if not words:
        session[SOUGHT] = ""
        for side in hits:
            session[side.found] = ""
        return
    if not any(hits.values()):
        where = "either model" if work.other else "the current graph"
        raise ConvlabError(f"no node of {where} has {words!r} in its op or name")
    session[SOUGHT], session[MARKED] = words, MATCHES
    for side, names in hits.items():
        if places := [side.map(session).flow.places[name] for name in names]:
            side.jump(session, side.following(session, places) if again else places[0])
            card = NodeChoice(side.name, session[side.found])
    if not has_map(work):  # on a map, the pin shows the hit; a card would scroll it out of view
        session[NODE] = card


def search_form(words: str = "") -> Html:
    label = "Find a node"
    field = h("input.cl-search", type="search", value=words, placeholder=label, aria_label=label)
    return h("form", field, data_submit=call(find))
