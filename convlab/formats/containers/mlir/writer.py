"""From a graph to the text of a module, and the difference between two such texts."""

import difflib
import hashlib
import warnings
from collections.abc import Iterator, Mapping, Sequence

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.tensors import Array, Tensor
from convlab.formats.containers.mlir.attributes import write_attribute
from convlab.formats.containers.mlir.carried import FORMAT, Spelling, from_text, holes
from convlab.formats.containers.mlir.dense import ELIDED
from convlab.formats.containers.mlir.encoding import DIALECTS, spelling_of
from convlab.formats.containers.mlir.exporter import Dialect, Function, Module, identifier
from convlab.formats.containers.mlir.outline import with_composites
from convlab.formats.containers.mlir.syntax import quote
from convlab.formats.containers.mlir.type_text import NOTHING, write_type
from convlab.formats.dialects.foreign import ForeignOp, is_splat
from convlab.formats.draft import Draft
from convlab.support.errors import ConvlabWarning, FormatError

_DIALECTS = {dialect.name: dialect for dialect in DIALECTS}
_MOST_SHOWN = 16  # elements of a constant in a view; more than any shape or padding has


def write(
    graph: Graph, dialect: str = "tf", composites: bool = False, *, elide: bool = False
) -> str:
    """The graph as a module in the "tf", "tfl" or "stablehlo" dialect, with the function @main.

    `composites` puts each fusable spot into a private function. `elide` leaves out the values of
    large constants, for a text that is to be looked at.
    """
    if dialect not in _DIALECTS:
        raise FormatError(f"expected one of the dialects {list(_DIALECTS)}, found {dialect!r}")
    module = Module(_DIALECTS[dialect])
    carried = _carried_functions(graph)
    entry = {
        key: ",".join(name.replace(",", "_") for name in names)
        for key, names in (("inputs", graph.inputs), ("outputs", graph.outputs))
    }
    attrs = [f"tf.entry_function = {write_attribute(entry)}"]
    main = module.function(with_composites(graph, module) if composites else graph, attrs)
    lines = [
        *_function(f"@{'main_' if 'main' in carried else 'main'}", main, module.dialect, elide)
    ]
    for name, function in module.private_functions():
        lines += _function(f"private @{name}", function, module.dialect, elide)
    lines += carried.values()
    foreign = sorted({n.op for n in graph.nodes if n.opaque and n.opaque.format != FORMAT})
    if foreign and not elide:
        message = f"the MLIR text lacks the attributes of {foreign}, which convlab does not know"
        warnings.warn(message, ConvlabWarning, stacklevel=2)
    return "module {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def text_diff(before: Graph, after: Graph, dialect: str = "tf") -> str:
    """A unified diff of the two graphs' texts. It is empty if the dialect spells them alike."""
    old, new = (write(graph, dialect, elide=True).splitlines(True) for graph in (before, after))
    return "".join(difflib.unified_diff(old, new, "before", "after", n=2))


def _carried_functions(graph: Graph) -> dict[str, str]:
    spellings = (node.opaque.payload for node in graph.nodes if node.opaque)
    return {
        name: text
        for spelling in spellings
        if isinstance(spelling, Spelling)
        for name, text in spelling.functions.items()
    }


def _value_names(body: Draft, nodes: Sequence[Node]) -> dict[str, str]:
    """Values are named after tensors, not numbered, so a step changes only its own lines."""
    names, taken = {}, dict[str, int]()
    for tensor in (name for node in nodes for name in node.outputs):
        wanted = identifier(body.final_names.get(tensor, tensor))
        taken[wanted] = taken.get(wanted, 0) + 1
        names[tensor] = f"%{wanted}-{taken[wanted]}" if taken[wanted] > 1 else f"%{wanted}"
    return names


def _function(head: str, function: Function, dialect: Dialect, elide: bool) -> Iterator[str]:
    body = function.body
    nodes = body.needed([*function.inputs, *function.outputs, *function.kept])
    names = _value_names(body, nodes)
    arguments = ", ".join(f"{names[x]}: {write_type(body.type(x))}" for x in function.inputs)
    attrs = f" attributes {{{', '.join(function.attrs)}}}" * bool(function.attrs)
    yield f"func.func {head}({arguments}) -> {_returned(body, function.outputs)}{attrs} {{"
    for node in nodes:
        if node.op == "Const" and not node.opaque:
            lines = _constant(names[node.output], body.tensor(node.output), dialect, elide)
            yield from (f"  {line}" for line in lines)
        elif node.opaque:
            yield f"  {_operation(body, node, names)}"
    returned = ", ".join(names[y] for y in function.outputs)
    yield f"  return {returned} : {_types(body, function.outputs)}" if returned else "  return"
    yield "}"


def _types(body: Draft, tensors: Sequence[str]) -> str:
    return ", ".join(write_type(body.type(name)) for name in tensors)


def _returned(body: Draft, tensors: Sequence[str]) -> str:
    return _types(body, tensors) if len(tensors) == 1 else f"({_types(body, tensors)})"


def _constant(name: str, tensor: Tensor, dialect: Dialect, elide: bool) -> list[str]:
    value = tensor.value
    assert value is not None
    if not elide or value.size <= _MOST_SHOWN or is_splat(value):
        return dialect.constant(name, write_attribute, tensor)

    def left_out(array: Array) -> str:
        return f"{ELIDED} : {write_type(Tensor.of(array).type)}"

    *first, last = dialect.constant(name, left_out, tensor)
    # With this a diff shows a step that changes nothing but the values.
    return [
        *first,
        f"{last}  // values {hashlib.blake2b(value.tobytes(), digest_size=4).hexdigest()}",
    ]


def _spelling(node: Node) -> Spelling:
    assert node.opaque
    payload = node.opaque.payload
    if isinstance(payload, Spelling):
        return payload
    if isinstance(payload, ForeignOp):
        return spelling_of(payload)
    # An unknown op from another kind of file, written without its attributes. If it shares its
    # name with one of convlab's, the node has it behind its dialect.
    op = node.op.removeprefix("tf.").removeprefix("tfl.")
    name = f"tfl.{op.lower()}" if node.opaque.format == "tflite" else f"tf.{op}"
    return from_text(f"{quote(name)}({holes(len(node.inputs))})")


def _operation(body: Draft, node: Node, names: Mapping[str, str]) -> str:
    spelling = _spelling(node)
    head, tail = (
        "".join(piece if isinstance(piece, str) else names[node.inputs[piece]] for piece in pieces)
        for pieces in (spelling.head, spelling.tail)
    )
    results = [name for name in node.outputs if body.type(name) != NOTHING]
    if spelling.typed is None:
        types = spelling.fixed_types
    else:
        types = f"({_types(body, node.inputs[: spelling.typed])}) -> {_returned(body, results)}"
    defined = f"{', '.join(names[y] for y in results)} = " * bool(results)
    return f"{defined}{head}{f' : {types}' * bool(types)} {tail}".rstrip()
