"""A file's text cut into sections and functions, each of which is parsed by itself when needed."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from convlab.formats.containers.mlir.syntax import (
    ALIAS_DEFINITION,
    COMMENT,
    RESOURCES,
    STRING,
    SUFFIX_ID,
    SYMBOL,
    Function,
    symbol_name,
)
from convlab.support.errors import FormatError
from convlab.support.limits import limits

_LANDMARK = re.compile(
    r"(?P<divider>^[ \t]*// ?-----(?=[ \t]*$|//)[^\n]*)"
    rf"|(?P<alias>^[ \t]*{ALIAS_DEFINITION})"
    rf"|(?P<resources>{RESOURCES})"
    # A function with a misspelt keyword begins a stretch too, so that it spoils no other.
    r"|(?:(?<![\w.])(?:func\.)?func\s++|^[ \t]*(?![\w.]*call)[\w.]++[ \t]++(?=[\w @]*+\())"
    rf"(?:(?P<visibility>\w++)\s++)?(?P<symbol>{SYMBOL})"
    r'|(?P<generic>"func\.func"\s*\()'
    rf"|{STRING}|{COMMENT}",
    re.M,
)
_REFERENCE = re.compile(
    rf"{STRING}|{COMMENT}|([#!]{SUFFIX_ID})(?![ \t]*[=<])|(dense_resource<[^<>]*>)"
)
# A resource's data begins with four bytes of alignment.
_BLOB = re.compile(rf'((?<![\w$.])[\w$.]++|{STRING}):\s*"0x\w{{8}}(\w*)"')
_MOST_GROWTH = 2**24  # aliases of aliases can double a text with every line


@dataclass
class Section:
    """What lies between two `// -----` lines. Calls and aliases reach no further."""

    aliases: dict[str, str] = field(default_factory=dict)
    functions: dict[str, "Definition"] = field(default_factory=dict)

    def expand(self, text: str, room: int) -> str:
        """The text with each alias replaced by what it stands for, on the same lines."""

        def meaning(match: re.Match[str]) -> str:
            nonlocal room
            replacement = self.aliases.get(match[1] or match[2] or "", match[0])
            room -= len(replacement) - len(match[0])
            if room < 0:
                raise FormatError(f"the alias {match[0]} expands to an absurdly long text")
            return replacement

        return _REFERENCE.sub(meaning, text) if self.aliases else text

    def define(self, line: str, room: int) -> None:
        name, _, value = (part.strip() for part in line.partition("="))
        if not value.startswith("loc("):
            room += _MOST_GROWTH - sum(map(len, self.aliases.values()))
            self.aliases[name] = self.expand(value.replace("\n", " "), room)

    def attach(self, resources: str) -> None:
        for name, data in _BLOB.findall(resources):
            self.aliases[f"dense_resource<{name}>"] = f'dense<"0x{data}">'


@dataclass(eq=False)
class Definition:
    """A function's stretch of the file, which reaches to where the next function begins."""

    name: str
    private: bool
    section: Section
    file: str
    start: int
    line: int
    end: int = 0

    @cached_property
    def function(self) -> Function | None:
        from convlab.formats.containers.mlir.parser import parse  # loads lark

        column = self.start - self.file.rfind("\n", 0, self.start)
        text = "\n" * (self.line - 1) + " " * (column - 1) + self.file[self.start : self.end]
        expanded = self.section.expand(text, _MOST_GROWTH + 16 * len(self.file))
        try:
            return parse(expanded)
        except FormatError:
            if expanded != text:
                parse(text)  # if the aliases are not at fault, this gives the file's own column
            raise


def definitions(text: str) -> list[Definition]:
    """The stretches of the text in order. One without a name comes before a section's functions."""
    limits.enforce("file_bytes", len(text), "the MLIR text")
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    found = [Definition("", True, Section(), text, 0, 1)]
    for match in _LANDMARK.finditer(text):
        last = found[-1]
        if match["alias"]:
            last.section.define(match["alias"], len(text))
        elif match["resources"]:
            last.section.attach(match["resources"])
        elif match.lastgroup:
            last.end, line = match.start(), last.line + text.count("\n", last.start, match.start())
            section = Section() if match["divider"] else last.section
            name = symbol_name(match["symbol"]) if match["symbol"] else ""
            private = match["visibility"] == "private"
            found.append(Definition(name, private, section, text, last.end, line))
    found[-1].end = len(text)
    for definition in found:
        if text.startswith('"func.func"', definition.start):
            _name_generic(definition)
        definition.section.functions.setdefault(definition.name, definition)
    return found


def _name_generic(definition: Definition) -> None:
    """In the generic form, the name and the visibility are attributes."""
    text = definition.file[definition.start : definition.end]
    name = re.search(rf"sym_name\s*=\s*({STRING})", text)
    definition.name = symbol_name(name[1]) if name else f"line {definition.line}"
    definition.private = bool(re.search(r'sym_visibility\s*=\s*"private"', text))
