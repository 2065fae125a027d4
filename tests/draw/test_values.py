import base64
import io

import numpy as np
import pytest
from matplotlib.image import imread

from convlab.check import TensorDiff
from convlab.draw.grids import heatmap
from convlab.draw.planes import Plane
from convlab.draw.values import ValueDiff
from tests.pages import Page

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def drawn(a, b, chosen=None):
    return Page(ValueDiff(TensorDiff("a", "b", np.asarray(a), np.asarray(b))).html(chosen))


@pytest.mark.parametrize(
    ("shape", "first", "axes", "selectors"),
    [
        ((2, 5, 6, 3), False, (1, 2), {"batch": 0, "channel": 3}),
        ((2, 3, 5, 6), True, (2, 3), {"batch": 0, "channel": 1}),
        ((2, 4, 5, 6, 3), False, (2, 3), {"batch": 0, "depth": 1, "channel": 4}),
        ((2, 1, 9, 3), False, (2,), {"batch": 0, "channel": 3}),
        ((1, 1, 1, 10), False, (3,), {"batch": 0}),
        ((7,), False, (0,), {}),
        ((), False, (), {}),
    ],
)
def test_the_spatial_axes_are_drawn(shape, first, axes, selectors):
    plane = Plane.of(shape, first)
    assert (plane.drawn, plane.selectors) == (axes, selectors)


def test_the_worst_plane_is_shown_with_numbers_on_a_shared_scale():
    a = np.ones((1, 2, 2, 3))
    b = a.copy()
    b[0, 1, 0, 2] = -4
    page = drawn(a, b)
    assert "1 of 12 elements are not equal. The worst is [0, 1, 0, 2]: 1 against −4." in page.text
    tiles = [element for element in page.elements if element.tag == "rect"]
    assert [tile.attrs["fill-opacity"] for tile in tiles[:4]] == ["0.20"] * 4
    assert "−5" in page.having("cl-grid")[2].text
    assert len(page.having("cl-ring")) == 3
    assert not drawn(a, b, {"channel": 0}).having("cl-ring")


def test_other_shapes_are_said_and_both_shown():
    page = drawn(np.ones((1, 4, 4, 1)), np.ones((1, 3, 4, 1)))
    assert "The shapes differ, 1×4×4×1 against 1×3×4×1" in page.text
    assert len(page.having("cl-grid")) == 2


def test_a_signal_gets_a_line_plot():
    page = drawn(np.arange(9.0).reshape(1, 9, 1), np.zeros((1, 9, 1)))
    assert [element.tag for element in page.elements].count("polyline") == 2


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [
        ([np.nan, np.inf, 1], [np.nan, np.inf, 1], "All 3 elements are equal"),
        ([1, 2, 3.0], [1, np.nan, -np.inf], "2 of 3"),
        ([True, False], [True, True], "1 of 2"),
        (np.uint8([3]), np.uint8([1]), "3 against 1"),
        (1.5, 2.5, "1.5 against 2.5"),
        ([], [], "no elements"),
    ],
)
def test_odd_values_are_drawn(a, b, words):
    assert words in drawn(a, b).text


def test_one_wrong_cell_of_a_large_plane_stays_visible():
    values = np.zeros((1500, 1500))
    values[701, 701] = -1
    (image,) = (e for e in Page(heatmap(values, 1, "")).elements if e.tag == "image")
    pixels = imread(io.BytesIO(base64.b64decode(image.attrs["href"].partition(",")[2])))
    assert np.count_nonzero(pixels[..., 3]) == 1


def test_numbers_shrink_to_fit_their_cells_or_are_left_out():
    def font(values):
        page = Page(heatmap(values, 1, "values"))
        sizes = [float(e.attrs["font-size"]) for e in page.elements if e.tag == "text"]
        assert len(set(sizes)) <= 1
        return max(sizes, default=None), len(sizes)

    assert font(np.ones((1, 4))) == (12, 4)
    assert font(np.full((1, 4), -0.034)) == (8.8, 4)
    assert font(np.full((1, 12), -0.034))[1] == 0


def test_neighbouring_floats_are_written_with_enough_digits_to_differ():
    a = np.float32([0.1123354])
    assert "0.112335399 against 0.112335406" in drawn(a, np.nextafter(a, 1)).text
