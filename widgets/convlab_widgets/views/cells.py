"""Following one output cell back through a chain, and through what it was rewritten to."""

import zlib
from collections.abc import Callable, Hashable
from functools import partial

from convlab.cells import Cell, Taps, taps
from convlab.core.graph import Graph
from convlab.core.tensors import Array
from convlab.draw import cards, follow
from convlab.draw.diagram import Diagram
from convlab.draw.markup import Html, columns, h, join, note, shorten
from convlab.draw.planes import Index, Plane, is_channels_first
from convlab.draw.sums import sums
from convlab.draw.trail import Trail
from convlab.rewrite import Rule, find_rule, survey
from convlab.rewrite.optimizer import optimize
from convlab.support.errors import ConvlabError
from convlab.support.text import count, number
from convlab_widgets.controls import call, labelled, row, select, spinner
from convlab_widgets.data import data_chooser
from convlab_widgets.graph_pairs import GraphPair, region
from convlab_widgets.lecture import with_play_button
from convlab_widgets.panes import downloads
from convlab_widgets.registry import action, one_model, view
from convlab_widgets.session import Session, whole_number
from convlab_widgets.settings import Lasts, Setting

SUBJECT = Setting("subject", "", Lasts.STEP)
OUTPUT = Setting("output", "")
CELL = Setting[Index | None]("cell", None, parse=tuple)
_HOVERED = Setting[Index | None]("hover", None, Lasts.TAB, tuple)
_WHOLE, LAST_STEP = "the whole graph", "the last step"
_SMALL, _DRAWABLE = 12, 40  # nodes


def _rewritten(graph: Graph, rules: tuple[Rule, ...]) -> Graph:
    return optimize(graph, rules, check=False).graph


def _whole(session: Session) -> GraphPair:
    work = session.work
    after = (
        work.graph if work.step else session.cached(_rewritten, work.start, session.built_in_rules)
    )
    return GraphPair.whole(work.start, after)


def _subjects(session: Session) -> dict[str, Callable[[], GraphPair]]:
    """What can be followed, the most telling first."""
    work, size = session.work, len(Diagram(session.work.start).boxes)
    found: dict[str, Callable[[], GraphPair]] = {}
    if any(node.opaque for node in work.start.nodes):
        size = _DRAWABLE + 1  # it cannot run as a whole
    chains = sum(node.op == "SpaceToBatchND" for node in work.start.nodes)
    if size <= _SMALL or (size <= _DRAWABLE and work.loaded is None and chains < 2):
        found[_WHOLE] = partial(_whole, session)
    recovery = find_rule("recover-dilation")
    ahead = session.cached(survey, work.graph, (recovery,)).steps
    taken = [step for step in reversed(work.trace.steps) if step.definition is recovery]
    if work.step and work.step.rule != "tidy":
        found[LAST_STEP] = partial(session.cached, region, work.step)
    for step in (*taken, *ahead) if size > _SMALL else ():
        found[f"the chain at {shorten(step.site, 60)}"] = partial(session.cached, region, step)
    if size <= _DRAWABLE:
        found.setdefault(_WHOLE, partial(_whole, session))
    if not found:
        raise ConvlabError("This graph has no chain. Take a step to follow a cell through it.")
    return found


def _values(session: Session, subject: GraphPair, _data: Hashable) -> list[dict[str, Array]]:
    graph = subject.before
    if graph is session.work.start:
        feeds = session.feeds(graph)
    else:  # a region has inputs of its own
        feeds = session.sample_feeds(subject.after) | session.sample_feeds(graph)
    return subject.run(feeds, _pair(session, subject))


def _pair(session: Session, subject: GraphPair) -> tuple[str, str]:
    return next((p for p in subject.pairs if p[0] == session[OUTPUT]), subject.pairs[0])


class _Following:
    """The subject, data and cell that the session has chosen."""

    def __init__(self, session: Session) -> None:
        self.subjects = _subjects(session)
        self.name = session.chosen(SUBJECT, self.subjects)
        self.subject = subject = self.subjects[self.name]()
        self.pair = _pair(session, subject)
        self.values = session.cached(_values, session, subject, (session.data_key, self.pair))
        shape = self.values[0][self.pair[0]].shape
        if 0 in shape:
            raise ConvlabError(f"{self.pair[0]!r} has no cells")
        self.plane = Plane.of(shape, is_channels_first(subject.before, self.pair[0]))
        self.cell = self.within(session[CELL])

    def within(self, wanted: Index | None) -> Index:
        """The nearest cell that there is; by default, the middle of the first plane."""
        shape, (rows, across) = self.plane.shape, self.plane.size
        if wanted is None or len(wanted) != len(shape):
            return self.plane.cell(self.plane.corner({}), rows // 2, across // 2)
        return tuple(min(max(at, 0), size - 1) for at, size in zip(wanted, shape))

    def sides(self, cell: Index) -> list[tuple[str, Graph, Cell, dict[str, Array]]]:
        """Each graph that has this cell, with its title."""
        before, after, _ = self.subject
        chained = [any(node.op == "SpaceToBatchND" for node in g.nodes) for g in (before, after)]
        titles: tuple[str, ...] = ("Before", "After")
        if chained == [True, False]:
            titles = ("The chain", "Rewritten")
        if after is before:
            titles = ("The graph, which no rule rewrites",)
        return [
            (title, graph, Cell(tensor, cell), values)
            for title, graph, tensor, values in zip(titles, (before, after), self.pair, self.values)
            if values[tensor].ndim == len(cell) and all(map(int.__lt__, cell, values[tensor].shape))
        ]


@action
def pin(session: Session, cell: list[int]) -> None:
    session[CELL], session[_HOVERED] = tuple(cell), None


@action
def pin_axis(session: Session, axis: int, typed: str) -> None:
    cell = list(_Following(session).cell)
    cell[axis] = whole_number(typed)
    pin(session, cell)


@action
def nudge(session: Session, down: int, right: int) -> None:
    following = _Following(session)
    at_row, at_column = following.plane.place(following.cell)
    pin(session, list(following.plane.cell(following.cell, at_row + down, at_column + right)))


def _controls(session: Session, following: _Following) -> Html:
    plane, outputs = following.plane, [old for old, _ in following.subject.pairs]
    names = {axis: name for name, axis in plane.selectors.items()}
    names |= dict(zip(reversed(plane.drawn), ("column", "row")))
    fields = (
        labelled(names[axis], spinner(names[axis], at, call(pin_axis, axis), min=0, max=size - 1))
        for axis, (at, size) in enumerate(zip(following.cell, plane.shape))
        if size > 1
    )
    subjects = select("subject", list(following.subjects), following.name, SUBJECT.set_by_field)
    output = select("output", outputs, following.pair[0], OUTPUT.set_by_field)
    return row(
        len(following.subjects) > 1 and labelled("through", subjects),
        len(outputs) > 1 and labelled("output", output),
        fields,
        data_chooser(session),
    )


def _judgement(found: list[Taps], inputs: tuple[str, ...]) -> Html:
    if len(found) < 2:
        return join(h("b", str(found[0].cell)), f" = {number(found[0].value, 6)}")
    read = [
        {(n, at) for n in inputs if n in t.stages for at in t.stages[n].flat.tolist()}
        for t in found
    ]
    old, new = (number(side.value, 6) for side in found)
    result = f"{old} on both sides" if old == new else f"{old} against {new}"
    said = h("b", shorten(str(found[0].cell), 50)), f" = {result}"
    if any(side.stops for side in found):  # what it reads beyond the trail's end is not known
        return join(said)
    if read[0] == read[1]:
        tag = cards.badge("good", f"the same {count(len(read[0]), 'input cell')}")
    else:
        tag = cards.badge(
            "bad", f"{count(len(read[0] ^ read[1]), 'input cell')} read by one side only"
        )
    return join(said, ", from ", tag)


def _sums(session: Session) -> Html:
    """The arithmetic of the cell under the pointer, or else of the pinned one."""
    following = _Following(session)
    sides = following.sides(following.within(session[_HOVERED] or following.cell))
    found = [taps(graph, *cell, values=values) for _, graph, cell, values in sides]
    lacking = len(sides) < 2 and following.subject.after is not following.subject.before
    return join(
        h("p", _judgement(found, following.subject.before.inputs)),
        lacking
        and note("The rewritten graph has no such cell, since its output has another shape."),
        columns(*((side[0], sums(written)) for side, written in zip(sides, found))),
    )


def _trails(session: Session) -> list[tuple[str, Trail]]:
    following = _Following(session)
    return [(side[0], Trail(*side[1:])) for side in following.sides(following.cell)]


def _picture(session: Session, subject: GraphPair, _choice: Hashable) -> Html:
    trails = _trails(session)
    picture, whole = follow.picture(*trails), all(trail.whole for _, trail in trails)
    how = "Hover over an output cell, or click to pin it." if whole else "Click an output cell."
    return h(
        "figure.cl-figure",
        with_play_button(follow.lesson(trails[0][1]), " ", h("span.cl-note", how)),
        h(
            "div.cl-follow",
            picture,
            data_key=zlib.crc32(picture.encode()),
            tabindex=0,
            aria_label="The arrow keys move the pinned cell",
        ),
        h("figcaption", follow.KEY, h("span.cl-tools", downloads())),
    )


@view("Follow a cell", 30, one_model, footer=_sums)
def cells(session: Session) -> Html:
    following = _Following(session)
    choice = session.data_key, following.pair, following.cell
    return join(
        _controls(session, following), session.cached(_picture, session, following.subject, choice)
    )
