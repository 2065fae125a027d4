"""Running the Graphviz that pygraphviz bundles."""

import os
import threading
from functools import lru_cache
from pathlib import Path

import pygraphviz

_ONE_AT_A_TIME = threading.Lock()  # Graphviz keeps global state


@lru_cache(maxsize=128)
def render(dot: str, form: str) -> bytes:
    """DOT laid out as "svg" or "png"."""
    # fontconfig complains straight to descriptor 2, which Jupyter would show in the cell.
    with _ONE_AT_A_TIME, Path(os.devnull).open("w") as sink:
        stderr = os.dup(2)
        os.dup2(sink.fileno(), 2)
        try:
            return bytes(pygraphviz.AGraph(string=dot).draw(format=form, prog="dot"))
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
