"""Writing a graph as an ONNX file, with all that its source file had around it."""

from collections.abc import Sequence

from onnx import (
    ModelProto,
    NodeProto,
    TensorShapeProto,
    ValueInfoProto,
    checker,
    helper,
    numpy_helper,
    shape_inference,
)

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.sizes import Size
from convlab.core.tensors import Array
from convlab.formats.containers.onnx.carried import (
    SMALL_BYTES,
    STANDARD_DOMAINS,
    Carried,
    Origin,
    captures,
    checker_context,
    inner_names,
    rename_captures,
)
from convlab.formats.containers.onnx.values import (
    bodies,
    decode_type,
    encode_attribute,
    encode_type,
    type_code,
)
from convlab.formats.dialects.onnx.lowering import lower
from convlab.formats.dialects.onnx.table import (
    FORMAT,
    OLDEST_WRITTEN,
    USUAL_OPSET,
    OnnxOp,
    SourceNode,
)
from convlab.support.errors import FormatError

_MOST_BYTES = 2**31 - 2**20  # protobuf's limit, less room for the nodes


def write(graph: Graph) -> bytes:
    """In the opset of the source file, so that whatever ran that runs this."""
    origin: Origin = graph.metadata.get(FORMAT) or _blank(graph)
    opset = max(origin.opset, OLDEST_WRITTEN)
    carried = [c for node in graph.nodes if (c := _carried(node))]
    taken = {name for op in carried for name in inner_names(op.node)}
    ops, constants = lower(graph, opset, origin.nodes, taken)
    if (size := sum(value.nbytes for value in constants.values())) > _MOST_BYTES:
        raise FormatError(
            f"one ONNX file holds less than 2 GiB, and the weights are {size:,} bytes"
        )
    model = _model(origin, opset)
    interface = _Interface(graph, origin)
    model.graph.input.extend(map(interface.end, graph.inputs))
    model.graph.output.extend(map(interface.end, graph.outputs))
    titles: set[str] = set()
    for op in ops:
        node = _restored(op) if "carried" in op.attrs else _encoded(op)
        title, was, _ = origin.nodes.get(op.outputs[0], SourceNode())
        node.name = (
            title if title and title not in titles and was == node.op_type else op.outputs[0]
        )
        while node.name in titles:
            node.name += "_"
        titles.add(node.name)
        model.graph.node.append(node)
        model.graph.value_info.extend(interface.results(op))
    if not carried:
        _require_valid(model, constants)
    elif opset != origin.opset:
        _require_same_ops(carried, origin.opset)
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(value, name))
    return bytes(model.SerializeToString())


def _carried(node: Node) -> Carried | None:
    payload = node.opaque.payload if node.opaque else None
    return payload if isinstance(payload, Carried) else None


def _blank(graph: Graph) -> Origin:
    wide = any(
        graph.type(node.output).quant and "16" in graph.type(node.output).dtype
        for node in graph.nodes
    )
    model = ModelProto(producer_name="convlab")
    return Origin(model, max(USUAL_OPSET, 21 * wide))  # which can quantize to 16 bits


def _model(origin: Origin, opset: int) -> ModelProto:
    model = ModelProto()
    model.CopyFrom(origin.model)
    others = [given for given in origin.model.opset_import if given.domain not in STANDARD_DOMAINS]
    standard = helper.make_opsetid("", opset)
    del model.opset_import[:], model.graph.input[:], model.graph.output[:]
    model.opset_import.extend([standard, *others])
    if opset != origin.opset or model.ir_version < 4:
        model.ir_version = max(model.ir_version, helper.find_min_ir_version_for([standard]))
    model.graph.name = model.graph.name or "main"
    return model


def _encoded(op: OnnxOp) -> NodeProto:
    node = NodeProto(op_type=op.name, input=op.inputs, output=op.outputs)
    node.attribute.extend(encode_attribute(key, value) for key, value in sorted(op.attrs.items()))
    return node


def _filled(slots: Sequence[str], names: Sequence[str]) -> list[str]:
    """The names in the slots that are not left out."""
    given = iter(names)
    return [slot and next(given) for slot in slots]


def _restored(op: OnnxOp) -> NodeProto:
    carried, node = _carried(op.attrs["carried"]), NodeProto()
    assert carried
    node.CopyFrom(carried.node)
    node.input[:], node.output[:] = _filled(node.input, op.inputs), _filled(node.output, op.outputs)
    if any(bodies(node)):
        outer = op.inputs[sum(map(bool, node.input)) :]
        rename_captures(node, dict(zip(captures(node), outer)))
    return node


class _Interface:
    """The types that the file states. Free sizes keep the names that the source file gave them."""

    def __init__(self, graph: Graph, origin: Origin) -> None:
        self._graph, source = graph, origin.model.graph
        self._stated = {end.name: end for end in (*source.output, *source.input)}
        self._labels: dict[Size, str] = {}
        self._as_stated = all(map(self._is_as_stated, graph.inputs))
        for name in graph.inputs:
            dims = self._dims(name)
            for axis, size in enumerate(graph.type(name).shape or ()):
                label = dims[axis].dim_param if dims else f"{name}_{axis}"
                self._labels.setdefault(size, label)

    def _dims(self, name: str) -> Sequence[TensorShapeProto.Dimension]:
        dims = self._stated.get(name, ValueInfoProto()).type.tensor_type.shape.dim
        return dims if len(dims) == len(self._graph.type(name).shape or ()) else ()

    def _is_as_stated(self, name: str) -> bool:
        stated = self._stated.get(name, ValueInfoProto()).type
        return decode_type(stated, name, {}).shape == self._graph.type(name).shape

    def end(self, name: str) -> ValueInfoProto:
        held, end = self._graph.type(name), ValueInfoProto()
        end.CopyFrom(self._stated.get(name, ValueInfoProto(name=name)))
        if not type_code(held.dtype) or (held.shape is None and end.HasField("type")):
            if not end.HasField("type") and (carried := _carried(node := self._graph.node(name))):
                end.type.CopyFrom(carried.types[node.outputs.index(name)])
            if not end.HasField("type") and name in self._graph.inputs:
                raise FormatError(f"ONNX has no type for the input {name!r}, which is {held}")
            return end
        dims = self._dims(name) if self._as_stated and name not in self._graph.inputs else ()
        named = set(self._labels.values())

        def label(axis: int, size: Size) -> str | int | None:
            stated = (dims[axis].dim_param or dims[axis].dim_value or None) if dims else None
            kept = isinstance(stated, int) or stated in named
            return stated if kept else self._labels.get(size) or stated

        end.type.CopyFrom(encode_type(held, label))
        return end

    def results(self, op: OnnxOp) -> list[ValueInfoProto]:
        """The types of a custom op's results, which no inference could find again."""
        carried = _carried(op.attrs["carried"]) if "carried" in op.attrs else None
        if not carried or carried.node.domain in STANDARD_DOMAINS:
            return []
        return [
            ValueInfoProto(
                name=name, type=encode_type(held, lambda _, n: self._labels.get(n) or None)
            )
            for name, held in zip(op.outputs, op.attrs["carried"].opaque.types)
            if type_code(held.dtype) and name not in self._graph.outputs
        ]


def _require_valid(model: ModelProto, constants: dict[str, Array]) -> None:
    """Ask ONNX whether its ops take these element types. It needs no weights for that."""
    outline = ModelProto()
    outline.CopyFrom(model)
    del outline.graph.output[:]
    for name, value in constants.items():
        if value.nbytes <= SMALL_BYTES:
            outline.graph.initializer.append(numpy_helper.from_array(value, name))
        else:
            code = type_code(value.dtype.name) or 0
            outline.graph.input.append(helper.make_tensor_value_info(name, code, value.shape))
    try:
        shape_inference.infer_shapes(outline, check_type=True, strict_mode=True)
    except shape_inference.InferenceError as error:
        raise FormatError(f"ONNX does not accept it: {str(error).splitlines()[0]}") from None


def _require_same_ops(carried: Sequence[Carried], opset: int) -> None:
    context = checker_context(OLDEST_WRITTEN)
    for node in (op.node for op in carried if op.node.domain in STANDARD_DOMAINS):
        try:
            checker.check_node(node, context)
        except checker.ValidationError:
            raise FormatError(
                f"convlab writes opset {OLDEST_WRITTEN} or later, and does not know how"
                f" {node.op_type} has changed since opset {opset}; update the file with"
                " onnx.version_converter first"
            ) from None
