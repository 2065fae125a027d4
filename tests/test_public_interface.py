"""The interface is kept for good. Its record may gain lines and trailing parameters, no more."""

import inspect
from pathlib import Path

import convlab as cl
from convlab.cli.arguments import parser
from scripts.write_reference import public_names

RECORD = Path(__file__).with_name("public_interface.txt")


def interface():
    """A line for each name with its parameters, and for each flag, rule and example."""
    for owner, members in public_names().items():
        for name, value in members.items():
            parameters = inspect.signature(value).parameters if inspect.isfunction(value) else {}
            yield " ".join([f"{owner}.{name}", *(p for p in parameters if p != "self")])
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
