import numpy as np
import pytest

import convlab as cl
from convlab.support.errors import FormatError, LimitError
from tests.graphdefs import FLOAT, const, dims, ints, node, parsed, placeholder

X = placeholder("x", 1, 2, 2, 1)
ONES = ints(1, 1, 1, 1)
IMAGE = np.array([1, -2, 3, -4], "float32").reshape(1, 2, 2, 1)


def result(graph):
    (y,) = cl.run(graph, {graph.inputs[0]: IMAGE}).values()
    return y.ravel().tolist()


def ops(graph):
    return [node.op for node in graph.nodes]


def test_any_order_control_inputs_and_missing_defaults():
    graph = parsed(
        node("y", "Conv2D", "x:0", "w", "^wait", strides=ONES, padding='s: "VALID"'),
        node("wait", "NoOp", "^w"),
        const("w", [1, 1, 1, 1], "float_val: 2"),
        X,
    )
    assert (graph.inputs, graph.outputs) == (("x",), ("y",))
    assert result(graph) == [2, -4, 6, -8]
    assert cl.run(graph, {"x:0": IMAGE})["y:0"].shape == (1, 2, 2, 1)


@pytest.mark.parametrize(
    ("dtype", "values", "name", "want"),
    [
        ("DT_FLOAT", "float_val: [1.5, 2]", "float32", [1.5, 2, 2]),
        ("DT_FLOAT", "", "float32", [0, 0, 0]),
        ("DT_DOUBLE", "double_val: 0.1", "float64", [0.1, 0.1, 0.1]),
        ("DT_HALF", "half_val: [15360, 49152]", "float16", [1, -2, -2]),
        ("DT_INT8", "int_val: [-1, 2, 3]", "int8", [-1, 2, 3]),
        ("DT_INT64", "int64_val: [9007199254740993, 1]", "int64", [2**53 + 1, 1, 1]),
        ("DT_UINT64", "uint64_val: [18446744073709551615, 1]", "uint64", [2**64 - 1, 1, 1]),
        ("DT_BOOL", "bool_val: [true, false]", "bool", [True, False, False]),
        ("DT_INT16", r'tensor_content: "@\000\001\001\377\377"', "int16", [64, 257, -1]),
    ],
)
def test_constants(dtype, values, name, want):
    value = parsed(const("c", [3], values, dtype)).known("c")
    assert (value.dtype, value.tolist()) == (name, want)


def test_a_large_splat_takes_no_memory():
    assert parsed(const("c", [20000, 20000], "float_val: 1")).known("c").strides == (0, 0)


@pytest.mark.parametrize(
    "constants",
    [
        [const("c", [10**9, 10**9], "float_val: 1")],
        [const("c", [10**9], "float_val: [1, 2]")],
        [const(f"c{index}", [2**28], "float_val: [1, 2]") for index in range(3)],
    ],
)
def test_absurd_constants_are_refused_before_they_are_allocated(constants):
    with pytest.raises(LimitError, match=r"model\.pbtxt.*convlab\.limits"):
        parsed(*constants)


def test_default_outputs_are_the_real_sinks():
    graph = parsed(
        X,
        node("b", "Relu", "x", "^check"),
        node("positive", "Greater", "x", "x"),
        node("check", "Assert", "positive"),
        node("unasked", "Assert", "positive"),
        node("init", "NoOp"),
        const("left", [], "float_val: 1"),
        node("left/read", "Identity", "left"),
        node("a", "Neg", "x"),
    )
    assert graph.outputs == ("b", "a")
    assert ops(graph) == ["Placeholder", "Relu", "Neg"]


def test_an_unread_input_stays_unless_the_graph_is_cut():
    nodes = [
        placeholder("idle", 3),
        placeholder("path", dtype="DT_STRING"),
        X,
        node("y", "Neg", "x"),
    ]
    assert parsed(*nodes).inputs == ("idle", "x")
    assert parsed(*nodes, outputs=["y:0"]).inputs == ("x",)


def test_an_empty_shape_is_unknown_in_old_graphs():
    nodes = [placeholder("x"), node("y", "Neg", "x")]
    assert parsed(*nodes).type("x").shape is None
    assert parsed(*nodes, "versions { producer: 27 }").type("x").shape == ()


def test_cutting_comes_before_what_cannot_be_read():
    nodes = [
        X,
        node("v", "VariableV2", dtype=FLOAT),
        node("mid", "Mul", "x", "v", _output_shapes=f"list {{ shape {{ {dims(-1, 2, 2, 1)} }} }}"),
        node("y", "Relu", "mid", T=FLOAT),
        const("three", [3], "float_val: 1"),
        node("wrong", "BiasAdd", "y", "three"),
    ]
    graph = parsed(*nodes, inputs=["mid:0"], outputs="y")
    assert str(graph.type("mid")) == "float32 N×2×2×1"
    assert result(graph) == [1, 0, 3, 0]
    assert parsed(*nodes, inputs=["mid"], outputs=["y"], shapes={"mid": [5, 1, 1, 1]}).type(
        "y"
    ).shape == (5, 1, 1, 1)


def test_a_cut_at_one_result_of_several():
    nodes = [X, node("u", "Unpack", "x", num="i: 2", axis="i: 1"), node("y", "Sub", "u", "u:1")]
    for fed, want in (("u", [7, 14]), ("u:1", [-9, -12])):
        graph = parsed(*nodes, inputs=[fed])
        feeds = {"x": IMAGE, fed: np.full((1, 2, 1), 10.0)}
        assert cl.run(graph, feeds)["y"].ravel().tolist() == want


def test_a_placeholder_with_a_default_is_that_default_unless_it_is_named():
    nodes = [
        X,
        const("two", [], "float_val: 2"),
        node("gain", "PlaceholderWithDefault", "two", dtype=FLOAT, shape="shape {}"),
        node("y", "Mul", "x", "gain"),
    ]
    assert result(parsed(*nodes)) == [2, -4, 6, -8]
    assert parsed(*nodes, inputs=["gain"]).inputs == ("gain", "x")


def test_frozen_reads_and_several_identities():
    graph = parsed(
        X,
        const("w", [], "float_val: 2"),
        node("read", "ReadVariableOp", "w", dtype=FLOAT),
        node("both", "IdentityN", "x", "read", T="list { type: [DT_FLOAT, DT_FLOAT] }"),
        node("y", "Sub", "both:1", "both"),
    )
    assert result(graph) == [1, 4, -1, 6]


def test_types_of_opaque_results():
    graph = parsed(
        X,
        node("top", "TopKV2", "x", T=FLOAT, _output_shapes=f"list {{ shape {{ {dims(-1, 3)} }} }}"),
        node("y", "Cast", "top:1", SrcT="type: DT_INT32", DstT=FLOAT),
        const("label", [], 'string_val: "cat"', "DT_STRING"),
        node("z", "Identity", "label", T="type: DT_STRING"),
        outputs=["top", "y", "z"],
    )
    assert ops(graph) == ["Placeholder", "TopKV2", "Cast", "tf.Const", "tf.Identity"]
    types = [str(graph.type(name)) for name in ("top", "top:1", "label")]
    assert types == ["float32 ?×3", "int32 unranked", "string scalar"]


@pytest.mark.parametrize(
    "variant",
    [
        node("y", "FusedBatchNorm", "x", "c", "c", "c", "c"),  # training is the default
        node("y", "FusedBatchNormV3", *"xcccc", is_training="b: false") + node("z", "Neg", "y:1"),
        node("y", "MaxPool", "x", ksize=ints(1, 1, 1, 2), strides=ONES, padding='s: "VALID"'),
        node("y", "DepthToSpace", "x", block_size="i: 2", data_format='s: "NCHW"'),
        node("y", "GatherV2", "x", "c", "c", batch_dims="i: 1"),
        node("y", "Cast", "x", DstT="type: DT_HALF", Truncate="b: true"),
        node("y", "Div", "x", "x", T="type: DT_INT32"),
        node("y", "Relu", "x", from_the_future="i: 1"),
        node("y", "Relu", "x", T="type: DT_BFLOAT16"),
        node("y", "_FusedMatMul", *"xxc", fused_ops='list { s: ["BiasAdd", "Tanh"] }'),
        node(
            *("y", "_FusedConv2D", "x", "x", "c"),
            fused_ops='list { s: ["BiasAdd", "LeakyRelu"] }',
            strides=ONES,
            padding='s: "VALID"',
        ),
    ],
)
def test_variants_that_convlab_lacks_stay_opaque(variant):
    assert parsed(X, const("c", [1], "float_val: 1"), variant).node("y").opaque


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("a", "Neg", "b"), node("b", "Neg", "a")], "cycle through"),
        ([node("a", "AddV2", "x", "a"), node("y", "Neg", "a")], "cycle through 'a'"),
        ([node("y", "AddV2", "x", "gone")], "no node produces its input 'gone'"),
        ([node("y", "Neg", "x:1")], "no node produces its input 'x:1'"),
        ([node("x", "Neg", "x")], "same name"),
        ([node("y", "", "x")], "node 2 has no op"),
        ([node("v", "VarHandleOp"), node("y", "Mul", "x", "v")], "not frozen: 'v'.*freeze"),
        ([placeholder("v", dtype="DT_RESOURCE"), node("y", "Mul", "x", "v")], "not frozen"),
        ([node("n", "NextIteration", "x"), node("y", "Neg", "n")], "while loop"),
        ([node("y", "Conv2D", "x", "x", strides=ONES)], "'padding' is missing"),
        ([node("y", "LeakyRelu", "x", alpha='s: "much"')], "'alpha' cannot be 'much'"),
        ([node("y", "Neg", "x", "x")], "expected 1 inputs, found 2"),
        ([const("c", [2], "float_val: [1, 2, 3]"), node("y", "Mul", "x", "c")], "2 values"),
        ([const("c", [2], 'tensor_content: "abc"'), node("y", "Mul", "x", "c")], "8 bytes"),
        ([const("c", [-1], ""), node("y", "Mul", "x", "c")], "fixed size"),
        ([node("y", "Relu", "x")[:-9]], "text form; at 2:"),
    ],
)
def test_damaged_graphs(nodes, message):
    with pytest.raises(FormatError, match=rf"^model\.pbtxt: .*{message}"):
        parsed(X, *nodes)


def test_a_graph_of_checks_alone_has_no_outputs():
    with pytest.raises(FormatError, match="name some with `outputs`"):
        parsed(X, node("check", "Assert", "x"))


def test_a_misspelled_name_gets_a_suggestion():
    with pytest.raises(FormatError, match="did you mean 'logits'"):
        parsed(X, node("logits", "Neg", "x"), outputs=["logit"])


@pytest.mark.parametrize(
    "nodes",
    [
        [node("u", "Unpack", "x", num=f"i: {10**12}")],
        [node("u", "New", "x"), node("y", "Neg", "u:999999999")],
    ],
)
def test_absurd_counts_of_results(nodes):
    with pytest.raises(LimitError, match="the results of node 'u'"):
        parsed(X, *nodes)


def test_the_body_of_a_called_function_counts_in_a_comparison():
    def calling(op):
        shapes = f"list {{ shape {{ {dims(1, 2, 2, 1)} }} }}"
        call = node("y", "While", "x", T=FLOAT, body='func { name: "f" }', _output_shapes=shapes)
        body = f'signature {{ name: "f" }} node_def {{ name: "n" op: "{op}" }}'
        return parsed(X, call, f"library {{ function {{ {body} }} }}")

    assert cl.compare(calling("Neg"), calling("Neg")).verdict == "identical"
    assert cl.compare(calling("Neg"), calling("Abs")).verdict == "inconclusive"


def function(name, *nodes, results=("n:y:0",)):
    ends = [f'output_arg {{ name: "r{at}" {FLOAT} }}' for at in range(len(results))]
    returns = [f'ret {{ key: "r{at}" value: "{tensor}" }}' for at, tensor in enumerate(results)]
    signature = f'signature {{ name: "{name}" input_arg {{ name: "a" {FLOAT} }} {" ".join(ends)} }}'
    body = "".join(nodes).replace("node {", "node_def {")
    return f"function {{ {signature} {body} {' '.join(returns)} }}"


def call(name, callee, x):
    return node(name, "StatefulPartitionedCall", x, f=f'func {{ name: "{callee}" }}')


def test_calls_of_known_ops_are_inlined_without_their_leftovers():
    negate = function("g", node("n", "Neg", "a", "^wait"), node("wait", "NoOp"))
    body = call("n", "g", "a"), node("r", "Relu", "n:output:0"), node("unused", "Abs", "a")
    outer = function("f", *body, results=("a", "r:activations:0"))
    graph = parsed(
        X, call("c", "f", "x"), node("y", "Sub", "c:1", "c"), f"library {{ {negate} {outer} }}"
    )
    assert result(graph) == [-1, 4, -3, 8]


@pytest.mark.parametrize(
    "inside", [node("n", "Mystery", "a"), call("n", "f", "a"), node("n", "Neg", "missing:y:0")]
)
def test_a_call_of_unknown_ops_of_itself_or_of_a_damaged_body_stays(inside):
    graph = parsed(X, call("c", "f", "x"), f"library {{ {function('f', inside)} }}")
    assert ops(graph).count("StatefulPartitionedCall") == 1


def test_packed_weights_are_unpacked_and_stay_small():
    graph = parsed(
        placeholder("x", 3),
        const("w", [3], "int_val: [0, 100, 255]", "DT_QUINT8"),
        const("low", [], "float_val: -1.004"),
        const("high", [], "float_val: 1.546"),
        node("real", "Dequantize", "w", "low", "high", T="type: DT_QUINT8", mode='s: "MIN_FIRST"'),
        node("y", "Mul", "x", "real", T=FLOAT),
    )
    np.testing.assert_allclose(cl.run(graph, {"x": [1, 1, 1]})["y"], [-1, 0, 1.55], atol=1e-6)
    assert graph.type("real/stored").dtype == "uint8" and not any(n.opaque for n in graph.nodes)


def test_a_filter_from_an_unknown_op_leaves_the_convolution_unknown():
    window = {"strides": ints(1, 1, 1, 1), "padding": 's: "SAME"', "T": FLOAT}
    graph = parsed(
        placeholder("x", 1, 4, 4, 1),
        node("w", "Mystery", T=FLOAT),
        node("y", "Conv2D", *"xw", **window),
    )
    assert graph.node("y").opaque
