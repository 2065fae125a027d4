"""A dialect means the same in each of its containers."""

import numpy as np
import pytest

import convlab as cl
from convlab.formats.containers import flatbuffer
from convlab.formats.dialects.litert.table import BUILTIN_NAMES
from convlab.ops import OPS
from tests.graphdefs import FLOAT, dims, node, parsed, placeholder
from tests.litert import litert_outputs, operator_names, packed, unpacked
from tests.mlir_cases import function, ops, result_of

V, M = "tensor<3xf32>", "tensor<3x3xf32>"
X = np.array([10, -20, 30], "float32")
UNARY = [
    name
    for name, op in OPS.items()
    if (op.role, op.arity, op.attrs) == ("elementwise", (1, 1), {})
    and name in BUILTIN_NAMES
    and name not in ("Dequantize", "LogicalNot")
]


def unary(op, attrs=""):
    return cl.from_mlir(function(f"%x: {V}", V, f'%y = "{op}"(%x) {attrs} : ({V}) -> {V}'))


def applied(op, shape, *operands, **attrs):
    b = cl.Builder()
    return b.build(b.op(op, b.input(shape), *operands, **attrs))


@pytest.mark.parametrize("op", UNARY)
def test_an_op_of_the_table_is_one_operator_in_both_containers(op):
    graph, name = applied(op, (3,)), BUILTIN_NAMES[op]
    data, text = flatbuffer.write(graph), cl.to_mlir(graph, "tfl")
    assert operator_names(data) == [name] and f'"tfl.{name.lower()}"' in text
    assert ops(flatbuffer.read(data)) == ops(cl.from_mlir(text)) == [op]


@pytest.mark.parametrize("op", ["CheckNumerics", "PreventGradient", "Snapshot"])
def test_ops_that_pass_their_input_on(op):
    from_graphdef = parsed(placeholder("x", 3), node("y", op, "x", message='s: "m"'))
    for graph in (from_graphdef, unary(f"tf.{op}", '{message = "m"}')):
        assert result_of(graph, X).tolist() == X.tolist()


def test_an_unknown_attribute_keeps_an_op_unknown_in_mlir_too():
    with pytest.warns(cl.ConvlabWarning, match="its attribute 'cap'"):
        assert unary("tf.Relu", "{cap = 1 : i64}").node("y").opaque
    assert not unary("tf.Relu", '{T = f32, device = "", _note = 1}').node("y").opaque


def test_a_fused_matmul_is_read_from_both_containers():
    fused = node("y", "_FusedMatMul", *"aab", fused_ops='list { s: ["BiasAdd", "Relu"] }')
    line = (
        f'%y = "tf._FusedMatMul"(%a, %a, %b) {{fused_ops = ["BiasAdd", "Relu"]}}'
        f" : ({M}, {M}, {V}) -> {M}"
    )
    a = np.arange(9.0).reshape(3, 3)
    for graph in (
        parsed(placeholder("a", 3, 3), placeholder("b", 3), fused),
        cl.from_mlir(function(f"%a: {M}, %b: {V}", M, line)),
    ):
        np.testing.assert_array_equal(result_of(graph, a, X), (a @ a + X).clip(0))


def test_litert_does_not_apply_a_fused_tanh_so_neither_container_reads_one():
    model = unpacked(flatbuffer.write(applied("AddV2", (3,), X)))
    model.subgraphs[0].operators[0].builtinOptions.fusedActivationFunction = 4
    assert litert_outputs(packed(model), [X])[0].tolist() == (X + X).tolist()
    line = f'%y = "tfl.add"(%x, %x) {{fused_activation_function = "TANH"}} : ({V}, {V}) -> {V}'
    with pytest.warns(cl.ConvlabWarning, match="its activation"):
        flatbuffer.read(packed(model))
    with pytest.warns(cl.ConvlabWarning, match="its activation"):
        cl.from_mlir(function(f"%x: {V}", V, line))


@pytest.mark.parametrize(
    ("graph", "name", "wanted"),
    [
        (applied("GatherV2", (3,), [2, 0], 0), "tfl.gather", [30, 10]),
        (applied("MirrorPad", (3,), [[1, 0]], mode="SYMMETRIC"), "tfl.mirror_pad", [10, *X]),
    ],
)
def test_the_text_has_the_operators_that_a_file_has(graph, name, wanted):
    text = cl.to_mlir(graph, "tfl")
    assert f'"{name}"' in text and result_of(cl.from_mlir(text), X).tolist() == wanted


@pytest.mark.parametrize("axes", [(1, 3), (3, 0, -3), (1, 2)])
def test_reversing_any_axes(axes):
    x = np.arange(48, dtype="float32").reshape(2, 3, 4, 2)
    (y,) = litert_outputs(flatbuffer.write(applied("ReverseV2", x.shape, axes)), [x])
    np.testing.assert_array_equal(y, np.flip(x, axes))


def test_two_masks_on_one_axis():
    graph = applied("StridedSlice", (3,), [1], [2], [1], begin_mask=1, shrink_axis_mask=1)
    data = flatbuffer.write(graph)
    assert litert_outputs(data, [X])[0] == result_of(graph, X) == X[1]
    model = unpacked(data)
    model.subgraphs[0].operators[0].builtinOptions.beginMask = 1
    assert litert_outputs(packed(model), [X])[0] == X[0]
    with pytest.warns(cl.ConvlabWarning, match="begin_mask and shrink_axis_mask"):
        flatbuffer.read(packed(model))


def test_a_block_op_of_unknown_rank_is_refused():
    b = cl.Builder()
    b.op("BatchToSpaceND", b.op("Squeeze", b.input((None, 6, 1))), [2], [[0, 0]])
    with pytest.raises(cl.ConvlabError, match="rank is unknown"):
        flatbuffer.write(b.build())


def test_a_filter_without_cells_is_refused():
    b = cl.Builder()
    model = unpacked(flatbuffer.write(b.build(b.conv(b.input((1, 4, 4, 2))))))
    (main,) = model.subgraphs
    main.tensors[main.operators[0].inputs[1]].shape = [1, 3, 3, 0]
    with pytest.raises(cl.ConvlabError, match="has no cells"):
        flatbuffer.read(packed(model))


@pytest.mark.parametrize(("zero_point", "wanted"), [(0, [0, 2, 0]), (1, [2, 4, 0])])
def test_stablehlo_rounds_ties_to_even_wherever_it_is_written(zero_point, wanted):
    stored = f"tensor<3x!quant.uniform<i8:f32, 1.0:{zero_point}>>"
    line = f"%y = stablehlo.uniform_quantize %x : ({V}) -> {stored}"
    graph = cl.from_mlir(function(f"%x: {V}", stored, line))
    x = np.array([0.5, 2.5, -0.5], "float32")
    assert litert_outputs(flatbuffer.write(graph), [x])[0].tolist() == wanted
    for dialect in ("tf", "tfl", "stablehlo"):
        assert result_of(cl.from_mlir(cl.to_mlir(graph, dialect)), x).tolist() == wanted


@pytest.mark.parametrize("addends", ["%sums, %b", "%b, %sums"])
def test_an_integer_bias_of_rank_four(addends):
    def quantized(shape, parameters):
        return f"tensor<{shape}x!quant.uniform<{parameters}>>"

    x, y = quantized("1x2x2x1", "i8:f32, 2.0"), quantized("1x2x2x2", "i8:f32, 3.0")
    w = quantized("1x1x1x2", "i8:f32:3, {1.0, 1.0}")
    sums, bias = (quantized(f"1x{n}x{n}x2", "i32:f32:3, {2.0, 2.0}") for n in (2, 1))
    text = function(
        f"%x: {x}",
        y,
        f"%c = stablehlo.constant() {{value = dense<5> : tensor<1x1x1x2xi32>}} : () -> {bias}",
        f"%w = stablehlo.constant() {{value = dense<4> : tensor<1x1x1x2xi8>}} : () -> {w}",
        f"%b = stablehlo.broadcast_in_dim %c, dims = [0, 1, 2, 3] : ({bias}) -> {sums}",
        "%sums = stablehlo.convolution(%x, %w)",
        f"  dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f] : ({x}, {w}) -> {sums}",
        f"%total = stablehlo.add {addends} : {sums}",
        f"%y = stablehlo.uniform_quantize %total : ({sums}) -> {y}",
    )
    assert (result_of(cl.from_mlir(text), np.ones((1, 2, 2, 1), "int8")) == (4 + 5) * 2 / 3).all()


def test_an_op_that_is_a_library_function_has_its_body_among_its_settings():
    def calling(op):
        call = node("y", "f", "x", T=FLOAT, _output_shapes=f"list {{ shape {{ {dims(3)} }} }}")
        bodies = " ".join(
            f'function {{ signature {{ name: "{name}" }} node_def {{ name: "n" op: "{inner}" }} }}'
            for name, inner in (("f", "g"), ("g", op))
        )
        return parsed(placeholder("x", 3), call, f"library {{ {bodies} }}").node("y").opaque

    assert calling("Neg").settings == calling("Neg").settings != calling("Abs").settings


@pytest.mark.parametrize(
    ("value", "same"),
    [(f"dense<1.0> : {V}", True), (f"dense_resource<__elided__> : {V}", False), ("@global", False)],
)
def test_an_unknown_op_equals_another_only_if_its_text_leaves_nothing_out(value, same):
    first, second = (unary("my.op", f"{{table = {value}}}").node("y").opaque for _ in range(2))
    assert (first.settings == second.settings) == same


def test_elided_weights_are_the_same_only_as_themselves():
    b = cl.Builder()
    text = cl.to_mlir(b.build(b.conv(b.input((1, 4, 4, 2)))), elide=True)
    with pytest.warns(cl.ConvlabWarning, match="leaves out the values"):
        first, second = cl.from_mlir(text), cl.from_mlir(text)
    assert cl.compare(first, first).agrees and not cl.compare(first, second).agrees
