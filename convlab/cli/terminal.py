"""What a command hands back, and how it reaches the terminal."""

import contextlib
import re
import sys
import textwrap
import time
from typing import Any, NamedTuple, TextIO

OK, DIFFERENT, TROUBLE = 0, 1, 2

_WIDTH = 100
_QUIET_SECONDS = 1.0
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class Report(NamedTuple):
    text: str
    data: dict[str, Any]  # for --json
    status: int = OK


def show(text: str, stream: TextIO) -> None:
    """Print text in which a model's names cannot steer the terminal or break its encoding."""
    plain = _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    with contextlib.suppress(BrokenPipeError):
        print(plain.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


class Progress:
    """Says what is being done on stderr, at most once a second, so that quick work is silent."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, doing: str) -> None:
        if time.monotonic() - self._last >= _QUIET_SECONDS:
            self._last = time.monotonic()
            show(f"… {doing}", sys.stderr)
