"""Reading an ONNX file: its ops are translated one by one, or else carried along."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError, Message
from onnx import (
    ModelProto,
    NodeProto,
    TensorProto,
    TypeProto,
    checker,
    defs,
    helper,
    numpy_helper,
    shape_inference,
)

from convlab.core.graph import Graph, placeholder
from convlab.core.node import Node, Opaque
from convlab.core.op import role
from convlab.core.ordering import execution_order
from convlab.core.sizes import Size
from convlab.core.tensors import Array, Shapes, TensorType
from convlab.formats.containers.onnx.carried import (
    SMALL_BYTES,
    STANDARD_DOMAINS,
    Carried,
    Origin,
    captures,
    checker_context,
)
from convlab.formats.containers.onnx.external import load_external_data
from convlab.formats.containers.onnx.functions import inlined
from convlab.formats.containers.onnx.values import (
    UNKNOWN_DTYPE,
    bodies,
    decode_attribute,
    decode_tensor,
    decode_type,
    encode_type,
    tensor_type,
    type_code,
)
from convlab.formats.dialects.onnx import reader as dialect
from convlab.formats.dialects.onnx.table import (
    FORMAT,
    NEWEST_KNOWN,
    OLDEST_READ,
    OnnxOp,
    SourceNode,
)
from convlab.formats.draft import Draft, Unsupported
from convlab.support.errors import ConvlabError, FormatError, GraphError, LimitError
from convlab.support.limits import limits

_FREE_TEXT = ("doc_string", "metadata_props", "producer_name", "producer_version")
_CONSTANT_DTYPES = {"value_float": "float32", "value_int": "int64"}


def read(data: bytes, folder: Path | None = None, shapes: Shapes | None = None) -> Graph:
    """`folder` is where external weights may be. `shapes` replace those that inputs declare."""
    try:
        model = ModelProto.FromString(data)
    except DecodeError:
        raise FormatError("this is no ONNX model, or a damaged or truncated one") from None
    versions = [given.version for given in model.opset_import if given.domain in STANDARD_DOMAINS]
    if not model.graph.output or not model.opset_import:
        missing = "opset" if model.graph.output else "graph with outputs"
        raise FormatError(f"this is no ONNX model, or a truncated one: it has no {missing}")
    opset = min(versions, default=OLDEST_READ)
    newest = defs.onnx_opset_version()
    if not 1 <= opset <= newest:
        raise FormatError(
            f"found opset {opset}, and the installed package onnx knows 1 to {newest}; upgrade it"
        )
    limits.enforce("nodes", len(model.graph.node), "the graph")
    _require_text(model)
    whole = model.SerializeToString() if load_external_data(model, folder) else None
    return _Reader(inlined(model), opset).graph(shapes or {}, whole)


def _require_text(message: Message) -> None:
    """Protobuf gives bytes for a name that is not UTF-8."""
    if isinstance(message, TensorProto):  # listing its fields would copy its data
        fields: Any = [(message.DESCRIPTOR.fields_by_name["name"], message.name)]
    else:
        fields = [pair for pair in message.ListFields() if pair[0].name not in _FREE_TEXT]
    for field, value in fields:
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE):
            for item in [value] if isinstance(value, str | bytes | Message) else value:
                if isinstance(item, bytes):
                    raise FormatError("a name in it is not UTF-8 text; the file is damaged")
                if isinstance(item, Message):
                    _require_text(item)


@cache
def _schema(op: str, opset: int, domain: str) -> defs.OpSchema | None:
    try:
        return defs.get_schema(op, opset, "" if domain in STANDARD_DOMAINS else domain)
    except defs.SchemaError:
        return None


@cache
def _defaults(schema: defs.OpSchema) -> dict[str, Any]:
    given = [attribute.default_value for attribute in schema.attributes.values()]
    return {default.name: decode_attribute(default) for default in given if default.type}


class _Reader:
    def __init__(self, model: ModelProto, opset: int) -> None:
        self._model, self._opset, graph = model, opset, model.graph
        stated = (*graph.value_info, *graph.output, *graph.input)
        self._declared = {value.name: value.type for value in stated}
        stored = [*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)]
        names = [name for node in graph.node for name in node.output]
        self._draft = Draft([*self._declared, *names, *(tensor.name for tensor in stored)])
        self._tensors = {"": ""}  # from the file's names to the draft's
        self._named: dict[str, Size] = {}  # the free sizes that the file has names for
        self._titles: dict[str, SourceNode] = {}
        self._context = checker_context(opset)

    def graph(self, shapes: Shapes, whole: bytes | None) -> Graph:
        graph, draft = self._model.graph, self._draft
        stored = {tensor.name: tensor for tensor in graph.initializer}
        sparse = {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        inputs = [
            end.name for end in graph.input if end.name not in stored and end.name not in sparse
        ]
        outputs = [end.name for end in graph.output]
        nodes = list(graph.node)
        nodes += [helper.make_node("Constant", [], [n], sparse_value=t) for n, t in sparse.items()]
        ordered = _ordered(nodes, [*inputs, *stored], outputs)
        for name in inputs:
            self._input(name, shapes.get(name))
        for name, tensor in stored.items():
            self._constant(name, tensor)
        for proto in ordered:
            self._node(proto)
        read = {name for proto in nodes for name in proto.input}
        unread = [y for p in nodes if p.op_type != "Constant" for y in p.output if y not in read]
        roots = [self._tensors[name] for name in (*inputs, *outputs, *unread) if name]
        roots += [node.output for node in draft.added if node.opaque and node.inputs]
        operators = sum(proto.op_type != "Constant" for proto in nodes)
        origin = Origin(self._shell(), self._opset, self._titles, operators, whole)
        return Graph(draft.finish(roots), outputs, inputs, {FORMAT: origin})

    def _shell(self) -> ModelProto:
        for part in ("node", "initializer", "sparse_initializer", "value_info"):
            self._model.graph.ClearField(part)
        return ModelProto.FromString(self._model.SerializeToString())  # this frees the weights

    def _bind(self, name: str, tensor: str) -> None:
        """A tensor that has a name already gets its second one from an Identity."""
        if not self._draft.claim(tensor, name):
            tensor = self._draft.op("Identity", tensor)
            self._draft.claim(tensor, name)
        self._tensors[name] = tensor

    def _input(self, name: str, shape: Sequence[int | None] | None) -> None:
        declared = self._declared[name]
        held = decode_type(declared, name, {})
        if held.dtype == UNKNOWN_DTYPE:
            raise FormatError(f"the input {name!r} has no type")
        node = placeholder(name, replace(held, quant=self._input_quantization(name, held)))
        if shape is not None and len(shape) == len(shape if held.shape is None else held.shape):
            node = replace(node, attrs={**node.attrs, "shape": tuple(shape)})
        self._bind(name, self._draft.add_node(node)[0])
        for dim, size in zip(declared.tensor_type.shape.dim, self._draft.type(name).shape or ()):
            if dim.dim_param not in ("", "?"):
                self._named.setdefault(dim.dim_param, size)

    def _input_quantization(self, name: str, held: TensorType) -> Any:
        """That of an integer input which is only ever dequantized, in one way."""
        graph = self._model.graph
        readers = [] if held.is_float else [node for node in graph.node if name in node.input]
        ways = {(node.op_type, node.domain, *node.input) for node in readers}
        if len(ways) != 1 or readers[0].op_type != "DequantizeLinear":
            return None
        given = {t.name: decode_tensor(t) for t in graph.initializer if t.name in readers[0].input}
        scales, zeros = (given.get(operand) for operand in [*readers[0].input, "", ""][1:3])
        with suppress(Unsupported):
            if scales is not None and scales.size == 1:
                op = OnnxOp(FORMAT, "DequantizeLinear", ())
                return dialect.quantization.quantization(op, held, scales, zeros)
        return None

    def _constant(self, name: str, tensor: TensorProto | Array) -> None:
        value = tensor if isinstance(tensor, np.ndarray) else decode_tensor(tensor)
        if value is not None:
            node = Node(name, "Const", (), {"value": value})
        else:  # such as int4 weights, which only unknown ops can read
            assert isinstance(tensor, TensorProto)
            proto = helper.make_node("Constant", [], [name], value=tensor)
            proto.attribute[0].t.ClearField("name")
            carried = Carried(proto, (TypeProto(),))
            opaque = Opaque(FORMAT, (tensor_type(tensor),), carried, self._settings(proto))
            node = Node(name, "Constant", opaque=opaque)
        self._bind(name, self._draft.add_node(node)[0])

    def _node(self, proto: NodeProto) -> None:
        title = proto.name or next(filter(None, proto.output))
        self._draft.stem, start = next(filter(None, proto.output)), len(self._draft.added)
        try:
            try:
                results = self._translated(proto)
            except Unsupported:
                results = self._carried(proto)
        except LimitError:
            raise
        except GraphError as error:
            raise GraphError(title, proto.op_type, error.problem) from error
        except (ConvlabError, checker.ValidationError) as error:
            raise GraphError(title, proto.op_type, " ".join(str(error).split())) from error
        except (ValueError, TypeError, LookupError, ArithmeticError) as error:
            problem = f"its attributes and operands do not fit the op: {error}"
            raise GraphError(title, proto.op_type, problem) from error
        for name, tensor in zip(proto.output, results):
            if name:
                self._bind(name, tensor)
                self._titles[name] = SourceNode(proto.name, proto.op_type, name)
        for node in self._draft.added[start:]:
            if role(node) == "conv" and node.output not in results:  # a 1-D one, between its views
                self._titles[node.output] = self._titles[proto.output[0]]

    def _translated(self, proto: NodeProto) -> Sequence[str]:
        known = proto.op_type in (*dialect.READERS, "Constant") and proto.domain in STANDARD_DOMAINS
        schema = _schema(proto.op_type, self._opset, "") if known else None
        if not schema or schema.since_version > NEWEST_KNOWN:
            raise Unsupported
        oldest = _schema(proto.op_type, OLDEST_READ, "") if self._opset < OLDEST_READ else schema
        if oldest and oldest.since_version != schema.since_version:
            raise FormatError(
                f"convlab reads it from opset {OLDEST_READ} on, and the file has {self._opset};"
                " onnx.version_converter updates it"
            )
        checker.check_node(proto, self._context)
        if proto.op_type == "Constant":
            return self._literal(proto)
        attrs = _defaults(schema) | {
            given.name: decode_attribute(given) for given in proto.attribute
        }
        inputs = [self._tensors[name] for name in proto.input]
        op = OnnxOp(FORMAT, proto.op_type, inputs, attrs, (), tuple(proto.output), (), self._opset)
        return dialect.read(self._draft, op)

    def _literal(self, proto: NodeProto) -> Sequence[str]:
        (given,), (name,) = proto.attribute, proto.output
        if given.name == "value":
            self._constant(name, given.t)
        elif dtype := _CONSTANT_DTYPES.get(given.name.removesuffix("s")):
            self._constant(name, np.array(helper.get_attribute_value(given), dtype))
        else:
            raise Unsupported
        return ()

    def _carried(self, proto: NodeProto) -> Sequence[str]:
        operands = [name for name in (*proto.input, *captures(proto)) if name]
        names = [name for name in proto.output if name]
        inferred = self._inferred(proto, operands)
        protos = [self._best_type(name, inferred.get(name)) for name in names]
        types = [decode_type(given, name, self._named) for given, name in zip(protos, names)]
        self._declared.update(zip(names, protos))
        payload = Carried(NodeProto.FromString(proto.SerializeToString()), tuple(protos))
        opaque = Opaque(FORMAT, tuple(types), payload, self._settings(proto))
        inputs = tuple(self._tensors[name] for name in operands)
        op = (
            proto.op_type if proto.domain in STANDARD_DOMAINS else f"{proto.domain}.{proto.op_type}"
        )
        self._draft.add_node(Node(names[0], op, inputs, {}, tuple(names), opaque=opaque))
        return list(proto.output)

    def _definition(self, proto: NodeProto) -> tuple[int, defs.OpSchema | None]:
        """The version of the node's domain in this file, and what its op is in that version."""
        versions = {given.domain: given.version for given in self._model.opset_import}
        version = self._opset if proto.domain in STANDARD_DOMAINS else versions.get(proto.domain, 0)
        return version, _schema(proto.op_type, min(max(version, 0), 2**20), proto.domain)

    def _settings(self, proto: NodeProto) -> Any:
        """Equal for two nodes only if they compute the same from the same operands."""
        version, schema = self._definition(proto)
        if schema and not any(bodies(proto)):
            version = schema.since_version
        attrs = sorted(attribute.SerializeToString() for attribute in proto.attribute)
        given = [[bool(name) for name in names] for names in (proto.input, proto.output)]
        functions = [] if schema else [f.SerializeToString() for f in self._model.functions]
        return repr(given), version, *attrs, *functions

    def _best_type(self, name: str, inferred: TypeProto | None) -> TypeProto:
        """The inferred type, with what only the file can tell, as of a custom op's result."""
        best, declared = TypeProto(), self._declared.get(name, TypeProto())
        best.CopyFrom(inferred if inferred and inferred.WhichOneof("value") else declared)
        ours, theirs = best.tensor_type.shape, declared.tensor_type.shape
        if declared.tensor_type.HasField("shape") and not best.tensor_type.HasField("shape"):
            ours.CopyFrom(theirs)
        return best

    def _inferred(self, proto: NodeProto, operands: list[str]) -> dict[str, TypeProto]:
        _, schema = self._definition(proto)
        types, values = {}, {}
        for name in operands:
            held = self._draft.type(self._tensors[name])
            if type_code(held.dtype):
                types[name] = encode_type(held, self._label)
            else:
                types[name] = self._declared.get(name, TypeProto())
            value = self._draft.known(self._tensors[name])
            if value is not None and value.nbytes <= SMALL_BYTES:
                values[name] = numpy_helper.from_array(value, name)
        # Without inference the file's own word on the types is taken.
        with suppress(shape_inference.InferenceError, checker.ValidationError, ValueError):
            if schema:
                imports = list(self._model.opset_import)
                return shape_inference.infer_node_outputs(
                    schema, proto, types, values, None, imports
                )
        return {}

    def _label(self, axis: int, size: Size) -> str:
        """A name by which a free size comes back from ONNX's shape inference."""
        label = f"size {len(self._named)}"
        self._named[label] = size
        return label


def _ordered(nodes: list[NodeProto], sources: list[str], outputs: list[str]) -> list[NodeProto]:
    """Each node after those that it reads from, which not every file keeps to."""
    outlines: dict[Node, NodeProto | None] = {Node(name, "input"): None for name in sources}
    for proto in nodes:
        results = tuple(name for name in proto.output if name)
        if not results:
            raise GraphError(proto.name, proto.op_type, "it has no results")
        operands = tuple(name for name in (*proto.input, *captures(proto)) if name)
        outlines[Node(proto.name or results[0], proto.op_type, operands, {}, results)] = proto
    produced = {name for node in outlines for name in node.outputs if name}
    for name in (*outputs, *sources):
        if name not in produced:
            raise FormatError(f"no node produces {name!r}")
    return [each for node in execution_order([*outlines]) if (each := outlines[node]) is not None]
