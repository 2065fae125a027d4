"""The data that the graphs run on."""

from collections.abc import Hashable
from contextlib import suppress

from convlab.check.data import batches_for
from convlab.check.difference import real_values as dequantized
from convlab.core.execute import run
from convlab.core.graph import Graph
from convlab.core.tensors import Array
from convlab.draw.markup import Html, h, join
from convlab.formats.data_sets import IMAGE_SUFFIXES, load_data
from convlab.formats.signals import SIGNAL_SUFFIXES
from convlab.support.errors import ConvlabError
from convlab.support.options import named_as
from convlab_widgets.controls import (
    call,
    labelled,
    row,
    select,
    spinner,
    text_form,
    typed_path,
)
from convlab_widgets.media import how_it_was_read, likely_scale, modest_shapes
from convlab_widgets.registry import action
from convlab_widgets.session import DATA, OWN_DATA, SAMPLE, SEED, Inputs, Notice, Session
from convlab_widgets.settings import Setting

KIND_NAMES = {"integers": "small integers", "random": "seeded random", "ramp": "a ramp"}
_KINDS = KIND_NAMES | {"impulse": "an impulse", OWN_DATA: OWN_DATA}
_SCALE = Setting("image scale", "")
_IMAGES = Setting[tuple[str, Inputs] | None]("images", None)  # a path, and what was read there
_SCALES = ("0..1", "-1..1", "0..255")


def _computed(session: Session, graph: Graph, tensor: str, _data: Hashable) -> Array:
    stored = run(graph, session.feeds(graph), outputs=[tensor])[tensor]
    return dequantized(stored, graph.type(tensor).quant)


def real_values(session: Session, graph: Graph, tensor: str) -> Array:
    """A tensor's value on the chosen data, dequantized."""
    return session.cached(_computed, session, graph, tensor, session.data_key)


@action
def open_inputs(session: Session, typed: str) -> None:
    graph, path = session.work.start, typed_path(typed)
    is_picture = path.suffix.lower() in IMAGE_SUFFIXES
    scale = session[_SCALE] or None if is_picture or path.is_dir() else None
    scale = scale or (likely_scale(graph) if is_picture else None)
    with named_as({"scale": "image scale"}):
        data = load_data(path, graph, scale)
        if is_picture or path.suffix.lower() in SIGNAL_SUFFIXES:
            if smaller := modest_shapes(graph, data):
                data = load_data(path, graph.with_shapes(smaller), scale)
            session.notice = Notice("info", how_it_was_read(path, data, scale))
    batches_for(graph, data)  # data that does not fit is refused here, and not by every view
    session.use_inputs(data)
    session[_IMAGES] = (typed, data) if scale else None


@action
def scale_images(session: Session, scale: str) -> None:
    """Images that are in use are read again."""
    session[_SCALE] = scale
    if (images := session[_IMAGES]) and images[1] is session.inputs:
        open_inputs(session, images[0])


def array_form(session: Session) -> Html:
    hint = "Array, image, sound or folder"
    scales = {"": "image scale…"} | {scale: f"images as {scale}" for scale in _SCALES}
    return join(
        text_form("Array file", "Use", call(open_inputs), hint=hint),
        select("image scale", scales, session[_SCALE], call(scale_images)),
    )


def _batch_count(session: Session, graph: Graph) -> int:
    with suppress(ConvlabError):  # the way to other data must stay open
        return 0 if session.data_set is None else len(batches_for(graph, session.data_set))
    return 0


def data_chooser(session: Session, whole_set: bool = False) -> Html:
    """A view of the `whole_set` has no use for the choice of one sample."""
    seed = spinner("seed", session[SEED], SEED.set_by_field, min=0)
    last = 0 if whole_set else _batch_count(session, session.work.start) - 1
    sample = spinner("sample", min(session[SAMPLE], last), SAMPLE.set_by_field, min=0, max=last)
    return row(
        labelled("data", select("data", _KINDS, session.data, DATA.set_by_field)),
        session.data in ("integers", "random") and labelled("seed", seed),
        last > 0 and labelled("sample", sample),
        session.data == OWN_DATA and array_form(session),
        session.data == OWN_DATA
        and session.inputs is None
        and h("span.cl-note", "Random data stands in until you give one."),
    )
