"""Errors as panels, so that one which fails leaves the others usable."""

from collections.abc import Callable

from convlab.draw.markup import Html
from convlab_widgets.problems import problem
from convlab_widgets.session import Session
from convlab_widgets.shell import message


class Failure(Html):
    """A panel that shows an error in place of its content."""


def guarded(render: Callable[[Session], str], session: Session) -> str:
    try:
        return render(session)
    except (Exception, KeyboardInterrupt) as error:
        return Failure(message("error", problem(error)))
