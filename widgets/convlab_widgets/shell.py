"""The panels around a view: where models come from, the tabs, and the notice."""

from collections.abc import Mapping

from convlab.draw.markup import Html, h, join, shorten
from convlab.gallery import EXAMPLES
from convlab.models import sample_model, sample_models
from convlab.support.limits import limits
from convlab_widgets.chain_editor.chain import Chain
from convlab_widgets.controls import button, call, select
from convlab_widgets.lecture import FULL_WINDOW
from convlab_widgets.opener import OPENING, opener
from convlab_widgets.registry import View, action
from convlab_widgets.session import VIEW, Session
from convlab_widgets.work import Work

EMPTY = "empty chain"


@action
def start_from(session: Session, name: str) -> None:
    if name == EMPTY:
        session.open(Work.of_chain(Chain()))
        session[VIEW] = "build"
    elif name in sample_models():
        session.open(Work.of_file(sample_model(name)))
    elif name:
        session.open(Work.of_example(name))
    if session.work.chain is None and session[VIEW] == "build":
        session[VIEW] = "rewrite"


@action
def undo(session: Session) -> None:
    session.undo()


@action
def redo(session: Session) -> None:
    session.redo()


def bar(session: Session) -> Html:
    work = session.work
    starts = {"": "Start from…", EMPTY: "An empty chain"}
    starts |= {name: f"{name}: {entry.description}" for name, entry in EXAMPLES.items()}
    starts |= {name: f"{name}: a sample model" for name in sample_models()}
    about = EXAMPLES[work.title].description if work.title in EXAMPLES else None
    opening = session[OPENING]
    tip = "Undo the last edit, or return to the last model"
    return join(
        h(
            "div.cl-row",
            h(
                "span.cl-title",
                h("b", shorten(work.title, 60)),
                about and h("span", about),
                title=about,
            ),
            button(
                "Undo edit", call(undo), disabled=not session.earlier, title=tip, data_repeats=True
            ),
            button(
                "Redo",
                call(redo),
                disabled=not session.later,
                title="Take back the last Undo",
                data_repeats=True,
            ),
            select("Start from", starts, "", call(start_from)),
            button("Open…", OPENING.set_to(not opening), data_most_bytes=limits.file_bytes),
        ),
        opening and opener(session),
    )


def tabs(views: Mapping[str, View], current: str) -> Html:
    entries = (
        button(
            entry.title,
            VIEW.set_to(name),
            role="tab",
            aria_selected=str(name == current).lower(),
        )
        for name, entry in views.items()
    )
    if len(views) > 1:
        return join(h("div", entries, role="tablist"), FULL_WINDOW)
    return FULL_WINDOW if current == "cells" else Html()


def message(kind: str, text: str) -> Html:
    return h(f"div.cl-message.cl-{kind}", text, role="alert" if kind == "error" else "status")
