"""A .tflite file as an array in C or C++ source. The text around the array is kept as it is."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from convlab.support.errors import ConvlabWarning, FormatError
from convlab.support.options import option

_COMMENT_OR_TEXT = re.compile(
    rb"""//(?:[^\r\n\\]++|\\\r?\n?)*+|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?|"(?:[^"\\\n]++|\\.)*+"?|'"'"""
)
_NUMBER = rb"(?:0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,16}|0[0-7]{0,16}|[1-9][0-9]{0,16})"
_ELEMENT = re.compile(rb"\s*+(-?" + _NUMBER + rb")[uU]?\s*+")
_INITIALIZER = re.compile(rb"\{(?=\s*+-?[0-9][^{};,]*+,)([^{};]*+)(\}?)")
# What ends a declaration, from its name to its brace: name[8] PROGMEM = or, for std::array, name =
_NAME = re.compile(rb"\b(\w+)\s*+\[[^\[\]]*+\][^\[\]]*+\Z|\b(\w+)[\s={]*+\Z")
_CONSTANT = re.compile(
    rb"\b(\w++)(?:\s*+[={]\s*+|[ \t]++\(?)(" + _NUMBER + rb")[uUlL]*+\b(?!\s*[-+*])"
)
_MOST_DECLARATION_BYTES = 400
_CHUNK_BYTES = 1 << 20

_NEW = """\
// A TensorFlow Lite model, written by convlab.
{guard}#ifndef __cplusplus
#include <stdalign.h>
#endif

{declarations}alignas(16) {static}const unsigned char {name}[] = {{
  0x00, 0x00, 0x00, 0x00, 0x54, 0x46, 0x4c, 0x33, 0x00, 0x00, 0x00, 0x00,
  0x00
}};
{static}const unsigned int {name}_len = 13;
"""
_DECLARATIONS = "extern const unsigned char {name}[];\nextern const unsigned int {name}_len;\n\n"


def _integer(word: bytes) -> int:
    return int(word, 8 if re.fullmatch(rb"-?0[0-7]+", word) else 0)


class _Bytes(dict[bytes, int]):
    """The value of each spelling of an element. A file has few, so each is parsed once."""

    def __missing__(self, word: bytes) -> int:
        found = _ELEMENT.fullmatch(word)
        if not found or not -128 <= (value := _integer(found[1])) <= 255:
            raise KeyError(word)
        self[word] = value % 256
        return self[word]


@dataclass(frozen=True, eq=False)
class CArray:
    """`code` is `text` with blanks for comments and strings. The elements fill `start` to `end`."""

    text: bytes
    code: bytes
    start: int
    end: int

    @property
    def _declaration_start(self) -> int:
        earliest = max(self.start - _MOST_DECLARATION_BYTES, 0)
        return max(self.code.rfind(b";", earliest, self.start) + 1, earliest)

    @cached_property
    def name(self) -> str:
        found = _NAME.search(self.code[self._declaration_start : self.start])
        return (found[1] or found[2]).decode() if found else "model"

    @cached_property
    def data(self) -> bytes:
        values, chunks, at = _Bytes(), [], self.start
        while at < self.end:
            stop = self.code.find(b",", at + _CHUNK_BYTES, self.end)
            stop = self.end if stop < 0 else stop
            words = self.code[at:stop].split(b",")
            if stop == self.end and not words[-1].strip():
                words.pop()
            try:
                chunks.append(bytes(map(values.__getitem__, words)))
            except KeyError as error:
                (word,) = error.args
                before = b",".join(words[: words.index(word)]) + b"," + word.rstrip()
                line = self.code.count(b"\n", 0, at) + before.count(b"\n") + 1
                shown = b" ".join(word.split())[:40].decode(errors="replace")
                raise FormatError(
                    f"line {line}: expected a byte of {self.name}, found {shown!r}"
                ) from None
            at = stop + 1
        return b"".join(chunks)

    def stated_lengths(self) -> Iterator[tuple[int, int, int]]:
        """Where the text states the array's length, and as what."""
        name, length = self.name.encode(), len(self.data)
        sized = rb"\b%b\s*+\[\s*+(%b)[uU]?\s*+\]|,\s*+(%b)[uU]?\s*+>\s*+%b\b" % (
            name,
            _NUMBER,
            _NUMBER,
            name,
        )
        own, others = [], []
        for start, end in ((0, self.start), (self.end, len(self.code))):
            for found in re.compile(sized).finditer(self.code, start, end):
                group = found.lastindex or 0
                yield *found.span(group), _integer(found[group])
            for found in _CONSTANT.finditer(self.code, start, end):
                stated = (*found.span(2), _integer(found[2]))
                if re.fullmatch(rb"(?i)%b_?(len|length|size)" % name, found[1]):
                    own.append(stated)
                elif stated[2] == length:
                    others.append((found[1], stated))
        yield from own
        # A constant that begins with the name of another array is that one's.
        rivals = tuple(
            a.name.encode() for a in _models(self.text, self.code) if a.start != self.start
        )
        yield from (stated for word, stated in others if not word.startswith(rivals))

    def holding(self, data: bytes) -> bytes:
        """The source text with other bytes in the array, and their number wherever it is stated."""
        lengths = [(start, end, b"%d" % len(data)) for start, end, _ in self.stated_lengths()]
        measured = re.search(rb"sizeof\W*+%b\b" % self.name.encode(), self.code)
        if not lengths and not measured and len(data) != len(self.data):
            message = (
                f"{self.name} now has {len(data)} bytes; if another file states its length as"
                f" {len(self.data)}, change that"
            )
            warnings.warn(message, ConvlabWarning, stacklevel=2)
        text = bytearray(self.text)
        for start, end, new in sorted([*lengths, (self.start, self.end, self._elements(data))])[
            ::-1
        ]:
            text[start:end] = new
        return bytes(text)

    def _elements(self, data: bytes) -> bytes:
        """The bytes in the notation, the indentation and the line length of the old ones."""
        old = self.code[self.start : self.end]
        newline = b"\r\n" if b"\r\n" in self.text else b"\n"
        rows = [row for row in old[:4096].split(b"\n")[1:-1] if b"," in row] or [b"  " + b"0," * 12]
        row = max(rows, key=lambda row: row.count(b","))
        indent, per_row = row[: len(row) - len(row.lstrip())][:8], row.count(b",")
        if b"-" in old:
            words = [b"%d" % (value - 256 * (value > 127)) for value in range(256)]
        elif b"0x" in old.lower():
            digits = b"0x%02X" if re.search(rb"[A-F]", old) else b"0x%02x"
            words = [digits % value for value in range(256)]
        else:
            words = [b"%d" % value for value in range(256)]
        lines = (
            indent + b", ".join(map(words.__getitem__, data[at : at + per_row]))
            for at in range(0, len(data), per_row)
        )
        return newline + (b"," + newline).join(lines) + newline


def _models(text: bytes, code: bytes) -> Iterator[CArray]:
    """The arrays that begin as a .tflite file does."""
    for found in _INITIALIZER.finditer(code):
        start, end = found.span(1)
        words = code[start : min(end, start + 4096)].split(b",", 8)[4:8]
        spelled = [_ELEMENT.fullmatch(word) for word in words]
        if [word and _integer(word[1]) for word in spelled] == [*b"TFL3"]:
            array = CArray(text, code, start, end)
            if not found[2]:
                raise FormatError(f"the array {array.name} has no end; the file is cut short")
            yield array


def find_array(text: bytes, name: str | None = None) -> CArray:
    """The array that holds a model. Among several, `name` picks one."""
    if b"\0" in text[:4096]:
        raise FormatError("expected C source, found null bytes; if it is text, save it as UTF-8")
    code = _COMMENT_OR_TEXT.sub(lambda found: re.sub(rb"[^\n]", b" ", found[0]), text)
    arrays = list(_models(text, code))
    if not arrays and re.search(rb"\bextern\b[^;{]{0,200}\[", code):
        raise FormatError("this only declares an array; open the .cc or .c file that has its bytes")
    if not arrays:
        raise FormatError(
            "expected an array of numbers that holds a .tflite file, with TFL3 at bytes 4 to 7;"
            " found none"
        )
    chosen = arrays if len(arrays) == 1 else [array for array in arrays if array.name == name]
    if len(chosen) != 1:
        names = [array.name for array in arrays]
        remedy = (
            f"pick one with {option('function')}" if len(chosen) < 2 else "keep one of each name"
        )
        raise FormatError(f"it holds the models {names}; {remedy}")
    (array,) = chosen
    if stated := {length for _, _, length in array.stated_lengths()} - {len(array.data)}:
        message = f"{array.name} has {len(array.data)} bytes, but the file states {min(stated)}"
        warnings.warn(message, ConvlabWarning, stacklevel=2)
    return array


def new_array(stem: str, is_header: bool) -> CArray:
    """The text for a model that does not come from one. A header may be included in many files."""
    name = "g_" + re.sub(r"\W", "_", stem, flags=re.ASCII)
    text = _NEW.format(
        name=name,
        guard="#pragma once\n\n" * is_header,
        static="static " * is_header,
        declarations="" if is_header else _DECLARATIONS.format(name=name),
    )
    return find_array(text.encode())
