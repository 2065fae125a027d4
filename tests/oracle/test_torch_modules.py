"""Live PyTorch modules, held to what they compute in PyTorch."""

import re

import numpy as np
import onnxruntime
import pytest

import convlab as cl
from convlab_widgets import explore
from convlab_widgets.registry import VIEWS
from tests.litert import XNNPACK, assert_same, litert_outputs
from tests.widgets.driver import Driver

torch = pytest.importorskip("torch")
nn, RNG = torch.nn, np.random.default_rng(0)


def assert_computes(graph, module, *shapes):
    arrays = [RNG.standard_normal(shape, "float32") for shape in shapes]
    with torch.no_grad():
        wanted = module(*map(torch.from_numpy, arrays))
    results = [y.numpy() for y in (wanted if isinstance(wanted, tuple) else [wanted])]
    assert_same(cl.run(graph, dict(zip(graph.inputs, arrays))).values(), results, 1e-5)


def batch_norms(graph):
    return sum(node.op == "FusedBatchNormV3" for node in graph.nodes)


def small_network():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3, padding=2, dilation=2), nn.BatchNorm2d(4), nn.GELU(), nn.Dropout()
    network = nn.Sequential(*layers, nn.InstanceNorm2d(4, affine=True), nn.MaxPool2d(2))
    network(torch.randn(4, 3, 8, 8))  # gives the batch norm statistics
    return network


def test_a_module_in_training_is_read_as_in_inference_and_left_as_it_was():
    network = small_network()
    network[3].eval()
    before = {name: value.clone() for name, value in network.state_dict().items()}
    graph = cl.load(network, shapes={"image": torch.Size((1, 3, 8, 8))})
    assert [part.training for part in network] == [True, True, True, False, True, True]
    assert all(torch.equal(value, before[name]) for name, value in network.state_dict().items())
    assert graph.inputs == ("image",) and batch_norms(graph) == 1
    assert_computes(graph, network.eval(), (1, 3, 8, 8))


@pytest.mark.filterwarnings("error::convlab.ConvlabWarning")
def test_free_sizes():
    graph = cl.load(network := small_network().eval(), shapes={"x": (None, 3, None, 8)})
    assert_computes(graph, network, (3, 3, 10, 8))


def test_arguments_go_by_name_and_results_by_order():
    class Pair(nn.Module):
        def forward(self, z, a):
            return nn.functional.normalize(z - a), torch.einsum("bi,j->bij", z, a)

    graph = cl.load(Pair(), shapes={"a": (3,), "z": (2, 3)})
    assert (graph.inputs, graph.outputs) == (("z", "a"), ("output_0", "output_1"))
    assert_computes(graph, Pair(), (2, 3), (3,))


def test_a_branch_on_the_data_is_warned_of():
    class Branching(nn.Module):
        def forward(self, x):
            return x.relu() if x.sum() > 0 else -x

    with pytest.warns(cl.ConvlabWarning, match=r"Python value at .*test_torch_modules\.py:\d+"):
        cl.load(Branching(), shapes={"x": (2,)})


def test_shapes_that_are_missing_or_wrong():
    with pytest.raises(cl.ConvlabError, match=r"Sequential: a module states no inputs.*shapes="):
        cl.load(small_network())
    with pytest.raises(cl.ConvlabError, match=r"PyTorch cannot export it: .*3 channels"):
        cl.load(small_network(), shapes={"x": (1, 8, 8, 3)})
    with pytest.raises(cl.ConvlabError, match="over the limit"):
        cl.load(small_network(), shapes={"x": (1, 3, 10**6, 10**6)})


def test_an_op_that_only_the_newer_exporter_has():
    pytest.importorskip("onnxscript")

    class Signed(nn.Module):
        def forward(self, x):
            return torch.signbit(x).float() + x

    assert_computes(cl.load(Signed(), shapes={"x": (None, 3)}), Signed(), (4, 3))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("whole.pth", lambda module, x, path: torch.save(module, path)),
        (
            "old.bin",
            lambda module, x, path: torch.save(module, path, _use_new_zipfile_serialization=False),
        ),
        ("script.pt", lambda module, x, path: torch.jit.trace(module, x).save(path)),
        (
            "program.pt2",
            lambda module, x, path: torch.export.save(torch.export.export(module, (x,)), path),
        ),
    ],
)
def test_a_pickle_is_refused_with_a_line_that_opens_it(name, save, tmp_path):
    module = nn.Sequential(nn.Conv2d(3, 2, 3, 8), nn.BatchNorm2d(2)).eval()
    save(module, torch.zeros(1, 3, 224, 224), tmp_path / name)
    with pytest.raises(cl.ConvlabError, match="can run any code") as refusal:
        cl.load(tmp_path / name)
    graph = eval(re.search(r"cl\.load\(.*", str(refusal.value))[0])
    assert_computes(graph, module, (1, 3, 224, 224))


def test_resnet18_is_folded_in_the_workbench_and_saved_in_two_formats(tmp_path):
    from tests.oracle.resnet import pretrained

    model, shape = pretrained(), (1, 3, 64, 64)
    bench = explore(model, shapes={"x": shape})
    driver, errors = Driver(bench).run_all(), []
    assert (batch_norms(bench.trace.start), batch_norms(bench.graph)) == (20, 0)
    assert all(step.check.agrees for step in bench.trace.steps)
    for view in VIEWS:
        errors += driver.send("remember", "view", view).errors
    assert not [error for error in errors if "has no chain" not in error]
    assert f"cl.load(model, shapes={{'x': {shape}}})" in bench.code

    x = RNG.standard_normal(shape, "float32")
    wanted = [model(torch.from_numpy(x)).detach().numpy()]
    for suffix in ("onnx", "tflite"):
        cl.save(bench.graph, tmp_path / f"folded.{suffix}")
    session = onnxruntime.InferenceSession(tmp_path / "folded.onnx")
    assert_same(session.run(None, {"x": x}), wanted, 1e-5)
    assert_same(
        litert_outputs((tmp_path / "folded.tflite").read_bytes(), [x], XNNPACK), wanted, 1e-5
    )
