"""What the notebook's cell remembers of the work, and the offer to restore it from there."""

from dataclasses import replace
from typing import cast

from convlab.check.data import Data
from convlab.draw.markup import Html, h, sentence
from convlab.support.errors import FormatError
from convlab_widgets import saved
from convlab_widgets.controls import button, call
from convlab_widgets.registry import action
from convlab_widgets.saved import SavedWork
from convlab_widgets.session import DATA, OWN_DATA, SEED, VIEW, Notice, Session
from convlab_widgets.settings import Lasts, Setting
from convlab_widgets.views.cells import CELL, OUTPUT
from convlab_widgets.work import Work

EARLIER = Setting("earlier work", "", Lasts.ALWAYS)  # what the cell held when it was run again


def _text(work: Work) -> str:
    return saved.write(SavedWork.of(work))


def record(session: Session) -> str:
    """The work, if there is more to it than running the cell gives. Else any that is on offer."""
    if session.cached(_text, session.work) == session.cached(_text, session.given):
        return session[EARLIER]
    return on_screen(session, session[VIEW])


def on_screen(session: Session, view: str) -> str:
    data = "" if session[DATA] == OWN_DATA else session[DATA] or ""
    shown = replace(SavedWork.of(session.work), view=view, data=data, seed=session[SEED])
    return saved.write(replace(shown, output=session[OUTPUT], cell=session[CELL]))


@action
def restore(session: Session) -> None:
    earlier = saved.read(session[EARLIER])
    work, obstacle, caveat = saved.restored(
        earlier, session.given, cast("Data | None", session.inputs)
    )
    session.begin(work)
    session[VIEW], session[OUTPUT], session[CELL] = earlier.view, earlier.output, earlier.cell
    session[DATA], session[SEED] = earlier.data or None, earlier.seed
    if obstacle:  # the offer stays, for when the obstacle is gone
        session.notice = Notice("warning", f"Restored in part. {obstacle} {caveat}".strip())
    else:
        session[EARLIER] = ""
        session.notice = Notice("warning", caveat) if caveat else None


@action
def open_link(session: Session, text: str) -> None:
    """Take up the work that the page's address carries."""
    try:
        saved.read(text)
    except FormatError as error:
        raise FormatError(
            f"The link cannot be opened, so this is not its work. Was it cut off?"
            f" {sentence(str(error))}"
        ) from None
    session[EARLIER] = text
    restore(session)


def offer(session: Session) -> Html:
    if not session[EARLIER]:
        return Html()
    discard = button("Discard", EARLIER.set_to(""))
    try:
        summary = session.cached(saved.read, session[EARLIER]).summary
    except FormatError as error:
        words = h("span", sentence(str(error)))
        return h("div.cl-message.cl-warning.cl-row", words, discard, role="alert")
    words = h("span", f"This cell holds earlier work: {summary}.")
    accept = button("Restore it", call(restore), "cl-primary")
    return h("div.cl-message.cl-info.cl-row", words, accept, discard, role="status")
