"""Recordings and single pictures as a model's input."""

import wave

import numpy as np
import pytest
from PIL import Image

import convlab as cl


def model(*shape, **details):
    b = cl.Builder()
    return b.build(b.op("Identity", b.input(shape, **details)))


def write_sound(path, steps, width):
    with wave.open(str(path), "wb") as sound:
        sound.setparams((len(steps[0]), width, 8000, 0, "NONE", ""))
        for value in np.ravel(steps):
            stored = int(value * 2 ** (8 * width - 1)) + 128 * (width == 1)
            sound.writeframes(stored.to_bytes(width, "little", signed=width > 1))
    return path


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_a_sound_runs_from_minus_one_to_one(tmp_path, width):
    steps = [[-1, 0.5], [-1 / 128, 0], [0.75, 0.25]]
    file = write_sound(tmp_path / "a b.WAV", steps, width)
    assert cl.load_data(file, model(1, None, 2))["x"].tolist() == [steps]
    assert cl.load_data(file, model(1, 2, 3))["x"].tolist() == [np.transpose(steps).tolist()]
    assert cl.load_data(file, model(1, 2))["x"].tolist() == [[-0.25, -1 / 256], [0.5, 0]]


@pytest.mark.parametrize(
    "text",
    [
        "1,2\n3,4.5\n5,-6",
        "\ufeffleft,right\r\n1, 2\r\n\r\n3,4.5 # a remark\r\n5,-6\r\n",
        '# logged\n"x","y"\n"1","2"\n3,4.5e0\n5,-6\n',
    ],
)
def test_a_table_has_a_line_for_each_step(tmp_path, text):
    (tmp_path / "log.csv").write_bytes(text.encode())
    found = cl.load_data(tmp_path / "log.csv", model(1, 1, 2, 2))["x"]
    assert found.tolist() == [[[[1, 2], [3, 4.5]]], [[[5, -6], [0, 0]]]]


def test_one_line_is_one_signal(tmp_path):
    (tmp_path / "row.csv").write_text("1,2,3")
    assert cl.load_data(tmp_path / "row.csv", model(None, None, 1))["x"].shape == (1, 3, 1)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", b"1,2,3\n4,5,6", "an input of float32 1×8×2, found 2 steps of 3"),
        ("a.csv", b"1,2\n3,x", "expected UTF-8 numbers between commas"),
        ("a.csv", b"1;2\n3;4", "expected UTF-8 numbers between commas"),
        ("a.csv", "1,2".encode("utf-16"), "expected UTF-8"),
        ("a.csv", b"left,right\n", "found no values"),
        ("a.wav", b"ID3 and so on, as an MP3 file begins", "expected a WAV file"),
        ("a.wav", b"", "expected a WAV file"),
        ("a.wav", None, "No such file"),
    ],
)
def test_a_bad_recording_is_named(tmp_path, name, data, message):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(cl.ConvlabError, match=f"{name}: .*{message}"):
        cl.load_data(tmp_path / name, model(1, 8, 2))


def test_a_sound_is_not_rounded_to_integers(tmp_path):
    with pytest.raises(cl.ConvlabError, match="from −1 to 1"):
        cl.load_data(write_sound(tmp_path / "a.wav", [[0.5]], 2), model(1, 8, dtype="int32"))


def test_one_picture_is_one_sample(tmp_path):
    Image.new("RGB", (9, 7), (255, 0, 51)).save(tmp_path / "red.PNG")
    found = cl.load_data(tmp_path / "red.PNG", model(1, 3, 4, 5), "0..1")["x"]
    assert found.shape == (1, 3, 4, 5)
    np.testing.assert_allclose(found[0, :, 2, 2], [1, 0, 0.2], rtol=1e-6)
