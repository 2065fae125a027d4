import base64

import pytest

import convlab as cl
from convlab.formats.files import encode
from convlab_widgets import explore
from tests.widgets.driver import Driver


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Driver(explore()).click("Open…")


def upload(bench, name, data, size=None, start=0):
    return bench.send("upload", name, size or len(data), start, base64.b64encode(data).decode())


def kept(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def test_an_upload_replaces_no_file_and_stays_in_its_folder(bench, tmp_path):
    one, other = (encode(cl.example(name), "m.pb") for name in ("classic-5", "causal"))
    for data in (one, other, one):
        upload(bench, "../m.pb", data)
    assert kept(tmp_path) == kept(tmp_path / "uploads") == ["m-2.pb", "m.pb"]
    assert (tmp_path / "uploads" / "m.pb").read_bytes() == one
    assert "m.pb" in bench.widget.code


def test_a_bad_upload_leaves_nothing_and_keeps_the_work(bench, tmp_path):
    graph = bench.widget.graph
    assert "m.pb" in upload(bench, "m.pb", b"\xff no model").errors[0]
    assert "empty" in upload(bench, "m.pb", b"").errors[0]
    assert "over the limit" in upload(bench, "m.pb", b"x", size=2**40).errors[0]
    assert "was lost" in upload(bench, "m.pb", b"x", size=9, start=8).errors[0]
    assert kept(tmp_path) == []
    assert bench.widget.graph is graph


def test_a_folder_lists_what_can_be_opened(bench, tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("sub/A.TFLITE", "sub/x.npy", "sub/notes.txt", "sub/.hidden.pb"):
        (tmp_path / name).write_bytes(b"x")

    def listed():
        return [entry.text for entry in bench.page.having("cl-file")][1:]

    bench.click("A model", "sub/")
    assert listed() == ["A.TFLITE1 kB"]
    bench.click("Input data")
    assert listed() == ["x.npy1 kB"]
    bench.click("../")
    assert listed() == ["sub/"]


def test_the_code_of_two_graphs_compares_them():
    graph = cl.example("guessed-padding")
    scope = {}
    exec(explore(graph, cl.apply(graph, "tflite-recover-dilation").after).code, scope)
    assert scope["comparison"].verdict == "different"
    assert cl.compare(scope["graph"], graph).verdict == "identical"
