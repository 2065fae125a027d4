"""The teaching pictures show the right cells, and refuse what they cannot draw."""

import subprocess
import sys

import numpy as np
import pytest

import convlab as cl
from convlab import course
from tests.pages import Page


def drawn(picture):
    return Page(picture._repr_html_())


def texts(page, *classes):
    return [element.text for element in page.having(*classes)]


def test_a_window_writes_out_the_sum_of_each_output():
    page = drawn(course.window([1, 2, 3, 4], [10, -1], dilation=2, padding=(1, 0), at=1))
    sums = [over.text.partition("y[")[2] for over in page.having("cl-over")]
    assert sums == [
        "0] = 0·10 + 2·(−1) = −2",
        "1] = 1·10 + 3·(−1) = 7",
        "2] = 2·10 + 4·(−1) = 16",
    ]
    assert "y[1]" in texts(page, "cl-chosen")[0]
    assert texts(page, "pad", "lit") == ["0"]


def test_a_window_on_an_image_lights_the_dilated_taps():
    page = drawn(course.window(np.arange(9).reshape(3, 3), np.ones((2, 2)), dilation=2))
    assert texts(page, "cl-over") == ["026816y[0, 0] = 0·1 + 2·1 + 6·1 + 8·1 = 16"]


@pytest.mark.parametrize(
    ("dilations", "kernel", "width", "lit"),
    [([1, 2, 4], 3, 15, [1, 3, 7, 15]), ([2, 2], 3, 9, [1, 3, 5]), ([1, 3, 1], 2, 6, [1, 2, 4, 6])],
)
def test_a_receptive_field_lights_what_is_read(dilations, kernel, width, lit):
    picture = course.receptive_field(dilations, kernel)
    assert f"{width} cells wide, and the output reads {lit[-1]} " in repr(picture)
    assert len(drawn(picture).having("lit")) == sum(lit)


def test_phases_mark_padding_and_crops():
    picture = course.phases([1, 2, 3], 2, paddings=(1, 0), crops=(0, 1))
    assert repr(picture) == "phases = [[0.0, 2.0], [1.0, 3.0]]; back = [0.0, 1.0, 2.0]"
    assert texts(drawn(picture), "pad") == ["0"] * 3 and texts(drawn(picture), "cropped") == ["3"]


def test_follow_shows_both_sides_of_a_step():
    step = cl.apply(cl.example("classic-3"), "recover-dilation")
    page = drawn(course.follow(step, (0, 4, 0), range(9)))
    assert texts(page, "cl-heading") == ["Before", "After"] and len(page.having("pinned")) == 2


def test_a_prediction_keeps_its_answer_inside_the_reveal():
    asked = course.predict("spelled-cell", "<b>shown</b>", course.grids(y=[345]))
    (reveal,) = texts(drawn(asked), "cl-reveal")
    assert "not flipped" in reveal and "<b>shown</b>" in reveal and "not flipped" not in repr(asked)
    assert texts(drawn(asked), "cl-right") == ["345"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: course.window(range(100), [1]), "1 to 24 cells, found 100"),
        (lambda: course.window([1, 2], [[1]]), "a 1-D filter"),
        (lambda: course.window([1, 2], [1], padding=1), r"\(front, back\)"),
        (lambda: course.window([1, 2], [1, 1], dilation=2), "spans 3 cells"),
        (lambda: course.window([1, 2], [1], stride=0), "a stride of 1 or more"),
        (lambda: course.phases([1, 2, 3], 2), "SpaceToBatchND"),
        (lambda: course.receptive_field([]), "at least one layer"),
        (lambda: course.receptive_field([10**5]), "up to 50,000 cells"),
        (lambda: course.follow(cl.example(), (0, 0, 0, 0), [1]), "1×5×5×1, found 1"),
        (lambda: course.predict("nothing"), "there are spelled-cell"),
        (lambda: course.litert(cl.sample_model("keras_tcn.tflite"), [1]), "LiteRT cannot run"),
    ],
)
def test_what_cannot_be_shown_is_refused(call, words):
    with pytest.raises(cl.ConvlabError, match=words):
        call()


def test_importing_convlab_leaves_the_course_out():
    code = "import sys, convlab; sys.exit('convlab.course' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_wide_field_is_drawn_in_bands_with_its_gaps():
    wavenet = course.receptive_field([2**power for power in range(10)] * 3, kernel=2)
    assert "3,070 cells wide, and the output reads 3,070" in str(wavenet)
    gridded = drawn(course.receptive_field([100, 100])).having("cl-runs")
    assert [band.attrs["d"].count("M") for band in gridded] == [5, 3, 1]
