"""ONNX Runtime as the judge of a written file, and as the runner of ops that are carried along."""

import json

import numpy as np
import onnx
import pytest

import convlab as cl
from convlab.cli import main
from convlab.formats.dialects.onnx.lowering.arithmetic import ONNX_NAMES
from convlab.formats.dialects.onnx.table import ELEMENTWISE
from tests.onnx_models import ints, model, node, normal, opened

NODES = [node("Conv", "x,w", "c"), node("Relu", "c", "r"), node("Sin", "r")]


@pytest.fixture
def optimize(tmp_path, capsys):
    def run(source, **saving):
        onnx.save(source, tmp_path / "in.onnx", **saving)
        (tmp_path / "out").mkdir()
        out = tmp_path / "out" / "model.onnx"
        status = main(["optimize", str(tmp_path / "in.onnx"), "-o", str(out), "--json"])
        return status, json.loads(capsys.readouterr().out)["onnxruntime"], out.exists()

    return run


def network(nodes=NODES, **options):
    constants = {"w": normal(3, 2, 3, 3), "axis": ints(2)}
    return model(nodes, {"x": ["n", 2, 5, 5]}, constants, **options)


def test_a_model_with_external_weights_is_run_beside_its_result(optimize):
    source = network()
    status, judged, written = optimize(source, save_as_external_data=True, size_threshold=64)
    assert (status, judged["drift"], written) == (0, 0, True)
    assert "In ONNX Runtime the result equals the original" in judged["summary"]


def test_a_fault_that_reader_and_writer_share_is_caught(optimize, monkeypatch):
    monkeypatch.setitem(ONNX_NAMES, "Sin", "Cos")
    monkeypatch.setitem(ELEMENTWISE, "Cos", "Sin")
    status, judged, written = optimize(network())
    assert (status, judged["refused"], written) == (2, True, False)


def test_a_custom_op_that_it_lacks_does_not_count_against_the_result(optimize):
    source = network([*NODES[:2], node("Mystery", "r", domain="own")], domains=["own"])
    status, judged, written = optimize(source)
    assert (status, written) == (0, True) and "Neither the original nor" in judged["summary"]


def test_it_runs_an_op_that_convlab_only_carries():
    graph, x = opened(network([*NODES[:2], node("CumSum", "r,axis")])), normal(2, 2, 5, 5)
    values = cl.run(graph, {"x": x}, keep_all=True)
    np.testing.assert_allclose(values["y"], values["r"].cumsum(2), rtol=1e-6)
    assert cl.compare(graph, cl.optimize(graph).graph).verdict in ("identical", "close")


def test_inner_tensors_come_from_the_file_itself(monkeypatch):
    graph, x = opened(network([*NODES, node("Neg", "y", "z")], outputs="z")), normal(1, 2, 5, 5)
    monkeypatch.setitem(ONNX_NAMES, "Sin", "Cos")  # so that a file written anew would be wrong
    values = cl.run(graph, {"x": x}, outputs=["r", "y"], runtime="onnxruntime")
    np.testing.assert_allclose(values["y"], np.sin(values["r"]), atol=1e-6)


def test_a_free_size_of_one_is_broadcast(tmp_path):
    """Exporters give one name to sizes that are broadcast together."""

    def series(name, size="n"):
        return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [size])

    nodes = [node("Exp", "x", "a"), node("Add", "a,z", "b"), node("Sin", "b", "c")]
    nodes.append(node("Cos", "c", "y"))
    inputs, inner = [series("x"), series("z", "m")], list(map(series, "abc"))
    source = onnx.helper.make_graph(nodes, "g", inputs, [series("y")], value_info=inner)
    opsets = [onnx.helper.make_opsetid("", 17)]
    onnx.save(
        onnx.helper.make_model(source, opset_imports=opsets, ir_version=8), tmp_path / "m.onnx"
    )
    feeds = {"x": np.float32([1]), "z": np.float32([1, 2, 3])}
    found = cl.run(cl.load(tmp_path / "m.onnx"), feeds, runtime="onnxruntime")
    np.testing.assert_allclose(found["y"], np.cos(np.sin(np.e + feeds["z"])), 1e-5)
