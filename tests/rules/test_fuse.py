import numpy as np
import pytest

import convlab as cl
from tests.rewriting import builder, only_conv, ops, optimized, refusal


def conv(b, shape=(1, 5, 5, 2), **how):
    return b.conv(b.input(shape), **{"filters": 3, **how})


@pytest.mark.parametrize("activation", ["Relu", "Relu6", "Elu", "ReluN1To1"])
@pytest.mark.parametrize("shape", [(1, 5, 2), (1, 5, 5, 2), (1, 4, 4, 4, 2)])
def test_bias_and_activation_fuse_in_separate_steps(activation, shape):
    b = builder()
    graph = b.build(b.op(activation, b.bias_add(conv(b, shape))))
    assert [step.rule for step in cl.optimize(graph).steps] == ["fuse-bias", "fuse-activation"]
    fused = only_conv(optimized(graph))
    assert fused.bias and fused.activation == activation


def test_a_bias_that_is_an_input_fuses_channels_first():
    b = builder()
    y = conv(b, (1, 2, 5, 5), channels_first=True)
    graph = b.build(b.bias_add(y, b.relu(b.input([3], name="late")), channels_first=True))
    assert ops(optimized(graph)) == ["Relu", "_FusedConv2D"]


def test_bias_refuses_another_data_format():
    b = builder()
    graph = b.build(b.bias_add(conv(b), channels_first=True))
    assert "(NCHW) has its channels on axis 1" in refusal(graph, "fuse-bias")


def test_bias_refuses_channels_that_were_squeezed_away():
    b = builder()
    graph = b.build(b.bias_add(b.squeeze(conv(b, filters=1), 3)))
    assert "squeezed away" in refusal(graph, "fuse-bias")


def test_bias_refuses_a_convolution_that_is_the_second_operand():
    b = builder()
    bias = b.op("Squeeze", conv(b, (1, 3, 3, 2)))
    graph = b.build(b.bias_add(b.input((2, 3), name="value"), bias))
    assert "second operand" in refusal(graph, "fuse-bias")


@pytest.mark.parametrize(
    ("rule", "method"), [("fuse-bias", "bias_add"), ("fuse-activation", "relu")]
)
def test_refuses_an_intermediate_that_is_needed(rule, method):
    b = builder()
    y = conv(b)
    z = getattr(b, method)(y)
    assert "conv is an output" in refusal(b.build(z, y), rule)
    assert f"conv feeds {z} and add" in refusal(b.build(b.add(z, y)), rule)


@pytest.mark.parametrize(
    ("rule", "method"), [("fuse-bias", "bias_add"), ("fuse-activation", "relu")]
)
def test_nothing_fuses_across_an_activation(rule, method):
    b = builder()
    graph = b.build(getattr(b, method)(b.op("Elu", conv(b))))
    assert "conv ends in Elu" in refusal(cl.apply(graph, "fuse-activation").after, rule)


def quantized_conv(b):
    x = b.input((1, 4, 4, 1), quant=cl.Quantization("int8", (0.5,), (3,)))
    w = b.constant(np.int8([[[[2, -3]]]]), quant=cl.Quantization("int8", (0.25,), (0,)))
    return b.op("Conv2D", x, w, quant=cl.Quantization("int8", (0.5,), (-5,)))


def test_a_quantized_clamp_fuses_only_if_it_keeps_the_scale():
    b = builder()
    y = quantized_conv(b)
    assert ops(optimized(b.build(b.op("Relu6", y)).cut())) == ["_FusedConv2D"]
    rescaled = b.op("Relu", y, quant=cl.Quantization("int8", (0.1,), (-128,)))
    assert "no rounding changes" in refusal(b.build(rescaled).cut(), "fuse-activation")


def test_quantized_addends_and_factors_stay():
    b = builder()
    y = quantized_conv(b)
    c = b.constant(np.int8([1, 2]), quant=cl.Quantization("int8", (0.3,), (0,)))
    assert "not quantized" in refusal(b.build(b.bias_add(y, c)).cut(), "fuse-bias")
    assert "change the rounding" in refusal(b.build(b.add(y, c)).cut(), "fold-shift")
    assert "change the rounding" in refusal(b.build(b.mul(y, c)).cut(), "fold-scale")


@pytest.mark.parametrize("shape", [(), (1,), (3,), (1, 1, 1, 3)])
@pytest.mark.parametrize("order", [1, -1])
def test_an_add_becomes_a_bias(shape, order):
    b = builder()
    graph = b.build(b.op("AddV2", *[conv(b), b.weights(shape)][::order]))
    assert ops(optimized(graph, "add-to-bias")) == ["Conv2D", "BiasAdd"]


def test_a_channels_first_add_becomes_a_channels_first_bias():
    b = builder()
    graph = b.build(b.op("Sub", conv(b, (1, 2, 5, 5), channels_first=True), b.weights((3, 1, 1))))
    assert optimized(graph, "add-to-bias").nodes[-1].attrs["data_format"] == "NCHW"


def test_an_add_is_no_bias_if_the_channels_are_in_the_middle():
    b = builder()
    graph = b.build(b.add(b.expand_dims(conv(b), -1), 1))
    assert "on axis 3 of 5" in refusal(graph, "add-to-bias")
