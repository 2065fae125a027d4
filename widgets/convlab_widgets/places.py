"""Where the user is in a model, and which of its groups are unfolded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from convlab.core.graph import Graph
from convlab.draw.model_map.groups import ModelMap, Row
from convlab_widgets.registry import action
from convlab_widgets.session import NODE, VIEW, NodeChoice, Session
from convlab_widgets.settings import Lasts, Setting
from convlab_widgets.work import Work

_MOST_WITHOUT_MAP = 30  # nodes, constants included

MARKED = Setting("marked", "")  # the name of what the map marks

model_map = lru_cache(maxsize=4)(ModelMap.of)


def is_large(graph: Graph) -> bool:
    return len(graph.nodes) > _MOST_WITHOUT_MAP


def has_map(work: Work) -> bool:
    return is_large(work.start) or is_large(work.graph)


@dataclass(frozen=True, eq=False)
class Side:
    """A graph that has a map: the current one, or the first of two models.

    `folds` are the user's own choices, and `revealed` the groups that the last jump unfolded.
    """

    name: str  # as a diagram's side
    found: Setting[str]
    folds: Setting[Mapping[str, bool]]
    revealed: Setting[Mapping[str, bool]]

    @staticmethod
    def named(name: str) -> "Side":
        found = Setting(f"found {name}", "", Lasts.STEP)
        return Side(name, found, Setting(f"folds {name}", {}), Setting(f"revealed {name}", {}))

    def graph(self, work: Work) -> Graph:
        return work.graph if self is CURRENT else work.start

    def map(self, session: Session) -> ModelMap:
        return model_map(self.graph(session.work))

    def focus(self, session: Session) -> tuple[str, ...]:
        """The node that the user went to, as a diagram's focus."""
        return (session[self.found],) if session[self.found] else ()

    def here(self, session: Session) -> int | None:
        """The place of the open card, or else of the last jump, or else of the last step."""
        card, step = session[NODE], session.work.step
        names = [card.name] if card and side_of(session.work, card.side) is self else []
        names += self.focus(session)
        if step:
            heirs = (step.after.node(n).name for n in step.replaced.values() if n in step.after)
            names += [*heirs, *step.added]
        places = self.map(session).flow.places
        return next((places[name] for name in names if name in places), None)

    def following(self, session: Session, stops: Sequence[int]) -> int:
        """The stop after the one where the user is, or else the first."""
        here = self.here(session)
        return stops[(stops.index(here) + 1) % len(stops) if here in stops else 0]

    def rows(self, session: Session) -> list[Row]:
        return self.map(session).rows({**session[self.revealed], **session[self.folds]})

    def go(self, session: Session, place: int) -> None:
        """An open card goes along."""
        nodes = self.map(session).flow.nodes
        session[self.found] = name = nodes[min(max(place, 0), len(nodes) - 1)].name
        if session[NODE]:
            session[NODE] = NodeChoice(self.name, name)

    def jump(self, session: Session, place: int) -> None:
        """Go there, and unfold the groups around it in place of those around the last jump."""
        self.go(session, place)
        around = {group.key: True for group in self.map(session).groups(holding=place)}
        session[self.revealed] = around
        session[self.folds] = {k: v for k, v in session[self.folds].items() if k not in around}


FIRST, CURRENT = Side.named("before"), Side.named("after")


def sides(work: Work) -> dict[str, Side]:
    """By title."""
    return {"First": FIRST, "Second": CURRENT} if work.other else {"": CURRENT}


def side_of(work: Work, name: str) -> Side:
    """All graphs of one timeline share the current one's map."""
    return FIRST if work.other and name != CURRENT.name else CURRENT


@action
def go_to(session: Session, side: str, place: int, diagram_in_view: bool = True) -> None:
    side_of(session.work, side).jump(session, place)
    if not diagram_in_view:
        session[VIEW] = "whole_model"


@action
def go_by(session: Session, name: str, distance: int, diagram_in_view: bool) -> None:
    here = side_of(session.work, name).here(session)
    go_to(session, name, 0 if here is None else here + distance, diagram_in_view)


@action
def choose_row(session: Session, name: str, place: int) -> None:
    """Go to a node of the outline, or open its card if the user is there already."""
    side = side_of(session.work, name)
    again = side.here(session) == place
    side.go(session, place)
    if again:
        session[NODE] = NodeChoice(side.name, session[side.found])


@action
def fold(session: Session, name: str, key: str, unfold: bool, place: int) -> None:
    side = side_of(session.work, name)
    session[side.folds] = {**session[side.folds], key: unfold}
    if unfold:
        side.go(session, place)


@action
def fold_all(session: Session, unfold: bool) -> None:
    """Folding leaves the groups that are unfolded at first."""
    for side in sides(session.work).values():
        keys = [group.key for group in side.map(session).groups()] if unfold else []
        session[side.folds], session[side.revealed] = dict.fromkeys(keys, True), {}
