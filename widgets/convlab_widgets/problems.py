"""What the user is told of an error. Each is logged too, since the widget does not raise it."""

import logging
import traceback

from convlab.support.errors import ConvlabError

LOG = logging.getLogger("convlab_widgets")
LOG.addHandler(logging.NullHandler())


def problem(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted. Your work is as it was."
    if isinstance(error, ConvlabError | OSError):
        LOG.info("%s", error)
        return str(error)
    LOG.error("a bug in convlab", exc_info=error)
    return "convlab has a bug. Your work is kept.\n" + "".join(traceback.format_exception(error))
