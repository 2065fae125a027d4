"""A line that says how far a long search has come, in a notebook or on a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from typing import Any, TypeAlias

Report: TypeAlias = Callable[[str, float], None]  # told the news, and the share that is done

_QUIET_SECONDS = 0.5


class _InNotebook:
    def __init__(self) -> None:
        self._output: Any = None

    def __call__(self, words: str, share: float) -> None:
        bar = f'<progress value="{share:.3f}"></progress> {escape(words)}'
        bundle = {"text/plain": words} | ({"text/html": bar} if words else {})
        if self._output:
            self._output.update(bundle, raw=True)
        else:
            self._output = sys.modules["IPython.display"].display(bundle, raw=True, display_id=True)


class _OnTerminal:
    def __init__(self) -> None:
        self._width = 0

    def __call__(self, words: str, share: float) -> None:
        line = words and f"{share:4.0%} {words}"[:79]  # a line that wraps cannot be overwritten
        print(line.ljust(self._width), end="\r", file=sys.stderr, flush=True)
        self._width = len(line)


def _display() -> Report | None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        return _InNotebook()
    return _OnTerminal() if sys.stderr and sys.stderr.isatty() else None


@contextmanager
def progress_line() -> Iterator[Report]:
    """The line is gone afterwards. Quick work shows none, and neither does a pipe or a log."""
    show, last, shown = _display(), time.monotonic(), False

    def report(words: str, share: float) -> None:
        nonlocal last, shown
        if show and time.monotonic() - last >= _QUIET_SECONDS:
            last, shown = time.monotonic(), True
            show(words, min(share, 1))

    try:
        yield report
    finally:
        if show and shown:
            show("", 1)
