"""One of convlab's nodes as LiteRT's operators."""

from collections.abc import Sequence
from dataclasses import replace

from convlab.core.graph import Graph
from convlab.core.inference import infer
from convlab.core.node import Node
from convlab.formats.dialects.foreign import ForeignOp, typed_attrs
from convlab.formats.dialects.litert.layers import LAYERS, Options
from convlab.formats.dialects.litert.spellings import SPELLINGS, require_spatial_block
from convlab.formats.dialects.litert.table import BUILTIN_NAMES, BUILTINS, is_native
from convlab.formats.draft import Draft, Unsupported
from convlab.ops.space_to_batch import PAIR_OPS

_WITH_ACTIVATION = ("ADD", "SUB", "MUL", "DIV", "CONCATENATION")


def lower(draft: Draft, node: Node, options: Options) -> Sequence[str] | Node:
    """The results of the nodes added in its place, or else the node, ready for `as_operator`."""
    if node.op == "Identity" and not node.quant:
        return node.inputs
    if node.op in LAYERS:
        result = LAYERS[node.op](draft, node, options)
        return [result] if result else node
    name = BUILTIN_NAMES.get(node.op, "")
    from_file = options.had(node.output, name)
    respell = not from_file and (options.runnable or node.op == "BiasAdd")
    if respell and node.op in SPELLINGS and (result := SPELLINGS[node.op](draft, node)):
        return [result]
    if not name:
        raise Unsupported("LiteRT has no such operator")
    if not is_native(draft.call(node)):
        raise Unsupported(f"LiteRT's {name} does not have the settings {dict(node.attrs)}")
    if from_file and node.op in PAIR_OPS:
        require_spatial_block(draft, node)  # the converter writes others, which do not load
    return _fitted(draft, node) if options.runnable and not from_file else node


def _fitted(draft: Draft, node: Node) -> Node:
    """The node with the operand types that its operator takes."""
    name = BUILTIN_NAMES[node.op]
    builtin, inputs = BUILTINS[name], list(node.inputs)
    for held in (*map(draft.type, inputs), *draft.result_types(node)):
        if held.dtype == "uint16" and held.quant:
            raise Unsupported(f"LiteRT has no quantized uint16, found {held}")
    for held in map(draft.type, inputs):
        if builtin.most_axes and len(held.shape or ()) > builtin.most_axes:
            raise Unsupported(f"LiteRT's {name} takes up to {builtin.most_axes} axes, found {held}")
        if held.dtype == "int16" and held.quant and any(held.quant.zero_points):
            raise Unsupported(f"LiteRT's int16 tensors have zero point 0, found {held}")
        if held.dtype in ("float16", "float64") and name not in ("CAST", "SHAPE", "RESHAPE"):
            raise Unsupported(f"LiteRT's {name} computes in float32, found {held}")
    for index in builtin.sizes:
        inputs[index] = draft.as_int32(inputs[index])
    if name in ("GATHER", "GATHER_ND") and draft.known(inputs[1]) is not None:
        inputs[1] = draft.as_int32(inputs[1])  # TFLite Micro takes no other indices
    return replace(node, inputs=tuple(inputs))


def as_operator(within: Draft | Graph, node: Node) -> ForeignOp:
    """The operator for a node that `lower` has left."""
    name, inputs = BUILTIN_NAMES[node.op], list(node.inputs)
    attrs = typed_attrs(node) | dict(BUILTINS[name].fixed)
    if name in _WITH_ACTIVATION:
        attrs["fused_activation_function"] = "NONE"
    if name in ("CONCATENATION", "GATHER"):
        axis = within.known(inputs.pop())
        if axis is None or axis.dtype == object:
            raise Unsupported(f"LiteRT's {name} needs a constant axis")
        attrs["axis"] = axis.item()
    elif name == "PACK":
        attrs["values_count"] = len(inputs)
    elif name in ("SPLIT", "SPLIT_V"):
        attrs["num_splits"] = attrs.pop("num_split")
    elif name == "STRIDED_SLICE":  # TensorFlow ignores this mask on a dropped axis; LiteRT does not
        attrs["begin_mask"] &= ~attrs["shrink_axis_mask"]
    elif name == "L2_NORMALIZATION":
        del attrs["axis"], attrs["epsilon"]
    elif name == "QUANTIZE":
        del attrs["ties_to_even"], attrs["round_first"]  # `round_ties_first` has seen to it
    types = [tensor.type for tensor in infer(node, [within.tensor(x) for x in node.inputs])]
    return ForeignOp("tfl", name, inputs, attrs, types, node.outputs)
