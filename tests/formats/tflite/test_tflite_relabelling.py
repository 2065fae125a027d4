import pytest

import convlab as cl
from convlab.formats.containers.flatbuffer import read, write
from convlab.hunting import FAMILIES
from tests.litert import operator_names, saved_and_checked
from tests.rewriting import builder


def written(graph):
    return " ".join(operator_names(saved_and_checked(graph, tolerance=1e-4)))


def series(shape):
    b = builder()
    return b.build(b.conv(b.input(shape)))


@pytest.mark.parametrize("shape", [(1, 8, 2), (None, 8, 2), (1, None, 2)])
def test_views_are_written_as_reshape(shape):
    assert written(series(shape)) == "RESHAPE CONV_2D RESHAPE"


def test_a_view_of_the_file_stays_until_its_sizes_are_fixed():
    graph = read(write(series((None, None, 2))))
    assert written(graph) == "EXPAND_DIMS CONV_2D SQUEEZE"
    assert written(graph.with_shapes({"x": (1, 8, 2)})) == "RESHAPE CONV_2D RESHAPE"


@pytest.mark.filterwarnings("ignore:the result needs")
def test_a_file_without_squeeze_gets_none_even_with_two_free_sizes():
    b = builder()
    y = b.conv(b.input((None, 1, None, 2)), kernel=(1, 3))
    b = cl.Builder(base=read(write(b.build(y))))
    assert written(b.build(b.squeeze(y, 1))) == "CONV_2D SHAPE GATHER RESHAPE"


@pytest.mark.parametrize("batch", [1, None])
def test_a_channels_first_network_has_a_transpose_at_its_input_only(batch):
    b = builder()

    def layer(x, **options):
        y = b.conv(x, filters=4, channels_first=True, **options)
        return b.relu(b.bias_add(y, channels_first=True))

    y = layer(b.input((batch, 3, 9, 7)), padding=[(2, 0), (1, 0)])
    y = b.add(y, layer(y, padding="SAME"))
    y = b.mul(y, b.op("Sigmoid", b.op("Mean", y, [2, 3], keep_dims=True)))
    y = b.op("MaxPool", y, ksize=(1, 1, 3, 2), strides=(1, 1, 3, 2), data_format="NCHW")
    y = b.op("ConcatV2", y, b.op("Neg", y), 1)
    rows = b.op("Pack", b.op("GatherV2", b.op("Shape", y), 0, 0), 72)
    names = written(b.build(b.op("MatMul", b.op("Reshape", y, rows), b.weights((72, 5))))).split()
    assert names[0] == "TRANSPOSE" and names.count("TRANSPOSE") == 1


def test_the_transposes_of_two_heads_pass_their_reshapes():
    b = builder()
    x = b.input((1, 2, 6, 6))
    heads = [b.conv(x, kernel=k, filters=3, channels_first=True) for k in (2, 3)]
    joined = b.op("ConcatV2", *(b.op("Reshape", y, [1, 3, -1]) for y in heads), 2)
    names = written(b.build(b.op("Sigmoid", joined))).split()
    assert names[0] == names[-1] == "TRANSPOSE" and names.count("TRANSPOSE") == 2


@pytest.mark.parametrize("family", ["layouts", "relabellings"])
def test_litert_agrees_on_random_graphs_with_channels_first_layers(family):
    tried = 0
    for graph in FAMILIES[family].samples(150):
        if any(
            node.attrs.get("data_format") == "NCHW" and "strides" in node.attrs
            for node in graph.nodes
        ):
            try:
                write(graph)
            except cl.FormatError:  # such as a 3-D pool
                continue
            tried += bool(written(graph))
    assert tried > 10
