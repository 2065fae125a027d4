import numpy as np
import pytest

import convlab as cl
from convlab.core.fingerprint import fingerprint
from convlab.core.node import Opaque
from convlab.rewrite.script import to_python


def executed(code):
    namespace = {}
    exec(code, namespace)
    return namespace


def assert_same(graph, twin):
    assert (twin.inputs, twin.outputs) == (graph.inputs, graph.outputs)
    assert sorted(map(repr, twin.nodes)) == sorted(map(repr, graph.nodes))
    assert fingerprint(twin) == fingerprint(graph)


@pytest.mark.parametrize("name", cl.examples())
def test_examples_are_rebuilt_before_and_after_rewriting(name):
    trace = cl.optimize(cl.example(name), check=False)
    namespace = executed(to_python(trace.start, trace.steps))
    assert_same(trace.start, namespace["graph"])
    assert_same(trace.graph, namespace.get("rewritten", namespace["graph"]))
    assert_same(trace.graph, executed(to_python(trace.graph))["graph"])


def test_a_built_chain_reads_as_it_was_written():
    b = cl.Builder()
    y = b.conv(b.space_to_batch(b.input((1, 8, 1)), 2, [(4, 0)]), [[[1]], [[2]], [[0.1]]])
    assert to_python(b.build(b.bias_add(b.batch_to_space(y, 2), [3]))).splitlines()[2:] == [
        "b = cl.Builder()",
        "x = b.input((1, 8, 1))",
        "space_to_batch = b.space_to_batch(x, [2], [[4, 0]])",
        "squeeze = b.conv(space_to_batch, [[[1.0]], [[2.0]], [[0.1]]])",
        "batch_to_space = b.batch_to_space(squeeze, [2], [[0, 0]])",
        "bias_add = b.bias_add(batch_to_space, [3])",
        "graph = b.build(bias_add)",
    ]


@pytest.mark.parametrize(
    "value",
    [
        np.array([-0.0, 1e-45, 3.4e38, 1 / 3], "float32"),
        np.array([np.nan, -np.inf], "float32"),
        np.array([0.1, 65504], "float16"),
        np.array(1 / 3, "float64"),
        np.array([2**40, -1], "int64"),
        np.array([True, False]),
        np.zeros((0, 3), "int32"),
        np.random.default_rng(0).standard_normal((40, 50), "float32").T,
    ],
    ids=lambda value: f"{value.dtype}{value.shape}",
)
def test_constants_keep_their_bits(value):
    b = cl.Builder()
    graph = b.build(b.op("Identity", value), b.constant(value))
    assert_same(graph, executed(to_python(graph))["graph"])


@pytest.mark.parametrize("name", ["a');import os;('", "x\ny", "class", "b", "1", "é", "y:0 " * 40])
def test_names_stay_text(name):
    b = cl.Builder()
    graph = b.build(b.relu(b.input((2,), name=name), name=f"{name}!"))
    assert_same(graph, executed(to_python(graph))["graph"])


def test_several_outputs_quantization_and_the_order_of_inputs_are_kept():
    quant = cl.Quantization("int8", (0.1,), (3,), narrowed=(-127, 127))
    nodes = [
        cl.Node("p", "Placeholder", (), {"dtype": "int8", "shape": (2, None)}, quant=quant),
        cl.Node("q", "Placeholder"),
        cl.Node("u", "Unpack", ("p",), {"num": 2}, ("u", "u:1")),
        cl.Node("leaky", "LeakyRelu", ("q",), {"alpha": float("inf")}),
    ]
    graph = cl.Graph(nodes, ["u:1", "leaky", "u"], ["q", "p"])
    assert_same(graph, executed(to_python(graph))["graph"])


def test_a_forced_step_is_replayed_by_force():
    step = cl.apply(cl.example("strided"), "recover-dilation", force=True)
    assert_same(step.after, executed(to_python(step.before, [step]))["rewritten"])


def test_a_model_from_a_file_is_loaded_again(tmp_path):
    path = tmp_path / "it's here.pb"
    cl.save(cl.example("free-batch"), path)
    shapes = {"x": (2, 6, 6, 1)}
    graph = cl.load(path, shapes=shapes)
    code = to_python(graph, source=path, shapes=shapes)
    assert "Builder" not in code
    assert_same(graph, executed(code)["graph"])


def test_an_unknown_op_needs_its_file():
    unknown = Opaque("graphdef", (cl.TensorType("float32", (1,)),))
    with pytest.raises(cl.ConvlabError, match=r"'c' is a Custom.*`source`"):
        to_python(cl.Graph([cl.Node("c", "Custom", opaque=unknown)], ["c"]))
