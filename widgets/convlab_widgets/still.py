"""What a saved notebook holds in place of the widget: its screen, its steps and their code."""

from collections.abc import Mapping

from convlab.draw import cards
from convlab.draw.markup import Html, h, join, shorten, table
from convlab.support.text import count
from convlab_widgets.as_python import brief_code
from convlab_widgets.session import Session
from convlab_widgets.verdicts import standing, tally
from convlab_widgets.work import Work

# front/notebook.js has these two as well: it fills the frame, so that no panel is sent twice.
PANELS = ("body", "footer", "inspector")
_SCREEN = Html("<!--screen-->")
_MOST_UNFOLDED = 8
_ENDED = (
    "This is a still of a workbench. If it does not come alive, its kernel has ended: run the cell"
    " again, and it offers to restore any work that you did here."
)


def _steps(work: Work) -> Html:
    steps, rest = cards.capped(work.trace.steps)
    rows = (
        (number, h("b", step.rule), h("code", step.site), cards.badge(*standing(step)))
        for number, step in enumerate(steps, 1)
    )
    listing = join(table(("", "rule", "at", "verdict"), rows, "cl-steps"), rest)
    words = f"{shorten(work.title, 60)}, after {count(work.cursor, 'step')} "
    summary = h("summary", words, tally(work.trace.steps))
    return h("details", summary, listing, open=len(steps) <= _MOST_UNFOLDED)


def _around_the_screen(session: Session, work: Work) -> Html:
    code = not work.broken and h("pre", brief_code(session))
    return join(
        h("div.cl-message.cl-warning.cl-ended", _ENDED),
        work.step and _steps(work),
        h("fieldset", _SCREEN, disabled=True),
        code and h("details", h("summary", "Code that rebuilds this"), code),
    )


def frame(session: Session) -> Html:
    """The still without its panels."""
    return session.cached(_around_the_screen, session, session.work)


def filled(frame: str, panels: Mapping[str, str]) -> Html:
    screen = (h(f"div.cl-{name}-panel", Html(panels[name])) for name in PANELS if panels[name])
    return Html(frame.replace(_SCREEN, join(screen)))
