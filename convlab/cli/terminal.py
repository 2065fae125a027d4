"""What a command hands back, and how it reaches the terminal."""

import os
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


def show(text: str, stream: TextIO) -> OSError | None:
    """Print text in which a model's names cannot steer the terminal or break its encoding.

    Returns the error if the text is lost. A reader that has seen enough, as `head` does, is none.
    """
    plain = _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    try:
        print(plain.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        # Python flushes the stream again when it ends, and a failure then changes the status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return None if isinstance(error, BrokenPipeError) else error
    return None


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
