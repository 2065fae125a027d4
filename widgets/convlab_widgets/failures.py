"""Errors as panels, so that one which fails leaves the others usable."""

import traceback
from collections.abc import Callable

from convlab.draw.markup import Html
from convlab.support.errors import ConvlabError
from convlab_widgets.session import Session
from convlab_widgets.shell import message


class Failure(Html):
    """A panel that shows an error in place of its content."""


def problem(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted. Your work is as it was."
    if isinstance(error, ConvlabError | OSError):
        return str(error)
    return "convlab has a bug. Your work is kept.\n" + "".join(traceback.format_exception(error))


def guarded(render: Callable[[Session], str], session: Session) -> str:
    try:
        return render(session)
    except (Exception, KeyboardInterrupt) as error:
        return Failure(message("error", problem(error)))
