"""Running the Graphviz that pygraphviz bundles."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import pygraphviz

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
    with _ONE_AT_A_TIME, muted_stderr():  # fontconfig complains
        return bytes(pygraphviz.AGraph(string=dot).draw(format=form, prog="dot"))
