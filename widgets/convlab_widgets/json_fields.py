"""Taking values out of parsed JSON, with an error that says what was expected."""

from collections.abc import Collection
from typing import Any, TypeVar

from convlab.draw.markup import shorten
from convlab.support.errors import FormatError

T = TypeVar("T")

_NAMES = {dict: "an object", list: "a list", str: "text", int: "a whole number", bool: "a flag"}
_REQUIRED = object()


def expect(value: Any, kind: type[T], what: str) -> T:
    if type(value) is not kind:
        found = "nothing" if value is None else shorten(repr(value), 40)
        raise FormatError(f"expected {_NAMES[kind]} for {what}, found {found}")
    return value


def member(entry: Any, key: str, kind: type, default: Any = _REQUIRED) -> Any:
    value = expect(entry, dict, f"what holds {key!r}").get(key)
    if value is None and default is not _REQUIRED:
        return default
    return expect(value, kind, repr(key))


def one_of(entry: Any, key: str, options: Collection[str]) -> Any:
    if (value := member(entry, key, str)) not in options:
        found = shorten(value, 40)
        raise FormatError(f"expected one of {', '.join(options)} for {key!r}, found {found!r}")
    return value
