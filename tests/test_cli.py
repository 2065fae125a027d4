import io
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

import convlab as cl
from convlab.cli import main
from convlab.cli.arguments import parse
from convlab.cli.lab import NOTEBOOKS, copy_notebooks
from tests.rewriting import builder, ops


def test_explain_says_why_a_chain_survived(convlab):
    status, out, _ = convlab("explain", cl.sample_model("keras_tcn.tflite"))
    assert (
        status == 0
        and "convlab recovers it" in out
        and "batch size is fixed" in " ".join(out.split())
    )


def test_explain_predicts_a_miscompile_and_lists_refusals(convlab):
    _, data, _ = convlab("explain", cl.sample_model("causal_miscompiled.pb"), "--json")
    assert [(c["recoverable"], c["converter"]) for c in data["chains"]] == [(True, "miscompiles")]
    cl.save(cl.example("strided"), "strided.pb")
    _, data, _ = convlab("explain", "strided.pb", "--json")
    assert not data["chains"][0]["recoverable"]
    assert "stride 2" in data["refusals"][0]["failed"][0]["found"]


@pytest.mark.parametrize("out", ["a b.TFLITE", "fixed.pb", "fixed.pbtxt", "fixed.mlir"])
def test_optimize_writes_a_checked_file(convlab, out):
    shutil.copy(cl.sample_model("keras_dilated.tflite"), "my model.TfLite")
    status, data, _ = convlab("optimize", "my model.TfLite", "-o", out, "--json")
    assert status == 0 and data["check"]["verdict"] in ("identical", "close")
    assert data["before"]["chains"] == 3 and "SpaceToBatchND" not in ops(cl.load(out))


def test_optimize_writes_nothing_if_the_bytes_read_back_wrong(convlab, monkeypatch, tmp_path):
    module = import_module("convlab.cli.optimize")
    wrong = cl.example("causal")
    wrong = cl.Graph([replace(n, op="Neg") if n.op == "Relu" else n for n in wrong.nodes], ["y"])
    encode = module.encode
    monkeypatch.setattr(module, "encode", lambda _, path, stored: encode(wrong, path))
    cl.save(cl.example("causal"), "in.pb")
    (tmp_path / "out.pb").write_text("precious")
    status, out, _ = convlab("optimize", "in.pb", "-o", "out.pb")
    assert status == 1 and "was not written" in out
    assert (tmp_path / "out.pb").read_text() == "precious" and len(list(tmp_path.iterdir())) == 2


def test_optimize_refuses_the_result_of_an_unsound_rule(convlab, tmp_path):
    model = cl.sample_model("causal_miscompiled.pb")
    status, _, _ = convlab("optimize", model, "-o", "out.pb", "--rules", "tflite-recover-dilation")
    assert status == 1 and not list(tmp_path.iterdir())


@pytest.mark.parametrize("model", ["model.pb", "~/model.pb", "link.pb"])
@pytest.mark.parametrize("out", ["./model.pb", "~/model.pb", "link.pb", "hard.pb"])
def test_optimize_keeps_its_input(convlab, model, out):
    before = Path(shutil.copyfile(cl.sample_model(), "model.pb")).read_bytes()
    Path("link.pb").symlink_to("model.pb")
    Path("hard.pb").hardlink_to("model.pb")
    status, _, err = convlab("optimize", model, f"--out={out}")
    assert status == 2 and "is the input" in err
    assert Path("model.pb").read_bytes() == before


@pytest.mark.parametrize("out", ["loop.pb", "loop.pb/a.pb", "a" * 300 + ".pb", "a\0.pb"])
def test_an_impossible_output_is_one_line_of_trouble(convlab, out):
    Path("loop.pb").symlink_to("loop.pb")
    status, _, err = convlab("optimize", cl.sample_model("causal_miscompiled.pb"), "-o", out)
    assert status == 2 and len(err.splitlines()) == 1


def test_every_path_may_start_with_a_tilde(convlab):
    b = builder()
    cl.save(b.build(b.relu(b.input((1, 3)))), "~/in.pb")
    np.save("x.npy", np.float32([[1, -2, 3]]))
    Path("old.pb").write_text("old")
    assert convlab("optimize", "~/in.pb", "--out=~/old.pb", "--data=~/x.npy")[0] == 0
    assert "Relu" in ops(cl.load("old.pb")) and not Path("~").exists()


def test_optimize_says_what_it_checked_around_an_unknown_op(convlab, tmp_path):
    cl.save(cl.example("causal"), "in.pbtxt")
    file = tmp_path / "in.pbtxt"
    file.write_text(file.read_text().replace('op: "Relu"', 'op: "Mystery"'))
    status, out, _ = convlab("optimize", file, "-o", "out.pb")
    assert status == 0 and "Mystery" in out
    assert "Mystery" in ops(cl.load("out.pb")) and "BatchToSpaceND" not in ops(cl.load("out.pb"))


def test_cutting_and_shapes(convlab):
    cl.save(cl.example("free-batch"), "in.pb")
    _, data, _ = convlab("explain", "in.pb", "--outputs", "conv", "--shape", "3,6,6,1", "--json")
    assert data["model"]["outputs"] == {"conv": "float32 12×3×3×2"}


@pytest.mark.parametrize(("name", "status"), [("keras_tcn", 0), ("causal_miscompiled", 1)])
def test_diff_exit_status(convlab, name, status):
    pair = [cl.sample_model(f"{name}.{suffix}") for suffix in ("pb", "tflite")]
    assert convlab("diff", *pair)[0] == status
    assert (convlab("diff", *pair, "--json")[1]["divergence"] is not None) == bool(status)


def test_diff_takes_the_users_data(convlab):
    for name, op in [("a.pb", "Relu"), ("b.pb", "Relu6")]:
        b = builder()
        cl.save(b.build(b.op(op, b.input((1, 3)), name="y")), name)
    np.save("x.npy", np.float32([[1, 2, 900]]))
    status, data, _ = convlab("diff", "a.pb", "b.pb", "--data", "x.npy", "--json")
    assert status == 1 and "900" in data["summary"]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["explain", "missing.pb"], "missing.pb"),
        (["explain", cl.sample_model(), "--max-nodes", "3"], "--max-nodes"),
        (["explain", cl.sample_model(), "--rules", "fuse"], "no rule is named 'fuse'"),
        (["optimize", cl.sample_model(), "-o", "out.txt"], ".tflite"),
        (["optimize", cl.sample_model(), "-o", "nowhere/out.pb"], "no folder"),
    ],
)
def test_trouble_is_one_line_and_status_2(convlab, arguments, problem):
    status, data, err = convlab(*arguments, "--json")
    assert status == 2 and problem in data["error"] and len(err.splitlines()) == 1


def test_names_cannot_steer_the_terminal(convlab, tmp_path):
    cl.save(cl.example(), "in.pbtxt")
    file = tmp_path / "in.pbtxt"
    file.write_text(file.read_text().replace('"batch_to_space"', r'"\033[2J"'))
    _, out, _ = convlab("explain", file)
    assert "\033" not in out and r"\x1b[2J" in out


def test_an_ascii_terminal_is_enough(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    command = [sys.executable, "-m", "convlab", "explain", cl.sample_model()]
    assert b"3 chains" in subprocess.run(command, capture_output=True, check=True).stdout


def test_lab_never_overwrites_a_notebook(tmp_path):
    folder = tmp_path / "my course"
    assert copy_notebooks(folder) == []
    assert {file.name for file in folder.iterdir()} == {f.name for f in NOTEBOOKS.glob("*.ipynb")}
    (folder / "workbench.ipynb").write_text("edited")
    assert copy_notebooks(folder) == ["workbench.ipynb"]
    assert (folder / "workbench.ipynb").read_text() == "edited"


def test_lab_reports_a_bad_model_before_it_starts(convlab, tmp_path):
    status, _, err = convlab("lab", "missing.tflite")
    assert status == 2 and "missing.tflite" in err and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "model", "jupyter"),
    [
        ("--port 8890", None, ["--port=8890"]),
        ("--no-browser m.pb --ServerApp.ip ::1", "m.pb", ["--no-browser", "--ServerApp.ip=::1"]),
        ("--port 8890 m.pb --dir here", "m.pb", ["--port=8890"]),
    ],
)
def test_lab_tells_jupyters_values_from_the_model(words, model, jupyter):
    options = parse(["lab", *words.split()])
    assert (options.model and str(options.model), options.jupyter) == (model, jupyter)


def test_lab_serves_the_folder_that_it_fills(convlab, monkeypatch, tmp_path):
    launched = []
    monkeypatch.setattr(
        "jupyterlab.labapp.LabApp.launch_instance", lambda argv: launched.extend(argv)
    )
    status, _, err = convlab("lab", "--ServerApp.root_dir", "mine")
    assert status == 2 and "--dir" in err and not launched
    assert convlab("lab", "--notebook-dir", "mine", "--ip", "127.0.0.1")[0] == 0
    assert {f"--ServerApp.root_dir={tmp_path / 'mine'}", "--ip=127.0.0.1"} <= set(launched)
    assert convlab("lab", "--dir=~/模型")[0] == 0
    assert f"--ServerApp.root_dir={tmp_path / '模型'}" in launched
    Path("模型/00-start.ipynb").write_text("edited")
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert convlab("lab", "--dir=模型")[0] == 0 and b"Kept your own" in terminal.buffer.getvalue()


def test_lab_says_which_notebooks_have_a_newer_edition(convlab, monkeypatch):
    monkeypatch.setattr("jupyterlab.labapp.LabApp.launch_instance", lambda argv: None)
    assert convlab("lab", "--dir=mine")[0] == 0
    for name, is_old in (("03-dilation-recovery.ipynb", True), ("05-a-wrong-rewrite.ipynb", False)):
        notebook = json.loads(Path("mine", name).read_bytes())
        notebook["cells"].pop()
        if is_old:  # as in the first release
            del notebook["metadata"]["convlab_edition"]
        Path("mine", name).write_text(json.dumps(notebook))
    before = Path("mine/03-dilation-recovery.ipynb").read_bytes()
    kept, _, newer = convlab("lab", "--dir=mine")[1].partition("newer")
    assert "03-" in kept and "05-" in kept and "03-" in newer and "05-" not in newer
    assert Path("mine/03-dilation-recovery.ipynb").read_bytes() == before


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"convlab {version('convlab-explorer')}\n"


def test_advice_names_flags_here_and_keywords_in_python(convlab):
    graph = cl.Graph([cl.Node("x", "Placeholder"), cl.Node("y", "Relu", ["x"])], ["y"])
    cl.save(graph, "in.pb")
    assert "`--shape`" in convlab("optimize", "in.pb", "-o", "out.tflite")[2]
    with pytest.raises(cl.ConvlabError, match="`shapes`"):
        cl.save(graph, "out.tflite")
    Path("idle.pbtxt").write_text('node { name: "x" op: "Placeholder" }')
    assert "`--outputs-b`" in convlab("diff", "in.pb", "idle.pbtxt")[2]


def test_more_axes_than_numpy_has_are_refused(convlab):
    shape = "shape { " + "dim { size: 1 } " * 100 + "}"
    x = f'node {{ name: "x" op: "Placeholder" attr {{ key: "shape" value {{ {shape} }} }} }}'
    Path("in.pbtxt").write_text(x + 'node { name: "y" op: "Relu" input: "x" }')
    status, _, err = convlab("optimize", "in.pbtxt", "-o", "out.pb")
    assert status == 2 and "axes, found 100" in err


@pytest.mark.skipif(sys.platform != "linux", reason="needs a device that is always full")
def test_a_report_that_cannot_be_printed_is_trouble():
    command = [sys.executable, "-m", "convlab", "explain", cl.sample_model("causal_miscompiled.pb")]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1


def test_diff_runs_each_model_in_the_runtime_that_is_named(convlab):
    model = cl.sample_model("keras_tcn.tflite")
    status, data, _ = convlab("diff", model, model, "--runtime", "litert", "--json")
    assert status == 0 and data["evidence"] == "tested"
    status, _, err = convlab("diff", model, model, "--runtime=litert", "--runtime-b=micro")
    assert status == 2 and "TFLite Micro is not installed" in err
