"""The interface is kept for good. Its record may gain lines and trailing parameters, no more."""

import inspect
from pathlib import Path

import numpy as np
import pytest

import convlab as cl
from convlab.cli.arguments import parser
from convlab.formats.files import decode, encode
from scripts.write_reference import public_names

RECORD = Path(__file__).with_name("public_interface.txt")


def interface():
    """A line for each name with its parameters, and for each flag, rule and example."""
    for owner, members in public_names().items():
        for name, value in members.items():
            parameters = inspect.signature(value).parameters if inspect.isfunction(value) else {}
            yield " ".join([f"{owner}.{name}", *(p for p in parameters if p != "self")])
    yield from (f"convlab {flag}" for flag in parser()._option_string_actions)
    for command, options in parser()._subparsers._group_actions[0].choices.items():
        yield from (f"convlab {command} {flag}" for flag in options._option_string_actions)
    yield from (f"rule {rule.name}" for rule in cl.list_rules() if rule.built_in)
    yield from (f"example {name}" for name in cl.examples())


def test_nothing_recorded_has_gone():
    current = [line.split() for line in interface()]
    for line in map(str.split, RECORD.read_text().splitlines()):
        assert any(now[: len(line)] == line for now in current), line


def test_nothing_is_public_by_accident():
    assert set(interface()) <= set(RECORD.read_text().splitlines())


def test_an_op_is_defined_as_the_first_release_described():
    from convlab.ops import OPS
    from convlab.ops.base import define
    from convlab.ops.elementwise import same_type

    define("Sinh", same_type, lambda call: np.sinh(call.array()), role="elementwise")
    try:
        b = cl.Builder()
        graph = b.build(b.op("Sinh", b.input([1])))
        assert cl.run(graph, {"x": [1.0]})["sinh"] == pytest.approx(1.1752012)
        for path in ("sinh.pb", "sinh.mlir"):
            assert cl.compare(graph, decode(encode(graph, path), path)).verdict == "identical"
    finally:
        del OPS["Sinh"]
