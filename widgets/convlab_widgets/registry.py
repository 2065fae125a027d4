"""The tables of views and actions. A file under views/ adds to them by being there."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from convlab.draw.markup import Html
from convlab_widgets.session import Session
from convlab_widgets.work import Work

Render = Callable[[Session], Html]
Action = TypeVar("Action", bound=Callable[..., None])


@dataclass(frozen=True)
class View:
    title: str
    order: int
    render: Render
    when: Callable[[Work], bool]
    footer: Render | None


VIEWS: dict[str, View] = {}
ACTIONS: dict[str, Callable[..., None]] = {}


def view(
    title: str,
    order: int,
    when: Callable[[Work], bool] = lambda _: True,
    footer: Render | None = None,
) -> Callable[[Render], Render]:
    """Make a function a tab, under the function's name. It is called only while that tab is open.

    A `footer` is a panel of its own, for a part that changes more often than the rest.
    """

    def register(render: Render) -> Render:
        VIEWS[render.__name__] = View(title, order, render, when, footer)
        return render

    return register


def action(function: Action) -> Action:
    """Let controls call a function with the session and their arguments."""
    ACTIONS[function.__name__] = function
    return function


def one_model(work: Work) -> bool:
    return work.other is None
