"""A written .tflite is tried in LiteRT before the command line or the workbench keeps it."""

import json
from dataclasses import replace

import numpy as np
import pytest

import convlab as cl
from convlab.cli import main
from convlab.formats.dialects.litert.table import BUILTIN_NAMES, BUILTINS
from convlab.formats.files import encode
from convlab_widgets import explore
from tests.litert import File, litert_outputs, operator_names, packed, table, unpacked
from tests.widgets.driver import Driver

pytestmark = pytest.mark.filterwarnings("ignore::convlab.ConvlabWarning")


@pytest.fixture
def optimize(tmp_path, capsys):
    """Repair a file's bytes; return the status, the report and the written bytes."""

    def run(model, *options, suffix=".tflite"):
        source, out = tmp_path / f"in{suffix}", tmp_path / "out.tflite"
        source.write_bytes(model)
        status = main(["optimize", str(source), "-o", str(out), "--json", *options])
        return status, json.loads(capsys.readouterr().out), out.exists() and out.read_bytes()

    return run


def chain(quantized_weights=False, then=None, custom=None):
    file, rng = File(), np.random.default_rng(0)
    if quantized_weights:
        weights = file.constant(rng.integers(-127, 128, (2, 3, 3, 2), "int8"), scales=[0.01])
    else:
        weights = file.constant(rng.standard_normal((2, 3, 3, 2), "float32"))
    block, margins = file.constant(np.int32([2, 2])), file.constant(np.zeros((2, 2), "int32"))
    y = file.input((1, 8, 8, 2))
    y = file.op("SPACE_TO_BATCH_ND", [y, block, margins], file.tensor((4, 4, 4, 2)))
    options = table("Conv2DOptions", padding=1, strideW=1, strideH=1)
    bias = file.constant(np.float32([1, 2]))
    y = file.op("CONV_2D", [y, weights, bias], file.tensor((4, 2, 2, 2)), options)
    y = file.op("BATCH_TO_SPACE_ND", [y, block, margins], file.tensor((1, 4, 4, 2)))
    if then:
        y = file.op(then, [y, y], file.tensor((1, 4, 4, 2)), custom=custom)
    return file.finish(y)


def test_the_drift_of_a_dynamic_range_model_is_the_one_in_litert(optimize, tmp_path):
    source = chain(quantized_weights=True)
    x = np.random.default_rng(1).standard_normal((1, 8, 8, 2), "float32")
    np.save(tmp_path / "x.npy", x)
    status, report, written = optimize(source, f"--data={tmp_path / 'x.npy'}")
    (before,), (after,) = (litert_outputs(data, [x]) for data in (source, written))
    drift = abs(before - after).max() / abs(before).max()
    assert status == 0 and drift > 1e-4 and report["litert"]["drift"] == pytest.approx(drift)
    assert "dynamic-range" in report["litert"]["summary"]


def test_a_file_that_litert_does_not_load_is_not_written(optimize):
    model = unpacked(chain(then="ATAN2"))
    model.operatorCodes[-1].version = 99
    status, report, written = optimize(packed(model))
    assert status == 2 and not written and "original either" in report["error"]


def test_keep_objects_to_a_file_that_litert_does_not_load(tmp_path):
    model, source = unpacked(chain(then="ATAN2")), tmp_path / "in.tflite"
    model.operatorCodes[-1].version = 99
    source.write_bytes(packed(model))
    bench = Driver(explore(source)).run_all().click("Keep")
    assert "LiteRT cannot run" in bench.send("save", str(tmp_path / "out.tflite")).text
    assert list(tmp_path.iterdir()) == [source]


def test_a_model_with_a_custom_op_is_repaired_with_a_note(optimize):
    status, report, written = optimize(chain(then="CUSTOM", custom="FlexErf"))
    assert status == 0 and operator_names(written) == ["CONV_2D", "CUSTOM"]
    assert "custom ops FlexErf" in report["litert"]["summary"]


def test_a_model_that_no_rule_changes_is_copied(optimize):
    _, _, repaired = optimize(chain(then="CUSTOM", custom="Mine"))
    status, report, again = optimize(repaired + bytes(4))
    assert (status, report["check"]["verdict"], again) == (0, "identical", repaired + bytes(4))


def test_the_operators_are_counted_as_the_files_have_them(optimize):
    source = cl.sample_model("keras_tcn.tflite").read_bytes()
    _, report, written = optimize(source)
    counts = [len(operator_names(data)) for data in (source, written)]
    assert [report["before"]["ops"], report["after"]["ops"]] == counts


def test_a_file_that_litert_computes_otherwise_is_not_written(optimize, monkeypatch):
    """convlab's reader is made to share its writer's mistake, so that only LiteRT can see it."""
    for name in ("SIN", "COS"):
        monkeypatch.setitem(BUILTINS, name, replace(BUILTINS[name], op="Sin"))
    monkeypatch.setitem(BUILTIN_NAMES, "Sin", "COS")
    b = cl.Builder()
    source = encode(b.build(b.op("Sin", b.input((1, 8)))), "in.pb")
    status, report, written = optimize(source, suffix=".pb")
    assert report["check"]["verdict"] == "identical"
    assert status == 2 and not written and "Different" in report["error"]


def test_the_error_function_near_zero_is_within_a_fit():
    b = cl.Builder()
    graph = b.build(b.op("Erf", b.mul(b.input((16, 64)), 0.01)))
    assert cl.compare(graph, graph, runtime=("numpy", "litert")).verdict == "close"
