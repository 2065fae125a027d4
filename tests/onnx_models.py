"""Small ONNX models made with onnx.helper, and what is in a written file."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from convlab.formats.files import decode, encode


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype("float32")


def ints(*values):
    return np.array(values, "int64")


def node(op, inputs, outputs="y", **attrs):
    """Names are separated by commas, and an empty one is an operand that is left out."""
    return helper.make_node(op, inputs.split(",") if inputs else [], outputs.split(","), **attrs)


def declared(name, given):
    """An array stands for its type, and a list of sizes for a float32 tensor."""
    dtype, shape = (given.dtype, given.shape) if hasattr(given, "dtype") else ("float32", given)
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, code, shape)


def model(nodes, inputs, constants=None, outputs=("y",), opset=18, domains=()):
    stored = [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items()]
    ends = [onnx.ValueInfoProto(name=name) for name in outputs]
    graph = helper.make_graph(nodes, "net", [declared(*i) for i in inputs.items()], ends, stored)
    imports = [helper.make_opsetid("", opset), *(helper.make_opsetid(d, 1) for d in domains)]
    version = helper.find_min_ir_version_for(imports, ignore_unknown=True)
    return helper.make_model(graph, opset_imports=imports, ir_version=max(version, 4))


def opened(proto, **options):
    return decode(proto.SerializeToString(), "model.onnx", **options)


def saved(graph, check=True):
    proto = onnx.ModelProto.FromString(encode(graph, "model.onnx"))
    if check:
        onnx.checker.check_model(proto, full_check=True)
    return proto


def op_types(proto):
    return [each.op_type for each in proto.graph.node]


def attributes(proto_node):
    return {given.name: helper.get_attribute_value(given) for given in proto_node.attribute}
