import numpy as np
import pytest

import convlab as cl
from convlab.device import ACCELERATOR, CPU, Target, place

RELU_ONLY = Target("npu", {"Relu": ["float32"], "AddV2": "*"})


def test_a_chain_leaves_the_accelerator_twice():
    placed = place(cl.example("classic-5"), [ACCELERATOR])
    assert [target for target, _ in placed.subgraphs] == ["CPU", "accelerator"] * 2
    assert [transfer.bytes for transfer in placed.transfers] == [400, 144, 100]
    assert placed.summary == (
        "4 subgraphs (2 on CPU, 2 on accelerator) and 3 transfers of 644 bytes in all."
        " The target accelerator lacks SpaceToBatchND, BatchToSpaceND."
    )


def test_editing_the_table_changes_the_placement():
    better = ACCELERATOR.with_ops(SpaceToBatchND=["float32"], BatchToSpaceND=["float32"])
    graph = cl.example("classic-5")
    assert place(graph, [better]).summary == "1 subgraph, on accelerator, and no transfers."
    assert place(graph, [better.with_ops(Conv2D=["int8"])]).unsupported == {
        "conv": "Conv2D on float32"
    }
    assert place(graph, [CPU.with_ops(Conv2D=[]), better]).subgraphs[1] == (
        "accelerator",
        ("conv",),
    )
    assert "SpaceToBatchND" not in ACCELERATOR.ops


def test_a_bypass_is_split_and_a_tensor_is_copied_once():
    b = cl.Builder()
    first = b.relu(b.input((5,)))
    hidden = b.op("Identity", first)
    b.add(first, b.mul(b.op("Tanh", hidden), first))
    placed = place(b.build(), [RELU_ONLY])
    assert placed.subgraphs == (("npu", ("relu",)), ("CPU", ("tanh", "mul")), ("npu", ("add",)))
    assert placed.transfers == (("relu", 0, 1, 20), ("mul", 1, 2, 20))
    assert placed.targets == (RELU_ONLY, CPU)


def test_parallel_branches_share_subgraphs():
    b = cl.Builder()
    x = b.input((5,))
    b.add(b.relu(b.op("Tanh", x)), b.relu(b.op("Tanh", x)))
    assert len(place(b.build(), [RELU_ONLY]).subgraphs) == 2


@pytest.mark.parametrize("seed", range(20))
def test_no_subgraph_needs_a_later_one(seed):
    rng, b = np.random.default_rng(seed), cl.Builder()
    tensors = [b.input((2,))]
    for op in rng.choice(["AddV2", "Mul", "Sub"], 30):
        tensors.append(b.op(str(op), *map(str, rng.choice(tensors, 2))))
    graph = b.build()
    placed = place(graph, [RELU_ONLY, Target("dsp", {"Mul": "*"})])
    order = [name for subgraph in placed.subgraphs for name in subgraph.nodes]
    assert sorted(order) == sorted(tensors[1:])
    for at, name in enumerate(order):
        assert set(graph.node(name).inputs) <= {"x", *order[:at]}


def test_bad_targets_are_explained():
    with pytest.raises(cl.ConvlabError, match="expected ops as"):
        Target("npu", ["Conv2D"])
    with pytest.raises(cl.ConvlabError, match="distinct names"):
        place(cl.example(), [CPU, CPU])


def test_each_recovered_chain_joins_subgraphs():
    trace = cl.optimize(cl.example("tcn"), "recover-dilation", check=False)
    graphs = [trace.start, *(step.after for step in trace.steps)]
    assert [len(place(graph, [ACCELERATOR]).subgraphs) for graph in graphs] == [12, 9, 5, 1]


@pytest.mark.parametrize("sum_is_output", [False, True])
def test_an_activation_that_the_file_fuses_goes_with_its_operator(sum_is_output):
    b, quant = cl.Builder(), cl.Quantization("int8", (0.5,), (0,))
    x = b.input((1, 4), quant=quant)
    total = b.op("AddV2", x, x, quant=quant)
    graph = b.build(b.relu(total), *[total] * sum_is_output)
    assert place(graph).unsupported == ({"relu": "Relu on int8"} if sum_is_output else {})
    assert place(graph, [RELU_ONLY]).unsupported == {"relu": "Relu on int8"}
