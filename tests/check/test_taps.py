"""The taps are the cells whose change changes the result."""

import numpy as np
import pytest

import convlab as cl
from convlab.cells import Cell, cell_map, taps
from convlab.core.samples import sample_inputs
from convlab.support.errors import LimitError
from tests.check.faults import INPUT_GRID, built, int8_layer

GRAPHS = {
    "grouped": lambda b, x: b.conv(x, groups=2, filters=6, stride=(2, 1), padding="SAME", kernel=2),
    "depthwise": lambda b, x: b.conv(x, depthwise=True, filters=2, padding=[(-1, 2), (3, 0)]),
    "nchw": lambda b, x: b.bias_add(
        b.conv(x, kernel=2, dilation=2, channels_first=True), None, True
    ),
    "chain": lambda b, x: b.batch_to_space(
        b.pad(b.conv(b.space_to_batch(x, (2, 3), [(1, 1), (2, 1)]), kernel=2), [(1, 0), (0, 1)]),
        (2, 3),
        [(1, 0), (0, 2)],
    ),
    "stack": lambda b, x: b.add(x, b.conv(b.op("Tanh", b.conv(x, padding="SAME")), padding="SAME")),
    "reshape": lambda b, x: b.op("Reshape", b.transpose(x, (3, 0, 2, 1)), [2, 3, 1, 4, 8]),
    "slices": lambda b, x: b.op(
        "StridedSlice",
        b.op("Slice", x, [0, 1, 1, 0], [2, 3, -1, 4]),
        *([1, 0, 2, 0], [0, 0, 0, 4], [1, 1, -1, 2]),
        shrink_axis_mask=1,
        new_axis_mask=2,
    ),
    "joins": lambda b, x: b.op("ConcatV2", b.op("MirrorPad", x, [(0, 0)] * 3 + [(2, 1)]), x, 3),
    "depth": lambda b, x: b.op("ReverseV2", b.op("SpaceToDepth", x, block_size=2), [1]),
    "pools": lambda b, x: b.op(
        "AvgPool",
        b.op("MaxPool", x, ksize=(1, 2, 3, 1), strides=(1, 1, 2, 1), padding="SAME"),
        ksize=(1, 2, 1, 1),
        strides=(1, 2, 1, 1),
    ),
    "broadcast": lambda b, x: b.mul(x, b.op("Slice", x, [0, 0, 0, 0], [1, 4, 1, 4])),
}


def influences(graph, x):
    """For each output cell, which input cells move it."""
    (base,) = cl.run(graph, {"x": x}).values()
    moved = []
    for at in range(x.size):
        other = x.copy()
        other.flat[at] = np.nan
        moved.append(np.isnan(cl.run(graph, {"x": other})[graph.outputs[0]]).ravel())
    return base, np.array(moved).T


@pytest.mark.parametrize("name", GRAPHS)
def test_taps_and_maps_against_perturbing_the_inputs(name):
    graph = built(GRAPHS[name], (2, 4, 6, 4))
    feeds, (output,) = sample_inputs(graph), graph.outputs
    y, truth = influences(graph, feeds["x"])
    values, maps = cl.run(graph, feeds, keep_all=True), cell_map(graph)

    for cell in np.random.default_rng(0).permutation(y.size)[:12]:
        found = taps(graph, output, np.unravel_index(cell, y.shape), values=values)
        listed = found.stages["x"].flat.tolist() if "x" in found.stages else []
        assert listed == np.flatnonzero(truth[cell]).tolist()
        assert found.value == y.flat[cell]
        for equation in found.equations:
            if equation.terms:
                assert equation.total == pytest.approx(equation.value, abs=1e-5)
    assert np.array_equal(maps["x"].cropped, ~truth.any(0))


def padded_chain(b, x):
    y = b.conv(b.space_to_batch(x, 2, [(2, 2)]), [[[2]], [[-1]], [[3]]], name="c")
    return b.relu(b.bias_add(b.batch_to_space(b.pad(y, [(0, 1)]), 2, [(0, 1)]), [4], name="b"), "y")


def test_the_sum_is_written_out_with_its_padding():
    graph = built(padded_chain, (1, 4, 1))
    found = taps(graph, "y", (0, 1, 0), {"x": [[[1], [2], [3], [4]]]})
    assert repr(found).splitlines() == [
        "y[0, 1, 0] = Relu(b[0, 1, 0])",
        "  = Relu(14)",
        "  = 14",
        "b[0, 1, 0] = c[1, 0, 0, 0] + b/bias[0]",
        "  = 10 + 4",
        "  = 14",
        "c[1, 0, 0, 0] = pad·c/filter[0, 0, 0, 0] + x[0, 1, 0]·c/filter[0, 1, 0, 0]"
        " + x[0, 3, 0]·c/filter[0, 2, 0, 0]",
        "  = 0·2 + 2·(−1) + 4·3",
        "  = 10",
    ]
    first, second, _ = found.equations[-1].terms
    assert (first.x.padded_by, second.x.origin) == ("space_to_batch", Cell("x", (0, 1, 0)))
    assert found.stages["space_to_batch"].padding.tolist() == [4]
    assert taps(graph, "y", (0, -1, 0)).equations[1].operands[0].padded_by == "pad"


def test_a_pool_lists_the_cells_under_its_window_and_no_padding():
    window = {"ksize": (1, 1, 3, 1), "strides": (1, 1, 1, 1), "padding": "SAME"}
    graph = built(lambda b, x: b.op("MaxPool", x, name="y", **window), (1, 1, 3, 1))
    found = taps(graph, "y", (0, 0, 0, 0), {"x": [[[[-1], [-2], [5]]]]})
    assert repr(found).splitlines() == [
        "y[0, 0, 0, 0] = MaxPool(x[0, 0, 0, 0], x[0, 0, 1, 0])",
        "  = MaxPool(−1, −2)",
        "  = −1",
    ]


def test_phases_padding_and_crops():
    maps = cell_map(built(padded_chain, (1, 4, 1)))
    assert maps["x"].phase.tolist() == [0, 1, 0, 1]
    assert maps["space_to_batch"].padding.tolist() == [True, False, False, True] * 2
    assert maps["pad"].phase.tolist() == [0, 0, 0, 1, 1, 1]
    assert maps["pad"].cropped.tolist() == [False] * 5 + [True]
    assert maps["y"].phase.tolist() == [0, 1, 0, 1, 0]


def test_a_quantized_convolution_in_integers():
    graph = built(int8_layer, quant=INPUT_GRID)
    feeds = {"x": np.random.default_rng(0).integers(-40, 40, (1, 8, 8, 2))}
    (equation,) = taps(graph, "y", (0, 0, 1, 2), feeds).equations
    window = feeds["x"][0, :2, :3] - 3
    accumulator = (window * graph.known("w")[1:, :, :, 2]).sum() + graph.known("bias")[2]
    assert equation.total == accumulator and isinstance(equation.total, int)
    assert equation.value == round(accumulator * (0.4 / 127 / 32) * 24) - 5
    assert (equation.terms[0].x.value, equation.terms[0].x.padded_by) == (3, "y")
    assert all(
        word in str(equation) for word in ("zero-point offset", "accumulator", "requantized")
    )


def test_an_integer_graph_with_a_free_size():
    graph = built(lambda b, x: b.conv(x, [[[3]], [[100_000]]]), (1, None, 1), dtype="int32")
    assert "1·3 + 2·100000\n  = 200003" in repr(
        taps(graph, "squeeze", (0, 0, 0), {"x": [[[1], [2]]]})
    )


def test_the_trail_ends_where_it_must():
    graph = built(lambda b, x: b.relu(b.op("Softmax", b.conv(x))))
    found = taps(graph, "relu", (0, 0, 0, 0))
    assert list(found.stages) == ["softmax", "relu"] and "Softmax" in found.stops["softmax"]
    assert not cell_map(graph)["x"].cropped.any()
    assert list(taps(graph, "conv", (0, 0, 0, 0), stop=["conv"]).stages) == ["conv"]
    with pytest.raises(cl.ConvlabError, match=r"1×6×6×1, and has no cell \[0, 6, 0, 0\]"):
        taps(graph, "conv", (0, 6, 0, 0))


def test_one_cell_of_a_large_tensor():
    graph = built(
        lambda b, x: b.batch_to_space(b.conv(b.space_to_batch(x, 4)), 4), (1, 1000, 1000, 1)
    )
    cells = taps(graph, graph.outputs[0], (0, 500, 7, 0)).stages["x"].cells
    assert cells == [(0, h, w, 0) for h in (500, 504, 508) for w in (7, 11, 15)]
    with pytest.raises(LimitError, match="one at a time"):
        cell_map(graph)
