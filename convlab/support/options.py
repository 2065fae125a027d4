"""How messages name an option of `load`: by its keyword, or on the command line by its flag."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

_FLAGS: ContextVar[Mapping[str, str]] = ContextVar("flags")


def option(keyword: str) -> str:
    return f"`{_FLAGS.get({}).get(keyword, keyword)}`"


@contextmanager
def named_as(flags: Mapping[str, str]) -> Iterator[None]:
    """Within this block, messages name the given flag for each keyword."""
    token = _FLAGS.set(flags)
    try:
        yield
    finally:
        _FLAGS.reset(token)
