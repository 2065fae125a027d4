import contextlib
import io
import os
import random
import re
import sys
import zipfile

import numpy as np
import pytest

import convlab as cl
from convlab.formats.files import SUFFIXES, decode, encode, write_atomically
from convlab.formats.frameworks import tensorflow_models
from convlab.models import sample_model, sample_models
from convlab.support.errors import FormatError, LimitError

BINARY = sample_model("causal_miscompiled.pb").read_bytes()
FLATBUFFER = sample_model("causal_miscompiled.tflite").read_bytes()
GRAPH = decode(BINARY, "model.pb")
TEXT = encode(GRAPH, "model.pbtxt")


def archive(member):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as file:
        file.writestr(zipfile.ZipInfo(member), "{}")
    return data.getvalue()


def assert_computes_the_sample(graph):
    (got,), (want,) = cl.run(graph).values(), cl.run(GRAPH).values()
    np.testing.assert_allclose(got, want, atol=1e-6)


@pytest.mark.parametrize("suffix", [*SUFFIXES, *map(str.upper, SUFFIXES)])
def test_save_and_load(tmp_path, suffix):
    path = tmp_path / f"my modèl.v2{suffix}"
    cl.save(GRAPH, str(path))
    assert_computes_the_sample(cl.load(path))
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbf" + TEXT,
        TEXT.replace(b"\n", b"\r\n"),
        "# größer\n\n".encode() + TEXT.replace(b"}\n", b"}  # end\n"),
        TEXT.replace(b"  ", b"\t").rstrip(),
    ],
    ids=["bom", "crlf", "comments", "tabs"],
)
def test_text_as_people_save_it(text):
    assert_computes_the_sample(decode(text, "model.pbtxt"))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.pb", b"", "empty"),
        ("a.pb", BINARY[:700], "cut short"),
        ("a.pbtxt", TEXT[:700], r"text form; at \d+:\d+"),
        ("a.pbtxt", b"# nothing\n", "with nodes, found none"),
        ("a.pbtxt", b"item { id: 1 }", 'no field named "item"'),
        ("a.pbtxt", TEXT.decode().encode("utf-16"), "save the file as UTF-8"),
        ("a.pbtxt", b"node { attr { value { func {" + b"attr { value { func {" * 999, "text form"),
        ("a.pb", FLATBUFFER, "a TFLite model; rename it to end in .tflite"),
        ("a.pb", TEXT, "in text form; rename it to end in .pbtxt"),
        ("a.pb", b"// made by hand\nfunc.func @main() {}", "MLIR text; rename"),
        ("a.pbtxt", BINARY, "a binary GraphDef; rename it to end in .pb$"),
        ("a.tflite", BINARY, "a binary GraphDef"),
        ("a.mlir", TEXT, "a GraphDef in text form"),
        ("a.bin", FLATBUFFER, "a TFLite model"),
        ("a.txt", b"hello", "ends in .pb, .pbtxt, .tflite, .*; found .txt"),
        ("a.txt", encode(GRAPH, "a.cc"), "a C array; rename it to end in .cc"),
        ("a.cc", FLATBUFFER, "a TFLite model; rename"),
        ("a.pb", b"\x08\x01\x12\x04\x0a\x02\x22\x00", "a SavedModel.*open the whole folder"),
        ("a.pbtxt", b"saved_model_schema_version: 1\n", "a SavedModel"),
        ("a.keras", archive("metadata.json"), "an archive without config.json"),
        ("a.keras", archive("config.json")[:-9], "cut short"),
        ("a.keras", FLATBUFFER, "a TFLite model"),
        ("a.pb", archive("metadata.json"), "a Keras model; rename it to end in .keras"),
        ("a.H5", b"\x89HDF\r\n", "cut short"),
        ("a.weights.h5", b"\x89HDF\r\n", "weights without a graph"),
        ("a.safetensors", b"\x02" + bytes(7) + b"{}", "weights without a graph"),
        ("a.pt", archive("a/data.pkl"), r"pickled PyTorch.*cl.load\(torch.load\('.*a.pt', "),
        ("a.ckpt", archive("a/data.pkl"), "pickled PyTorch"),
        ("a.bin", b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j", "pickled PyTorch"),
        ("a.PTH", b"anything", "pickled PyTorch"),
        ("a.pt2", archive("a/archive_format"), r"torch.export.load\('.*a.pt2'\).module\(\)"),
        ("a.pb", b"\x08\x08\x12\x07pytorch", "an ONNX model"),
        ("a.ckpt.meta", b"\x0a\x00", "checkpoint"),
        ("a.tflite", archive("model.tflite"), "an archive; unpack it"),
        ("a.mlir", b"ML\xefR\x0d", "MLIR bytecode"),
        ("a.tflite", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.pb", b"\n\n<!DOCTYPE html>", "a web page"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_told_what_it_is(tmp_path, name, data, message):
    path = tmp_path / name
    path.write_bytes(data)
    with pytest.raises(FormatError, match=f"^{re.escape(str(path))}: .*{message}"):
        cl.load(path)


def test_paths_that_are_not_model_files(tmp_path):
    with pytest.raises(FormatError, match=r"gone\.pb: No such file"):
        cl.load(tmp_path / "gone.pb")
    with pytest.raises(FormatError, match="found a folder"):
        cl.load(tmp_path)
    with pytest.raises(FormatError, match=r"dict: expected a path.*load_state_dict"):
        cl.load({"conv.weight": np.zeros(3)})
    with pytest.raises(cl.ConvlabError, match="expected shapes by name"):
        cl.load(sample_model(), shapes=(1, 8, 8, 3))


def test_a_frozen_graph_may_have_the_name_of_a_saved_model(tmp_path):
    (tmp_path / "saved_model.pb").write_bytes(BINARY)
    assert_computes_the_sample(cl.load(tmp_path / "saved_model.pb"))


def test_without_tensorflow_the_message_has_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(tensorflow_models, "find_spec", lambda _: None)
    (tmp_path / "saved_model.pb").write_bytes(b"\x08\x01\x12\x00")
    (tmp_path / "a.keras").write_bytes(archive("config.json"))
    for path in (tmp_path, tmp_path / "saved_model.pb", tmp_path / "a.keras"):
        with pytest.raises(FormatError, match="pip install tensorflow"):
            cl.load(path)


def test_keras_files_and_saved_models_are_measured_before_they_are_opened(tmp_path, monkeypatch):
    monkeypatch.setattr(cl.limits, "file_bytes", 10_000)
    with zipfile.ZipFile(tmp_path / "a.keras", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("config.json", bytes(100_000))
    with pytest.raises(LimitError, match="the archive, unpacked: 100,000"):
        cl.load(tmp_path / "a.keras")
    (tmp_path / "variables").mkdir()
    for name in ("saved_model.pb", "variables/variables.data"):
        (tmp_path / name).write_bytes(bytes(6000))
    with pytest.raises(LimitError, match="the SavedModel: 12,000"):
        cl.load(tmp_path)


def test_a_graphdef_has_no_functions_to_pick():
    with pytest.raises(FormatError, match="no functions to pick"):
        cl.load(sample_model(), function="main")


def test_limits_name_the_file_and_the_way_to_raise_them(monkeypatch):
    for limit in ("nodes", "file_bytes"):
        monkeypatch.setattr(cl.limits, limit, 10)
        with pytest.raises(LimitError, match=rf"keras_dilated\.pb: .*convlab\.limits\.{limit}"):
            cl.load(sample_model())


def test_without_litert_the_message_says_what_is_missing(monkeypatch):
    for name in [
        n for n in sys.modules if n.startswith(("convlab.formats.containers.flatbuffer", "ai_edge"))
    ]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    with pytest.raises(FormatError, match=r"ai-edge-litert.*Intel Mac"):
        decode(FLATBUFFER, "model.tflite")


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "model.pb"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(FormatError, match=r"model\.pb: No space left"):
        cl.save(GRAPH, path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_replacing_a_file_keeps_its_permissions_and_links(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert (target.read_bytes(), target.stat().st_mode & 0o777) == (b"new", 0o600)


def test_saving_where_no_file_can_be(tmp_path):
    with pytest.raises(FormatError, match="there is no folder"):
        cl.save(GRAPH, tmp_path / "gone" / "model.pb")
    with pytest.raises(FormatError, match=r"found \.keras"):
        cl.save(GRAPH, tmp_path / "model.keras")
    assert not list(tmp_path.iterdir())


def mutated_bytes(data, rng):
    changed = bytearray(data)
    for _ in range(rng.choice([1, 1, 3])):
        at = rng.randrange(len(changed))
        changed[at] = rng.choice([0, 1, 2, 127, 255, changed[at] ^ 1 << rng.randrange(8)])
    return bytes(changed[: rng.choice([None] * 9 + [at])])


def mutated_text(data, rng):
    """Mostly still well-formed, so that the damage reaches the ops."""
    pattern, options = rng.choice(
        [
            (rb"(?<=: )-?\d+", [b"0", b"-1", b"-7", b"3", b"2147483647", b"99999999999"]),
            (rb"DT_\w+", [b"DT_INT32", b"DT_FLOAT", b"DT_BOOL", b"DT_STRING", b"DT_INVALID"]),
            (rb'(?<=op: ")\w+', [op.encode() for op in cl.ops.OPS]),
            (rb'(?<=input: ")[^"]+', [*re.findall(rb'name: "([^"]+)', data), b"x:3", b"^x", b""]),
            (rb'(?<=key: ")\w+', re.findall(rb'key: "(\w+)', data)),
            (rb"(?m)^ +\w+: .*$", [b""]),
        ]
    )
    start, end = rng.choice([match.span() for match in re.finditer(pattern, data)])
    return data[:start] + rng.choice(options) + data[end:]


@pytest.mark.filterwarnings("ignore::convlab.ConvlabWarning")
@pytest.mark.parametrize(
    ("name", "data", "mutate"),
    [("a.pb", BINARY, mutated_bytes), ("a.pbtxt", TEXT, mutated_text)],
    ids=["binary", "text"],
)
def test_a_mutated_graphdef_loads_or_is_refused(name, data, mutate, monkeypatch):
    monkeypatch.setattr(cl.limits, "tensor_bytes", 2**20)
    rng, loaded, tries = random.Random(0), 0, 300
    for _ in range(tries):
        with contextlib.suppress(cl.ConvlabError):
            graph = decode(mutate(data, rng), name)
            loaded += 1
            encode(graph, "b.pb")
            cl.run(graph)
    assert 0 < loaded < tries


@pytest.mark.parametrize("name", [name for name in sample_models() if name.endswith(".pb")])
def test_the_sample_models_show_what_they_are_for(name):
    source, converted = cl.load(sample_model(name)), cl.load(sample_model(name[:-2] + "tflite"))
    chains = sum(node.op == "SpaceToBatchND" for node in converted.nodes)
    want = (0, "different") if "miscompiled" in name else (3, "close")
    assert (chains, cl.compare(source, converted).verdict.replace("identical", "close")) == want


def test_an_unknown_sample_lists_the_known_ones():
    with pytest.raises(cl.ConvlabError, match=r"keras_tcn\.pb"):
        sample_model("resnet.pb")
