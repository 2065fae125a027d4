"""Controls as HTML. Each names an action and its arguments; a field's value is appended to them."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from convlab.draw.markup import Html, h
from convlab.support.errors import ConvlabError
from convlab.support.paths import user_path
from convlab_widgets.registry import action
from convlab_widgets.session import Session, natural_number
from convlab_widgets.settings import SETTINGS, Setting

_OPENED = Setting[Mapping[str, bool]]("sections", {})
PLANE = Setting[Mapping[str, int]]("plane", {})  # the place on each axis that is not drawn


def call(function: Callable[..., None], *arguments: Any) -> str:
    return json.dumps([function.__name__, *arguments])


@action
def remember(session: Session, name: str, sent: Any) -> None:
    """Set the setting of this name; None is its default."""
    setting = SETTINGS[name]
    session[setting] = setting.default if sent is None else setting.parse(sent)


def button(label: Any, act: str, kind: str = "", **attrs: Any) -> Html:
    return h(f"button.{kind}", label, type="button", data_act=act, **attrs)


def select(label: str, options: Iterable[str] | Mapping[str, str], chosen: Any, act: str) -> Html:
    """`options` are values, or values with their texts. `label` is for screen readers."""
    texts = options if isinstance(options, Mapping) else {value: value for value in options}
    entries = (h("option", text, value=v, selected=v == chosen) for v, text in texts.items())
    return h("select", entries, aria_label=label, data_change=act)


def spinner(label: str, value: int, act: str, **attrs: Any) -> Html:
    return h("input", type="number", value=value, aria_label=label, data_change=act, **attrs)


def labelled(label: str, *controls: Any) -> Html:
    return h("label.cl-labelled", h("span", label), *controls)


def text_form(label: str, submit: str, act: str, value: str = "", hint: str = "") -> Html:
    field = h("input", type="text", value=value, placeholder=hint, aria_label=label)
    return h("form.cl-row", field, h("button", submit, type="submit"), data_submit=act)


def typed_path(typed: str) -> Path:
    """A path as people paste it, with quotes or a tilde."""
    if not (bare := typed.strip().strip("\"'")):
        raise ConvlabError("expected the path of a file, found nothing")
    return user_path(bare)


def row(*children: Any) -> Html:
    return h("div.cl-row", *children)


def section(session: Session, title: str, render: Callable[[], Any], opened: bool = False) -> Html:
    """A part that folds away, and is computed only while it is open."""
    opened = session[_OPENED].get(title, opened)
    toggle = _OPENED.set_to({**session[_OPENED], title: not opened})
    head = button(title, toggle, "cl-fold", aria_expanded=str(opened).lower())
    return h("section", head, opened and h("div.cl-folded", render()))


@action
def choose_plane(session: Session, axis: str, typed: str) -> None:
    session[PLANE] = {**session[PLANE], axis: natural_number(typed)}


def axis_selectors(
    session: Session, sizes: Mapping[str, int], usual: Mapping[str, int]
) -> tuple[dict[str, int], Html]:
    """The chosen batch, depth and channel, and a field for each axis that leaves a choice."""
    chosen = {
        name: min(session[PLANE].get(name, usual.get(name, 0)), size - 1)
        for name, size in sizes.items()
    }
    fields = (
        labelled(name, spinner(name, chosen[name], call(choose_plane, name), min=0, max=size - 1))
        for name, size in sizes.items()
        if size > 1
    )
    return chosen, h("span.cl-row", fields)
