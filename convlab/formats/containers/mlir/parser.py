"""From the text of one function to its operations."""

import re
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from convlab.formats.containers.mlir.grammar import GRAMMAR
from convlab.formats.containers.mlir.syntax import (
    Block,
    Dense,
    Function,
    Operation,
    ParseError,
    Position,
    Verbatim,
    unquote,
)


class _Signature(NamedTuple):
    operands: list[str]
    results: list[str]


class _Operand(str):
    """A value's name among the pieces of a custom form."""


def _position(token: Token) -> Position:
    return Position(token.line or 0, token.column or 0)


def _key(token: str) -> str:
    key = token.removesuffix("=").strip()
    return unquote(key) if key.startswith('"') else key


@v_args(inline=True)
class _Assemble(Transformer[Token, Any]):
    """Called as each rule is reduced, so that no tree is built and nothing recurses."""

    def start(self, *items: Any) -> Function | None:
        for item in items:
            if isinstance(item, Function):
                return item
            if isinstance(item, Operation) and item.name == "func.func":
                signature = item.attrs.get("function_type")
                types = signature.results if isinstance(signature, _Signature) else []
                body = next((block for block in item.regions if block.operations), None)
                return Function(item.position, item.attrs, types, body, (0, 0))
        return None

    def function(self, keyword: Token, *parts: Any) -> Function:
        arguments, returned, attrs, body = parts[-4:]
        if body and not body.arguments:
            body.arguments = arguments
        span = (keyword.start_pos or 0, body.end if body else 0)
        return Function(_position(keyword), attrs or {}, returned or [], body, span)

    def argument(self, name: Token | None, held: Token, *_: Any) -> tuple[str, str]:
        return str(name or ""), str(held)

    def argument_types(self, arguments: list[tuple[str, str]]) -> list[str]:
        return [held for _, held in arguments]

    def region(self, _: Token | None, arguments: Any, *rest: Any) -> Block:
        *operations, closing = rest
        return Block(arguments or [], operations, closing.end_pos)

    def operation(self, results: Token | None, operation: Operation) -> Operation:
        if results:
            groups = re.findall(r"(%[^\s,:=]+)(?::(\d+))?", results)
            operation.results = [(name, int(count or 1)) for name, count in groups]
            operation.position = _position(results)
        return operation

    def generic(self, name: Token, *parts: Any) -> Operation:
        operands, properties, regions, attrs, colon, signature = parts
        made = self._operation(unquote(name), name, colon, signature)
        made.operands, made.regions = operands, regions or []
        made.attrs = (properties or {}) | (attrs or {})
        return made

    def custom(self, name: Token, pieces: list[Any], *parts: Any) -> Operation:
        colon, signature, tail = parts
        made = self._operation(str(name), name, colon, signature)
        made.tail, made.reducer = tail or (made.tail, None)
        for piece in pieces:
            if isinstance(piece, _Operand):
                made.operands.append(piece)
            elif isinstance(piece, dict):
                made.attrs |= piece
            else:
                made.literals.append(piece)
        return made

    def _operation(self, name: str, token: Token, colon: Token | None, types: Any) -> Operation:
        start, end = token.start_pos or 0, (colon.start_pos if colon else token.end_pos) or 0
        made = Operation(name, _position(token), (start, end))
        if isinstance(types, _Signature):
            made.operand_types, made.types = types
        elif types:
            made.types, made.separator = types
        return made

    def executor(self, name: Token, *parts: Any) -> Operation:
        inner = next(part for part in parts if isinstance(part, Block | Operation))
        if isinstance(inner, Operation):  # the short form of an island with one op
            group, count = f"%{inner.position.line}", len(inner.types)
            inner.results = [(group, count)] if count else []
            values = [f"{group}#{index}" for index in range(count)]
            inner = Block(
                [], [inner, Operation("tf_executor.yield", inner.position, (0, 0), values)]
            )
        return Operation(str(name), _position(name), regions=[inner])

    def tail(self, first: Token, *parts: Any) -> tuple[tuple[int, int], Block | None]:
        """A reducer has a group of two arguments for each input: all the first ones come first."""
        pairs = [
            [str(x) for x in part if isinstance(x, _Operand)]
            for part in parts
            if type(part) is tuple
        ]
        arguments = [(name, "") for side in zip(*pairs) for name in side]
        reducer = Block(arguments, [part for part in parts if isinstance(part, Operation)])
        return (first.start_pos or 0, parts[-1].end_pos), reducer if first == "reducer" else None

    def pieces(self, *pieces: Any) -> list[Any]:
        return [one for piece in pieces for one in (piece if type(piece) is tuple else [piece])]

    def group(self, *pieces: Any) -> tuple[Any, ...]:
        return tuple(self.pieces(*pieces))

    def functional(self, operands: list[str], results: Any) -> _Signature:
        return _Signature(operands, results if isinstance(results, list) else [str(results)])

    def types(self, *tokens: Token) -> list[str]:
        return [*map(str, tokens)]

    operands = types

    def listed(self, *tokens: Token) -> tuple[list[str], str]:
        return self.types(*tokens), ", "

    def arrowed(self, *tokens: Token) -> tuple[list[str], str]:
        return self.types(*tokens), " -> "

    def converted(self, source: Token, _: Token, result: Token) -> tuple[list[str], str]:
        return self.types(source, result), " to "

    def entry(self, key: Token, value: Any = True) -> dict[str, Any]:
        return {_key(key): value}

    keyed = entry

    def dictionary(self, *entries: dict[str, Any]) -> dict[str, Any]:
        return {key: value for entry in entries for key, value in entry.items()}

    properties = dictionary

    def typed(self, value: Any, held: Token) -> Any:
        if isinstance(value, Dense):
            return Dense(value.text, str(held))
        # Infinities and NaNs are spelled as their bits.
        return Dense(f"dense<{value:#x}>", f"tensor<{held}>") if _is_bits(value, held) else value

    def number(self, token: Token) -> int | float:
        if "x" in token:
            return int(token, 16)
        return int(token) if token.lstrip("+-").isdigit() else float(token)

    def word(self, token: Token) -> Any:
        return {"true": True, "false": False}.get(str(token), Verbatim(token))

    def string(self, token: Token) -> str:
        return unquote(token)

    def dense(self, token: Token) -> Dense:
        return Dense(token.value)

    def value(self, token: Token) -> _Operand:
        return _Operand(token)

    def arguments(self, *items: Any) -> list[Any]:
        return [*items]

    regions = crossed = items = arguments


def _is_bits(value: Any, held: str) -> bool:
    return isinstance(value, int) and "f" in held[:2]


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, parser="lalr", lexer="basic", transformer=_Assemble())


_MOST_EXPECTED = 5
_EXPECTED = {
    "TYPE": "a type",
    "VALUE": "a value such as %0",
    "RESULTS": "an operation",
    "KEY": "an attribute",
    "NUMBER": "a number",
    "SYMBOL": "a name such as @main",
    "_ARROW": "'->'",
}


def _complaint(error: UnexpectedInput, text: str) -> str:
    at = error.pos_in_stream or 0
    found = repr(text[at : at + 30].partition("\n")[0].rstrip())
    if not isinstance(error, UnexpectedToken):
        return f"cannot read {found}"
    if error.token.type == "$END":
        found = "the end of the function's text"
    literals = {
        t.name: repr(t.pattern.value) for t in _parser().terminals if t.pattern.type == "str"
    }
    names = literals | _EXPECTED
    expected = sorted(names[name] for name in error.expected if name in names)
    if not 0 < len(expected) <= _MOST_EXPECTED:
        return f"did not expect {found}"
    return f"expected {' or '.join(expected)}, found {found}"


def parse(text: str) -> Function | None:
    """The function in a stretch of a module's text, if it has one."""
    try:
        function: Any = _parser().parse(text)
    except UnexpectedInput as error:
        where = Position(error.line, error.column)
        raise ParseError(f"{where}: {_complaint(error, text)}") from None
    return replace(function, text=text) if isinstance(function, Function) else None
