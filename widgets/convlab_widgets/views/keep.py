"""Keeping the work: as Python, as a model file, as a page or as a picture."""

import os
from pathlib import Path

from convlab.check import compare
from convlab.check.in_litert import check_in_litert
from convlab.draw.files import encode_picture
from convlab.draw.markup import Html, h, join, note
from convlab.formats.files import SUFFIXES, decode, encode, write_atomically
from convlab.formats.source_file import require_other_file
from convlab.rewrite.script import to_python
from convlab_widgets.controls import button, call, row, text_form, typed_path
from convlab_widgets.registry import action, view
from convlab_widgets.session import Notice, Session
from convlab_widgets.settings import Lasts, Setting
from convlab_widgets.views.difference import comparison
from convlab_widgets.work import Work

# The path that was typed, and what speaks against saving there.
_OBJECTIONS = Setting[tuple[str, list[str]] | None]("objections", None, Lasts.TAB)
_COMPARISON_FORMS = (
    ("The comparison as a page", "comparison.html", "The verdict, its cause and the values."),
    ("The values as a picture", "comparison.png", "As .png or .svg: the output that differs most."),
)


def python_code(work: Work) -> str:
    code = to_python(work.start, work.trace.steps, work.source)
    if work.other is None:
        return code
    second = to_python(work.other, (), work.other_source)
    return f"{second}second = graph\n\n{code}\ncomparison = cl.compare(graph, second)\n"


def _contents(session: Session, path: Path) -> tuple[bytes, str, bool]:
    """The file's bytes, what is known about them, and whether that speaks against saving them."""
    work = session.work
    if work.other:
        return encode_picture(comparison(session), path.suffix), "", False
    if path.suffix.lower() not in SUFFIXES:
        subject = work.trace if path.suffix.lower() == ".html" else work.step or work.graph
        return encode_picture(subject, path.suffix), "", False
    data = encode(work.graph, path)
    written = decode(data, path)
    check = compare(work.start, written)
    checked = f"Read back and compared with the start: {check.summary}"
    lossy = any(step.definition.kind == "lossy" for step in work.trace.steps)
    if litert := check_in_litert(work.graph if lossy else work.start, written, check.inputs):
        checked += f" {litert.summary}"
    return data, checked, check.verdict == "different" or bool(litert and litert.refused)


@action
def save(session: Session, typed: str, accepted: list[str] | None = None) -> None:
    """Write a file, unless there are objections that the user has not `accepted`."""
    path = typed_path(typed)
    session[_OBJECTIONS] = None
    require_other_file(path, session.work.start, session.work.graph)
    data, checked, faulty = _contents(session, path)
    objections = [f"{path} exists and would be replaced."] if os.path.lexists(path) else []
    if faulty:
        objections.append(checked)
    if set(objections) - set(accepted or ()):
        session[_OBJECTIONS] = typed, objections
    else:
        write_atomically(path, data)
        session.notice = Notice("info", f"Saved {path}. {checked}".strip())


def objections_message(session: Session) -> Html | None:
    if not (pending := session[_OBJECTIONS]):
        return None
    typed, objections = pending
    choices = (
        button("Save anyway", call(save, typed, objections)),
        button("Cancel", _OBJECTIONS.set_to(None)),
    )
    return h("div.cl-message.cl-warning", h("p", " ".join(objections)), row(choices), role="alert")


@view("Keep", 90)
def keep(session: Session) -> Html:
    work = session.work
    stem, suffix = (work.source.stem, work.source.suffix) if work.source else ("chain", ".tflite")
    forms: tuple[tuple[str, str, str], ...] = (
        ("The model", f"{stem}_rewritten{suffix}", f"As {', '.join(SUFFIXES)}; checked first."),
        ("The steps as a page", f"{stem}_steps.html", "One file that needs no kernel or network."),
        ("The diagram", f"{stem}.svg", "As .svg, .png or .dot, with the last step marked."),
    )
    purpose = "rebuilds the graph and replays the steps"
    if work.other:
        forms, purpose = _COMPARISON_FORMS, "compares the two models on random inputs"
    copy = h("button.cl-primary", "Copy as Python", type="button", data_copy=True)
    return join(
        h(
            "div.cl-saves",
            (
                h("div", h("h4", title), text_form(title, "Save", call(save), name), note(about))
                for title, name, about in forms
            ),
        ),
        objections_message(session),
        h(
            "section",
            h("h4", h("span", f"Code that {purpose}"), copy),
            h("pre", session.cached(python_code, work)),
        ),
    )
