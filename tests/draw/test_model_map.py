import random

import pytest
from ai_edge_litert.schema_py_generated import Model
from tensorboard.compat.proto.graph_pb2 import GraphDef

import convlab as cl
from convlab.draw.markup import stretches
from convlab.draw.model_map import marks
from convlab.draw.model_map.groups import ModelMap
from convlab.draw.model_map.lanes import lanes, links
from convlab.draw.model_map.outline import outline
from convlab.draw.model_map.strip import strip
from convlab.draw.overview import overview_card, percent_change
from tests.models_to_map import residual_network
from tests.pages import HOSTILE, Page, hostile_graph


def labels(parts):
    return [part.label for part in parts]


def ops(model, part):
    return [model.flow.nodes[place].op for place in part.places]


def tangle(seed):
    """Random wiring under random names, whose scopes need not be stretches of any order."""
    rng, b = random.Random(seed), cl.Builder()
    tensors = [b.input((1, 4, 1), name=f"x{index}") for index in range(rng.randint(1, 3))]
    for index in range(rng.randint(1, 150)):
        name = "/".join([*rng.choices(["a", "b", ""], k=rng.randint(0, seed % 4)), f"n{index}"])
        near = tensors[-rng.choice([1, 1, 3, 50]) :]
        x, y = rng.choice(near), rng.choice(near)
        if rng.random() < 0.3:
            tensors.append(b.conv(x, padding="SAME", name=name))
        else:
            tensors.append(b.op(*rng.choice([("AddV2", x, y), ("Relu", x)]), name=name))
    return b.build(*tensors[-2:])


@pytest.mark.parametrize("naming", ["scoped", "joined"])
def test_names_give_groups(naming):
    model = ModelMap.of(residual_network(naming, 5))
    assert labels(model.parts) == ["x", "net"]
    assert labels(model.parts[1].parts) == [f"block_{n}" for n in range(5)]
    assert labels(model.parts[1].parts[3].parts) == ["dilated", "bias", "relu", "sum", "tanh"]


def test_flat_names_give_blocks_of_layers():
    model = ModelMap.of(residual_network("flat", 5))
    assert labels(model.parts) == ["x", *(f"block {n}" for n in range(1, 6))]
    for block in model.parts[1:]:
        assert [ops(model, part) for part in block.parts] == [
            ["SpaceToBatchND", "Conv2D", "BatchToSpaceND", "BiasAdd", "Relu"],
            ["AddV2"],
            ["Tanh"],
        ]


def test_a_long_plain_model_falls_into_stages_by_resolution():
    b = cl.Builder()
    y = b.input((1, 16, 16, 1))
    for index in range(30):
        y = b.op("Relu", b.conv(y, stride=2 if index in (10, 20) else 1, padding="SAME"))
    assert labels(ModelMap.of(b.build(y)).parts) == ["stage 16×16", "stage 8×8", "stage 4×4"]


def test_skip_connections_summed_at_the_end_leave_the_blocks_side_by_side():
    b = cl.Builder()
    y, skips = b.input((1, 8, 1)), []
    for _ in range(8):
        skips.append(b.op("Relu", b.conv(y, padding="SAME")))
        y = b.op("AddV2", y, skips[-1])
    model = ModelMap.of(b.build(b.op("AddN", *skips, y)))
    assert labels(model.parts)[1:-1] == [f"block {n}" for n in range(1, 9)]


@pytest.mark.parametrize("seed", range(24))
def test_any_graph_is_listed_once_in_order_and_no_lane_runs_through_a_row(seed):
    graph = tangle(seed)
    model = ModelMap.of(graph)
    flow, keys = model.flow, [group.key for group in model.groups()]
    assert len(set(keys)) == len(keys)
    assert set(flow.places) == {node.name for node in graph.nodes if node.op != "Const"}
    for place, node in enumerate(flow.nodes):
        assert all(flow.places.get(name, -1) < place for name in node.inputs)
    for rows in (model.rows(), model.rows(dict.fromkeys(keys, True))):
        listed = [place for row in rows if not row.unfolded for place in row.part.places]
        assert listed == list(range(len(flow.nodes)))
        linked = list(links(flow, rows))
        lane = lanes(rows, linked)
        for source, reader in linked:
            assert all(lane.get(row) != lane[source] for row in range(source + 1, reader))


def test_thousands_of_nodes_without_any_structure_make_few_rows():
    b = cl.Builder()
    y = b.input((1, 4, 1))
    for index in range(2000):
        y = b.op("Relu", y, name=f"n{index}")
    assert len(ModelMap.of(b.build(y)).rows()) < 100


def test_a_folded_group_counts_its_marks_and_sums_its_cost():
    graph = residual_network(blocks=5)
    model, chains = ModelMap.of(graph), marks.chain_marks(graph)
    assert set(chains.marked) == {name for name in model.flow.places if "dilated" in name}
    page = Page(outline(model.flow, model.rows(), chains, None))
    assert [flag.text for flag in page.having("cl-flag")] == ["5 chains", *["1 chain"] * 5]
    cost = marks.cost_marks(cl.cost(graph), "multiply-adds")
    page = Page(outline(model.flow, model.rows(), cost, None))
    assert cost.amounts["net/block_0/dilated/conv"] == 36 * 9 * 2 * 2  # cells, taps, channels
    assert [bar.text for bar in page.having("cl-share")] == ["6.48 k · 100%", *["1.3 k · 20%"] * 5]


def test_changes_refusals_and_divergence_name_their_nodes():
    graph = residual_network(blocks=3)
    step = cl.apply(graph, "recover-dilation", "net/block_1/dilated/gather")
    changed = marks.change_marks(cl.Trace(graph, (step,)))
    assert changed.notes == {"net/block_1/dilated/conv": "Changed by recover-dilation."}
    (why,) = marks.refusal_marks(cl.explain(cl.example("strided"))).notes.values()
    assert "recover-dilation is refused" in why and "stride" in why
    other = residual_network(blocks=3, wrong=1)
    found = marks.divergence_marks(cl.compare(graph, other), other, second=True)
    assert {name.split("/")[1] for name in found.marked} == {"block_1"}


def test_a_track_joins_neighbouring_places():
    assert stretches([5, 1, 2], 9) == "M1 0H3v9H1zM5 0H6v9H5z"


def test_names_stay_text():
    graph = hostile_graph()
    model, chains = ModelMap.of(graph), marks.chain_marks(graph)
    page = Page(outline(model.flow, model.rows(), chains, 0) + strip(model, chains, 0))
    assert page.is_inert()
    assert HOSTILE[0] in page.text


def test_the_overview_counts_what_changed_and_hides_no_wrong_step():
    text = Page(overview_card(cl.optimize(cl.example("classic-5")))).text
    for words in ("in 2 steps", "4 → 1", "1 recover-dilation", "−1 SpaceToBatchND"):
        assert words in text
    graph = cl.example("guessed-padding")
    wrong = cl.apply(graph, "tflite-recover-dilation")
    assert "1 ✗ different" in Page(overview_card(cl.Trace(graph, (wrong,)))).text


@pytest.mark.parametrize("name", ["keras_tcn.tflite", "keras_tcn.pb"])
def test_the_overview_counts_the_ops_of_the_files(name, tmp_path):
    trace = cl.optimize(cl.load(cl.sample_model(name)), check=False)
    cl.save(trace.graph, tmp_path / name)
    counts = [ops_in(path) for path in (cl.sample_model(name), tmp_path / name)]
    assert "{} → {}".format(*counts) in Page(overview_card(trace)).text


def ops_in(path):
    """By the format's own schema."""
    if path.suffix == ".tflite":
        return Model.GetRootAs(path.read_bytes()).Subgraphs(0).OperatorsLength()
    nodes = GraphDef.FromString(path.read_bytes()).node
    return sum(node.op not in ("Const", "Placeholder", "NoOp") for node in nodes)


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [(400, 399, "−0.25%"), (10, 0, "−100%"), (10**6, 1, "−99.9%"), (30, 60, "+100%"), (5, 5, "")],
)
def test_a_change_is_never_rounded_to_nothing_or_to_everything(old, new, shown):
    assert percent_change(old, new) == shown


def test_the_outline_counts_sizes_that_have_no_formula():
    b = cl.Builder()
    model = ModelMap.of(b.build(b.conv(b.input((1, None, 1)), stride=3, padding="SAME")))
    sizes = Page(outline(model.flow, model.rows(), marks.Marks(), None)).having("cl-size")
    assert (sizes[0].text, sizes[-1].text) == ("1×T×1", "1×86×1")
