"""The user's own picture or signal at any node, and what one cell there sees of it."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

from convlab.cells.field import Field, receptive_field
from convlab.core.graph import Graph
from convlab.core.op import role
from convlab.core.reads import Untraceable
from convlab.core.tensors import Array, format_shape
from convlab.draw.diagram import Diagram
from convlab.draw.feature_maps import FieldOnInput, Layout, channel_rows, feature_map
from convlab.draw.labels import op_label
from convlab.draw.markup import Html, captioned, h, join, note, shorten
from convlab.draw.model_map.flow import own_name
from convlab.draw.planes import Index
from convlab.support.errors import ConvlabError
from convlab.support.text import number
from convlab_widgets.controls import button, call, labelled, row, select, spinner
from convlab_widgets.data import data_chooser, real_values
from convlab_widgets.opener import ask_for_data
from convlab_widgets.panes import diagrams
from convlab_widgets.places import CURRENT, is_large
from convlab_widgets.problems import problem
from convlab_widgets.registry import action, one_model, view
from convlab_widgets.session import NODE, VIEW, Session, whole_number
from convlab_widgets.settings import Setting

_CELL = Setting[tuple[Layout, Index] | None]("feature cell", None)  # where it was chosen
_RESULT = Setting("feature result", "")  # of a node that has several
_PAGE = 24  # channels
_THUMBNAIL = 96  # pixels
_MOST_INPUTS = 3


class _Chosen:
    """The node where the user is, its values, and the chosen cell."""

    def __init__(self, session: Session) -> None:
        self.tensor = tensor = _tensor(session)
        self.values = real_values(session, session.work.graph, tensor)
        if not self.values.size:
            raise ConvlabError(f"{tensor!r} has no cells")
        self.layout = Layout.of(session.work.graph, tensor, self.values.shape)
        self.cell = _carried(self.layout, session[_CELL])
        self.planes = self.layout.planes(self.values, self.cell)


def _tensor(session: Session) -> str:
    """At first, a large model shows its first convolution, and a small one its output."""
    graph, here = session.work.graph, CURRENT.here(session)
    nodes = CURRENT.map(session).flow.nodes
    if here is not None:
        return session.chosen(_RESULT, nodes[here].outputs)
    convs = (node.output for node in nodes if role(node) == "conv" and is_large(graph))
    return next(convs, graph.outputs[0])


def _carried(layout: Layout, chosen: tuple[Layout, Index] | None) -> Index:
    """The cell at the same part of the picture as the one chosen at another node."""
    if chosen and chosen[0] == layout:
        return chosen[1]
    spatial = layout.rows, layout.columns
    cell = [size // 2 * (axis in spatial) for axis, size in enumerate(layout.shape)]
    earlier, places = chosen or (layout, tuple(cell))
    for old, new in zip(earlier.drawn, layout.drawn):
        if old is not None and new is not None:
            scale = layout.shape[new] / earlier.shape[old] if new in spatial else 1
            cell[new] = min(int((places[old] + 0.5) * scale), layout.shape[new] - 1)
    return tuple(cell)


def _choose(session: Session, chosen: _Chosen, places: dict[int | None, int]) -> None:
    sizes = enumerate(zip(chosen.cell, chosen.layout.shape))
    cell = tuple(min(max(places.get(axis, at), 0), size - 1) for axis, (at, size) in sizes)
    session[_CELL] = chosen.layout, cell


@action
def set_feature_axis(session: Session, axis: int, typed: str) -> None:
    _choose(session, _Chosen(session), {axis: whole_number(typed)})


@action
def point_at_feature(session: Session, axes: list[int | None], *shares: float) -> None:
    """`shares` say how far down and across a picture the user clicked."""
    chosen = _Chosen(session)
    shape = chosen.layout.shape
    _choose(session, chosen, {a: int(s * shape[a]) for a, s in zip(axes, shares) if a is not None})


@action
def nudge_feature(session: Session, axes: list[int | None], *steps: int) -> None:
    chosen = _Chosen(session)
    _choose(session, chosen, {a: chosen.cell[a] + s for a, s in zip(axes, steps) if a is not None})


@action
def show_features(session: Session, name: str) -> None:
    session[VIEW], session[NODE], session[CURRENT.found] = "features", None, name


def _pointing(*axes: int | None) -> dict[str, Any]:
    """The attributes of a picture whose rows and columns are these axes."""
    actions = {"data_point": call(point_at_feature, axes), "data_nudge": call(nudge_feature, axes)}
    return {**actions, "tabindex": 0}


def _sized(session: Session, graph: Graph, _data: Hashable) -> Graph:
    feeds = session.feeds(graph)
    if all(graph.type(name).static_shape is not None for name in feeds):
        return graph
    return graph.with_shapes({name: value.shape for name, value in feeds.items()})


def _field(session: Session, chosen: _Chosen) -> tuple[list[Html], Html]:
    """The pictures of the inputs that the cell reads, and a sentence on each."""
    graph = session.work.graph
    sized = session.cached(_sized, session, graph, session.data_key)
    try:
        field: Field = session.cached(receptive_field, sized, chosen.tensor, chosen.cell)
    except Untraceable as error:
        return [], note(f"Its receptive field cannot be told: {problem(error)}")
    names = [name for name, mask in field.masks.items() if mask.any()] or graph.inputs[:1]
    figures: list[Html] = []
    sentences = []
    for name in names:
        values, title = real_values(session, graph, name), shorten(name, 40)
        drawn = FieldOnInput(Layout.of(graph, name, values.shape), values, field.masks[name])
        if len(figures) < 2 * _MOST_INPUTS and values.size:
            shape = h("span.cl-note", f" {format_shape(values.shape)}")
            figures.append(captioned((title, shape), drawn.whole(f"The field on {title}")))
            if drawn.is_fine:
                figures.append(
                    captioned("The field, enlarged", drawn.enlarged("The field, enlarged"))
                )
        bound = " at most" * bool(field.assumed)
        sentences.append(join(" Of ", h("code", title), f" it reads{bound} {drawn.summary}."))
    if field.assumed:
        first = graph.node(field.assumed[0])
        others = f" and {len(field.assumed) - 1} more" * (len(field.assumed) > 1)
        where = f"{first.op} {shorten(first.name, 40)!r}{others}"
        sentences.append(join(f" Which cells {where} reads is not known, so all are counted."))
    return figures, join(sentences)


def _thumbnails(session: Session, page: range, _choice: Hashable) -> dict[int, Html]:
    planes = _Chosen(session).planes
    return {at: feature_map(planes[at], "", pixels=_THUMBNAIL) for at in page}


def _channels(session: Session, chosen: _Chosen) -> Html:
    layout, planes = chosen.layout, chosen.planes
    channel, _, column = layout.place(chosen.cell)
    if layout.channel is None or len(planes) == 1:
        return Html()
    if layout.rows is None:
        pointing = _pointing(layout.channel, layout.columns)
        rows = channel_rows(planes[:, 0], "All channels", (channel, column), **pointing)
        return h("figure.cl-channel-rows", h("figcaption", f"All {len(planes):,} channels"), rows)
    page = range(len(planes))[channel - channel % _PAGE :][:_PAGE]

    def going(label: object, at: int, **attrs: object) -> Html:
        return button(label, call(set_feature_axis, layout.channel, at), "", **attrs)

    turns = (
        going(sign, at, aria_label=label, disabled=not 0 <= at < len(planes), data_repeats=True)
        for sign, label, at in (
            ("←", "Earlier channels", page.start - _PAGE),
            ("→", "Later channels", page.stop),
        )
    )
    undrawn = tuple(at for axis, at in enumerate(chosen.cell) if axis not in layout.drawn)
    choice = session.work.graph, chosen.tensor, undrawn, session.data_key
    tiles = (
        going(
            (picture, h("span", at)),
            at,
            aria_label=f"channel {at}",
            aria_pressed=str(at == channel).lower(),
        )
        for at, picture in session.cached(_thumbnails, session, page, choice).items()
    )
    title = h("span", f"Channels {page[0]:,} to {page[-1]:,} of {len(planes):,}")
    return h(
        "figure.cl-figure",
        h("figcaption", title, len(planes) > _PAGE and h("span.cl-tools", turns)),
        h("div.cl-gallery", tiles),
    )


def _cell_fields(session: Session, chosen: _Chosen, hint: str) -> Html:
    results = session.work.graph.node(chosen.tensor).outputs
    axes = enumerate(zip(chosen.layout.names, chosen.cell, chosen.layout.shape))
    return row(
        len(results) > 1
        and labelled("result", select("result", results, chosen.tensor, _RESULT.set_by_field)),
        (
            labelled(name, spinner(name, at, call(set_feature_axis, axis), min=0, max=size - 1))
            for axis, (name, at, size) in axes
            if size > 1
        ),
        h("span.cl-note", hint),
    )


def _maps(session: Session, chosen: _Chosen) -> Html:
    layout, node = chosen.layout, session.work.graph.node(chosen.tensor)
    channel, *place = layout.place(chosen.cell)
    plane = chosen.planes[channel].astype("float64")
    extent = f"{number(float(plane.min()), 3)} to {number(float(plane.max()), 3)}"
    title = f"channel {channel}" * (len(chosen.planes) > 1)
    pointing = _pointing(layout.rows, layout.columns)
    picture = feature_map(plane, "The feature map", tuple(place), **pointing)
    inputs, reads = _field(session, chosen)
    value: Array = chosen.values[chosen.cell]
    cell = h("b", f"{shorten(own_name(node), 50)}{list(chosen.cell)}", title=chosen.tensor)
    return join(
        h(
            "div.cl-maps",
            inputs,
            captioned(
                (op_label(session.work.graph, node), h("span.cl-note", f" {title}")), picture
            ),
        ),
        h("p.cl-reads", cell, f" = {number(float(value), 6)}.", reads),
        _cell_fields(session, chosen, f"This map runs from {extent}. Click a cell of it."),
    )


def _choices(session: Session) -> Html:
    """The graph stays in view when a node has no values, so that another can be chosen."""
    graph, channels = session.work.graph, None
    with suppress(ConvlabError):  # the panel above says why
        channels = _channels(session, _Chosen(session))
    where = diagrams(("Click a node", Diagram(graph, focus=[graph.node(_tensor(session)).name])))
    return h("div.cl-split.cl-features", where, channels)


@view("Feature maps", 35, one_model, footer=_choices)
def features(session: Session) -> Html:
    try:
        maps = _maps(session, _Chosen(session))
    except ConvlabError as error:
        maps = note(f"No values: {problem(error)}")
    own_data = button("Your picture or signal…", call(ask_for_data))
    return join(row(own_data, data_chooser(session)), maps)
