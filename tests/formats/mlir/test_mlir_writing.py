import numpy as np
import pytest

import convlab as cl
from convlab.core.node import Opaque
from convlab.core.samples import sample_inputs
from convlab.device.cost import does_work
from convlab.formats.containers.mlir import read, text_diff, write
from convlab.formats.dialects.legalize import legalize, separate_padding
from convlab.formats.dialects.litert.fusion import fused
from tests.mlir_cases import graphs, integer_layer, ops, random_layer, result_of

DIALECTS = ["tf", "tfl", "stablehlo"]
GRAPHS = graphs()
SPELLINGS = {"ExpandDims": "Reshape", "Squeeze": "Reshape", "BiasAdd": "AddV2"}


def normal_form(graph):
    """The ops on data and their types, without the differences that a dialect forces.

    Fusable spots are fused, padding that is neither SAME nor VALID is a node, ops on constants or
    fixed sizes and transposes are left out, and those that only reshape or add go by one name.
    Sizes are sorted, since tfl has its channels last.
    """
    graph = fused(legalize(graph, separate_padding))
    return [
        (
            SPELLINGS.get(node.op, node.op),
            sorted(size for size in graph.type(node.output).shape if isinstance(size, int)),
            graph.type(node.output).quant,
            node.attrs.get("fused_ops"),
        )
        for node in graph.ancestors(graph.outputs)
        if node.op == "Placeholder" or (does_work(graph, node) and node.op != "Transpose")
    ]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("name", GRAPHS)
def test_each_view_reads_back_to_an_equal_graph(name, dialect):
    graph = GRAPHS[name]()
    feeds = sample_inputs(graph, kind="integers")
    expected = cl.run(graph, feeds)
    for composites in (False, True):
        back = read(write(graph, dialect, composites))
        assert (back.inputs, back.outputs) == (graph.inputs, graph.outputs)
        assert normal_form(back) == normal_form(graph)
        for output, y in cl.run(back, feeds).items():
            # tfl stores a matrix transposed, which changes the order of a sum of floats.
            rtol = 1e-5 if "MatMul" in ops(graph) else 0
            np.testing.assert_allclose(y, expected[output], rtol=rtol)


@pytest.mark.parametrize("name", ["classic-1", "classic-4", "depthwise", "conv3d", "network"])
def test_composites_spell_out_the_block_ops(name):
    graph = GRAPHS[name]()
    inlined = read(write(graph, "stablehlo").replace('"convlab.', '"other.'))
    assert not [op for op in ops(inlined) if "Space" in op]
    (x,) = sample_inputs(graph, kind="integers").values()
    np.testing.assert_array_equal(result_of(inlined, x), result_of(graph, x))


@pytest.mark.parametrize("dialect", ["tf", "stablehlo"])
@pytest.mark.parametrize("depthwise", [False, True])
def test_an_integer_op_is_spelled_out_in_floats(dialect, depthwise):
    graph = integer_layer(depthwise=depthwise)
    inlined = read(write(graph, dialect).replace('"convlab.', '"other.'))
    assert ops(inlined).count("Quantize") == 3
    (x,) = sample_inputs(graph).values()
    steps = (result_of(inlined, x) - result_of(graph, x)) / 0.05
    assert np.abs(steps).round().max() <= 1 < len(np.unique(result_of(graph, x)))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_chain_that_was_read_back_is_recovered(dialect):
    for name in ("classic-1", "classic-3", "classic-4", "depthwise"):
        after = cl.optimize(read(write(cl.example(name), dialect))).graph
        assert "SpaceToBatchND" not in ops(after)


def clamped(first, second):
    b = cl.Builder()
    y = b.conv(b.input((1, 4, 4, 1)), np.arange(6).reshape(1, 2, 1, 3))
    for op, bound in (first, second):
        y = b.op(op, y, bound)
    return b.build()


def test_the_tfl_view():
    low, high = ("Maximum", -1.0), ("Minimum", 1.0)
    for graph in (clamped(low, high), clamped(high, low)):
        text = write(graph, "tfl")
        assert (
            "[[[[0.0], [3.0]]], [[[1.0], [4.0]]], [[[2.0], [5.0]]]]> : tensor<3x1x2x1xf32>" in text
        )
        assert "dense<0.0> : tensor<3xf32>" in text
        assert ('"RELU_N1_TO_1"' in text, "tfl.m" in text) == (True, False)
    for graph in (clamped(low, ("Minimum", 2.0)), clamped(low, low)):
        assert "RELU_N1_TO_1" not in write(graph, "tfl")
    assert '"tfl.conv_3d"' in write(cl.example("conv3d"), "tfl")
    assert "!quant.uniform<i8<-127:127>:f32:0, {0.01,2.0e-05}>" in write(integer_layer(), "tfl")


@pytest.mark.parametrize("dialect", ["tfl", "stablehlo"])
def test_a_layer_is_lowered_completely(dialect):
    assert not [seed for seed in range(24) if '"tf.' in write(random_layer(seed), dialect)]


def test_a_fusable_spot_is_a_private_function():
    b = cl.Builder()
    b.relu(b.bias_add(b.conv(b.input((1, 4, 4, 1)))))
    main, private = write(b.build(), composites=True).split("func.func private ")
    assert private.startswith("@composite_conv2d_with_bias_and_relu_fn_1(")
    assert ("tf.Relu" in private, "tf.Relu" in main, "PartitionedCall" in main) == (
        True,
        False,
        True,
    )


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("count", [1, 8, 200])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int64", "uint8", "bool"])
def test_constants_keep_every_bit(dialect, count, dtype):
    value = np.random.default_rng(0).integers(0, 256, count * 8, "uint8")
    value = value % 2 == 1 if dtype == "bool" else value.view(dtype)[:count].copy()
    if value.dtype.kind == "f":
        value[:4] = [-0.0, np.inf, np.nan, 0.0][:count]
    b = cl.Builder()
    back = read(write(b.build(b.constant(value)), dialect))
    assert back.known("const").tobytes() == value.tobytes()


def test_any_name_stays_text():
    b, hostile = cl.Builder(), 'é "x"\n} // \\'
    y = b.relu(b.relu(b.relu(b.input((2,), name=hostile + "0"), "a/b"), "a.b"), "7")
    back = read(write(b.build(y)))
    assert (back.inputs, back.outputs, ops(back)) == ((hostile + "0",), ("7",), ["Relu"] * 3)


def test_an_output_may_have_the_name_that_reading_gives_to_a_filter():
    b = cl.Builder()
    b.op("Tanh", b.conv(b.input((1, 4, 4, 1))), name="conv/weights")
    back = read(write(b.build(), "tfl"))
    assert back.node("conv/weights").op == "Tanh"


def changed_lines(diff):
    return [line for line in diff.splitlines()[2:] if line[0] in "+-"]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_diff_has_only_the_steps_lines(dialect):
    b = cl.Builder()
    y = b.mul(b.conv(b.op("Tanh", b.input((1, 9, 9, 4))), filters=4), [1, 2, 3, 4])
    b.op("Exp", b.op("Sigmoid", b.op("Neg", y)))
    (step,) = cl.optimize(b.build(), ["fold-scale"]).steps
    lines = changed_lines(text_diff(step.before, step.after, dialect))
    assert [line[0] for line in lines if "dense_resource<__elided__>" in line] == ["-", "+"]
    assert not [line for line in lines if line[1:].split()[0] in ("%tanh", "%sigmoid", "%exp")]
    assert text_diff(step.before, step.before, dialect) == ""


def test_an_op_from_another_format_is_written_with_a_warning():
    held = cl.TensorType("float32", (2,))
    nodes = [
        cl.Node("x", "Placeholder", attrs={"shape": (2,)}),
        cl.Node("y", "Cumsum", ("x",), opaque=Opaque("graphdef", (held,))),
    ]
    with pytest.warns(cl.ConvlabWarning, match=r"lacks the attributes of \['Cumsum'\]"):
        assert ops(read(write(cl.Graph(nodes, ["y"])))) == ["tf.Cumsum"]


def test_an_unknown_dialect():
    with pytest.raises(cl.ConvlabError, match=r"'tf', 'tfl', 'stablehlo'.*found 'onnx'"):
        write(cl.example("causal"), "onnx")
