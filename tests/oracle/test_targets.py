"""The shipped targets say what their runtimes do, and a graph optimized for one runs there."""

import numpy as np
import pytest

import convlab as cl
from convlab.core.samples import sample_inputs
from convlab.formats.files import encode
from convlab.hunting import FAMILIES
from convlab.targets import MICRO, XNNPACK
from convlab.targets.target import demand
from tests import litert
from tests.op_cases import CASES
from tests.single_ops import single_op_graphs

pytestmark = pytest.mark.filterwarnings("ignore::convlab.ConvlabWarning")
OPS = sorted(op for op in CASES if not op.startswith("_Fused"))
DTYPES = ("float32", "int8", "uint8", "int16", "int32")


def computes_the_same(graph, after, feeds, runtime):
    """Kernels on quantized tensors may round a step otherwise."""
    try:
        got = cl.run(after, feeds, runtime=runtime)
    except cl.ConvlabError:
        return False
    return all(
        got[name].shape == want.shape
        and np.allclose(got[name], want * 1.0, 1e-4, 1 if graph.type(name).quant else 1e-4, True)
        for name, want in cl.run(graph, feeds).items()
    )


def runs_in_micro(graph, feeds):
    return computes_the_same(graph, graph, feeds, "micro")


def is_delegated(graph, feeds):
    """Whether one delegate node leads from the inputs to the outputs."""
    try:
        cl.run(graph, feeds, runtime="xnnpack")  # in a process of its own, in case it aborts
    except cl.ConvlabError:
        return False
    lite = litert.interpreter(encode(graph, "m.tflite"), list(feeds.values()), litert.XNNPACK)
    nodes = [op for op in lite._get_ops_details() if op["op_name"] == "DELEGATE"]
    computed = {index for op in lite._get_ops_details() for index in op["outputs"]}
    outputs = {end["index"] for end in lite.get_output_details()}
    return (
        len(nodes) == 1
        and outputs <= {*nodes[0]["outputs"]}
        and not computed & {*nodes[0]["inputs"]}
    )


@pytest.mark.parametrize(
    ("target", "runs"), [(MICRO, runs_in_micro), (XNNPACK, is_delegated)], ids=["micro", "xnnpack"]
)
def test_the_table_is_what_the_runtime_does(target, runs):
    wrong, tried = [], 0
    for op, dtype in ((op, dtype) for op in OPS for dtype in DTYPES):
        graphs = [pair for pair in single_op_graphs(op, dtype, 3) if does_something(*pair)]
        promised = [pair for pair in graphs if not target.obstacles(pair[0])]
        wrong += [f"{graph} does not run" for graph, feeds in promised if not runs(graph, feeds)]
        lacking = (
            graphs and not promised and target.lacks(*demand(graphs[0][0], graphs[0][0].node("y")))
        )
        if lacking and all(runs(*pair) for pair in graphs):
            wrong.append(f"it has {op} on {dtype}")
        tried += len(promised)
    assert not wrong and tried > 200, "\n".join(wrong)


def does_something(graph, feeds):
    """Some drawn cases hand their input on, or have no cells or no axes, as no model does."""
    x, y = next(iter(feeds.values())), cl.run(graph, feeds)["y"]
    return x.ndim and y.ndim and x.size and not np.array_equal(x, y) and graph.known("y") is None


@pytest.mark.parametrize("family", ["chains", "transposed-chains", "fusions", "free-sizes"])
def test_a_saved_graphdef_runs_whenever_its_source_did(family):
    ran = 0
    for graph in FAMILIES[family].samples(25):
        feeds = sample_inputs(graph)
        if computes_the_same(graph, graph, feeds, "tensorflow"):
            ran += 1
            after = cl.optimize(graph, check=False).graph
            assert computes_the_same(graph, after, feeds, "tensorflow"), (graph, after)
    assert ran > 5


@pytest.mark.parametrize("target", ["micro", "tensorflow"])
@pytest.mark.parametrize("family", ["decoders", "layouts", "stored-filters"])
def test_a_graph_without_obstacles_runs_on_its_target(target, family):
    clear = 0
    for graph in FAMILIES[family].samples(20):
        trace = cl.optimize(graph, target=target, check=False)
        if not trace.obstacles:
            clear += 1
            ones = {
                x: [n if isinstance(n, int) else 1 for n in graph.type(x).shape]
                for x in graph.inputs
            }
            feeds = sample_inputs(graph.with_shapes(ones))
            assert computes_the_same(graph, trace.graph, feeds, target), (graph, trace.graph)
    assert clear > 5


def test_keras_chains_are_wrong_in_micro_until_they_are_repaired():
    graph = cl.load(cl.sample_model("keras_tcn.tflite"))
    feeds = sample_inputs(graph.with_shapes({graph.inputs[0]: (1, 32, 2)}))
    after = cl.optimize(graph, target="micro").graph
    assert not computes_the_same(graph, graph, feeds, "micro")
    assert computes_the_same(graph, after, feeds, "micro")
    found = cl.footprint(graph, after).after
    assert found.peak < found.arena < found.peak + 8000 and not found.misstated


def test_micro_pads_a_chain_with_the_stored_value_0():
    b = cl.Builder()
    x = b.input((1, 2, 2, 1), quant=cl.Quantization("int8", (0.1,), (7,)))
    graph = b.build(b.space_to_batch(x, 2, [(2, 0), (0, 0)]))
    assert MICRO.obstacles(graph) and not runs_in_micro(graph, sample_inputs(graph))


@pytest.mark.parametrize("op", ["AddV2", "Sub"])
@pytest.mark.parametrize(
    ("ratio", "taken"), [(1, True), (255, True), (256, False), (2**-10, True), (2**-11, False)]
)
def test_xnnpack_takes_an_int8_sum_with_its_relu_if_the_scales_are_alike(op, ratio, taken):
    b, unit = cl.Builder(), cl.Quantization("int8", (1.0,), (0,))
    x = b.input((1, 4), quant=cl.Quantization("int8", (float(ratio),), (0,)))
    graph = b.build(b.relu(b.op(op, x, b.input((1, 4), name="z", quant=unit), quant=unit)))
    assert is_delegated(graph, sample_inputs(graph)) == taken
    assert (not XNNPACK.obstacles(graph)) == taken
    assert [part.target for part in cl.place(graph).subgraphs] == ["xnnpack" if taken else "CPU"]
