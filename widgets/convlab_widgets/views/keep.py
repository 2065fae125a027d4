"""Keeping the work: as Python, as a model file, as a page or as a picture."""

import contextlib
import os
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from convlab.check import compare
from convlab.check.in_runtime import check_in_runtime
from convlab.core.graph import Graph
from convlab.draw.files import encode_picture
from convlab.draw.markup import Html, h, join, note
from convlab.formats.files import SUFFIXES, encode, read_back, write_atomically
from convlab.formats.source_file import require_other_file, source_file
from convlab.support.browser import IN_BROWSER
from convlab.support.errors import ConvlabError, FormatError
from convlab_widgets.as_python import python_code
from convlab_widgets.controls import button, call, row, text_form, typed_path
from convlab_widgets.registry import action, view
from convlab_widgets.restoring import on_screen
from convlab_widgets.session import Notice, Session
from convlab_widgets.settings import Lasts, Setting
from convlab_widgets.views.cells import CELL
from convlab_widgets.views.difference import comparison
from convlab_widgets.work import Work


class _Form(NamedTuple):
    title: str
    about: str
    suffixes: tuple[str, ...]


class _Objections(NamedTuple):
    """What speaks against saving a file."""

    reasons: list[str]
    action: str  # that saves all the same


_OBJECTIONS = Setting[_Objections | None]("objections", None, Lasts.TAB)
_SAVED = Setting[Path | None]("saved file", None, Lasts.TAB)
_PICTURES = {
    "steps": _Form("The steps as a page", "One file that needs no kernel or network.", (".html",)),
    "diagram": _Form(
        "The diagram", "As .svg, .png or .dot, with the last step marked.", (".svg", ".png", ".dot")
    ),
    "comparison": _Form(
        "The comparison as a page", "The verdict, its cause and the values.", (".html",)
    ),
    "values": _Form(
        "The values as a picture",
        "As .png or .svg: the output that differs most.",
        (".png", ".svg"),
    ),
}


def _model_file(work: Work, path: Path) -> tuple[bytes, str, bool]:
    """The file's bytes, what is known about them, and whether that speaks against saving them."""
    data = encode(work.graph, path)
    written = read_back(work.graph, data, path)
    check = compare(work.start, written)
    checked = f"Read back and compared with the start: {check.summary}"
    lossy = any(step.definition.kind == "lossy" for step in work.trace.steps)
    intended = work.graph if lossy else work.start
    if judged := check_in_runtime(intended, written, check.inputs, lossy=lossy):
        checked += f" {judged.summary}"
    return data, checked, check.verdict == "different" or bool(judged and judged.refused)


def _target(session: Session, typed: str) -> Path:
    path = typed_path(typed)
    session[_OBJECTIONS] = None
    require_other_file(path, session.work.start, session.work.graph)
    return path


def _existing(path: Path) -> list[str]:
    return [f"{path} exists and would be replaced."] if os.path.lexists(path) else []


@action
def save(session: Session, typed: str, accepted: Collection[str] = ()) -> None:
    """Write the model, unless there are objections that the user has not `accepted`."""
    path = _target(session, typed)
    data, checked, faulty = _model_file(session.work, path)
    reasons = _existing(path) + [checked] * faulty
    if set(reasons) - set(accepted):
        session[_OBJECTIONS] = _Objections(reasons, call(save, typed, reasons))
    else:
        write_atomically(path, data)
        session[_SAVED], session.notice = path, Notice("info", f"Saved {path}. {checked}")


@action
def save_picture(session: Session, kind: str, typed: str, replacing: bool = False) -> None:
    work, path, suffixes = session.work, _target(session, typed), _PICTURES[kind].suffixes
    if path.suffix.lower() not in suffixes:
        found = path.suffix or "no suffix"
        raise FormatError(
            f"{path}: expected a name that ends in {', '.join(suffixes)}; found {found}"
        )
    if (reasons := _existing(path)) and not replacing:
        session[_OBJECTIONS] = _Objections(reasons, call(save_picture, kind, typed, True))
        return
    own = work.trace if kind == "steps" else work.step or work.graph
    write_atomically(path, encode_picture(comparison(session) if work.other else own, path.suffix))
    session[_SAVED], session.notice = path, Notice("info", f"Saved {path}.")


@action
def download(session: Session) -> None:
    """Hand the file that was saved last to the browser, which may be on another machine."""
    if path := session[_SAVED]:
        session.download = path.name, path.read_bytes()


def _link(session: Session) -> Html:
    origins = filter(None, (session.work.origin, session.work.other_origin))
    if any(origin.kind in ("given", "file") for origin in origins):
        return note(
            "A link carries a chain, an example or a sample model, but no graph of your own."
        )
    copy = h(
        "button",
        "Copy link",
        type="button",
        data_link=on_screen(session, "cells" if session[CELL] else "rewrite"),
    )
    return row(copy, h("span.cl-note", "An address that opens this chain, its steps and its cell."))


def objections_message(session: Session) -> Html | None:
    if not (pending := session[_OBJECTIONS]):
        return None
    choices = button("Save anyway", pending.action), button("Cancel", _OBJECTIONS.set_to(None))
    reasons = h("p", " ".join(pending.reasons))
    return h("div.cl-message.cl-warning", reasons, row(choices), role="alert")


def _writable_suffix(graph: Graph, usual: str) -> str | None:
    """The usual suffix, or else another whose format can hold this graph."""
    for suffix in dict.fromkeys((usual, *SUFFIXES)):
        with contextlib.suppress(ConvlabError), warnings.catch_warnings(action="ignore"):
            encode(graph, f"model{suffix}")
            return suffix
    return None


def _form(title: str, act: str, name: str, about: str) -> Html:
    return h("div", h("h4", title), text_form(title, "Save", act, name), note(about))


def _model_form(session: Session, stem: str) -> Html:
    work = session.work
    source, own = source_file(work.start), work.source.suffix if work.source else ""
    usual = own if own.lower() in SUFFIXES else source.suffix if source else ".tflite"
    suffix = session.cached(_writable_suffix, work.graph, usual)
    about = f"As {', '.join(SUFFIXES)}; checked first."
    if suffix != usual:
        about += (
            f" No {usual} file can hold this graph." if suffix else " None can hold this graph."
        )
    return _form("The model", call(save), f"{stem}_rewritten{suffix}" if suffix else "", about)


def _picture_form(kind: str, stem: str) -> Html:
    title, about, suffixes = _PICTURES[kind]
    return _form(title, call(save_picture, kind), stem + suffixes[0], about)


@view("Keep", 90)
def keep(session: Session) -> Html:
    work = session.work
    stem = work.stem
    if work.other:
        forms = [_picture_form(kind, "comparison") for kind in ("comparison", "values")]
        purpose = "compares the two models on random inputs"
    else:
        pictures = _picture_form("steps", f"{stem}_steps"), _picture_form("diagram", stem)
        forms = [_model_form(session, stem), *pictures]
        purpose = "rebuilds the graph and replays the steps"
    copy = h("button.cl-primary", "Copy as Python", type="button", data_copy=True)
    return join(
        h("div.cl-saves", forms),
        objections_message(session),
        (saved := session[_SAVED]) and row(button(f"Download {saved.name}", call(download))),
        IN_BROWSER and _link(session),
        h(
            "section",
            h("h4", h("span", f"Code that {purpose}"), copy),
            h("pre", session.cached(python_code, work)),
        ),
    )
