"""Choosing among the functions of a text."""

import difflib
import re
from collections import Counter

from convlab.core.graph import Graph
from convlab.formats.containers.mlir.reader import read_function
from convlab.formats.containers.mlir.source import Definition, definitions
from convlab.support.errors import ConvlabError, FormatError
from convlab.support.options import option

_MOST_LISTED = 12


def _by_name(text: str) -> dict[str, Definition]:
    """The second function of a name is "name#2". Text before a section's first is "line 1"."""
    named, counts = {}, Counter[str]()
    for definition in definitions(text):
        name = definition.name or f"line {definition.line}"
        counts[name] += 1
        named[name if counts[name] == 1 else f"{name}#{counts[name]}"] = definition
    return named


def read_all(text: str, *, strict: bool = True) -> dict[str, Graph | ConvlabError]:
    """Every function of every section: its graph, or the error that keeps it from being read."""
    found: dict[str, Graph | ConvlabError] = {}
    for name, definition in _by_name(text).items():
        try:
            if definition.function or definition.name:
                found[name] = read_function(definition, strict)
        except ConvlabError as error:
            found[name] = error
    return found


def read(text: str, function: str | None = None, *, strict: bool = True) -> Graph:
    """The graph of one function, with its calls inlined.

    Without a name, that is `main`, or else the only function that no other one needs. Unless
    `strict`, a declared type that contradicts the inferred one gives a warning, not an error.
    """
    stretches = _by_name(text)
    functions = {name: each for name, each in stretches.items() if each.name}
    if not functions:
        for each in stretches.values():
            _ = each.function  # a syntax error says more
        raise FormatError("expected a function such as `func.func @main(...)`, found none")
    if function is None:
        return read_function(_entry(functions), strict)
    if (name := function.removeprefix("@")) not in functions:
        near = difflib.get_close_matches(name, functions, _MOST_LISTED) or list(functions)
        raise FormatError(f"there is no function {name!r}; there is {_listed(near)}")
    return read_function(functions[name], strict)


def _entry(functions: dict[str, Definition]) -> Definition:
    public = {name: each for name, each in functions.items() if not each.private} or functions
    file = next(iter(public.values())).file
    mentions = Counter(re.findall(r"@([\w$.]+)", re.sub(r"//.*", "", file)))
    for candidates in (
        list(public.values()),
        [each for each in public.values() if each.name == "main"],
        [each for each in public.values() if "tf.entry_function" in file[each.start : each.end]],
        [each for each in public.values() if mentions[each.name] <= 1],
    ):
        if len(candidates) == 1:
            return candidates[0]
    raise FormatError(
        f"there are {len(public)} functions; choose one with {option('function')}:"
        f" {_listed(list(public))}"
    )


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if names[_MOST_LISTED:] else ""
    return ", ".join(names[:_MOST_LISTED]) + more
