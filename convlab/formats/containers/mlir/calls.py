"""Calls between functions: which are inlined, and how large that makes a function."""

from collections.abc import Mapping

from convlab.formats.containers.mlir.carried import symbols, without_locations
from convlab.formats.containers.mlir.dense import ELIDED_LITERAL
from convlab.formats.containers.mlir.source import Section
from convlab.formats.containers.mlir.syntax import Block, Function, Operation, symbol_name
from convlab.support.errors import FormatError

# A call with this mark stands for one of convlab's ops; its function spells that op out.
OWN_PREFIX = "convlab."

_CALLS = {
    "call": "callee",
    "func.call": "callee",
    "tf.PartitionedCall": "f",
    "tf.StatefulPartitionedCall": "f",
    "tf.LegacyCall": "f",
    "stablehlo.composite": "decomposition",
    "mhlo.composite": "decomposition",
}
_MOST_DEPTH = 64


def own_op(attrs: dict[str, object], literals: list[object]) -> str | None:
    """The op that a call is marked as standing for."""
    mark = attrs.get("name", next(iter(literals), None))
    marked = isinstance(mark, str) and mark.startswith(OWN_PREFIX)
    return str(mark).removeprefix(OWN_PREFIX) if marked else None


def callee(operation: Operation, section: Section) -> Function | None:
    """The function to inline for an operation, if it is a call of one that has a body here."""
    if operation.name not in _CALLS or own_op(operation.attrs, operation.literals):
        return None
    symbol = operation.attrs.get(_CALLS[operation.name], next(iter(operation.literals), None))
    definition = section.functions.get(symbol_name(symbol)) if isinstance(symbol, str) else None
    function = definition.function if definition else None
    return function if function and function.body else None


def inlined_size(function: Function, section: Section) -> int:
    """How many ops inlining will give. It takes no longer than reading each function once."""
    measured: dict[int, tuple[int, int]] = {}  # for each block: its size and how deep it nests

    def measure(block: Block, path: list[int]) -> tuple[int, int]:
        if id(block) in path:
            raise FormatError("it leads to a function that calls itself, which cannot be inlined")
        if id(block) not in measured and len(path) < _MOST_DEPTH:
            called = [callee(operation, section) for operation in block.operations]
            inner = [function.body for function in called if function and function.body]
            inner += [region for operation in block.operations for region in operation.regions]
            found = [measure(each, [*path, id(block)]) for each in inner]
            measured[id(block)] = (
                len(block.operations) + sum(size for size, _ in found),
                1 + max((depth for _, depth in found), default=0),
            )
        if len(path) + measured.get(id(block), (0, 1))[1] > _MOST_DEPTH:
            raise FormatError(f"its calls and regions nest more than {_MOST_DEPTH} deep")
        return measured[id(block)]

    assert function.body
    return measure(function.body, [])[0]


def referenced(text: str, section: Section) -> dict[str, str]:
    """The text of the functions that an op refers to, and of those that they refer to."""
    found: dict[str, str] = {}
    pending = symbols(text)
    while pending:
        name = pending.pop()
        function = section.functions[name].function if name in section.functions else None
        if function and function.span != (0, 0) and name not in found:
            start, end = function.span
            # A declaration has no closing brace, and takes one line.
            own = function.text[start:end] if end else function.text[start:].partition("\n")[0]
            found[name] = without_locations(own)
            pending += symbols(found[name])
    return found


def is_spelled_out(text: str, functions: Mapping[str, str]) -> bool:
    """Whether an op's text and that of its `referenced` functions hold all that it computes with.

    They do not if values are elided, or if a symbol is a global or a function without a body.
    """
    whole = " ".join([text, *functions.values()])
    defined = {
        name for name, body in functions.items() if body.rstrip().endswith("}") and "return" in body
    }
    return not ELIDED_LITERAL.search(whole) and defined.issuperset(symbols(whole))
