import numpy as np
import pytest
from PIL import Image

import convlab as cl
from tests.check.faults import built

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 4, 6, 3), "uint8")


def model(*shape, **details):
    return built(lambda b, x: b.op("Identity", x), shape, **details)


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "my photos"
    (folder / "cats").mkdir(parents=True)
    for name, pixels in zip(("a.png", "b.PNG", "cats/c.bmp"), PIXELS):
        Image.fromarray(pixels).save(folder / name)
    for name in ("notes.txt", "._a.png"):
        (folder / name).write_text("no image")
    return folder


@pytest.mark.parametrize(("scale", "low", "span"), [("0..1", 0, 1), ((-1, 1), -1, 2)])
def test_images_are_scaled_as_stated(folder, scale, low, span):
    found = cl.load_data(folder, model(1, 4, 6, 3), scale)["x"]
    assert found.dtype == "float32"
    np.testing.assert_allclose(found, PIXELS / 255 * span + low, atol=1e-6)


def test_images_take_the_layout_size_and_type_of_the_input(folder):
    def loaded(*shape, **details):
        return cl.load_data(folder, model(*shape, **details), "0..255")["x"]

    np.testing.assert_array_equal(loaded(1, 3, 4, 6), PIXELS.transpose(0, 3, 1, 2))
    np.testing.assert_array_equal(loaded(None, None, None, 3, dtype="uint8"), PIXELS)
    np.testing.assert_allclose(loaded(1, 4, 6, 1)[..., 0], PIXELS @ [0.299, 0.587, 0.114], atol=1)
    assert loaded(1, 2, 9, 3).shape == (3, 2, 9, 3)


@pytest.mark.parametrize(
    ("shape", "scale", "message"),
    [
        ((1, 4, 6, 3), None, "say with `scale` what black and white become"),
        ((1, 4, 6, 3), "255", "such as 0..1"),
        ((1, 4, 6, 3), (1, 1), "such as 0..1"),
        ((1, 16, 2), "0..1", "expected an input of images"),
    ],
)
def test_nothing_is_guessed(folder, shape, scale, message):
    with pytest.raises(cl.ConvlabError, match=message):
        cl.load_data(folder, model(*shape), scale)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: path.write_text("no image"), "z.png: expected an image"),
        (Image.new("RGB", (5, 5)).save, "z.png is 5×5×3, but a.png is 4×6×3"),
        (Image.new("I;16", (6, 4)).save, "z.png: expected 8 bits"),
    ],
)
def test_a_bad_image_is_named(folder, write, message):
    write(folder / "z.png")
    with pytest.raises(cl.ConvlabError, match=message):
        cl.load_data(folder, model(1, None, None, 3), "0..1")


def test_an_empty_folder_and_a_scale_for_an_array_are_refused(tmp_path):
    with pytest.raises(cl.ConvlabError, match="found none"):
        cl.load_data(tmp_path, model(1, 4, 6, 3), "0..1")
    np.save(tmp_path / "x.npy", PIXELS)
    with pytest.raises(cl.ConvlabError, match="is for a folder of images"):
        cl.load_data(tmp_path / "x.npy", model(1, 4, 6, 3), "0..1")
    assert cl.load_data(tmp_path / "x.npy", model(1, 4, 6, 3))["x"].shape == PIXELS.shape
