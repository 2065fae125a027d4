"""Running Graphviz: the one that pygraphviz bundles, or in a browser the site's."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from convlab.support.browser import IN_BROWSER
from convlab.support.errors import ConvlabError

_ONE_AT_A_TIME = threading.Lock()  # Graphviz keeps global state


@contextmanager
def muted_stderr() -> Iterator[None]:
    """Drop what a C library writes straight to descriptor 2, which Jupyter would show."""
    with Path(os.devnull).open("w") as sink:
        stderr = os.dup(2)
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


@lru_cache(maxsize=128)
def render(dot: str, form: str) -> bytes:
    """DOT laid out as "svg" or "png"."""
    if IN_BROWSER:
        if form != "svg":
            raise ConvlabError(f"in a browser a diagram cannot be saved as .{form}; take .svg")
        import convlab_browser

        return str(convlab_browser.to_svg(dot)).encode()
    import pygraphviz

    with _ONE_AT_A_TIME, muted_stderr():  # fontconfig complains
        return bytes(pygraphviz.AGraph(string=dot).draw(format=form, prog="dot"))
