"""Graphs of one op on one element type, to ask a runtime what it has."""

from dataclasses import replace

import convlab as cl
from convlab.core.op import OPS
from convlab.core.samples import sample_inputs
from convlab.formats.files import encode
from tests.op_cases import draw_cases

_SCALES = {"int8": (1 / 16, 3), "uint8": (1 / 16, 131), "int16": (1 / 4096, 0)}


def _with_constant_parameters(case):
    """Only the data are inputs, as in a real model."""
    graph, feeds = case.build()
    op, names = OPS[case.op], graph.node("y").inputs
    data = names if op.role == "elementwise" and case.op != "PRelu" else names[op.data]
    data = names if case.op in ("AddN", "BatchMatMulV2") else data
    constants = {
        name: cl.Node(name, "Const", (), {"value": feeds[name]})
        for name in feeds
        if name not in data
    }
    nodes = [constants.get(node.name, node) for node in graph.nodes]
    return cl.Graph(nodes, graph.outputs), {name: feeds[name] for name in data if name in feeds}


def _quantized(graph, dtype):
    """The same op with its floats stored as `dtype`, and its weights as LiteRT wants them."""
    last, op = graph.node("y"), OPS[graph.node("y").op]
    scale, zero = _SCALES[dtype]
    grid = cl.Quantization(dtype, (scale,), (zero,))
    nodes = []
    for node in graph.nodes[:-1]:
        if not graph.type(node.output).is_float:
            nodes.append(node)
        elif node.op == "Placeholder":
            nodes.append(replace(node, attrs={**node.attrs, "dtype": dtype}, quant=grid))
        else:
            weights = op.weights is not None and dtype != "uint8"
            own = cl.Quantization("int8", (1 / 64,), (0,)) if weights else grid
            nodes.append(
                replace(node, attrs={"value": own.quantize(node.attrs["value"] / 4)}, quant=own)
            )
    if isinstance(op.int8_result, cl.Quantization):
        fixed = op.int8_result
        centred = fixed.zero_points[0] + {"int8": 0, "uint8": 128}.get(dtype, -fixed.zero_points[0])
        grid = cl.Quantization(
            dtype, (1 / 32768,) if dtype == "int16" else fixed.scales, (centred,)
        )
    rounds = op.role != "move" and graph.type("y").is_float
    return cl.Graph([*nodes, replace(last, quant=grid if rounds else None)], graph.outputs)


def single_op_graphs(op, dtype, count):
    """Those of `count` drawn cases that convlab runs and writes as .tflite, with their inputs."""
    for case in draw_cases(op, count, "float32" if dtype in _SCALES else dtype):
        try:
            graph, feeds = _with_constant_parameters(case)
            if dtype in _SCALES:
                graph = _quantized(graph, dtype)
                feeds = sample_inputs(graph)
            if graph.inputs and all(y.size for y in cl.run(graph, feeds).values()):
                encode(graph, "model.tflite")
                yield graph, feeds
        except cl.ConvlabError:
            continue
