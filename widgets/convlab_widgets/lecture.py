"""The controls for a lecture. They work in the browser alone; see front/lecture.js."""

from typing import Any

from convlab.draw.markup import Html, h


def _toggle(off: str, on: str, **attrs: Any) -> Html:
    """A button with two labels, of which the style sheet shows one."""
    return h("button", h("span.cl-off", off), h("span.cl-on", on), type="button", **attrs)


FULL_WINDOW = _toggle("Full window", "Leave full window", data_full=True)


def with_play_button(*words: Any) -> Html:
    """A paragraph that gives way to the narration while the picture below it plays."""
    narration = h("p.cl-narration", aria_live="polite")
    return h("div.cl-player", _toggle("Play", "Pause", data_play=True), h("p", words), narration)
