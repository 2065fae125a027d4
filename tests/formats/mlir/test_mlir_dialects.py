"""Reading tfl and StableHLO, against plain loops."""

import numpy as np
import pytest

import convlab as cl
from convlab.formats.containers.mlir import read, write
from tests.loops import loop_conv
from tests.mlir_cases import function, ops, random_convolution, result_of, tensor


def integers(*shapes):
    rng = np.random.default_rng(0)
    return [rng.integers(-3, 4, shape) for shape in shapes]


def one_op(text, shapes, result, element="f32", result_element=None):
    """A function of %a, %b and so on, whose only op is `text`."""
    types, result = [tensor(s, element) for s in shapes], tensor(result, result_element or element)
    arguments = ", ".join(f"%{name}: {held}" for name, held in zip("abc", types))
    return function(arguments, result, f"%y = {text} : ({', '.join(types)}) -> {result}")


WINDOW = 'padding = "SAME", stride_h = 2 : i32, stride_w = 1 : i32, dilation_w_factor = 2 : i32'


def test_tfl_conv_has_an_ohwi_filter():
    x, w, bias = operands = integers((1, 5, 6, 2), (3, 2, 3, 2), (3,))
    op = f'"tfl.conv_2d"(%a, %b, %c) {{{WINDOW}, fused_activation_function = "RELU6"}}'
    graph = read(one_op(op, [a.shape for a in operands], (1, 3, 6, 3)))
    expected = loop_conv(x, w.transpose(1, 2, 3, 0), [2, 1], [1, 2], "SAME") + bias
    np.testing.assert_array_equal(result_of(graph, *operands), expected.clip(0, 6))


def test_tfl_depthwise_has_its_outputs_on_one_axis():
    x, w, bias = operands = integers((1, 5, 6, 2), (1, 2, 3, 6), (6,))
    op, shapes = f'"tfl.depthwise_conv_2d"(%a, %b, %c) {{{WINDOW}}}', [a.shape for a in operands]
    expected = loop_conv(x, w.reshape(2, 3, 2, 3), [2, 1], [1, 2], "SAME", depthwise=True) + bias
    np.testing.assert_array_equal(
        result_of(read(one_op(op, shapes, (1, 3, 6, 6))), *operands), expected
    )
    with pytest.raises(cl.ConvlabError, match="6 outputs, no multiple of the 4 channels"):
        read(one_op(op, [(1, 5, 6, 4), *shapes[1:]], (1, 3, 6, 6)))


def test_tfl_fully_connected_flattens_its_input():
    x, w, bias = operands = integers((2, 2, 3), (4, 6), (4,))
    op = '"tfl.fully_connected"(%a, %b, %c) {fused_activation_function = "RELU"}'
    graph = read(one_op(op, [a.shape for a in operands], (2, 4)))
    np.testing.assert_array_equal(
        result_of(graph, *operands), (x.reshape(2, 6) @ w.T + bias).clip(0)
    )


@pytest.mark.parametrize(
    ("spelled", "expected"),
    [
        ("u8:f32, 1.000000e+00", cl.Quantization("uint8", (1.0,), (0,))),
        ("u8<0:31>:f32, 2.0:15", cl.Quantization("uint8", (2.0,), (15,), None, (0, 31))),
        ("i4:f32, 0.5:-3", cl.Quantization("int8", (0.5,), (-3,), None, (-8, 7))),
        ("i16:f32:0, {0.5:1, 0.25}", cl.Quantization("int16", (0.5, 0.25), (1, 0), 0)),
    ],
)
@pytest.mark.parametrize("op", ["tfl.quantize", "quantfork.qcast", "mhlo.uniform_quantize"])
def test_quantized_types(op, spelled, expected):
    graph = read(one_op(f'"{op}"(%a)', [(2,)], (2,), "f32", f"!quant.uniform<{spelled}>"))
    assert (ops(graph), graph.type("y").quant) == (["Quantize"], expected)


@pytest.mark.parametrize("seed", range(30))
def test_convolution_in_any_order_of_axes(seed):
    text, (x, w), orders, window = random_convolution(seed)
    y = result_of(read(text), x.transpose(orders[0]), w.transpose(orders[1]))
    steps = [1, *window["lhs_dilate"], 1]
    spread = np.zeros([(size - 1) * step + 1 for size, step in zip(x.shape, steps)])
    spread[tuple(slice(None, None, step) for step in steps)] = x
    flipped = np.flip(w, tuple(np.flatnonzero(window["reverse"])))
    expected = loop_conv(spread, flipped, window["stride"], window["rhs_dilate"], window["pad"])
    np.testing.assert_array_equal(y, expected.transpose(orders[2]))


GENERIC = (
    '"mhlo.convolution"(%a, %b) {{batch_group_count = {} : i64, feature_group_count = 1 : i64,'
    " dimension_numbers = #mhlo.conv<{}>, padding = dense<[[1, 0]]> : tensor<1x2xi64>,"
    " window_strides = array<i64: 2>, lhs_dilation = dense<{}> : tensor<1xi64>}}"
)
LAYOUT = "[b, 0, f]x[0, i, o]->[b, 0, f]"
RAW = (
    "raw input_batch_dimension = 0, input_feature_dimension = 2, input_spatial_dimensions = [1],"
    " kernel_input_feature_dimension = 1, kernel_output_feature_dimension = 2,"
    " kernel_spatial_dimensions = [0], output_batch_dimension = 0, output_feature_dimension = 2,"
    " output_spatial_dimensions = [1]"
)


@pytest.mark.parametrize("numbers", [LAYOUT, RAW])
def test_int8_products_are_summed_in_the_results_type(numbers):
    x, w = (40 * a for a in integers((1, 6, 2), (3, 2, 2)))
    graph = read(one_op(GENERIC.format(1, numbers, 1), [x.shape, w.shape], (1, 3, 2), "i8", "i32"))
    np.testing.assert_array_equal(result_of(graph, x, w), loop_conv(x, w, [2], [1], [[1, 0]]))


@pytest.mark.parametrize(
    ("groups", "spread", "reason"),
    [(2, 1, "without groups of the batch"), (1, 2, "lhs_dilation together with groups or strides")],
)
def test_other_convolutions_are_kept_with_a_reason(groups, spread, reason):
    op = GENERIC.format(groups, LAYOUT, spread)
    with pytest.warns(cl.ConvlabWarning, match=f"line 2, column 3: .*{reason}"):
        graph = read(one_op(op, [(2, 6, 2), (3, 2, 2)], ("?", "?", 2)))
    assert op in write(graph)


@pytest.mark.parametrize(
    ("dims", "shapes", "formula"),
    [
        ("contracting_dims = [0] x [1]", [(3, 2), (4, 3)], "ki,jk->ij"),
        ("contracting_dims = [2] x [0]", [(2, 5, 3), (3, 4)], "bik,kj->bij"),
        (
            "batching_dims = [0] x [2], contracting_dims = [2] x [0]",
            [(2, 5, 3), (3, 4, 2)],
            "bik,kjb->bij",
        ),
        ("contracting_dims = [0, 2] x [1, 0]", [(2, 5, 3), (3, 2)], "kil,lk->i"),
    ],
)
def test_dot_general(dims, shapes, formula):
    expected = np.einsum(formula, *integers(*shapes))
    graph = read(one_op(f"stablehlo.dot_general %a, %b, {dims}", shapes, expected.shape))
    np.testing.assert_array_equal(result_of(graph, *integers(*shapes)), expected)


@pytest.mark.parametrize(("axis", "op"), [(3, "BiasAdd"), (1, "BiasAdd"), (2, "AddV2")])
def test_a_broadcast_vector_is_added_along_its_axis(axis, op):
    x, bias = integers((3, 3, 3, 3), (3,))
    image, vector = tensor(x.shape), tensor(bias.shape)
    graph = read(
        function(
            f"%x: {image}, %b: {vector}",
            image,
            f"%0 = stablehlo.broadcast_in_dim %b, dims = [{axis}] : ({vector}) -> {image}",
            f"%y = stablehlo.add %0, %x : {image}",
        )
    )
    assert ops(graph)[-1] == op
    np.testing.assert_array_equal(result_of(graph, x, bias), x + bias.reshape(3, *[1] * (3 - axis)))


def test_a_quantized_convolution_with_its_bias_and_requantization_is_one_op():
    def quantized(shape, parameters):
        return tensor(shape, f"!quant.uniform<{parameters}>")

    x, w = quantized((1, 4, 4, 1), "i8:f32, 0.5:3"), quantized((2, 2, 1, 2), "i8:f32:3, {1.0,2.0}")
    bias, sums = (
        quantized((2,), "i32:f32:0, {0.5,1.0}"),
        quantized((1, 3, 3, 2), "i32:f32:3, {0.5,1.0}"),
    )
    y = quantized((1, 3, 3, 2), "i8:f32, 0.5:-2")
    text = function(
        f"%x: {x}, %w: {w}",
        y,
        f"%b = stablehlo.constant() <{{value = dense<[5, -9]> : tensor<2xi32>}}> : () -> {bias}",
        "%0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],",
        "  window = {} {precision_config = [#stablehlo<precision DEFAULT>]}",
        f"  : ({x}, {w}) -> {sums}",
        f"%1 = stablehlo.broadcast_in_dim %b, dims = [3] : ({bias}) -> {sums}",
        f"%2 = stablehlo.add %0, %1 : {sums}",
        f"%y = stablehlo.uniform_quantize %2 : ({sums}) -> {y}",
    )
    stored, weights = integers((1, 4, 4, 1), (2, 2, 1, 2))
    expected = (loop_conv(stored - 3, weights) + np.array([5, -9])) * [1, 2] - 2
    assert ops(read(text)) == ["_FusedConv2D"]
    np.testing.assert_array_equal(result_of(read(text), stored, weights), expected)
    apart = ["Conv2D", "AddV2", "Dequantize", "Quantize"]
    assert ops(read(text.replace("{0.5,1.0}", "{0.5,4.0}"))) == apart


def test_a_clamp_to_other_bounds_and_a_negative_pad():
    scalar, row, short = "tensor<f32>", "tensor<4xf32>", "tensor<3xf32>"
    text = function(
        f"%x: {row}",
        short,
        f"%low = mhlo.constant dense<0.0> : {scalar}",
        f"%high = mhlo.constant dense<5.0> : {scalar}",
        f"%0 = mhlo.clamp %low, %x, %high : ({scalar}, {row}, {scalar}) -> {row}",
        "%y = stablehlo.pad %0, %high, low = [-2], high = [1], interior = [0]",
        f"  : ({row}, {scalar}) -> {short}",
    )
    assert result_of(read(text), [1, 2, 9, -3]).tolist() == [5, 0, 5]


def test_chlo_broadcasts_by_itself():
    x, bias = integers((2, 2), (2,))
    for attrs, aligned in (("", bias), ("{broadcast_dimensions = array<i64: 0>}", bias[:, None])):
        graph = read(one_op(f"chlo.broadcast_subtract %a, %b {attrs}", [(2, 2), (2,)], (2, 2)))
        np.testing.assert_array_equal(result_of(graph, x, bias), x - aligned)
    with pytest.raises(cl.ConvlabError, match="expected one shape"):
        read(one_op("stablehlo.add %a, %b", [(2, 2), (2,)], (2, 2)))


@pytest.mark.parametrize(
    "reduce",
    [
        "stablehlo.reduce(%a init: %b) applies stablehlo.add across dimensions = [0] : {types}",
        "stablehlo.reduce(%a init: %b) across dimensions = [0] : {types}"
        " reducer(%_p: {s}, %_q: {s}) {{ stablehlo.return %_p : {s} }}",
    ],
)
@pytest.mark.filterwarnings("ignore::convlab.ConvlabWarning")
def test_unknown_custom_forms_are_written_back(reduce):
    text = reduce.format(types="(tensor<2xf32>, tensor<f32>) -> tensor<f32>", s="tensor<f32>")
    graph = read(function("%a: tensor<2xf32>, %b: tensor<f32>", "tensor<f32>", f"%y = {text}"))
    assert f"%y = {text}\n" in write(graph, "stablehlo")
