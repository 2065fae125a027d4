"""Reading a GraphDef: choose the part that is wanted, then interpret that part alone."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from google.protobuf import text_format
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.graph_pb2 import GraphDef

from convlab.core.conv import CONV_OPS
from convlab.core.graph import Graph, placeholder
from convlab.core.node import Node, Opaque
from convlab.core.op import OPS
from convlab.core.sizes import unknown
from convlab.core.tensors import NUMERIC_DTYPES, TensorType
from convlab.formats.containers.graphdef.calls import inlined
from convlab.formats.containers.graphdef.packed_weights import unpacked
from convlab.formats.containers.graphdef.values import (
    Proto,
    declared_dtypes,
    dtype_name,
    read_attr,
    read_shape,
)
from convlab.formats.containers.graphdef.wiring import Wiring, split_name, tensor_name
from convlab.formats.dialects.foreign import IMPLIED_BY_RESULTS, ForeignOp
from convlab.formats.dialects.tensorflow import reader as tensorflow
from convlab.formats.dialects.tensorflow.table import native_name, typed_operands
from convlab.formats.draft import Unsupported
from convlab.support.errors import ConvlabError, FormatError, GraphError
from convlab.support.limits import limits
from convlab.support.options import option

_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_FED = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")
_MOST_ALIASES = 8  # Identity nodes in a row that are looked through
_SCALAR_PLACEHOLDERS_SINCE = 22  # before this version, an empty shape meant an unknown one


class Original(NamedTuple):
    """An opaque node's NodeDef. Its last `guards` inputs are control inputs."""

    definition: bytes
    guards: int


def read(content: bytes | str, inputs: Sequence[str] = (), outputs: Sequence[str] = ()) -> Graph:
    """The graph in a binary or a text GraphDef, cut at `inputs` and `outputs` if given."""
    definition = _parse(content)
    limits.enforce("nodes", len(definition.node), "the graph")
    wiring = Wiring(unpacked(inlined(definition)))
    fed = list(dict.fromkeys(map(wiring.resolve, inputs)))
    wanted = list(map(wiring.resolve, outputs)) or wiring.marked_outputs() or wiring.sinks(fed)
    reader = _Reader(wiring, definition)
    starts = [placeholder(name, reader.type_at_cut(name)) for name in fed]
    idle = [] if inputs or outputs else reader.idle_inputs()
    # Without outputs, reading every node shows a cycle if that is the cause.
    nodes = reader.nodes([*wanted, *idle] if wanted else list(wiring.nodes), fed)
    rest = GraphDef(versions=definition.versions, library=definition.library)
    graph = Graph([*starts, *nodes], wanted, fed, {"graphdef": rest.SerializeToString()})
    if not wanted:
        raise FormatError(
            f"found no node that looks like a result; name some with {option('outputs')}"
        )
    return graph


def _parse(content: bytes | str) -> Proto:
    try:
        if isinstance(content, str):
            definition = text_format.Parse(content, GraphDef())
        else:
            definition = GraphDef.FromString(content)
    except DecodeError:
        raise FormatError("expected a GraphDef; the file is cut short, damaged or none") from None
    except (text_format.ParseError, RecursionError, ValueError) as error:
        problem = textwrap.shorten(str(error), 200, placeholder=" …")
        raise FormatError(f"expected a GraphDef in text form; at {problem}") from None
    if not definition.node:
        raise FormatError("expected a GraphDef with nodes, found none")
    return definition


class _Reader:
    def __init__(self, wiring: Wiring, definition: Proto) -> None:
        self._wiring, self._version = wiring, definition.versions.producer
        self._library = definition.library.SerializeToString(deterministic=True)
        self._functions = {function.signature.name for function in definition.library.function}
        self._uses: dict[str, list[tuple[Proto, int]]] = defaultdict(list)
        for name, operands in wiring.operands.items():
            for position, tensor in enumerate(operands):
                self._uses[tensor].append((wiring.nodes[name], position))

    def idle_inputs(self) -> list[str]:
        """Placeholders that nothing reads. They stay if there is data to make up for them."""
        types = {name: self._declared_type(name) for name in self._wiring.unread_placeholders()}
        return [n for n, t in types.items() if t.dtype in NUMERIC_DTYPES and t.shape is not None]

    def type_at_cut(self, tensor: str) -> TensorType:
        declared = self._declared_type(tensor)
        if self._wiring.nodes[split_name(tensor)[0]].op == "PlaceholderWithDefault":
            return declared
        try:
            inferred = Graph(self.nodes([tensor], []), [tensor]).type(tensor)
        except ConvlabError:  # what is cut away need not be valid
            return declared
        return declared if inferred.shape is None else inferred

    def nodes(self, wanted: Sequence[str], fed: Sequence[str]) -> list[Node]:
        """The nodes that compute `wanted` from `fed`."""
        needed = self._wiring.needed(wanted, set(fed))
        _check_frozen(needed)
        _check_size(needed)
        read: dict[str, int] = defaultdict(int)
        for tensor in (*wanted, *(t for node in needed for t in self._wiring.operands[node.name])):
            name, index = split_name(tensor)
            read[name] = max(read[name], index + 1)
        nodes = []
        for definition in needed:
            try:
                nodes += self._translate(definition, read[definition.name], fed)
            except (FormatError, ValueError, OverflowError) as error:
                raise GraphError(definition.name, definition.op, str(error)) from None
        return nodes

    def _translate(self, definition: Proto, results_read: int, fed: Sequence[str]) -> list[Node]:
        name, native = definition.name, native_name(definition.op)
        inputs, guards = self._wiring.operands[name], self._wiring.guards(name)
        in_branch = guards or self._wiring.is_pivot(name)
        count = max(results_read, _result_count(definition, inputs))
        limits.enforce("nodes", count, f"the results of node {name!r}")
        results = [tensor_name(name, index) for index in range(count)]
        outputs = [f"{tensor}/unused" if tensor in fed else tensor for tensor in results]
        if native == "Placeholder" and not in_branch:
            return [placeholder(name, self._declared_type(name))]
        if native and not in_branch and _is_numeric(definition) and self._has_kernel_size(name):
            with suppress(Unsupported):
                return tensorflow.read(_decode(definition, inputs, outputs))
        original = Original(definition.SerializeToString(), len(guards))
        # The whole library stands for the bodies, since any function may call any other.
        settings = (original, self._library if self._calls_function(definition) else b"")
        opaque = Opaque("graphdef", tuple(map(self._declared_type, results)), original, settings)
        shown = f"tf.{definition.op}" if definition.op in OPS else definition.op
        return [Node(outputs[0], shown, (*inputs, *guards), {}, tuple(outputs), opaque=opaque)]

    def _has_kernel_size(self, name: str) -> bool:
        """False for a convolution whose filter comes from an unknown op, with no shape stated."""
        nodes, operands = self._wiring.nodes, self._wiring.operands
        sources = operands[name][1:2] if nodes[name].op in CONV_OPS else []
        for _ in range(_MOST_ALIASES):
            source = nodes.get(split_name(sources[0])[0]) if sources else None
            if source is None:
                break
            if native_name(source.op) is None:
                return self._declared_type(sources[0]).static_shape is not None
            sources = operands[source.name][:1] if native_name(source.op) == "Identity" else []
        return True

    def _calls_function(self, definition: Proto) -> bool:
        """A function is named in an attribute, or is itself used as the node's op."""
        named = any(a.HasField("func") or a.list.func for a in definition.attr.values())
        return named or definition.op in self._functions

    def _declared_type(self, tensor: str) -> TensorType:
        """A tensor's type as far as the attributes around it tell, without inference."""
        name, index = split_name(tensor)
        sizes = self._declared_sizes(self._wiring.nodes[name], index)
        shape = tuple(
            unknown(f"{tensor}[{axis}]") if size is None else size
            for axis, size in enumerate(sizes or ())
        )
        return TensorType(self._declared_dtype(tensor), None if sizes is None else shape)

    def _declared_sizes(self, node: Proto, index: int) -> tuple[int | None, ...] | None:
        sizes = None
        if node.op == "Const" and "value" in node.attr:
            sizes = read_shape(node.attr["value"].tensor.tensor_shape)
        elif node.op in _FED and "shape" in node.attr:
            sizes = read_shape(node.attr["shape"].shape)
            if node.op == "Placeholder" and self._version < _SCALAR_PLACEHOLDERS_SINCE:
                sizes = sizes or None
        recorded = node.attr["_output_shapes"].list.shape if "_output_shapes" in node.attr else []
        return read_shape(recorded[index]) if sizes is None and index < len(recorded) else sizes

    def _declared_dtype(self, tensor: str) -> str:
        name, index = split_name(tensor)
        node = self._wiring.nodes[name]
        own = [declared_dtypes(node, key) for key in ("Tout", "dtype", "DstT")]
        expected = [_expected_dtypes(reader, position) for reader, position in self._uses[tensor]]
        guessed = [declared_dtypes(node, key) for key in ("out_type", "output_type", "T")]
        found = next(filter(None, [*own, *expected, *guessed]), ["float32"])
        return found[min(index, len(found) - 1)]


def _result_count(definition: Proto, inputs: Sequence[str]) -> int:
    if definition.op == "IdentityN":
        return max(len(inputs), 1)
    stated = [definition.attr[key].i for key in ("num", "num_split") if key in definition.attr]
    is_list = definition.op in ("Unpack", "Split", "SplitV")
    return max(1, len(declared_dtypes(definition, "Tout")), *(stated if is_list else ()))


def _is_numeric(definition: Proto) -> bool:
    dtypes = {dtype for key in definition.attr for dtype in declared_dtypes(definition, key)}
    if definition.op == "Const" and "value" in definition.attr:
        dtypes.add(dtype_name(definition.attr["value"].tensor.dtype))
    return dtypes <= NUMERIC_DTYPES


def _decode(definition: Proto, inputs: Sequence[str], outputs: Sequence[str]) -> ForeignOp:
    """The op without its annotations, and without the attributes that repeat operands' types."""

    def types(*keys: str) -> list[TensorType]:
        return [TensorType(t, None) for key in keys for t in declared_dtypes(definition, key)]

    attrs = {
        key: read_attr(definition.attr[key], f"node {definition.name!r}")
        for key in definition.attr
        if key in IMPLIED_BY_RESULTS or not (key[:1] == "_" or declared_dtypes(definition, key))
    }
    results = types("Tout", "T")[:1] or [TensorType("float32", None)]
    return ForeignOp("tf", definition.op, inputs, attrs, results, outputs, types("Ta", "Tb"))


def _expected_dtypes(reader: Proto, position: int) -> list[str]:
    """The element type that a node declares for one of its operands, if it is known which."""
    op = "AddV2" if reader.op == "Add" else reader.op
    if op not in OPS:
        return []
    operands = range(sum(not name.startswith("^") for name in reader.input))
    keys = [key for key, at in typed_operands(op).items() if position in operands[at:][:1]]
    if op != "SelectV2" and position in operands[OPS[op].data]:
        keys.append("T")
    return declared_dtypes(reader, keys[0]) if keys else []


def _check_frozen(nodes: Sequence[Proto]) -> None:
    for node in nodes:
        if node.op in _VARIABLES or declared_dtypes(node, "dtype") == ["resource"]:
            raise FormatError(
                f"the graph is not frozen: {node.name!r} is a variable, whose value is not in this"
                " file; freeze it with TensorFlow's convert_variables_to_constants_v2"
            )
        if node.op == "NextIteration":
            raise FormatError(
                f"{node.name!r} closes a TensorFlow 1 while loop, and convlab's graphs have no"
                f" cycles; leave the loop out with {option('inputs')} or {option('outputs')}"
            )


def _check_size(nodes: Sequence[Proto]) -> None:
    """A short list of values can stand for a huge constant, and a small file can hold many."""
    tensors = (node.attr["value"].tensor for node in nodes if "value" in node.attr)
    types = (
        TensorType(dtype_name(t.dtype), tuple(abs(d.size) for d in t.tensor_shape.dim))
        for t in tensors
    )
    limits.enforce("file_bytes", sum(t.least_bytes for t in types), "the constants, written out")
