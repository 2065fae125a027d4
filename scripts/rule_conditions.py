"""The conditions that a rule can state, read from its source and that of the helpers it calls."""

import ast
import inspect
import sys
import textwrap
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from convlab.rewrite import Rule, Site

_DEMAND_ARGUMENT = {"require": 1, "refuse": 0}
Function = Callable[..., Any]


def conditions(rule: Rule) -> list[str]:
    return list(dict.fromkeys(_demands(rule.function, set())))


@cache
def _methods() -> dict[str, list[Function]]:
    modules = [module for name, module in sys.modules.items() if name.startswith("convlab.rules.")]
    classes = [
        value
        for module in modules
        for value in vars(module).values()
        if inspect.isclass(value) and value.__module__ == module.__name__
    ]
    found: dict[str, list[Function]] = {"require_private": [Site.require_private]}
    for owner in classes:
        for name, method in vars(owner).items():
            if inspect.isfunction(method) and not name.startswith("_"):
                found.setdefault(name, []).append(method)
    return found


def _demands(function: Function, seen: set[Function]) -> Iterator[str]:
    if function in seen:
        return
    seen.add(function)
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    for call in sorted(calls, key=lambda call: call.lineno):
        if isinstance(call.func, ast.Name) and call.func.id == "require_none":
            yield from _texts(call.args[1], tree, function)
        elif isinstance(call.func, ast.Name):
            callee = function.__globals__.get(call.func.id)
            if inspect.isfunction(callee) and callee.__module__.startswith("convlab.rules."):
                yield from _demands(callee, seen)
        elif isinstance(call.func, ast.Attribute) and call.func.attr in _DEMAND_ARGUMENT:
            yield from _texts(call.args[_DEMAND_ARGUMENT[call.func.attr]], tree, function)
        elif isinstance(call.func, ast.Attribute):
            for method in _methods().get(call.func.attr, ()):
                yield from _demands(method, seen)


def _texts(value: ast.expr, tree: ast.AST, function: Function) -> list[str]:
    """What an expression can say: literals, and names bound to them in the function or module."""
    if isinstance(value, ast.Constant):
        return [value.value] if isinstance(value.value, str) else []
    if isinstance(value, ast.JoinedStr):
        return [
            "".join(
                str(part.value) if isinstance(part, ast.Constant) else "…" for part in value.values
            )
        ]
    if not isinstance(value, ast.Name):
        return []
    if isinstance(constant := function.__globals__.get(value.id), str):
        return [constant]
    bound = [
        node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == value.id
    ]
    return [text for source in bound for text in _texts(source, tree, function)]
