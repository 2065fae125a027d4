"""LiteRT as the judge of .tflite files, and small files put together without convlab's writer."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import convlab as cl
from convlab.core.samples import sample_inputs
from convlab.formats.containers.flatbuffer import read, write

REFERENCE, XNNPACK = OpResolverType.BUILTIN_REF, OpResolverType.AUTO
_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


def interpreter(data, arrays=(), resolver=REFERENCE):
    """Ready to invoke on these inputs, to which it is resized strictly."""
    lite = Interpreter(model_content=data, experimental_op_resolver_type=resolver, num_threads=1)
    indices = [end["index"] for end in lite.get_input_details()]
    for index, array in zip(indices, arrays):
        lite.resize_tensor_input(index, array.shape, strict=True)
    lite.allocate_tensors()
    for index, array in zip(indices, arrays):
        lite.set_tensor(index, array)
    return lite


def litert_outputs(data, arrays, resolver=REFERENCE):
    lite = interpreter(data, list(arrays), resolver)
    lite.invoke()
    return [lite.get_tensor(end["index"]) for end in lite.get_output_details()]


def assert_same(found, wanted, tolerance=1e-5):
    """Integers must be equal; floats may differ by a share of the largest value."""
    for a, b in zip(found, wanted, strict=True):
        slack = tolerance * np.abs(b).max(initial=0) if b.dtype.kind == "f" else 0
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        np.testing.assert_allclose(a, b, rtol=0, atol=slack)


def saved_and_checked(graph, seed=0, tolerance=1e-5):
    """The graph's file, once LiteRT, the graph and the file read back have all agreed."""
    data, feeds = write(graph), sample_inputs(graph, seed)
    wanted = litert_outputs(data, feeds.values())
    for subject in (graph, read(data)):
        assert (subject.inputs, subject.outputs) == (graph.inputs, graph.outputs)
        results = cl.run(subject, feeds)
        assert_same([results[name] for name in graph.outputs], wanted, tolerance)
    return data


def unpacked(data):
    return schema.ModelT.InitFromPackedBuf(data)


def packed(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def operator_versions(data):
    """The name and version of each operator of the first subgraph."""
    model = unpacked(data)
    codes = [model.operatorCodes[op.opcodeIndex] for op in model.subgraphs[0].operators or ()]
    return [(_NAMES[max(c.builtinCode, c.deprecatedBuiltinCode)], c.version) for c in codes]


def operator_names(data):
    return [name for name, _ in operator_versions(data)]


def table(kind, **fields):
    made = getattr(schema, f"{kind}T")()
    assert fields.keys() <= vars(made).keys()
    vars(made).update(fields)
    return made


class File:
    """Adds tensors and operators to the last subgraph. Tensors are addressed by number."""

    def __init__(self):
        self.model = table("Model", version=3, operatorCodes=[], subgraphs=[])
        self.model.buffers = [table("Buffer")]
        self.start_subgraph()

    def start_subgraph(self):
        self.subgraph = table("SubGraph", tensors=[], operators=[], inputs=[], outputs=[])
        self.model.subgraphs.append(self.subgraph)

    def buffer(self, data):
        self.model.buffers.append(table("Buffer", data=np.frombuffer(data, "uint8")))
        return len(self.model.buffers) - 1

    def tensor(self, shape, dtype="float32", scales=None, zero_point=0, axis=0, **fields):
        fields = {"name": f"t{len(self.subgraph.tensors)}", **fields}
        if scales is not None:
            points = [zero_point] * len(scales)
            fields["quantization"] = table(
                "QuantizationParameters", scale=scales, zeroPoint=points, quantizedDimension=axis
            )
        code = getattr(schema.TensorType, dtype.upper())
        self.subgraph.tensors.append(table("Tensor", shape=list(shape), type=code, **fields))
        return len(self.subgraph.tensors) - 1

    def input(self, *details, **fields):
        self.subgraph.inputs.append(self.tensor(*details, **fields))
        return self.subgraph.inputs[-1]

    def constant(self, value, **fields):
        buffer = self.buffer(value.tobytes())
        return self.tensor(value.shape, value.dtype.name, buffer=buffer, **fields)

    def op(self, name, inputs, output=None, options=None, custom=None, **fields):
        code = getattr(schema.BuiltinOperator, name)
        self.model.operatorCodes.append(
            table(
                "OperatorCode",
                builtinCode=code,
                deprecatedBuiltinCode=min(code, 127),
                customCode=custom,
            )
        )
        kind = type(options).__name__.removesuffix("T") if options else "NONE"
        operator = table(
            "Operator",
            opcodeIndex=len(self.model.operatorCodes) - 1,
            inputs=inputs,
            outputs=[] if output is None else [output],
            builtinOptionsType=getattr(schema.BuiltinOptions, kind),
            builtinOptions=options,
            **fields,
        )
        self.subgraph.operators.append(operator)
        return output

    def finish(self, *outputs):
        self.subgraph.outputs = list(outputs)
        return packed(self.model)
