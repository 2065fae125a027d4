import convlab as cl
from convlab.formats.composites import find_composites


def spots(graph):
    return {spot.name: [node.op for node in spot.nodes] for spot in find_composites(graph)}


def test_each_convolution_takes_its_bias_and_activation():
    b = cl.Builder()
    y = b.op("Relu6", b.bias_add(b.conv(b.input((1, 9, 9, 2)), filters=2)))
    b.conv(b.conv(b.relu(b.conv(y, depthwise=True))))
    assert spots(b.build()) == {
        "composite_conv2d_with_bias_and_relu6_fn_1": ["Conv2D", "BiasAdd", "Relu6"],
        "composite_depthwise_conv2d_with_relu_fn_1": ["DepthwiseConv2dNative", "Relu"],
        "composite_conv2d_fn_1": ["Conv2D"],
        "composite_conv2d_fn_2": ["Conv2D"],
    }


def test_a_spot_ends_where_a_value_is_needed_outside():
    b = cl.Builder()
    biased = b.bias_add(b.conv(b.input((1, 5, 5, 1))))
    expected = {"composite_conv2d_with_bias_fn_1": ["Conv2D", "BiasAdd"]}
    assert spots(b.build(b.relu(biased), biased)) == expected
    assert spots(b.build(b.op("Tanh", biased))) == expected


def test_a_bias_along_another_axis_stays_out():
    b = cl.Builder()
    b.bias_add(b.conv(b.input((1, 5, 5, 1)), filters=3), channels_first=True)
    assert spots(b.build()) == {"composite_conv2d_fn_1": ["Conv2D"]}


def test_a_fused_convolution_is_named_for_what_it_holds():
    b = cl.Builder()
    x, w, bias = b.input((1, 4, 4, 4, 1)), b.weights((2, 2, 2, 1, 3)), b.weights((3,))
    b.relu(b.op("_FusedConv3D", x, w, bias, fused_ops=["BiasAdd"]))
    assert spots(b.build()) == {
        "composite_conv3d_with_bias_and_relu_fn_1": ["_FusedConv3D", "Relu"]
    }
