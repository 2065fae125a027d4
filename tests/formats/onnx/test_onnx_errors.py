"""Damaged, truncated and oversized files, and weights that are kept in other files."""

import contextlib
import random

import numpy as np
import onnx
import pytest

import convlab as cl
from convlab.cli import main
from convlab.formats.files import decode, encode
from convlab.support.errors import FormatError, LimitError
from tests.onnx_cases import USES, draw_uses
from tests.onnx_models import ints, model, node, normal, opened

W = normal(3, 2, 3, 3)
pytestmark = pytest.mark.filterwarnings("ignore::convlab.ConvlabWarning")


def conv(inputs="x,w", w=W, opset=18, **attrs):
    return model(
        [node("Conv", inputs, name="stem", **attrs)], {"x": [1, 2, 5, 5]}, {"w": w}, opset=opset
    )


def changed(source, change):
    change(source.graph)
    return source


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (conv("x,v"), "no node produces its input 'v'"),
        (conv("x"), "'stem' .Conv.*input size 1"),
        (conv("x,y"), "cycle"),
        (conv(strides=[1]), "expected 2 strides of 1 or more"),
        (conv(strides=[0, 1]), "expected 2 strides of 1 or more"),
        (conv(strides="wide"), "Mismatched attribute type"),
        (conv(pads=[-1] * 4), "expected 4 pads of 0 or more"),
        (conv(group=2), "2 groups and weights of .3, 2, 3, 3. do not fit float32 1×2×5×5"),
        (conv(auto_pad="SOME"), "'auto_pad' cannot be 'SOME'"),
        (conv(kernel_shape=[5, 5]), "expected weights for .5, 5."),
        (conv(w=normal(3, 2, 3)), "a kernel of .3. does not fit"),
        (conv(dilations=[9, 9]), "the kernel spans 19 cells"),
        (changed(conv(), lambda g: g.initializer[0].dims.append(2)), "should hold 108 values"),
        (changed(conv(), lambda g: g.initializer[0].dims.append(-1)), "no valid type and shape"),
        (changed(conv(), lambda g: g.output.add(name="z")), "no node produces 'z'"),
        (changed(conv(), lambda g: g.input[0].ClearField("type")), "'x' has no type"),
        (changed(conv(), lambda g: g.node.append(g.node[0])), "'y' is used twice"),
        (model([node("Add", "x,x")], {"x": [1]}, opset=6), "from opset 7 on"),
    ],
)
def test_a_damaged_model_is_told_what_is_wrong(source, message):
    with pytest.raises(FormatError, match=f"^model.onnx: .*{message}"):
        opened(source)


def test_an_opset_that_the_package_does_not_know():
    source = conv()
    source.opset_import[0].version = 900
    with pytest.raises(FormatError, match=r"found opset 900.*upgrade"):
        opened(source)


def test_a_file_that_is_cut_anywhere_is_refused():
    data = conv().SerializeToString()
    for length in range(1, len(data)):
        with pytest.raises(FormatError, match="truncated"):
            decode(data[:length], "a.onnx")


def test_a_name_that_is_not_text():
    with pytest.raises(FormatError, match="not UTF-8"):
        decode(conv().SerializeToString().replace(b"stem", b"st\xff\xfe"), "a.onnx")


def test_what_is_too_large_is_refused_before_it_is_made(monkeypatch):
    with pytest.raises(LimitError, match="the tensor 'w'"):
        opened(changed(conv(), lambda g: g.initializer[0].dims.append(2**40)))
    huge = opened(model([node("ConstantOfShape", "s")], {}, {"s": ints(2**20, 2**20)}))
    with pytest.raises(LimitError, match="tensor bytes"):
        cl.run(huge)
    monkeypatch.setattr(cl.limits, "nodes", 0)
    with pytest.raises(LimitError, match="nodes"):
        opened(conv())


def test_functions_that_double_at_each_level_are_refused_unexpanded():
    source = model([node("f40", "x", domain="own")], {"x": [1]}, domains=["own"])
    for level in range(41):
        calls = [node(f"f{level - 1}", a, b, domain="own") for a, b in ("at", "tb")]
        body = calls if level else [node("Neg", "a", "b")]
        function = onnx.helper.make_function(
            "own", f"f{level}", "a", "b", body, source.opset_import
        )
        source.functions.append(function)
    with pytest.raises(LimitError, match="with its functions written out"):
        opened(source)


@pytest.mark.parametrize("op", sorted(USES)[::4])
def test_a_mutated_file_loads_or_is_refused(op, monkeypatch):
    monkeypatch.setattr(cl.limits, "tensor_bytes", 2**20)
    rng, data = random.Random(op), next(draw_uses(op, 1)).model().SerializeToString()
    for _ in range(40):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] = rng.choice([0, 1, 2, 3, 127, 255, rng.randrange(256)])
        with contextlib.suppress(cl.ConvlabError):
            graph = decode(bytes(damaged), "a.onnx")
            encode(graph, "b.onnx")
            cl.run(graph)


@pytest.fixture
def external(tmp_path):
    """Write a model whose weights are said to be at a location, and return its path."""
    folder = tmp_path / "my model"
    (folder / "weights").mkdir(parents=True)
    for file in (folder / "w.bin", folder / "weights" / "w.bin", tmp_path / "outside.bin"):
        file.write_bytes(b"head" + W.tobytes())

    def write(location, offset="4", length=str(W.nbytes)):
        source = conv()
        tensor = source.graph.initializer[0]
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": location, "offset": offset, "length": length}.items():
            tensor.external_data.add(key=key, value=value)
        (folder / "Model.ONNX").write_bytes(source.SerializeToString())
        return folder / "Model.ONNX"

    return write


@pytest.mark.parametrize("location", ["w.bin", "./weights/w.bin", "weights\\w.bin"])
def test_external_weights_are_read_from_the_models_folder(external, location):
    assert np.array_equal(cl.load(external(location)).known("w"), W.transpose(2, 3, 1, 0))


def test_no_file_outside_the_folder_is_read(external, tmp_path):
    (tmp_path / "my model" / "link.bin").symlink_to(tmp_path / "outside.bin")
    for location in ("../outside.bin", str(tmp_path / "outside.bin"), "link.bin", "w\0.bin"):
        with pytest.raises(FormatError, match="leads out of the model's folder"):
            cl.load(external(location))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (["gone.bin"], "'gone.bin', but there is no such file"),
        (["weights"], "no such file"),
        (["w.bin", "8"], "may be truncated"),
        (["w.bin", "-4"], "may be truncated"),
        (["w.bin", "four"], "no valid offset"),
        (["w.bin", "4", "8"], "should hold 54 values"),
    ],
)
def test_external_weights_that_are_missing_or_cut(external, entries, message):
    with pytest.raises(FormatError, match=message):
        cl.load(external(*entries))


def test_external_weights_count_towards_the_limit_and_need_a_folder(external, monkeypatch):
    path = external("w.bin")
    with pytest.raises(FormatError, match="open it from the folder that has both"):
        decode(path.read_bytes(), path)
    monkeypatch.setattr(cl.limits, "file_bytes", W.nbytes - 1)
    with pytest.raises(LimitError, match="its external weights"):
        cl.load(path)


def test_the_command_line_writes_one_whole_file(external, tmp_path, capsys):
    assert main(["optimize", str(external("w.bin")), "-o", str(tmp_path / "out.onnx")]) == 0
    assert np.array_equal(cl.load(tmp_path / "out.onnx").known("w"), W.transpose(2, 3, 1, 0))
    report = " ".join(capsys.readouterr().out.split())
    assert "not run in ONNX Runtime" in report and "ops 1 → 1" in report
