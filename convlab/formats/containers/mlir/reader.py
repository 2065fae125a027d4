"""From a parsed function to a graph: scopes, inlining, and the check of declared types."""

import re
import warnings
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from convlab.core.graph import Graph, annotated, placeholder
from convlab.core.node import Node, Opaque
from convlab.core.tensors import TensorType
from convlab.formats.containers.mlir.calls import callee, inlined_size, is_spelled_out, referenced
from convlab.formats.containers.mlir.carried import FORMAT, Spelling, spell
from convlab.formats.containers.mlir.custom_forms import in_signature_order
from convlab.formats.containers.mlir.decoding import CONSTANTS, read_operation
from convlab.formats.containers.mlir.source import Definition
from convlab.formats.containers.mlir.syntax import Block, Function, Operation, ParseError, Position
from convlab.formats.containers.mlir.type_text import NOTHING, read_type, with_own_sizes, write_type
from convlab.formats.draft import Draft, Unsupported
from convlab.support.errors import ConvlabError, ConvlabWarning, FormatError, GraphError
from convlab.support.limits import limits

_Scope: TypeAlias = ChainMap[str, str]  # from %names to tensors

_TERMINATORS = ("return", "func.return", "tf_executor.fetch", "tf_executor.yield", "tfl.yield")
_WRAPPERS = ("tf_executor.graph", "tf_executor.island", "tfl.custom_tf")
_CONTROL = ""  # the tensor of a result that only orders ops
# Unknown ops stay even if nothing uses them, for they may have effects. These have none.
_PURE = (*CONSTANTS, "tfl.no_value", "tf.NoOp")
_PURE_NAMES = ("broadcast_in_dim", "dynamic_broadcast_in_dim", "scast")  # in several dialects


def _is_pure(operation: Operation) -> bool:
    dialect, _, name = operation.name.partition(".")
    return operation.name in _PURE or name in _PURE_NAMES or dialect == "shape"


def _stem(operation: Operation) -> str:
    """A result's own name, or for %3, one such as conv2d_3."""
    name = operation.results[0][0][1:] if operation.results else str(operation.position.line)
    return (
        f"{operation.name.rpartition('.')[2].strip('_').lower()}_{name}" if name.isdigit() else name
    )


class _Reading:
    def __init__(self, definition: Definition, strict: bool) -> None:
        self.strict = strict
        self.section = definition.section
        self.draft = Draft(stem="")
        self.kept: list[str] = []
        self.elided: set[str] = set()
        self.caveats: list[str] = []
        self.contradictions: list[str] = []  # all but the first mostly follow from it
        self.where = ""

    @contextmanager
    def at(self, position: Position, subject: str) -> Iterator[None]:
        """Make errors say where they are. The innermost place counts."""
        outer, here = self.where, f"{position}: {subject}"
        self.where = here
        try:
            yield
        except GraphError as error:
            labels = self.draft.final_names
            problem = re.sub(r"'(.*?)'", lambda m: f"'{labels.get(m[1], m[1])}'", error.problem)
            raise FormatError(f"{self.where} is ill-typed: {problem}") from None
        except ConvlabError as error:
            if self.where is not here or isinstance(error, ParseError):
                raise  # it has an inner place already
            raise type(error)(f"{self.where}: {error}") from None
        self.where = outer

    def block(self, block: Block, scope: _Scope, function: Function) -> list[str]:
        """Add a block's ops, and give what it returns."""
        for operation in block.operations:
            with self.at(operation.position, operation.name):
                if operation.name in _TERMINATORS:
                    return self.operands(
                        operation, scope, operation.operand_types or operation.types
                    )
                self.operation(operation, scope, function)
        raise FormatError("expected a return at its end, found none")

    def body(self, function: Function, inputs: Sequence[str]) -> list[str]:
        assert function.body
        results = self.block(function.body, self.bind(function.body, inputs, ChainMap()), function)
        with self.at(function.body.operations[-1].position, "the function's type"):
            self.check(results, function.result_types, "result")
        return results

    def bind(self, block: Block, inputs: Sequence[str], outer: _Scope) -> _Scope:
        self.check(inputs, [held for _, held in block.arguments], "argument")
        return outer.new_child(dict(zip((name for name, _ in block.arguments), inputs)))

    def operands(self, operation: Operation, scope: _Scope, types: list[str] | None) -> list[str]:
        for name in operation.operands:
            if name not in scope and not operation.tail[1]:  # a loop names its own values there
                raise FormatError(f"{name} is not defined before this use")
        inputs = [scope[name] for name in operation.operands if scope.get(name)]
        if declared := [held for held in types or () if held != "!tf_executor.control"]:
            self.check(in_signature_order(operation, inputs), declared, "operand")
        return inputs

    def check(self, tensors: Sequence[str], declared: Sequence[str], what: str) -> None:
        if len(tensors) != len(declared):
            raise GraphError("", "", f"it declares {len(declared)} {what}s but has {len(tensors)}")
        for index, (tensor, text) in enumerate(zip(tensors, declared)):
            stated, inferred = read_type(text), self.draft.type(tensor)
            if not _agree(stated, inferred):
                which = f"its {what}" if len(declared) == 1 else f"{what} {index}"
                problem = f"{which} is declared as {text}, but is {write_type(inferred)}"
                if self.strict:
                    raise GraphError("", "", problem)
                self.contradictions.append(f"{self.where}: {problem}; going on with that")

    def operation(self, operation: Operation, scope: _Scope, function: Function) -> None:
        inputs = self.operands(operation, scope, operation.operand_types)
        if operation.name in _WRAPPERS and operation.regions:
            inner = operation.regions[0]
            arguments = inputs if inner.arguments else []
            results = self.block(inner, self.bind(inner, arguments, scope), function)
            results += [_CONTROL] * (operation.name == "tf_executor.island")
        elif called := callee(operation, self.section):
            results = self.body(called, inputs)
            self.check(results, operation.result_types, "result")
        else:
            results = self.translate(operation, inputs, scope, function)
        if operation.results and operation.result_count != len(results):
            raise FormatError(
                f"expected names for {len(results)} results, found {operation.result_count}"
            )
        remaining = iter(results)
        for name, count in operation.results:
            if name in scope.maps[0]:
                raise FormatError(f"{name} is defined twice")
            scope.update((f"{name}#{index}", next(remaining)) for index in range(count))
            scope[name] = scope[f"{name}#0"]

    def translate(
        self, operation: Operation, inputs: list[str], scope: _Scope, function: Function
    ) -> list[str]:
        draft, types = self.draft, [*map(read_type, operation.result_types)]
        draft.stem = stem = draft.reserve(_stem(operation))
        results: list[str] = []
        try:
            made = read_operation(draft, operation, inputs, types, self.elided)
            results = [made] if isinstance(made, str) else list(made)
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
            # Attributes come from the text, so they can be of any kind and length.
            raise FormatError(f"its attributes and operands do not fit the op: {error}") from error
        except Unsupported as reason:
            if str(reason):
                self.caveats.append(f"{self.where} is kept but cannot run: {reason}")
        if not results or len(results) < len(types):
            carried = self.carry(operation, inputs, types, scope, function)
            if not results and not _is_pure(operation):
                self.kept += carried
            results += carried[len(results) : len(types)]
        self.check(results, operation.result_types, "result")
        for index, tensor in enumerate(results):
            draft.claim(tensor, draft.reserve(f"{stem}:{index}") if index else stem)
        return results

    def carry(
        self,
        operation: Operation,
        operands: list[str],
        types: list[TensorType],
        scope: _Scope,
        function: Function,
    ) -> Sequence[str]:
        inputs, outputs = list(operands), self.draft.fresh("opaque", len(types))
        head, tail = spell(operation, function.text, scope, inputs)
        text = "".join(map(str, head + tail))
        functions = referenced(text, self.section)
        if operation.operand_types is None:
            listed = operation.separator.join(operation.types)
            spelling = Spelling(head, None, tail, listed, functions)
        elif operation.reducer and operands[2:]:  # its types are in another order than its text
            types_text = f"({', '.join(operation.operand_types)}) -> ({', '.join(operation.types)})"
            spelling = Spelling(head, None, tail, types_text, functions)
        else:
            spelling = Spelling(head, len(operands), tail, "", functions)
        # An op of which the text leaves something out equals no other.
        settings = (
            (spelling, *operation.result_types) if is_spelled_out(text, functions) else object()
        )
        own_types = tuple(map(with_own_sizes, types or [NOTHING], outputs))
        opaque = Opaque(FORMAT, own_types, spelling, settings)
        return self.draft.add_node(
            Node(outputs[0], operation.name, tuple(inputs), {}, outputs, None, opaque)
        )


def _agree(stated: TensorType, inferred: TensorType) -> bool:
    # A reference or a resource may say more or less about what it holds.
    special = stated.dtype.startswith(("!", "resource", "variant"))
    same = special or (stated.dtype, stated.quant) == (inferred.dtype, inferred.quant)
    return same and stated.admits(inferred.shape)


def _entry_names(function: Function, key: str, count: int) -> list[str]:
    """The names that tf.entry_function gives to the inputs or the outputs, if it names them all."""
    entry = function.attrs.get("tf.entry_function")
    listed = entry.get(key) if isinstance(entry, dict) else None
    names = [name.strip() for name in listed.split(",")] if isinstance(listed, str) else []
    return names if len(names) == count and all(names) else []


def read_function(definition: Definition, strict: bool) -> Graph:
    function = definition.function
    if function is None or function.body is None:
        raise FormatError(f"line {definition.line}: @{definition.name} has no body")
    reading, arguments = _Reading(definition, strict), function.body.arguments
    draft = reading.draft
    with reading.at(function.position, f"@{definition.name}"):
        limits.enforce("nodes", inlined_size(function, definition.section), "with calls inlined")
        given = _entry_names(function, "inputs", len(arguments))
        inputs = [draft.reserve(name) for name in given or (name[1:] for name, _ in arguments)]
        for name, (_, held) in zip(inputs, arguments):
            draft.claim(draft.add_node(placeholder(name, read_type(held)))[0], name)
        results = reading.body(function, inputs)
        outputs = _named_outputs(draft, results, _entry_names(function, "outputs", len(results)))
        nodes = [
            n.renamed(draft.final_names) for n in draft.needed([*inputs, *outputs, *reading.kept])
        ]
        graph = Graph(nodes, [draft.final_names.get(name, name) for name in outputs], inputs)
    if elided := graph.inputs[len(inputs) :]:
        reading.caveats.append(f"the text leaves out the values of {list(elided)}: they are inputs")
        note = "The text leaves out constants' values, so nothing shows that they are the same."
        graph = annotated(graph, {"unread": (object(), note)})
    for caveat in reading.contradictions[:1] + reading.caveats:
        warnings.warn(caveat, ConvlabWarning, stacklevel=3)
    return graph


def _named_outputs(draft: Draft, results: list[str], names: list[str]) -> list[str]:
    """The results under these names. Another tensor that has one of them makes way."""
    holders = {draft.final_names.get(tensor, tensor): tensor for tensor in draft.producers}
    outputs, named = list(results), set()
    for index, (tensor, name) in enumerate(zip(results, names)):
        holder = holders.get(name)
        if holder != tensor:
            if holder and (holder in named or draft.producers[holder].op == "Placeholder"):
                name = draft.reserve(name)
            elif holder:
                draft.final_names[holder] = draft.reserve(name)
            if tensor in named or draft.producers[tensor].op == "Placeholder":
                tensor = outputs[index] = draft.op("Identity", tensor)
            holders.pop(draft.final_names.get(tensor, tensor), None)
            draft.final_names[tensor], holders[name] = name, tensor
        named.add(tensor)
    return outputs
