"""Questions whose answer stays hidden until the learner has chosen one."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from convlab.course.pictures import Picture, prose
from convlab.draw.markup import Html, h, join
from convlab.draw.static import body
from convlab.support.errors import ConvlabError


@dataclass(frozen=True)
class Prediction:
    question: str
    options: list[str]
    answer: str
    why: str
    veil: int = 0  # how many cells after the question would give it away


_TABLE = tomllib.loads((files("convlab.course") / "predictions.toml").read_text("utf-8"))
PREDICTIONS = {name: Prediction(**fields) for name, fields in _TABLE.items()}


_SCRIPT = (files("convlab.course") / "choices.js").read_text("utf-8")


class _Question(Picture):
    def _ipython_display_(self) -> None:
        """The card, which works by itself, and then the script that remembers its choice."""
        from IPython import display

        show: Any = display.display
        show({"text/html": self._repr_html_(), "text/plain": self.summary}, raw=True)
        show({"application/javascript": _SCRIPT, "text/plain": ""}, raw=True)


def _veil(name: str, cells: int) -> Html:
    """Blur the next cells of the notebook for as long as the question is open."""
    waiting = f'.jp-Cell:has([data-prediction="{name}"]):not(:has(.cl-options :checked))'
    later = ", ".join(waiting + " + .jp-Cell" * count for count in range(1, cells + 1))
    style = h("style", Html(f"@media screen {{ {later} {{ filter: blur(6px); opacity: 0.5 }} }}"))
    return join(style, h("p.cl-note.cl-veiled", "What follows is blurred until you choose."))


def predict(name: str, *reveal: object) -> Picture:
    """Ask one of the course's questions. A click on an option shows why, and then `reveal`."""
    if name not in PREDICTIONS:
        raise ConvlabError(f"no prediction is named {name!r}; there are {', '.join(PREDICTIONS)}")
    asked = PREDICTIONS[name]
    options = (
        h(
            "label.cl-right" if option == asked.answer else "label",
            h("input", type="radio", name=name, value=option),
            prose(option),
        )
        for option in asked.options
    )
    verdict = (
        h("b.cl-good.cl-if-right", "Right. "),
        h("b.cl-bad.cl-if-wrong", "Not quite. "),
        prose(asked.why),
    )
    shown = (h("div", h("pre", part) if isinstance(part, str) else body(part)) for part in reveal)
    card = h(
        "div.cl-card.cl-predict",
        h("p", h("b.cl-yours", "Predict. "), prose(asked.question)),
        # A form of its own, or two copies would share a choice.
        h("form.cl-options", options, h("button.cl-again", "Ask again", type="reset")),
        bool(asked.veil) and _veil(name, asked.veil),
        h("div.cl-reveal", h("p", verdict), shown),
        data_prediction=name,
    )
    return _Question(card, f"Predict: {asked.question} ({' | '.join(asked.options)})")
