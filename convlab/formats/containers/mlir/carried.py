"""Ops that convlab does not know, kept as text with holes for their operands."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from convlab.core.node import Node, Opaque
from convlab.core.tensors import TensorType
from convlab.formats.containers.mlir.syntax import (
    COMMENT,
    STRING,
    SUFFIX_ID,
    SYMBOL,
    Operation,
    bracketed,
    symbol_name,
)

FORMAT = "mlir"

_LOCATION = rf"\s*+(?<![\w.])loc(?=\(){bracketed(32)}"
_WORD = re.compile(rf"{STRING}|{COMMENT}|({SYMBOL})|(%{SUFFIX_ID}(?:#\d+)?)")


@dataclass(frozen=True)
class Spelling:
    """An op's text without its results. It is the payload of an opaque node.

    A number among the pieces stands for that input. The types go between `head` and `tail`: those
    of the first `typed` inputs and the results, or if that is None, the `fixed_types`.
    """

    head: tuple[str | int, ...]
    typed: int | None
    tail: tuple[str | int, ...] = ()
    fixed_types: str = ""  # a custom form's own list of types
    functions: Mapping[str, str] = field(default_factory=dict)  # the text of those it refers to


def holes(count: int) -> str:
    """Where the operands go in the text of an op."""
    return ", ".join(["\0"] * count)


def from_text(text: str, fixed_types: str = "") -> Spelling:
    """The spelling for an op's text with `holes`. `fixed_types` replace the usual signature."""
    first, *rest = text.split("\0")
    head = (first, *(piece for pair in enumerate(rest) for piece in pair))
    return Spelling(head, None if fixed_types else len(rest), (), fixed_types)


def spelled(
    text: str, inputs: Sequence[str], outputs: tuple[str, ...], types: Sequence[TensorType]
) -> Node:
    """The node for an op's text with `holes`."""
    name, opaque = re.findall(r"[\w.]+", text)[0], Opaque(FORMAT, tuple(types), from_text(text))
    return Node(outputs[0], name, tuple(inputs), {}, outputs, None, opaque)


def without_locations(text: str) -> str:
    return re.sub(rf"({STRING})|{COMMENT}|(?<!\s){_LOCATION}", lambda match: match[1] or "", text)


def symbols(text: str) -> list[str]:
    return [symbol_name(match[1]) for match in _WORD.finditer(text) if match[1]]


def spell(
    operation: Operation, text: str, scope: Mapping[str, str], inputs: list[str]
) -> tuple[tuple[str | int, ...], tuple[str | int, ...]]:
    """The head and the tail of an op. Values that its regions capture are added to `inputs`."""
    operands = iter(range(len(inputs)))

    def pieces(span: tuple[int, int]) -> tuple[str | int, ...]:
        source, done = without_locations(text[span[0] : span[1]]).strip(), 0
        found: list[str | int] = []
        for match in (match for match in _WORD.finditer(source) if match[2]):
            found.append(source[done : match.start()])
            done = match.end()
            if match[2] not in scope:  # no name outside the op begins like this
                found.append(f"%_{match[2][1:].lstrip('_')}")
            elif (index := next(operands, None)) is not None:
                found.append(index)
            else:
                found.append(len(inputs))
                inputs.append(scope[match[2]])
        return (*found, source[done:])

    return pieces(operation.span), pieces(operation.tail)
