"""A repaired file must run wherever its source ran, or say what it needs."""

import warnings

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import convlab as cl
from convlab.core.samples import sample_inputs
from convlab.formats.containers.flatbuffer import read, write
from tests.litert import File, assert_same, litert_outputs, operator_versions, table, unpacked

RNG = np.random.default_rng(0)


def state_runtime(file, release):
    buffer = file.buffer(release.ljust(16, b"\0"))
    file.model.metadata = [table("Metadata", name="min_runtime_version", buffer=buffer)]


def stated_runtime(data):
    model = unpacked(data)
    return bytes(model.buffers[model.metadata[0].buffer].data).rstrip(b"\0")


def chain(depthwise=False, bias_dtype=None):
    """A chain of rate 2, in float or, with a `bias_dtype`, in int16 with int8 weights."""
    file, shape = File(), (1, 3, 3, 2) if depthwise else (2, 3, 3, 2)
    held = ("int16", [0.01]) if bias_dtype else ()
    if bias_dtype:
        weights = file.constant(RNG.integers(-127, 128, shape, "int8"), scales=[0.001])
        bias = file.constant(np.array([9000, -70000], bias_dtype), scales=[0.00001])
        stated = {"quantizedBiasType": getattr(schema.TensorType, bias_dtype.upper())}
    else:
        weights, bias = (file.constant(RNG.standard_normal(s, "float32")) for s in (shape, 2))
        stated = {"depthMultiplier": 1} if depthwise else {}
    block, margins = file.constant(np.int32([2, 2])), file.constant(np.zeros((2, 2), "int32"))
    y = file.input((1, 8, 8, 2), *held)
    y = file.op("SPACE_TO_BATCH_ND", [y, block, margins], file.tensor((4, 4, 4, 2), *held))
    name, kind = ("DEPTHWISE_CONV_2D", "DepthwiseConv2D") if depthwise else ("CONV_2D", "Conv2D")
    options = table(f"{kind}Options", padding=1, strideW=1, strideH=1, **stated)
    y = file.op(name, [y, weights, bias], file.tensor((4, 2, 2, 2), *held), options)
    y = file.op("BATCH_TO_SPACE_ND", [y, block, margins], file.tensor((1, 4, 4, 2), *held))
    state_runtime(file, b"1.6.0")
    return file.finish(y)


def repaired(data):
    return write(cl.optimize(read(data)).graph)


def assert_runs_alike(data, other):
    feeds = sample_inputs(read(data)).values()
    assert_same(litert_outputs(other, feeds), litert_outputs(data, feeds))


def test_a_rewrite_that_needs_a_newer_operator_says_so():
    with pytest.warns(cl.ConvlabWarning, match="version 2 of DEPTHWISE_CONV_2D.*1.12.0.*version 1"):
        data = repaired(chain(depthwise=True))
    assert operator_versions(data) == [("DEPTHWISE_CONV_2D", 2)]
    assert stated_runtime(data) == b"1.12.0"


@pytest.mark.parametrize("bias_dtype", [None, "int32", "int64"])
def test_a_recovered_convolution_keeps_its_version_and_the_type_of_its_bias(bias_dtype):
    source = chain(bias_dtype=bias_dtype)
    with warnings.catch_warnings(action="error", category=cl.ConvlabWarning):
        data = repaired(source)
    assert operator_versions(data) == [("CONV_2D", 1)] and stated_runtime(data) == b"1.6.0"
    stated = unpacked(data).subgraphs[0].operators[0].builtinOptions.quantizedBiasType
    assert (stated == schema.TensorType.INT32) == (bias_dtype == "int32")
    assert_runs_alike(source, data)


@pytest.mark.parametrize("rows", [(40,), (5, 8)])
@pytest.mark.parametrize("stated", ["FLOAT32", "INT32", "INT64"])
def test_an_int16_product_without_a_bias(rows, stated):
    file = File()
    x = file.input((*rows, 4), "int16", [0.01])
    weights = file.constant(RNG.integers(-127, 128, (3, 4), "int8"), scales=[0.00123])
    kind = getattr(schema.TensorType, stated)
    options = table("FullyConnectedOptions", keepNumDims=len(rows) > 1, quantizedBiasType=kind)
    y = file.op(
        "FULLY_CONNECTED", [x, weights, -1], file.tensor((*rows, 3), "int16", [0.007]), options
    )
    file.model.operatorCodes[0].version = 5
    source = file.finish(y)
    graph = read(source)
    assert operator_versions(write(graph)) == [("FULLY_CONNECTED", 5)]
    assert_runs_alike(source, write(graph))
    feeds = {graph.inputs[0]: RNG.integers(-30000, 30000, (*rows, 4), "int16")}
    assert_same(cl.run(graph, feeds).values(), litert_outputs(source, feeds.values()))
