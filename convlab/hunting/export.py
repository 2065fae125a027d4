"""A counterexample as a pytest function."""

import inspect
import re
import symtable
import sys
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from convlab.formats.python import building_lines, literal, with_imports
from convlab.hunting.finding import Finding
from convlab.rewrite import Rule


def _importable(thing: object) -> bool:
    module = sys.modules.get(getattr(thing, "__module__", None) or "")
    return getattr(module, "__spec__", None) is not None and module is not sys.modules["__main__"]


def _globals_read(scope: symtable.SymbolTable) -> set[str]:
    """Not attributes, local variables or words in a comment, which may be spelled like one."""
    own = {s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced()}
    return own.union(*map(_globals_read, scope.get_children()))


def _names_used(function: Callable[..., Any], seen: set[str]) -> Iterator[str]:
    """Statements that define the globals which a function from a notebook cell reads."""
    source = textwrap.dedent(inspect.getsource(function))
    mentioned = _globals_read(symtable.symtable(source, "<rule>", "exec"))
    for name in sorted(mentioned & function.__globals__.keys() - seen):
        value = function.__globals__[name]
        seen.add(name)
        if inspect.ismodule(value):
            yield f"import {value.__name__} as {name}"
        elif hasattr(value, "__name__") and _importable(value):
            yield f"from {value.__module__} import {value.__name__} as {name}"
        elif inspect.isfunction(value) and value.__name__ == name:
            yield from _names_used(value, seen)
            yield textwrap.dedent(inspect.getsource(value))
        elif isinstance(value, str | int | float | tuple | list | dict):
            yield f"{name} = {value!r}"


def _definition(rule: Rule) -> list[str]:
    """Code that makes the rule known, unless a newer definition is there already."""
    if rule.built_in:
        return []
    if _importable(rule.function) and "<locals>" not in rule.function.__qualname__:
        return [f"import {rule.function.__module__}  # defines the rule\n\n"]
    if not rule.source:
        return [f"# Define the rule {rule.name!r} before this test runs.\n\n"]
    source = textwrap.dedent(rule.source)
    if not source.startswith("@"):
        source = f"@cl.rule({rule.name!r}, at={rule.at!r}, kind={rule.kind!r})\n{source}"
    body = "\n".join([*_names_used(rule.function, {rule.function.__name__}), "", source])
    unknown = f"if {rule.name!r} not in [rule.name for rule in cl.list_rules()]:"
    return [unknown, textwrap.indent(body, "    "), ""]


def pytest_function(rule: Rule, finding: Finding) -> str:
    """The test passes once the rule refuses the graph, or rewrites it to equal values."""
    body = [*building_lines(finding.graph), f"outcomes = cl.explain(graph, {rule.name!r})"]
    body.append("assert not outcomes.faults")
    if finding.inputs:
        body += [
            "inputs = {}",
            *(f"inputs[{name!r}] = {literal(value)}" for name, value in finding.inputs.items()),
            "for step in outcomes.steps:",
            "    for check in step.check, cl.compare(graph, step.after, inputs):",
            '        assert check.verdict != "different", check.summary',
        ]
    name = re.sub(r"[^A-Za-z0-9]+", "_", rule.name)
    test = f"def test_{name}_keeps_the_result():\n" + textwrap.indent("\n".join(body), "    ")
    return with_imports("\n".join([*_definition(rule), test]))
