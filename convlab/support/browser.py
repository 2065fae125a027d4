"""Under Pyodide there are no threads, no other processes and few native packages."""

import json
import sys
from typing import Any

from convlab.support.errors import ConvlabError

IN_BROWSER = sys.platform == "emscripten"


class NotInBrowser(ConvlabError):
    """In a notebook this ends its cell with a note, and the cells after it still run."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} does not run in a browser. For this, install convlab itself.")


def require_desktop(what: str) -> None:
    if IN_BROWSER:
        raise NotInBrowser(what)


def plain(message: Any) -> Any:
    """A widget's message with None for null, for which Pyodide has a value of its own."""
    return json.loads(json.dumps(message, default=lambda _: None)) if IN_BROWSER else message


if IN_BROWSER:
    from IPython.core.getipython import get_ipython

    def _note(shell: object, kind: object, error: Exception, *_: object, **__: object) -> None:
        print(error)

    if _shell := get_ipython():
        _shell.set_custom_exc((NotInBrowser,), _note)  # type: ignore[no-untyped-call]
