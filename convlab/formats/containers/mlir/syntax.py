"""MLIR text as data: what the parser makes of a function, before any op has a meaning."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from convlab.support.errors import FormatError

STRING = r'"(?:[^"\\\n]++|\\.)*+"'
COMMENT = r"//[^\n]*+"
SUFFIX_ID = r"[\w$.\-]++"  # what follows % ^ # and !
SYMBOL = rf"@(?:[\w$.]++|{STRING})"


def bracketed(depth: int) -> str:
    """A pattern for a group in any kind of brackets, with groups inside it down to `depth`."""
    inner = f"|{bracketed(depth - 1)}" if depth > 1 else ""
    return rf'[(<\[{{](?:[^()<>\[\]{{}}"-]++|->?|{STRING}{inner})*+[)>\]}}]'


ALIAS_DEFINITION = (
    rf'[#!]{SUFFIX_ID}[ \t]*=(?:[^\n(<\[{{"/]++|{STRING}|{bracketed(8)}|(?!//)[^\n])*+'
)
RESOURCES = r"\{-#(?:[^#]++|#(?!-\}))*+(?:#-\}|\Z)"


class Position(NamedTuple):
    line: int
    column: int

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column}"


class ParseError(FormatError):
    """The text breaks the grammar. The message starts with the position."""


class Verbatim(str):
    """Text that is no string literal: a type, a symbol, a keyword or a dialect's own attribute."""


@dataclass(frozen=True)
class Dense:
    """An elements attribute, not yet decoded: its whole `dense<...>` text, and its type."""

    text: str
    type: str = ""


@dataclass
class Block:
    arguments: list[tuple[str, str]]  # names and types
    operations: list[Operation]
    end: int = 0


@dataclass
class Operation:
    """An op in the generic or in a custom form. `span` reaches from its name to its types."""

    name: str
    position: Position
    span: tuple[int, int] = (0, 0)
    operands: list[str] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    literals: list[Any] = field(default_factory=list)  # what a custom form gives without a key
    regions: list[Block] = field(default_factory=list)
    operand_types: list[str] | None = None  # None if a custom form has one list for all types
    types: list[str] = field(default_factory=list)
    results: list[tuple[str, int]] = field(default_factory=list)  # names and group sizes
    separator: str = ", "  # between the types of such a list
    tail: tuple[int, int] = (0, 0)  # where a custom form has regions after its types
    reducer: Block | None = None  # that region, if the op is a reduce

    @property
    def result_count(self) -> int:
        return sum(count for _, count in self.results)

    @property
    def result_types(self) -> list[str]:
        if self.operand_types is None:
            return self.types[len(self.types) - self.result_count :]
        return self.types


@dataclass
class Function:
    """`body` is None for a declaration. Its span and those of its operations point into `text`."""

    position: Position
    attrs: dict[str, Any]
    result_types: list[str]
    body: Block | None
    span: tuple[int, int]
    text: str = ""


_ESCAPES = {b"n": b"\n", b"t": b"\t"}


def unquote(literal: str) -> str:
    """The text of a string literal, in which any byte may be spelled as two hex digits."""

    def unescape(match: re.Match[bytes]) -> bytes:
        code = match[1]
        return bytes([int(code, 16)]) if len(code) == 2 else _ESCAPES.get(code, code)

    spelled = literal[1:-1].encode(errors="replace")
    return re.sub(rb"\\([0-9a-fA-F]{2}|.)", unescape, spelled).decode(errors="replace")


def quote(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        return "".join(f"\\{byte:02X}" for byte in match[0].encode(errors="replace"))

    return '"' + re.sub(r'["\\]|[^ -~]', escape, text) + '"'


def symbol_name(symbol: str) -> str:
    name = symbol.removeprefix("@")
    return unquote(name) if name.startswith('"') else name
