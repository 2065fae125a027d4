"""The card that tells a learner how an answer fared."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from convlab.core.graph import Graph
from convlab.course.exercises.table import EXERCISES, Answer
from convlab.course.judging import Judgement, judge, numbers
from convlab.course.pictures import Picture, array_html, prose, shelf
from convlab.draw.cards import badge
from convlab.draw.grids import largest
from convlab.draw.markup import Html, h, join
from convlab.rewrite import Rule
from convlab.support.errors import ConvlabError

_BADGES = {
    "right": ("good", "right"),
    "wrong": ("bad", "not yet"),
    "raised": ("bad", "not yet"),
    "unanswered": ("unsure", "not answered"),
}
_FORM_TITLES = "You returned", "An example of the right form"


@dataclass(frozen=True, repr=False)
class Checked(Picture):
    verdict: str


def _value(value: Any, limit: float | None = None) -> Html:
    if isinstance(value, Graph):
        return h("pre", repr(value))
    if not isinstance(value, np.ndarray) or not value.ndim or numbers(value) is None:
        return h("code", f"{value!s:.200}")
    return array_html(value, limit)


def _titled(title: str, value: Any, limit: float | None = None) -> tuple[str, Html]:
    shape = f", shape {value.shape}" if isinstance(value, np.ndarray) and value.ndim > 1 else ""
    return title + shape, _value(value, limit)


def _against(found: Judgement) -> Html:
    """The target, and beside it the learner's result and the difference, as far as they exist."""
    target, yours = found.target, numbers(found.yours)
    if found.verdict != "wrong":
        return shelf(_titled("Target", target))
    if yours is None or not isinstance(target, np.ndarray):
        return shelf(_titled("Target", target), _titled("Yours", found.yours))
    limit = largest(target, yours)
    figures = [_titled("Target", target, limit), _titled("Yours", yours, limit)]
    if yours.shape == target.shape:
        figures.append(("Yours − target", _value(yours - target)))
    return shelf(*figures)


def _case(found: Judgement) -> Html | None:
    if found.case is None:
        return None
    return join(
        h("div.cl-lead", "For example, given" if found.verdict == "unanswered" else "Given"),
        shelf(*(_titled(name, value) for name, value in found.case.items())),
        h("div.cl-lead", f"{found.title} should be"),
        _against(found),
    )


def check(answer: Answer | Rule) -> Checked:
    """Run an answer on unseen cases. The function's name says which exercise it answers."""
    function = answer.function if isinstance(answer, Rule) else answer
    name = getattr(function, "__name__", None)
    if not callable(function) or name not in EXERCISES:
        raise ConvlabError(
            "expected a function with the name of an exercise, as in check(conv1d),"
            f" found {name or type(answer).__name__}; the exercises are {', '.join(EXERCISES)}"
        )
    task = EXERCISES[name]
    found = judge(task, function)
    tone, words = _BADGES[found.verdict]
    card = h(
        "div.cl-card.cl-exercise",
        h("p", badge(tone, words), " ", prose(found.sentence)),
        found.forms and shelf(*zip(_FORM_TITLES, (h("code", form) for form in found.forms))),
        _case(found),
        found.verdict != "right" and h("details", h("summary", "Hint"), h("p", prose(task.hint))),
        h("details", h("summary", "Solution"), h("pre", task.source)),
    )
    return Checked(card, f"{name}: {words}. {found.sentence}", found.verdict)
