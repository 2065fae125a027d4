"""Receptive fields, held to a plain loop that changes one input cell after the other."""

import numpy as np
import pytest

import convlab as cl
from convlab.cells.field import receptive_field
from convlab.ops import OPS
from tests.models_to_map import wavenet
from tests.op_cases import CASES, draw_cases


def moved_by(graph, feeds, tensor, name, changes=(np.nan,)):
    """For each cell of an input, which cells of the tensor change with it."""
    usual = cl.run(graph, feeds, outputs=[tensor])[tensor]
    moved = np.zeros((*feeds[name].shape, *usual.shape), bool)
    for cell in np.ndindex(feeds[name].shape):
        for change in changes:
            changed = feeds[name].copy()
            changed[cell] += change
            moved[cell] |= cl.run(graph, feeds | {name: changed}, outputs=[tensor])[tensor] != usual
    return moved


def assert_exact(graph, feeds, tensor, changes=(np.nan,), most=12):
    shape, rng = graph.type(tensor).static_shape, np.random.default_rng(0)
    cells = list(np.ndindex(shape))
    truth = {name: moved_by(graph, feeds, tensor, name, changes) for name in feeds}
    for index in rng.permutation(len(cells))[:most]:
        field = receptive_field(graph, tensor, cells[index])
        assert not field.assumed
        for name, moved in truth.items():
            np.testing.assert_array_equal(field.masks[name], moved[..., *cells[index]])


def only_data_is_fed(case):
    """The case with its first data operand as the one input, and both factors of a product."""
    graph, feeds = case.build()
    fed = [f"in{OPS[case.op].first_data}"]
    if case.op in ("MatMul", "BatchMatMulV2", "Einsum", "ConcatV2", "Pack", "AddV2", "Conv2D"):
        fed = list(feeds)
    nodes = [
        cl.Node(n.name, "Const", (), {"value": feeds[n.name]})
        if n.name in feeds and n.name not in fed
        else n
        for n in graph.nodes
    ]
    return cl.Graph(nodes, graph.outputs), {name: feeds[name] for name in fed if name in feeds}


FOLLOWED = [
    name
    for name, op in OPS.items()
    if name in CASES
    and name not in ("All", "Any")  # of truth values, which no NaN can mark
    and (op.reach or op.role in ("move", "conv") or (op.reads and op.role == "other"))
]


@pytest.mark.parametrize("op", [*FOLLOWED, "AddV2", "BiasAdd"])
def test_each_op_reaches_just_the_cells_that_move_its_result(op):
    tried = 0
    for case in draw_cases(op, 40):
        graph, feeds = only_data_is_fed(case)
        size = sum(value.size for value in feeds.values())
        if not (0 < size <= 150 and case.results[-1].size):
            continue
        tensor = graph.outputs[-1]
        if receptive_field(graph, tensor, [0] * case.results[-1].ndim).assumed:
            assert op == "Einsum"  # with a diagonal
            continue
        # A NaN is no larger or smaller than anything, and gets through a tap of weight 0.
        finite = op in ("ArgMax", "ArgMin", "Resize")
        assert_exact(graph, feeds, tensor, (1e9, -1e9) if finite else (np.nan,))
        if (tried := tried + 1) == 4:
            break
    assert tried


def segmenter():
    """A stride, a pool, a chain, a skip connection and both kinds of resizing."""
    b = cl.Builder(weights="random")
    early = b.conv(b.input((1, 19, 16, 1)), filters=2, kernel=(3, 1), stride=2, padding="SAME")
    y = b.op("MaxPool", early, ksize=(1, 1, 2, 1), strides=(1, 1, 1, 1), padding="SAME")
    y = b.space_to_batch(y, (3, 4), [(3, 5), (4, 4)])
    y = b.batch_to_space(b.conv(y, depthwise=True), (3, 4), [(0, 2), (0, 0)])
    y = b.add(early, b.op("Tanh", y))
    y = b.op("ResizeBilinear", y, [13, 21], half_pixel_centers=True)
    return b.build(b.op("ResizeNearestNeighbor", b.op("Softmax", y), [19, 16]))


def test_a_field_goes_through_a_whole_model_and_keeps_its_gaps():
    graph = segmenter()
    assert_exact(graph, {"x": np.ones((1, 19, 16, 1), "float32")}, graph.outputs[0], most=40)
    (mask,) = receptive_field(graph, graph.outputs[0], (0, 9, 8, 0)).masks.values()
    columns = np.flatnonzero(mask.any((0, 1, 3)))
    assert len(columns) < np.ptp(columns) + 1


def test_three_wavenet_blocks_see_3070_cells():
    graph = wavenet()
    field = receptive_field(graph, graph.outputs[0], (0, 3500, 0))
    assert np.flatnonzero(field.masks["x"]).tolist() == list(range(3500 - 3069, 3501))


def test_sizes_are_no_way_into_the_input():
    b = cl.Builder()
    x = b.input((1, 5, 1))
    y = b.mul(x, b.op("Cast", b.op("Size", x), DstT="float32"))
    assert receptive_field(b.build(y), y, (0, 2, 0)).masks["x"].sum() == 1


def test_reads_that_depend_on_the_data_give_an_upper_bound_and_say_so():
    b = cl.Builder()
    x = b.input((6,))
    head = b.op("Slice", x, [0], [4])
    y = b.op("GatherV2", head, b.op("ArgMax", head, 0), 0, name="lookup")
    field = receptive_field(b.build(y), y, ())
    assert field.assumed == ("lookup",)
    assert field.masks["x"].tolist() == [True] * 4 + [False] * 2


def test_a_cell_outside_the_tensor_is_refused():
    graph = cl.example()
    with pytest.raises(cl.ConvlabError, match="has no cell"):
        receptive_field(graph, graph.outputs[0], (0, 99, 0, 0))
