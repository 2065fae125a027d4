"""Questions whose answer stays hidden until the learner has chosen one."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files

from convlab.course.pictures import Picture, prose
from convlab.draw.markup import h
from convlab.draw.static import body
from convlab.errors import ConvlabError


@dataclass(frozen=True)
class Prediction:
    question: str
    options: list[str]
    answer: str
    why: str


_TABLE = tomllib.loads((files("convlab.course") / "predictions.toml").read_text("utf-8"))
PREDICTIONS = {name: Prediction(**fields) for name, fields in _TABLE.items()}


def predict(name: str, *reveal: object) -> Picture:
    """Ask one of the course's questions. A click on an option shows why, and then `reveal`."""
    if name not in PREDICTIONS:
        raise ConvlabError(f"no prediction is named {name!r}; there are {', '.join(PREDICTIONS)}")
    asked = PREDICTIONS[name]
    options = (
        h(
            "label.cl-right" if option == asked.answer else "label",
            h("input", type="radio", name=name),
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
        h("form.cl-options", options),  # a form of its own, or two copies would share a choice
        h("div.cl-reveal", h("p", verdict), shown),
    )
    return Picture(card, f"Predict: {asked.question} ({' | '.join(asked.options)})")
